//! The overview, the list of calls and the timeline.

use crate::{captured, shown_command, view};
use clreplay_harness::{Browser, json, key};

const NUMBERS: &str = ".call .number";

#[test]
fn the_overview_and_info_list_the_kernels() {
    let lab = captured("memory", "");
    let kernels = lab.info()["kernels"].as_array().unwrap().clone();
    let twice = kernels.iter().find(|kernel| kernel["name"] == "twice").unwrap();
    assert_eq!((&twice["launches"], &twice["timed"], &twice["first_call"]), (&json!(2), &json!(2), &json!(20)));
    // The timeline has the same times, by another way.
    lab.clreplay("dump app.cltrace --timeline timeline.json").succeeds();
    let events: clreplay_harness::Value = serde_json::from_slice(&lab.read("timeline.json")).unwrap();
    let of_twice = events["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "twice");
    assert_eq!(twice["seconds"], of_twice.map(|event| event["dur"].as_f64().unwrap()).sum::<f64>() / 1e6);
    lab.clreplay("info app.cltrace").succeeds().prints("kernels      launches").prints(" ms  twice");

    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    let names = Vec::from_iter(kernels.iter().map(|kernel| kernel["name"].as_str().unwrap()));
    browser.shows("h1", "37 calls, with 6 launches").lists("td .name", &names);
    browser.shows("[aria-label='How it ended']", "Exit status 0").shows("[aria-label='What it lacks']", "Nothing");
    browser.shows("[aria-label='Where it comes from']", "Portable Computing Language");
    browser.shows("[aria-label='What check finds']", "No misuse of the API was found.").screenshot("overview");
    assert!(shown_command(&lab, &browser, 1).contains("0 findings"));

    let page = || browser.script("return getComputedStyle(document.body).backgroundColor", json!([]));
    browser.prefer("dark");
    assert_eq!(page(), "rgb(18, 22, 27)");
    browser.click_on("header button", "Theme").navigate("refresh");
    assert_eq!(page(), "rgb(255, 255, 255)");
    browser.press("?").shows("dialog", "the previous or next change").press(key::ESCAPE);
    browser.click("twice").lists(NUMBERS, &["20", "29"]).has_no_problem();
}

#[test]
fn calls_are_filtered_searched_and_linked() {
    let lab = captured("waits", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.shows(".remarks li", "failed-call call 17").press("2").shows(".count", "19 calls");
    browser.lists(".call.has-error .number", &["17"]).shows(".call.has-error", "CL_INVALID_VALUE");

    let filters: [(&str, &str, &[&str]); 5] = [
        ("function", "clCreateBuffer", &["7", "8"]),
        ("kernel", "bump", &["11", "15"]),
        ("thread", "thread 1", &["12", "13", "14", "15", "16"]),
        ("status", "Any error", &["17"]),
        ("status", "CL_INVALID_VALUE", &["17"]),
    ];
    for (name, value, calls) in filters {
        browser.choose(name, value).lists(NUMBERS, calls).settle();
        let printed = shown_command(&lab, &browser, 0);
        assert!(
            printed
                .lines()
                .filter_map(|line| line.split_whitespace().next()?.parse::<u64>().ok())
                .map(|it| it.to_string())
                .eq(calls.iter().copied()),
            "{printed}"
        );
        browser.navigate("back").shows(".count", "19 calls");
    }
    browser.enter("search", "OFFSET=1024").lists(NUMBERS, &["17"]).enter("search", "no such text");
    browser.shows(".call-list", "No call passes").click("Clear");

    browser.click_on(".call", "queue=queue10").shows(".detail h2", "15 clEnqueueNDRangeKernel bump");
    browser.lists("[aria-label='Kernel arguments'] :is(dt, code)", &["src", "mem8", "dst", "mem7"]);
    browser.shows("[aria-label=Arguments]", "event_wait_list[event9]").screenshot("calls");
    // A launch uses the objects that are its arguments.
    browser.click_on("[aria-label='Kernel arguments'] a", "mem8").lists(NUMBERS, &["8", "10", "11", "13", "15", "17"]);
    browser
        .choose("thread", "thread 1")
        .lists(NUMBERS, &["13", "15"])
        .navigate("refresh")
        .lists(NUMBERS, &["13", "15"]);
    browser.press(key::DOWN).shows(".detail h2", "13 clSetKernelArg").shows("[aria-label=Arguments]", "arg_index0 src");
    browser.click("created by call 8").shows(".detail h2", "8 clCreateBuffer").has_no_problem();
    browser.enter("jump", "19").shows(".detail", "There is no call 19");
}

#[test]
fn any_of_very_many_calls_is_reached() {
    let lab = captured("many", "--contents host");
    assert_eq!(lab.info()["kernels"], json!(null));
    lab.clreplay("info app.cltrace").succeeds().prints("--verbose reads them all");
    let row = json!({"name": "count", "launches": 1, "timed": 0, "seconds": null, "first_call": 400_007});
    lab.clreplay("info app.cltrace --verbose").reports(json!({"kernels": [row]}));

    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("calls").press("g").press("333,340").press(key::ENTER);
    browser.shows(".call[aria-selected=true]", "arg_value=333333)").settle().press(key::DOWN);
    browser.shows(".call[aria-selected=true]", "333341").shows(".detail", "arg_value333334");
    assert!(browser.texts(".call").len() < 40);

    // A turn of the wheel is as many rows as in a short list, although the scroll bar is compressed.
    let first = || browser.settle().texts(NUMBERS)[0].parse::<u64>().unwrap();
    let before = first();
    let turn = "document.querySelector('.call-list').dispatchEvent(new WheelEvent('wheel', {deltaY: 120}))";
    browser.script(turn, json!([]));
    assert_eq!(first(), before + 5);
    browser.script("document.querySelector('.call-list').scrollTop = 1e9", json!([]));
    browser.shows(".call:last-child", "400008clFinish");

    browser.enter("search", "arg_value=39999").shows(".count", "11 of 400,009 calls");
    browser.click_on(".call", "").press(key::END).shows(".detail h2", "400006 clSetKernelArg").has_no_problem();
}

#[test]
fn the_timeline_shows_threads_queues_and_waits() {
    let lab = captured("waits", "");
    let (viewer, calls) = (view(&lab), lab.calls());
    viewer.status();
    let all = viewer.get("timeline?pixels=1000&call=15");
    let tracks = all["lanes"].as_array().unwrap().iter().map(|lane| lane["track"].as_str().unwrap());
    assert!(tracks.eq(["thread 0", "thread 1", "queue4", "queue10"]), "{all}");
    let completed = calls[15]["facts"].as_array().unwrap().iter().find(|fact| fact["fact"] == "completed").unwrap();
    assert_eq!(all["found"], json!({"lane": 3, "start": calls[15]["entered"], "end": completed["time"]}));
    let coarse = viewer.get("timeline?pixels=1");
    let counts = coarse["lanes"].as_array().unwrap().iter().map(|lane| lane["slices"][0]["count"].as_u64().unwrap());
    assert!(counts.eq([4, 2, 2, 1]), "calls within a pixel are one slice: {coarse}");

    let browser = Browser::on(&lab, &viewer);
    browser.go("calls?call=15").click("Timeline").shows(".waits", "It waits for call 11");
    browser.shows(".detail h2", "15 clEnqueueNDRangeKernel").screenshot("timeline");
    // The lanes are 44 pixels high below an axis of 28, and the times begin 150 pixels from the left.
    let (start, end) = (all["found"]["start"].as_f64().unwrap(), all["found"]["end"].as_f64().unwrap());
    let (middle, on_queue) = (format!("timeline?from={}&to={}", 2.0 * start - end, 2.0 * end - start), [75, 80]);
    browser.go(&middle).prefer("light");
    assert_eq!(browser.colour_at("canvas", on_queue), json!([150, 192, 250]));
    assert_ne!(browser.colour_at("canvas", [75 + 300, 80]), json!([150, 192, 250]));
    browser.click_at("canvas", on_queue).shows(".detail h2", "15 clEnqueueNDRangeKernel").settle();
    browser.press("++++").settle().navigate("refresh");
    assert_eq!(browser.colour_at("canvas", [75 + 300, 80]), json!([150, 192, 250]));
    browser.press("0").settle().press("[").shows(".detail h2", "11 clEnqueueNDRangeKernel").has_no_problem();
}

#[test]
fn the_timeline_says_whether_a_command_has_device_times() {
    for (options, note) in
        [("--contents host --device-times", "Filled commands have device times"), ("", "are estimates")]
    {
        let lab = captured("waits", options);
        let (viewer, launch) = (view(&lab), lab.calls().swap_remove(15));
        viewer.status();
        let all = viewer.get("timeline?pixels=8000&call=15");
        let [lane, start, end] = ["lane", "start", "end"].map(|name| all["found"][name].as_u64().unwrap());
        let near = viewer.get(&format!("timeline?pixels=8000&from={start}&to={end}"));
        let slice =
            near["lanes"][lane as usize]["slices"].as_array().unwrap().iter().find(|it| it["call"] == 15).unwrap();
        let length = launch["device_time"]["nanoseconds"].as_u64();
        assert_eq!((slice["device_nanoseconds"].as_u64(), length.is_some()), (length, !options.is_empty()));
        assert!(start >= launch["entered"].as_u64().unwrap(), "{all}");
        assert!(length.is_none_or(|length| (end - start).abs_diff(length / 1000) <= 1), "{all}");
        Browser::on(&lab, &viewer).go("timeline?call=15").shows(".toolbar.plain", note).has_no_problem();
    }
}
