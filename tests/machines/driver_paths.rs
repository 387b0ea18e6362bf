//! `--driver` runs the driver that it names, with its own libraries, and never an installed one in its place.

use crate::fake_install::{POCL, library, text_macro, versioned};
use clreplay_harness::{Driver, Lab, Run, json, repository, sample};

/// The versions of the devices that a path gives.
fn versions_at(lab: &Lab, path: &str) -> Vec<String> {
    let listed = lab.clreplay("devices --json --driver").arg(path).succeeds();
    assert_eq!(listed.stderr, "", "{path}");
    let devices = listed.json();
    let given = devices.as_array().unwrap().iter().take_while(|device| device["driver_path"] == path);
    given.map(|device| device["driver"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_unpacked_package_gets_its_own_libraries_and_data_in_the_sandbox() {
    let lab = Lab::new();
    let root = "unpacked déb";
    lab.write(format!("{root}/usr/share/vendor/data"), "");
    let needed = format!("{root}/usr/local/lib/libcompiler_fake.so.2");
    library(&lab, &needed, &["-DWORKS=compiler", &text_macro("DATA", "../../share/vendor/data")]);
    library(&lab, &format!("{root}/usr/lib/libopened_fake.so"), &["-DWORKS=opened"]);
    // The file names a place at which another version is installed.
    let installed = versioned(&lab, "system/vendor/libdriver.so", "1.0", false, &[]);
    lab.write(format!("{root}/etc/OpenCL/vendors/vendor.icd"), format!("\u{FEFF}{}\r\n", installed.display()));
    let flags = ["-DNEEDS=compiler", &needed, &text_macro("OPENS", "libopened_fake.so")];
    versioned(&lab, &format!("{root}/usr/lib/vendor/libdriver.so"), "2.0", false, &flags);
    for path in ["", "/etc/OpenCL/vendors", "/etc/OpenCL/vendors/vendor.icd"] {
        assert_eq!(versions_at(&lab, &format!("{root}{path}")), ["2.0"]);
    }

    std::fs::remove_dir_all(lab.path(root).join("usr/lib/vendor")).unwrap();
    lab.clreplay("devices --driver").arg(root).succeeds().warns("holds no library of the name in it");
}

#[test]
fn a_build_folder_a_library_and_a_folder_of_icd_files_each_give_their_drivers() {
    let lab = Lab::new();
    lab.write("build/driver.icd", format!("{POCL}.1\n"));
    versioned(&lab, &format!("build/src/targets/{POCL}.1"), "3.0-dev", false, &[]);
    library(&lab, "plain/lib/libother.so", &[]);
    let old = versioned(&lab, "plain/lib/libdriver.so.1", "1.0", false, &[]);
    std::os::unix::fs::symlink(&old, lab.path("plain/lib/libdriver.so")).unwrap();
    lab.write("icds/a.icd", format!("{}\n", old.display()));
    lab.write("icds/b.icd", format!("../build/src/targets/{POCL}.1\n"));
    assert_eq!(versions_at(&lab, "build"), ["3.0-dev"]);
    assert_eq!(versions_at(&lab, "plain"), ["1.0"]);
    assert_eq!(versions_at(&lab, "plain/lib/libdriver.so"), ["1.0"]);
    assert_eq!(versions_at(&lab, "icds"), ["1.0", "3.0-dev"]);
    assert_eq!(versions_at(&lab, "icds/b.icd"), ["3.0-dev"]);
}

#[test]
fn two_builds_of_one_version_are_two_devices_that_their_paths_name() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    versioned(&lab, "good/libdriver.so", "2.0", false, &[]);
    versioned(&lab, "bad/libdriver.so", "2.0", true, &[]);
    let bisect = |flags| lab.bisect().args(flags);
    bisect("--driver good").reports(json!({"verdict": "same", "device": {"driver": "2.0"}, "stand_in": null}));
    bisect("--driver bad").exits(1).prints("next: clreplay explain app.cltrace --call").prints(" --driver bad");
    bisect("--driver good --driver bad --device bad").reports(json!({"verdict": "differs", "kernel": "saxpy"}));
    bisect("--driver bad --driver good --device good").reports(json!({"verdict": "same"}));
    // The name fits the installed driver too, and a reference is another device where it can be.
    bisect("--driver bad --device pocl --reference pocl").reports(json!({"verdict": "differs"}));
    bisect("--driver good --device pocl --reference pocl").reports(json!({"verdict": "same"}));
    bisect("--driver bad --reference pocl").seeing(&[]).exits(2).warns("its own reference");
    let beside = lab.clreplay("matrix app.cltrace --device pocl --driver bad --json").exits(1);
    beside.holds(json!({"devices": [{"driver_path": null, "verdict": "same"}, {"verdict": "differs"}]}));
}

#[test]
fn a_path_that_gives_no_device_is_an_error_for_every_command() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.write("empty/readme.txt", "");
    library(&lab, "crashes/libdriver.so", &["-DICD", "-DCRASHES"]);
    versioned(&lab, "a:b/libdriver.so", "1.0", false, &[]);
    lab.write("unfinished/src/pocl.icd", POCL);
    lab.write("cut/pocl.icd", POCL);
    lab.write(format!("cut/lib/{POCL}"), "");
    let causes = [
        ("unfinished", "holds no such library"),
        ("cut", "is not a shared library"),
        ("absent", "it cannot be read"),
        ("empty", "holds no .icd file"),
        ("app.cltrace", "is not a shared library"),
        ("crashes", "fake driver: cannot go on"),
        ("a:b", "the character that separates the folders"),
    ];
    for (path, cause) in causes {
        lab.bisect().arg("--driver").arg(path).exits(2).warns(cause).warns("gives no device");
    }
    for words in ["devices", "report app.cltrace -o r.md", "export app.cltrace -o c", "explain app.cltrace"] {
        lab.clreplay(words).args("--driver empty").exits(2).warns("gives no device");
    }
}

#[test]
fn a_link_in_a_drivers_folder_opens_nothing_outside_it() {
    let lab = Lab::new();
    let key = lab.write("private/key", "");
    versioned(&lab, "package/lib/libdriver.so", "1.0", false, &[&text_macro("READS", key)]);
    std::os::unix::fs::symlink("../private", lab.path("package/lib64")).unwrap();
    lab.clreplay("devices --driver package").exits(2).warns("sandbox keeps it from offering");
    lab.clreplay("devices --driver package --no-sandbox").succeeds();
}

#[test]
fn intels_wheel_runs_where_no_driver_is_installed() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    let bisect = || -> Run { lab.bisect().seeing(&[]).arg("--driver").arg(repository().join("target/intel")) };
    bisect().reports(json!({"verdict": "same", "device": {"platform": "Intel(R) OpenCL"}}));
    bisect().fault("corrupt kernel=saxpy arg=2").reports(json!({"verdict": "differs"}));
    let oclgrind = lab.bisect().arg("--driver").arg(Driver::Oclgrind.library());
    oclgrind.reports(json!({"verdict": "same", "device": {"platform": "Oclgrind"}}));
}
