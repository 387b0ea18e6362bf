//! Finds the packages, and unpacks them.

use std::path::{Path, PathBuf};

use clreplay_harness::Lab;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn target_folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// A copy in the lab of the package with this name.
fn fetch(lab: &Lab, name: &str) -> PathBuf {
    lab.write(name, lab.read(target_folder().join("package").join(name)))
}

pub fn wheel(lab: &Lab, platform: &str) -> PathBuf {
    fetch(lab, &format!("clreplay-{VERSION}-py3-none-{platform}.whl"))
}

/// Each of these unpacks a package, checks that the licences came with it, and gives its executable.
pub fn unpack_tarball(lab: &Lab, processor: &str) -> PathBuf {
    let name = format!("clreplay-{VERSION}-{processor}-linux");
    lab.bare("tar").arg("-xf").arg(fetch(lab, &format!("{name}.tar.gz"))).succeeds();
    assert_licences(lab, &lab.path(&name).join("share/doc/clreplay"), &[]);
    lab.path(name).join("bin/clreplay")
}

pub fn unpack_deb(lab: &Lab) -> PathBuf {
    lab.bare("dpkg-deb").arg("-x").arg(fetch(lab, &format!("clreplay_{VERSION}_amd64.deb"))).arg("deb").succeeds();
    assert_licences(lab, &lab.path("deb/usr/share/doc/clreplay"), &[]);
    lab.path("deb/usr/bin/clreplay")
}

pub fn unpack_zip(lab: &Lab) -> PathBuf {
    let name = format!("clreplay-{VERSION}-x86_64-windows");
    lab.bare("unzip").arg(fetch(lab, &format!("{name}.zip"))).succeeds();
    assert_licences(lab, &lab.path(&name), &["MinGW-w64's runtime", "detours-sys2 ", "Microsoft Corporation"]);
    lab.path(name).join("clreplay.exe")
}

pub fn unpack_wheel(lab: &Lab, platform: &str) -> PathBuf {
    lab.bare("unzip").arg(wheel(lab, platform)).args("-d wheel").succeeds();
    assert_licences(lab, &lab.path(format!("wheel/clreplay-{VERSION}.dist-info/licenses")), &[]);
    lab.path(format!("wheel/clreplay-{VERSION}.data/scripts/clreplay"))
}

fn assert_licences(lab: &Lab, folder: &Path, more: &[&str]) {
    let text = ["MIT", "APACHE", "THIRD-PARTY"].map(|name| lab.read(folder.join(format!("LICENSE-{name}")))).concat();
    let text = String::from_utf8(text).unwrap();
    // Only the shim links twox-hash, and zstd's own licence lies in a subfolder of its crate.
    for holder in ["The clreplay developers", "Rust Standard Library", "twox-hash ", "For Zstandard"].iter().chain(more)
    {
        assert!(text.contains(holder), "the licences in {} lack {holder:?}", folder.display());
    }
}
