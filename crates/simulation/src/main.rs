//! Runs a range of seeds, and prints the trace of the first that fails.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PROGRESS_PERIOD: u64 = 10_000;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let (first, count) = match numbers.as_deref() {
        Ok(&[seed]) => return show(seed),
        Ok(&[first, count]) => (first, count),
        _ => {
            eprintln!("usage: simulate SEED           print one seed's trace");
            eprintln!("       simulate FIRST COUNT    run many seeds");
            return ExitCode::from(2);
        }
    };
    let (mut passed, mut first_failure) = (0, None);
    for (seed, done) in (first..=u64::MAX).zip(1..=count) {
        match holdover_simulation::run(seed, None) {
            Ok(()) => passed += 1,
            Err(violation) => {
                eprintln!(
                    "seed {seed} fails {:?}: {}",
                    violation.promise, violation.detail
                );
                first_failure.get_or_insert(seed);
            }
        }
        if done % PROGRESS_PERIOD == 0 || done == count {
            eprintln!("{passed} of {done} seeds passed");
        }
    }
    first_failure
        .inspect(|&seed| _ = show(seed))
        .map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE)
}

fn show(seed: u64) -> ExitCode {
    let (verdict, lines) = holdover_simulation::trace(seed, None);
    println!("{}\nseed {seed}: {verdict:?}", lines.join("\n"));
    verdict.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
