//! PyOpenCL and OpenCV, from their Windows wheels.

use clreplay_harness::{Lab, Run, TRACE, json, repository, windows};

fn with_script(run: Run, name: &str) -> Run {
    run.arg(windows::path(repository().join("tests/windows/programs").join(name))).env("OPENCV_OPENCL_DEVICE", ":CPU:")
}

#[test]
fn pyopencl_with_its_own_loader_and_a_warm_cache_crosses_to_linux() {
    let lab = Lab::windows();
    let python = |run| with_script(run, "pyopencl_sum.py").env("XDG_CACHE_HOME", windows::path(lab.path("cache")));
    python(lab.bare(windows::python())).succeeds().prints("5559680");
    python(lab.capture(windows::python())).succeeds().prints("5559680").warns("program cache of PyOpenCL");
    lab.clreplay("info").arg(TRACE).succeeds().prints(r"pyopencl.libs\opencl-");
    lab.linux().bisect().reports(json!({"verdict": "same"}));
    let differs = json!({"verdict": "differs", "kernel": "square"});
    lab.linux().bisect().fault("miscompile from='* v' to='+ v'").reports(differs);
}

/// OpenCV may abort as it exits, with or without a capture: it releases its objects after Windows has unloaded the driver.
#[test]
fn opencv_with_a_warm_cache_crosses_to_linux() {
    let lab = Lab::windows();
    let cache = windows::path(lab.path("cache"));
    let python = |run| with_script(run, "opencv_blur.py").args("240 320").env("OPENCV_OPENCL_CACHE_DIR", &cache).run();
    let (alone, captured) = (python(lab.bare(windows::python())), python(lab.capture(windows::python())));
    assert_eq!(captured.stdout, alone.prints("True ").stdout);
    captured.warns("program cache of OpenCV");
    assert!(lab.calls_of("clCreateProgramWithBinary").is_empty());
    lab.linux().bisect().reports(json!({"verdict": "same"}));
    assert_eq!(lab.linux().bisect().succeeds().stdout.contains("had failed during its exit"), captured.code != 0);
    lab.linux().clreplay("check").arg(TRACE).succeeds().prints("before `main` returns");
    let differs = json!({"verdict": "differs", "kernel": "RGB2Gray"});
    lab.linux().bisect().fault("corrupt kernel=RGB2Gray arg=3 size=1").reports(differs);
}

/// A picture of 640 by 480 ends where a page does, and the kernel reads 2 bytes past it.
#[test]
fn opencvs_crash_in_gaussian_blur_is_explained_on_linux() {
    let (lab, kernel) = (Lab::windows(), "gaussianBlur5x5_8UC1_cols4");
    with_script(lab.capture(windows::python()), "opencv_blur.py").args("480 640").exits(windows::ACCESS_VIOLATION);
    lab.linux().bisect().reports(json!({"verdict": "crash", "kernel": kernel}));
    lab.linux().clreplay("report -o bug.zip --budget 5").arg(TRACE).run();
    let mut bundle = zip::ZipArchive::new(std::io::Cursor::new(lab.read("bug.zip"))).unwrap();
    let report = std::io::read_to_string(bundle.by_name("report.md").unwrap()).unwrap();
    for words in [kernel, "EXCEPTION_ACCESS_VIOLATION", "reads outside arg 0 `src`"] {
        assert!(report.contains(words), "no {words} in {report}");
    }
}
