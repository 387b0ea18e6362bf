//! A host gets only what it lacks, of a trace and of clreplay itself, and trusts nothing that it has kept.

use crate::hosts::Network;
use clreplay_harness::{Driver, executable, json, program};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const CORRUPT: &str = "corrupt kernel=scramble arg=0 index=7";

/// The bytes that one `bisect` gives `ssh`, in percent of the trace's size.
fn percent_sent(net: &Network, trace: &str, host: &str, verdict: &str) -> f64 {
    let bisect = net.clreplay("bisect").arg(trace).arg("--host").arg(host);
    bisect.env("SENT_BYTES", net.lab.path("sent")).reports(json!({"verdict": verdict}));
    let [sent, size] = ["sent", trace].map(|file| net.lab.read(file).len() as f64);
    println!("{trace} on {host}: {sent} bytes for a trace of {size}");
    100.0 * sent / size
}

fn files(net: &Network, folder: &str) -> Vec<PathBuf> {
    net.sshd.cache().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn only_the_blocks_that_the_host_lacks_are_sent() {
    let net = Network::new();
    net.sshd.host("corrupts", net.machine().fault(CORRUPT));
    net.lab.capture_with("-o small.cltrace", program("random_words")).args("3").succeeds();
    assert!(percent_sent(&net, "small.cltrace", "good", "same") > 99.0);
    assert!(percent_sent(&net, "small.cltrace", "good", "same") < 1.0);

    net.lab.capture(program("random_words")).args("100").succeeds();
    assert!(percent_sent(&net, "app.cltrace", "good", "same") > 95.0);
    // The reruns that follow a difference stay on the host.
    assert!(percent_sent(&net, "app.cltrace", "corrupts", "differs") < 0.1);
    net.lab.capture_with("-o again.cltrace", program("random_words")).args("100 37").succeeds();
    assert!((0.9..2.0).contains(&percent_sent(&net, "again.cltrace", "good", "same")));
    let launch = net.lab.calls_of("scramble")[1];
    net.lab.clreplay(&format!("trim app.cltrace --call {launch} -o one.cltrace")).succeeds();
    assert!(percent_sent(&net, "one.cltrace", "corrupts", "differs") < 1.0);

    let kept = Vec::from_iter(files(&net, "traces").iter().map(|file| fs::read(file).unwrap()));
    for trace in ["small", "app", "again", "one"] {
        assert!(kept.contains(&net.lab.read(format!("{trace}.cltrace"))), "{trace}");
    }
    let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o077;
    assert_eq!([net.sshd.cache().join("traces"), files(&net, "traces").remove(0)].map(mode), [0, 0]);
}

#[test]
fn a_damaged_cache_costs_only_time_and_a_damaged_trace_stays_damaged() {
    let net = Network::new();
    net.lab.capture(program("random_words")).args("64").succeeds();
    let bisect = |flags| net.clreplay("bisect app.cltrace").args(flags);
    let at_once = [(); 2].map(|()| bisect("--host good").spawn());
    at_once.into_iter().for_each(|run| assert_eq!(run.wait().code, 0));
    let [kept] = &files(&net, "traces")[..] else { panic!("one trace has one file") };
    let mut bytes = net.lab.read("app.cltrace");
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(kept, &bytes).unwrap();
    assert!(percent_sent(&net, "app.cltrace", "good", "same") < 20.0);
    assert!(fs::read(kept).unwrap() == net.lab.read("app.cltrace"));

    net.lab.write("app.cltrace", bytes);
    assert_eq!(bisect("--host good --json").exits(2).json(), bisect("--json").exits(2).json());

    net.lab.capture(program("random_words")).args("2").succeeds();
    net.sshd.host("homeless", net.machine().env("HOME", "/dev/null"));
    bisect("--host homeless").reports(json!({"verdict": "same"}));
}

#[test]
fn a_host_without_this_build_gets_it_once_under_any_login_shell() {
    let net = Network::new();
    let older = net.lab.write("older/clreplay", "#!/bin/sh\necho clreplay 0.0.1\n");
    fs::set_permissions(&older, fs::Permissions::from_mode(0o700)).unwrap();
    let login = "printf 'Welcome\\nno end of line'; printf '\\033]0;title\\007\\n' >&2";
    for shell in ["sh", "bash", "tcsh", "fish"] {
        let script = format!("PATH={}:/usr/bin:/bin LOGIN_SHELL={shell}; {login}", net.lab.path("older").display());
        net.sshd.host_with(shell, net.machine().on(Driver::Rusticl), &script);
        let ran = net.clreplay("devices --json --host").arg(shell).succeeds();
        ran.holds(json!([{"platform": "rusticl"}])).warns("]0;title");
        assert!(!ran.stderr.contains('\x1b') && ran.stderr.contains("so it was sent") == (shell == "sh"), "{ran}");
    }
    let [sent] = &files(&net, "bin")[..] else { panic!("one build has one file") };
    assert!(fs::read(sent).unwrap() == fs::read(executable()).unwrap());
    fs::write(sent, "damaged").unwrap();
    net.clreplay("devices --host sh").succeeds().warns("so it was sent");

    // Neither a dynamic linker that complains nor a cache that cannot be written keeps an installed one from serving.
    let mut other_build = fs::read(executable()).unwrap();
    other_build.push(0);
    fs::set_permissions(net.lab.write("same/clreplay", other_build), fs::Permissions::from_mode(0o700)).unwrap();
    let odd = format!(
        "export PATH={}:/usr/bin:/bin LD_PRELOAD=/absent.so XDG_CACHE_HOME=/proc/absent",
        net.lab.path("same").display()
    );
    net.sshd.host_with("odd", net.machine(), &odd);
    net.clreplay("devices --host odd").succeeds().prints("Portable Computing Language");

    let uname = net.lab.write("older/uname", "#!/bin/sh\necho Linux riscv64\n");
    fs::set_permissions(uname, fs::Permissions::from_mode(0o700)).unwrap();
    fs::remove_file(sent).unwrap();
    net.clreplay("devices --host sh").exits(2).warns("it is Linux riscv64, where this executable cannot run; install");
    assert!(files(&net, "bin").is_empty());
}

#[test]
fn a_transfer_that_is_cut_leaves_nothing() {
    let net = Network::new();
    net.lab.capture(program("random_words")).args("64").succeeds();
    // Unlike `head`, `dd` passes each read on at once. It ends after so many, which are of 1000 bytes at most.
    let cut =
        "mkfifo $TEST_SSHD/$$; exec 3<&0; dd bs=1000 count=1000 status=none <&3 >$TEST_SSHD/$$ & exec <$TEST_SSHD/$$";
    let installed = executable().parent().unwrap().to_owned();
    net.sshd.host_with("installed", net.machine(), &format!("PATH='{}':$PATH; {cut}", installed.display()));
    net.sshd.host_with("bare", net.machine(), &format!("PATH=/usr/bin:/bin; {cut}"));
    for (host, folder) in [("installed", "traces"), ("bare", "bin")] {
        net.clreplay("bisect app.cltrace --json --host").arg(host).exits(2).holds(json!({"verdict": null}));
        assert!(net.sshd.await_no_process().is_empty() && files(&net, folder).is_empty());
    }
}
