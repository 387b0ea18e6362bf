//! The reference counts that an app queries, and its destructor callbacks, are the same as without the capture.

use clreplay_harness::{Driver, Lab, program};

fn assert_as_bare(driver: Driver, case: &str) {
    let (lab, app) = (Lab::new(), program("reference_counts"));
    let capture = |contents| lab.capture_with(&format!("--contents {contents} -o {contents}.cltrace"), &app);
    let runs = [lab.bare(&app), capture("full"), capture("host")].map(|run| run.on(driver).arg(case).spawn());
    let [bare, full, host] = runs.map(|run| run.wait());
    assert!(bare.code == 0 && bare.stdout.lines().count() > 2, "{bare}");
    assert!(full.stdout == bare.stdout, "{bare}\n{full}");
    assert!(host.stdout == bare.stdout, "{bare}\n{host}");
}

/// PoCL counts its own references with the app's, and each buffer keeps the event of its last command.
#[test]
fn counts_are_as_bare_on_a_driver_that_counts_its_own_references() {
    for case in ["plain", "host_pointer", "no_host_access", "sub_device", "asked_twice"] {
        assert_as_bare(Driver::Pocl, case);
    }
}

#[test]
fn counts_are_as_bare_on_a_driver_that_counts_only_the_apps() {
    assert_as_bare(Driver::Intel, "host_pointer");
}

#[test]
fn destructors_run_without_a_further_call() {
    [Driver::Pocl, Driver::Rusticl].into_iter().for_each(|driver| assert_as_bare(driver, "destructors"));
}
