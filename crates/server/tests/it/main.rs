//! Tests through the real binary.

mod apps;
mod connections;
mod differential;
mod lifecycle;
mod limits;
mod memory;
mod operator;
mod replication;
mod scripts;
mod sessions;
mod settings;
mod sidecar;
mod storage;
mod tls;

const BINARY: &str = env!("CARGO_BIN_EXE_holdover");

/// What the binary says as it refuses to start with these arguments.
#[track_caller]
fn refusal(args: &[&str]) -> String {
    let (status, log) = holdover_testkit::Holdover::refusal(BINARY, args);
    assert_eq!(status.code(), Some(1), "{log}");
    log
}
