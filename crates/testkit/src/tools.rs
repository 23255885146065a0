//! Where the tests look for the programs that they run.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    let testkit = Path::new(env!("CARGO_MANIFEST_DIR"));
    testkit.ancestors().nth(2).expect("the crate is in crates/")
}

/// The folder in which `cargo xtask` gives each program that it installs a prefix of its own.
pub fn tools_folder() -> PathBuf {
    repository().join("target/tools")
}

/// The Python that `cargo xtask` has given the packages in `tests/apps/requirements.txt`.
pub fn python() -> PathBuf {
    repository().join("target/python/bin/python")
}

/// `PATH`, with the programs that `cargo xtask` installed before it, and Debian's daemons after.
pub fn search_path() -> OsString {
    let prefixes = tools_folder().read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<_> = prefixes.map(|prefix| prefix.path().join("bin")).collect();
    folders.sort();
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    folders.push("/usr/sbin".into());
    env::join_paths(folders).expect("the checkout's path holds no colon")
}

/// Every program called `name` on the [`search_path`], in order.
pub fn find_programs(name: &str) -> Vec<PathBuf> {
    let candidates = env::split_paths(&search_path())
        .map(|folder| folder.join(name))
        .collect::<Vec<_>>();
    candidates
        .into_iter()
        .filter(|program| program.is_file())
        .collect()
}
