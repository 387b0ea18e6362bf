//! A worker reaches nothing of the user's. Every file, listener and process here is the test's own.

use clreplay_harness::Driver::{Oclgrind, Pocl, Rusticl};
use clreplay_harness::{Lab, json, sample};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

const OUTSIDE: [&str; 9] = ["read", "write", "chmod", "create", "local socket", "tcp", "udp", "signal", "inspect"];

#[test]
fn a_confined_worker_reaches_only_its_scratch_folder() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _local = UnixListener::bind(lab.path("socket")).unwrap();
    let probe = |flags| {
        (lab.bisect().args(flags).layer("probe"))
            .env("PROBE_FILE", lab.write("notes", "harmless"))
            .env("PROBE_NEW_FILE", lab.path("new"))
            .env("PROBE_SOCKET", lab.path("socket"))
            .env("PROBE_TCP_PORT", tcp.local_addr().unwrap().port().to_string())
            .env("PROBE_UDP_PORT", udp.local_addr().unwrap().port().to_string())
            .env("PROBE_PROCESS", std::process::id().to_string())
            .succeeds()
    };
    let confined = probe("");
    assert!(!confined.stderr.contains("not fully confined"), "this test needs Landlock: {}", confined.stderr);
    confined.warns("probe: scratch worked");
    for what in OUTSIDE {
        assert!(!confined.warns(&format!("probe: {what} refused")).stderr.contains(&format!("{what} worked")));
    }
    assert!(!lab.path("new").exists());
    let free = probe("--no-sandbox");
    OUTSIDE.into_iter().for_each(|what| _ = free.warns(&format!("probe: {what} worked")));
}

#[test]
fn a_kernel_cannot_include_a_file_from_the_home_folder() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let header = lab.write("home/harmless.h", "#define HARMLESS 1\n");
    lab.clreplay("extract app.cltrace --sources sources").succeeds();
    let edit = format!("find sources -name '*.cl' -exec sed -i '1i #include \"{}\"' {{}} +", header.display());
    lab.bare("sh").arg("-c").arg(edit).succeeds();
    // The home folder stays closed even when a library path names it.
    let bisect = || {
        lab.bisect().args("--sources sources").env("HOME", lab.path("home")).env("LD_LIBRARY_PATH", lab.path("home"))
    };
    let found = bisect().reports(json!({"verdict": "error", "function": "clBuildProgram", "seen_in": "replay"}));
    assert!(found["log"].as_str().unwrap().contains("harmless.h"), "{found}");
    bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
}

#[test]
fn every_driver_runs_confined_and_leaves_nothing_behind() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let [home, temporary] = ["home", "tmp"].map(|name| lab.path(name));
    [&home, &temporary].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    for driver in [Pocl, Rusticl, Oclgrind] {
        let bisect = || {
            let run = lab.bisect().on(driver).args("--device 0").env("TMPDIR", &temporary);
            ["HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR"]
                .into_iter()
                .fold(run, |run, name| run.env(name, &home))
        };
        bisect().reports(json!({"verdict": "same", "judged": 4}));
        bisect().fault("miscompile from='+ y' to='- y'").reports(json!({"verdict": "differs", "launch": 1}));
    }
    assert_eq!(home.read_dir().unwrap().count() + temporary.read_dir().unwrap().count(), 0);
}
