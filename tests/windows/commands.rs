//! The commands beside `capture`, `replay` and `bisect`, with the files and the shells of Windows.

use crate::replay::with_chain;
use clreplay_harness::{Lab, TRACE, json, repository, windows};
use std::io::Read;
use std::path::PathBuf;

fn fixtures() -> impl Iterator<Item = PathBuf> {
    let files = repository().join("tests/compatibility").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "cltrace"))
}

#[test]
fn released_traces_read_as_they_did() {
    let lab = Lab::windows();
    let with_dump = Vec::from_iter(fixtures().filter(|trace| trace.with_extension("dump").exists()));
    assert!(with_dump.len() >= 8);
    for trace in with_dump {
        let dumped = lab.clreplay("dump --verbose").arg(windows::path(&trace)).succeeds();
        assert_eq!(dumped.stdout.as_bytes(), lab.read(trace.with_extension("dump")), "{dumped}");
    }
}

#[test]
fn every_released_trace_reads_as_on_linux() {
    let lab = Lab::windows();
    for trace in fixtures() {
        lab.write(TRACE, lab.read(trace));
        for command in ["dump --verbose", "dump --json", "info --verify --json", "check --json"] {
            let [here, there] = [&lab, &lab.linux()].map(|lab| lab.clreplay(command).arg(TRACE).run());
            assert_eq!((here.code, &here.stdout), (there.code, &there.stdout), "{here}");
        }
    }
}

#[test]
fn a_path_may_be_long_and_in_any_script() {
    let lab = with_chain();
    let folder = PathBuf::from_iter(["a b трасса 追踪".repeat(4); 1].iter().cycle().take(6));
    let trace = windows::path(lab.write(folder.join("app.cltrace"), lab.read(TRACE)));
    assert!(trace.chars().count() > 300);
    let output = |name: &str| windows::path(lab.path(folder.join(name)));
    let call = lab.calls_of("wave")[0].to_string();
    // The second replaces the first.
    for _ in 0..2 {
        lab.clreplay("trim --call").arg(&call).arg(&trace).arg("-o").arg(output("one.cltrace")).succeeds();
    }
    lab.clreplay("bisect").arg(output("one.cltrace")).arg("--junit").arg(output("a.xml")).succeeds().prints("same");
    lab.clreplay("diff").arg(&trace).arg(TRACE).succeeds();
    lab.clreplay("extract --arg 1 --call").arg(&call).arg(&trace).arg("-o").arg(output("a.npy")).succeeds();
    lab.clreplay("extract").arg(&trace).arg("--sources").arg(output("sources")).succeeds();
    lab.clreplay("export --exact").arg(&trace).arg("-o").arg(output("c")).succeeds();
    let names = lab.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
    assert_eq!(names, ["a.npy", "a.xml", "app.cltrace", "c", "one.cltrace", "sources"]);
}

#[test]
fn outputs_may_be_devices_but_not_the_input_and_inputs_may_be_wildcards() {
    let lab = with_chain();
    let trim = || lab.clreplay("trim app.cltrace --call").arg(lab.calls_of("wave")[0].to_string()).arg("-o");
    trim().arg("NUL").succeeds();
    trim().arg(format!(r"\\.\{}", windows::path(lab.path("app.cltrace")))).exits(2).warns("also the input");
    trim().arg("APP.CLTRACE").exits(2).warns("also the input");
    trim().arg("b[1].cltrace").succeeds();
    assert_eq!(lab.folder().read_dir().unwrap().count(), 2);
    assert_eq!(lab.clreplay("check --json *.CLTRACE").run().json_lines().len(), 2);
}

#[test]
fn a_next_step_works_in_cmd() {
    let lab = with_chain();
    let name = "a & b's (1) 100%.cltrace";
    lab.write(name, lab.read(TRACE));
    let found = lab.clreplay("bisect").arg(name).fault("launch-fail kernel=wave").exits(1);
    let step = found.stdout.lines().find_map(|line| line.strip_prefix("next: clreplay explain ")).unwrap();
    assert!(step.starts_with(&format!("\"{name}\" --call")), "{found}");
    let command =
        format!("\"{}\" dump {}\r\n", windows::path(windows::executable()), step.replace("--call", "--calls"));
    // In a batch file, unlike at the prompt, a percent sign is written twice.
    lab.write("next.bat", command.replace('%', "%%"));
    lab.bare("cmd").args("/c next.bat").succeeds().prints("`wave`");
}

#[test]
fn what_needs_linux_says_so() {
    let lab = with_chain();
    lab.clreplay("debug app.cltrace --call 1 --gdb").exits(2).warns("--gdb works only on Linux");
    lab.clreplay("reduce app.cltrace -o small.cltrace --cvise").exits(2).warns("--cvise works only on Linux");
}

#[test]
fn a_kernel_is_examined() {
    let lab = Lab::windows();
    lab.capture(windows::sample("overrun")).run();
    let launch =
        lab.calls().iter().find(|call| call["function"] == "clEnqueueNDRangeKernel").unwrap()["call"].to_string();
    let explained = lab.clreplay("explain app.cltrace --budget 0 --json --call").arg(&launch).exits(1);
    explained.holds(json!({"causes": [{"cause": "out-of-bounds"}]}));
    lab.clreplay("debug app.cltrace --values --call").arg(&launch).succeeds().prints(" = ");
    lab.clreplay("history app.cltrace --arg 0 --index 0 --call").arg(&launch).succeeds().prints("call ");
}

#[test]
fn a_crash_is_reduced_and_bundled_without_the_users_name() {
    const CRASH: &str = "launch-crash kernel=saxpy";
    let lab = Lab::windows();
    let app = lab.write("Users/Marguerite Duras/saxpy.exe", lab.read(windows::sample("saxpy")));
    lab.capture(app).succeeds();
    lab.clreplay("reduce app.cltrace -o small.cltrace --budget 2").fault(CRASH).succeeds();
    lab.clreplay("bisect small.cltrace").fault(CRASH).reports(json!({"verdict": "crash", "kernel": "saxpy"}));
    lab.clreplay("report app.cltrace -o bug.zip --redact --budget 1").fault(CRASH).succeeds();
    let mut bundle = zip::ZipArchive::new(std::fs::File::open(lab.path("bug.zip")).unwrap()).unwrap();
    let mut report = String::new();
    bundle.by_name("report.md").unwrap().read_to_string(&mut report).unwrap();
    assert!(report.contains("0xC0000005") && report.contains("cmake -P reproducer/run.cmake"), "{report}");
    assert!(bundle.by_name("reproducer/support/windows.c").is_ok() && !report.contains("Duras"));
    assert!(lab.clreplay("info app.cltrace").succeeds().stdout.contains("Duras"));
    assert!(!lab.clreplay("info --verbose bug.zip").succeeds().stdout.contains("Duras"));
}

#[test]
fn a_double_click_or_a_dropped_trace_shows_something_and_waits() {
    let lab = with_chain();
    let trace = windows::path(lab.path(TRACE));
    let explorer = || lab.bare(windows::program_with("explorer", &[])).arg(windows::path(windows::executable()));
    explorer().succeeds().prints("clreplay capture -o").prints("Intel(R) OpenCL").prints("it waits");
    explorer().arg(&trace).succeeds().prints("launches").prints("clreplay bisect").prints("it waits");
    explorer().arg("info").arg(&trace).succeeds().prints("it did not wait");
    lab.clreplay("").exits(2).warns("Usage");
    lab.clreplay("").arg(&trace).exits(2).warns("unrecognized subcommand");
}
