//! The row that runs every command on each app of `shapes.c`, at one size and at ten times that.

use crate::bench::{BISECT, Bench, FULL, HOST, REPLAY};
use crate::measure::{Sample, Subject};
use crate::table::Table;
use anyhow::Result;

/// Each shape, with its smaller size.
pub const SHAPES: [(&str, u64); 19] = [
    ("launch", 4000),
    ("ring", 1000),
    ("buffers", 1000),
    ("host-pointers", 1000),
    ("sub-buffers", 1000),
    ("transfers", 1000),
    ("svm", 2000),
    ("kernels", 1000),
    ("programs", 1000),
    ("queues", 500),
    ("event-chain", 1000),
    ("out-of-order", 1000),
    ("user-event", 1000),
    ("user-events", 1000),
    ("pending-reads", 1000),
    ("maps", 1000),
    ("threads-in-turn", 500),
    ("threads-at-once", 100),
    ("processes", 3),
];

/// The most that ten times the size may multiply a time by.
const TARGET: f64 = 13.0;

/// One command on one shape, at both sizes.
struct Growth {
    shape: &'static str,
    command: String,
    small: Sample,
    large: Sample,
}

impl Growth {
    /// The greater of the ratios of wall time and of processor time.
    fn ratio(&self) -> f64 {
        (self.large.seconds / self.small.seconds).max(self.large.processor / self.small.processor)
    }

    fn is_bare(&self) -> bool {
        self.command == "bare"
    }
}

/// It takes minutes, so it prints each shape's ratios as soon as it has them.
pub fn growth(bench: &Bench) -> Result<Table> {
    measure(bench, "launch", 1)?;
    let (mut all, mut failures) = (Vec::new(), 0);
    for (shape, count) in SHAPES.into_iter().filter(|(shape, _)| bench.has_chosen(shape)) {
        let count = bench.scaled(count);
        match compare_sizes(bench, shape, count) {
            Ok(growths) => {
                let cells: Vec<_> = growths.iter().map(|it| format!("{} {:.1}", it.command, it.ratio())).collect();
                println!("{shape}, {count}: {}", cells.join(", "));
                all.extend(growths);
            }
            Err(error) => {
                println!("{shape}, {count}: FAILED: {error:#}");
                failures += 1;
            }
        }
    }
    let mut table = Table::new("the worst ratios of time, at ten times the size".into(), std::iter::empty());
    judge(&mut table, all);
    table.target("shapes that failed", failures.into(), 0.0);
    Ok(table)
}

/// Gives every miss, and at least the three worst ratios.
fn judge(table: &mut Table, all: Vec<Growth>) {
    let (bare, mut ours): (Vec<_>, Vec<_>) = all.into_iter().partition(Growth::is_bare);
    ours.sort_by(|a, b| b.ratio().total_cmp(&a.ratio()));
    let misses = ours.iter().filter(|growth| growth.ratio() > TARGET).count();
    for growth @ Growth { shape, command, small, large } in ours.iter().take(misses.max(3)) {
        let own = bare.iter().find(|bare| bare.shape == *shape).map_or(f64::NAN, Growth::ratio);
        let times = format!("{:.2} s to {:.2} s", small.seconds, large.seconds);
        table.target(&format!("{shape}, {command}, {times} (the bare app {own:.1})"), growth.ratio(), TARGET);
    }
}

fn compare_sizes(bench: &Bench, shape: &'static str, count: u64) -> Result<Vec<Growth>> {
    let (small, large) = (measure(bench, shape, count)?, measure(bench, shape, 10 * count)?);
    let pair = |((command, small), (_, large))| Growth { shape, command, small, large };
    Ok(small.into_iter().zip(large).map(pair).collect())
}

/// Runs each command once.
fn measure(bench: &Bench, shape: &str, count: u64) -> Result<Vec<(String, Sample)>> {
    bench.clear_outputs()?;
    let app = bench.shape(shape, count);
    let run = |mut subject: Subject| subject.run().map(|sample| (subject.label, sample));
    let captures = [bench.bare("bare", &app), bench.captured("full", FULL, &app), bench.captured("host", HOST, &app)];
    let mut samples = captures.into_iter().map(run).collect::<Result<Vec<_>>>()?;
    bench.captured("again", FULL, &app).run()?;

    let [_, last] = bench.first_and_last_launch("full")?;
    let on_full = |words: &str| bench.on_trace(words.split(' ').next().unwrap_or(words), words, "full");
    let with_path = |mut subject: Subject, flags: &[&str], name: &str| {
        subject.command.args(flags).arg(bench.output(name));
        subject
    };
    let commands = [
        on_full("info"),
        on_full("dump"),
        on_full("check"),
        // Threads may take turns differently in two runs.
        with_path(on_full("diff"), &[], "again").allowing_findings(),
        on_full(&format!("extract --call {last}")),
        on_full(&format!("history --no-sandbox --call {last} --arg 0 --index 0")),
        on_full(REPLAY),
        bench.on_trace("replay of host", REPLAY, "host"),
        on_full(BISECT),
        with_path(on_full(&format!("trim --no-sandbox --call {last}")), &["-o"], "trimmed"),
        with_path(on_full("export --no-sandbox"), &["-o"], "exported"),
        on_full(&format!("explain --no-sandbox --oclgrind-time 0 --call {last}")),
        // With a device it is `bisect`, and then `explain` for as long as its budget lasts.
        bench.without_drivers(with_path(on_full("report"), &["-o"], "report.html"))?,
    ];
    for subject in commands {
        samples.push(run(subject)?);
    }
    Ok(samples)
}
