//! Formatting, lints and types, for each language in the repository.

use std::process::Command;

use holdover_testkit::{python, repository};

use crate::install;
use crate::shell::{Outcome, cargo, command, output, run};

/// The quick checks come first.
pub fn all() -> Outcome {
    install::packages()?;
    python_sources()?;
    javascript_sources()?;
    install::SHELLCHECK.ensure()?;
    check(command("shellcheck", ""), ".ci/run *.sh")?;
    install::LUACHECK.ensure()?;
    let redis = "--quiet --read-globals redis KEYS ARGV cjson cmsgpack bit struct --std lua51";
    check(command("luacheck", redis), "*.lua")?;
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("fmt --manifest-path fuzz/Cargo.toml --check"))?;
    run(&mut cargo(
        "clippy --workspace --all-targets --all-features -- -D warnings",
    ))?;
    // The library must also build without its optional parts.
    run(&mut cargo("check --package holdover --no-default-features"))
}

fn python_sources() -> Outcome {
    for tool in [
        "ruff format --check --no-cache",
        "ruff check --no-cache",
        "mypy --strict --cache-dir target/mypy",
    ] {
        check(command(python(), &format!("-m {tool}")), "*.py")?;
    }
    Ok(())
}

fn javascript_sources() -> Outcome {
    let tool = |name, args| {
        command(
            repository().join("tests/apps/node_modules/.bin").join(name),
            args,
        )
    };
    check(tool("biome", "lint --colors off"), "*.js *.css")?;
    let types =
        "--noEmit --allowJs --checkJs --strict --skipLibCheck --target es2023 --module nodenext";
    check(tool("tsc", types), "*.js")
}

/// Runs a checker on the files in git that match `patterns`.
fn check(mut checker: Command, patterns: &str) -> Outcome {
    let files = output(&mut command("git", &format!("ls-files {patterns}")));
    let files = files.ok_or("git cannot list the files")?;
    run(checker.args(files.lines()))
}
