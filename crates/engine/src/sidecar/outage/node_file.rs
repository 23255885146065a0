//! Who this node is, and for which upstream its journal is meant.

use holdover_storage::DataFolder;
use serde::{Deserialize, Serialize};

use super::SidecarError;
use super::record::{decode, encode};
use crate::Settings;
use crate::persistence::NODE_FILE;

/// Sequence numbers that a power cut may have taken from the journal are never used again.
const SEQUENCES_PER_START: u64 = 1 << 32;

#[derive(Serialize, Deserialize)]
pub(super) struct NodeFile {
    pub id: [u8; 6],
    upstream: String,
    pub next_start_sequence: u64,
}

impl NodeFile {
    pub fn new(id: [u8; 6], settings: &Settings, first_sequence: u64) -> Self {
        Self {
            id,
            upstream: settings.upstream_name.clone(),
            next_start_sequence: first_sequence + SEQUENCES_PER_START,
        }
    }

    pub fn read(folder: &DataFolder) -> Result<Option<Self>, SidecarError> {
        Ok(folder
            .read_small(NODE_FILE)?
            .map(|bytes| decode(&bytes))
            .transpose()?)
    }

    /// Refuses to send `writes` that await replay to another upstream than `old` names.
    pub fn check_upstream(
        &self,
        old: Option<&Self>,
        folder: &DataFolder,
        writes: u64,
    ) -> Result<(), SidecarError> {
        let theirs = old.map_or("an upstream whose name was lost", |old| &old.upstream);
        if writes == 0 || theirs == self.upstream {
            return Ok(());
        }
        Err(SidecarError::OtherUpstream {
            folder: folder.path().display().to_string(),
            writes,
            theirs: theirs.to_owned(),
            ours: self.upstream.clone(),
        })
    }

    pub fn write(&self, folder: &DataFolder, old: Option<&Self>) -> holdover_storage::Result<()> {
        match folder.write_small(NODE_FILE, &encode(self)) {
            // Only replay can free a disk that the journal has filled.
            Err(error) if old.is_some_and(|old| old.upstream == self.upstream) => {
                tracing::error!("the data folder cannot be written: {error}");
                Ok(())
            }
            written => written,
        }
    }
}
