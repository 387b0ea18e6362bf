//! Damaged traces, wrong addresses, and machines that lack something.

use crate::{captured, view};
use clreplay_harness::{Browser, Lab, TRACE, Viewer, json, repository};
use std::io::Write;

#[test]
fn a_damaged_trace_opens_up_to_the_damage() {
    let lab = captured("many", "--contents host");
    let whole = lab.read(TRACE);
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let browser = Browser::start(&lab);
    for damaged in [&whole[..whole.len() / 2], &flipped] {
        lab.write(TRACE, damaged);
        let (viewer, calls) = (view(&lab), lab.info()["calls"].as_u64().unwrap());
        assert!((100_000..300_000).contains(&calls));
        browser.open(&viewer.address);
        browser.shows(".damage", &format!("Only the {},{:03} calls before that", calls / 1000, calls % 1000));
        browser.shows("[aria-label='What check finds']", "the trace is incomplete").screenshot("damaged");
        browser
            .go(&format!("calls?call={}", calls - 2))
            .shows(".call[aria-selected=true]", &format!("arg_value={})", calls - 9));
        browser.has_no_problem();
    }
}

#[test]
fn a_wrong_address_gets_a_message_and_a_way_back() {
    let lab = captured("memory", "");
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").seeing(&[]));
    let browser = Browser::on(&lab, &viewer);
    let screens = [
        ("nowhere", "There is no such screen"),
        ("memory?call=99", "There is no call 99"),
        ("memory?call=5", "Call 5, clBuildProgram, uses no memory"),
        ("memory?call=18&arg=1", "Argument 1 is no buffer"),
        ("memory?call=18&arg=7", "the kernel has arg 0"),
        ("memory?call=-1", "wrong parameter"),
        ("memory?call=18&job=9", "Run 9 is no longer kept"),
        ("source?call=2", "Call 2 names no program"),
        ("run?job=9", "Run 9 is no longer kept"),
        ("run", "This machine has no OpenCL device"),
        ("memory?call=18&type=quad", "`quad` is not a type"),
    ];
    screens.iter().for_each(|(screen, message)| _ = browser.go(screen).shows("body", message));
    browser
        .click("Show it as it was recorded")
        .shows(".legend", "1 NaN")
        .enter("width", "wide")
        .shows(".problem", "whole number");
    // The history needs no device.
    browser.go("memory?call=20&view=table").click_on("[data-value='3.0']", "").shows(".history", "2 changes");
    browser.shows(".work-item", "no OpenCL device").has_no_problem();
}

#[test]
fn no_number_in_a_request_breaks_the_server() {
    let (lab, mut random) = (captured("memory", ""), fastrand::Rng::with_seed(1));
    let viewer = view(&lab);
    let routes = ["calls", "call", "timeline", "source", "memory", "memory/cells", "memory/picture", "memory/summary"];
    let routes =
        [&routes[..], &["memory/histogram", "memory/plot", "memory/find", "memory/step", "memory/save"]].concat();
    let required = "first count pixels across row rows column columns x y step from to points low high bins marks";
    let numbers = ["0", "1", "2", "3", "48", "255", "4294967295", "9223372036854775808", "18446744073709551615"];
    let mut answered = 0;
    for _ in 0..1500 {
        let call = random.choice([14, 18, 21, 29, 32, 35]).unwrap();
        let (pane, format) =
            (random.choice(["left", "right", "difference"]).unwrap(), random.choice(["npy", "png"]).unwrap());
        let mut route =
            format!("api/{}?call={call}&pane={pane}&format={format}&back=true", random.choice(&routes).unwrap());
        let optional = ["width", "height", "repeats", "slice", "level", "channel", "at", "locate", "first_lane"];
        for name in required.split(' ').chain(random.choose_multiple(optional, 1)) {
            let choices = if random.u8(..8) == 0 { &numbers[..] } else { &numbers[..4] };
            route += &format!("&{name}={}", random.choice(choices).unwrap());
        }
        let (status, body) = viewer.send("GET", &route, &[], "");
        assert!([200, 400].contains(&status), "{route}: {}", String::from_utf8_lossy(&body));
        answered += u32::from(status == 200);
    }
    assert!(answered > 500, "{answered}");
}

#[test]
fn every_call_of_every_released_trace_can_be_opened() {
    let (lab, mut arrays) = (Lab::new(), 0);
    let files = repository().join("tests/compatibility").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for trace in files.filter(|path| path.extension().is_some_and(|extension| extension == "cltrace")) {
        let viewer = Viewer::start(lab.clreplay("view").arg(&trace));
        let calls = viewer.status()["calls"].as_u64().unwrap();
        assert_eq!(viewer.get("calls?count=500")["rows"].as_array().unwrap().len() as u64, calls.min(500));
        ["overview", "timeline?pixels=100", "builds", "filters"].iter().for_each(|route| drop(viewer.get(route)));
        for call in 0..calls.min(200) {
            assert_eq!(viewer.get(&format!("call?call={call}"))["call"], call);
            for route in ["source?", "memory?", "memory/summary?pane=difference&", "memory/step?back=false&"] {
                let (status, body) = viewer.send("GET", &format!("api/{route}call={call}"), &[], "");
                assert!(status < 500, "{trace:?}, {route}call={call}: {}", String::from_utf8_lossy(&body));
                arrays += u32::from(status == 200 && route == "memory?");
            }
        }
    }
    assert!(arrays > 100, "{arrays}");
}

#[test]
fn a_busy_port_no_browser_and_no_trace_each_get_a_message() {
    let lab = captured("waits", "");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    lab.clreplay(&format!("view app.cltrace --port {port}")).exits(2).warns(&format!("port {port} is in use"));
    lab.clreplay("view factor.h").exits(2).warns("cannot open factor.h");
    drop(taken);

    let mut alone =
        lab.clreplay(&format!("view app.cltrace --json --port {port}")).env("PATH", "").env("BROWSER", "none").spawn();
    let printed: clreplay_harness::Value = serde_json::from_str(&alone.wait_for("no browser could be opened")).unwrap();
    assert!(printed["address"].as_str().unwrap().starts_with(&format!("http://127.0.0.1:{port}/")));
    alone.interrupt();
    assert_eq!(alone.wait().code, 0);

    // The browser is started by another process than any that holds the script open for writing.
    lab.bare("sh")
        .arg("-c")
        .arg("printf '#!/bin/sh\\necho \"$1\" >opened; kill -INT $PPID' >browser; chmod +x browser")
        .succeeds();
    let opened = lab.clreplay("view app.cltrace").env("BROWSER", lab.path("browser")).succeeds();
    assert_eq!(opened.stdout.as_bytes(), lab.read("opened"));
}

#[test]
fn a_packed_trace_with_an_odd_name_opens_and_runs_until_it_is_replaced() {
    let lab = captured("waits", "");
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&lab.read(TRACE)).unwrap();
    let name = "-след 1's.cltrace.gz";
    lab.write(name, packed.finish().unwrap());
    let viewer = Viewer::start(lab.clreplay("view").arg(format!("./{name}")));
    assert_eq!(viewer.status()["file"], name);
    let job = viewer.job(json!({"kind": "bisect", "all": false}));
    assert_eq!(
        (&job["result"]["call"], &job["commands"]),
        (&json!(17), &json!([r"clreplay bisect './-след 1'\''s.cltrace.gz'"]))
    );

    std::fs::rename(lab.write("new", "another trace"), lab.path(name)).unwrap();
    let (status, said) = viewer.send("POST", "api/job", &[], r#"{"kind": "bisect", "all": false}"#);
    assert!(status == 400 && String::from_utf8_lossy(&said).contains("has been changed or moved"));
    assert_eq!(viewer.get("call?call=17")["status"], "CL_INVALID_VALUE");
}
