//! Names an entry by its trace, and by all else that can change what a driver builds from it.

use crate::Target;
use crate::platform::{self, files};
use blake3::{Hash, Hasher};
use clreplay_format::{Text, Trace};
use opencl_sys as cl;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, io};

/// How much of a trace's file is hashed, which takes some tens of milliseconds.
const HASHED_BYTES: u64 = 64 << 20;

/// The variables that differ from one terminal or job to the next, and that steer no driver. One that ends in `*`
/// stands for all that begin so. Any other may change a build, without the driver's own cache allowing for it.
const UNRELATED_VARIABLES: &str = "_ PWD OLDPWD SHLVL TERM* COLUMNS LINES WINDOWID STY TMUX* GPG_TTY SSH_* XDG_SESSION_* \
    DBUS_* GNOME_TERMINAL_* KONSOLE_* KITTY_* ALACRITTY_* WT_* VSCODE_* INVOCATION_ID JOURNAL_STREAM GITHUB_* RUNNER_* \
    CI_* SLURM_* =* PROMPT SESSIONNAME CLIENTNAME PSModulePath TMPDIR TMP TEMP";

/// What decides the builds of a worker, apart from its trace and this process's environment.
#[derive(Clone, Copy)]
pub(crate) struct Conditions<'a> {
    pub target: &'a Target,
    pub layers: &'a [PathBuf],
    /// The drivers' configuration files.
    pub configuration: &'a [&'a str],
    pub edits: &'a [(Text, Text)],
    pub build_options: &'a [u8],
}

#[derive(Debug)]
pub(crate) struct Key {
    trace: Hash,
    conditions: Hash,
}

impl Key {
    pub fn new(trace: Hash, conditions: Conditions) -> Self {
        let Conditions { target: Target { device, driver, slot, .. }, layers, configuration, edits, build_options } =
            conditions;
        let versions = [device.platform.text(cl::CL_PLATFORM_VERSION), device.info.text(cl::CL_DEVICE_VERSION)];
        let device = (device.platform_name(), device.name(), device.driver(), versions, slot);

        let variables: BTreeMap<OsString, OsString> = env::vars_os().filter(|(name, _)| may_steer(name)).collect();
        let mut paths = platform::driver_files(driver.as_deref(), layers);
        // Variables name files too, as `LD_PRELOAD` and `CLVK_CONFIG_FILE` do.
        paths.extend(variables.values().flat_map(env::split_paths).filter(|path| path.is_absolute()));
        paths.extend(configuration.iter().map(PathBuf::from));
        let files = Vec::from_iter(paths.iter().filter_map(|path| Some((text(path), files::version_at(path)?))));
        let layers = Vec::from_iter(layers.iter().map(|layer| text(layer)));

        let described = (device, Vec::from_iter(&variables), files, layers, edits, build_options);
        Self { trace, conditions: blake3::hash(&serde_json::to_vec(&described).expect("it holds no map")) }
    }

    /// The entries of one trace form a group in their folder.
    pub(super) fn file_name(&self) -> String {
        format!("{}-{}", self.trace, self.conditions)
    }

    #[cfg(test)]
    pub(super) fn numbered(trace: u64, conditions: u64) -> Self {
        Self { trace: blake3::hash(&trace.to_le_bytes()), conditions: blake3::hash(&conditions.to_le_bytes()) }
    }
}

fn text(path: &Path) -> Text {
    path.as_os_str().as_encoded_bytes().into()
}

fn may_steer(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    let fits = |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start));
    // A worker gets other values for the cache variables.
    !UNRELATED_VARIABLES.split(' ').chain(platform::CACHE_VARIABLES).any(fits)
}

/// A hash that the author of another trace cannot match. The checksums in a trace are no help: they can be forged.
pub(crate) fn hash_trace(trace: &Trace) -> io::Result<Hash> {
    hash_file(trace.file(), HASHED_BYTES)
}

/// A file of over `max_bytes` is known by its start, and by the system's record of which file it is and when it last
/// changed. A temporary file has a new record each time, so all of it is hashed: unpacking it has cost more.
fn hash_file(file: &File, max_bytes: u64) -> io::Result<Hash> {
    let about = file.metadata()?;
    let is_whole = about.len() <= max_bytes || !files::has_name(file)?;
    let mut hasher = Hasher::new();
    serde_json::to_writer(&mut hasher, &[(!is_whole).then(|| files::version(file)).transpose()?])?;
    let (end, mut chunk) = (if is_whole { about.len() } else { max_bytes }, vec![0; 256 << 10]);
    for offset in (0..end).step_by(chunk.len()) {
        chunk.truncate(usize::try_from(end - offset).unwrap_or(usize::MAX));
        files::read_at(file, offset, &mut chunk)?;
        hasher.update(&chunk);
    }
    Ok(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn files_that_differ_anywhere_have_different_hashes() {
        let bytes = vec![7; 600_000];
        let contents = [("first", bytes.clone()), ("copy", bytes.clone()), ("other", [&bytes[1..], &[8]].concat())];
        let folder = tempfile::tempdir().unwrap();
        let filled = |mut file: File, bytes: &[u8]| file.write_all(bytes).map(|()| file).unwrap();
        let files =
            contents.each_ref().map(|(name, it)| filled(File::create_new(folder.path().join(name)).unwrap(), it));
        let hashes = |max_bytes| files.each_ref().map(|file| hash_file(file, max_bytes).unwrap());
        let [first, copy, other] = hashes(HASHED_BYTES);
        assert!(first == copy && first != other);
        let [first, copy, other] = hashes(1000);
        assert!(first == hashes(1000)[0] && first != copy && first != other);
        let files = contents.map(|(_, bytes)| filled(tempfile::tempfile().unwrap(), &bytes));
        let [first, copy, other] = files.each_ref().map(|file| hash_file(file, 1000).unwrap());
        // Wine does not tell that a file is temporary.
        assert!((first == copy) != files::has_name(&files[0]).unwrap() && first != other);
    }

    #[test]
    fn an_unknown_variable_may_steer_a_driver() {
        let steers = |name: &str| may_steer(name.as_ref());
        assert!(["POCL_EXTRA_BUILD_FLAGS", "IGC_ForceOCLSIMDWidth", "_X", "PATH"].into_iter().all(steers));
        assert!(
            !["_", "PWD", "SSH_TTY", "GITHUB_RUN_ID", "CI_JOB_ID", platform::CACHE_VARIABLES[1]]
                .into_iter()
                .any(steers)
        );
    }
}
