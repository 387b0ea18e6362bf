//! A sample never gives one object the recorded rounding while a related one keeps that of the replay.

use crate::sampled::bisect;
use clreplay_harness::{Driver, Lab, TRACE, json, program};

/// The recorded device rounds a quotient up, as it may, and so finds one more large value.
const IN_TEST: &str = "miscompile from='value / limit' to='nextafter(value / limit, 1e9f)'";
const IN_VALUES: &str = "miscompile from='in[i] / by' to='nextafter(in[i] / by, 1e9f)'";

fn count_fits_list(case: &str, rounding: &str) -> Lab {
    let lab = Lab::new();
    lab.capture_with("--contents sampled", program("related_buffers")).arg(case).fault(rounding).succeeds();
    bisect(&lab).reports(json!({"verdict": "same", "verified_alone": 17, "skipped": []}));
    let faulty = bisect(&lab).fault("corrupt kernel=visit nth=6 arg=2 index=100 plus=1");
    faulty.reports(json!({"verdict": "differs", "differences": [{"count": 1, "first_index": 100}]}));
    lab
}

#[test]
fn a_sample_that_reads_a_count_leaves_it_to_fit_its_list() {
    let lab = count_fits_list("sample_of_count", IN_TEST);
    lab.clreplay(&format!("export {TRACE} -o exported --no-sandbox")).succeeds();
    let run = || lab.bare("make").args("-s -C exported CFLAGS=-O0 run");
    run().succeeds();
    run().fault("corrupt kernel=visit nth=2 arg=2 index=100 plus=1").exits(2).prints("FAILED");
}

#[test]
fn a_sample_that_writes_a_count_leaves_it_to_fit_its_list() {
    count_fits_list("sample_of_counting", IN_TEST);
}

#[test]
fn a_sample_leaves_floats_to_fit_the_count_that_was_made_of_them() {
    let lab = count_fits_list("sample_of_values", IN_VALUES);
    // The reference keeps its own values too, and its new recording must have those.
    let with_reference = || bisect(&lab).args("--reference pthread");
    with_reference().reports(json!({"verdict": "same", "skipped": []}));
    let only_here = "corrupt kernel=visit nth=6 arg=2 index=100 plus=1 platform=rusticl";
    let faulty = with_reference().seeing(&[Driver::Pocl, Driver::Rusticl]).args("--device rusticl").fault(only_here);
    faulty.reports(json!({"verdict": "differs", "call": lab.calls_of("visit")[5]}));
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
