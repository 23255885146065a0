//! The values of `maxmemory-policy`.

/// Which keys go when memory is full. All but `AllKeysS3Fifo` are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// None: writes are refused.
    NoEviction,
    /// The least recently used.
    AllKeysLru,
    /// The least often used.
    AllKeysLfu,
    /// Any.
    AllKeysRandom,
    /// The least recently used of those with a deadline.
    VolatileLru,
    /// The least often used of those with a deadline.
    VolatileLfu,
    /// Any with a deadline.
    VolatileRandom,
    /// Those nearest to their deadline.
    VolatileTtl,
    /// Keys used only once go first, so a scan cannot push out the hot ones.
    AllKeysS3Fifo,
}

impl Policy {
    /// Every policy, in the order of declaration.
    pub const ALL: [Self; 9] = [
        Self::NoEviction,
        Self::AllKeysLru,
        Self::AllKeysLfu,
        Self::AllKeysRandom,
        Self::VolatileLru,
        Self::VolatileLfu,
        Self::VolatileRandom,
        Self::VolatileTtl,
        Self::AllKeysS3Fifo,
    ];

    /// Its spelling in settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoEviction => "noeviction",
            Self::AllKeysLru => "allkeys-lru",
            Self::AllKeysLfu => "allkeys-lfu",
            Self::AllKeysRandom => "allkeys-random",
            Self::VolatileLru => "volatile-lru",
            Self::VolatileLfu => "volatile-lfu",
            Self::VolatileRandom => "volatile-random",
            Self::VolatileTtl => "volatile-ttl",
            Self::AllKeysS3Fifo => "allkeys-s3fifo",
        }
    }

    /// The policy with this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|policy| policy.name().eq_ignore_ascii_case(name))
    }

    /// Whether keys carry a count of uses in place of the time of the last one.
    #[inline]
    pub fn counts_frequency(self) -> bool {
        matches!(self, Self::AllKeysLfu | Self::VolatileLfu)
    }

    pub(super) fn spares_lasting_keys(self) -> bool {
        matches!(
            self,
            Self::VolatileLru | Self::VolatileLfu | Self::VolatileRandom | Self::VolatileTtl
        )
    }
}
