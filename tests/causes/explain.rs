//! `explain` finds each cause, and none in that kernel's corrected twin.

use clreplay_harness::{Driver, Lab, Run, Value, absent, assert_holds, json, kernel_source, program, sample};

/// What `explain` says, whose exit status must follow from its causes.
fn explained(run: Run) -> Value {
    let outcome = run.arg("--json").run();
    let explanation = outcome.json();
    assert_eq!(outcome.code, i32::from(!causes(&explanation).is_empty()), "{outcome}");
    explanation
}

fn causes(explanation: &Value) -> Vec<&str> {
    explanation["causes"].as_array().unwrap().iter().map(|found| found["cause"].as_str().unwrap()).collect()
}

/// Explains the last launch of a case of tests/programs/causes.c. Unconfined, the driver keeps its cache of builds.
fn explain_case(case: &str, is_fixed: bool) -> Value {
    let lab = Lab::new();
    let capture = lab.capture(program("causes")).arg(case);
    if is_fixed { capture.env("FIXED", "1") } else { capture }.succeeds();
    let call = *lab.calls_of("work").last().unwrap();
    explained(lab.clreplay(&format!("explain app.cltrace --call {call} --no-sandbox")))
}

#[track_caller]
fn assert_only(explanation: &Value, cause: &str, evidence: &str) {
    assert_eq!(causes(explanation), [cause], "{explanation:#}");
    assert!(explanation["causes"][0]["evidence"].as_str().unwrap().contains(evidence), "{explanation:#}");
}

#[track_caller]
fn assert_none(explanation: &Value) {
    assert!(causes(explanation).is_empty(), "{explanation:#}");
}

macro_rules! faults {
    ($($case:ident: $cause:literal, $evidence:literal, $line:expr;)*) => {$(
        #[test]
        fn $case() {
            let faulty = explain_case(stringify!($case), false);
            assert_only(&faulty, $cause, $evidence);
            assert_holds(&faulty, json!({"causes": [{"line": $line}]}));
            assert_none(&explain_case(stringify!($case), true));
        }
    )*};
}

faults! {
    write_past_end: "out-of-bounds", "past the end of arg 1 `out` (250 values of type int), at indexes 250 to 255", 4;
    read_before_start: "out-of-bounds", "reads outside arg 0 `in`", 3;
    write_past_allocation: "out-of-bounds", "index 250", 3;
    write_beside_image: "out-of-bounds", "a write outside an image by work-item (14,0,0)", 4;
    fresh_buffer: "uninitialised", "1024 bytes of arg 1 `out` are uninitialised", 3;
    half_cleared: "uninitialised", "512 bytes of arg 1 `out` are uninitialised, from byte 512", absent();
    fresh_local: "uninitialised", "reads local memory before writing it", 6;
    fresh_variable: "uninitialised", "private variables", 6;
    missing_barrier: "race", "race in local memory", 6;
    shared_counter: "race", "race in global memory", 3;
    compensated_sum: "fast-math", "without -cl-fast-relaxed-math", 3;
}

macro_rules! correct {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() {
            let explanation = explain_case(stringify!($case), false);
            assert_none(&explanation);
            assert!(explanation["tried"].as_array().unwrap().contains(&json!("Oclgrind")), "{explanation:#}");
        }
    )*};
}

correct!(correct_relaxed, correct_copy_of_fresh, correct_append, correct_float_atomics, correct_padding);

#[test]
fn zeros_that_a_trimmed_launch_stored_are_not_uninitialised() {
    let lab = Lab::new();
    lab.capture(program("causes")).arg("half_cleared").env("FIXED", "1").succeeds();
    lab.clreplay(&format!("trim app.cltrace --call {} -o last.cltrace", lab.calls_of("work")[1])).succeeds();
    assert_none(&explained(lab.clreplay("explain last.cltrace --oclgrind-time 0 --no-sandbox")));
}

#[test]
fn without_oclgrind_the_rest_works_and_the_output_says_how_to_get_it() {
    let lab = Lab::new();
    lab.capture(sample("overrun")).succeeds().prints("out[999] = 998001");
    // The driver still needs its linker.
    std::fs::create_dir(lab.path("bin")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/ld", lab.path("bin/ld")).unwrap();
    let outcome = lab.clreplay("explain app.cltrace").env("PATH", lab.path("bin")).exits(1);
    outcome.prints("`bisect` finds nothing").prints("indexes 1000 to 1007").prints("apt install oclgrind");
}

#[test]
fn repeats_find_a_race_only_if_oclgrind_does_not_rule_it_out() {
    let lab = Lab::new();
    lab.capture(program("causes")).arg("correct_plain").succeeds();
    let explain =
        |options| explained(lab.clreplay("explain app.cltrace").args(options).fault("corrupt kernel=work arg=1 vary"));
    assert_only(&explain("--oclgrind-time 0"), "race", "runs from the same inputs disagree");
    assert_none(&explain(""));
}

/// clreplay's own preprocessor does not know the compiler's macros, so it finds no kernel in this source.
#[test]
fn oclgrind_runs_a_kernel_that_only_the_compiler_finds() {
    let (lab, kernel) = (Lab::new(), kernel_source("global int *", "out[0] = i"));
    lab.capture(program("compute")).arg(format!("#ifdef __INT_MAX__\n{kernel}\n#endif")).succeeds();
    let run = lab.clreplay(&format!("explain app.cltrace --call {} --no-sandbox", lab.calls_of("k")[0]));
    assert_only(&explained(run), "race", "Oclgrind: a write-write race in global memory");
}

#[test]
fn a_miscompile_that_needs_the_optimiser() {
    let lab = Lab::new();
    lab.capture(program("causes")).arg("correct_plain").succeeds();
    let explain = |fault| explained(lab.clreplay("explain app.cltrace").fault(fault));
    let optimised = explain("miscompile from='+ 1' to='- 1' unless=-cl-opt-disable");
    assert_only(&optimised, "optimiser", "the results then agree with the recording");
    assert_none(&explain("miscompile from='+ 1' to='- 1' with=-cl-opt-disable platform=Portable"));
    let always = explain("miscompile from='+ 1' to='- 1' platform=Portable");
    assert_only(&always, "driver", " in Oclgrind");
    // No statement computes what is changed after the launch.
    let changed = explain("corrupt kernel=work arg=1 index=7 platform=Portable");
    assert_none(&changed);
    assert_eq!(changed["remarks"][0]["code"], "suspect-this-driver", "{changed:#}");
}

#[test]
fn the_optimiser_is_found_on_the_faulty_device_without_oclgrind() {
    let (lab, fault) = (Lab::new(), "miscompile from='= small -' to='= 2 * small -' unless=-cl-opt-disable");
    lab.capture(program("causes")).arg("compensated_sum").env("FIXED", "1").fault(fault).succeeds();
    let explanation = explained(lab.clreplay("explain app.cltrace --oclgrind-time 0").fault(fault));
    assert_only(&explanation, "optimiser", "building with -cl-opt-disable changes");
}

#[test]
fn the_optimiser_is_not_blamed_for_undefined_behaviour() {
    let lab = Lab::new();
    lab.capture(program("causes")).arg("fresh_variable").succeeds();
    let run = lab.clreplay("explain app.cltrace").fault("miscompile from='sum +=' to='sum -=' unless=-cl-opt-disable");
    assert_only(&explained(run), "uninitialised", "private variables");
}

#[test]
fn a_work_group_beyond_the_other_device() {
    let lab = Lab::new();
    lab.capture(sample("work_group")).succeeds();
    let elsewhere = explained(lab.clreplay("explain app.cltrace").on(Driver::Rusticl));
    assert_only(&elsewhere, "device-limit", "is 4096 on the recorded device, and 1024 on this one");
    assert_none(&explained(lab.clreplay("explain app.cltrace")));
}

#[test]
fn a_launch_that_the_recorded_device_refused() {
    let lab = Lab::new();
    lab.capture(sample("work_group")).fault("limit work-group=256").exits(1);
    assert_only(
        &explained(lab.clreplay("explain app.cltrace")),
        "device-limit",
        "on the recorded device: local size 2048",
    );
}

#[test]
fn a_build_error_and_its_correction() {
    let lab = Lab::new();
    lab.capture(sample("build_error")).exits(1);
    let explanation = explained(lab.clreplay("explain app.cltrace"));
    assert_only(&explanation, "build-error", "in the recording and on this device");
    assert!(explanation["causes"][0]["line"].is_u64(), "{explanation:#}");

    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    assert_none(&explained(lab.clreplay(&format!("explain app.cltrace --call {}", lab.calls_of("clBuildProgram")[0]))));
}

#[test]
fn a_compiler_that_crashes() {
    let lab = Lab::new();
    lab.capture(program("causes")).arg("correct_plain").succeeds();
    let run = lab.clreplay("explain app.cltrace").fault("build-crash source=work unless=-cl-opt-disable");
    assert_only(&explained(run), "compiler-crash", "with -cl-opt-disable the program builds");
    assert_none(&explained(lab.clreplay("explain app.cltrace")));
}

#[test]
fn a_host_trace_is_run_for_its_contents() {
    let lab = Lab::new();
    lab.capture_with("--contents host", sample("uninitialised")).succeeds();
    assert_only(&explained(lab.clreplay("explain app.cltrace")), "uninitialised", "arg 1 `bins`");
}

#[test]
fn a_late_error_around_a_gl_texture_leads_to_the_line() {
    for contents in ["full", "host"] {
        let lab = Lab::new();
        let capture = lab.capture_with(&format!("--contents {contents}"), sample("shared_texture"));
        capture.env("FAKE_GL", "1").layer("gl").fault("late-error kernel=paint").exits(1).warns("CL_OUT_OF_RESOURCES");
        assert!(!lab.calls_of("clEnqueueAcquireGLObjects").is_empty());
        let explanation = explained(lab.clreplay("explain app.cltrace"));
        assert_only(&explanation, "out-of-bounds", "arg 1 `palette`");
        let found = &explanation["causes"][0];
        assert_eq!((&found["kernel"], &found["line"]), (&json!("paint"), &json!(9)));
    }
}

#[test]
fn ffmpeg_pad_writes_outside_its_image() {
    let lab = Lab::new();
    let input = "-v error -init_hw_device opencl=device -filter_hw_device device -f lavfi -i testsrc2=size=320x240";
    let filters = "-vf format=yuv420p,hwupload,pad_opencl=400:300:10:10,hwdownload,format=yuv420p";
    lab.capture("ffmpeg").args(input).args(filters).args("-frames:v 1 -f null -").succeeds();
    let explanation = explained(lab.clreplay("explain app.cltrace"));
    assert_only(&explanation, "out-of-bounds", "a write outside an image");
    let found = &explanation["causes"][0];
    assert!(found["file"].as_str().unwrap().ends_with("pad.cl"), "{found:#}");
    assert!(found["source"].as_str().unwrap().contains("write_imagef"), "{found:#}");
}

#[test]
fn a_call_that_does_not_exist_or_is_no_launch() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.clreplay("explain app.cltrace --call 9999").exits(2).warns("there is no call 9999");
    lab.clreplay("explain app.cltrace --call 0").succeeds().prints("neither a launch nor a build");
    assert_eq!(explained(lab.clreplay("explain app.cltrace --call 0"))["not_tried"][0]["code"], "call-does-not-fail");
}
