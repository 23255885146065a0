//! Cores, CPU time and memory, as Linux reports them.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use holdover_testkit::Flavor;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// Where a process may run.
#[derive(Clone, Copy)]
pub enum Cores {
    /// The core of the program under measurement.
    Server,
    /// That one and a second, which is the load's own if there is no third.
    TwoServers,
    /// The core of the load generator.
    Load,
    /// Anywhere, for work that is not measured.
    All,
}

/// The cores that this process was given.
pub struct Machine {
    cores: Vec<usize>,
}

impl Machine {
    pub fn detect() -> Result<Self, String> {
        let allowed = sched_getaffinity(Pid::this()).map_err(|error| error.to_string())?;
        let cores: Vec<_> = (0..CpuSet::count())
            .filter(|&n| allowed.is_set(n) == Ok(true))
            .collect();
        if cores.len() < 2 {
            return Err("two cores are needed, one for the server and one for the load".into());
        }
        Ok(Self { cores })
    }

    /// Confines every thread of a process, and so the threads that it starts later.
    pub fn pin(&self, process: u32, cores: Cores) {
        let cores = match cores {
            Cores::Server => &self.cores[..1],
            Cores::TwoServers => &self.cores[..2],
            Cores::Load => &self.cores[self.cores.len() - 1..],
            Cores::All => &self.cores,
        };
        let mut set = CpuSet::new();
        cores
            .iter()
            .for_each(|&core| set.set(core).expect("the core came from a set"));
        let threads = fs::read_dir(format!("/proc/{process}/task")).expect("the process runs");
        for thread in threads.flatten() {
            let id = thread
                .file_name()
                .to_string_lossy()
                .parse()
                .expect("a thread id");
            // It fails only for a thread that has ended meanwhile.
            let _ = sched_setaffinity(Pid::from_raw(id), &set);
        }
    }

    /// The hardware and the peers' versions, for the line under each table.
    pub fn describe(&self) -> String {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let kernel = kernel.trim().split('-').next().unwrap_or_default();
        let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
        let [redis, valkey] = Flavor::ALL.map(Flavor::version);
        format!(
            "{model}, {} cores, Linux {kernel}; Redis {redis}, Valkey {valkey}",
            self.cores.len()
        )
    }
}

/// Makes a process give way at once to any other on its core.
pub fn run_when_idle(process: u32) {
    let args = ["--all-tasks", "--idle", "--pid", "0", &process.to_string()];
    let status = Command::new("chrt")
        .args(args)
        .status()
        .expect("run util-linux's chrt");
    assert!(status.success(), "chrt ended with {status}");
}

/// The CPU time that all threads of a process have used, in it and in the kernel.
pub fn cpu_time(process: u32) -> Duration {
    let clock = nix::time::clock_getcpuclockid(Pid::from_raw(process as i32));
    clock
        .and_then(|clock| clock.now())
        .expect("the process runs")
        .into()
}

/// [`cpu_time`] once the process has gone quiet, so that work it put off is counted.
pub fn settled_cpu_time(process: u32) -> Duration {
    const WINDOW: Duration = Duration::from_millis(5);
    let start = Instant::now();
    loop {
        let before = cpu_time(process);
        sleep(WINDOW);
        let after = cpu_time(process);
        if after - before < WINDOW / 5 || start.elapsed() > Duration::from_secs(3) {
            return after;
        }
    }
}

/// The resident memory of a process, in bytes.
pub fn resident_bytes(process: u32) -> f64 {
    let size = field(&format!("/proc/{process}/smaps_rollup"), "Rss").expect("the process runs");
    size.trim_end_matches(" kB")
        .parse::<f64>()
        .expect("a size in kB")
        * 1024.0
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
