//! Answers that are easy to get wrong, asked of the server alone.

use clreplay_harness::{Driver, Lab, Value, Viewer, json, program};

const NEVER_WRITTEN: u64 = 2;

/// A lab with the case `corners`, and the numbers of its launches.
fn captured(options: &str, fault: &str) -> (Lab, Vec<u64>) {
    let lab = Lab::new();
    lab.capture_with(options, program("viewed")).arg("corners").fault(fault).succeeds();
    let launches = lab.calls().into_iter().filter(|call| call["function"] == "clEnqueueNDRangeKernel");
    let launches = launches.map(|call| call["call"].as_u64().unwrap()).collect();
    (lab, launches)
}

/// The texts and the marks of one element.
fn cell(viewer: &Viewer, place: &str, element: u64) -> Value {
    viewer.get(&format!("memory/cells?{place}&across=1&row={element}&rows=1&column=0&columns=1"))[0][0].take()
}

#[test]
fn a_search_finds_the_same_whatever_was_asked_before() {
    let (lab, _) = captured("", "log");
    let viewer = crate::view(&lab);
    viewer.status();
    let found = |text: &str| {
        viewer.get_once(&format!("calls?count=9&search={text}"), "searched", Value::is_null)["total"].take()
    };
    assert_eq!([found("release"), found("%60n%60"), found("%60out%60")], [1, 5, 1]);
}

#[test]
fn steps_and_marks_follow_writes_that_no_command_names() {
    let (lab, launches) = captured("", "dirty byte=205; damage kernel=add bytes=100 nth=3");
    let viewer = crate::view(&lab);
    let step = |call: u64, back: bool| viewer.get(&format!("memory/step?call={call}&arg=0&back={back}"));
    assert_eq!(step(launches[0], false), launches[2], "a stray write");
    assert_eq!(step(launches[5], false), launches[6], "the app's own store");
    assert_eq!(step(launches[4], false), json!(null));

    let parent = lab.calls().into_iter().find(|call| call["args"]["size"] == 256).unwrap()["result"].take();
    let parent = format!("call={}&object={}&type=int", launches[6], parent.as_str().unwrap());
    assert_eq!(cell(&viewer, &parent, 32), json!([["3", "3", "0"], [0, 0, 0]]), "past the end of the sub-buffer");
    assert_eq!(cell(&viewer, &parent, 33)[1], json!([NEVER_WRITTEN, NEVER_WRITTEN, 0]));
}

#[test]
fn what_a_window_lacks_is_not_called_never_written() {
    let (lab, launches) = captured("--start launch:3", "log");
    let viewer = crate::view(&lab);
    let calls = lab.calls();
    let created = calls.iter().find(|call| call["args"]["size"] == 64).unwrap();
    let place =
        format!("call={}&object={}", created["call"].as_u64().unwrap() + 1, created["result"].as_str().unwrap());
    assert_eq!(cell(&viewer, &place, 0), json!([[null, null, null], [1, 1, 1]]));
    assert!(viewer.refusal(&format!("memory/save?{place}&pane=right&format=npy")).contains("lacks"));
    assert_eq!(cell(&viewer, &format!("call={}&arg=0", launches[0]), 0)[0][0], "2");
}

#[test]
fn a_rerun_keeps_the_recorded_inputs_and_the_traces_numbers() {
    let (lab, launches) = captured("", "log");
    // The reference would give `hash` other inputs, on which the fault does not show.
    let faults = "miscompile from='+= 1' to='+= 2' platform=rusticl; miscompile from='- n[0]' to='- n[0] - (n[0] == 2)' platform=Portable";
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").seeing(&[Driver::Pocl, Driver::Rusticl]).fault(faults));
    let devices = viewer.job(json!({"kind": "devices"}))["result"].take();
    let rusticl = devices.as_array().unwrap().iter().position(|it| it["platform"] == "rusticl").unwrap();
    for reference in [None, Some(rusticl)] {
        let job =
            viewer.job(json!({"kind": "rerun", "call": launches[3], "device": 1 - rusticl, "reference": reference}));
        let outcome =
            json!({"verdict": "differs", "call": launches[3], "printed": [{"call": launches[3], "text": "2\n"}]});
        clreplay_harness::assert_holds(&job["result"], json!({"inputs": "recorded", "outcome": outcome}));
        let wrong = json!([["18446744073709551613", "18446744073709551612", "-1"], [0, 0, 96]]);
        assert_eq!(cell(&viewer, &format!("call={}&arg=1&job={}", launches[3], job["id"]), 0), wrong);
    }
    let never = viewer.job(json!({"kind": "rerun", "call": launches[7]}));
    assert!(never["error"].as_str().unwrap().contains("never ran"), "{never:#}");
}

#[test]
fn memory_behind_a_stored_pointer_has_its_wrong_values() {
    let lab = Lab::new();
    lab.capture(program("svm")).arg("stored_pointers").succeeds();
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").fault("miscompile from='] + 1' to='] + 2'"));
    let found = viewer.job(json!({"kind": "bisect", "all": false}))["result"].take();
    assert_eq!(found["differences"][0]["arg"], json!(null), "{found:#}");
    let job = viewer.job(json!({"kind": "rerun", "call": found["call"]}));
    let (object, scalar) = (&job["result"]["differing"][0], found["differences"][0]["type"].as_str().unwrap());
    let place = format!("call={}&object={object}&type={scalar}&job={}", found["call"], job["id"]);
    let summary = viewer.get(&format!("memory/summary?{place}&pane=difference"));
    assert_eq!(summary["counts"]["64"], found["differences"][0]["count"]);
}
