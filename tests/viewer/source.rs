//! Sources, with their includes, options and logs, and edits of them.

use crate::{captured, view};
use clreplay_harness::{Browser, json, key};

const MARKUP: &str = "</pre><img src=x onerror=console.error(1)><script>console.error(2)</script>";

fn marked_line(browser: &Browser) -> String {
    let line = "const top = document.querySelector('.marker').offsetTop; \
        return document.querySelector('.code .text').textContent.split('\\n')[top / 20]";
    browser.settle().shows(".marker", "").script(line, json!([])).as_str().unwrap().into()
}

#[test]
fn a_log_leads_to_its_lines_and_all_text_stays_text() {
    let lab = captured("builds", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    // It opens at the build that failed. That source has Windows' line endings.
    browser.go("source").shows("[aria-label=Build]", "CL_BUILD_PROGRAM_FAILURE").click_on(".log-error a", ".cl:3:14");
    assert_eq!(marked_line(&browser), "    out[0] = missing;");
    browser.screenshot("source");

    browser.click_on(".files a", "bump").shows(".options", "-D UNUSED=<b>bold</b>").shows(".log-warning", MARKUP);
    browser.lists(".c-directive", &["#include", "#warning"]).shows(".c-keyword", "kernel").shows(".c-called", "scaled");
    browser.lists(".c-comment", &[&format!("/* {MARKUP}"), "   \\u{202e} reversed */"]).click_on(".log a", "");
    assert_eq!(marked_line(&browser), format!("#warning {MARKUP}"));
    browser
        .click("factor.h")
        .shows(".code", "return 3 * value;")
        .navigate("refresh")
        .shows(".code", "return 3 * value;");

    for screen in ["overview", "calls?call=16", "calls?call=5", "timeline?call=5", "source?call=11"] {
        browser.go(screen);
        assert_eq!(browser.texts("main :is(img, script, b)"), [""; 0], "{screen}");
    }
    browser.go("calls?call=16").shows(".detail", MARKUP).has_no_problem();
}

#[test]
fn an_edit_of_an_included_file_is_built_and_can_be_undone() {
    let lab = captured("builds", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("source?call=11&file=factor.h&line=2").press("e").settle().press("value += oops; ");
    browser.shows(".toolbar", "edited").click("Rerun call 11").shows(".result h2", "It fails: call 5");
    browser.click_on(".result .log a", "factor.h:2");
    assert_eq!(marked_line(&browser), "    value += oops; return 3 * value;");

    // The server keeps the edit.
    browser.navigate("refresh").click("Undo all edits").shows(".code", "{\n    return");
    browser
        .press("value += 2; ")
        .press(&format!("{}{}", key::CONTROL, key::ENTER))
        .shows(".result h2", "It differs: call 11");
    browser.lists(".difference tbody tr:first-child td", &["0", "3001", "3007"]).click("Save file");
    let saved = std::fs::read_to_string(browser.downloaded("factor.h")).unwrap();
    assert_eq!(saved, "int scaled(int value) {\n    value += 2; return 3 * value;\n}\n");

    // An edit that changes nothing is not said to have mended anything.
    browser
        .click("Undo all edits")
        .shows(".outdated", "")
        .navigate("refresh")
        .shows(".outdated", "")
        .click_on("textarea", "")
        .press("// a comment");
    browser.click("Rerun call 11").shows(".result h2", "sameIt agrees with the recording");
    browser.shows(".result", "this does not show that they mend anything").has_no_problem();
}

#[test]
fn a_build_that_failed_in_the_recording_is_seen_to_be_mended() {
    let lab = captured("builds", "");
    let viewer = view(&lab);
    let browser = Browser::on(&lab, &viewer);
    browser.go("source?edit=1");
    assert_eq!(marked_line(&browser), "    out[0] = missing;");
    browser
        .press("int missing = 1; ")
        .click("Bisect all")
        .shows(".result h2", "It works here, but went wrong in the recording");
    browser.shows(".result dl", "Editedprogram.cl").has_no_problem();
}
