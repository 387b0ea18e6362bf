//! Every way to a loader is recorded, once, and the app runs as it does alone.

use clreplay_harness::{Lab, TRACE, Value, json, windows};

pub fn functions(lab: &Lab) -> Vec<Value> {
    lab.calls().iter().map(|call| call["function"].clone()).collect()
}

/// Requires the same output and exit code with and without a capture, and that the trace lacks nothing.
#[track_caller]
pub fn captures_unchanged(lab: &Lab, program: &std::path::Path, args: &str) {
    let (alone, captured) = (lab.bare(program).args(args).run(), lab.capture(program).args(args).run());
    assert_eq!((&captured.stdout, captured.code), (&alone.stdout, alone.code), "{captured}");
    assert_eq!(lab.info()["limitations"], json!([]), "{captured}");
}

#[test]
fn the_samples_run_unchanged_and_cross_to_linux() {
    let lab = Lab::windows();
    for (sample, verdict) in [("prefix_sum", "same"), ("hidden_value", "same"), ("build_error", "error")] {
        captures_unchanged(&lab, &windows::sample(sample), "");
        lab.linux().bisect().reports(json!({"verdict": verdict}));
    }
    captures_unchanged(&lab, &windows::sample("saxpy"), "");
    lab.linux().bisect().reports(json!({"verdict": "same"}));
    let fault = "corrupt kernel=saxpy since=2 arg=2 index=10";
    lab.linux().bisect().fault(fault).reports(json!({"verdict": "differs", "kernel": "saxpy"}));
    lab.capture(windows::sample("saxpy")).fault(fault).run();
    let second = lab.calls_of("saxpy")[1];
    lab.linux().bisect().reports(json!({"verdict": "differs", "kernel": "saxpy", "call": second}));
}

#[test]
fn imports_delay_loads_and_the_old_loader_give_the_calls_that_linux_gives() {
    let lab = Lab::windows();
    lab.linux().capture(clreplay_harness::program("chain")).args("3").succeeds();
    let expected = functions(&lab.linux());
    let old = lab.beside_old_loader(windows::program("chain"));
    for program in [windows::program("chain"), windows::program_with("chain", &["-lOpenCL-delayed"]), old] {
        captures_unchanged(&lab, &program, "3");
        assert_eq!(functions(&lab), expected, "{}", program.display());
    }
    lab.clreplay("info").arg(TRACE).succeeds().prints(r"\old-loader\OpenCL.dll");
    lab.linux().bisect().reports(json!({"verdict": "same"}));
    lab.linux().bisect().fault("corrupt kernel=total arg=1").reports(json!({"verdict": "differs", "kernel": "total"}));
}

#[test]
fn a_renamed_loader_is_recorded_through_get_proc_address() {
    let (lab, program) = (Lab::windows(), windows::program_with("by_name", &[]));
    lab.write("compute.dll", lab.read(windows::loader()));
    captures_unchanged(&lab, &program, "compute.dll");
    assert_eq!(functions(&lab), ["clGetPlatformIDs", "clGetPlatformInfo"]);
}

/// The tests' own list of layers gets the shim too, as `OPENCL_LAYERS` does where the process is not elevated.
#[test]
fn a_call_that_passes_a_hook_and_the_layer_is_recorded_once() {
    let lab = Lab::windows();
    lab.capture(windows::program("chain")).args("3").succeeds();
    let expected = functions(&lab);
    lab.write("chain.exe", lab.read(windows::program("chain")));
    lab.write("run.bat", "@set TEST_OPENCL_LAYERS=%OPENCL_LAYERS%\r\n@echo %TEST_OPENCL_LAYERS%\r\n@chain 3\r\n");
    lab.capture("run").succeeds().prints("clreplay-shim.dll");
    assert_eq!(functions(&lab), expected);
}

#[test]
fn a_driver_that_the_app_loads_itself_is_reported() {
    let lab = Lab::windows();
    let driver = windows::path(windows::loader().with_file_name("intelocl64.dll"));
    let outcome = lab.capture(windows::program_with("by_name", &[])).arg(driver).succeeds();
    outcome.prints("Intel").warns("loaded an OpenCL driver by itself");
    assert_eq!(lab.info()["complete"], false);
}

/// It passes OpenCL 1.2 to the host's driver, and has no layers.
#[test]
fn wines_own_loader_is_recorded_on_a_linux_driver() {
    let lab = Lab::windows();
    let run = lab.capture(windows::sample("saxpy")).env("WINEDLLOVERRIDES", "mscoree,mshtml=;opencl=b");
    run.succeeds().prints("should be 61");
    lab.clreplay("info").arg(TRACE).succeeds().prints("Portable Computing Language").prints("with 3 launches");
    lab.linux().bisect().reports(json!({"verdict": "same"}));
    lab.linux().bisect().fault("corrupt kernel=saxpy arg=2").reports(json!({"verdict": "differs"}));
}

#[test]
fn a_dll_that_only_has_opencls_names_is_not_taken_for_a_loader() {
    let (lab, dll) = (Lab::windows(), windows::dll("wrapper"));
    let program = windows::program_with("wrapped", &[dll.to_str().unwrap()]);
    lab.write("wrapper.dll", lab.read(dll));
    captures_unchanged(&lab, &lab.write("app.exe", lab.read(program)), "");
    assert_eq!(functions(&lab), ["clGetPlatformIDs", "clGetDeviceIDs"]);
}

#[test]
fn a_thread_is_still_recorded_after_an_exception_has_left_a_call() {
    let lab = Lab::windows();
    let script = windows::path(clreplay_harness::repository().join("tests/windows/programs/caught.py"));
    lab.capture(windows::python()).arg(script).succeeds().prints("caught\r\ncaught");
    let ask = "clGetPlatformIDs";
    assert_eq!(functions(&lab), [ask, "clFinish", ask, "clRetainKernel", ask]);
    lab.clreplay("check").arg(TRACE).exits(1).prints("(EXCEPTION_ACCESS_VIOLATION), and the app caught it");

    captures_unchanged(&lab, &windows::program("processes"), "jump");
    lab.bisect().exits(2).prints("incomplete").prints("a `longjmp` left it");
    lab.bisect().fault("corrupt kernel=bump arg=0").reports(json!({"verdict": "differs", "kernel": "bump"}));
}

#[test]
fn invalid_pointers_reach_the_driver() {
    let lab = Lab::windows();
    captures_unchanged(&lab, &windows::program("processes"), "bad-pointers");
    assert_eq!(lab.calls_of("clEnqueueMarkerWithWaitList").len(), 1);
}

#[test]
fn more_threads_than_rings_are_recorded() {
    let lab = Lab::windows();
    lab.capture(windows::program("processes")).args("threads 2100").succeeds();
    assert_eq!((lab.calls().len(), &lab.info()["limitations"]), (2100, &json!([])));
}

#[test]
fn every_kind_of_contents_and_a_window_verify() {
    let lab = Lab::windows();
    for options in ["--contents host", "--contents sampled", "--start launch:5 --stop launch:9", "--last 4 --sync"] {
        lab.capture_with(options, windows::program("chain")).args("12").succeeds();
        lab.bisect().reports(json!({"verdict": "same"}));
        lab.bisect().fault("corrupt kernel=wave arg=1").reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn device_times_are_recorded_and_the_app_sees_no_profiling() {
    let (lab, app) = (Lab::windows(), windows::program("hidden_profiling"));
    let alone = lab.bare(&app).arg("queues").succeeds();
    for options in ["--device-times --stop launch:1", "--device-times --contents host"] {
        assert_eq!(lab.capture_with(options, &app).arg("queues").succeeds().stdout, alone.stdout, "{options}");
    }
    let launches = Vec::from_iter(lab.calls().into_iter().filter(|call| call["function"] == "clEnqueueNDRangeKernel"));
    assert!(launches.len() > 10 && launches.iter().all(|launch| launch["device_time"].is_object()));
}
