//! What is wrong with OpenCL on this machine, with what to do about it.

clreplay_format::coded_enum! {
    /// Why a driver gives no device, or what else `doctor` finds. Each sentence is about a subject that is named apart.
    #[derive(serde::Serialize, serde::Deserialize)]
    SetupFault {
        "vendors-unreadable" VendorsUnreadable(error: String) => "this folder of .icd files cannot be read: {error}";
        "icd-unreadable" IcdUnreadable(error: String) => "the file cannot be read: {error}";
        "icd-empty" IcdEmpty => "the file is empty";
        "icd-not-text" IcdNotText => "the file does not hold a library's name in UTF-8";
        "icd-extra-characters" IcdExtraCharacters(what: String) =>
            "the file has {what}, which loaders take as part of the library's name, so only clreplay finds this driver";
        "driver-disabled" DriverDisabled => "this driver is turned off, since its value is not the DWORD 0";
        "driver-path-unreadable" PathUnreadable(error: String) => "it cannot be read: {error}";
        "driver-path-too-large" PathTooLarge(limit: usize) => "this folder holds more than {limit} files";
        "driver-path-empty" PathWithoutDriver => "this folder holds no .icd file, and no library that is an OpenCL driver";
        "driver-path-separator" PathWithSeparator(variable: String) =>
            "its full path holds the character that separates the folders of {variable}, so its libraries cannot be found";
        "driver-path-lacks-library" PathLacksLibrary(library: String) => "it names {library}, and the folder holds no such library";
        "driver-path-left" PathLeft(library: String) =>
            "the folder holds no library of the name in it, so the installed {library} is used";
        "library-missing" LibraryMissing(library: String) => "its library {library} was not found";
        "library-unreadable" LibraryUnreadable(library: String, error: String) =>
            "its library {library} cannot be read: {error}";
        "library-32-bit" Library32Bit(library: String) => "its library {library} is 32-bit, and clreplay is 64-bit";
        "library-invalid" LibraryInvalid(library: String) => "{library} is not a shared library for this processor";
        "dependency-missing" DependencyMissing(library: String, missing: String) =>
            "its library {library} needs {missing}, which the dynamic linker does not find";
        "library-not-loaded" LibraryNotLoaded(error: String) => "its library cannot be loaded: {error}";
        "not-an-icd" NotAnIcd(library: String, function: String) =>
            "its library {library} is no installable OpenCL driver (ICD): it lacks {function}";
        "driver-start-failed" StartFailed(how: String) => "its devices cannot be listed: {how}";
        "no-platform" NoPlatform(status: String) => "the driver loads, but offers no platform ({status})";
        "platform-refused" PlatformRefused => "the driver offers a platform, but the loader or a layer does not pass it on";
        "platform-without-device" NoDevice(platform: String) => "its platform `{platform}` has no device";
        "rusticl-not-enabled" RusticlNotEnabled => "rusticl has no device, and RUSTICL_ENABLE is not set";
        "device-variable-set" DeviceVariableSet(variable: String) =>
            "the driver loads but has no device, and {variable} limits its devices";
        "gpu-file-denied" GpuFileDenied(file: String) => "the driver loads but has no device, and you may not open {file}";
        "gpu-file-absent" GpuFileAbsent(file: String, variable: Option<String>) =>
            "the driver loads but has no device{}, and there is no {file}",
            variable.as_ref().map(|variable| format!(" with {variable}")).unwrap_or_default();
        "driver-configuration" Configuration(files: String) => "the driver has devices only without {files} of this folder";
        "driver-shut-out" ShutOut(devices: String, inside: String) =>
            "clreplay's sandbox keeps it from offering {devices}. In the sandbox, {inside}";
        "opencl-cannot-start" CannotStart(error: String) => "no driver can be asked: {error}";
        "worker-cannot-start" NoWorker(error: String) => "a worker process cannot be started: {error}";
        "no-device-at-all" NoDeviceAtAll => "no driver gives a device";
        "drivers-clash" DriversClash => "each driver starts alone, but a process that loads them all crashes or hangs";
        "device-hidden-from-apps" HiddenFromApps => "an app that loads all drivers through the loader does not get this device";
        "loader-without-layers" LoaderWithoutLayers => "this loader has no layers, so `capture` reaches apps by preloading";
        "sandbox-incomplete" SandboxGap(gap: String) => "workers are not fully confined: {gap}";
        "device-without-compiler" NoCompiler => "the device has no compiler, so the test app was not run on it";
        "test-app-failed" TestAppFailed(how: String) => "a small test app fails even without capture or sandbox: {how}";
        "test-cache-failed" TestCacheFailed(how: String) =>
            "a small test app works with an empty cache, but not with the driver's own: {how}";
        "test-capture-failed" TestCaptureFailed(how: String) => "a small test app works, but not under capture: {how}";
        "test-replay-shut-out" TestReplayShutOut(how: String) =>
            "a small trace replays only outside clreplay's sandbox. Inside, {how}";
        "test-replay-failed" TestReplayFailed(how: String) => "a small test app works, but its trace does not replay: {how}";
    }
}

impl SetupFault {
    /// What the user can do about it.
    pub fn advice(&self) -> &'static str {
        crate::platform::own_advice(self.code()).unwrap_or_else(|| self.general_advice())
    }

    fn general_advice(&self) -> &'static str {
        match self {
            Self::DriverDisabled => "to use it, set that value to 0, as administrator",
            Self::PathUnreadable(_) | Self::PathTooLarge(_) | Self::PathWithoutDriver => {
                "give --driver the driver's library, its .icd file, or the folder that it was built, unpacked or installed in"
            }
            Self::PathWithSeparator(_) => "rename that folder",
            Self::PathLacksLibrary(_) => {
                "finish the build, or give --driver the .icd file itself to use an installed library"
            }
            Self::PathLeft(_) => "if that is another version, unpack the package with the library into this folder too",
            Self::VendorsUnreadable(_) => "make the folder readable, or correct OCL_ICD_VENDORS or OPENCL_VENDOR_PATH",
            Self::IcdUnreadable(_) => "make the file readable, or remove it if its driver is no longer installed",
            Self::IcdEmpty | Self::IcdNotText | Self::IcdExtraCharacters(_) => {
                "write the library's name into the file, as one line that ends in LF, with no byte order mark"
            }
            Self::LibraryMissing(_) => {
                "reinstall the driver, or remove this entry; if the library is installed, give its full path there"
            }
            Self::LibraryUnreadable(..) => "make the library readable, or reinstall the driver",
            Self::Library32Bit(_) => "install the 64-bit driver; this one serves only 32-bit apps",
            Self::LibraryInvalid(_) => "reinstall the driver, from a package for this processor",
            Self::DependencyMissing(..) => "install what it needs, or add that folder to LD_LIBRARY_PATH",
            Self::LibraryNotLoaded(_) => {
                "install a build of the driver for this system, and check LD_LIBRARY_PATH for older libraries"
            }
            Self::NotAnIcd(..) => "name the vendor's driver library there, or remove this entry",
            Self::StartFailed(_) => "update or reinstall the driver, or remove this entry: it can stop any OpenCL app",
            Self::PlatformRefused => "update the loader, and try without OPENCL_LAYERS",
            Self::NoPlatform(_) | Self::NoDevice(_) => {
                "check that the driver supports your hardware and that its kernel module is loaded, or else uninstall it"
            }
            Self::RusticlNotEnabled => {
                "set RUSTICL_ENABLE to your GPU's Mesa driver, such as radeonsi or iris, or to llvmpipe for the CPU"
            }
            Self::DeviceVariableSet(_) => "correct that variable",
            Self::GpuFileDenied(_) => {
                "join the group that owns that file, usually `render` or `video`, and log in again"
            }
            Self::GpuFileAbsent(..) => {
                "load the GPU's kernel module, or pass its files in /dev to this container; without such a GPU, ignore this"
            }
            Self::Configuration(_) => "correct that file, or run clreplay in another folder",
            Self::CannotStart(_) => "install a loader, such as `ocl-icd-libopencl1`, or correct what the message names",
            Self::NoWorker(_) => "check that TMPDIR names a writable folder with free space, and that /proc is mounted",
            Self::NoDeviceAtAll => "install your GPU's OpenCL driver, or `pocl-opencl-icd` to run on the CPU",
            Self::DriversClash | Self::HiddenFromApps => {
                "for the app that you capture, set OCL_ICD_VENDORS to a folder with just one driver's .icd file"
            }
            Self::LoaderWithoutLayers => {
                "if a capture records no calls, put a loader with layers first on LD_LIBRARY_PATH"
            }
            Self::SandboxGap(_) => "run only traces that you trust, or use Linux 6.2 or later with Landlock enabled",
            Self::NoCompiler => "if it should have one, install the driver's compiler package",
            Self::TestAppFailed(_) => {
                "update or reinstall the driver, and try without OPENCL_LAYERS; on a slow machine, raise --timeout"
            }
            Self::TestCacheFailed(_) => {
                "empty the driver's cache, usually in ~/.cache, and check that you can write there and that it has room"
            }
            Self::TestCaptureFailed(_) | Self::TestReplayFailed(_) => {
                "report this to clreplay, with all of this output"
            }
            Self::ShutOut(..) | Self::TestReplayShutOut(_) => {
                "add the folder of the files that it needs to LD_LIBRARY_PATH, or use --no-sandbox for a trace that you trust"
            }
        }
    }

    /// Whether the driver is sound, and only reaches no hardware or is switched off.
    pub fn is_idle_driver(&self) -> bool {
        matches!(
            self,
            Self::NoPlatform(_)
                | Self::NoDevice(_)
                | Self::RusticlNotEnabled
                | Self::DeviceVariableSet(_)
                | Self::GpuFileDenied(_)
                | Self::GpuFileAbsent(..)
        )
    }
}
