//! `cargo xtask`: one entry point for the tests, the lints and the benchmarks.

mod install;
mod lint;
mod shell;

use std::process::ExitCode;

use holdover_testkit::repository;

use shell::{Outcome, cargo, run};

const USAGE: &str = "\
cargo xtask test [ARGS]   install what the tests need and run them; ARGS go to `cargo test`
cargo xtask page          test the status page in headless Chromium
cargo xtask lint          check formatting, lints and types, in every language
cargo xtask bench [ARGS]  measure beside Redis and Valkey; see `cargo xtask bench --help`";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.split_first() {
        Some((task, rest)) if task == "test" => test(rest),
        Some((task, [])) if task == "page" => page(),
        Some((task, [])) if task == "lint" => lint::all(),
        Some((task, rest)) if task == "bench" => bench(rest),
        _ => Err(format!("usage:\n{USAGE}")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("xtask: {cause}");
            ExitCode::FAILURE
        }
    }
}

/// The benchmark is left out, and with it its heavy peers.
const TEST: &str = "test --workspace --exclude holdover-bench --all-features";

fn test(args: &[String]) -> Outcome {
    install::servers()?;
    install::packages()?;
    run(cargo(TEST).arg("--no-fail-fast").args(args))
}

fn page() -> Outcome {
    install::servers()?;
    install::CHROMIUM.ensure()?;
    run(cargo(TEST).args(["--test", "page"]))
}

fn bench(args: &[String]) -> Outcome {
    let is_given = |flag: &str| args.iter().any(|arg| arg.split('=').next() == Some(flag));
    let mut bench = cargo("run --release --package holdover-bench --all-features --");
    if !is_given("--help") {
        install::servers()?;
        if let Err(cause) = install::TWEMPROXY.ensure() {
            eprintln!("xtask: the forwarding rows will have no peer: {cause}");
        }
        if !is_given("--holdover") {
            // By itself, so that it gets the features of a user's build.
            run(&mut cargo("build --release --package holdover-server"))?;
        }
    }
    // The system's temporary folder may be in memory, where syncing a file costs nothing.
    let data = repository().join("target/tmp");
    std::fs::create_dir_all(&data).map_err(|error| format!("{}: {error}", data.display()))?;
    run(bench.args(args).env("TMPDIR", data))
}
