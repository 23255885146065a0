//! One comparison, and whether it meets its target.

/// What a figure counts.
#[derive(Clone, Copy)]
pub enum Unit {
    /// More is better.
    PerSecond,
    /// Less is better.
    Nanoseconds,
    /// Less is better.
    Bytes,
    /// More is better.
    #[cfg(feature = "library")]
    Percent,
}

/// The part that a figure plays in its row.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// holdover's.
    Ours,
    /// The ratio is taken against the best of these.
    Baseline,
    /// Only shown.
    Shown,
}

/// One program's result.
#[derive(Clone)]
pub struct Figure {
    pub name: String,
    pub role: Role,
    /// NaN if the measurement failed.
    pub value: f64,
    /// The wait was given up at `value`, so the truth is larger.
    pub is_cut_off: bool,
}

impl Figure {
    pub fn new(name: &str, role: Role, value: f64) -> Self {
        Self {
            name: name.into(),
            role,
            value,
            is_cut_off: false,
        }
    }
}

/// What holdover must reach.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// This many times as good as the best baseline.
    Ratio(f64),
    /// This figure or less.
    AtMost(f64),
    /// This figure or more.
    #[cfg(feature = "library")]
    AtLeast(f64),
}

/// One line of a table.
pub struct Row {
    pub measure: String,
    pub unit: Unit,
    pub target: Target,
    pub figures: Vec<Figure>,
}

impl Row {
    pub fn new(
        measure: impl Into<String>,
        unit: Unit,
        target: Target,
        figures: Vec<Figure>,
    ) -> Self {
        Self {
            measure: measure.into(),
            unit,
            target,
            figures,
        }
    }

    /// Takes the ratio against the peer called `name` alone.
    pub fn against(mut self, name: &str) -> Self {
        for peer in self
            .figures
            .iter_mut()
            .filter(|figure| figure.role != Role::Ours)
        {
            peer.role = if peer.name == name {
                Role::Baseline
            } else {
                Role::Shown
            };
        }
        self
    }

    fn ours(&self) -> Option<&Figure> {
        self.figures
            .iter()
            .find(|figure| figure.role == Role::Ours && !figure.is_cut_off)
    }

    fn merit(&self, figure: &Figure) -> f64 {
        match self.unit {
            Unit::Nanoseconds | Unit::Bytes => 1.0 / figure.value,
            _ => figure.value,
        }
    }

    fn best_baseline(&self) -> Option<&Figure> {
        let is_baseline =
            |figure: &&Figure| figure.role == Role::Baseline && !figure.value.is_nan();
        let baselines = self.figures.iter().filter(is_baseline);
        baselines.max_by(|a, b| self.merit(a).total_cmp(&self.merit(b)))
    }

    /// How many times as good as the best baseline holdover is.
    pub fn ratio(&self) -> Option<f64> {
        let ratio = self.merit(self.ours()?) / self.merit(self.best_baseline()?);
        ratio.is_finite().then_some(ratio)
    }

    /// The cells under "Ratio", "Target" and "Met".
    pub(super) fn verdict(&self) -> [String; 3] {
        let is_floor = self.best_baseline().is_some_and(|best| best.is_cut_off);
        let ratio = self.ratio().map_or(String::new(), |ratio| {
            // Rounded down, so that a near miss does not read as the target.
            let shown = (ratio * 100.0).floor() / 100.0;
            format!("{}{shown:.2}×", if is_floor { "over " } else { "" })
        });
        let (target, is_met) = match self.target {
            Target::None => return [ratio, String::new(), String::new()],
            Target::Ratio(least) => (
                format!("{least:.1}×"),
                self.ratio().map(|ratio| ratio >= least),
            ),
            #[cfg(feature = "library")]
            Target::AtLeast(least) => (
                self.unit.show(least),
                self.ours().map(|ours| ours.value >= least),
            ),
            Target::AtMost(most) => (
                self.unit.show(most),
                Some(self.ours().is_some_and(|ours| ours.value <= most)),
            ),
        };
        let met = is_met.map_or(
            "not measured",
            |is_met| if is_met { "yes" } else { "**no**" },
        );
        [ratio, target, met.into()]
    }

    /// The cell under the program called `name`.
    pub(super) fn cell(&self, name: &str) -> String {
        match self.figures.iter().find(|figure| figure.name == name) {
            None => String::new(),
            Some(figure) if figure.value.is_nan() => "failed".into(),
            Some(figure) if figure.is_cut_off => format!("over {}", self.unit.show(figure.value)),
            Some(figure) => self.unit.show(figure.value),
        }
    }
}

impl Unit {
    /// `value` to three digits, with its unit.
    pub fn show(self, value: f64) -> String {
        let names: &[&str] = match self {
            Self::PerSecond => &["/s", "k/s", "M/s"],
            Self::Nanoseconds => &[" ns", " µs", " ms", " s"],
            #[cfg(feature = "library")]
            Self::Percent => &["%"],
            Self::Bytes => &[" B", " kB", " MB", " GB"],
        };
        with_prefix(value, names)
    }
}

/// A number of keys, as `100k` or `2M`.
pub fn count(keys: u32) -> String {
    with_prefix(keys.into(), &["", "k", "M"])
}

/// `names` stand for units that each are a thousand of the one before.
fn with_prefix(value: f64, names: &[&str]) -> String {
    let step = ((value.log10() / 3.0) as usize).min(names.len() - 1);
    let scaled = value / 1000f64.powi(step as i32);
    let precision = 10f64.powi(2 - (scaled.log10() as i32).clamp(0, 2));
    format!(
        "{}{}",
        (scaled * precision).round() / precision,
        names[step]
    )
}
