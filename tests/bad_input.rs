//! Each mistake that a user can make gets one message, with its cause, and loses nothing.

use clreplay_harness::{Driver, Lab, Outcome, Run, TRACE, json, program, sample};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[track_caller]
fn refused(run: Run, cause: &str) -> Outcome {
    let outcome = run.exits(2);
    assert!(outcome.stderr.to_lowercase().contains(&cause.to_lowercase()), "expected {cause:?}\n{outcome}");
    assert!(outcome.stdout.is_empty() && !outcome.stderr.contains("panicked"), "{outcome}");
    outcome
}

fn with_trace() -> Lab {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds().prints("= 61");
    lab
}

fn files(lab: &Lab) -> Vec<String> {
    let entries = std::fs::read_dir(lab.folder()).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn without_opencl_traces_can_be_read_but_not_run() {
    let lab = with_trace();
    refused(lab.bisect().seeing(&[]), "no OpenCL");
    refused(lab.replay().seeing(&[]), "no OpenCL");
    lab.clreplay("info").arg(TRACE).seeing(&[]).reports(json!({"launches": 3, "contents": "full", "complete": true}));
    lab.clreplay("dump").arg(TRACE).seeing(&[]).succeeds().prints("saxpy");
    let libraries = lab.bare("ldd").arg(clreplay_harness::executable()).succeeds();
    assert!(!libraries.stdout.contains("OpenCL"), "{libraries}");
}

#[test]
fn a_capture_that_cannot_start_leaves_the_output_as_it_was() {
    let lab = Lab::new();
    lab.write(TRACE, "precious");
    refused(lab.capture("./no-such-app"), "no-such-app");
    refused(lab.capture(lab.write("notes.txt", "not executable")), "notes.txt");
    assert_eq!(lab.read(TRACE), b"precious");
    assert_eq!(files(&lab).len(), 2);
}

#[test]
fn an_unwritable_output_is_refused_before_the_app_runs() {
    let lab = Lab::new();
    refused(lab.capture_with("-o missing/x.cltrace", sample("saxpy")), "missing");
    lab.write("folder/file", "");
    refused(lab.capture_with("-o folder", sample("saxpy")), "folder");
}

#[test]
fn an_app_without_opencl_calls_is_pointed_out_and_never_the_same() {
    let lab = Lab::new();
    lab.capture("true").succeeds().warns("no OpenCL call");
    lab.bisect().reports(json!({"verdict": "incomplete"}));
    lab.replay().reports(json!({"verdict": "incomplete"}));
}

#[test]
fn only_a_named_output_is_replaced() {
    let lab = Lab::new();
    lab.clreplay("capture --").arg(sample("saxpy")).succeeds();
    let [first] = files(&lab).try_into().unwrap();
    lab.write(&first, "precious");
    lab.clreplay("capture --").arg(sample("saxpy")).succeeds();
    assert_eq!((lab.read(&first), files(&lab).len()), (b"precious".to_vec(), 2));
    lab.capture_with(&format!("-o {first}"), sample("saxpy")).succeeds();
    lab.clreplay("info").arg(&first).reports(json!({"launches": 3}));
}

#[test]
fn a_file_that_is_no_trace_is_named() {
    let lab = Lab::new();
    lab.write("text.cltrace", "kernel void k() {} // this is a source file, whatever its name says\n");
    lab.write("folder.cltrace/file", "");
    for command in ["info", "dump", "replay", "bisect"] {
        for file in ["text.cltrace", "folder.cltrace", "absent.cltrace"] {
            refused(lab.clreplay(command).arg(file), file);
        }
    }
}

#[test]
fn a_device_is_chosen_by_index_or_name_and_never_guessed() {
    let lab = with_trace();
    let both = |run: Run| run.seeing(&[Driver::Pocl, Driver::Rusticl]);
    let devices = both(lab.clreplay("devices --json")).succeeds().json();
    let rusticl = devices.as_array().unwrap().iter().find(|device| device["platform"] == "rusticl").unwrap();
    for choice in ["RustiCL".to_owned(), rusticl["index"].to_string()] {
        both(lab.bisect()).arg("--device").arg(choice).reports(json!({"device": {"platform": "rusticl"}}));
    }
    both(lab.bisect()).reports(json!({"device": {"platform": "Portable Computing Language"}}));
    refused(both(lab.bisect()).args("--device voodoo"), "voodoo").warns("llvmpipe");
    refused(both(lab.bisect()).args("--device 99"), "99");
    refused(both(lab.bisect()).args("--device l"), "llvmpipe").warns("Portable");
}

#[test]
fn oclgrind_is_never_the_default_though_it_calls_itself_a_gpu() {
    let lab = with_trace();
    lab.bisect().seeing(&[Driver::Oclgrind, Driver::Rusticl]).reports(json!({"device": {"platform": "rusticl"}}));
}

#[test]
fn a_layer_that_does_not_load_stops_the_run() {
    let lab = with_trace();
    refused(lab.bisect().env("OPENCL_LAYERS", lab.path("libabsent.so")), "libabsent.so");
    refused(lab.bisect().env("OPENCL_LAYERS", lab.write("libbroken.so", "text")), "libbroken.so");
}

#[test]
fn a_suggested_command_can_be_pasted_whatever_the_trace_is_called() {
    let lab = with_trace();
    for name in [&b"it's a $trace"[..], b"a\xff\n'b"] {
        let name = OsStr::from_bytes(name);
        lab.write(name, lab.read(TRACE));
        let found = lab.clreplay("replay").arg(name).fault("corrupt kernel=saxpy arg=2 scale=2").exits(1);
        let (_, word) = found.stdout.rsplit_once("next: clreplay bisect ").unwrap();
        lab.bare("bash").arg("-c").arg(format!("cmp {TRACE} {word}")).succeeds();
    }
}

#[test]
fn a_broken_standard_error_costs_nothing() {
    let lab = with_trace();
    let (_, broken) = std::io::pipe().unwrap();
    let status = lab.clreplay("dump app.cltrace --calls 999").into_command().stderr(broken).status().unwrap();
    assert_eq!(status.code(), Some(0));
}

#[test]
fn a_program_on_one_line_does_not_fill_the_terminal() {
    let lab = Lab::new();
    let source = format!("kernel void k() {{ {} undeclared = 1; }}", "(void)0; ".repeat(1000));
    lab.capture(program("compute")).arg(source).run();
    let found = lab.bisect().exits(1);
    assert!(found.prints("program.cl:1").prints("undeclared").stdout.len() < 3000, "{found}");
}
