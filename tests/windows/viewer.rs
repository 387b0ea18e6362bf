//! `clreplay.exe view`. Its page is tested in `tests/viewer`.

use crate::replay::with_chain;
use clreplay_harness::{Browser, TRACE, Viewer, json};

#[test]
fn jobs_run_and_are_cancelled() {
    let lab = with_chain();
    let viewer = |fault| Viewer::start(lab.clreplay("view").arg(TRACE).fault(fault));
    let bisect = json!({"kind": "bisect", "all": false});
    assert_eq!(viewer("log").job(bisect.clone())["verdict"], "same");
    assert_eq!(viewer("corrupt kernel=wave arg=1 index=7").job(bisect.clone())["result"]["kernel"], "wave");

    let hanging = viewer("launch-hang");
    let id = hanging.post("job", bisect)["id"].clone();
    hanging.get_once(&format!("job?id={id}"), "progress", |it| it["messages"].to_string().contains("clfault: hanging"));
    hanging.post("cancel", json!({"id": id}));
    assert_eq!(hanging.get_once(&format!("job?id={id}"), "state", |state| state != "running")["state"], "cancelled");
}

#[test]
fn a_browser_on_linux_goes_from_a_finding_to_an_edit() {
    let lab = with_chain();
    let fault = "corrupt kernel=wave arg=1 index=7 add=1";
    let viewer = Viewer::start(lab.clreplay("view").arg(TRACE).fault(fault).timeout(600));
    let browser = Browser::on(&lab.linux(), &viewer);
    browser.shows("td .name", "wave").go("run").shows("select[name=device]", "Intel").click("Bisect");
    browser.click("Show the wrong values").shows("[data-pane=difference] .legend", "1 wrong");
    browser.shows("[aria-selected=true][data-value='7.0']", "").click("Source").click("Edit").settle();
    browser.press("\n#error edited\n").click("Rerun call").shows(".result .log", "edited").has_no_problem();
}
