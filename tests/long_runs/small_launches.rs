//! A small launch has its reads enqueued straight behind it, and that changes neither the app nor the trace.

use clreplay_format::{Call, CallIndex, Moment, ObjectId, Trace};
use clreplay_harness::{Driver, Lab, TRACE, json, program};

const BISECT: &str = "bisect app.cltrace --no-sandbox";

/// Each launch's snapshots at one moment: the object, and its first value.
fn first_values(lab: &Lab, moment: Moment) -> Vec<Vec<(ObjectId, u8)>> {
    let trace = Trace::open(&lab.path(TRACE)).unwrap();
    let of_launch = |launch: Call| {
        let snapshots = launch.snapshots().filter(|snapshot| snapshot.moment == moment);
        snapshots.map(|snapshot| (snapshot.object, trace.read(&snapshot.data).unwrap()[0])).collect()
    };
    trace.calls(CallIndex(0)).map(Result::unwrap).filter(Call::is_launch).map(of_launch).collect()
}

#[test]
fn each_launch_has_its_own_results_on_a_cpu_and_through_pinned_memory() {
    for (driver, fault, variant) in [
        (Driver::Pocl, "", ""),
        (Driver::Pocl, "", "large"),
        (Driver::Rusticl, "", "large"),
        (Driver::Intel, "", "large"),
        (Driver::Pocl, "gpu", ""),
        (Driver::Pocl, "gpu", "out_of_order"),
        (Driver::Intel, "", "out_of_order"),
    ] {
        let (lab, app, args) = (Lab::new(), program("small_launches"), format!("100 {variant}"));
        let bare = lab.bare(&app).args(&args).on(driver).fault(fault).succeeds();
        let captured = lab.capture(&app).args(&args).on(driver).fault(fault).succeeds();
        assert_eq!(captured.stdout, bare.stdout, "{fault} {variant}");
        let highest = first_values(&lab, Moment::After).into_iter().filter_map(|it| it.iter().map(|it| it.1).max());
        assert!(highest.eq(1..=100), "{fault} {variant}");
    }
}

#[test]
fn a_late_fault_in_the_recording_is_found_at_its_launch() {
    let lab = Lab::new();
    lab.capture(program("small_launches")).arg("100").fault("gpu").succeeds();
    lab.clreplay(BISECT).reports(json!({"verdict": "same"}));
    lab.capture(program("small_launches")).arg("100").fault("gpu; corrupt nth=90 arg=1 plus=1").succeeds();
    lab.clreplay(BISECT).reports(json!({"verdict": "differs", "call": lab.calls_of("add")[89]}));
}

#[test]
fn a_crash_inside_a_kernel_leaves_that_launch_with_its_inputs() {
    let lab = Lab::new();
    lab.capture(program("small_launches")).args("100 crash").exits(128 + libc::SIGSEGV);
    let inputs = first_values(&lab, Moment::Before);
    assert_eq!(inputs.last().unwrap().iter().map(|input| input.1).collect::<Vec<_>>(), [98, 99]);
    lab.clreplay(BISECT).reports(json!({"verdict": "crash", "call": lab.calls_of("add")[99], "kernel": "add"}));
}

#[test]
fn a_clone_and_its_original_have_snapshots_of_their_own_arguments() {
    let lab = Lab::new();
    lab.capture(program("small_launches")).args("0 many_arguments").on(Driver::Intel).succeeds();
    let outputs = first_values(&lab, Moment::After);
    let [(first, 0), (second, 100)] = outputs[0][..] else { panic!("{outputs:?}") };
    assert!(matches!(outputs[1][..], [(from, 100), (to, 200)] if from == second && to != first), "{outputs:?}");
}

#[test]
fn no_call_after_a_launch_finds_its_buffers_mapped() {
    for next in ["query", "refused", "blocked", "queue", "release", "fork", "exit"] {
        let (lab, app, args) = (Lab::new(), program("after_launch"), format!("80 {next}"));
        let bare = lab.bare(&app).args(&args).layer("no_maps").succeeds();
        let captured = lab.capture(&app).args(&args).layer("no_maps").succeeds();
        assert_eq!(captured.stdout, bare.stdout, "{next}");
        assert!(captured.stderr.contains("no_maps: first map"), "{next}");
        let unplanted = if next == "refused" { "error" } else { "same" };
        lab.clreplay(BISECT).reports(json!({"verdict": unplanted}));
        let found = json!({"verdict": "differs", "call": lab.calls_of("add")[79]});
        lab.clreplay(BISECT).fault("corrupt since=80 arg=0 plus=1").reports(found);
    }
}

#[test]
fn no_buffer_stays_mapped_once_the_recording_has_ended() {
    for options in ["--max-size 60K", "--stop launch:70"] {
        let (lab, app) = (Lab::new(), program("after_launch"));
        let captured = lab.capture_with(options, &app).args("4000 query").layer("no_maps").succeeds();
        assert_eq!(captured.stdout, "sum 4002000, maps 0\n", "{options}");
        let recorded = lab.calls_of("add").len();
        assert!((2..4000).contains(&recorded), "{options}: {recorded}");
    }
}
