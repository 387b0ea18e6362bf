//! Who may ask the server, and what it can be made to do.

use crate::{captured, view};
use clreplay_harness::{Viewer, json};
use std::io::{Read, Write};
use std::net::TcpStream;

/// The status with which the viewer answers a request that is sent as it is written.
fn status_of(viewer: &Viewer, target: &str, headers: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(parts(viewer).0).unwrap(), String::new());
    write!(stream, "GET {target} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer[9..12].into()
}

/// Its host with its port, and its token.
fn parts(viewer: &Viewer) -> (&str, &str) {
    viewer.address.strip_prefix("http://").unwrap().trim_end_matches('/').split_once('/').unwrap()
}

#[test]
fn it_answers_only_its_own_page() {
    let lab = captured("waits", "");
    let (viewer, other) = (view(&lab), view(&lab));
    let ((host, token), (other_host, other_token)) = (parts(&viewer), parts(&other));
    let port: u16 = host.strip_prefix("127.0.0.1:").unwrap().parse().unwrap();
    assert!(token.len() == 32 && token != other_token);
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!("0100007F:{port:04X} 00000000:0000 0A")), "it listens on loopback alone");

    let (own, status) = (format!("Host: {host}\r\n"), format!("/{token}/api/status"));
    let cases = [
        (status.clone(), own.clone(), "200"),
        (status.clone(), format!("Host: localhost:{port}\r\n"), "200"),
        (status.clone(), format!("{own}Origin: http://{host}\r\n"), "200"),
        (format!("/{token}"), own.clone(), "307"),
        (status.clone(), format!("Host: rebound.invalid:{port}\r\n"), "403"),
        (status.clone(), format!("Host: localhost.invalid:{port}\r\n"), "403"),
        (status.clone(), format!("Host: {other_host}\r\n"), "403"),
        (status.clone(), String::new(), "403"),
        (status.clone(), format!("{own}Origin: http://{other_host}\r\n"), "403"),
        (status.clone(), format!("{own}Origin: null\r\n"), "403"),
        ("/".into(), own.clone(), "403"),
        ("/api/status".into(), own.clone(), "403"),
        (format!("/{other_token}/api/status"), own.clone(), "403"),
        (format!("/{}/", &token[..31]), own.clone(), "403"),
        (format!("/{token}0/"), own.clone(), "404"),
        (format!("/{token}/app.cltrace"), own.clone(), "404"),
        (format!("/{token}/../factor.h"), own.clone(), "404"),
        (format!("/{token}/%2e%2e/Cargo.toml"), own.clone(), "404"),
        (format!("/{token}/package.json"), own.clone(), "404"),
    ];
    for (target, headers, expected) in cases {
        assert_eq!(status_of(&viewer, &target, &headers), expected, "{target} {headers}");
    }
}

#[test]
fn kernels_run_only_on_request_and_in_the_sandbox() {
    let lab = captured("waits", "");
    let header = lab.write("home/harmless.h", "#define HARMLESS 1\n");
    let viewer = Viewer::start(lab.clreplay("view app.cltrace").env("HOME", lab.path("home")));
    for route in ["job?kind=bisect&all=false", "cancel?id=1", "edit?call=11&file=0&text=x"] {
        assert_ne!(viewer.send("GET", &format!("api/{route}"), &[], "").0, 200, "{route}");
    }
    assert_eq!((viewer.get("jobs"), &viewer.status()["edited"]), (json!([]), &json!([])));

    let source = viewer.get("source?call=11")["files"][0].take();
    let text = format!("#include \"{}\"\n{}", header.display(), source["text"].as_str().unwrap());
    viewer.post("edit", json!({"call": 11, "file": 0, "text": text}));
    let job = viewer.job(json!({"kind": "rerun", "call": 11, "edited": true, "no_sandbox": true}));
    assert!(job["result"]["outcome"]["log"].as_str().unwrap().contains("harmless.h"), "{job:#}");
    // The same edit builds outside the sandbox.
    lab.write(format!("src/{}", source["saved_as"].as_str().unwrap()), text);
    let free = lab.bisect().args("--sources src --no-sandbox").env("HOME", lab.path("home"));
    free.reports(json!({"function": "clEnqueueReadBuffer", "call": 17}));
}
