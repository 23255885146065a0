//! Gathers the settings: a redis.conf first, then `HOLDOVER_*` variables, then flags.

mod file;
mod flags;
mod foreign;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use holdover_engine::settings::{Row, Settings};

pub use flags::command;

const VARIABLE_PREFIX: &str = "HOLDOVER_";

/// The settings, and what was given but has no effect.
#[derive(Default)]
pub struct Config {
    pub settings: Settings,
    ignored_settings: BTreeSet<&'static str>,
    ignored_variables: BTreeSet<String>,
}

impl Config {
    /// Reads every source; a later one overrides an earlier one.
    pub fn gather(arguments: &clap::ArgMatches) -> anyhow::Result<Self> {
        let mut config = Self::default();
        if let Some(path) = flags::file(arguments) {
            file::read(path, &mut |name, words| config.apply(name, words))?;
        }
        config.read_variables()?;
        for (name, words) in flags::given(arguments) {
            config
                .apply(name, &words)
                .with_context(|| format!("--{name}"))?;
        }
        config.settings.validate()?;
        Ok(config)
    }

    /// Logging is itself configured, so this has to wait until all is read.
    pub fn log_what_was_ignored(&self) {
        if !self.ignored_settings.is_empty() {
            let names = Vec::from_iter(self.ignored_settings.iter().copied()).join(", ");
            tracing::warn!("these Redis settings have no effect in holdover: {names}");
        }
        for name in &self.ignored_variables {
            tracing::warn!("the variable {name} is not a setting of holdover, and has no effect");
        }
    }

    fn apply(&mut self, name: &str, words: &[Vec<u8>]) -> anyhow::Result<()> {
        match Row::find(name) {
            Some(row) => row.set(&mut self.settings, words)?,
            None => _ = self.ignored_settings.insert(foreign::check(name, words)?),
        }
        Ok(())
    }

    fn read_variables(&mut self) -> anyhow::Result<()> {
        for (variable, value) in std::env::vars_os() {
            let (variable, value) = (variable.to_string_lossy(), value.as_bytes());
            let Some(name) = variable.strip_prefix(VARIABLE_PREFIX) else {
                continue;
            };
            let name = name.replace('_', "-");
            let row = Row::find(&name);
            // Kubernetes sets HOLDOVER_PORT like this wherever a service is named "holdover".
            let is_service_link = name == "PORT" && value.starts_with(b"tcp://");
            if is_service_link || row.is_none() && !foreign::is_known(&name) {
                self.ignored_variables.insert(variable.into_owned());
                continue;
            }
            // A variable cannot be repeated, so it lists its values. A password stays one word.
            let words = match row {
                Some(row) if row.is_repeatable => holdover_resp::split_words(value)
                    .ok()
                    .with_context(|| format!("{variable}: unbalanced quotes"))?,
                _ => vec![value.to_vec()],
            };
            self.apply(&name, &words)
                .with_context(|| variable.into_owned())?;
        }
        Ok(())
    }
}
