//! Which policies a key falls under.

use crate::settings::Policies;

/// Most globs are a prefix and a star, which needs no matcher.
struct Glob {
    pattern: Vec<u8>,
    prefix_len: usize,
    /// A prefix of up to 16 bytes, and a mask of its length.
    short_prefix: Option<(u128, u128)>,
    is_prefix_only: bool,
    matcher: holdover_keyspace::Glob,
}

impl Glob {
    fn new(pattern: &[u8]) -> Self {
        let prefix = literal_prefix(pattern);
        let pack =
            |(bits, mask): (u128, u128), &byte| (bits << 8 | u128::from(byte), mask << 8 | 0xff);
        Self {
            pattern: pattern.to_vec(),
            prefix_len: prefix.len(),
            short_prefix: (prefix.len() <= 16).then(|| prefix.iter().rfold((0, 0), pack)),
            is_prefix_only: pattern[prefix.len()..] == *b"*",
            matcher: holdover_keyspace::Glob::new(pattern).expect("the settings are valid"),
        }
    }

    fn prefix(&self) -> &[u8] {
        &self.pattern[..self.prefix_len]
    }

    #[inline]
    fn matches(&self, key: &[u8]) -> bool {
        let has_prefix = match self.short_prefix.zip(key.first_chunk()) {
            Some(((bits, mask), start)) => u128::from_le_bytes(*start) & mask == bits,
            None => key.starts_with(self.prefix()),
        };
        has_prefix && (self.is_prefix_only || self.matcher.matches(key))
    }
}

fn literal_prefix(pattern: &[u8]) -> &[u8] {
    &pattern[..pattern
        .iter()
        .position(|byte| b"*?[\\".contains(byte))
        .unwrap_or(pattern.len())]
}

struct Globs(Vec<Glob>);

impl Globs {
    fn new(patterns: &[Vec<u8>]) -> Self {
        Self(patterns.iter().map(|pattern| Glob::new(pattern)).collect())
    }

    #[inline]
    fn contain(&self, key: &[u8]) -> bool {
        self.0.iter().any(|glob| glob.matches(key))
    }
}

pub(super) struct KeyPolicies {
    relaxed: Globs,
    local: Globs,
    mirror: Globs,
    refill: Globs,
    strict: Globs,
}

impl KeyPolicies {
    pub fn new(policies: &Policies) -> Self {
        Self {
            relaxed: Globs::new(&policies.relaxed),
            local: Globs::new(&policies.local),
            mirror: Globs::new(&policies.mirror),
            refill: Globs::new(&policies.refill),
            strict: Globs::new(&policies.strict),
        }
    }

    #[inline]
    pub fn is_strict(&self, key: &[u8]) -> bool {
        self.strict.contain(key)
    }

    /// A strict key is never held, so this need not rule it out.
    #[inline]
    pub fn is_relaxed(&self, key: &[u8]) -> bool {
        self.relaxed.contain(key)
    }

    pub fn is_local(&self, key: &[u8]) -> bool {
        self.local.contain(key) && !self.is_strict(key)
    }

    #[inline]
    pub fn is_mirrored(&self, key: &[u8]) -> bool {
        self.mirror.contain(key) && !self.is_strict(key)
    }

    pub fn is_refilled(&self, key: &[u8]) -> bool {
        self.refill.contain(key) && !self.is_strict(key)
    }

    pub fn has_relaxed(&self) -> bool {
        !self.relaxed.0.is_empty()
    }

    pub fn has_mirror(&self) -> bool {
        !self.mirror.0.is_empty()
    }

    pub fn has_refill(&self) -> bool {
        !self.refill.0.is_empty()
    }

    pub fn mirror_globs(&self) -> Vec<holdover_keyspace::Glob> {
        Vec::from_iter(self.mirror.0.iter().map(|glob| glob.matcher.clone()))
    }

    /// A pattern for `SCAN` that covers every mirrored key.
    pub fn mirror_pattern(&self) -> &[u8] {
        if let [only] = &self.mirror.0[..] {
            &only.pattern
        } else {
            b"*"
        }
    }

    /// Prefixes that cover every mirrored key and do not overlap, as broadcast tracking demands.
    pub fn mirror_prefixes(&self) -> Vec<&[u8]> {
        let mut prefixes: Vec<_> = self.mirror.0.iter().map(Glob::prefix).collect();
        prefixes.sort();
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier));
        prefixes
    }

    /// Whether every key that `pattern` can match is mirrored.
    pub fn mirror_covers(&self, pattern: &[u8]) -> bool {
        let prefix = literal_prefix(pattern);
        let covers = |glob: &Glob| {
            glob.pattern == pattern || (glob.is_prefix_only && prefix.starts_with(glob.prefix()))
        };
        let may_overlap =
            |glob: &Glob| glob.prefix().starts_with(prefix) || prefix.starts_with(glob.prefix());
        self.mirror.0.iter().any(covers) && !self.strict.0.iter().any(may_overlap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_of_every_length_match_as_their_globs_do() {
        let text = b"session:user:12345678";
        for (prefix, len) in
            (0..text.len()).flat_map(|prefix| (0..=text.len()).map(move |len| (prefix, len)))
        {
            let glob = Glob::new(&[&text[..prefix], b"*"].concat());
            assert_eq!(glob.matches(&text[..len]), len >= prefix);
            for wrong in 0..len {
                let mut key = text[..len].to_vec();
                key[wrong] ^= 0x80;
                assert_eq!(glob.matches(&key), len >= prefix && wrong >= prefix);
            }
        }
    }
}
