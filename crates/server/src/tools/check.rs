//! `holdover check`: verifies a data folder, and salvages what damage has left.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use holdover_engine::Settings;
use holdover_engine::persistence::{Verdict, check};
use holdover_storage::DataFolder;

#[derive(clap::Args)]
pub struct Check {
    /// The data folder, which no holdover may have open
    #[arg(long, value_name = "PATH", env = "HOLDOVER_DIR", default_value_os_t = Settings::default().dir.unwrap_or_default())]
    dir: PathBuf,
    /// Make damaged files loadable, without what cannot be read; the originals are kept
    #[arg(long)]
    salvage: bool,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let dir = self.dir.display();
        ensure!(self.dir.is_dir(), "there is no folder {dir}");
        let findings = check(&DataFolder::open(&self.dir)?, self.salvage)?;
        let mut out = std::io::stdout().lock();
        for finding in &findings {
            let verdict = match finding.verdict {
                Verdict::Sound => "ok",
                Verdict::Damaged => "DAMAGED",
                Verdict::Salvaged => "salvaged",
                Verdict::Unusable => "UNUSABLE",
            };
            writeln!(
                out,
                "{}: {verdict}\n  {}",
                finding.subject,
                finding.details.join("\n  ")
            )?;
        }
        let any = |verdict| findings.iter().any(|finding| finding.verdict == verdict);
        if findings.is_empty() {
            writeln!(out, "{dir} holds no data")?;
        } else if any(Verdict::Damaged) {
            writeln!(
                out,
                "`holdover check --dir {dir} --salvage` salvages the rest and keeps the originals"
            )?;
        }
        Ok(if any(Verdict::Damaged) || any(Verdict::Unusable) {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}
