//! A `full` capture records what each launch printed, and leaves the app's standard output as it is.

#[allow(dead_code, reason = "these tests only take traces apart")]
mod forge;

use clreplay_format::{Action, Call, CallIndex, Trace};
use clreplay_harness::{Driver, Lab, Run, TRACE, executable, json, layer, program, repository};

fn launches(path: &std::path::Path) -> Vec<Call> {
    let is_launch = |call: &Call| call.is_launch() || call.function.action == Action::RunCommands;
    Trace::open(path).unwrap().calls(CallIndex(0)).map(Result::unwrap).filter(is_launch).collect()
}

/// What each launch of a trace printed.
fn printed(lab: &Lab, trace: &str) -> Vec<Option<String>> {
    launches(&lab.path(trace)).iter().map(|call| call.printed().map(|text| text.lossy().into())).collect()
}

/// The output of the kernel `say`.
fn said(round: usize, count: usize) -> Option<String> {
    Some((0..count).map(|line| format!("say {round} {line}\n")).collect())
}

/// Captures a case, which must print and end as it does bare.
#[track_caller]
fn capture(case: &str, set_up: impl Fn(Run) -> Run) -> Lab {
    let lab = Lab::new();
    let bare = set_up(lab.bare(program("printing")).arg(case)).run();
    let captured = set_up(lab.capture(program("printing")).arg(case)).exits(bare.code);
    assert!(captured.stdout == bare.stdout, "{bare}\n{captured}");
    lab
}

#[test]
fn each_launch_gets_its_own_output() {
    for driver in [Driver::Pocl, Driver::Rusticl] {
        let lab = capture("buffered", |run| run.on(driver));
        assert_eq!(printed(&lab, TRACE), [said(1, 2), said(2, 0), said(3, 12), None], "{driver:?}");
        let lab = capture("back_to_back", |run| run.on(driver));
        assert_eq!(printed(&lab, TRACE), [said(0, 1), said(1, 1), said(2, 1)], "{driver:?}");
    }
}

/// It prints the values with `printf` and the rest to `std::cout`, so a copy would be incomplete.
#[test]
fn oclgrinds_output_is_not_recorded() {
    assert_eq!(printed(&capture("buffered", |run| run.on(Driver::Oclgrind)), TRACE), [None, None, None, None]);
}

#[test]
fn a_pipe_and_a_terminal_get_the_same_bytes() {
    let (lab, app) = (Lab::new(), format!("'{}' buffered", program("printing").display()));
    let captured = format!("'{}' capture -o {TRACE} -- {app} 2>/dev/null", executable().display());
    for driver in [Driver::Pocl, Driver::Rusticl] {
        for (shell, is_terminal) in [(r#"eval "$0" | cat"#, 0), (r#"script -qec "$0" /dev/null"#, 1)] {
            let run = |command| lab.bare("sh").arg("-c").arg(shell).arg(command).on(driver).succeeds();
            assert_eq!(run(&captured).prints(&format!("terminal: {is_terminal}")).stdout, run(&app).stdout);
            assert_eq!(printed(&lab, TRACE), [said(1, 2), said(2, 0), said(3, 12), None]);
        }
    }
}

#[test]
fn the_text_of_the_apps_other_threads_is_neither_recorded_nor_lost() {
    for driver in [Driver::Pocl, Driver::Rusticl] {
        let lab = Lab::new();
        let captured = lab.capture(program("printing")).arg("other_thread_prints").on(driver).succeeds();
        assert_eq!(printed(&lab, TRACE), Vec::from_iter((0..20).map(|round| said(round, 1))));
        assert!(captured.stderr.starts_with(&format!("{}clreplay", captured.stdout.matches("app ").count())));
    }
}

#[test]
fn launches_that_are_unfinished_together_never_get_each_others_output() {
    let lab = capture("user_event", |run| run);
    assert_eq!(printed(&lab, TRACE), [said(1, 1), None, None, said(4, 1)]);

    lab.capture(program("printing")).arg("two_threads_launch").succeeds();
    let dumped = lab.clreplay("dump --json --kernel say").arg(TRACE).succeeds().json_lines();
    let rounds = dumped.iter().map(|call| call["kernel_args"]["round"].as_u64().unwrap() as usize);
    let all = printed(&lab, TRACE);
    assert_eq!((all.len(), rounds.len()), (61, 61));
    // The threads race, so which of their launches overlap differs from run to run.
    assert!(all.iter().zip(rounds).all(|(text, round)| text.is_none() || *text == said(round, 1)), "{all:?}");
    assert_eq!(all[60], said(200, 1));
}

#[test]
fn the_apps_death_loses_nothing() {
    for driver in [Driver::Pocl, Driver::Rusticl] {
        assert_eq!(printed(&capture("killed", |run| run.on(driver)), TRACE), [said(1, 1), said(2, 1)]);
        let lab = capture("killed", |run| run.on(driver).fault("launch-crash kernel=say nth=2"));
        assert_eq!(printed(&lab, TRACE), [said(1, 1), None]);
    }
}

#[test]
fn nothing_is_recorded_while_standard_output_is_closed() {
    assert_eq!(printed(&capture("closed", |run| run), TRACE), [said(1, 1), None]);
}

#[test]
fn output_past_the_limit_is_printed_but_not_recorded() {
    assert_eq!(printed(&capture("too_much", |run| run), TRACE), [None, said(2, 1)]);
}

#[test]
fn printf_is_found_through_includes_links_binaries_and_clones() {
    assert_eq!(printed(&capture("indirect", |run| run), TRACE), [said(1, 1), said(2, 1)]);
}

#[test]
fn a_command_buffer_gets_the_output_of_its_kernels() {
    assert_eq!(printed(&capture("command_buffer", |run| run), TRACE), [said(1, 1)]);
}

#[test]
fn an_untested_driver_is_believed_only_once_it_has_printed_in_time() {
    let folder = Lab::new();
    let driver = folder.write("libnvidia-opencl.so.1", std::fs::read(layer("printer")).unwrap());
    let text = "printf 2 0.5 a 3 4 5 6\nfprintf 1 2 3 4 1 2 3 4 5 6 7 8 5 9 b\nvfprintf 7 1.5 c\n\
                puts\nfwrite\nwrite\nwritev\n";
    let lab = capture("silent", |run| run.env("OPENCL_LAYERS", &driver));
    assert_eq!(printed(&lab, TRACE), [None, Some(text.into()), said(2, 0)]);
    let lab = capture("silent", |run| run.env("OPENCL_LAYERS", &driver).env("PRINT_LATE", "1"));
    assert_eq!(printed(&lab, TRACE), [None, None, None]);
    // Under its own name it is no driver's library, so its text counts as the app's.
    assert_eq!(printed(&capture("silent", |run| run.layer("printer")), TRACE), [None, None, None]);
}

#[test]
fn silence_is_believed_at_once_only_from_a_tested_version() {
    assert_eq!(printed(&capture("silent", |run| run), TRACE), [said(0, 0), said(1, 0), said(2, 0)]);
    let lab = capture("silent", |run| run.layer("printer").env("PRINT_VERSION", "99.0"));
    assert_eq!(printed(&lab, TRACE), [None, None, None]);
}

/// The layer also aborts if the kernel's library stays loaded once it is closed.
#[test]
fn a_kernels_own_library_is_recorded_whenever_pocl_loads_it() {
    let folder = Lab::new();
    let driver = folder.write("libpocl.so.5", std::fs::read(layer("printer")).unwrap());
    let source = repository().join("tests/layers/printer/kernel/say.c");
    folder.bare("cc").args("-shared -fPIC -o say.so").arg(source).succeeds();
    let set_up = |run: Run| run.env("OPENCL_LAYERS", &driver).env("PRINT_KERNEL", folder.path("say.so"));
    for lab in [capture("silent", set_up), capture("silent", |run| set_up(run).env("LOAD_EARLY", "1"))] {
        assert_eq!(printed(&lab, TRACE), vec![Some("kernel\n".to_owned()); 3]);
    }
}

#[test]
fn dump_shows_the_output_escaped() {
    let lab = capture("buffered", |run| run);
    let dump = |options| lab.clreplay("dump").arg(TRACE).args(options).succeeds();
    let short = dump("");
    short.prints("printed:\n         | say 1 0\n         | say 1 1\n").prints("… and 2 more lines");
    assert!(!short.stdout.contains("printed nothing") && !short.stdout.contains("say 3 11"));
    dump("--verbose").prints("printed nothing").prints("| say 3 11");
    let facts = dump("--json --kernel say").json_lines()[0]["facts"].clone();
    assert!(facts.as_array().unwrap().contains(&json!({"fact": "printed", "text": "say 1 0\nsay 1 1\n"})));

    lab.capture(program("printing")).arg("back_to_back").fault(r"miscompile from='say %d' to='\033[2J%d'").succeeds();
    assert!(!dump("").prints("[2J0 0").stdout.contains('\x1b'));
}

fn trim(lab: &Lab, launch: usize, fault: &str) -> Vec<Option<String>> {
    let run =
        lab.clreplay(&format!("trim {TRACE} --call {} -o cut --no-sandbox", launches(&lab.path(TRACE))[launch].index));
    if fault.is_empty() { run } else { run.fault(fault) }.succeeds();
    printed(lab, "cut")
}

#[test]
fn trim_keeps_the_output() {
    let lab = capture("buffered", |run| run);
    assert_eq!([trim(&lab, 0, ""), trim(&lab, 1, "")], [[said(1, 2)], [said(2, 0)]]);
}

#[test]
fn a_host_trace_has_no_output_until_it_is_recorded_again() {
    let lab = Lab::new();
    lab.capture_with("--contents host", program("printing")).arg("buffered").succeeds();
    assert_eq!(printed(&lab, TRACE), [None, None, None, None]);
    assert_eq!([trim(&lab, 0, ""), trim(&lab, 1, ""), trim(&lab, 3, "")], [[said(1, 2)], [said(2, 0)], [None]]);
    assert_eq!(trim(&lab, 0, "miscompile from='round, i)' to='round + 6, i)'"), [said(7, 2)]);
}

/// The record is optional, so that a release which does not know it still opens the trace.
#[test]
fn the_fact_keeps_its_bytes() {
    const PRINTED: u8 = 14;
    let (lab, old) = (capture("buffered", |run| run), repository().join("tests/compatibility/printed.cltrace"));
    for path in [lab.path(TRACE), old] {
        let records = forge::take_apart(&std::fs::read(&path).unwrap()).into_iter().flat_map(|frame| frame.records);
        let facts: Vec<_> = records.filter(|it| it.tag >> 3 == 5 && it.payload[0] == PRINTED).collect();
        assert!(facts.len() == 3 && facts.iter().all(|fact| fact.tag & forge::OPTIONAL != 0));
        assert_eq!((&facts[0].payload[1..], &facts[1].payload[1..]), (&b"\x10say 1 0\nsay 1 1\n"[..], &[0][..]));
    }
    let before_the_fact = launches(&repository().join("tests/compatibility/chain.cltrace"));
    assert!(!before_the_fact.is_empty() && before_the_fact.iter().all(|call| call.printed().is_none()));
}
