//! `devices` and `doctor` find the drivers that Khronos' loader would, and say what is wrong with the others.

use crate::replay::with_chain;
use clreplay_harness::{Lab, Value, json, windows};

fn driver() -> String {
    windows::path(windows::tools().join("driver").join("intelocl64.dll"))
}

fn problems(listed: &Value) -> Vec<[&str; 2]> {
    let problems = listed.as_array().unwrap().iter().filter_map(|it| it.get("problem"));
    problems.map(|it| ["subject", "code"].map(|field| it[field].as_str().unwrap())).collect()
}

#[test]
fn doctor_finds_a_sound_machine_sound() {
    let outcome = Lab::windows().clreplay("doctor --timeout 120").succeeds();
    outcome.prints("run ok, capture ok, replay ok").prints(r"in HKLM\SOFTWARE\Khronos\OpenCL\Vendors: 1 device");
    outcome.prints("restricted token").prints("Khronos OpenCL ICD Loader");
}

#[test]
fn a_broken_driver_is_named_and_spares_the_others() {
    let lab = with_chain();
    let mut needy = lab.read(windows::dll("crashing_driver"));
    let import = needy.windows(10).position(|name| name == b"OpenCL.dll").unwrap();
    needy[import..][..6].copy_from_slice(b"absent");
    let libraries = [
        (windows::dll("crashing_driver"), "driver-start-failed"),
        (lab.path("missing.dll"), "library-missing"),
        (lab.write("text.dll", "text"), "library-invalid"),
        (windows::program_32_bit("parent_killer"), "library-32-bit"),
        (lab.write("a b 驱动/needy.dll", needy), "dependency-missing"),
        (windows::layer("fault"), "not-an-icd"),
    ];
    let listed = libraries.each_ref().map(|(library, _)| windows::path(library)).join(";");
    let devices = lab.clreplay("devices --json --all").env("OCL_ICD_FILENAMES", &listed).succeeds();
    devices.warns("EXCEPTION_ACCESS_VIOLATION").warns("needs absent.dll").warns("add that folder to PATH");
    assert_eq!(Vec::from_iter(problems(&devices.json()).iter().map(|it| it[1])), libraries.map(|it| it.1));
    lab.bisect().args("--device intel").env("OCL_ICD_FILENAMES", &listed).reports(json!({"verdict": "same"}));
    lab.bisect().args("--device nvidia").exits(2).warns("no device matches");
}

/// Windows itself would not take another `cfgmgr32.dll`.
#[test]
fn drivers_are_found_through_display_adapters_under_wine() {
    let lab = Lab::windows();
    lab.write("cfgmgr32.dll", lab.read(windows::dll("cfgmgr32")));
    let executable = lab.write("clreplay.exe", lab.read(windows::executable()));
    let devices = |[adapter, component, vendor]: [&str; 3]| {
        let run = lab.bare(&executable).args("devices --json --all").env("WINEDLLOVERRIDES", "cfgmgr32=n");
        run.env("ADAPTER_DRIVER", adapter).env("COMPONENT_DRIVER", component).env("VENDOR_DRIVER", vendor).run()
    };
    let listed = devices([r"C:\a.dll", &driver(), r"C:\b.dll"]).json();
    assert_eq!(listed[0]["index"], 0, "{listed:#}");
    let vendor = r"C:\b.dll in HKLM\SOFTWARE\Khronos\OpenCL\Vendors";
    assert_eq!(
        problems(&listed)[..2],
        [["OpenCLDriverName of device 1", "library-missing"], [vendor, "library-missing"]]
    );
    assert_eq!(Vec::from_iter(problems(&listed)[2..].iter().map(|it| it[1])), ["driver-disabled"; 2]);

    let none = devices([r"C:\a.dll", r"C:\c.dll", r"c:\A.DLL"]);
    assert_eq!(none.warns("Intel's CPU Runtime").code, 2);
    let subjects = Vec::from_iter(problems(&none.json()).iter().map(|it| it[0].to_owned()));
    assert_eq!((&subjects[..2], subjects.len()), (&[1, 5].map(|it| format!("OpenCLDriverName of device {it}"))[..], 4));
}

#[test]
fn a_replay_needs_no_loader_under_wine() {
    let lab = with_chain();
    lab.bare(windows::program("chain")).env("WINEDLLOVERRIDES", "opencl=").exits(0xC000_0135_u32.cast_signed());
    lab.bisect().env("WINEDLLOVERRIDES", "opencl=").reports(json!({"verdict": "same"}));
    lab.clreplay("doctor").env("WINEDLLOVERRIDES", "opencl=").exits(1).prints("OpenCL.dll cannot be loaded");
}

#[test]
fn a_drivers_folder_joins_the_matrix_and_is_profiled() {
    let lab = with_chain();
    let folder = windows::path(windows::tools().join("driver"));
    let matrix = || lab.clreplay("matrix app.cltrace --json --device intel --driver").arg(&folder);
    let devices =
        |verdict| json!([{"driver_path": null, "verdict": verdict}, {"driver_path": folder, "verdict": verdict}]);
    matrix().succeeds().holds(json!({"devices": devices("same")}));
    matrix().fault("corrupt kernel=total arg=1").exits(1).holds(json!({"devices": devices("differs"), "outliers": []}));
    let profiled = lab.clreplay("profile app.cltrace --json --budget 0.1 --driver").arg(&folder).succeeds().json();
    assert!(profiled["kernels"][0]["seconds"].as_f64().is_some_and(|seconds| seconds > 0.0), "{profiled}");
}
