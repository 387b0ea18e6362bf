//! Checks that this machine can run, capture and replay OpenCL.

mod privacy;
mod test_run;

use crate::describe;
use clreplay_format::{Device, Text};
use clreplay_model::portability::is_same_driver;
use clreplay_model::reasons::SetupFault;
use clreplay_replay::{
    Drivers, Error, Finding, InstalledDriver, Loader, Problem, Runner, SeenIn, Settings, Target, Verdict, sandbox_gaps,
};
use privacy::Privacy;
use serde::Serialize;
use serde_json::Value;
use std::time::Duration;

/// All that `doctor` found. It serialises to its JSON, and holds no name of the user or of the machine.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MachineCheck {
    /// clreplay's version.
    pub version: &'static str,
    /// The distribution, kernel and processor architecture.
    pub system: String,
    /// Whether workers are fully confined.
    pub sandbox: bool,
    /// The loaders. Apps and workers get the first.
    pub loaders: Vec<Loader>,
    /// The variables that affect OpenCL, each as `NAME=value`.
    pub variables: Vec<String>,
    /// The drivers.
    pub drivers: Vec<DriverCheck>,
    /// Their devices.
    pub devices: Vec<DeviceCheck>,
    /// What is wrong.
    pub problems: Vec<Problem>,
    /// What is worth knowing, but is usual on a sound machine.
    pub notes: Vec<Problem>,
}

/// One `.icd` file, or one library that a variable names.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DriverCheck {
    /// The file, or the variable with the library.
    pub subject: String,
    /// The library that it names.
    pub library: Option<String>,
    /// How many devices it gives.
    pub devices: usize,
}

/// How the test app did on one device.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceCheck {
    /// Its number in `clreplay devices`.
    pub index: usize,
    /// The device.
    #[serde(flatten, serialize_with = "named")]
    pub device: Device,
    /// The steps that it passed, of `run`, `capture` and `replay`.
    pub passed: Vec<&'static str>,
    /// The step that it failed.
    pub failed: Option<&'static str>,
}

fn named<S: serde::Serializer>(device: &Device, serializer: S) -> Result<S::Ok, S::Error> {
    Value::serialize(&describe::device(device), serializer)
}

/// Checks this machine. `variables` are those that affect OpenCL, and no step may take longer than `timeout`.
///
/// It starts the running executable, which must have the commands `capture`, `test-app` and `loader-version`.
pub fn check_machine(system: &Text, variables: &[(Text, Text)], timeout: Duration) -> Result<MachineCheck, Error> {
    let privacy = Privacy::new(&clreplay_replay::identity());
    let mut check = MachineCheck {
        version: env!("CARGO_PKG_VERSION"),
        system: system.lossy().into(),
        sandbox: sandbox_gaps().is_none(),
        loaders: Loader::all(timeout),
        variables: privacy::shown_variables(variables),
        ..MachineCheck::default()
    };
    check.problems.extend(sandbox_gaps().map(|gap| Problem::new("sandbox", &SetupFault::SandboxGap(gap.into()))));
    if let Some(loader) = check.loaders.first().filter(|loader| !loader.layers) {
        check.notes.push(Problem::new(&loader.path, &SetupFault::LoaderWithoutLayers));
    }
    match Drivers::find_within(&Settings::default(), timeout) {
        Ok(drivers) => check.add_drivers(&drivers, timeout)?,
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(Error::Io(error)) => check.problems.push(Problem::new("worker", &SetupFault::NoWorker(error.to_string()))),
        Err(error) => check.problems.push(Problem::new("OpenCL", &SetupFault::CannotStart(error.to_string()))),
    }
    check.texts().for_each(|text| *text = privacy.without_names(text));
    Ok(check)
}

/// What is wrong, if a build has failed only because the sandbox keeps the driver's compiler from working at all.
///
/// The built-in app tells that. Nothing of the trace runs outside the sandbox.
pub fn compiler_shut_out(finding: &Finding, runner: &Runner) -> Result<Option<Problem>, Error> {
    const MIN_TIMEOUT: Duration = Duration::from_secs(20);
    let is_build = matches!(&finding.function[..], "clBuildProgram" | "clCompileProgram" | "clLinkProgram");
    let fails_here =
        matches!(finding.verdict, Verdict::Error | Verdict::Crash) && finding.seen_in == Some(SeenIn::Replay);
    if !(is_build && fails_here && runner.settings.sandbox) {
        return Ok(None);
    }
    let failure = build_failure_in_sandbox(&runner.target, runner.settings.timeout.max(MIN_TIMEOUT))?;
    Ok(failure.map(|how| Problem::new(subject_of(&runner.target), &SetupFault::TestReplayShutOut(how))))
}

/// How the built-in app's replay fails on this device, if it does so only in the sandbox.
pub fn build_failure_in_sandbox(target: &Target, timeout: Duration) -> Result<Option<String>, Error> {
    target.compiler_shut_out_on_host(timeout).unwrap_or_else(|| match test_run::on(target, timeout) {
        Ok(test_run::TestRun { failure: Some((_, SetupFault::TestReplayShutOut(how))), .. }) => Ok(Some(how)),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        _ => Ok(None),
    })
}

impl MachineCheck {
    fn add_drivers(&mut self, drivers: &Drivers, timeout: Duration) -> Result<(), Error> {
        let targets = &drivers.devices.targets;
        // A driver that dies alone would only die again among the others.
        let any_dies = drivers.installed.iter().any(|driver| matches!(driver.fault, Some(SetupFault::StartFailed(_))));
        let (runs, shut_out, together) = std::thread::scope(|scope| {
            let runs =
                Vec::from_iter(targets.iter().map(|it| scope.spawn(move || test_run::with_cache_on(it, timeout))));
            let shut_out =
                Vec::from_iter(drivers.installed.iter().map(|it| scope.spawn(|| it.check_for_shut_out_devices())));
            let together = (!any_dies && !targets.is_empty()).then(|| Drivers::devices_in_one_process(timeout));
            (joined(runs), joined(shut_out), together)
        });
        for (driver, shut_out) in drivers.installed.iter().zip(shut_out) {
            let library = driver.library.as_ref().map(|library| library.display().to_string());
            self.drivers.push(DriverCheck { subject: driver.subject.clone(), library, devices: driver.devices.len() });
            let list = if is_usual(driver, drivers) { &mut self.notes } else { &mut self.problems };
            list.extend(driver.problem().into_iter().chain(shut_out));
        }
        if targets.is_empty() {
            self.problems.push(Problem::new("OpenCL", &SetupFault::NoDeviceAtAll));
        }
        for (target, run) in targets.iter().zip(runs) {
            let test_run::TestRun { passed, failure } = run?;
            let Target { index, device, .. } = target.clone();
            match &failure {
                Some((_, fault)) => self.problems.push(Problem::new(subject_of(target), fault)),
                None if passed.is_empty() => self.notes.push(Problem::new(subject_of(target), &SetupFault::NoCompiler)),
                None => {}
            }
            self.devices.push(DeviceCheck { index, device, passed, failed: failure.map(|(step, _)| step) });
        }
        if let Some(Err(Error::Worker(why))) = together {
            self.problems.push(Problem::new("OpenCL", &SetupFault::CannotStart(why)));
            return Ok(());
        }
        match together.transpose()? {
            Some(Some(devices)) => {
                let lost = targets.iter().filter(|it| !devices.iter().any(|device| is_same_driver(device, &it.device)));
                self.notes.extend(lost.map(|target| Problem::new(subject_of(target), &SetupFault::HiddenFromApps)));
            }
            Some(None) => self.problems.push(Problem::new("OpenCL", &SetupFault::DriversClash)),
            None => {}
        }
        Ok(())
    }

    /// Every text that can hold a path, or a driver's output.
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let problems =
            self.problems.iter_mut().chain(&mut self.notes).flat_map(|it| [&mut it.subject, &mut it.message]);
        let drivers = self.drivers.iter_mut().flat_map(|it| it.library.iter_mut().chain([&mut it.subject]));
        problems.chain(drivers).chain(self.loaders.iter_mut().map(|it| &mut it.path)).chain(&mut self.variables)
    }
}

fn joined<T>(threads: Vec<std::thread::ScopedJoinHandle<T>>) -> Vec<T> {
    threads.into_iter().map(|thread| thread.join().expect("a check does not panic")).collect()
}

fn subject_of(target: &Target) -> String {
    format!("device {}, {target}", target.index)
}

/// Whether distributions install the driver where it can give no device: Mesa's older driver comes in one package with
/// rusticl, and a 32-bit driver beside its 64-bit twin, as `amdocl32.icd` beside `amdocl64.icd`.
fn is_usual(driver: &InstalledDriver, all: &Drivers) -> bool {
    let without_architecture = |driver: &InstalledDriver| {
        ["x86_64", "i686", "i386", "32", "64"].iter().fold(driver.subject.clone(), |name, part| name.replace(part, ""))
    };
    let is_twin = |other: &InstalledDriver| {
        !other.devices.is_empty() && without_architecture(other) == without_architecture(driver)
    };
    let is_clover = driver.library.as_ref().is_some_and(|library| library.to_string_lossy().contains("libMesaOpenCL"));
    match &driver.fault {
        Some(SetupFault::Library32Bit(_)) => all.installed.iter().any(is_twin),
        Some(fault) => is_clover && fault.is_idle_driver(),
        None => false,
    }
}
