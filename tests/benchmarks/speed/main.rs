//! Measures what capture and replay cost, against the bare app, a plain log and Intel's intercept layer.
//!
//! `cargo bench --bench speed -- --help` lists the options. `docs/performance.md` holds the figures.

mod bench;
mod measure;
mod rows;
mod table;

use anyhow::{Context, Result};
use bench::Bench;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use std::path::PathBuf;

/// Small enough to take no time, yet every program is built and cached.
const WARM_UP_SCALE: f64 = 0.001;

/// Measures what capture and replay cost. `CLREPLAY` may name the executable to measure.
#[derive(Parser)]
struct Options {
    /// The rows to measure [default: all that the device suits, but `clpeak`]
    #[arg(value_parser = PossibleValuesParser::new(rows::ALL.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// Timed runs of each command
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Multiplies the amount of work
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Use the first GPU, not the first CPU device
    #[arg(long)]
    gpu: bool,
    /// The libOpenCL.so of a build of Intel's opencl-intercept-layer
    #[arg(long, value_name = "FILE")]
    peer: Option<PathBuf>,
    /// An earlier release of clreplay, to record the trace of the row `seek`
    #[arg(long, value_name = "FILE")]
    released: Option<PathBuf>,
    /// A Python that has OpenCV
    #[arg(long, value_name = "FILE", default_value = "/usr/bin/python3")]
    python: PathBuf,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut bench = Bench::new(&options)?;
    println!("{}, {} cores, {} runs", bench.device_name()?, std::thread::available_parallelism()?, options.runs);
    let is_chosen = |row: &&rows::Row| match &options.rows[..] {
        [] => row.is_default(options.gpu),
        names => names.iter().any(|name| name == row.name),
    };
    for row in rows::ALL.iter().filter(is_chosen) {
        let mut measure = |scale, runs| {
            bench.start(scale, runs)?;
            (row.measure)(&bench).with_context(|| format!("in the row `{}`", row.name))
        };
        if row.warms_up() {
            measure(WARM_UP_SCALE, 1)?;
        }
        println!("\n## {}: {}", row.name, measure(options.scale, options.runs)?);
    }
    Ok(())
}
