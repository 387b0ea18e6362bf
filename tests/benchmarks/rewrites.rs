//! Counts how many of the kernels in some traces can be rewritten with noise.
//!
//! `cargo bench --bench rewrites -- TRACE…` takes every kernel of every program that was built from source, launched
//! or not, and rewrites it with `near_zero` off and on. `clang` then checks both copies, unless it rejects the original
//! too. Refusals are listed. It exits with 1 only if `clang` rejects a copy. The text of each source that is refused or
//! rejected is kept, in a folder that is named at the end.

use clreplay_format::{CallIndex, Kind, State, Trace};
use clreplay_model::{TranslationUnit, recorded_device};
use clreplay_replay::Settings;
use clreplay_source::{
    BuildInput, BuildOptions, DeviceFeatures, Noise, OptionKind, ParsedProgram, Rewritten, macros_in_log,
};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const CL_DEVICE_EXTENSIONS: u32 = 0x1030;

/// How often a source is read again, with the macros that clang turns out to define.
const MOST_READINGS: usize = 4;

#[derive(Default)]
struct Score {
    programs: u32,
    kernels: u32,
    rewritten: u32,
    /// Rewritten, from an original that clang accepts.
    checked: u32,
    valid: u32,
}

fn main() -> ExitCode {
    let traces: Vec<PathBuf> = std::env::args().skip(1).filter(|it| it != "--bench").map(Into::into).collect();
    if traces.is_empty() {
        eprintln!("usage: cargo bench --bench rewrites -- TRACE…");
        return ExitCode::from(2);
    }
    let (folder, mut is_clean) = (tempfile::tempdir().expect("a temporary folder"), true);
    let mut is_valid = true;
    println!("| Trace | Programs | Kernels | Rewritten | Checked by clang | Accepted |\n|---|---|---|---|---|---|");
    for path in traces {
        let (trace, mut score) = (Trace::open(&path).expect("a trace"), Score::default());
        let name = path.file_stem().unwrap_or_default().display().to_string();
        let extensions = recorded_device(trace.summary()).map(|it| it.info.text(CL_DEVICE_EXTENSIONS).to_vec());
        for (call, unit) in units(&trace) {
            let file = folder.path().join(format!("{name}-{}", call.0));
            let mut source = Source { unit, extensions: extensions.clone().unwrap_or_default(), file };
            for failure in source.rewrite_all(&mut score) {
                eprintln!("{name}, call {}: {failure}", call.0);
                is_clean = false;
            }
        }
        let Score { programs, kernels, rewritten, checked, valid } = score;
        println!("| {name} | {programs} | {kernels} | {rewritten} | {checked} | {valid} |");
        is_valid &= valid == checked;
    }
    if !is_clean {
        eprintln!("the sources that were refused or rejected are in {}", folder.keep().display());
    }
    if is_valid { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Each distinct source and options that the app built with success.
fn units(trace: &Trace) -> Vec<(CallIndex, TranslationUnit)> {
    let (mut state, mut seen, mut units) = (State::default(), BTreeSet::new(), Vec::new());
    for call in trace.calls(CallIndex(0)).map_while(Result::ok) {
        let build = state.new_build(&call).filter(|_| call.succeeded());
        state.apply(&call);
        let Some((build, program)) = build.zip(call.handle(Kind::Program).and_then(|id| state.program(id))) else {
            continue;
        };
        for part in program.sources() {
            let own = part.build.as_ref().unwrap_or(&build);
            let unit = TranslationUnit::new(trace, part, own, &Settings::default()).expect("an undamaged trace");
            let unit = unit.filter(|unit| seen.insert((unit.text.clone(), unit.options.to_bytes())));
            units.extend(unit.map(|unit| (call.index, unit)));
        }
    }
    units
}

/// The names that follow the word `kernel`. They are found without the parser, so that one which it misses counts.
fn kernel_names(program: &ParsedProgram) -> BTreeSet<Vec<u8>> {
    let tokens: Vec<_> = program.tokens().map(|token| token.0).collect();
    let name = |start: usize| {
        let mut depth = 0;
        tokens[start..].windows(2).find_map(|two| {
            depth += i32::from(two[0] == b"(") - i32::from(two[0] == b")");
            (depth == 0 && two[1] == b"(" && !two[0].starts_with(b"__attribute")).then(|| two[0].to_vec())
        })
    };
    (0..tokens.len()).filter(|at| matches!(tokens[*at], b"kernel" | b"__kernel")).filter_map(name).collect()
}

/// The error is the log. A text that fails stays in `file`.
fn clang(text: &[u8], options: &BuildOptions, file: &Path) -> Result<(), String> {
    std::fs::write(file, text).expect("the temporary folder is writable");
    let options = options.iter().filter_map(|option| {
        let word = match &option.kind {
            OptionKind::Define(definition) => [b"-D", &definition[..]].concat(),
            _ if option.text.starts_with(b"-cl-std=") || option.text.starts_with(b"-cl-single") => option.text.clone(),
            _ => return None,
        };
        String::from_utf8(word).ok()
    });
    let output = Command::new("clang")
        .args("-x cl -target spir64 -fsyntax-only -w -ferror-limit=0 -cl-std=CL1.2 -D__OPENCL_VERSION__=300".split(' '))
        .args(options)
        .arg(file)
        .output()
        .expect("clang is installed");
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    std::fs::remove_file(file).map_err(|error| error.to_string())
}

fn first_error(log: &str) -> &str {
    log.lines().find(|line| line.contains("error")).unwrap_or(log)
}

struct Source {
    unit: TranslationUnit,
    /// The recorded device's, then the macros that clang has been found to define.
    extensions: Vec<u8>,
    /// What the names of its files start with.
    file: PathBuf,
}

impl Source {
    fn read(&self) -> Result<ParsedProgram, String> {
        let TranslationUnit { text, options, .. } = &self.unit;
        let device = DeviceFeatures { extensions: &self.extensions, ..DeviceFeatures::default() };
        let build = BuildInput { source: text, options, working_directory: b"", headers: &[] };
        build.program(&device, &mut |_| None).map_err(|error| error.to_string())
    }

    fn path(&self, ending: &str) -> PathBuf {
        format!("{}-{ending}.cl", self.file.display()).into()
    }

    /// Adds its kernels to the score, and gives a line for each that is refused or rejected.
    fn rewrite_all(&mut self, score: &mut Score) -> Vec<String> {
        score.programs += 1;
        let (recorded, mut as_clang) = match self.read().and_then(|first| Ok((first, self.read()?))) {
            Ok(programs) => programs,
            Err(why) => return vec![why],
        };
        let mut failures = Vec::new();
        for kernel in kernel_names(&recorded) {
            let name = String::from_utf8_lossy(&kernel);
            score.kernels += 1;
            if let Err(why) = self.copies(&recorded, &kernel) {
                std::fs::write(self.path("original"), &self.unit.text).expect("the temporary folder is writable");
                failures.push(format!("`{name}` cannot be rewritten: {why}"));
                continue;
            }
            score.rewritten += 1;
            let checked = self.check(&mut as_clang, &kernel);
            let original = || clang(&self.unit.text, &self.unit.options, &self.path("original"));
            match checked.map_err(|log| (log, original())) {
                Ok(()) => (score.checked, score.valid) = (score.checked + 1, score.valid + 1),
                Err((log, Ok(()))) => {
                    score.checked += 1;
                    failures.push(format!("`{name}` is rejected with noise: {}", first_error(&log)));
                }
                Err((_, Err(log))) => eprintln!("note: clang rejects the original of `{name}`: {}", first_error(&log)),
            }
        }
        failures
    }

    /// The kernel with `near_zero` off, and on.
    fn copies(&self, program: &ParsedProgram, kernel: &[u8]) -> Result<Vec<Rewritten>, String> {
        let copy = |near_zero| {
            let noise = Noise { near_zero, flushes: near_zero, ..Noise::default() };
            program.with_noise(kernel, &self.unit.options, &noise).map(|it| it.program).map_err(|it| it.to_string())
        };
        [false, true].into_iter().map(copy).collect()
    }

    /// As replay does, this reads the program again if the compiler defines macros that it was read without.
    fn check(&mut self, program: &mut ParsedProgram, kernel: &[u8]) -> Result<(), String> {
        let (file, mut log) = (self.path(&String::from_utf8_lossy(kernel)), String::new());
        for _ in 0..MOST_READINGS {
            let mut copies = self.copies(program, kernel)?;
            copies.dedup_by(|a, b| a.text == b.text);
            let Some(failed) = copies.iter().find_map(|it| clang(&it.text, &it.options, &file).err()) else {
                return Ok(());
            };
            log = failed;
            let defined = macros_in_log(&log);
            if defined.is_empty() {
                break;
            }
            for name in defined {
                let is_feature = name.starts_with("__") || name.starts_with("cl_");
                self.extensions.extend(format!(" {name}={}", if is_feature { "1" } else { name }).bytes());
            }
            *program = self.read()?;
        }
        Err(log)
    }
}
