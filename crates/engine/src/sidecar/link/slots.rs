//! Redis Cluster's hash slots.

use std::sync::LazyLock;

use crc::{CRC_16_XMODEM, Crc};

pub(in crate::sidecar) const SLOTS: usize = 16384;

#[inline]
pub(in crate::sidecar) fn slot_of(key: &[u8]) -> u16 {
    static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    let tag = key.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        rest.iter()
            .position(|&byte| byte == b'}')
            .filter(|&len| len > 0)
            .map(|len| &rest[..len])
    });
    CRC.checksum(tag.unwrap_or(key)) % SLOTS as u16
}

/// A number that hashes to this slot.
fn tag_for(slot: u16) -> u32 {
    static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let (mut tags, mut missing, mut number) = (vec![0; SLOTS], SLOTS, 0);
        while missing > 0 {
            number += 1;
            let tag =
                &mut tags[usize::from(slot_of(itoa::Buffer::new().format(number).as_bytes()))];
            if *tag == 0 {
                (*tag, missing) = (number, missing - 1);
            }
        }
        tags
    });
    TAGS[usize::from(slot)]
}

impl crate::sidecar::state::State {
    /// The name of one of holdover's own upstream keys; in a cluster, one that lies in `slot`.
    pub(in crate::sidecar) fn own_key(
        &self,
        slot: Option<u16>,
        name: impl std::fmt::Display,
    ) -> String {
        match slot {
            None => format!("{}{name}", self.prefix),
            Some(slot) => format!("{}{{{}}}:{name}", self.prefix, tag_for(slot)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_the_cluster_specification() {
        assert_eq!(slot_of(b"123456789"), 0x31c3);
        assert_eq!(slot_of(b"{user}.a"), slot_of(b"user"));
        assert_eq!(slot_of(b"a{{b}}c"), slot_of(b"{b"));
        assert_ne!(slot_of(b"a{}{b}"), slot_of(b"b"));
        assert!(
            (0..SLOTS as u16).all(|slot| slot_of(tag_for(slot).to_string().as_bytes()) == slot)
        );
    }
}
