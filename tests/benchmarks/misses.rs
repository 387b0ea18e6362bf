//! Counts how many planted faults `bisect` names exactly.
//!
//! `cargo bench --bench misses -- LAUNCHES TRACE…` takes up to LAUNCHES launches of each `full` trace, spread over its
//! kernels, and trims the trace to each. That must be `same`. Then the test layer makes one value that the launch wrote
//! just wrong enough, and `bisect` must name that argument and index, and nothing else. The driver is PoCL, unless
//! `OCL_ICD_VENDORS` says otherwise; only another one than the recorded has rounding for a fault to hide in.

use clreplay_harness::{Lab, Run, Value};
use clreplay_replay::compare::Number;
use clreplay_source::Scalar;
use std::collections::BTreeMap;
use std::path::Path;

/// The trace of the current launch.
const LAUNCH: &str = "launch.cltrace";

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
    value: f64,
}

#[derive(Default)]
struct Score {
    planted: u32,
    named: u32,
    /// Launches that are not `same` without a fault, by their verdict.
    left_out: BTreeMap<String, u32>,
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some((Ok(most), traces)) = arguments.split_first().map(|(most, traces)| (most.parse(), traces)) else {
        return eprintln!("usage: cargo bench --bench misses -- LAUNCHES TRACE…");
    };
    let (lab, mut all) = (Lab::new(), Score::default());
    println!("| Trace | Planted | Named exactly | Not `same` without a fault |\n|---|---|---|---|");
    for trace in traces {
        let score = score(&lab, &std::fs::canonicalize(trace).expect("a trace"), most);
        let left_out = Vec::from_iter(score.left_out.iter().map(|(verdict, count)| format!("{count} `{verdict}`")));
        let name = Path::new(trace).file_stem().unwrap_or_default().display();
        println!("| {name} | {} | {} | {} |", score.planted, score.named, left_out.join(", "));
        (all.planted, all.named) = (all.planted + score.planted, all.named + score.named);
    }
    println!("| All | {} | {} | |", all.planted, all.named);
}

/// Launches that change nothing are passed over, up to ten for each that is wanted.
fn score(lab: &Lab, trace: &Path, most: usize) -> Score {
    let (mut score, mut random) = (Score::default(), fastrand::Rng::with_seed(1));
    let targets = launches(lab, trace).into_iter().take(10 * most).filter_map(|launch| {
        let target = target(lab, trace, &launch, &mut random)?;
        Some((launch, target))
    });
    for (launch, target) in targets.take(most) {
        clreplay(lab, &format!("trim --call {} -o {LAUNCH}", launch.call), trace).succeeds();
        let unharmed = bisect(lab).run().json();
        if unharmed["verdict"] == "same" {
            score.planted += 1;
            score.named += u32::from(is_named(lab, trace, &launch, &target));
        } else {
            eprintln!("not `same` in {}, call {}:\n  {unharmed}", trace.display(), launch.call);
            *score.left_out.entry(unharmed["verdict"].as_str().unwrap_or_default().into()).or_default() += 1;
        }
    }
    score
}

fn bisect(lab: &Lab) -> Run {
    clreplay(lab, "bisect --json --no-sandbox", Path::new(LAUNCH))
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
        let index = random.choice(changed)?;
        Some(Target {
            arg,
            scalar,
            index,
            value: Number::real(scalar, &after[index * scalar.size()..][..scalar.size()]),
        })
    })
}

fn is_named(lab: &Lab, trace: &Path, launch: &Launch, target: &Target) -> bool {
    let (Launch { call, kernel, .. }, Target { arg, scalar, index, value }) = (launch, target);
    let how = match scalar {
        Scalar::Float | Scalar::Double => "scale=1.001".into(),
        // Narrow values may be off by 1, on top of which a fault must still be two.
        _ if scalar.size() <= 2 => "xor=4".into(),
        _ => format!("plus={}", (value.abs() / 1000.0).ceil().max(1.0)),
    };
    let fault = format!("corrupt kernel={kernel} arg={arg} index={index} size={} {how}", scalar.size());
    let found = bisect(lab).fault(&fault).run().json();
    // An object that is bound to two arguments is named under the one that the kernel writes through.
    let is_the_object =
        |named: u64| named == *arg || contents(lab, trace, *call, named, "") == contents(lab, trace, *call, *arg, "");
    let exact = found["kernel"] == **kernel
        && matches!(found["differences"].as_array().map(Vec::as_slice), Some([only])
            if only["first_index"] == *index && only["count"] == 1 && only["arg"].as_u64().is_some_and(is_the_object));
    if !exact {
        eprintln!("missed in {}, call {call}: {fault}\n  {found}", trace.display());
    }
    exact
}
