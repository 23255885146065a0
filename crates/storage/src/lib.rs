//! What holdover keeps on disk: a private [`DataFolder`], and in it [`Journal`]s of opaque records.
//!
//! `docs/storage.md` gives the byte layouts and what is assumed of the disk.
//!
//! ```
//! use holdover_storage::{DataFolder, FakeDisk, Journal, Options};
//!
//! let disk = FakeDisk::new();
//! let folder = DataFolder::in_memory(disk.clone());
//! let journal = Journal::open(&folder, "notes", Options::default(), |_, _| Ok(()))?;
//! journal.append(&[b"one ", b"record"])?;
//! journal.sync()?;
//!
//! disk.crash(1);
//! let mut found = Vec::new();
//! Journal::open(&DataFolder::in_memory(disk), "notes", Options::default(), |_, record| {
//!     found.push(record.to_vec());
//!     Ok(())
//! })?;
//! assert_eq!(found, [b"one record"]);
//! # Ok::<(), holdover_storage::Error>(())
//! ```

mod disk;
mod error;
mod file;
mod folder;
mod journal;

pub use disk::FakeDisk;
pub use error::{Cause, Damage, Error, Result};
pub use file::{FileReader, NewFile};
pub use folder::DataFolder;
pub use journal::{Entry, Journal, Options, Position, Reader, Report, patience_after};
