//! Running other programs.

use std::ffi::OsStr;
use std::process::Command;

use holdover_testkit::{repository, search_path};

/// Success, or the cause of a failure as the user should read it.
pub type Outcome<T = ()> = Result<T, String>;

/// `program` with `args`, which hold no spaces, to be run in the root of the checkout with the
/// installed tools on its `PATH`.
pub fn command(program: impl AsRef<OsStr>, args: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(args.split_whitespace())
        .current_dir(repository())
        .env("PATH", search_path());
    command
}

/// The cargo that runs this program.
pub fn cargo(args: &str) -> Command {
    let mut cargo = command(env!("CARGO"), args);
    // These describe xtask, and build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Shows a command, runs it, and demands success.
pub fn run(command: &mut Command) -> Outcome {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ");
    eprintln!("$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` ended with {status}")),
        Err(error) => Err(format!("cannot run `{line}`: {error}")),
    }
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
