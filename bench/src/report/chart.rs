//! The chart of ratios. It is drawn from the page, so it also shows rows of earlier runs.

const LABEL_WIDTH: f64 = 440.0;
const WIDTH: f64 = 900.0;
const LINE_HEIGHT: f64 = 22.0;
const TOP: f64 = 56.0;
/// Longer bars are cut here; their labels give the figure.
const LARGEST_RATIO: f64 = 5.0;
const PIXELS_A_UNIT: f64 = 72.0;

struct Bar<'a> {
    measure: &'a str,
    label: &'a str,
    ratio: f64,
    target: Option<f64>,
    is_met: bool,
}

impl<'a> Bar<'a> {
    /// Reads a table's line, if it has a ratio and a target.
    fn parse(line: &'a str) -> Option<Self> {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let ["", measure, .., label, target, met @ ("yes" | "**no**"), ""] = cells[..] else {
            return None;
        };
        let ratio = |cell: &str| {
            cell.trim_start_matches("over ")
                .strip_suffix('×')?
                .parse()
                .ok()
        };
        Some(Self {
            measure,
            label,
            ratio: ratio(label)?,
            target: ratio(target),
            is_met: met == "yes",
        })
    }

    fn draw(&self, top: f64) -> String {
        let colour = if self.is_met { "#2a7ab0" } else { "#d9822b" };
        let (end, baseline) = (x(self.ratio), top + 12.0);
        let mut svg = text(LABEL_WIDTH - 8.0, baseline, "end", self.measure);
        svg += &rectangle(LABEL_WIDTH, top, end - LABEL_WIDTH, 15.0, colour);
        if let Some(target) = self.target {
            svg += &rectangle(x(target) - 1.0, top - 2.0, 2.0, 19.0, "#222");
        }
        svg + &text(
            end.max(x(self.target.unwrap_or(0.0))) + 6.0,
            baseline,
            "start",
            self.label,
        )
    }
}

/// An SVG with a bar for each row of `sections` that has a target.
pub fn draw(sections: &[&str]) -> String {
    let mut bars = String::new();
    let mut top = TOP;
    for section in sections {
        for bar in section.lines().filter_map(Bar::parse) {
            bars += &bar.draw(top);
            top += LINE_HEIGHT;
        }
        top += LINE_HEIGHT / 3.0;
    }
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {top:.0}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n"
    );
    svg += &rectangle(0.0, 0.0, WIDTH, top, "#fff");
    let legend = "holdover against its best peer; longer is better. A black mark is the target, and orange misses it.";
    svg += &text(WIDTH / 2.0, 20.0, "middle", legend);
    for ratio in (1..=LARGEST_RATIO as u32).map(f64::from) {
        svg += &text(x(ratio), TOP - 12.0, "middle", &format!("{ratio}×"));
        svg += &rectangle(x(ratio), TOP - 6.0, 1.0, top - TOP, "#ddd");
    }
    svg + &bars + "</svg>\n"
}

fn x(ratio: f64) -> f64 {
    LABEL_WIDTH + ratio.min(LARGEST_RATIO) * PIXELS_A_UNIT
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> String {
    format!(
        "<rect x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{height:.0}\" fill=\"{colour}\"/>\n"
    )
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    let words = words
        .replace('`', "")
        .replace('&', "&amp;")
        .replace('<', "&lt;");
    format!("<text x=\"{x:.0}\" y=\"{y:.0}\" text-anchor=\"{anchor}\">{words}</text>\n")
}
