//! Capture reaches a Flatpak app, which the test builds and installs in its own folder.

use crate::sandboxes::{is_whole, lab_with_app, runs, same_unless_miscompiled};

/// The runtime is a few links to this machine's `/usr`, which the app's permission shows at `/run/host/usr`.
const INSTALL: &str = r#"
set -e
arch=$(flatpak --default-arch)
mkdir -p runtime/files runtime/usr/etc application/files/bin application/export run
for folder in bin lib lib64 share; do ln -s /run/host/usr/$folder runtime/usr/$folder; done
printf '[Runtime]\nname=test.clreplay.Runtime\n' >runtime/metadata
cp app application/files/bin/
cp -r vendors application/files/
cat >application/metadata <<END
[Application]
name=test.clreplay.App
runtime=test.clreplay.Runtime/$arch/master
command=app
[Context]
filesystems=host-os:ro;
[Environment]
OCL_ICD_VENDORS=/app/vendors/
POCL_CACHE_DIR=/var/cache/pocl
GREETING=hello
LD_PRELOAD=libanl.so.1
END
flatpak build-export --runtime repository runtime
flatpak build-export --disable-sandbox repository application
flatpak remote-add --user --no-gpg-verify local repository
flatpak install --user --noninteractive --no-related local test.clreplay.Runtime test.clreplay.App
"#;

/// Keeps Flatpak to the lab, and away from the machine's installations and message buses.
const OWN_FOLDERS: &str = "env HOME=LAB XDG_RUNTIME_DIR=LAB/run FLATPAK_USER_DIR=LAB/user FLATPAK_SYSTEM_DIR=LAB/system \
    XDG_CACHE_HOME=LAB/cache XDG_DATA_HOME=LAB/data \
    DBUS_SESSION_BUS_ADDRESS=unix:path=LAB/none DBUS_SYSTEM_BUS_ADDRESS=unix:path=LAB/none";

#[test]
fn a_flatpak_app_is_captured_and_keeps_its_own_preloads() {
    let lab = lab_with_app();
    lab.write("install.sh", INSTALL);
    let [install, _] = runs(&lab, &format!("{OWN_FOLDERS} sh install.sh"));
    install.succeeds();

    is_whole(&lab, runs(&lab, &format!("{OWN_FOLDERS} flatpak run test.clreplay.App plain")));
    same_unless_miscompiled(&lab);
    let [_, preloads] = runs(
        &lab,
        &format!("{OWN_FOLDERS} env -u LD_PRELOAD flatpak run --command=printenv test.clreplay.App LD_PRELOAD"),
    );
    preloads.succeeds().prints("libanl.so.1:/");
}
