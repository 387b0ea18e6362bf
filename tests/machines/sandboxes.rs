//! Capture reaches an app in a sandbox, and leaves it as it would have been there.

use clreplay_harness::{Lab, Run, TRACE, Value, executable, json, program};
use std::time::{Duration, Instant};

/// A lab with its own copy of the app and of the list of drivers, since a sandbox may hide the target folder.
pub fn lab_with_app() -> Lab {
    let lab = Lab::new();
    std::fs::copy(program("isolated"), lab.path("app")).unwrap();
    lab.write("vendors/pocl.icd", std::fs::read("/etc/OpenCL/vendors/pocl.icd").unwrap());
    lab
}

/// A command, split at spaces, in which `LAB` stands for the lab's folder. Gives its bare and its captured run.
pub fn runs(lab: &Lab, command: &str) -> [Run; 2] {
    let folder = lab.folder().to_str().unwrap();
    [lab.bare("env"), lab.clreplay("capture -o").arg(TRACE).arg("--")].map(|run| {
        let run = run.env("OCL_ICD_VENDORS", lab.path("vendors/")).env("POCL_CACHE_DIR", lab.path("cache"));
        command.split_whitespace().fold(run, |run, word| run.arg(word.replace("LAB", folder)))
    })
}

/// Checks that the app does the same with and without a capture, and that the trace is whole. Gives its `info`.
#[track_caller]
pub fn is_whole(lab: &Lab, [bare, captured]: [Run; 2]) -> Value {
    let (bare, captured) = (bare.run(), captured.run());
    // Without `/proc`, PoCL warns when it is asked for its device's vendor.
    let is_added = |line: &&str| line.starts_with("clreplay: wrote") || line.contains("clGetDeviceInfo.c");
    let app_errors: Vec<_> = captured.stderr.lines().filter(|line| !is_added(line)).collect();
    assert_eq!((captured.code, &captured.stdout), (bare.code, &bare.stdout), "{captured}");
    assert_eq!(app_errors, bare.stderr.lines().collect::<Vec<_>>(), "{captured}");
    bare.prints("output");
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true, "limitations": []}))
}

pub fn same_unless_miscompiled(lab: &Lab) {
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    lab.bisect().arg("--no-sandbox").fault("miscompile from='+ 1' to='+ 2'").reports(json!({"verdict": "differs"}));
}

const HOST: &str = "--ro-bind / / --dev /dev --tmpfs /tmp --bind LAB LAB";
/// No more than the app needs: no `/proc`, no `/tmp` but the lab, and no variables but the driver's.
const BARE_ROOT: &str = "--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --ro-bind /etc /etc \
    --ro-bind /sys /sys --dev /dev --bind LAB LAB --remount-ro / --clearenv --setenv PATH /usr/bin \
    --setenv OCL_ICD_VENDORS LAB/vendors/ --setenv POCL_CACHE_DIR LAB/cache";

#[test]
fn bubblewrap_is_entered_whatever_it_hides() {
    let lab = lab_with_app();
    for options in [
        "--ro-bind / / --bind LAB LAB --dev /dev --proc /proc",
        &format!("{HOST} --proc /proc --new-session --die-with-parent --setenv GREETING hello"),
        &format!("{HOST} --proc /proc --uid 1234 --unsetenv LD_PRELOAD --unsetenv OPENCL_LAYERS --remount-ro /dev"),
        BARE_ROOT,
    ] {
        is_whole(&lab, runs(&lab, &format!("bwrap --unshare-all {options} ./app plain")));
    }
    same_unless_miscompiled(&lab);
}

#[test]
fn bubblewrap_is_entered_behind_a_script_and_with_options_from_a_file_or_a_pipe() {
    let lab = lab_with_app();
    let options = BARE_ROOT.split_whitespace().map(|word| word.replace("LAB", lab.folder().to_str().unwrap()) + "\0");
    lab.write("options", options.collect::<String>());
    lab.write("more", "--setenv\0GREETING\0two words\0");
    lab.write("file.sh", "bwrap --unshare-all --args 3 --args 4 -- ./app plain 3<options 4<more; exit");
    lab.write("pipe.sh", "cat options | env -i bwrap --args 3 --unshare-all ./app plain 3<&0 </dev/null");
    is_whole(&lab, runs(&lab, "sh file.sh"));
    is_whole(&lab, runs(&lab, "sh pipe.sh"));
    is_whole(&lab, runs(&lab, &format!("bwrap --unshare-all {HOST} --proc /proc sh file.sh")));
}

#[test]
fn namespaces_of_every_kind_are_crossed() {
    let lab = lab_with_app();
    for namespaces in ["-Uri", "-Urn", "-Urpf --mount-proc", "-Urpf", "-UrTf --monotonic 90000"] {
        is_whole(&lab, runs(&lab, &format!("unshare {namespaces} ./app plain")));
    }
    let trace = clreplay_format::Trace::open(&lab.path(TRACE)).unwrap();
    let times: Vec<_> = trace.calls(clreplay_format::CallIndex(0)).filter_map(|call| call.unwrap().time).collect();
    let end = trace.summary().end.unwrap().time;
    assert!(!times.is_empty() && times.iter().all(|time| (1..=end.0).contains(&time.0)), "{times:?} {end:?}");
}

fn processes(lab: &Lab) -> Vec<(Vec<String>, Option<clreplay_format::Ending>)> {
    let trace = clreplay_format::Trace::open(&lab.path(TRACE)).unwrap();
    let described = |it: &clreplay_format::ProcessSummary| {
        (it.process.command.iter().map(ToString::to_string).collect(), it.end.as_ref().and_then(|end| end.ending))
    };
    trace.summary().processes.iter().map(described).collect()
}

#[test]
fn processes_with_one_number_in_two_namespaces_are_told_apart() {
    let lab = lab_with_app();
    let sandbox = format!("bwrap --unshare-all {}", HOST.replace("LAB", "\"$PWD\""));
    lab.write("both.sh", format!("{sandbox} ./app pauses >ready &\nuntil [ -s ready ]; do sleep 0.01; done\n{sandbox} ./app is_killed\nkill -0 $! && touch go; wait"));
    let [_, captured] = runs(&lab, "sh both.sh");
    captured.succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 1, "complete": true}));
    let found = processes(&lab);
    assert_eq!(found.iter().map(|it| it.0.join(" ")).collect::<Vec<_>>(), ["./app pauses", "./app is_killed"]);
    assert_eq!(found[0].1, Some(clreplay_format::Ending::Exit(0)));
    // Only Linux 6.15 and later tell how a process ended that its own parent has collected.
    assert!(matches!(found[1].1, None | Some(clreplay_format::Ending::Signal(libc::SIGKILL))));
}

#[test]
fn included_files_are_those_that_the_app_sees() {
    let lab = lab_with_app();
    let kernel = "kernel void bump(global int *src, global int *dst) { int i = get_global_id(0); dst[i] = FACTOR * src[i] + 1; }";
    lab.write("inner/real.h", "#define FACTOR 3\n");
    lab.write("inner/kernel.h", kernel);
    lab.write("kernel.h", "#error This one is covered in the sandbox.\n");
    std::os::unix::fs::symlink("/mnt/real.h", lab.path("inner/factor.h")).unwrap();
    let mounts = "--ro-bind LAB/inner /mnt --ro-bind LAB/inner/kernel.h LAB/kernel.h";
    is_whole(&lab, runs(&lab, &format!("bwrap --unshare-all {HOST} {mounts} ./app includes")));
    same_unless_miscompiled(&lab);
}

#[test]
fn an_app_that_locks_itself_in_keeps_its_new_threads_and_children() {
    let lab = lab_with_app();
    is_whole(&lab, runs(&lab, "unshare -Urnpf ./app changes_root"));
    let found = processes(&lab);
    assert!(found.len() == 2 && found[0].0 == found[1].0, "{found:?}");
}

#[test]
fn an_app_that_locks_itself_in_before_its_first_call_is_recorded() {
    let lab = lab_with_app();
    let [_, captured] = runs(&lab, "./app locks_itself_in_first");
    captured.succeeds();
    lab.clreplay("info").arg(TRACE).reports(json!({"calls": 1, "complete": true}));
}

#[test]
fn bubblewrap_is_entered_under_the_name_that_steam_gives_it() {
    let lab = lab_with_app();
    std::os::unix::fs::symlink("/usr/bin/bwrap", lab.path("srt-bwrap")).unwrap();
    is_whole(&lab, runs(&lab, &format!("env ./srt-bwrap --unshare-all {BARE_ROOT} ./app plain")));
}

#[test]
fn of_two_captures_the_inner_one_enters_a_sandbox_and_the_outer_one_is_incomplete() {
    let lab = lab_with_app();
    std::os::unix::fs::symlink(executable(), lab.path("clreplay")).unwrap();
    let [_, captured] = runs(&lab, &format!("./clreplay capture -o inner.cltrace bwrap {BARE_ROOT} ./app plain"));
    captured.succeeds().warns("under a second capture");
    lab.clreplay("info inner.cltrace").reports(json!({"launches": 1, "complete": true}));
    lab.clreplay("info").arg(TRACE).reports(json!({"complete": false}));
}

/// Only root can change its user. For anyone else these tests check that the change fails as it does without a capture.
fn is_root() -> bool {
    // SAFETY: the call takes nothing.
    unsafe { libc::geteuid() == 0 }
}

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

#[test]
fn the_app_may_change_its_user() {
    let lab = lab_with_app();
    lab.write("cache/made", "");
    for command in ["./app changes_user_later", "./app changes_user_first", &format!("{AS_NOBODY} ./app plain")] {
        lab.bare("chmod").args("-R a+rwX .").succeeds();
        let [bare, captured] = runs(&lab, command);
        if is_root() {
            is_whole(&lab, [bare, captured]);
        } else {
            captured.exits(bare.run().code);
        }
    }
}

#[test]
fn a_process_outside_the_command_needs_the_same_user() {
    let lab = lab_with_app();
    lab.bare("chmod").args("-R a+rwX .").succeeds();
    let script = r#"echo "$LD_PRELOAD ready"; until [ -e go ]; do sleep 0.01; done"#;
    let users = [("", 1)].into_iter().chain(is_root().then_some((AS_NOBODY, 0)));
    for (user, calls) in users {
        _ = std::fs::remove_file(lab.path("go"));
        let mut running = lab.capture("sh").arg("-c").arg(script).spawn();
        let shim = running.wait_for("ready").replace(" ready\n", "");
        let [outsider, _] = runs(&lab, &format!("{user} env LD_PRELOAD={shim} ./app asks"));
        outsider.succeeds();
        lab.write("go", "");
        running.wait();
        lab.clreplay("info").arg(TRACE).reports(json!({"calls": calls, "complete": calls == 1}));
    }
}

#[test]
fn an_app_in_a_sandbox_outlives_a_killed_recorder_which_leaves_no_library_behind() {
    let lab = lab_with_app();
    lab.write("run.sh", r#"echo "${LD_PRELOAD%%/\$*}" >folder; exec "$@""#);
    let [_, captured] = runs(&lab, &format!("sh run.sh bwrap --unshare-all {HOST} ./app pauses"));
    let mut running = captured.spawn();
    running.wait_for("ready");
    let folder = std::path::PathBuf::from(String::from_utf8(lab.read("folder")).unwrap().trim());
    assert!(folder.join("clreplay-shim.so").exists());
    // SAFETY: the process is a child that has not been waited for.
    unsafe { libc::kill(running.id().cast_signed(), libc::SIGKILL) };
    running.wait();
    lab.write("go", "");
    let deadline = Instant::now() + Duration::from_secs(60);
    while !lab.path("finished").exists() || folder.exists() {
        assert!(Instant::now() < deadline, "the app hangs, or {folder:?} stays");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn the_recorder_does_without_temporary_folders_that_are_full_or_forbid_execution() {
    let lab = lab_with_app();
    // The lab stays at hand as the working directory.
    let capture = |mounts: &str, app: &str| {
        let script = format!(
            "cp \"$0\" clreplay && {mounts} && ./clreplay capture -o {TRACE} {app} && find /tmp /var/tmp -mindepth 1"
        );
        let run = lab.bare("unshare").args("-Urm sh -c").arg(script).arg(executable());
        assert_eq!(run.env("OCL_ICD_VENDORS", "vendors/").env("POCL_CACHE_DIR", "/dev/shm").succeeds().stdout, "");
        lab.clreplay("info").arg(TRACE).reports(json!({"calls": 1, "complete": true}));
    };
    let noexec = "mount -t tmpfs -o noexec none /tmp";
    capture(&format!("{noexec} && mount -t tmpfs none /var/tmp"), "unshare -Uin ./app asks");
    capture(
        &format!("{noexec} && mount -t tmpfs -o size=4k none /var/tmp && mount -t tmpfs -o noexec none /dev/shm"),
        "./app asks",
    );
}

#[test]
fn ffmpeg_is_captured_whole_inside_bubblewrap() {
    const FFMPEG: &str = "ffmpeg -nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl \
        -f lavfi -i testsrc2=s=320x240:r=10:d=1 -vf \
        format=yuv420p,hwupload,avgblur_opencl=2,unsharp_opencl,sobel_opencl,transpose_opencl,hwdownload,format=yuv420p \
        -f md5 -";
    let lab = Lab::new();
    let sandbox = "--unshare-all --dev-bind / / --proc /proc --tmpfs /run";
    let bare = lab.bare("bwrap").args(sandbox).args(FFMPEG).succeeds();
    assert_eq!(lab.capture("bwrap").args(sandbox).args(FFMPEG).succeeds().stdout, bare.prints("MD5=").stdout);
    lab.clreplay("info").arg(TRACE).reports(json!({"launches": 150, "complete": true, "limitations": []}));
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "same"}));
    let faulty = lab.bisect().arg("--no-sandbox").fault("corrupt kernel=sobel_global nth=2 arg=0 index=7");
    faulty.reports(json!({"verdict": "differs", "kernel": "sobel_global"}));
}
