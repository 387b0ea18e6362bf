//! Recording stops before the disk is full, and the trace is closed with the reason.

use clreplay_harness::{Lab, Outcome, TRACE, executable, json, program};

/// Runs a script with a disk of this size at `disk`, and `capture APP-STEPS` as a function that writes there, with
/// `$options`. It then prints how `capture` exited, notes what the disk holds, and copies the trace out.
fn on_small_disk(lab: &Lab, size: &str, script: &str) -> Outcome {
    let whole = format!(
        r#"mkdir disk && mount -t tmpfs -o size={size} none disk || exit
        clreplay=$0 app=$1
        capture() {{ "$clreplay" capture $options -o disk/{TRACE} -- "$app" "$@"; }}
        {script}
        echo " exit $?"
        echo "$(stat -f -c '%a * %S' disk) $(stat -c '%b * %B %s' disk/{TRACE})" | tr -d '*' >space
        cp disk/{TRACE} ."#
    );
    lab.bare("unshare").args("-Urm sh -c").arg(whole).arg(executable()).arg(program("long_running")).succeeds()
}

/// The disk's free bytes at the end. The trace must hold no blocks beyond its length.
fn free_bytes(lab: &Lab) -> u64 {
    let text = String::from_utf8(lab.read("space")).unwrap();
    let numbers: Vec<u64> = text.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let [free_blocks, block, held_blocks, held_block, length] = numbers[..] else { panic!("{text}") };
    assert!(held_blocks * held_block < length + block, "{text}");
    free_blocks * block
}

fn is_closed_with_the_reason(lab: &Lab, outcome: &Outcome) {
    outcome.prints("finished exit 2").warns("recording has stopped (the disk is nearly full); the app continues");
    let info = lab.clreplay("info").arg(TRACE).reports(json!({"complete": false, "ended": {"exit": 0}}));
    assert!(info["limitations"].to_string().contains("because the disk was nearly full"), "{info}");
    assert!(lab.read(TRACE).ends_with(b"CLTRINDX"), "the trace has no index");
}

#[test]
fn snapshots_stop_while_a_tenth_of_the_disk_is_free() {
    let lab = Lab::new();
    let outcome = on_small_disk(&lab, "20m", "capture launch:40 say:finished");
    is_closed_with_the_reason(&lab, &outcome);
    assert!((2 << 20..5 << 20).contains(&free_bytes(&lab)), "{}", free_bytes(&lab));
    lab.bisect().arg("--no-sandbox").reports(json!({"verdict": "incomplete"}));
    lab.bisect()
        .arg("--no-sandbox")
        .fault("corrupt kernel=scramble nth=9 arg=0")
        .reports(json!({"verdict": "differs"}));
}

#[test]
fn calls_alone_stop_in_time_too() {
    let lab = Lab::new();
    let outcome = on_small_disk(&lab, "1m", "capture calls:200000 say:finished");
    is_closed_with_the_reason(&lab, &outcome);
    assert!(free_bytes(&lab) >= 100 << 10);
}

#[test]
fn the_trace_is_closed_though_another_program_takes_all_the_rest() {
    let lab = Lab::new();
    let script = "mkfifo said; capture launch:2 say:ready await:go launch:9 say:finished >said &
        exec <said; head -c 5; cat /dev/zero >disk/other; touch go; cat; wait $!";
    let outcome = on_small_disk(&lab, "20m", script);
    is_closed_with_the_reason(&lab, outcome.warns("No space left"));
}

#[test]
fn the_last_launches_need_room_only_for_themselves() {
    let lab = Lab::new();
    on_small_disk(&lab, "20m", "options='--last 2'; capture launch:40 say:finished").prints("finished exit 0");
    let lab = Lab::new();
    let outcome = on_small_disk(&lab, "20m", "options='--last 100'; capture launch:40 say:finished");
    is_closed_with_the_reason(&lab, &outcome);
}

#[test]
fn a_trace_that_fits_is_whole() {
    let lab = Lab::new();
    on_small_disk(&lab, "20m", "capture launch:14 say:finished").prints("finished exit 0");
    lab.clreplay("info").arg(TRACE).reports(json!({"complete": true, "launches": 14}));
    assert!(free_bytes(&lab) > 0);
}

#[test]
fn a_pipe_or_a_device_is_not_limited_by_the_disk_that_names_it() {
    let lab = Lab::new();
    let script = format!("mkfifo disk/{TRACE}; cat disk/{TRACE} >piped & capture launch:4 && wait && rm disk/{TRACE}");
    on_small_disk(&lab, "1m", &format!("{script} && touch disk/{TRACE}")).prints("exit 0");
    lab.clreplay("info piped").reports(json!({"complete": true, "launches": 4}));
    lab.capture_with("-o /dev/null", program("long_running")).arg("launch:4").succeeds();
}
