//! However a connection ends, the command exits with 2, gives no result, and leaves no process on either side.

use crate::hosts::{Network, WRONG_SIGN};
use clreplay_harness::{Outcome, Running, json};

/// Starts a command on a host whose kernel hangs, and waits until it does.
fn hanging(net: &Network) -> Running {
    net.sshd.host("hangs", net.machine().fault("launch-hang"));
    let mut running = net.clreplay("bisect app.cltrace --host hangs --json").spawn();
    running.wait_for("clfault: hanging");
    running
}

fn process(net: &Network, part: &str) -> u32 {
    let all = net.sshd.processes();
    all.iter().find(|(_, line)| line.contains(part)).unwrap_or_else(|| panic!("no {part} among {all:?}")).0
}

fn status(process: u32, field: &str) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.trim().parse().ok()
}

/// The process of the test's own `sshd` that serves the connection.
fn session(net: &Network) -> u32 {
    status(process(net, "host-server"), "PPid:").unwrap()
}

fn signal(net: &Network, name: &str, process: u32) {
    net.lab.bare("sh").arg("-c").arg(format!("kill -{name} {process}")).succeeds();
}

#[track_caller]
fn assert_lost(ended: &Outcome, host: &str) {
    assert_eq!(ended.code, 2, "{ended}");
    ended.warns(&format!("the connection to {host} was lost"));
}

#[test]
fn whichever_part_is_killed_nothing_is_found_and_nothing_is_left() {
    let net = Network::new();
    let [ssh, server]: [fn(&Network) -> u32; 2] = [|net| process(net, "ssh_config"), |net| process(net, "host-server")];
    for (name, victim, clears_up) in
        [("KILL", ssh, true), ("KILL", session, true), ("TERM", server, true), ("KILL", server, false)]
    {
        let running = hanging(&net);
        signal(&net, name, victim(&net));
        let ended = running.wait();
        assert_lost(ended.holds(json!({"verdict": null})), "hangs");
        assert_eq!(net.sshd.await_no_process().is_empty(), clears_up);
    }
}

#[test]
fn a_command_that_is_interrupted_or_killed_takes_the_hosts_workers_with_it() {
    let net = Network::new();
    let running = hanging(&net);
    running.interrupt();
    assert_eq!(running.wait().warns("interrupted").code, 2);
    assert!(net.sshd.await_no_process().is_empty());
    for (name, code) in [("TERM", 2), ("KILL", 137)] {
        let running = hanging(&net);
        signal(&net, name, running.id());
        assert_eq!(running.wait().code, code);
        assert!(net.sshd.await_no_process().is_empty());
    }
}

#[test]
fn both_sides_give_up_on_a_connection_that_falls_silent() {
    let net = Network::new();
    let running = hanging(&net);
    let session = session(&net);
    signal(&net, "STOP", session);
    let (ended, left) = (running.wait(), net.sshd.await_no_process());
    signal(&net, "KILL", session);
    assert_lost(ended.warns("nothing came for 30 s"), "hangs");
    assert!(left.is_empty());
}

/// Each of these takes a worker that fails for a run that shows nothing.
#[test]
fn a_loss_in_a_rerun_or_an_experiment_is_not_passed_over() {
    let net = Network::new();
    // The trace's own source builds. A copy for noise or for an experiment hangs, until the test ends the connection.
    net.sshd.host("reference", net.machine().fault("build-hang source=clreplay_"));
    let explain = format!("explain app.cltrace --call {} --oclgrind-time 0", net.lab.calls_of("saxpy")[0]);
    for command in ["bisect app.cltrace", &explain, "reduce app.cltrace -o out.cltrace", "export app.cltrace -o out"] {
        let is_export = command.starts_with("export");
        let run = net.clreplay(command).args(if is_export { "--host reference" } else { "--reference reference:0" });
        let running = run.fault(WRONG_SIGN).spawn();
        // What such a worker says is not shown. But the layer hangs by sleeping 100 times a second.
        let is_hanging = |(id, line): &(u32, String)| {
            let variables = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            let is_there = line.contains(" worker ") && String::from_utf8_lossy(&variables).contains("build-hang");
            is_there && status(*id, "voluntary_ctxt_switches:") > Some(100)
        };
        while !net.sshd.processes().iter().any(is_hanging) {
            assert!(net.sshd.processes().iter().any(|(id, _)| *id == running.id()), "{}", running.wait());
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        signal(&net, "KILL", process(&net, "ssh_config"));
        let ended = running.wait();
        assert_lost(&ended, "reference");
        assert!(ended.stdout.is_empty() && net.sshd.await_no_process().is_empty(), "{ended}");
    }
    assert!(["out.cltrace", "out"].iter().all(|file| !net.lab.path(file).exists()));
}

#[test]
fn a_host_that_is_lost_has_no_vote_in_a_matrix_and_leaves_no_passing_test() {
    let net = Network::new();
    net.sshd.host("hangs", net.machine().fault("launch-hang"));
    let matrix = |host| net.clreplay("matrix app.cltrace --json --junit out.xml --device 0 --device").arg(host);
    let junit = || String::from_utf8(net.lab.read("out.xml")).unwrap();
    let mut running = matrix("hangs:0").spawn();
    running.wait_for("clfault: hanging");
    signal(&net, "KILL", session(&net));
    let ended = running.wait();
    assert_eq!(ended.holds(json!({"devices": [{"verdict": "same"}, {"verdict": null}], "outliers": []})).code, 2);
    assert!(junit().contains(r#"tests="2" failures="0" errors="1""#));
    matrix("good:no-such-device").exits(2);
    assert!(junit().contains(r#"tests="1" failures="0" errors="1""#));
}
