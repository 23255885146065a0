//! Clients' sockets. The main thread accepts them and deals them out to one event loop a thread.

mod backlog;
mod buffers;
mod connection;
mod driver;
mod event_loop;
mod listener;
mod mailbox;
mod regulars;
mod tls;
mod workers;

pub use listener::{Listener, check_exposure};
pub use workers::Workers;
