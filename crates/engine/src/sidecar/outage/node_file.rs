//! Who this node is, and for which upstream its journal is meant.

use holdover_storage::DataFolder;
use serde::{Deserialize, Serialize};

use super::SidecarError;
use super::record::{decode, encode};
use crate::Settings;

const NAME: &str = "node";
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
            .read_small(NAME)?
            .map(|bytes| decode(&bytes))
            .transpose()?)
    }

    /// Refuses to send `writes` that await replay to another upstream, unless told to.
    pub fn check_upstream(
        &self,
        folder: &DataFolder,
        settings: &Settings,
        writes: u64,
    ) -> Result<(), SidecarError> {
        if writes == 0 || self.upstream == settings.upstream_name || settings.adopt_journal {
            return Ok(());
        }
        Err(SidecarError::OtherUpstream {
            folder: folder.path().display().to_string(),
            writes,
            theirs: self.upstream.clone(),
            ours: settings.upstream_name.clone(),
        })
    }

    pub fn write(&self, folder: &DataFolder, old: Option<&Self>) -> holdover_storage::Result<()> {
        match folder.write_small(NAME, &encode(self)) {
            // Only replay can free a disk that the journal has filled.
            Err(error) if old.is_some_and(|old| old.upstream == self.upstream) => {
                tracing::error!("the data folder cannot be written: {error}");
                Ok(())
            }
            written => written,
        }
    }
}
