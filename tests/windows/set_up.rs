//! What the other tests rely on works without clreplay: the driver, both loaders, planted faults and Python.

use clreplay_harness::{Lab, windows};

#[test]
fn a_planted_fault_changes_the_result() {
    let lab = Lab::windows();
    let chain = || lab.bare(windows::program("chain")).args("3");
    let good = chain().succeeds();
    good.prints("wave ");
    assert_eq!(chain().fault("log").succeeds().warns("clfault: launch wave").stdout, good.stdout);
    assert_ne!(chain().fault("corrupt kernel=wave nth=3 arg=1 index=7").succeeds().stdout, good.stdout);
}

#[test]
fn an_exit_code_has_all_its_bits() {
    let lab = Lab::windows();
    lab.bare(windows::program("chain")).fault("launch-crash").exits(windows::ACCESS_VIOLATION);
    lab.bare(windows::program("chain")).fault("launch-exit status=65536").exits(65536);
}

#[test]
fn the_old_loader_is_used_only_where_it_is_asked_for() {
    let lab = Lab::windows();
    let program = windows::program("loader_path");
    assert!(!lab.bare(&program).succeeds().prints("loaded ").stdout.contains("old-loader"));
    lab.bare(lab.beside_old_loader(program)).succeeds().prints(r"\old-loader\OpenCL.dll");
}

#[test]
fn an_interrupt_reaches_a_program_that_delay_loads() {
    let lab = Lab::windows();
    let mut running = lab.bare(windows::program_with("loader_path", &["-lOpenCL-delayed"])).arg("wait").spawn();
    running.wait_for("loaded ");
    running.interrupt();
    assert_eq!(running.wait().code, 1000);
}

#[test]
fn python_finds_the_driver() {
    let script = "import cv2, pyopencl; print([platform.name for platform in pyopencl.get_platforms()])";
    Lab::windows().bare(windows::python()).arg("-c").arg(script).succeeds().prints("Intel(R) OpenCL");
}
