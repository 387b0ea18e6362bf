//! Writes settings as the flags that give them, for commands that clreplay suggests.

use crate::output::shell_word;
use clreplay_replay::Settings;
use clreplay_replay::compare::Tolerance;
use std::ffi::OsStr;

/// A flag with its value, and a space before it. A value that begins with a dash must not be a word of its own.
pub fn flag(name: &str, value: impl AsRef<[u8]>) -> String {
    format!(" {name}{}{}", if value.as_ref().starts_with(b"-") { '=' } else { ' ' }, shell_word(value.as_ref()))
}

/// Each flag has a space before it. `--no-sandbox` is never suggested.
pub fn of(settings: &Settings, device: Option<&[u8]>, sources: Option<&[u8]>) -> String {
    let Tolerance { exact, rtol, atol, ulp } = settings.tolerance;
    let (timeout, options) = (settings.timeout, &settings.build_options);
    let flags = [
        device.map(|device| flag("--device", device)),
        exact.then(|| " --exact".into()),
        rtol.map(|rtol| format!(" --rtol {rtol:e}")),
        atol.map(|atol| format!(" --atol {atol:e}")),
        ulp.map(|ulp| format!(" --ulp {ulp}")),
        (timeout != Settings::default().timeout).then(|| format!(" --timeout {}", timeout.as_secs_f64())),
        (!options.is_empty()).then(|| format!(" --build-options {}", shell_word(options))),
        sources.filter(|_| !settings.edits.is_empty()).map(|folder| flag("--sources", folder)),
        settings.recorded_binaries.then(|| " --recorded-binaries".into()),
    ];
    flags.into_iter().flatten().collect()
}

/// The flag that names this suppressions file, with a space before it.
pub fn suppressions(file: Option<&OsStr>) -> String {
    file.map(|file| flag("--suppressions", file.as_encoded_bytes())).unwrap_or_default()
}
