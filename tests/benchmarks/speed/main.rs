//! Measures what capture and replay cost, against the bare app, a plain log and Intel's intercept layer.
//!
//! `cargo bench --bench speed -- --help` lists the options. `docs/performance.md` holds the figures.

mod bench;
mod growth;
mod long_runs;
mod measure;
mod rows;
mod table;
mod usage;
mod viewer;

use anyhow::{Result, ensure};
use bench::Bench;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use rows::{Row, WarmUp};
use std::path::PathBuf;
use std::time::Instant;
use table::Table;

/// Small enough to take no time, yet every program is built and cached.
const WARM_UP_SCALE: f64 = 0.001;

/// Measures what capture and replay cost.
#[derive(Parser)]
struct Options {
    /// The rows to measure [default: all that suit the device, but `openmm`, `growth`, `clpeak`, `view` and `browse`]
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
    /// The executable to measure [default: the one that `CLREPLAY` names, else the one built with the benchmark]
    #[arg(long, value_name = "FILE")]
    clreplay: Option<PathBuf>,
    /// Where traces are written, such as a tmpfs [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The shapes for the row `growth` [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(growth::SHAPES.map(|shape| shape.0)))]
    shapes: Vec<String>,
    /// Kill a command after this long, which fails its row
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
    /// The libOpenCL.so of a build of Intel's opencl-intercept-layer
    #[arg(long, value_name = "FILE")]
    peer: Option<PathBuf>,
    /// An earlier release of clreplay, for the rows `seek` and `stencil`
    #[arg(long, value_name = "FILE")]
    released: Option<PathBuf>,
    /// A Python that has OpenCV, or OpenMM for the row `openmm`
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
    let is_chosen = |row: &&Row| match &options.rows[..] {
        [] => row.is_default(options.gpu),
        names => names.iter().any(|name| name == row.name),
    };
    let mut failed = Vec::new();
    for row in rows::ALL.iter().filter(is_chosen) {
        println!("\n## {}", row.name);
        let began = Instant::now();
        match measure(row, &mut bench, &options) {
            Ok(table) => println!("{table}"),
            Err(error) => {
                println!("FAILED: {error:#}");
                failed.push(row.name);
            }
        }
        println!("`{}` took {:.0} s", row.name, began.elapsed().as_secs_f64());
    }
    ensure!(failed.is_empty(), "these rows failed: {}", failed.join(", "));
    Ok(())
}

fn measure(row: &Row, bench: &mut Bench, options: &Options) -> Result<Table> {
    if row.warm_up == WarmUp::SmallRun {
        bench.start(WARM_UP_SCALE, 1)?;
        (row.measure)(bench)?;
    }
    bench.start(options.scale, options.runs)?;
    (row.measure)(bench)
}
