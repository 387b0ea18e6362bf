//! A sample may give one object the recorded rounding while a related one keeps that of the replay. That blames no kernel.

use crate::sampled::bisect;
use clreplay_harness::{Lab, json, program};

/// The recorded device rounds a quotient up, as it may, and so finds one more large value.
const IN_TEST: &str = "miscompile from='value / limit' to='nextafter(value / limit, 1e9f)'";
const IN_VALUES: &str = "miscompile from='in[i] / by' to='nextafter(in[i] / by, 1e9f)'";

fn recorded(case: &str, rounding: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("related_buffers")).arg(case).fault(rounding).succeeds();
    lab
}

#[test]
fn a_crash_from_a_count_that_no_longer_fits_its_list_is_no_finding() {
    for (case, rounding) in
        [("sample_of_count", IN_TEST), ("sample_of_counting", IN_TEST), ("sample_of_values", IN_VALUES)]
    {
        let lab = recorded(case, rounding);
        let skipped = json!([{"call": lab.calls_of("visit")[5], "code": "only-with-recorded-rounding"}]);
        bisect(&lab).reports(json!({"verdict": "incomplete", "skipped": skipped}));
        let crashing = bisect(&lab).fault("launch-crash kernel=list_large since=6");
        crashing.reports(json!({"verdict": "crash", "call": lab.calls_of("list_large")[5]}));
    }
}

#[test]
fn a_list_is_restored_to_fit_the_count_that_the_app_read() {
    let lab = recorded("count_on_host", IN_TEST);
    bisect(&lab).reports(json!({"verdict": "same"}));
    let faulty = bisect(&lab).fault("corrupt kernel=visit_each since=2 arg=1 index=100 plus=1");
    faulty.reports(json!({"verdict": "differs", "call": lab.calls_of("visit_each")[1]}));
}

#[test]
fn a_fault_that_piled_up_rounding_would_hide_does_not_pass() {
    let lab =
        recorded("chaotic", "miscompile from='rate * x * (1 - x) / 1.1f' to='nextafter(rate * x * (1 - x) / 1.1f, 9)'");
    bisect(&lab).reports(json!({"verdict": "same"}));
    let faulty = bisect(&lab).fault("corrupt kernel=iterate nth=28 arg=0 index=7 count=30 scale=0.9");
    faulty.reports(json!({"verdict": "incomplete", "skipped": [{"code": "only-with-recorded-rounding"}]}));
}

#[test]
fn bytes_that_nothing_wrote_are_restored_all_the_same() {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("related_buffers"))
        .arg("half_written")
        .fault("dirty byte=17")
        .succeeds();
    let report = bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 5}));
    let read = lab.calls_of("clEnqueueReadBuffer")[0];
    assert!(report["skipped"].as_array().unwrap().iter().all(|note| note["call"] != read), "{report}");
    let found = json!({"verdict": "differs", "noticed_at": lab.calls_of("look")[0]});
    bisect(&lab).fault("corrupt kernel=quantise nth=5 arg=1 index=7").reports(found);
}
