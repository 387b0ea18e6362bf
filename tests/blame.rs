//! `bisect` blames the command that went wrong, and no other.

use clreplay_harness::{Driver, Lab, Run, Value, json, program};

/// One value of the twelfth launch, 0.1% wrong.
const SLIP: &str = "corrupt kernel=wave nth=12 arg=1 index=77 scale=1.001";

fn chain(options: &str, arguments: &str, fault: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with(options, program("chain")).args(arguments).fault(fault).succeeds();
    lab
}

/// Outside the sandbox the drivers' caches serve the builds.
fn bisect(lab: &Lab) -> Run {
    lab.bisect().arg("--no-sandbox")
}

fn slip(lab: &Lab) -> Value {
    let difference = json!({"arg": 1, "name": "dst", "type": "float", "count": 1, "first_index": 77});
    json!({"verdict": "differs", "call": lab.calls_of("wave")[11], "kernel": "wave", "differences": [difference]})
}

#[test]
fn rounding_does_not_pile_up_over_200_launches() {
    let lab = chain("", "200", "");
    let report = lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "same", "skipped": []}));
    assert!(report["judged"].as_u64().unwrap() >= 201, "{report}");
    bisect(&lab).arg("--exact").reports(json!({"verdict": "same"}));
    bisect(&lab).arg("--exact").on(Driver::Rusticl).reports(json!({"verdict": "differs", "kernel": "wave"}));
    lab.bisect().on(Driver::Rusticl).fault(SLIP).reports(slip(&lab));
}

#[test]
fn a_fault_in_the_recording_is_found_on_a_good_device() {
    let lab = chain("", "200", SLIP);
    for driver in [Driver::Pocl, Driver::Rusticl] {
        let report = bisect(&lab).arg("--all").on(driver).reports(slip(&lab));
        assert_eq!((report["findings"].as_array().unwrap().len(), &report["varies"]), (1, &json!(false)));
    }
}

#[test]
fn a_finding_reads_like_a_diagnostic() {
    let lab = chain("", "20", "");
    let (call, text) = (lab.calls_of("wave")[11], bisect(&lab).fault(SLIP).exits(1));
    text.prints(&format!("call {call}")).prints("`wave`").prints("`dst`").prints("77").prints("clreplay explain");
    assert!(!text.stdout.contains('\x1b') && !text.stderr.contains(['\x1b', '\r']), "progress in a pipe\n{text}");
}

#[test]
fn each_launch_runs_once_on_the_way_to_a_finding() {
    let lab = chain("", "20", "");
    let clean = bisect(&lab).fault("log").succeeds();
    assert_eq!(clean.stderr.matches("clfault: launch wave").count(), 20, "{clean}");
}

#[test]
fn copies_fills_writes_and_reads_are_judged() {
    let lab = Lab::new();
    let app = program("host_memory");
    for (fault, function) in [
        ("bad-fill bytes=208 index=3", "clEnqueueFillBuffer"),
        ("bad-copy bytes=332 index=3", "clEnqueueCopyBuffer"),
        ("bad-write bytes=116 index=3", "clEnqueueWriteBuffer"),
        ("bad-read bytes=1020 index=3", "clEnqueueReadBuffer"),
    ] {
        lab.capture(&app).arg("copy_fill_migrate").succeeds();
        let finding = json!({"verdict": "differs", "call": lab.calls_of(function)[0], "differences": [{"arg": null}]});
        bisect(&lab).fault(fault).reports(finding);
        lab.capture(&app).arg("copy_fill_migrate").fault(fault).succeeds();
        bisect(&lab).reports(json!({"verdict": "differs", "kernel": null}));
    }
}

#[test]
fn a_kernel_is_not_blamed_for_what_spoilt_its_input() {
    for (file, case, fault, function) in [
        ("host_memory", "migrated_input", "bad-creation nth=1 index=3", "clCreateBuffer"),
        ("host_memory", "migrated_input", "bad-migration index=3", "clEnqueueMigrateMemObjects"),
        ("svm", "coarse", "bad-svm-unmap nth=1 index=30", "clEnqueueSVMUnmap"),
    ] {
        let lab = Lab::new();
        lab.capture(program(file)).arg(case).succeeds();
        let finding = json!({"verdict": "differs", "call": lab.calls_of(function)[0], "kernel": null});
        bisect(&lab).reports(json!({"verdict": "same"}));
        bisect(&lab).fault(fault).reports(finding.clone());

        lab.capture(program(file)).arg(case).fault(fault).succeeds();
        let report = bisect(&lab).reports(json!({"verdict": "differs", "kernel": null}));
        let suspects = report["suspects"].as_array().unwrap();
        assert!(suspects.iter().any(|it| it["call"] == finding["call"]), "{fault} in the recording: {report}");
    }
}

#[test]
fn a_buffer_over_the_apps_memory_must_hold_its_bytes() {
    let lab = Lab::new();
    lab.capture(program("host_memory")).arg("use_host_ptr").succeeds();
    bisect(&lab).reports(json!({"verdict": "same"}));
    let finding = json!({"verdict": "differs", "call": lab.calls_of("clCreateBuffer")[2]});
    bisect(&lab).fault("bad-creation since=2 index=3").reports(finding);
}

#[test]
fn wrong_copies_of_svm_are_not_blamed_on_a_launch() {
    let lab = Lab::new();
    lab.capture(program("svm")).arg("coarse").succeeds();
    let finding = json!({"verdict": "differs", "call": lab.calls_of("clEnqueueSVMMemcpy")[0]});
    bisect(&lab).fault("bad-svm-copy index=3").reports(finding);
}

#[test]
fn a_stale_pointer_must_still_point_to_the_same_place() {
    let lab = Lab::new();
    lab.capture(program("svm")).arg("stale_pointer").succeeds();
    bisect(&lab).reports(json!({"verdict": "same"}));
    let finding = json!({"verdict": "differs", "call": lab.calls_of("clEnqueueCopyBuffer")[0]});
    bisect(&lab).fault("bad-copy bytes=328 index=0").reports(finding);
}

#[test]
fn fresh_memory_does_not_excuse_a_fill_that_stops_short() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("host_memory")).arg("fresh_memory_filled").succeeds();
    bisect(&lab).reports(json!({"verdict": "same"}));
    let finding = json!({"verdict": "differs", "call": lab.calls_of("clEnqueueReadBuffer")[0]});
    bisect(&lab).fault("short-fill").reports(finding);
}

#[test]
fn values_computed_from_memory_that_a_launch_left_fresh_are_never_same() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("host_memory")).arg("two_steps").succeeds();
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault("miscompile from='dst[i] =' to='if (0) dst[i] ='").reports(json!({"verdict": "incomplete"}));
}

#[test]
fn wrong_reads_and_writes_are_not_blamed_on_a_launch() {
    let lab = chain("", "12", "");
    let bisect = |fault: &str| bisect(&lab).on(Driver::Rusticl).fault(fault);
    let read = lab.calls_of("clEnqueueReadBuffer")[0];
    bisect("bad-read bytes=1024").reports(json!({"verdict": "differs", "call": read, "kernel": null}));
    // The app makes no write, so only those that undo rounding go wrong.
    let report = bisect("bad-write index=3").reports(json!({"verdict": "same"}));
    assert!(report["adapted"][0]["reason"].as_str().unwrap().contains("through maps"), "{report}");
    assert_eq!(report["adapted"][0]["code"], "transfers-by-maps");
    bisect(&format!("bad-write index=3; {SLIP}")).reports(slip(&lab));
}

#[test]
fn a_layer_that_is_listed_twice_is_loaded_once() {
    let lab = chain("", "12", "");
    bisect(&lab).fault(SLIP).layer("fault").reports(slip(&lab));
}

#[test]
fn a_wrong_pixel_is_named() {
    let lab = Lab::new();
    lab.capture(program("images")).arg("sampled").succeeds();
    let finding = json!({"verdict": "differs", "differences": [{"name": "dst", "count": 1, "first_index": 70}]});
    bisect(&lab).fault("corrupt arg=1 index=70 plus=1").reports(finding);
}

const DAMAGE: &str = "damage kernel=wave nth=4 bytes=1000 index=9";

#[test]
fn damage_to_a_bystander_on_replay_goes_to_the_launch_that_did_it() {
    let lab = chain("", "9", "");
    bisect(&lab).fault(DAMAGE).reports(json!({"verdict": "differs", "call": lab.calls_of("wave")[3]}));
}

#[test]
fn damage_to_a_bystander_in_the_recording_is_not_blamed_on_its_reader() {
    let lab = chain("", "9", DAMAGE);
    bisect(&lab).reports(json!({"verdict": "differs", "call": lab.calls_of("wave")[3], "kernel": "wave"}));
}

#[test]
fn a_device_that_disagrees_with_itself_varies() {
    let lab = chain("", "5", "");
    let call = lab.calls_of("wave")[2];
    for (change, varies) in [("vary", true), ("scale=2", false)] {
        let fault = format!("corrupt kernel=wave since=3 arg=1 {change}");
        bisect(&lab).fault(&fault).reports(json!({"verdict": "differs", "call": call, "varies": varies}));
    }
}

#[test]
fn a_host_trace_leads_to_the_first_wrong_read() {
    let lab = chain("--contents host", "30 watch", "");
    bisect(&lab).reports(json!({"verdict": "same"}));
    bisect(&lab).fault(SLIP).reports(json!({"verdict": "differs", "call": lab.calls_of("clEnqueueReadBuffer")[1]}));
}

#[test]
fn a_reference_device_leads_from_a_host_trace_to_the_launch() {
    let lab = chain("--contents host", "30", "");
    let in_step =
        || bisect(&lab).seeing(&[Driver::Pocl, Driver::Rusticl]).args("--device portable --reference rusticl");
    in_step().reports(json!({"verdict": "same"}));
    in_step().fault(&format!("{SLIP} platform=Portable")).reports(slip(&lab));
}

#[test]
fn from_and_all_choose_among_the_findings() {
    let faults = "corrupt kernel=wave nth=2 arg=1; corrupt kernel=wave nth=5 arg=1; corrupt kernel=total arg=1";
    let lab = chain("", "6", faults);
    let waves = lab.calls_of("wave");
    let findings =
        [waves[1], waves[4], lab.calls_of("total")[0]].map(|call| json!({"verdict": "differs", "call": call}));
    bisect(&lab).reports(findings[0].clone());
    bisect(&lab).args(&format!("--from {}", waves[1])).reports(findings[0].clone());
    bisect(&lab).args(&format!("--from {}", waves[1] + 1)).reports(findings[1].clone());
    bisect(&lab).arg("--all").reports(json!({"call": waves[1], "findings": findings}));
    bisect(&lab).arg("--all").exits(1).prints("`wave`").prints("`total`");
}

#[test]
fn several_traces_give_a_line_each_and_the_highest_status() {
    let lab = chain("", "12", SLIP);
    lab.capture_with("-o good.cltrace", program("chain")).arg("12").succeeds();
    let lines = bisect(&lab).args("good.cltrace --json").exits(1).json_lines();
    let verdicts: Vec<_> = lines.iter().map(|line| json!([line["trace"], line["verdict"]])).collect();
    assert_eq!(verdicts, [json!(["app.cltrace", "differs"]), json!(["good.cltrace", "same"])]);
}
