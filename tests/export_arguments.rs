//! An exported program finds its device by name, and translates the pointers inside a kernel's arguments.

use clreplay_harness::{Driver, Lab, Run, json, program, sample};

fn check_pointers(case: &str, on_driver: impl Fn(Run) -> Run) {
    let lab = Lab::new();
    for contents in ["full", "host"] {
        let capture = lab.capture_with(&format!("--contents {contents}"), program("pointer_arguments"));
        on_driver(capture).arg(case).succeeds();
        on_driver(lab.clreplay("export app.cltrace -o c --exact")).succeeds();
        let make = || on_driver(lab.bare("make").args("-C c run").arg("CFLAGS=-std=c99 -Wall -Wextra -Werror"));
        make().succeeds().prints("passed");
        make().fault("miscompile from='+ 1' to='+ 2'").exits(2).prints("128 of");
    }
}

#[test]
fn svm_pointers_inside_arguments_are_translated() {
    check_pointers("svm", |run| run);
}

#[test]
fn usm_pointers_inside_arguments_are_translated() {
    check_pointers("usm", |run| run.on(Driver::Intel));
}

#[test]
fn a_platforms_name_goes_before_a_devices() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.clreplay("export app.cltrace -o c --rtol 1e-5").succeeds();
    let both = |run: Run| {
        let name = "A processor by the makers of rusticl and of Portable Computing Language";
        run.seeing(&[Driver::Pocl, Driver::Rusticl]).layer("cpu_name").env("DEVICE_NAME", name)
    };
    for (wanted, platform) in [("rust", "rusticl"), ("portable", "Portable Computing Language")] {
        let make = lab.bare("make").args("-C c run").arg(format!("DEVICE={wanted}"));
        both(make).succeeds().prints(&format!("({platform}, driver"));
        let bisect = lab.clreplay("bisect app.cltrace --no-sandbox --device").arg(wanted);
        both(bisect).reports(json!({"device": {"platform": platform}}));
    }
}
