//! Runs a folder of real apps under clreplay, and prints the tables of `docs/apps.md`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use clreplay_harness::{Lab, Run, Value};

/// Each executable file in FOLDER is an app. It runs in an empty folder on the first OpenCL device, keeps its program
/// cache there, and prints a checksum of its results last.
#[derive(Parser)]
struct Options {
    folder: PathBuf,
    /// Only the apps whose file names hold one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Bisect a trace of each app on these drivers, instead of comparing bare and captured runs
    #[arg(long, value_name = "NAME=OCL_ICD_VENDORS", value_parser = driver, num_args = 1..)]
    matrix: Vec<(String, String)>,
    /// Keep traces and findings here. The matrix uses the traces that it finds there
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Replay outside the sandbox, where the drivers' caches serve the builds
    #[arg(long)]
    no_sandbox: bool,
    /// Added by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn driver(text: &str) -> Result<(String, String)> {
    let (name, vendors) = text.split_once('=').context("expected NAME=OCL_ICD_VENDORS")?;
    Ok((name.to_owned(), vendors.to_owned()))
}

const PATIENCE_SECONDS: u64 = 3600;

struct App<'a> {
    name: String,
    path: PathBuf,
    traces: &'a Path,
    options: &'a Options,
}

/// An app's exit status and checksum.
type Ending = (i32, Option<String>);

impl App<'_> {
    fn trace(&self, contents: &str) -> PathBuf {
        self.traces.join(format!("{}.{contents}.cltrace", self.name))
    }

    fn finish(lab: &Lab, run: Run) -> Ending {
        let outcome = run.env("XDG_CACHE_HOME", lab.path("cache")).timeout(PATIENCE_SECONDS).run();
        (outcome.code, outcome.stdout.lines().last().map(str::to_owned))
    }

    fn bare(&self, lab: &Lab) -> Ending {
        Self::finish(lab, lab.bare(&self.path))
    }

    fn captured(&self, lab: &Lab, contents: &str) -> Ending {
        let capture = lab.clreplay("capture --contents").arg(contents).arg("-o").arg(self.trace(contents));
        Self::finish(lab, capture.arg("--").arg(&self.path))
    }

    /// One cell: the verdict, where it arose, and how much was left out or changed.
    fn verdict(&self, run: Run, label: &str) -> Result<String> {
        let run = if self.options.no_sandbox { run.arg("--no-sandbox") } else { run };
        let outcome = run.arg("--json").timeout(PATIENCE_SECONDS).run();
        fs::write(self.traces.join(format!("{}.{label}.txt", self.name)), outcome.to_string())?;
        let Ok(report) = serde_json::from_str::<Value>(&outcome.stdout) else {
            return Ok(format!("no verdict (exit {})", outcome.code));
        };
        let mut cell = format!("`{}`", report["verdict"].as_str().unwrap_or_default());
        if let Some(place) = report["kernel"].as_str().or(report["function"].as_str()) {
            cell += &format!(" in `{place}`");
        }
        for list in ["skipped", "adapted"] {
            if let Some(count @ 1..) = report[list].as_array().map(Vec::len) {
                cell += &format!(", {count} {list}");
            }
        }
        Ok(cell)
    }

    fn fidelity_row(&self) -> Result<Vec<String>> {
        let warm = Lab::new();
        let bare_cold = self.bare(&warm);
        let bare_warm = self.bare(&warm);
        let cache = cache_files(warm.folder(), warm.folder())?;
        let (mut unlike, mut replays) = (Vec::new(), Vec::new());
        for contents in ["full", "host"] {
            for (state, lab, bare) in [("cold", &Lab::new(), &bare_cold), ("warm", &warm, &bare_warm)] {
                if self.captured(lab, contents) != *bare {
                    unlike.push(format!("{state} `{contents}`"));
                }
            }
            replays.push(self.verdict(warm.clreplay("replay").arg(self.trace(contents)), contents)?);
        }
        let behaviour = match &unlike[..] {
            [] => "as bare".to_owned(),
            _ if bare_cold != bare_warm => "varies when bare too".to_owned(),
            runs => format!("**differs**: {}", runs.join(", ")),
        };
        let cache = match cache.len() {
            _ if cache_files(warm.folder(), warm.folder())? != cache => "**changed**".to_owned(),
            0 => "has none".to_owned(),
            _ => "untouched".to_owned(),
        };
        let info = warm.clreplay("info --json").arg(self.trace("full")).succeeds().json();
        let counts = [&info["calls"], &info["launches"]].map(Value::to_string);
        Ok([&counts[..], &[format!("{behaviour}, exit {}", bare_warm.0), cache], &replays].concat())
    }

    fn matrix_row(&self) -> Result<Vec<String>> {
        let lab = Lab::new();
        if !self.trace("full").exists() {
            self.bare(&lab);
            self.captured(&lab, "full");
        }
        let cell = |(name, vendors): &(String, String)| {
            self.verdict(lab.clreplay("bisect").arg(self.trace("full")).env("OCL_ICD_VENDORS", vendors), name)
        };
        self.options.matrix.iter().map(cell).collect()
    }
}

/// The contents of each file under `folder` that has `cache` in its path, or that is a database at the top.
fn cache_files(top: &Path, folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.strip_prefix(top)?.to_string_lossy();
        if path.is_dir() {
            files.append(&mut cache_files(top, &path)?);
        } else if (name.contains("cache") && !name.contains("__pycache__")) || (folder == top && name.ends_with(".db"))
        {
            files.insert(path.clone(), fs::read(&path)?);
        }
    }
    Ok(files)
}

fn main() -> Result<()> {
    // A plain `cargo bench` or `cargo test --all-targets` has no apps to give.
    if std::env::args().skip(1).all(|argument| argument == "--bench") {
        eprintln!("usage: cargo bench --bench workloads -- FOLDER [--help]");
        return Ok(());
    }
    let options = Options::parse();
    let scratch = Lab::new();
    let traces = std::path::absolute(options.keep.as_deref().unwrap_or(scratch.folder()))?;
    fs::create_dir_all(&traces)?;

    let mut apps = Vec::new();
    for entry in fs::read_dir(&options.folder).with_context(|| options.folder.display().to_string())? {
        let path = std::path::absolute(entry?.path())?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let chosen = options.only.is_empty() || options.only.iter().any(|part| name.contains(part));
        if chosen && path.is_file() && path.metadata()?.permissions().mode() & 0o111 != 0 {
            apps.push(App { name, path, traces: &traces, options: &options });
        }
    }
    apps.sort_by(|left, right| left.name.cmp(&right.name));

    let columns = match &options.matrix[..] {
        [] => vec!["Calls", "Launches", "Under capture", "Its cache", "`replay`, `full`", "`replay`, `host`"],
        drivers => drivers.iter().map(|(name, _)| name.as_str()).collect(),
    };
    println!("| App | {} |\n|---|{}", columns.join(" | "), "---|".repeat(columns.len()));
    for app in &apps {
        let cells = if options.matrix.is_empty() { app.fidelity_row()? } else { app.matrix_row()? };
        println!("| {} | {} |", app.name, cells.join(" | "));
    }
    Ok(())
}
