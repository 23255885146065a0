//! How a node stands towards its upstream.

use std::fmt;

use serde::Serialize;

/// How a node stands towards its upstream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// It has none.
    #[default]
    Standalone,
    /// The upstream answers.
    Normal,
    /// The upstream is down, and this node answers from what it holds.
    Fallback,
    /// The upstream is back, and writes are being replayed.
    Recovering,
}

impl Mode {
    /// The word that `INFO` and the log use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Normal => "normal",
            Self::Fallback => "fallback",
            Self::Recovering => "recovering",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
