//! Finding the Redis and Valkey programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    let testkit = Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).expect("the crate is in crates/")
}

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

    /// The oldest major version that the tests accept.
    pub const OLDEST: u32 = 8;

    /// The name of the program, and of its package in conda-forge and Debian.
    pub fn program_name(self) -> &'static str {
        match self {
            Self::Redis => "redis-server",
            Self::Valkey => "valkey-server",
        }
    }

    /// Where `cargo xtask test` installs it.
    pub fn install_prefix(self) -> PathBuf {
        repository()
            .join("target/servers")
            .join(self.program_name())
    }

    /// Looks for the program where `cargo xtask test` installs it, then on `PATH`.
    pub fn find(self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::iter::once(self.install_prefix().join("bin"))
            .chain(std::env::split_paths(&path))
            .map(|folder| folder.join(self.program_name()))
            .find(|program| self.major_version(program) >= Some(Self::OLDEST))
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

    /// Goes by the banner, since Valkey's packages also ship a `redis-server`.
    fn major_version(self, program: &Path) -> Option<u32> {
        let output = Command::new(program).arg("--version").output().ok()?;
        let banner = String::from_utf8(output.stdout).ok()?;
        let version = banner.strip_prefix(&format!("{self:?} server v="))?;
        version.split('.').next()?.parse().ok()
    }
}
