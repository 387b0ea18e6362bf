//! `--host` and `HOST:DEVICE` run on the machine that they name, through a real `sshd`, and give a local run's results.

use crate::fake_install::{library, register, seeing_registered, text_macro, versioned};
use clreplay_harness::{Driver, Lab, Run, Sshd, json, sample};

pub const WRONG_SIGN: &str = "miscompile from='+ y' to='- y'";

/// A lab with a trace, and two hosts: `good`, and `bad`, whose compiler gets that trace's kernel wrong.
pub struct Network {
    pub sshd: Sshd,
    pub lab: Lab,
}

impl Network {
    pub fn new() -> Self {
        let lab = Lab::new();
        lab.capture(sample("saxpy")).succeeds();
        let this = Self { sshd: Sshd::start(&lab), lab };
        this.sshd.host("good", this.machine());
        this.sshd.host("bad", this.machine().fault(WRONG_SIGN));
        this
    }

    /// What a host is like, unless more is added.
    pub fn machine(&self) -> Run {
        self.lab.bare("true")
    }

    pub fn clreplay(&self, words: &str) -> Run {
        self.sshd.client(self.lab.clreplay(words))
    }
}

#[test]
fn bisect_gives_the_json_of_a_local_run_and_finds_a_fault_that_only_the_host_has() {
    let net = Network::new();
    let bisect = |flags| net.clreplay("bisect app.cltrace").args(flags);
    let same = bisect("").reports(json!({"verdict": "same"}));
    // Neither this machine's drivers nor its layers play any part.
    assert_eq!(bisect("--host good").seeing(&[]).fault(WRONG_SIGN).reports(json!({})), same);
    let differs = bisect("").fault(WRONG_SIGN).reports(json!({"verdict": "differs"}));
    assert_eq!(bisect("--host bad").reports(json!({})), differs);

    for (host, fault, verdict) in [("crashes", "launch-crash", "crash"), ("hangs", "launch-hang", "hang")] {
        net.sshd.host(host, net.machine().fault(fault));
        let timeout = if verdict == "hang" { "--timeout 5" } else { "" };
        let remote = bisect(timeout).arg("--host").arg(host).reports(json!({"verdict": verdict}));
        assert!(verdict == "hang" || remote == bisect("").fault(fault).reports(json!({})), "{remote}");
    }
    assert_eq!(net.sshd.await_no_process().len(), 0);
}

#[test]
fn a_reference_can_be_on_another_machine_and_one_connection_serves_each_host() {
    let net = Network::new();
    let bisect = |flags| net.clreplay("bisect app.cltrace").args(flags);
    bisect("--device bad:pocl --reference good:").seeing(&[]).reports(json!({"verdict": "differs"}));
    let before = net.sshd.arguments().len();
    let batch = bisect("app.cltrace -j 2 --host bad --reference bad:pocl --json").exits(0);
    assert_eq!(batch.json_lines().len(), 2);
    assert_eq!(net.sshd.arguments()[before..].iter().filter(|word| *word == "bad").count(), 1);
}

#[test]
fn a_driver_of_this_machine_is_not_passed_over_for_a_hosts_device() {
    let net = Network::new();
    versioned(&net.lab, "build/libdriver.so", "2.0", true, &[]);
    let bisect = |flags| net.clreplay("bisect app.cltrace --device good:pocl").args(flags);
    bisect("--driver build").exits(2).warns("use --host");
    bisect("--driver absent --reference 0").exits(2).warns("gives no device");
    bisect("--driver build --reference build").reports(json!({"verdict": "differs"}));
}

#[test]
fn a_matrix_takes_devices_of_several_machines() {
    let net = Network::new();
    net.sshd.host("mesa", net.machine().on(Driver::Rusticl));
    let matrix = |last| net.clreplay("matrix app.cltrace --device 0 --device mesa:0 --device").arg(last);
    let hosts = json!([{"host": null}, {"host": "mesa", "platform": "rusticl"}, {"host": "good", "verdict": "same"}]);
    matrix("good:0").arg("--json").succeeds().holds(json!({"devices": hosts, "outliers": []}));
    matrix("bad:pocl").exits(1).prints(" on mesa").prints("--device bad:0 --reference 0");
}

#[test]
fn the_other_commands_describe_and_use_the_host() {
    let net = Network::new();
    net.sshd.host("mesa", net.machine().on(Driver::Rusticl));
    let listed = net.clreplay("devices --json").on(Driver::Rusticl).succeeds().json();
    assert_eq!(net.clreplay("devices --json --host mesa").succeeds().json(), listed);
    net.clreplay("bisect app.cltrace --host mesa --device pocl").exits(2).warns("rusticl").warns(" on mesa");
    let doctor = net.clreplay("doctor --json --timeout 120 --host mesa").succeeds();
    doctor.holds(json!({"devices": [{"platform": "rusticl", "passed": ["run", "capture", "replay"]}]}));

    let launch = net.lab.calls_of("saxpy")[0];
    let values =
        |flags| net.clreplay(&format!("debug app.cltrace --call {launch} --work-item 3 --values --json {flags}"));
    let wrong = values("--host bad").succeeds().json();
    assert!(wrong == values("").fault(WRONG_SIGN).succeeds().json() && wrong != values("").succeeds().json());
    net.clreplay(&format!("debug app.cltrace --call {launch} --gdb --host good"))
        .exits(2)
        .warns("only on this machine");

    let report = net.clreplay("report app.cltrace -o bug.zip --budget 1 --json --host bad").seeing(&[]).succeeds();
    report.holds(json!({"verdict": "differs", "program": {"runs": [{"result": "fails"}]}}));
    let page = net.lab.bare("python3").arg("-c").arg(PRINT_MARKDOWN).succeeds();
    page.prints("OPENCL_LAYERS=");
}

const PRINT_MARKDOWN: &str =
    "import zipfile; z = zipfile.ZipFile('bug.zip'); print([z.read(n) for n in z.namelist() if n.endswith('.md')])";

#[test]
fn a_driver_path_and_the_sandbox_are_the_hosts() {
    let net = Network::new();
    let lab = &net.lab;
    versioned(lab, "sshd/home/build/libdriver.so", "9.1", true, &[]);
    let on_build = net.clreplay("bisect app.cltrace --host good --driver build").run();
    assert_eq!(on_build.code, 1, "{on_build}");
    on_build.prints("9.1").prints("--host good --driver build");
    net.clreplay("bisect app.cltrace --host good --driver sshd").exits(2).warns("on good: --driver sshd gives no");

    let headers = text_macro("BUILD_READS", lab.write("elsewhere/headers", ""));
    register(lab, "driver", library(lab, "driver/libdriver.so", &["-DICD", &headers]));
    net.sshd.host("confined", seeing_registered(lab, net.machine()));
    net.clreplay("bisect app.cltrace --host confined").exits(2).warns("builds no program in the sandbox");
    net.clreplay("bisect app.cltrace --host confined --no-sandbox").reports(json!({"verdict": "same"}));
}

#[test]
fn builds_are_cached_on_the_host_and_damaged_ones_give_no_result() {
    let net = Network::new();
    let order = net.lab.write("orders/order", "damage");
    let machine = net.machine().layer("cache_files").env("CACHE_FILES_ORDERS", net.lab.path("orders"));
    net.sshd.host("caching", machine.env("LD_LIBRARY_PATH", net.lab.path("orders")));
    let kernels_found = || {
        let said =
            net.clreplay("replay app.cltrace --host caching").env("CLREPLAY_NO_BUILD_CACHE", "").succeeds().stderr;
        Vec::from_iter(
            said.lines()
                .filter_map(|it| it.strip_prefix("cache_files: ")?.split_once(" kernels")?.0.parse::<u32>().ok()),
        )
    };
    assert_eq!(kernels_found(), [0]);
    std::fs::remove_file(order).unwrap();
    assert_eq!([kernels_found(), kernels_found()], [vec![1, 0], vec![1]]);
}

#[test]
fn a_hosts_name_stays_a_name() {
    let net = Network::new();
    for name in ["-oProxyCommand=touch planted", "-x", "good; touch planted", "$(touch planted)", "`touch planted`"] {
        let joined = net.clreplay("bisect app.cltrace").arg(format!("--host={name}"));
        let apart = net.clreplay("bisect app.cltrace --host").arg(name);
        let as_device = net.clreplay("bisect app.cltrace").arg(format!("--reference={name}:0"));
        for run in [joined, apart, as_device] {
            // `ssh` refuses the name, or it leads to a host that the test has not set up.
            run.exits(2).warns(&format!("cannot run on {name}: "));
            assert!(net.sshd.arguments().ends_with(&["--", name, "exec sh"].map(String::from)));
        }
    }
    assert!(!net.lab.path("planted").exists() && !net.lab.path("sshd/home/planted").exists());

    net.sshd.host("fd00::1", net.machine());
    net.clreplay("bisect app.cltrace --device [fd00::1]:9").exits(2).warns(" on fd00::1");
    net.clreplay("devices --host good").env("PATH", "").exits(2).warns("there is no `ssh` on the PATH");
}

#[test]
fn a_local_name_with_colons_stays_local() {
    let net = Network::new();
    let named = |wanted| {
        let run = net.clreplay("bisect app.cltrace --device").arg(wanted);
        run.layer("cpu_name").env("DEVICE_NAME", "bad:sramecc+:pocl")
    };
    named("bad:sramecc+").reports(json!({"verdict": "same", "device": {"name": "bad:sramecc+:pocl"}}));
    assert!(net.sshd.arguments().is_empty());
    named("bad:pocl").reports(json!({"verdict": "differs"}));
}
