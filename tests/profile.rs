//! `profile` times the app's own work on the app's own inputs, and names only what got slower.
//!
//! A busy machine only makes times longer, so each time here is checked against a lower bound, or against one that is
//! many times as long.

use clreplay_harness::{Driver, Lab, Run, Sshd, Value, json, program};

/// Far less than `drain` takes on the app's data, and far more than on any other.
const DRAIN_SECONDS: f64 = 1e-3;

fn profile(lab: &Lab, words: &str) -> Run {
    lab.clreplay("profile").args(words)
}

/// As few rounds as give any figures.
fn quick(lab: &Lab, trace: &str) -> Run {
    profile(lab, "--budget 0.001").arg(trace)
}

fn seconds(report: &Value, kernel: &str) -> f64 {
    let row = report["kernels"].as_array().unwrap().iter().find(|row| row["name"] == kernel);
    row.and_then(|row| row["seconds"].as_f64()).unwrap_or_else(|| panic!("{kernel} has no time in {report}"))
}

#[test]
fn each_kind_of_trace_gives_a_launch_its_inputs_in_every_round() {
    let lab = Lab::new();
    for options in ["", "-o host --contents host", "-o sampled --contents sampled", "-o window --start kernel:drain"] {
        lab.capture_with(options, program("timed")).arg("drain").succeeds();
    }
    let call = lab.calls_of("drain")[0];
    lab.clreplay(&format!("trim app.cltrace --call {call} -o trimmed")).succeeds();
    for trace in ["host", "sampled", "window", "trimmed"] {
        let report = quick(&lab, trace).arg("--json").succeeds().json();
        assert_eq!((&report["kernels"][0]["name"], &report["kernels"][0]["launches"]), (&json!("drain"), &json!(1)));
        assert!(seconds(&report, "drain") > DRAIN_SECONDS, "{trace}: {report}");
    }

    // Only a `full` trace can give `drain` its work when `plan` does not.
    let no_work = "miscompile from='] = steps' to='] = 0'";
    assert!(seconds(&quick(&lab, "host").fault(no_work).arg("--json").succeeds().json(), "drain") < DRAIN_SECONDS);
    let report = quick(&lab, "app.cltrace").fault(no_work).arg("--json").succeeds().json();
    assert!(seconds(&report, "drain") > DRAIN_SECONDS, "{report}");
    assert_eq!(report["launches"][0]["call"], call);
    // The warm-up and the restored inputs took reads and writes too.
    let transfers = report["transfers"].as_array().unwrap();
    let transfers = Vec::from_iter(transfers.iter().map(|it| json!([it["function"], it["count"], it["bytes"]])));
    assert_eq!(transfers, [json!(["clEnqueueReadBuffer", 1, 1024])]);
    assert!(report["builds"][0]["first_seconds"].as_f64() > report["builds"][0]["seconds"].as_f64(), "{report}");
}

#[test]
fn a_kernel_that_is_slower_than_recorded_is_named_and_becomes_a_benchmark() {
    let lab = Lab::new();
    lab.capture(program("timed")).args("200 200").succeeds();
    let slowed = profile(&lab, "app.cltrace --slower-than 20 --budget 2").fault("slow kernel=spin1 times=200").exits(1);
    slowed.prints("slower: `spin1`").prints("times as long as in the recording");
    let expected = json!({"verdict": "timed", "baseline": "recording", "slower": []});
    quick(&lab, "app.cltrace").args("--slower-than 20 --json").succeeds().holds(expected);

    let next = slowed.stdout.lines().last().unwrap().strip_prefix("next: clreplay ").unwrap();
    next.split(" # then clreplay ").for_each(|words| _ = lab.clreplay(words).succeeds());
    let make = || lab.bare("make").args("-s -C benchmark benchmark").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror");
    let median = |run: Run| -> f64 {
        let outcome = run.env("ROUNDS", "20").succeeds();
        outcome.prints("_spin1: median").prints("in 15 rounds after 5 to warm up").prints("passed");
        outcome.stdout.split("median ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
    };
    assert!(median(make().fault("slow times=200")) > 10.0 * median(make()));
    let program = || lab.bare(lab.path("benchmark/reproducer")).env("ROUNDS", "20");
    program().arg("--benchmark").fault("corrupt kernel=spin1 nth=9 arg=0").exits(1).prints("round 9");
    program().arg("--benchmark").fault("no-timestamps").exits(2).prints("no usable timestamps");
    assert!(!program().fault("no-timestamps").succeeds().stdout.contains("time:"));
}

#[test]
fn without_device_times_a_launch_is_compared_with_the_wait_of_the_capture() {
    let lab = Lab::new();
    let has_note = |report: &Value, code| report["notes"].as_array().unwrap().iter().any(|note| note["code"] == code);
    let check = || quick(&lab, "app.cltrace").args("--slower-than 3 --json");
    lab.capture(program("small_launches")).arg("3").succeeds();
    let slow = "miscompile from='if (amount' to='for (volatile int wait = 0; wait < 3000000; wait++); if (amount'";
    let report = check().fault(slow).exits(1).json();
    assert!(report["slower"] == json!(["add"]) && has_note(&report, "recorded-times-are-waits"), "{report}");

    // With waits as long as the slow launches, those pass, and the fast ones cannot be judged.
    lab.capture(program("small_launches")).arg("3").fault(slow).succeeds();
    assert_eq!(check().fault(slow).run().json()["slower"], json!([]));
    let report = check().exits(2).json();
    assert!(report["baseline"].is_null() && has_note(&report, "recorded-waits-too-long"), "{report}");
}

#[test]
fn a_crash_that_only_the_recording_has_does_not_keep_it_from_being_timed() {
    let trace = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compatibility/windows.cltrace");
    let report = quick(&Lab::new(), trace).arg("--json").run().json();
    assert!(report["failure"].is_null() && report["kernels"][0]["seconds"].as_f64() > Some(0.0), "{report}");
}

#[test]
fn launches_that_a_gpu_is_not_waited_for_are_each_counted_once() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("small_launches")).arg("5000").succeeds();
    let report = quick(&lab, "app.cltrace").fault("gpu").arg("--json").succeeds().json();
    assert_eq!(json!([report["clock"], report["kernels"][0]["launches"]]), json!(["device", 5000]));
    let launches = report["launches"].as_array().unwrap();
    assert!(launches.len() == 5000 && launches.iter().all(|launch| launch["seconds"].as_f64() > Some(0.0)));
}

#[test]
fn a_device_of_another_machine_is_timed_there() {
    let lab = Lab::new();
    lab.capture(program("timed")).arg("200").succeeds();
    let sshd = Sshd::start(&lab);
    sshd.host("slow", lab.bare("true").fault("slow times=200"));
    let run = profile(&lab, "app.cltrace --device slow:0 --reference 0 --slower-than 20 --budget 3 --json");
    sshd.client(run).exits(1).holds(json!({"verdict": "slower", "slower": ["spin0"]}));
}

#[test]
fn a_run_that_goes_wrong_gives_no_times() {
    let lab = Lab::new();
    lab.capture(program("timed")).args("1 1").succeeds();
    lab.write("known.toml", "[[suppress]]\nkernel = 'spin1'\nignore = true");
    for (fault, verdict) in [
        ("launch-crash kernel=spin1", "crash"),
        ("launch-hang kernel=spin1", "hang"),
        ("launch-fail kernel=spin1", "error"),
        ("late-error kernel=spin1", "error"),
        ("build-fail source=spin1", "error"),
    ] {
        let timeout = if verdict == "hang" { "--timeout 5" } else { "" };
        let expected = json!({"verdict": verdict, "kernels": [], "seconds": null});
        quick(&lab, "app.cltrace").args("--suppressions known.toml").args(timeout).fault(fault).reports(expected);
    }
    let with_reference =
        quick(&lab, "app.cltrace").args("--device 0 --reference 1").env("POCL_DEVICES", "pthread pthread");
    with_reference.fault("launch-crash kernel=spin0 device=1").exits(2).prints("does not run on the reference");

    lab.capture_with("--contents host", program("portability")).arg("large_group").succeeds();
    quick(&lab, "app.cltrace").args("--slower-than 2").exits(2).warns("give --reference");
    quick(&lab, "app.cltrace").args("--slower-than 0.5").exits(2).warns("from 1 up");
    quick(&lab, "app.cltrace").fault("limit allocation=64").reports(json!({"verdict": "unsupported", "kernels": []}));
}

#[test]
fn without_usable_timestamps_the_host_times_and_says_so() {
    let lab = Lab::new();
    lab.capture(program("timed")).arg("drain").succeeds();
    let report = quick(&lab, "app.cltrace").fault("no-timestamps").arg("--json").succeeds().json();
    assert_eq!(json!([report["clock"], report["notes"][0]["code"]]), json!(["host", "timed-by-host"]));
    assert!(seconds(&report, "drain") > DRAIN_SECONDS && report["kernels"][0]["reference_seconds"].is_null());

    // Old versions of rusticl answer with constants.
    lab.capture(program("timed")).arg("1").on(Driver::Rusticl).succeeds();
    let report = quick(&lab, "app.cltrace").on(Driver::Rusticl).arg("--json").succeeds().json();
    assert!(seconds(&report, "spin0") > 20.0 * 1e-7 && report["slower"] == json!([]), "{report}");
    quick(&lab, "app.cltrace")
        .on(Driver::Oclgrind)
        .args("--device oclgrind")
        .succeeds()
        .prints("Oclgrind is a simulator");
}

#[test]
fn an_edit_is_timed_against_the_unedited_program_and_checked() {
    const SOURCE: &str = "kernel void k(global float *out, global const float *in, global int *count) {
        for (volatile int wait = 0; wait < 9000; wait++);
        out[get_global_id(0)] = in[get_global_id(0)] + 1;\n#ifdef WRONG\nout[get_global_id(0)] = 0;\n#endif\n}";
    let lab = Lab::new();
    lab.capture(program("compute")).arg(SOURCE).succeeds();
    let files = lab.clreplay("extract app.cltrace --sources kernels --json").succeeds().json();
    let edit = |from, to| lab.write(files["files"][0]["file"].as_str().unwrap(), SOURCE.replace(from, to));
    edit("in[get_global_id(0)] + 1", "(in[get_global_id(0)] + 1) * native_recip(0.9999f)");
    quick(&lab, "app.cltrace").args("--sources kernels").exits(1).prints("and LESS PRECISE");
    edit("9000", "0");
    // The same device is no baseline with the edit, and even the least budget is enough to show a speed-up.
    let faster = quick(&lab, "app.cltrace").args("--sources kernels --device 0 --reference 0");
    faster.succeeds().prints("times as fast, and still right");
    let wrong = quick(&lab, "app.cltrace").args("--sources kernels --build-options -DWRONG");
    let report = wrong.reports(json!({"verdict": "differs", "baseline": "unedited", "edit": {"kernel": "k"}}));
    assert!(report["reference_seconds"].as_f64() > report["seconds"].as_f64(), "{report}");

    // The device's own fault is not the edit's.
    let faulty = quick(&lab, "app.cltrace").args("--sources kernels --json").fault("miscompile from='+ 1' to='+ 2'");
    faulty.succeeds().holds(json!({"edit": {"verdict": "same"}}));
}
