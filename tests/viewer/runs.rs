//! Runs that are started from the page.

use crate::{captured, shown_command};
use clreplay_harness::{Browser, Driver, Lab, Viewer, json, key};

const WRONG: [u8; 3] = [0xFF, 0x45, 0x55];

fn view_with(lab: &Lab, fault: &str) -> Viewer {
    Viewer::start(lab.clreplay("view app.cltrace").fault(fault))
}

/// FFmpeg 5.1 rounds its range up, and `pad` writes past each row of its image. On Intel's runtime that lands in the next row.
#[test]
fn ffmpegs_pad_leads_to_its_wrong_pixels_and_an_edit_mends_them() {
    let lab = Lab::new();
    let input = "-v error -init_hw_device opencl=device -filter_hw_device device -f lavfi -i testsrc2=size=320x240";
    let filters = "-vf format=yuv420p,hwupload,pad_opencl=400:300:10:10,hwdownload,format=yuv420p";
    lab.capture("ffmpeg").args(input).args(filters).args("-frames:v 100 -f null -").succeeds();
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").seeing(&[Driver::Pocl, Driver::Intel]).timeout(900));
    let browser = Browser::on(&lab, &viewer);
    browser.click("Find what goes wrong").shows("select[name=device]", "(as recorded)").click("Bisect");
    browser.shows(".result h2", "same600 commands agree").click("Bisect on Intel").shows(".result h2", "differs");
    browser.shows(".difference", "Argument 1 dst (uchar)").screenshot("finding").click("Show the wrong values");

    browser
        .lists(".pane h3", &["Recorded", "Replayed", "Difference"])
        .shows(".readout", "replayed 128")
        .screenshot("wrong-values");
    browser.press("++++++").settle();
    assert_eq!(browser.colour_at("[data-pane=difference] canvas", [0, 0]), json!(WRONG));
    browser.press(key::ENTER).shows(".work-item .step", "size_src = (160, 120)").screenshot("wrong-value");
    browser
        .click("Explain why")
        .shows(".cause h2", "out-of-bounds")
        .shows(".quoted", "pad.cl:35write_imagef")
        .screenshot("cause");

    browser
        .click("Edit this line")
        .shows("textarea", "")
        .settle()
        .press("if (all(loc < get_image_dim(dst))) ")
        .click("Rerun call");
    browser.shows(".result h2", "sameIt now agrees with the recording").screenshot("edit");
    browser.click("Show the values side by side").shows("[data-pane=difference] .legend", "none").has_no_problem();
}

#[test]
fn a_finding_opens_at_the_wrong_value_and_its_bundle_opens_too() {
    let lab = captured("memory", "");
    let viewer = view_with(
        &lab,
        "miscompile from='100 * y + x + 1' to='100 * y + x + 1 + (x == 40 && y == 20)' unless=-cl-opt-disable",
    );
    let browser = Browser::on(&lab, &viewer);
    browser
        .go("run")
        .screenshot("run")
        .click("Bisect")
        .shows(".result h2", "The first difference: call 18, ramp (launch 2 of 6)");
    browser.lists(".difference td", &["1000", "2041", "2042"]).click("Show the wrong values");
    browser.shows(".readout", "(40, 20)   recorded 2041.0   replayed 2042.0   difference 1.0");
    browser
        .shows("[data-pane=difference] .legend", "1 wrong")
        .click("Table")
        .lists(".values .wrong", &["2042.0", "1.0"]);
    browser.navigate("refresh").lists(".values .wrong", &["2042.0", "1.0"]).screenshot("wrong-table");
    assert_eq!(viewer.get("jobs").as_array().unwrap().len(), 3, "a reload runs nothing");
    assert!(shown_command(&lab, &browser, 0).starts_with("wrote call.cltrace"));

    // An option mends it, and so does nothing else.
    browser
        .click("Source")
        .enter("options", "-cl-opt-disable")
        .click("Rerun call 18")
        .shows(".result h2", "It now agrees");
    browser
        .enter("options", "-cl-mad-enable")
        .click("Rerun call 18")
        .shows(".result h2", "It differs")
        .enter("options", "");

    browser.go("run").click("Make a bundle").click("Download bug.zip");
    let bundle = browser.downloaded("bug.zip");
    let mut files = zip::ZipArchive::new(std::fs::File::open(&bundle).unwrap()).unwrap();
    let name = (0..files.len()).find(|at| files.by_index(*at).unwrap().name().unwrap().ends_with(".md")).unwrap();
    let report = std::io::read_to_string(files.by_index(name).unwrap()).unwrap();
    assert!(report.contains("ramp") && !report.contains("clreplay-view-"), "{report}");
    let reduced = Viewer::start(lab.clreplay("view").arg(bundle));
    browser.open(&reduced.address);
    browser.lists("td .name", &["ramp"]).shows("[aria-label='Where it comes from']", "Derived by");
    browser.click("Memory").shows(".pane", "After").has_no_problem();
}

#[test]
fn a_rerun_agrees_only_where_no_fault_is_planted() {
    let rerun = |viewer: &Viewer, call: u64, reference: Option<u64>| {
        viewer.job(json!({"kind": "rerun", "call": call, "device": 0, "reference": reference}))["result"].take()
    };
    let lab = captured("memory", "");
    let agreeing = rerun(&view_with(&lab, "log"), 20, None);
    assert_eq!((&agreeing["outcome"]["verdict"], &agreeing["unchanged_verdict"]), (&json!("same"), &json!(null)));
    // A fault that one run would miss.
    let rare = rerun(&view_with(&lab, "corrupt kernel=twice arg=0 index=3 add=1 nth=5"), 20, None);
    assert_eq!(
        (&rare["outcome"]["verdict"], &rare["outcome"]["call"], &rare["runs"]),
        (&json!("differs"), &json!(20), &json!(6))
    );

    // A `host` trace has no results for a launch, so all of it runs, or another device gives them.
    let lab = captured("memory", "--contents host");
    let both =
        |fault| Viewer::start(lab.clreplay("view app.cltrace").seeing(&[Driver::Pocl, Driver::Rusticl]).fault(fault));
    let (sound, faulty) = (both("log"), both("corrupt kernel=twice arg=0 index=3 add=1 platform=Portable"));
    let devices = sound.job(json!({"kind": "devices"}))["result"].take();
    let index_of =
        |platform: &str| devices.as_array().unwrap().iter().position(|it| it["platform"] == platform).unwrap();
    let (pocl, rusticl) = (index_of("Portable Computing Language"), index_of("rusticl"));
    let run = |viewer: &Viewer, call: u64, reference: Option<usize>| {
        let job = viewer.job(json!({"kind": "rerun", "call": call, "device": pocl, "reference": reference}));
        let cells =
            format!("memory/cells?call={call}&type=float&job={}&across=1&row=3&rows=1&column=0&columns=1", job["id"]);
        let values = (!job["result"]["actual_call"].is_null()).then(|| viewer.get(&cells)[0][0][0].take());
        json!([job["result"]["outcome"]["verdict"], job["result"]["inputs"], values])
    };
    assert_eq!(run(&sound, 30, None), json!(["same", "whole-trace", null]));
    assert_eq!(run(&faulty, 30, None), json!(["differs", "whole-trace", ["8.0", "9.0", "1.0"]]));
    assert_eq!(run(&sound, 20, Some(rusticl)), json!(["same", "reference", ["8.0", "8.0", "0"]]));
    assert_eq!(run(&faulty, 20, Some(rusticl)), json!(["differs", "reference", ["8.0", "9.0", "1.0"]]));
}

/// The processes that a process has started, and theirs.
fn descendants(id: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists = String::from_iter(threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()));
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

fn is_running(id: &u32) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_run_can_be_cancelled_or_die_and_the_page_goes_on() {
    let lab = captured("memory", "");
    std::fs::create_dir(lab.path("temporary")).unwrap();
    let command =
        lab.clreplay("view app.cltrace").fault("launch-hang kernel=twice").env("TMPDIR", lab.path("temporary"));
    let viewer = Viewer::start(command);
    let browser = Browser::on(&lab, &viewer);
    let hanging = || {
        browser.click("Bisect").shows(".running", "call 20 of 37");
        descendants(viewer.id())
    };
    browser.go("run").shows("select[name=device]", "");
    let processes = hanging();
    assert!(processes.len() >= 2, "a job and its worker");
    browser.screenshot("progress").click("Cancel").shows(".result", "Cancelled.");
    assert_eq!(Vec::from_iter(processes.into_iter().filter(is_running)), [0; 0]);

    let kill = |id: u32| lab.bare("kill").arg("-KILL").arg(id.to_string()).succeeds();
    kill(hanging()[0]);
    browser.shows(".result [role=alert]", "the worker was killed by signal 9 (Killed) at call 20");
    kill(*hanging().last().unwrap());
    browser.shows(".result [role=alert]", "ended with signal 9");
    browser.go("memory?call=18").shows(".legend", "1 NaN").go("run").has_no_problem();

    let processes = hanging();
    let mut folders = lab.path("temporary").read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap());
    assert!(folders.all(|folder| std::os::unix::fs::MetadataExt::mode(&folder) & 0o077 == 0), "they are private");
    drop(viewer);
    browser.shows(".problem", "clreplay does not answer");
    assert_eq!(Vec::from_iter(processes.into_iter().filter(is_running)), [0; 0]);
    assert_eq!(lab.path("temporary").read_dir().unwrap().count(), 0);
}
