//! Counts how many planted faults `bisect` names exactly.
//!
//! `cargo bench --bench misses -- LAUNCHES TRACE…` takes up to LAUNCHES launches of each `full` trace, spread over its
//! kernels. For each, the test layer makes one value that the launch wrote just wrong enough, and `bisect` must name
//! that call, argument and index, and nothing else. The driver is PoCL, unless `OCL_ICD_VENDORS` says otherwise.

use clreplay_harness::{Lab, Run, Value};
use clreplay_replay::compare::Number;
use clreplay_source::Scalar;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

struct Launch {
    call: u64,
    kernel: String,
    /// Which launch of that kernel it is, from 1.
    nth: usize,
}

/// One scalar that a launch wrote.
struct Target {
    arg: u64,
    scalar: Scalar,
    index: usize,
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some((Ok(most), traces)) = arguments.split_first().map(|(most, traces)| (most.parse(), traces)) else {
        return eprintln!("usage: cargo bench --bench misses -- LAUNCHES TRACE…");
    };
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(1));
    // Planted and named, for each trace and type.
    let mut scores: BTreeMap<(String, &str), (u32, u32)> = BTreeMap::new();
    for trace in traces {
        let trace: PathBuf = std::fs::canonicalize(trace).expect("a trace");
        let name = trace.file_stem().unwrap_or_default().display().to_string();
        let targets = launches(&lab, &trace).into_iter().filter_map(|launch| {
            let target = target(&lab, &trace, &launch, &mut random)?;
            Some((launch, target))
        });
        for (launch, target) in targets.take(most) {
            let score = scores.entry((name.clone(), target.scalar.name())).or_default();
            *score = (score.0 + 1, score.1 + u32::from(is_named(&lab, &trace, &launch, &target)));
        }
    }
    println!("| Trace | Type | Planted | Named exactly |\n|---|---|---|---|");
    for ((trace, scalar), (planted, named)) in &scores {
        println!("| {trace} | `{scalar}` | {planted} | {named} |");
    }
    let (planted, named) = scores.values().fold((0, 0), |all, score| (all.0 + score.0, all.1 + score.1));
    println!("| All | | {planted} | {named} |");
}

fn clreplay(lab: &Lab, words: &str, trace: &Path) -> Run {
    let run = lab.clreplay(words).arg(trace).timeout(900);
    ["OCL_ICD_VENDORS", "RUSTICL_ENABLE"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)))
        .fold(run, |run, (name, value)| run.env(name, value))
}

/// Every kernel's first launch, then every kernel's second, and so on.
fn launches(lab: &Lab, trace: &Path) -> Vec<Launch> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let calls = clreplay(lab, "dump --json", trace).succeeds().json_lines();
    let launch = |call: &Value| {
        call["function"].as_str().filter(|function| function.starts_with("clEnqueue"))?;
        let kernel = call["kernel"].as_str()?.to_owned();
        let nth = *counts.entry(kernel.clone()).and_modify(|count| *count += 1).or_insert(1);
        Some(Launch { call: call["call"].as_u64()?, kernel, nth })
    };
    let mut launches: Vec<Launch> = calls.iter().filter_map(launch).collect();
    launches.sort_by_key(|launch| launch.nth);
    launches
}

fn contents(lab: &Lab, trace: &Path, call: u64, arg: u64, side: &str) -> Vec<u8> {
    clreplay(lab, &format!("extract --call {call} --arg {arg} -o values.bin {side}"), trace).succeeds();
    lab.read("values.bin")
}

/// A scalar that the launch changed. A float must be one that scaling changes.
fn target(lab: &Lab, trace: &Path, launch: &Launch, random: &mut fastrand::Rng) -> Option<Target> {
    let listing = clreplay(lab, &format!("extract --json --call {}", launch.call), trace);
    let mut arguments = listing.succeeds().json_lines();
    random.shuffle(&mut arguments);
    arguments.iter().find_map(|argument| {
        let (arg, scalar) = (argument["arg"].as_u64()?, Scalar::parse_vector(argument["type"].as_str()?.as_bytes())?.0);
        let [before, after] = ["--before", ""].map(|side| contents(lab, trace, launch.call, arg, side));
        let pairs = before.chunks_exact(scalar.size()).zip(after.chunks_exact(scalar.size())).enumerate();
        let scales = |bytes| !scalar.is_float() || (Number::real(scalar, bytes) as f32).is_normal();
        let changed: Vec<usize> = pairs.filter(|(_, (old, new))| old != new && scales(new)).map(|(at, _)| at).collect();
        Some(Target { arg, scalar, index: random.choice(changed)? })
    })
}

fn is_named(lab: &Lab, trace: &Path, launch: &Launch, target: &Target) -> bool {
    let (Launch { call, kernel, nth }, Target { arg, scalar, index }) = (launch, target);
    // Narrow values may be one step off, on top of which a fault must still be two.
    let how = match scalar {
        Scalar::Float | Scalar::Double => "scale=1.001",
        _ if scalar.size() <= 2 => "xor=4",
        _ => "xor=1",
    };
    let fault = format!("corrupt kernel={kernel} nth={nth} arg={arg} index={index} size={} {how}", scalar.size());
    let found = clreplay(lab, "bisect --json --no-sandbox", trace).fault(&fault).run().json();
    // An object that is bound to two arguments is named under the one that the kernel writes through.
    let is_the_object =
        |named: u64| named == *arg || contents(lab, trace, *call, named, "") == contents(lab, trace, *call, *arg, "");
    let exact = found["call"] == *call
        && matches!(found["differences"].as_array().map(Vec::as_slice), Some([only])
            if only["first_index"] == *index && only["count"] == 1 && only["arg"].as_u64().is_some_and(is_the_object));
    if !exact {
        eprintln!("missed in {}, call {call}: {fault}\n  {found}", trace.display());
    }
    exact
}
