//! Measures holdover beside its peers, and writes `docs/performance.md`. Linux only.
//!
//! A measurement that goes wrong panics with the cause. The run goes on with the next one, and
//! ends with a failure.

mod bench;
mod contender;
#[cfg(feature = "library")]
mod library;
mod load;
mod machine;
mod options;
mod report;
mod suites;

use std::process::ExitCode;
use std::time::Instant;

use bench::Bench;
use options::Options;
use report::Section;

fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|failure| eprintln!("bench: {failure}")));
    match Options::parse()
        .map_err(|error| error.to_string())
        .and_then(run)
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("bench: {cause}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<(), String> {
    let mut bench = Bench::new(options)?;
    let hardware = bench.machine.describe();
    for suite in bench.options.suites.clone() {
        eprintln!("Measuring {}...", suite.name);
        let start = Instant::now();
        let Some(rows) = bench::attempt(|| (suite.run)(&mut bench)) else {
            continue;
        };
        eprintln!("That took {:.0} s.", start.elapsed().as_secs_f64());
        let section = Section::new(suite, &bench.options, &hardware, rows);
        println!("{}", section.in_full());
        if let Some(page) = &bench.options.page {
            section
                .save(page)
                .map_err(|error| format!("{}: {error}", page.display()))?;
        }
    }
    match bench::failures() {
        0 => Ok(()),
        count => Err(format!(
            "{count} measurements failed; their causes are above"
        )),
    }
}
