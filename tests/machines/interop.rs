//! Imported memory and semaphores. They are captured under the `interop` layer, and replayed without it.

use clreplay_harness::{Driver, Lab, Run, Value, json, program, repository};

const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

/// One case of a program, captured as `full.cltrace` and `host.cltrace`.
pub struct Captured {
    pub lab: Lab,
    driver: Driver,
}

impl Captured {
    fn new(file: &str, case: &str, driver: Driver) -> Self {
        Self::under("interop", file, case, driver)
    }

    /// Capture must not change what the app prints, and must lack nothing.
    pub fn under(layer: &str, file: &str, case: &str, driver: Driver) -> Self {
        let (lab, app) = (Lab::new(), program(file));
        let recording = |run: Run| {
            let run = run.on(driver).layer(layer).arg(case);
            let needs_no_acquire = ["without_acquire", "used_after_release"].contains(&case);
            if needs_no_acquire { run.env("INTEROP_NEEDS_NO_ACQUIRE", "1") } else { run }
        };
        let bare = recording(lab.bare(&app)).succeeds();
        for contents in ["full", "host"] {
            let options = format!("--contents {contents} -o {contents}.cltrace");
            let captured = recording(lab.capture_with(&options, &app)).succeeds();
            assert_eq!(captured.stdout, bare.stdout, "{captured}");
            lab.clreplay(&format!("info {contents}.cltrace")).reports(json!({"limitations": []}));
        }
        Self { lab, driver }
    }

    /// Outside the sandbox the drivers' caches serve the builds.
    pub fn run(&self, words: &str) -> Run {
        self.lab.clreplay(words).arg("--no-sandbox").on(self.driver)
    }

    pub fn calls(&self, trace: &str, function: &str) -> Vec<Value> {
        let calls = self.lab.clreplay(&format!("dump {trace} --json")).succeeds().json_lines();
        calls.into_iter().filter(|call| call["function"] == function).collect()
    }

    pub fn launches(&self) -> Vec<u64> {
        self.calls("full.cltrace", "clEnqueueNDRangeKernel").iter().map(|it| it["call"].as_u64().unwrap()).collect()
    }

    /// Both traces are `same`, and a miscompile is found in both: in the `full` one at the launch that runs first.
    pub fn replays(&self, first_launch: usize) {
        for command in ["bisect full.cltrace", "replay full.cltrace", "bisect host.cltrace", "replay host.cltrace"] {
            self.run(command).reports(json!({"verdict": "same"}));
        }
        let call = self.launches()[first_launch];
        let finding =
            self.run("bisect full.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs", "call": call}));
        assert!(finding["kernel"].is_string(), "{finding}");
        self.run("replay host.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
    }

    pub fn check(&self, findings: Value) -> Value {
        self.lab.clreplay("check full.cltrace --json").run().holds(json!({"findings": findings})).json()
    }

    /// The C program made from a trace passes, and fails under a miscompile.
    pub fn exports(&self, trace: &str) {
        self.lab.clreplay(&format!("export {trace} -o exported")).succeeds();
        self.lab.bare("make").args("-C exported").succeeds();
        let run = || self.lab.bare("make").args("-s -C exported run");
        run().succeeds();
        assert_ne!(run().fault(MISCOMPILE).run().code, 0);
    }

    /// A trace of these calls alone is `same`, and shows a miscompile.
    pub fn trims(&self, calls: &str) {
        self.lab.clreplay(&format!("trim full.cltrace {calls} -o trimmed.cltrace")).succeeds();
        self.run("bisect trimmed.cltrace").reports(json!({"verdict": "same"}));
        self.run("bisect trimmed.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
        self.lab.clreplay("check trimmed.cltrace --json").succeeds().holds(json!({"findings": []}));
    }
}

macro_rules! cases {
    ($($file:ident { $($case:ident: $driver:ident $first_launch:literal,)* })*) => {$(
        mod $file {
            use super::*;
            $(#[test]
            fn $case() {
                let captured = Captured::new(stringify!($file), stringify!($case), Driver::$driver);
                captured.replays($first_launch);
                captured.check(json!([]));
            })*
        }
    )*};
}

// Each case has its driver, and the position of the launch that runs first.
cases! {
    imports {
        out_of_order: Pocl 0,
        external_views: Pocl 0,
        external_images: Pocl 0,
        nv12_planes: Pocl 0,
        va_surfaces: Intel 0,
        arm_imports: Pocl 0,
        overwritten_in_callback: Pocl 0,
    }
    semaphores {
        signal_first: Pocl 0,
        out_of_order: Pocl 0,
        other_thread: Pocl 1,
        exported: Pocl 0,
        signalled_elsewhere: Pocl 0,
    }
}

#[test]
fn external_buffers_become_plain_ones_everywhere() {
    let captured = Captured::new("imports", "external_buffers", Driver::Pocl);
    captured.replays(0);
    captured.check(json!([]));
    let elsewhere = captured.run("bisect host.cltrace").on(Driver::Rusticl).reports(json!({"verdict": "same"}));
    assert_eq!(elsewhere["adapted"][0]["code"], "plain-for-shared");
    let properties = &captured.calls("host.cltrace", "clCreateBufferWithProperties")[0]["args"]["properties"];
    assert_eq!(properties["CL_MEM_DEVICE_HANDLE_LIST_KHR"], json!(["device2"]));
    assert!(properties["CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR"].is_number(), "{properties}");
    captured.trims(&format!("--call {}", captured.launches()[2]));
    captured.exports("host.cltrace");
}

#[test]
fn memory_that_only_semaphores_hand_over_is_recorded_at_each_launch() {
    let captured = Captured::new("imports", "without_acquire", Driver::Pocl);
    captured.replays(0);
    let notes = captured.check(json!([]))["notes"].as_array().unwrap().clone();
    assert_eq!(notes.iter().filter(|note| note["rule"] == "not-acquired").count(), 2);
    for (frame, launch) in captured.launches().into_iter().enumerate() {
        captured
            .lab
            .clreplay(&format!("extract full.cltrace --call {launch} --arg 0 --before -o {frame}.bin"))
            .succeeds();
        assert_eq!(captured.lab.read(format!("{frame}.bin"))[1], 7 + 13 * frame as u8);
    }
}

#[test]
fn check_finds_memory_that_is_used_after_its_release() {
    let captured = Captured::new("imports", "used_after_release", Driver::Pocl);
    captured.check(json!([{"rule": "not-acquired", "call": captured.launches()[0]}]));
}

#[test]
fn a_kernel_that_reads_a_whole_planar_image_makes_the_trace_incomplete() {
    let lab = Lab::new();
    let capture = lab.capture_with("--contents host", program("imports")).layer("interop");
    capture.arg("nv12_whole").succeeds().warns("a whole NV12 image");
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "incomplete"}));
}

#[test]
fn an_import_function_that_the_app_links_to_is_recorded() {
    let lab = Lab::new();
    let compile = |name| lab.bare("cc").arg(repository().join("tests/programs").join(name));
    compile("arm_library.c").args("-shared -fPIC -o libarm.so -lOpenCL").succeeds();
    compile("imports.c").args("-o app -Wl,--no-as-needed ./libarm.so -lOpenCL").succeeds();
    lab.capture("./app").arg("arm_linked").succeeds();
    assert_eq!(lab.calls_of("clImportMemoryARM").len(), 1);
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    lab.bisect().arg("--no-sandbox").fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "bump"}));
}

#[test]
fn rounding_in_imported_memory_is_measured() {
    let captured = Captured::new("imports", "rounding", Driver::Pocl);
    let elsewhere = || captured.run("replay host.cltrace").on(Driver::Rusticl);
    elsewhere().reports(json!({"verdict": "same"}));
    elsewhere().fault(MISCOMPILE).reports(json!({"verdict": "differs", "kernel": "back"}));
}

#[test]
fn the_file_descriptor_of_a_refused_import_reaches_no_driver() {
    let captured = Captured::new("imports", "refused_import", Driver::Pocl);
    let replayed = captured.run("replay full.cltrace").reports(json!({"verdict": "same"}));
    assert_eq!(replayed["skipped"][0]["code"], "failed-call-not-replayed");
    captured.exports("full.cltrace");
    assert!(!String::from_utf8(captured.lab.read("exported/main.c")).unwrap().contains("987"));
}

#[test]
fn waits_that_were_enqueued_first_follow_their_signals() {
    let captured = Captured::new("semaphores", "wait_first", Driver::Pocl);
    captured.replays(3);
    captured.check(json!([]));
    let elsewhere = captured.run("bisect full.cltrace").on(Driver::Rusticl);
    let elsewhere = elsewhere.reports(json!({"verdict": "same", "skipped": []}));
    assert_eq!(elsewhere["adapted"][0]["code"], "markers-for-semaphore");
    let launches = captured.launches();
    captured.trims(&format!("--calls {}-{}", launches[1], launches[5]));
    captured.exports("host.cltrace");
}

#[test]
fn a_refused_wait_takes_no_signal() {
    let captured = Captured::new("semaphores", "refused_wait", Driver::Pocl);
    captured.check(json!([{"rule": "failed-call"}]));
    captured.run("replay host.cltrace").reports(json!({"verdict": "same"}));
    captured.run("replay host.cltrace").fault(MISCOMPILE).reports(json!({"verdict": "differs"}));
}

#[test]
fn a_signal_without_a_wait_orders_nothing() {
    let captured = Captured::new("semaphores", "no_wait", Driver::Pocl);
    captured.check(json!([{"rule": "unordered-access", "call": captured.launches()[1]}]));
}

#[test]
fn commands_behind_a_semaphore_that_is_never_signalled_do_not_run() {
    let captured = Captured::new("semaphores", "never_signalled", Driver::Pocl);
    captured.replays(1);
    let notes = captured.check(json!([]))["notes"].as_array().unwrap().clone();
    assert!(notes.iter().any(|note| note["rule"] == "never-ran"), "{notes:?}");
}

#[test]
fn a_signal_that_another_api_never_gave_is_told_from_a_later_hang() {
    for (case, function) in [("waits_for_ever", "clEnqueueWaitSemaphoresKHR"), ("sleeps_after_wait", "clFinish")] {
        let lab = Lab::new();
        lab.capture_with("--contents host", program("semaphores")).layer("interop").arg(case).exits(128 + 14);
        lab.bisect().args("--no-sandbox --timeout 2").reports(json!({"verdict": "hang", "function": function}));
    }
}
