//! A trimmed trace stands alone, and gets the verdict that its calls get in the whole trace.

use clreplay_format::{CallIndex, Fact, Trace};
use clreplay_harness::{Lab, Run, json, program, sample};

/// Trims to `cut.cltrace`, and gives the first chosen call's new number.
fn trim(lab: &Lab, which: &str) -> u64 {
    lab.clreplay(&format!("trim app.cltrace {which} -o cut.cltrace --json")).succeeds().json()["call"].as_u64().unwrap()
}

fn on_cut(lab: &Lab, command: &str) -> Run {
    lab.clreplay(command).args("cut.cltrace --no-sandbox")
}

#[test]
fn a_wrong_launch_stays_wrong_and_its_neighbours_right() {
    let lab = Lab::new();
    lab.capture(program("chain")).arg("20").fault("corrupt kernel=wave nth=7 arg=1 index=7 scale=1.001").succeeds();
    let launches = lab.calls_of("wave");
    let call = trim(&lab, &format!("--call {}", launches[6]));
    on_cut(&lab, "bisect").reports(json!({"verdict": "differs", "call": call, "differences": [{"first_index": 7}]}));
    let dump = lab.clreplay("dump cut.cltrace").succeeds().stdout;
    assert_eq!((dump.matches("clCreateBuffer").count(), dump.matches("clCreateKernel").count()), (4, 1), "{dump}");
    for neighbour in [launches[5], launches[7]] {
        trim(&lab, &format!("--call {neighbour}"));
        on_cut(&lab, "bisect").reports(json!({"verdict": "same", "judged": 1}));
    }

    trim(&lab, &format!("--calls {}-", launches[7]));
    on_cut(&lab, "replay").reports(json!({"verdict": "same"}));
    on_cut(&lab, "replay").fault("miscompile from='2.0f' to='2.5f'").reports(json!({"verdict": "differs"}));
    lab.clreplay("check cut.cltrace").succeeds();
}

/// Each launch alone, and the range from the middle on, agree; and with the kernel miscompiled they do not.
fn stands_alone(name: &str, case: &str) {
    let lab = Lab::new();
    lab.capture(program(name)).arg(case).layer("gl").succeeds();
    let calls = lab.calls();
    let is_launch =
        |call: &&clreplay_harness::Value| call["kernel"].is_string() || call["function"] == "clEnqueueCommandBufferKHR";
    let launches: Vec<_> = calls.iter().filter(is_launch).map(|call| &call["call"]).collect();
    assert!(!launches.is_empty());
    for which in
        [format!("--call {}", launches[launches.len() - 1]), format!("--calls {}-", launches[launches.len() / 2])]
    {
        trim(&lab, &which);
        on_cut(&lab, "bisect").reports(json!({"verdict": "same"}));
    }
    on_cut(&lab, "bisect").fault("miscompile from='+ 1' to='+ 2'").reports(json!({"verdict": "differs"}));
}

macro_rules! features {
    ($($program:ident $case:ident),*) => { $(#[test] fn $case() { stands_alone(stringify!($program), stringify!($case)) })* };
}

features!(order user_event, order out_of_order_queue, extensions gl_sharing, misuse overlapping_views,
    extensions command_buffer, svm stored_pointers, builds own_binary);

#[test]
fn the_bytes_that_nothing_wrote_stay_known() {
    let lab = Lab::new();
    lab.capture(program("misuse")).arg("same_half").env("FIXED", "1").fault("dirty byte=255").succeeds();
    let call = trim(&lab, &format!("--call {}", lab.calls_of("bump")[1]));
    let launch = Trace::open(&lab.path("cut.cltrace")).unwrap().call(CallIndex(call)).unwrap().unwrap();
    let masks = launch.facts().filter_map(|fact| if let Fact::Unwritten(masks) = fact { Some(masks) } else { None });
    let unconfirmed: Vec<_> =
        masks.flat_map(|masks| &masks.unconfirmed).map(|range| (range.start, range.end)).collect();
    assert_eq!(unconfirmed, [(512, 1024)]);
}

#[test]
fn recorded_failures_are_kept() {
    let lab = Lab::new();
    for (fault, verdict) in
        [("launch-crash kernel=wave nth=3", "crash"), ("launch-fail kernel=wave nth=3 status=-5", "error")]
    {
        lab.capture(program("chain")).arg("5").fault(fault).run();
        let launches = lab.calls_of("wave");
        let call = trim(&lab, &format!("--call {}", launches[2]));
        on_cut(&lab, "bisect").reports(json!({"verdict": verdict, "call": call, "seen_in": "recording"}));
        trim(&lab, &format!("--call {}", launches[1]));
        on_cut(&lab, "bisect").reports(json!({"verdict": "same"}));
    }
    lab.capture(sample("build_error")).fault("build-fail source=kernel").run();
    let call = trim(&lab, &format!("--call {}", lab.calls_of("clBuildProgram")[0]));
    on_cut(&lab, "bisect").reports(json!({"verdict": "error", "call": call, "status": "CL_BUILD_PROGRAM_FAILURE"}));
}

#[test]
fn a_host_trace_is_made_full_on_a_device() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("chain")).arg("5").succeeds();
    let launch = lab.calls_of("wave")[3];
    lab.clreplay(&format!("trim app.cltrace --call {launch} -o cut.cltrace --no-sandbox"))
        .succeeds()
        .warns("`host` trace");
    on_cut(&lab, "bisect").reports(json!({"verdict": "same", "judged": 1}));
    on_cut(&lab, "bisect").fault("corrupt kernel=wave arg=1 scale=2").reports(json!({"verdict": "differs"}));
}

#[test]
fn a_full_trace_needs_no_device_and_bad_requests_lose_nothing() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let (whole, launch) = (lab.read("app.cltrace"), lab.calls_of("saxpy")[0]);
    lab.clreplay(&format!("trim app.cltrace --call {launch} -o cut.cltrace")).seeing(&[]).succeeds();
    lab.clreplay("trim app.cltrace --call 9999 -o other.cltrace").exits(2).warns("there is no call 9999");
    lab.clreplay("trim app.cltrace --call 1 -o app.cltrace").exits(2).warns("also the input");
    assert!(lab.read("app.cltrace") == whole && !lab.path("other.cltrace").exists());
}
