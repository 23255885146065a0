//! Getting the programs that the tests, lints and benchmarks run.

use std::fs;

use holdover_testkit::{Flavor, python, repository, tools_folder};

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

const PYTHON: Tool = Tool {
    name: "python",
    needed: "python3 3.11 or newer, with venv",
    // Debian's python3 comes without what `venv` needs; `tomllib` came in 3.11.
    is_present: || output(command("python3", "-c").arg("import ensurepip, tomllib")).is_some(),
    conda_forge: Some("python=3.12"),
    homebrew: Some("python"),
    debian: "python3-venv (>= 3.11)",
};

const NODE: Tool = Tool {
    name: "node",
    needed: "node 20 or newer, with npm",
    is_present: || {
        let major = output(&mut command("node", "-p parseInt(process.versions.node)"));
        has("npm") && major.and_then(|major| major.trim().parse::<u32>().ok()) >= Some(20)
    },
    conda_forge: Some("nodejs=22"),
    homebrew: Some("node"),
    debian: "nodejs (>= 20), npm",
};

/// The linter of shell scripts.
pub const SHELLCHECK: Tool = Tool {
    name: "shellcheck",
    needed: "shellcheck",
    is_present: || has("shellcheck"),
    conda_forge: Some("shellcheck"),
    homebrew: Some("shellcheck"),
    debian: "shellcheck",
};

/// The linter of Lua scripts.
pub const LUACHECK: Tool = Tool {
    name: "luacheck",
    needed: "luacheck",
    is_present: || has("luacheck"),
    conda_forge: None,
    homebrew: Some("luacheck"),
    debian: "lua-check",
};

/// The browser that the status page is tested in.
pub const CHROMIUM: Tool = Tool {
    name: "chromium",
    needed: "chromium",
    is_present: || has("chromium"),
    conda_forge: None,
    homebrew: None,
    debian: "chromium",
};

/// The peer of the forwarding benchmarks.
pub const TWEMPROXY: Tool = Tool {
    name: "twemproxy",
    needed: "nutcracker (twemproxy)",
    is_present: || has("nutcracker"),
    conda_forge: None,
    homebrew: None,
    debian: "nutcracker",
};

/// Finds or installs Redis and Valkey.
pub fn servers() -> Outcome {
    REDIS.ensure()?;
    VALKEY.ensure()
}

/// Installs the pinned Python and JavaScript packages of `tests/apps`, linters included.
pub fn packages() -> Outcome {
    PYTHON.ensure()?;
    NODE.ensure()?;
    unless_installed("requirements.txt", "target/python", || {
        run(&mut command("python3", "-m venv --clear target/python"))?;
        let install = "-m pip install --quiet --requirement tests/apps/requirements.txt";
        run(&mut command(python(), install))
    })?;
    unless_installed("package-lock.json", "tests/apps/node_modules", || {
        run(&mut command(
            "npm",
            "ci --silent --ignore-scripts --prefix tests/apps",
        ))
    })
}

/// Runs `install` unless `folder` holds a copy of this very `list`, which it gets afterwards.
fn unless_installed(list: &str, folder: &str, install: impl FnOnce() -> Outcome) -> Outcome {
    let wanted = repository().join("tests/apps").join(list);
    let installed = repository().join(folder).join(list);
    if fs::read(&wanted).ok() == fs::read(&installed).ok() {
        return Ok(());
    }
    install()?;
    fs::copy(&wanted, &installed).map_err(|error| format!("{}: {error}", installed.display()))?;
    Ok(())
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
        let is_root = output(&mut command("id", "-u"))?.trim() == "0";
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
    output(&mut command(program, "--version")).is_some()
}
