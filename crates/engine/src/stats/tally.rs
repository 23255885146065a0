//! What each session counts by itself, so that commands share no counter.

use std::ops::{Add, Sub};

use serde::Serialize;

/// Counts of client traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// Connections admitted.
    pub connections: u64,
    /// Connections refused.
    pub rejected_connections: u64,
    /// Commands run or forwarded.
    pub commands: u64,
    /// Error replies made on this node.
    pub errors: u64,
    /// Bytes of requests.
    pub bytes_in: u64,
    /// Bytes of replies and messages.
    pub bytes_out: u64,
}

impl Tally {
    #[inline]
    pub(crate) fn count_command(&mut self, failed: bool) {
        self.commands += 1;
        self.errors += u64::from(failed);
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            connections: operation(self.connections, other.connections),
            rejected_connections: operation(self.rejected_connections, other.rejected_connections),
            commands: operation(self.commands, other.commands),
            errors: operation(self.errors, other.errors),
            bytes_in: operation(self.bytes_in, other.bytes_in),
            bytes_out: operation(self.bytes_out, other.bytes_out),
        }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}
