//! A row's results, and how they are printed.

use crate::measure::Sample;
use std::fmt;

pub const MB: f64 = 1e6;

/// The medians of one subject's runs.
pub struct Medians {
    label: String,
    pub seconds: f64,
    /// From the fastest run to the slowest, as a part of the median.
    spread: f64,
    pub processor: f64,
    pub step: f64,
    pub memory: f64,
    pub disk: f64,
    pub size: f64,
}

pub struct Table {
    title: String,
    lines: Vec<Medians>,
    figures: Vec<String>,
}

/// The least, the median and the greatest; NaN if there are none.
pub fn order(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return [f64::NAN; 3] };
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}

impl Table {
    pub fn new(title: String, subjects: impl Iterator<Item = (String, Vec<Sample>)>) -> Self {
        let lines = subjects.map(|(label, samples)| {
            let of = |field: fn(&Sample) -> Option<f64>| order(samples.iter().filter_map(field));
            let [fastest, seconds, slowest] = of(|sample| Some(sample.seconds));
            Medians {
                label,
                seconds,
                spread: (slowest - fastest) / seconds,
                processor: of(|sample| Some(sample.processor))[1],
                step: of(|sample| sample.step)[1],
                memory: of(|sample| Some(sample.peaks.memory as f64).filter(|bytes| *bytes > 0.0))[1],
                disk: of(|sample| Some(sample.peaks.disk as f64))[1],
                size: of(|sample| sample.size.map(|bytes| bytes as f64))[1],
            }
        });
        Self { title, lines: lines.collect(), figures: Vec::new() }
    }

    pub fn get(&self, label: &str) -> Option<&Medians> {
        self.lines.iter().find(|line| line.label == label)
    }

    /// The ratio of two subjects' times.
    pub fn ratio(&self, label: &str, base: &str) -> f64 {
        self[label].seconds / self[base].seconds
    }

    /// The same for their processor times.
    pub fn processor_ratio(&self, label: &str, base: &str) -> f64 {
        self[label].processor / self[base].processor
    }

    /// How much more memory one subject took than another, in MB.
    pub fn extra_memory(&self, label: &str, base: &str) -> f64 {
        (self[label].memory - self[base].memory) / MB
    }

    fn note(&mut self, line: String) {
        self.figures.push(line);
    }

    pub fn figure(&mut self, what: &str, value: f64) {
        self.note(format!("{what}: {value:.3}"));
    }

    /// A figure that should be at most `target`.
    pub fn target(&mut self, what: &str, value: f64, target: f64) {
        self.note(format!("{what}: {value:.3} (at most {target}: {})", verdict(value <= target)));
    }

    /// A figure that should be at least `target`.
    pub fn least(&mut self, what: &str, value: f64, target: f64) {
        self.note(format!("{what}: {value:.3} (at least {target}: {})", verdict(value >= target)));
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

impl std::ops::Index<&str> for Table {
    type Output = Medians;

    fn index(&self, label: &str) -> &Medians {
        self.get(label).unwrap_or_else(|| panic!("the row has no subject `{label}`"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = |bytes: f64| if bytes.is_nan() { String::new() } else { format!("{:.2}", bytes / MB) };
        writeln!(f, "{}", self.title)?;
        if !self.lines.is_empty() {
            writeln!(f, "{:22}  median s  spread   ratio  processor s  memory MB  output MB", "")?;
        }
        for Medians { label, seconds, spread, processor, memory, size, .. } in &self.lines {
            let (spread, ratio) = (spread * 100.0, seconds / self.lines[0].seconds);
            let (memory, size) = (megabytes(*memory), megabytes(*size));
            writeln!(f, "{label:22} {seconds:9.4} {spread:6.0}% {ratio:7.2} {processor:12.3} {memory:>10} {size:>10}")?;
        }
        write!(f, "{}", self.figures.join("\n"))
    }
}
