//! The two ways to move bytes: io_uring's completions, or readiness through mio. Neither knows
//! what the bytes mean.

mod output;
mod poll;
#[cfg(target_os = "linux")]
mod receive_buffers;
#[cfg(target_os = "linux")]
mod uring;

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

pub use output::Output;
pub use poll::Poll;
use socket2::Socket;
#[cfg(target_os = "linux")]
pub use uring::Uring;

/// A driver's small number for a socket. It is used again after [`Driver::close`].
pub type Token = usize;

/// What happened on a socket.
pub enum Event<'a> {
    /// These bytes came, in a buffer that all sockets share.
    Received(&'a [u8]),
    /// Bytes came, and were added to the buffer that was given to [`Driver::fill`].
    Filled(Vec<u8>),
    /// The peer will send no more, but may still read.
    Ended,
    /// The system has taken all of this buffer.
    Sent(Vec<u8>),
    /// The socket is of no more use.
    Broken,
}

/// The sockets of one thread.
pub trait Driver: Sized {
    /// As the log names it.
    const NAME: &'static str;
    /// Whether it can wait for less than a millisecond.
    const HAS_FINE_TIMER: bool;

    /// Must be called on the thread that will use the driver.
    fn new() -> io::Result<Self>;

    /// The token that the next socket will get.
    fn next_token(&self) -> Token;

    /// Takes over a non-blocking socket and starts to read it.
    fn attach(&mut self, socket: Socket) -> io::Result<()>;

    /// Stops or resumes reading. What is already on its way still arrives.
    fn set_paused(&mut self, token: Token, paused: bool);

    /// Has the next bytes added to `buffer`, which has room for some. It comes back in
    /// [`Event::Filled`], unless the input ends first.
    fn fill(&mut self, token: Token, buffer: Vec<u8>);

    /// Sends all of `output`. Its buffer comes back, at once or in [`Event::Sent`], and nothing
    /// else may be sent on this socket until then.
    fn send(&mut self, token: Token, output: Output) -> Option<Vec<u8>>;

    /// Hangs up. No event follows.
    fn close(&mut self, token: Token);

    /// Sleeps until there is an event, at most for `timeout`. It also ends when `watched` becomes
    /// readable, and says whether that happened. No other descriptor may be watched later.
    fn wait(&mut self, timeout: Duration, watched: Option<RawFd>) -> io::Result<bool>;

    /// Shows the input that `drain` is about to hand over.
    fn preview(&self) -> impl Iterator<Item = (Token, &[u8])>;

    /// Hands over what `wait` found.
    fn drain(&mut self, handle: impl FnMut(Token, Event));
}
