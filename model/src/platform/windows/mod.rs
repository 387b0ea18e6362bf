//! Advice for Windows.

/// How to get Oclgrind.
pub(crate) const OCLGRIND_ADVICE: &str = "unpack its release for Windows, and add its `bin` folder to PATH";

/// The advice for the set-up fault with this code, where the general one does not fit.
pub(crate) fn own_advice(code: &str) -> Option<&'static str> {
    Some(match code {
        "dependency-missing" => "install what it needs, such as the Visual C++ runtime, or add that folder to PATH",
        "library-not-loaded" => "reinstall the driver, and check PATH for older copies of the DLLs that it needs",
        "platform-refused" => "update the driver, and try without OPENCL_LAYERS",
        "no-platform" | "platform-without-device" => {
            "check that the driver supports your hardware and that Device Manager shows no fault, or else uninstall it"
        }
        "opencl-cannot-start" | "no-device-at-all" => {
            "install the driver from your GPU's vendor, or Intel's CPU Runtime for OpenCL, or correct what is named above"
        }
        "worker-cannot-start" => "check that TMP names a writable folder with a short path, on an NTFS drive",
        "drivers-clash" => "update or uninstall the drivers that you do not use",
        "device-hidden-from-apps" => {
            "reinstall the driver, which also installs OpenCL.dll; an app that runs as administrator ignores OCL_ICD_FILENAMES"
        }
        "loader-without-layers" => "nothing: `capture` needs no layers on Windows",
        "sandbox-incomplete" => "run a stranger's trace in a virtual machine, or in Windows Sandbox",
        "driver-shut-out" | "test-replay-shut-out" => "use --no-sandbox for a trace that you trust",
        "test-cache-failed" => {
            "empty the driver's cache of built programs, which is usually under %LOCALAPPDATA% or %APPDATA%"
        }
        "test-capture-failed" => "check whether an antivirus program stops clreplay from loading a DLL into the app",
        _ => return None,
    })
}
