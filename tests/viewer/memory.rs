//! Memory as a table, a picture and charts, from call to call, and the history of one value.

use crate::{captured, shown_command, view};
use clreplay_harness::{Browser, Lab, Viewer, json, key};
use std::path::Path;

fn cell(element: u64, channel: u64) -> String {
    format!("[data-value='{element}.{channel}']")
}

/// What Python prints for an expression in `a`, the array in a `.npy` file.
fn numpy(lab: &Lab, file: &Path, expression: &str) -> String {
    let script = format!("import numpy, sys; a = numpy.load(sys.argv[1]); print({expression})");
    lab.bare("/usr/bin/python3").arg("-c").arg(script).arg(file).succeeds().stdout.trim().into()
}

#[test]
fn a_table_has_fields_lanes_and_exact_values() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("memory").shows(".at", "call 14, place");
    browser.lists("[role=columnheader]", &["", "tag", "at.x", "at.y", "at.z", "id"]);
    browser
        .lists("[role=row]:nth-child(5) > *", &["3", "-3", "3.0", "3.5", "-1.0", "18446744073709551363"])
        .screenshot("table");
    assert!(shown_command(&lab, &browser, 0).contains("[3].id = 18446744073709551363"));
    browser.enter("jump", "99").shows("[aria-selected=true]", "-99").press(key::RIGHT).press(key::RIGHT);
    browser
        .shows("[aria-selected=true]", "99.5")
        .click("Before")
        .shows(&format!("{}.never-written", cell(99, 0)), "-51");
    browser.shows(".legend", "500 never written").click("After").click_on("[name='save right npy']", "");
    let saved = browser.downloaded("mem11-after-call14.npy");
    assert_eq!(numpy(&lab, &saved, "a.shape, a['id'][99], a['at'][2][1]"), "(100,) 18446744073709551459 2.5");

    // The same bytes as another type keep the selected one.
    browser.choose("type", "float4").shows("[aria-selected=true]", "99.5").shows(&cell(298, 0), "99.0");
    browser.go("memory?call=20&view=table&show=all").shows(".type", "1,536 elements");
    for (pane, text) in [("left", "4.0"), ("right", "8.0"), ("difference", "4.0")] {
        browser.shows(&format!("[data-pane={pane}] {}.differs", cell(3, 0)), text);
    }
    browser.shows("[data-pane=difference] .legend", "48 changed").enter("width", "48");
    browser.shows(&format!("[data-pane=difference] {}", cell(48, 0)), "·").screenshot("table-difference");
    browser.click_on("[name='save difference npy']", "");
    let saved = browser.downloaded("mem12-difference-call20.npy");
    assert_eq!(numpy(&lab, &saved, "a.shape, a[0].sum(), numpy.count_nonzero(a)"), "(32, 48) 1176.0 48");
    browser.has_no_problem();
}

#[test]
fn a_picture_has_marks_a_range_channels_and_slices() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("memory?call=18").shows(".type", "float · 48 × 32, guessed");
    browser.lists(".chip", &["1 NaN", "1 infinite", "48 as allocated"]).screenshot("picture");
    // At this zoom an element is 10 pixels, and the element (x, y) is in the middle.
    let colour = |more: &str, [x, y]: [u64; 2]| {
        browser.go(&format!("memory?{more}&zoom=10&x={x}.5&y={y}.5")).colour_at("canvas", [0, 0])
    };
    assert_eq!(colour("call=18", [5, 3]), json!([0xFF, 0x2B, 0xD6]));
    assert_eq!(colour("call=18", [6, 3]), json!([0x19, 0xD3, 0xC5]));
    // The garbage in the last row does not set the scale, which is from 1 to 3048.
    assert_eq!(colour("call=18", [47, 30]), json!([255, 255, 255]));
    assert_eq!(colour("call=18", [0, 15]), json!([126, 126, 126]));
    assert_eq!(colour("call=18&low=1500&high=1505", [0, 15]), json!([51, 51, 51]));
    assert_ne!(colour("call=18", [0, 31]), json!([0, 0, 0]));
    assert_eq!(colour("call=18&hide=4", [0, 31]), json!([0, 0, 0]));
    assert_eq!(colour("call=18&width=24", [5, 6]), json!([0xFF, 0x2B, 0xD6]));

    browser.go("memory?call=18").click("NaN").shows(".readout", "(5, 3)   after NaN");
    browser
        .click_at("canvas", [3, 3])
        .shows(".value h3", "plane(24, 16)")
        .press(key::ESCAPE)
        .settle()
        .press(key::RIGHT);
    browser.press("+++").settle().click_at("canvas", [0, 0]).shows(".value h3", "plane(25, 16)");

    assert_eq!(colour("call=35&arg=0", [3, 5]), json!([48, 80, 7]));
    browser.lists("[aria-label=Channel] button", &["Colour", "b", "g", "r", "a"]).screenshot("colour");
    browser.click_on("[name='save right png']", "");
    let decode = lab.bare("ffmpeg").args("-v error -i").arg(browser.downloaded("mem15-after-call35.png"));
    decode.args("-f rawvideo -pix_fmt rgb24 picture.raw").succeeds();
    assert_eq!(lab.read("picture.raw"), Vec::from_iter((0..=255).flat_map(|at: u8| [at % 16 * 16, at / 16 * 16, 7])));
    assert_eq!(browser.click_on("button[name=g]", "").settle().colour_at("canvas", [0, 0]), json!([80, 80, 80]));
    browser.click("volume").shows(".type", "CL_SIGNED_INT16 · 5 × 4 × 3").enter("jump", "1,1").enter("slice", "2");
    browser
        .press(key::TAB)
        .click_at("canvas", [0, -20])
        .shows(".value .pane-head", "volume(2, 1, 2)short, index 47before 207");
    browser.has_no_problem();
}

#[test]
fn one_odd_value_shows_at_any_scale() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let pixels = viewer.bytes("memory/picture?call=18&pane=right&low=0&high=1e9&x=0&y=0&columns=3&rows=2&step=16");
    let (nan, black) = ([0xFF, 0x2B, 0xD6, 0xFF], [0, 0, 0, 0xFF]);
    assert_eq!(pixels, [nan, black, black, black, black, black].concat());
    let plot = viewer.get("memory/plot?call=18&pane=right&from=0&to=192&points=2");
    assert_eq!(plot, json!({"from": 0, "step": 96, "series": [[[1.0, 148.0], [201.0, 348.0]]], "marks": [0, 24]}));
}

#[test]
fn charts_count_and_place_the_values() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("memory?call=35&arg=0").click("Histogram").settle().screenshot("histogram");
    browser.click_on("canvas", "").press("\u{e011}").shows(".readout", "0: 16, 16, 0");
    browser.press(&key::RIGHT.repeat(7)).shows(".readout", "7: 0, 0, 256");
    browser.go("memory?call=18&view=plot").screenshot("plot").go("memory?call=18&view=plot&from=96&to=105");
    // The axis takes 46 pixels more on the left than the margin on the right.
    browser.click_at("canvas", [23, 0]).shows(".value .pane-head", "plane(4, 2)float, index 100");
    browser.shows(".readout", "after 205.0").has_no_problem();
}

#[test]
fn steps_lead_only_to_commands_that_changed_the_object() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("memory?call=18&view=table");
    // Call 21 writes the value that is there, call 25 only reads, and call 29 writes through a sub-buffer.
    for (call, first) in
        [("call 20, twice", "2.0"), ("call 26, clEnqueueWriteBuffer", "-7.0"), ("call 29, twice", "-7.0")]
    {
        browser.press("]").shows(".at", call).settle().lists(&cell(0, 0), &[first]);
        assert!(shown_command(&lab, &browser, 0).contains(&format!("0: {first:>12}")), "{call}");
    }
    browser.click("Next change").shows(".stepper", "No later command changes it");
    browser.click("Previous change").shows(".at", "call 26").navigate("back").shows(".at", "call 29");

    // The sub-buffer's bytes are changed by `ramp`, but not by the commands between.
    assert_eq!(viewer.get("memory/step?call=29&back=true"), 18);
    // A buffer that is reached from a transfer has the type and the rows of the launch before it.
    browser.go("calls?call=21").click("Values").shows(".type", "float").has_no_problem();
}

#[test]
fn a_click_on_a_value_finds_its_work_item() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    // An address alone runs nothing.
    browser.go("memory?call=20&view=table&offset=12&value=1").shows(".history", "2 changes up to call 20");
    browser.shows(".history li", "call 20, twice4 → 8").shows(".work-item", "Find the work-item");
    assert!(
        viewer.get("jobs").as_array().unwrap().iter().all(|job| job["request"]["reruns"].as_u64().unwrap_or(0) == 0)
    );

    browser.click_on(&cell(5, 0), "").shows(".history li", "work-item (5, 0, 0) at program.cl:14");
    browser.shows(".work-item h4", "Work-item (5, 0, 0) of call 20").shows(".is-store .step", "12");
    browser
        .click_on("[name='work-item 18']", "")
        .shows(".work-item h4", "of call 18")
        .shows(".is-store", "plane[y * width + x]");
    browser.shows(".work-item tr", "float value = 100 * y + x + 1;value = 6").screenshot("value");
    assert!(shown_command(&lab, &browser, 0).contains("value = 6"));
    browser.navigate("refresh").shows(".work-item h4", "of call 20");
    browser.click_on(".history a", "program.cl:12").shows(".code", "kernel void ramp");

    // At a call that is no launch, the value is named by its object.
    browser
        .go("memory?call=18&at=26&view=table")
        .click_on(&cell(0, 0), "")
        .shows(".history", "3 changes up to call 26");
    browser
        .shows(".history li", "call 26, clEnqueueWriteBuffer2 → -7")
        .shows(".work-item h4", "of call 20")
        .has_no_problem();
}

#[test]
fn memory_that_a_trace_lacks_is_computed_on_request() {
    let lab = captured("memory", "--contents host");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.shows("[aria-label='What it lacks']", "it is a host trace");
    browser.go("memory?call=20&view=table").shows(".notice", "The trace lacks values before and after this call");
    browser.lists(&cell(3, 0), &["?"]).shows(".legend", "1,536 not in the trace").screenshot("lacking");
    assert!(viewer.refusal("memory/save?call=20&pane=right&format=npy").contains("lacks some of these values"));
    browser.click("Compute them").shows(".notice", "computed on").lists(&cell(3, 0), &["8.0"]);
    browser.click("Previous change").shows(".at", "call 18").lists(&cell(3, 0), &["4.0"]).has_no_problem();
}

#[test]
fn a_sampled_trace_gives_only_the_call_that_was_computed() {
    let lab = Lab::new();
    let app = "import pyopencl as cl, numpy\n\
        context = cl.create_some_context(False); queue = cl.CommandQueue(context)\n\
        add = cl.Program(context, 'kernel void add(global int *n) { *n += 1; }').build().add\n\
        n = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.zeros(1, 'i'))\n\
        for _ in range(40): add(queue, (1,), None, n)\n\
        queue.finish()";
    lab.capture_with("--contents sampled", "/usr/bin/python3")
        .arg("-c")
        .arg(app)
        .env("PYOPENCL_NO_CACHE", "1")
        .succeeds();
    let (viewer, launches) = (Viewer::start(lab.clreplay("view app.cltrace")), lab.calls_of("add"));
    let value =
        |call: u64, more: &str| format!("memory/cells?call={call}&across=1&row=0&rows=1&column=0&columns=1{more}");
    assert_eq!(viewer.get(&value(launches[1], ""))[0][0][0], json!(["1", "2", "1"]));
    let lacks = |at: &usize| viewer.get(&format!("memory?call={}", launches[*at]))["lacks"] == json!([true, true]);
    let at = (0..39).rfind(lacks).expect("not every launch is a sample");
    let job = format!("&job={}", viewer.job(json!({"kind": "compute", "call": launches[at]}))["id"]);
    assert_eq!(viewer.get(&value(launches[at], &job))[0][0][0], json!([at.to_string(), (at + 1).to_string(), "1"]));
    assert!(viewer.refusal(&value(launches[at - 1], &job)).contains("has no values for call"));
}

#[test]
fn extract_and_history_take_an_object_at_any_call() {
    let lab = captured("memory", "");
    let extract = |words: &str| lab.clreplay("extract app.cltrace").args(words);
    extract("--call 26 --object mem12 --type float --slice 0-1")
        .reports(json!({"values": [-7.0, 4.0], "shape": [1536]}));
    extract("--call 26 --object mem12 --type float --slice 0-0 --before").reports(json!({"values": [2.0]}));
    extract("--call 32 --object 16").reports(json!({"type": "short", "shape": [3, 4, 5]}));
    extract("--call 11 --object mem12")
        .exits(2)
        .warns("object 12 is no buffer, image or allocation that is alive at call 11");
    extract("--call 26 --object plane").exits(2).warns("such as mem7");
    let history = |words: &str| lab.clreplay("history app.cltrace --reruns 0 --type float").args(words);
    let changes = json!([{"call": 29, "before": 517.0, "after": 1034.0}, {"call": 18}]);
    history("--call 30 --object mem14 --index 0").reports(json!({"arg": null, "changes": changes}));
    history("--call 30 --object mem14 --index 256").exits(2).warns("holds 256 values of type float");
}
