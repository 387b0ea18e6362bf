//! A confined worker can read what a driver needs, however it is installed, and nothing private beside it.

use crate::fake_install::{POCL, clreplay, clreplay_with_mounts, library, register, text_macro};
use clreplay_harness::{Lab, Run, json, sample};
use std::os::unix::fs::symlink;

#[track_caller]
fn assert_gives_a_device(devices: Run) {
    let listed = devices.succeeds();
    assert_eq!((listed.stdout.lines().count(), &listed.stderr[..]), (1, ""), "{listed}");
}

#[test]
fn rocm_is_found_by_a_bare_name_with_its_libraries_and_data_in_two_prefixes() {
    let lab = Lab::new();
    lab.write("opt/amdgpu/share/libdrm/amdgpu.ids", "");
    lab.write("opt/rocm-6.2.1/amdgcn/bitcode/ocml.bc", "");
    let drm = "opt/amdgpu/lib/x86_64-linux-gnu/libdrm_fake.so.1";
    library(&lab, drm, &["-DWORKS=drm", &text_macro("DATA", "../../share/libdrm/amdgpu.ids")]);
    let hsa = "opt/rocm-6.2.1/lib/libhsa_fake.so.1";
    library(&lab, hsa, &["-DWORKS=hsa", "-DNEEDS=drm", drm]);
    // Nothing is linked to the compiler, and only the cache says where it is.
    library(&lab, "opt/compiler/libigc_fake.so.1", &["-DWORKS=opened"]);
    let comgr =
        ["-DWORKS=opened", &text_macro("DATA", "../amdgcn/bitcode/ocml.bc"), &text_macro("OPENS", "libigc_fake.so.1")];
    library(&lab, "opt/rocm-6.2.1/lib/libcomgr_fake.so.2", &comgr);
    let driver = ["-DICD", "-DNEEDS=hsa", hsa, &text_macro("OPENS", "libcomgr_fake.so.2")];
    library(&lab, "opt/rocm-6.2.1/lib/libamdocl_fake.so", &driver);
    register(&lab, "amdocl64", "libamdocl_fake.so");
    let folders = ["opt/rocm-6.2.1/lib", "opt/amdgpu/lib/x86_64-linux-gnu", "opt/compiler"];
    lab.write("ld.so.conf", folders.map(|folder| format!("{}\n", lab.path(folder).display())).concat());
    let ldconfig = "--dev-bind / / --tmpfs /var/cache /sbin/ldconfig -X -f ld.so.conf -C";
    lab.bare("bwrap").args(ldconfig).arg(lab.path("ld.so.cache")).succeeds();

    lab.capture(sample("saxpy")).succeeds();
    let bisect = || clreplay_with_mounts(&lab, "--ro-bind ld.so.cache /etc/ld.so.cache", "bisect app.cltrace");
    bisect().reports(json!({"verdict": "same", "unusable_drivers": [], "stand_in": null}));
    bisect().fault("corrupt arg=1 kernel=saxpy").reports(json!({"verdict": "differs"}));
}

#[test]
fn spack_keeps_dependencies_in_sibling_prefixes() {
    for kind_of_path in ["-Wl,--enable-new-dtags", "-Wl,--disable-new-dtags"] {
        let lab = Lab::new();
        lab.write("my spack/topology-2.9/share/topology/cpus.xml", "");
        lab.write("my spack/comgr-6/amdgcn/bitcode/ocml.bc", "");
        let zlib = "my spack/zlib-1.3/lib64/libz_fake.so.1";
        library(&lab, zlib, &["-DWORKS=zlib"]);
        let topology = "my spack/topology-2.9/lib/libtopology.so.15";
        let (data, to_zlib) =
            (text_macro("DATA", "../share/topology/cpus.xml"), "-Wl,-rpath,${ORIGIN}/../../zlib-1.3/lib64");
        library(&lab, topology, &["-DWORKS=topology", "-DNEEDS=zlib", zlib, &data, to_zlib, kind_of_path]);
        let data = text_macro("DATA", "../amdgcn/bitcode/ocml.bc");
        library(&lab, "my spack/comgr-6/lib/libcomgr_fake.so.2", &["-DWORKS=opened", &data]);
        let paths = format!("-Wl,-rpath,$ORIGIN/../../topology-2.9/lib:{}", lab.path("my spack/comgr-6/lib").display());
        let flags =
            ["-DICD", "-DNEEDS=topology", topology, &text_macro("OPENS", "libcomgr_fake.so.2"), &paths, kind_of_path];
        register(&lab, "spack", library(&lab, "my spack/driver-1/lib/libdriver.so", &flags));
        assert_gives_a_device(clreplay(&lab, "devices"));
    }
}

#[test]
fn homebrew_links_packages_into_one_folder_which_may_be_named_by_a_relative_path() {
    let lab = Lab::new();
    let llvm = "brew/Cellar/llvm/19/lib/libllvm_fake.so";
    lab.write("brew/Cellar/llvm/19/bin/clang", "");
    let libraries = [
        library(&lab, llvm, &["-DWORKS=llvm", &text_macro("DATA", "../bin/clang")]),
        library(&lab, "brew/Cellar/spirv/1/lib/libspirv_fake.so", &["-DWORKS=opened"]),
        library(
            &lab,
            "brew/Cellar/ocl/7/lib/libocl.so",
            &["-DICD", "-DNEEDS=llvm", llvm, &text_macro("OPENS", "libspirv_fake.so")],
        ),
    ];
    std::fs::create_dir(lab.path("brew/lib")).unwrap();
    libraries.iter().for_each(|file| symlink(file, lab.path("brew/lib").join(file.file_name().unwrap())).unwrap());
    register(&lab, "brew", "libocl.so");
    assert_gives_a_device(clreplay(&lab, "devices").env("LD_LIBRARY_PATH", lab.path("brew/lib")));
    assert_gives_a_device(clreplay(&lab, "devices").env("LD_LIBRARY_PATH", "brew/lib"));
}

#[test]
fn clvk_reaches_its_vulkan_driver_and_its_file_in_etc() {
    let lab = Lab::new();
    let vulkan = library(&lab, "vulkan/libvulkan_fake.so", &["-DWORKS=opened", &text_macro("READS", "/etc/clvk.conf")]);
    let manifest =
        lab.write("manifests/gpu.json", json!({"ICD": {"library_path": "../vulkan/libvulkan_fake.so"}}).to_string());
    let flags = ["-DICD", &text_macro("OPENS", vulkan), &text_macro("READS", &manifest)];
    register(&lab, "clvk", library(&lab, "clvk/libclvk.so", &flags));
    lab.write("etc/clvk.conf", "");
    lab.write("etc/ld.so.cache", std::fs::read("/etc/ld.so.cache").unwrap());
    let devices = || clreplay_with_mounts(&lab, "--bind etc /etc", "devices");
    assert_gives_a_device(devices().env("VK_DRIVER_FILES", manifest));
    devices().exits(2).warns("sandbox keeps it");
}

#[test]
fn a_driver_gets_its_file_from_the_working_folder() {
    for name in ["igdrcl.config", "neo.config", "clvk.conf"] {
        let lab = Lab::new();
        register(&lab, "driver", library(&lab, "driver/libdriver.so", &["-DICD", &text_macro("READS", name)]));
        // A link that came with a stranger's trace must not hand another file to the worker.
        symlink(lab.write("private key", ""), lab.path(name)).unwrap();
        clreplay(&lab, "devices").exits(2).warns("offers no platform");
        std::fs::remove_file(lab.path(name)).unwrap();
        lab.write(name, "");
        assert_gives_a_device(clreplay(&lab, "devices"));

        library(&lab, "driver/libdriver.so", &["-DICD", &text_macro("UNLESS", name)]);
        clreplay(&lab, "devices").exits(2).warns(&format!("only without {name}"));
    }
}

#[test]
fn private_files_beside_a_dependency_stay_closed() {
    let lab = Lab::new();
    register(&lab, "pocl", POCL);
    let cases = [
        ("home/libpart.so", "home/notes"),
        ("home/lib/libpart.so", "home/lib/notes"),
        ("home/.local/lib/libpart.so", "home/.local/share/part/notes"),
        ("home/.local/lib/libpart.so", "home/.local/bin/script"),
        ("home/project/libpart.so", "home/project/notes.so.txt"),
        ("home/project/lib/libpart.so", "home/project/notes"),
    ];
    for (index, (part, private)) in cases.into_iter().enumerate() {
        let path = format!("-Wl,-rpath,{}", library(&lab, part, &["-DWORKS=part"]).parent().unwrap().display());
        let flags = ["-DICD", "-DNEEDS=part", part, &path, &text_macro("READS", lab.write(private, "private"))];
        register(&lab, &index.to_string(), library(&lab, &format!("driver{index}/lib/libdriver.so"), &flags));
    }
    let listed = clreplay(&lab, "devices").env("HOME", lab.path("home")).succeeds();
    // Each has loaded, with its dependency, and has failed only to read the file.
    assert_eq!(listed.stderr.matches("In the sandbox, it offers no platform").count(), cases.len(), "{listed}");
}
