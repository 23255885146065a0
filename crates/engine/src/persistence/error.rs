use std::io;
use std::path::PathBuf;

pub(super) type Result<T, E = DiskError> = std::result::Result<T, E>;

/// Why data could not be loaded or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DiskError {
    /// The data folder or a journal failed.
    #[error(transparent)]
    Storage(#[from] holdover_storage::Error),
    /// The node's own snapshot is unreadable.
    #[error(
        "{} is damaged: {reason}; `holdover check --dir {} --salvage` salvages the rest and keeps the original",
        folder.join(super::SNAPSHOT).display(),
        folder.display()
    )]
    Snapshot { folder: PathBuf, reason: String },
    /// An RDB file is unreadable, or holds what holdover cannot.
    #[error("cannot load {}: {cause}", path.display())]
    Import {
        path: PathBuf,
        cause: holdover_rdb::Error,
    },
    /// Redis's append-only files are unreadable, or hold a command that holdover lacks.
    #[error(
        "cannot load {}: {reason}. To convert it, start Redis on this folder, run SAVE, stop it, and move its \
         append-only files away; holdover then loads the RDB file",
        path.display()
    )]
    AppendOnly { path: PathBuf, reason: String },
    /// The data that a primary sent is unreadable.
    #[error("cannot load the primary's data: {0}")]
    Transfer(holdover_rdb::Error),
    /// The receiver of a snapshot failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The node has no data of its own on disk.
    #[error("this node keeps no data of its own on disk")]
    NoFolder,
    /// The node is closing.
    #[error("the node is shutting down")]
    Stopping,
}
