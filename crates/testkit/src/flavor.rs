//! Finding the Redis and Valkey programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::find_programs;

/// One of the two servers that holdover stands in front of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// Redis 8 or newer.
    Redis,
    /// Valkey 8 or newer.
    Valkey,
}

impl Flavor {
    /// Both, for tests that run against each.
    pub const ALL: [Self; 2] = [Self::Redis, Self::Valkey];

    const OLDEST: u32 = 8;

    /// Looks for the program where `cargo xtask test` installs it, then on `PATH`.
    pub fn find(self) -> Option<PathBuf> {
        let name = match self {
            Self::Redis => "redis-server",
            Self::Valkey => "valkey-server",
        };
        let is_recent = |program: &PathBuf| self.major_version(program) >= Some(Self::OLDEST);
        find_programs(name).into_iter().find(is_recent)
    }

    /// The program. A test fails without it.
    pub fn program(self) -> &'static Path {
        static FOUND: [OnceLock<Option<PathBuf>>; 2] = [OnceLock::new(), OnceLock::new()];
        let found = FOUND[self as usize].get_or_init(|| self.find());
        found.as_deref().unwrap_or_else(|| {
            panic!(
                "{self:?} {} or newer is not on PATH; `cargo xtask test` installs it",
                Self::OLDEST
            )
        })
    }

    /// The program's version, as `8.8.0`.
    pub fn version(self) -> String {
        self.version_of(self.program())
            .expect("the program was found by its version")
    }

    /// Goes by the banner, since Valkey's packages also ship a `redis-server`.
    fn version_of(self, program: &Path) -> Option<String> {
        let output = Command::new(program).arg("--version").output().ok()?;
        let banner = String::from_utf8(output.stdout).ok()?;
        let version = banner.strip_prefix(&format!("{self:?} server v="))?;
        Some(version.split(' ').next()?.to_owned())
    }

    fn major_version(self, program: &Path) -> Option<u32> {
        self.version_of(program)?.split('.').next()?.parse().ok()
    }
}
