//! What to check when a capture goes wrong.

pub const AFTER_FAILED_SETUP: &str = "check that TMP names a folder that you may write to, and that no virus scanner \
    removes clreplay-shim.dll from it";
pub const AFTER_FAILED_START: &str = "name an .exe, .bat or .cmd file, or a script after its interpreter; an app that \
    needs an administrator needs an administrator's console";
pub const WITHOUT_DEVICE: &str = "check with `clreplay devices` that the driver sees one, and in Device Manager that the \
    GPU is enabled";
pub const SHIM_REACHES_APP: &str = "it does not hand its work to a service, a launcher or a copy of itself that was \
    already running";
