//! Getting the programs that the tests, lints and benchmarks run.

use holdover_testkit::{Flavor, tools_folder};

use crate::shell::{Outcome, command, output, run};

/// A program, and its name in each package manager that has it.
pub struct Tool {
    /// The folder under `target/tools` that it is installed in.
    name: &'static str,
    needed: &'static str,
    is_present: fn() -> bool,
    conda_forge: Option<&'static str>,
    homebrew: Option<&'static str>,
    debian: &'static str,
}

const REDIS: Tool = Tool {
    name: "redis",
    needed: "redis-server 8 or newer",
    is_present: || Flavor::Redis.find().is_some(),
    conda_forge: Some("redis-server=8.8"),
    homebrew: Some("redis"),
    debian: "redis-server (>= 5:8)",
};

const VALKEY: Tool = Tool {
    name: "valkey",
    needed: "valkey-server 8 or newer",
    is_present: || Flavor::Valkey.find().is_some(),
    conda_forge: Some("valkey-server=9.1"),
    homebrew: Some("valkey"),
    debian: "valkey-server (>= 8)",
};

/// The peer of the forwarding benchmarks.
pub const TWEMPROXY: Tool = Tool {
    name: "twemproxy",
    needed: "nutcracker (twemproxy)",
    is_present: || output("nutcracker", "--version").is_some(),
    conda_forge: None,
    homebrew: None,
    debian: "nutcracker",
};

/// Finds or installs Redis and Valkey.
pub fn servers() -> Outcome {
    REDIS.ensure()?;
    VALKEY.ensure()
}

impl Tool {
    /// Installs it unless it is there: under `target` if conda-forge is within reach, or else from
    /// the system's packages.
    pub fn ensure(&self) -> Outcome {
        let ways = [
            Self::install_by_conda,
            Self::install_by_homebrew,
            Self::install_by_apt,
        ];
        for install in ways {
            if (self.is_present)() {
                return Ok(());
            }
            if let Some(Err(cause)) = install(self) {
                eprintln!("xtask: {cause}");
            }
        }
        let advice = match self.conda_forge {
            Some(_) => "Put it on PATH, or install micromamba and run this again",
            None => "Put it on PATH",
        };
        let missing = || {
            format!(
                "{} is missing and could not be installed. {advice}.",
                self.needed
            )
        };
        (self.is_present)().then_some(()).ok_or_else(missing)
    }

    fn install_by_conda(&self) -> Option<Outcome> {
        let package = self.conda_forge?;
        let conda = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|name| has(name))?;
        let mut create = command(
            conda,
            "create --yes --quiet --override-channels -c conda-forge",
        );
        Some(run(create
            .arg("--prefix")
            .arg(tools_folder().join(self.name))
            .arg(package)))
    }

    fn install_by_homebrew(&self) -> Option<Outcome> {
        let formula = self.homebrew?;
        has("brew").then(|| run(command("brew", "install").arg(formula)))
    }

    fn install_by_apt(&self) -> Option<Outcome> {
        let is_root = output("id", "-u")?.trim() == "0";
        let apt = |args| {
            let mut apt = command(if is_root { "env" } else { "sudo" }, "apt-get --yes -qq");
            apt.arg(args);
            apt
        };
        has("apt-get").then(|| {
            run(&mut apt("update"))?;
            run(apt("satisfy").arg(self.debian))
        })
    }
}

fn has(program: &str) -> bool {
    output(program, "--version").is_some()
}
