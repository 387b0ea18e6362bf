//! What a trace holds of an app, beyond being replayable.

use clreplay_harness::{Driver, Lab, Run, TRACE, Value, field, json, program};

fn statuses(lab: &Lab) -> Vec<Value> {
    lab.calls().iter().map(|call| field(call, "/status").clone()).filter(|status| status != "CL_SUCCESS").collect()
}

#[test]
fn a_loader_that_the_app_opens_itself_is_captured_once() {
    let lab = Lab::new();
    let path = lab.bare("cc").arg("-print-file-name=libOpenCL.so.1").succeeds().stdout;
    let bundled = lab.write("libOpenCL-bundled.so", lab.read(path.trim()));
    for loader in ["libOpenCL.so", "libOpenCL.so.1", path.trim(), bundled.to_str().unwrap()] {
        let captured = lab.capture(program("opened")).arg(loader).succeeds();
        assert!(!captured.stderr.contains("no version information"), "{captured}");
        let functions: Vec<_> = lab.calls().iter().map(|call| call["function"].clone()).collect();
        assert_eq!(functions, ["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext"], "{loader}");
    }
}

#[test]
fn the_users_own_layer_stays_beneath_in_every_process() {
    let lab = Lab::new();
    let captured = lab.capture(program("order")).arg("processes").layer("gl").fault("log").succeeds();
    assert_eq!(captured.stderr.matches("clfault: launch bump").count(), 4, "{captured}");
    assert_eq!(lab.calls_of("bump").len(), 4);
}

#[test]
fn a_layer_that_calls_its_own_exports_is_not_displaced() {
    let (lab, source) = (Lab::new(), clreplay_harness::repository().join("tests/programs/self_calling_layer.c"));
    lab.bare("cc").args("-shared -fPIC -o layer.so").arg(source).succeeds();
    let captured = lab.capture(program("order")).arg("once").env("OPENCL_LAYERS", lab.path("layer.so"));
    captured.succeeds().warns("the layer has started");
    assert_eq!(lab.calls_of("bump").len(), 1);
}

#[test]
fn a_wrapper_scripts_processes_go_into_one_file() {
    let lab = Lab::new();
    lab.capture("sh").arg("-c").arg(r#""$0" once & "$0" once; wait; exit 7"#).arg(program("order")).exits(7);
    let launches: Vec<_> =
        lab.calls().into_iter().filter(|call| call["function"] == "clEnqueueNDRangeKernel").collect();
    assert_eq!(launches.len(), 2);
    assert_ne!(field(&launches[0], "/process"), field(&launches[1], "/process"));
    assert_eq!(lab.info()["ended"], json!({"exit": 7}));
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt arg=1").reports(json!({"verdict": "differs", "call": launches[0]["call"]}));
}

#[test]
fn threads_are_told_apart() {
    let lab = Lab::new();
    lab.capture(program("order")).arg("threads").succeeds();
    let threads: std::collections::HashSet<_> =
        lab.calls().iter().map(|call| field(call, "/thread").to_string()).collect();
    assert_eq!(threads.len(), 5);
    assert_eq!(lab.info()["launches"], 41);
}

#[test]
fn a_host_capture_adds_no_wait_and_no_transfer() {
    let lab = Lab::new();
    let work = |stderr: &str| -> Vec<String> {
        stderr.lines().filter(|line| line.starts_with("clfault:")).map(str::to_owned).collect()
    };
    let bare = lab.bare(program("chain")).arg("5").fault("log").succeeds();
    let captured = lab.capture_with("--contents host", program("chain")).arg("5").fault("log").succeeds();
    assert!(work(&bare.stderr).len() > 5, "{bare}");
    assert_eq!(work(&captured.stderr), work(&bare.stderr));
}

#[test]
fn capture_does_not_clear_fresh_memory_under_the_app() {
    let (lab, app) = (Lab::new(), clreplay_harness::sample("uninitialised"));
    let bare = lab.bare(&app).fault("dirty byte=1").succeeds();
    bare.prints("16843013");
    assert_eq!(lab.capture(&app).fault("dirty byte=1").succeeds().stdout, bare.stdout);
    lab.bisect().fault("dirty byte=2").reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt arg=1").reports(json!({"verdict": "differs", "kernel": "histogram"}));
}

#[test]
fn invalid_calls_fail_as_they_do_bare_and_are_replayed_as_invalid() {
    let (lab, app) = (Lab::new(), program("objects"));
    for driver in [Driver::Pocl, Driver::Rusticl] {
        let bare = lab.bare(&app).arg("invalid_calls").on(driver).succeeds();
        for contents in ["--contents host", "--contents full"] {
            let captured = lab.capture_with(contents, &app).arg("invalid_calls").on(driver).succeeds();
            assert_eq!(captured.stdout, bare.stdout);
            assert_eq!(statuses(&lab).len(), bare.stdout.matches(": -").count());
            lab.replay().on(driver).reports(json!({"verdict": "same"}));
        }
        let first = lab.calls().into_iter().find(|call| call["status"] != "CL_SUCCESS").unwrap();
        let finding =
            json!({"verdict": "error", "call": first["call"], "status": "CL_INVALID_BUFFER_SIZE", "seen_in": "both"});
        lab.bisect().on(driver).reports(finding);
        lab.replay().on(driver).fault("corrupt arg=1").reports(json!({"verdict": "differs"}));
    }
}

#[test]
fn an_event_that_the_app_fails_is_shown_and_replayed() {
    let (lab, app) = (Lab::new(), program("order"));
    let bare = lab.bare(&app).arg("failed_user_event").succeeds();
    assert_eq!(lab.capture(&app).arg("failed_user_event").succeeds().stdout, bare.stdout);
    lab.clreplay("dump").arg(TRACE).succeeds().prints("-4242").prints("failed later");
    lab.replay().reports(json!({"verdict": "same"}));
    lab.replay().fault("corrupt arg=1 nth=1").reports(json!({"verdict": "differs"}));
}

#[test]
fn what_the_driver_said_is_in_the_dump() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("2").fault("late-error nth=1").exits(1).warns("the driver says");
    lab.clreplay("dump").arg(TRACE).succeeds().prints("CL_OUT_OF_RESOURCES error executing CL_COMMAND_READ_BUFFER");
    lab.capture(clreplay_harness::sample("build_error")).exits(1);
    lab.clreplay("dump").arg(TRACE).succeeds().prints("address space");
}

#[test]
fn a_trace_takes_the_headers_that_were_read_and_no_others() {
    let lab = Lab::new();
    lab.capture(program("builds")).arg("includes").succeeds();
    lab.clreplay("extract --sources sources").arg(TRACE).succeeds();
    let text = lab.bare("grep").args("-rh . sources").succeeds();
    for definition in ["A 10", "B 20", "C 30", "D 40", "E 50", "F 60"] {
        text.prints(definition);
    }
    assert!(!text.stdout.contains("not for sending"), "{text}");
    lab.bisect().reports(json!({"verdict": "same"}));
}

#[test]
fn a_binary_without_source_is_a_limitation() {
    let (lab, app) = (Lab::new(), program("builds"));
    lab.bare(&app).arg("cached_binary").succeeds();
    lab.capture(&app).arg("cached_binary").succeeds().warns("binar");
    assert!(lab.info()["limitations"].to_string().contains("binar"));
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt arg=1").reports(json!({"verdict": "differs", "kernel": "bump"}));
    lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "unsupported"}));
}

#[test]
fn a_known_source_is_built_unless_the_binary_is_asked_for() {
    let lab = Lab::new();
    let miscompile = "miscompile from='+ 1' to='+ 2'";
    lab.capture(program("builds")).arg("own_binary").succeeds();
    assert_eq!(lab.info()["limitations"], json!([]));
    lab.bisect().fault(miscompile).reports(json!({"verdict": "differs"}));
    lab.bisect().arg("--recorded-binaries").fault(miscompile).reports(json!({"verdict": "same"}));
}

#[test]
fn an_unknown_extension_works_and_is_named() {
    let (lab, app) = (Lab::new(), program("extensions"));
    let bare = lab.bare(&app).arg("unknown_extension").succeeds();
    assert_eq!(lab.capture(&app).arg("unknown_extension").succeeds().stdout, bare.stdout);
    let limitations = lab.info()["limitations"].to_string();
    assert!(limitations.contains("clSetContentSizeBufferPoCL"), "{limitations}");
    assert!(!limitations.contains("clNoSuchFunctionEXT"), "{limitations}");
}

/// A case of `extensions.c` under the `vendor` layer, whose capture must print what it prints bare.
fn captured_with_vendor(case: &str, variables: &[&str]) -> Lab {
    let (lab, app) = (Lab::new(), program("extensions"));
    let output = |run: Run| {
        variables.iter().fold(run, |run, name| run.env(name, "1")).arg(case).layer("vendor").succeeds().stdout
    };
    assert_eq!(output(lab.capture(&app)), output(lab.bare(&app)));
    lab
}

#[test]
fn an_unknown_command_may_wait_for_the_app() {
    let lab = captured_with_vendor("unknown_command_behind_a_user_event", &[]);
    lab.bisect().reports(json!({"verdict": "incomplete"}));
}

#[test]
fn a_mipmap_level_is_not_taken_for_the_first() {
    let lab = captured_with_vendor("mipmaps", &[]);
    let origin = |call: &u64| lab.calls()[*call as usize]["args"]["origin"].clone();
    let origins: Vec<_> = lab.calls_of("clEnqueueWriteImage").iter().map(origin).collect();
    assert_eq!(origins, [json!([0, 0, 0]), json!([0, 0, 0, 1])]);
    assert_eq!(lab.info()["limitations"].as_array().unwrap().len(), 1);
}

#[test]
fn an_old_platform_gets_no_newer_call() {
    let lab = captured_with_vendor("old_platform", &["VENDOR_IS_OLD"]);
    lab.bisect().reports(json!({"verdict": "same"}));
    lab.bisect().fault("corrupt arg=1").reports(json!({"verdict": "differs", "kernel": "bump"}));
}

#[test]
fn a_warm_pyopencl_cache_is_bypassed_and_left_alone() {
    let lab = Lab::new();
    let script = "import pyopencl as cl, numpy\n\
        context = cl.create_some_context(False)\n\
        queue, values = cl.CommandQueue(context), numpy.zeros(64, 'i4')\n\
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)\n\
        cl.Program(context, 'kernel void bump(global int *v) { v[get_global_id(0)] += 1; }').build().bump(queue, (64,), None, buffer)\n\
        cl.enqueue_copy(queue, values, buffer)\n\
        print(values.sum())";
    let python =
        |run: clreplay_harness::Run| run.arg("-c").arg(script).env("XDG_CACHE_HOME", lab.path("cache")).succeeds();
    let cache = || lab.bare("find").args("cache/pyopencl -type f -exec cksum {} +").succeeds().stdout;
    python(lab.bare("/usr/bin/python3")).prints("64");
    let before = cache();
    python(lab.capture("/usr/bin/python3")).prints("64");
    assert_eq!(cache(), before);
    lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "same"}));
    lab.bisect().fault("miscompile from='+= 1' to='+= 2'").reports(json!({"verdict": "differs", "kernel": "bump"}));
    python(lab.capture_with("--keep-caches", "/usr/bin/python3")).warns("binar");
}
