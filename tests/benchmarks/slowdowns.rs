//! Counts how often `profile` names a kernel that is 3 times as slow, and how often it names a sound one.
//!
//! `cargo bench --bench slowdowns -- RUNS KERNEL TRACE [FLAG…]` makes RUNS runs of each kind on PoCL: against a
//! second, equal device, and against the trace's own times. The flags go to `profile`.

use clreplay_harness::Lab;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [runs, kernel, trace, flags @ ..] = &arguments[..] else {
        return eprintln!("usage: cargo bench --bench slowdowns -- RUNS KERNEL TRACE [FLAG…]");
    };
    let (lab, runs) = (Lab::new(), runs.parse::<usize>().expect("a number of runs"));
    let trace = std::fs::canonicalize(trace).expect("a trace");
    println!("| Against | Fault | Runs | Named `{kernel}` | Named another |\n|---|---|---|---|---|");
    for (baseline, reference) in [("a reference", "--reference 1"), ("the recording", "")] {
        for (fault, times) in [("none", 1), ("3 times as slow", 3)] {
            let named = Vec::from_iter((0..runs).map(|_| {
                let run = lab.clreplay("profile --device 0 --json").arg(&trace).args(reference).args(&flags.join(" "));
                let run = run.env("POCL_DEVICES", "pthread pthread");
                let report = run.fault(&format!("slow kernel={kernel} times={times} device=0")).run().json();
                assert!(report["baseline"].is_string() && report["rounds"] != 0, "nothing was compared: {report}");
                report["slower"].as_array().expect("a list of names").clone()
            }));
            let count = |is_it| named.iter().filter(|names| names.iter().any(|name| (name == kernel) == is_it)).count();
            println!("| {baseline} | {fault} | {runs} | {} | {} |", count(true), count(false));
        }
    }
}
