//! A capture follows the app's processes however they start and end.

use crate::capture::{captures_unchanged, functions};
use clreplay_harness::{Lab, TRACE, json, windows};

fn processes() -> std::path::PathBuf {
    windows::program("processes")
}

#[test]
fn the_app_is_started_as_it_would_have_been() {
    let lab = Lab::windows();
    let [app, clreplay] = [processes(), windows::executable()].map(windows::path);
    // No quoting of its words gives this line back.
    let line = format!(r#""{app}" describe  a"b c"d  \\"e" < input.txt"#);
    lab.write("input.txt", "from a file");
    lab.write("alone.bat", format!("@{line}\r\n"));
    lab.write("captured.bat", format!("@\"{clreplay}\" capture -o {TRACE} -- {line}\r\n"));
    let [alone, captured] = ["alone.bat", "captured.bat"].map(|it| lab.bare("cmd").arg("/c").arg(it).succeeds());
    assert_eq!(captured.prints(r#"describe  a"b c"d  \\"e""#).prints("from a file").stdout, alone.stdout);
}

#[test]
fn the_exit_code_passes_through_whole() {
    let lab = Lab::windows();
    lab.capture(processes()).arg("exit").exits(0x1234_5678);
    lab.clreplay("info").arg(TRACE).succeeds().prints("exit status 305419896");
}

#[test]
fn a_crash_in_a_launch_is_the_last_call_and_has_its_name() {
    let lab = Lab::windows();
    lab.capture(windows::program("chain")).fault("launch-crash kernel=wave nth=7").exits(windows::ACCESS_VIOLATION);
    let launches = lab.calls_of("wave");
    assert_eq!((launches.len(), launches[6] + 1), (7, lab.calls().len() as u64));
    lab.bisect().exits(1).prints("0xC0000005 (EXCEPTION_ACCESS_VIOLATION)").prints("`wave` (launch 7 of 7)");
}

#[test]
fn no_call_is_lost_to_terminate_process() {
    let lab = Lab::windows();
    lab.capture_with("--contents host", windows::program("chain")).args("500 kill").exits(137);
    assert_eq!((lab.calls_of("wave").len(), &lab.info()["complete"]), (500, &json!(true)));
}

#[test]
fn on_linux_too_a_process_that_another_ends_has_hung_and_one_that_exits_has_crashed() {
    let lab = Lab::windows();
    lab.capture(processes()).arg("end-child").succeeds();
    lab.linux().bisect().args("--timeout 2").reports(json!({"verdict": "hang", "function": "clWaitForEvents"}));
    lab.capture(processes()).arg("end-self").succeeds();
    lab.clreplay("check").arg(TRACE).succeeds();
    assert_ne!(lab.linux().bisect().args("--timeout 2 --json").run().json()["verdict"], "hang");
    lab.capture(windows::program("chain")).fault("launch-exit kernel=wave status=1").exits(1);
    lab.bisect().reports(json!({"verdict": "crash", "kernel": "wave"}));
}

#[test]
fn ctrl_c_reaches_the_app_and_the_trace_is_closed() {
    let lab = Lab::windows();
    let mut running = lab.capture(windows::program("loader_path")).arg("wait").spawn();
    running.wait_for("loaded ");
    running.interrupt();
    assert_eq!(running.wait().warns("wrote app.cltrace: 2 calls").code, 1000);
}

#[test]
fn children_are_recorded_however_they_are_started() {
    let lab = Lab::windows();
    captures_unchanged(&lab, &processes(), "children");
    let calls = lab.calls();
    assert_eq!(calls.iter().map(|call| call["process"].as_u64().unwrap()).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    lab.clreplay("info").arg(TRACE).succeeds().prints("EXCEPTION_INT_DIVIDE_BY_ZERO");
}

#[test]
fn a_child_that_outlives_the_command_is_recorded() {
    let lab = Lab::windows();
    lab.capture(processes()).arg("detach").succeeds().prints("sum 64");
    assert_eq!((lab.calls_of("bump").len(), &lab.info()["limitations"]), (1, &json!([])));
}

#[test]
fn under_wine_a_child_without_hooks_is_reported_unless_the_layer_records_it() {
    let lab = Lab::windows();
    lab.write("app.exe", lab.read(processes()));
    lab.capture("app").arg("native").succeeds().warns("app.exe was started in a way that clreplay cannot follow");
    assert_eq!(lab.info()["complete"], false);
    lab.write("run.bat", "@set TEST_OPENCL_LAYERS=%OPENCL_LAYERS%\r\n@app native\r\n");
    lab.capture("run").succeeds();
    assert_eq!((lab.calls_of("bump").len(), &lab.info()["limitations"]), (1, &json!([])));
}

#[test]
fn a_dll_is_recorded_from_its_load_to_its_unload_and_the_driver_is_not_blamed() {
    let (lab, dll) = (Lab::windows(), windows::dll("global_objects"));
    let program = windows::program_with("imports_dll", &[dll.to_str().unwrap()]);
    lab.write("global_objects.dll", lab.read(dll));
    let program = lab.write("app.exe", lab.read(program));
    captures_unchanged(&lab, &program, "");
    let functions = functions(&lab);
    assert_eq!(functions[..2], ["clGetPlatformIDs"; 2]);
    assert_eq!(functions[functions.len() - 2..], ["clFinish", "clReleaseCommandQueue"]);
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().succeeds().prints("while the app was exiting");
    lab.bisect().fault("corrupt kernel=bump arg=0").reports(json!({"verdict": "differs", "kernel": "bump"}));

    lab.capture(&program).arg("crash").run();
    lab.bisect().reports(json!({"verdict": "crash", "function": "clReleaseCommandQueue"}));
    lab.clreplay("explain").arg(TRACE).exits(1).prints("failed-call").prints("before `main` returns");
}

#[test]
fn a_32_bit_app_is_called_one() {
    let outcome = Lab::windows().capture(windows::program_32_bit("by_name")).run();
    outcome.warns("is a 32-bit program");
}

#[test]
fn a_missing_app_leaves_no_trace() {
    let lab = Lab::windows();
    lab.capture("no-such-app").exits(2).warns("cannot run no-such-app");
    assert!(!lab.path(TRACE).exists());
}
