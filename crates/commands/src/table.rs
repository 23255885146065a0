//! Lookup by command name, blind to letter case.

/// A fixed map from command names.
pub struct Table<T> {
    /// Open addressing, at most a quarter full.
    slots: Box<[Option<Slot<T>>]>,
}

struct Slot<T> {
    ends: u64,
    name: &'static str,
    value: T,
}

/// The longest name that [`ends`] covers whole.
const COVERED_LEN: usize = 8;

/// The first and last bytes of a name in one word, in lower case.
#[inline]
fn ends(name: &[u8]) -> u64 {
    let word = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(head), Some(tail), _) => {
            u64::from(u32::from_le_bytes(*head)) | u64::from(u32::from_le_bytes(*tail)) << 32
        }
        (_, _, []) => 0,
        _ => {
            u64::from(name[0])
                | u64::from(name[name.len() / 2]) << 8
                | u64::from(name[name.len() - 1]) << 16
        }
    };
    // Each sum carries into a byte's top bit exactly when the byte reaches that letter.
    const EACH: u64 = u64::MAX / 255;
    let ascii = word & (EACH * 0x7f);
    let from_a = ascii + EACH * u64::from(0x80 - b'A');
    let past_z = ascii + EACH * u64::from(0x7f - b'Z');
    word | (from_a & !past_z & !word & (EACH * 0x80)) >> 2
}

impl<T> Table<T> {
    /// The value for `name`, in any letter case.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&T> {
        self.slots[self.position(name)]
            .as_ref()
            .map(|slot| &slot.value)
    }

    /// Every name and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &T)> {
        self.slots
            .iter()
            .flatten()
            .map(|slot| (slot.name, &slot.value))
    }

    /// The slot that holds `name`, or else the empty one where it belongs.
    #[inline]
    fn position(&self, name: &[u8]) -> usize {
        let ends = ends(name);
        let mut at =
            ((ends ^ name.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize;
        loop {
            at &= self.slots.len() - 1;
            let Some(slot) = &self.slots[at] else {
                return at;
            };
            if slot.ends == ends
                && slot.name.len() == name.len()
                && (name.len() <= COVERED_LEN || slot.name.as_bytes().eq_ignore_ascii_case(name))
            {
                return at;
            }
            at += 1;
        }
    }
}

/// Of two entries with one name, the later stays.
impl<T> FromIterator<(&'static str, T)> for Table<T> {
    fn from_iter<I: IntoIterator<Item = (&'static str, T)>>(entries: I) -> Self {
        let entries: Vec<_> = entries.into_iter().collect();
        let size = (entries.len() * 4).next_power_of_two();
        let mut table = Self {
            slots: (0..size).map(|_| None).collect(),
        };
        for (name, value) in entries {
            let at = table.position(name.as_bytes());
            table.slots[at] = Some(Slot {
                ends: ends(name.as_bytes()),
                name,
                value,
            });
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_in_any_case_and_nothing_else_does() {
        let names = [
            "a",
            "get",
            "mget",
            "eval_ro",
            "zremrangebylex",
            "zremrangebyscore",
        ];
        let table: Table<_> = names.into_iter().map(|name| (name, name)).collect();
        assert_eq!(table.get(b""), None);
        for name in names {
            for at in 0..name.len() {
                for byte in 0..=u8::MAX {
                    let mut changed = name.as_bytes().to_vec();
                    changed[at] = byte;
                    let same = changed.eq_ignore_ascii_case(name.as_bytes());
                    assert_eq!(table.get(&changed), same.then_some(&name));
                }
            }
        }
    }
}
