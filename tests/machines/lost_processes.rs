//! A process that cannot be recorded goes on as it would have, and the trace says that it is missing.

use crate::sandboxes::{lab_with_app, runs};
use clreplay_harness::{Lab, TRACE, executable, json, program};

/// Runs a script after an app that is recorded, so that only the loss keeps the trace from being `same`.
#[track_caller]
fn is_lost(lab: &Lab, script: &str, warning: &str) -> String {
    lab.write("script.sh", format!("./app plain >/dev/null\n{script}\nexit"));
    let [_, captured] = runs(lab, "sh script.sh");
    let captured = captured.succeeds();
    let output = captured.stdout.clone() + &captured.stderr;
    captured.warns(warning);
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": false}));
    output
}

#[test]
fn a_short_lived_process_without_the_variables_makes_the_trace_incomplete() {
    let lab = lab_with_app();
    is_lost(&lab, "env -i ./app asks", "app loaded OpenCL with its environment cleared");
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "incomplete"}));
    let python = r#"/usr/bin/python3 -c 'import subprocess; subprocess.run(["./app", "asks"], env={})'"#;
    is_lost(&lab, python, "app loaded OpenCL with its environment cleared");
}

#[test]
fn every_way_to_start_a_program_without_the_variables_is_noticed() {
    let lab = lab_with_app();
    for function in ["execl", "execlp", "execle", "fexecve", "system", "popen"] {
        is_lost(&lab, &format!("START={function} ./app starts_another"), "loaded OpenCL with its environment cleared");
    }
}

#[test]
fn a_preloaded_opencl_library_does_not_take_the_calls_first() {
    let lab = lab_with_app();
    lab.capture("oclgrind").args("./app plain").succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true}));
    lab.bare("oclgrind").arg(executable()).args("capture -o outer.cltrace ./app plain").succeeds();
    lab.clreplay("info outer.cltrace").reports(json!({"launches": 1, "complete": true}));
}

#[test]
fn programs_that_lose_nothing_leave_the_trace_whole() {
    let lab = lab_with_app();
    let python = r#"/usr/bin/python3 -c 'import subprocess; subprocess.run(["./app", "asks"], close_fds=True)'"#;
    lab.write("script.sh", format!("env -i sleep 0.1; env -u LD_PRELOAD ./app asks; {python}"));
    let [_, captured] = runs(&lab, "sh script.sh");
    captured.succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"calls": 2, "complete": true, "limitations": []}));
}

#[test]
fn a_process_that_cannot_see_the_shim_makes_the_trace_incomplete() {
    let lab = lab_with_app();
    let script = r#"unshare -Urm sh -c 'mount -t tmpfs none "${LD_PRELOAD%%/\$*}" && ./app asks'"#;
    is_lost(&lab, script, "app loaded OpenCL where it cannot see clreplay's library");
}

#[test]
fn a_process_that_has_opencl_and_outlives_the_command_makes_the_trace_incomplete() {
    let lab = lab_with_app();
    is_lost(&lab, "./app asks_later &", "app outlived the app");
    lab.write("go", "");
}

#[test]
fn a_launcher_that_the_shim_cannot_follow_gets_advice() {
    let lab = lab_with_app();
    for launcher in ["sudo", "docker"] {
        std::fs::copy("/bin/true", lab.path(launcher)).unwrap();
    }
    is_lost(&lab, "./sudo ./app asks", "put `sudo` before `clreplay capture`");
    lab.capture("./docker").args("run image").succeeds().warns("--env LD_PRELOAD --env OPENCL_LAYERS");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_app_is_named_and_prints_no_error() {
    let lab = lab_with_app();
    let source = clreplay_harness::repository().join("tests/programs/thirty_two.c");
    let loader = "-DLOADER -shared -fPIC -Wl,-soname,libOpenCL.so.1 -o libOpenCL.so.1";
    for flags in [loader, "-o linked ./libOpenCL.so.1 -Wl,-rpath,$ORIGIN", "-DOPENS_LOADER -o opening"] {
        lab.bare("cc").arg("-m32").arg(&source).args(flags).succeeds();
    }
    lab.capture("./linked").succeeds().prints("3 platforms").warns("linked is a 32-bit program");
    for app in ["./linked", "./opening"] {
        let output = is_lost(&lab, app, "is a 32-bit program");
        assert!(output.lines().all(|line| line == "3 platforms" || line.starts_with("clreplay: ")), "{output}");
    }
}

#[test]
fn capture_takes_little_address_space_and_the_app_survives_having_none() {
    let lab = lab_with_app();
    let size = |run: clreplay_harness::Run| run.arg("measures_itself").succeeds().stdout.trim().parse::<u64>().unwrap();
    let (bare, captured) = (size(lab.bare(program("isolated"))), size(lab.capture(program("isolated"))));
    assert!(captured < bare + (10 << 20), "{bare} {captured}");

    for case in ["runs_out_of_address_space", "fills_its_heap"] {
        let [bare, captured] = runs(&lab, &format!("./app {case}"));
        assert_eq!(captured.succeeds().warns("too little address space").stdout, bare.succeeds().stdout);
        lab.clreplay("info").arg(TRACE).reports(json!({"complete": false, "ended": {"exit": 0}}));
    }
}
