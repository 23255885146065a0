//! What a node takes from its machine, and whether that levels off.

use std::fs;

use crate::sidecar::Node;

/// Each figure's name, and by how much it may rise besides a quarter. The conflict record grows
/// until it reaches its limit.
const FIGURES: [(&str, u64); 4] = [
    ("kB resident", 2 << 10),
    ("kB of journal", 1 << 10),
    ("kB of conflicts", 32 << 10),
    ("descriptors", 0),
];

#[derive(Clone, Copy, Default)]
pub struct Footprint([u64; FIGURES.len()]);

impl Footprint {
    pub fn of(node: &Node) -> Self {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", node.holdover.id()));
        let (mut journal, mut conflicts) = (0, 0);
        for file in fs::read_dir(node.holdover.folder()).unwrap().flatten() {
            let size = file.metadata().map_or(0, |metadata| metadata.len());
            if file.file_name().to_string_lossy().starts_with("conflicts") {
                conflicts += size;
            } else {
                journal += size;
            }
        }
        Self([
            node.number("used_memory_rss") >> 10,
            journal >> 10,
            conflicts >> 10,
            descriptors.map_or(0, Iterator::count) as u64,
        ])
    }

    pub fn peak(samples: &[Self]) -> Self {
        Self(std::array::from_fn(|figure| {
            let values = samples.iter().map(|sample| sample.0[figure]);
            values.max().unwrap_or(0)
        }))
    }

    /// The first quarter of the run is for warming up; the last must be much like the second.
    pub fn assert_level(samples: &[Self]) {
        let quarter = samples.len() / 4;
        let early = Self::peak(&samples[quarter..2 * quarter]);
        let late = Self::peak(&samples[3 * quarter..]);
        println!("second quarter: {early}\nlast quarter: {late}");
        for (figure, (name, slack)) in FIGURES.into_iter().enumerate() {
            let allowed = early.0[figure] * 5 / 4 + slack;
            assert!(late.0[figure] <= allowed, "{name} did not level off");
        }
    }
}

impl std::fmt::Display for Footprint {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let figures = self.0.iter().zip(FIGURES);
        let figures = figures.map(|(value, (name, _))| format!("{value} {name}"));
        out.write_str(&figures.collect::<Vec<_>>().join(", "))
    }
}
