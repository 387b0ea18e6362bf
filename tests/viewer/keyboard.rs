//! Typing and keys, while the page redraws itself.

use crate::{captured, view};
use clreplay_harness::{Browser, Viewer, json, key};

#[test]
fn what_is_typed_and_pressed_is_not_lost_or_misapplied() {
    let lab = captured("memory", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    let address = || browser.settle().script("return location.hash", json!([]));
    browser.go("calls").press("/clEnq").press(key::ENTER).settle().press("ueueW").press(key::ENTER);
    browser.lists(".call .number", &["21", "26"]);
    // Unfinished text stays behind, and the way forward stays open.
    browser.press("unfinished").navigate("back").navigate("back").navigate("back").shows("h1", "37 calls");
    assert_eq!(address(), "");
    browser.navigate("forward").shows(".count", "37 calls");

    // The other screens follow the selected call, and open where something happened.
    browser
        .go("calls?call=24&kernel=peek")
        .press(key::DOWN)
        .shows(".detail h2", "25 clEnqueueNDRangeKernel")
        .press("5");
    browser.shows(".form", "Rerun call 25").press("4").shows(".arguments [aria-current]", "out");
    browser.lists(".arguments .is-changed", &["out"]);

    browser
        .go("memory?call=18")
        .click_on("input[name=low]", "")
        .press("50")
        .press(key::TAB)
        .settle()
        .press("90")
        .press(key::ENTER);
    assert_eq!(address(), "#/memory?call=18&low=50&high=90");
    browser.press(key::ESCAPE).press("]]]").shows(".at", "call 29").click("Table").settle();
    browser
        .press(key::RIGHT)
        .settle()
        .press(&key::RIGHT.repeat(40))
        .shows("[aria-selected=true]", "82.0")
        .has_no_problem();
}

#[test]
fn a_double_click_starts_one_run() {
    let lab = captured("waits", "");
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").fault("launch-hang"));
    let start = |all: bool| viewer.post("job", json!({"kind": "bisect", "all": all}))["id"].take();
    assert_eq!([start(false), start(false), start(true)], [1, 1, 2]);
}
