//! Adds to an `apptainer` or `singularity` command the mounts that the shim needs.
//!
//! A script among the image's own sets the variables, last. `--env` would replace what the image or the user preloads.

use super::Adapted;
use super::shim_folder::{ShimFolder, joined};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

const FOLDER_INSIDE: &str = "/.clreplay";
const SCRIPT_INSIDE: &str = "/.singularity.d/env/99-zz-clreplay.sh";
const SCRIPT: &str = "apptainer.sh";

/// The name and the text of the script, which the shim's folder must hold.
pub fn apptainer_script() -> (&'static str, String) {
    let export =
        |(name, entry): (&str, OsString)| format!("export {name}=\"${{{name}:+${name}:}}\"'{}'\n", entry.display());
    (SCRIPT, ShimFolder(FOLDER_INSIDE.into()).all_variables().map(export).collect())
}

pub fn adapt(command: &[OsString], folder: &ShimFolder) -> Adapted {
    let is_option = |at: usize| command[at].as_bytes().starts_with(b"-");
    let is_config = |at: usize| ["-c", "--config"].iter().any(|option| command[at - 1] == *option);
    let subcommand = (1..command.len()).find(|&at| !is_option(at) && !is_config(at));
    let runs_app = |at: &usize| ["exec", "run", "shell", "test"].iter().any(|it| command[*at] == *it);
    let Some(subcommand) = subcommand.filter(runs_app) else { return Adapted::Unchanged };

    // A plain word after an option may be its value. One after another plain word is past the options.
    let end = (subcommand + 1..command.len()).find(|&at| !is_option(at) && !is_option(at - 1));
    let own_words = &command[subcommand..end.map_or(command.len(), |end| end + 1)];
    let bars_mounts =
        |word: &OsString| word == "--writable" || word == "-w" || word.as_bytes().starts_with(b"instance://");
    if let Some(word) = own_words.iter().find(|word| bars_mounts(word)) {
        return Adapted::Advice(format!(
            "OpenCL calls inside the container may not be recorded, since {} keeps clreplay from mounting its library: \
             run `clreplay capture` in the container instead",
            word.display()
        ));
    }
    let mount = |outside: &std::path::Path, inside: &str| joined(&[&"--bind=", &outside, &":", &inside, &":ro"]);
    let mounts = [mount(&folder.0, FOLDER_INSIDE), mount(&folder.0.join(SCRIPT), SCRIPT_INSIDE)];
    if command.contains(&mounts[0]) {
        return Adapted::Unchanged;
    }
    Adapted::Command([&command[..=subcommand], &mounts, &command[subcommand + 1..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::words;

    #[test]
    fn mounts_follow_the_subcommand_unless_the_container_cannot_take_them() {
        let adapt = |line: &str| adapt(&words(line), &ShimFolder("/f".into()));
        let expected = format!(
            "apptainer -d exec --bind=/f:/.clreplay:ro --bind=/f/apptainer.sh:{SCRIPT_INSIDE}:ro --nv a.sif app -w"
        );
        assert_eq!(adapt("apptainer -d exec --nv a.sif app -w"), Adapted::Command(words(&expected)));
        assert_eq!([adapt(&expected), adapt("apptainer build exec")], [Adapted::Unchanged, Adapted::Unchanged]);
        for line in ["apptainer exec -B /data -w image app", "apptainer exec instance://one app"] {
            assert!(matches!(adapt(line), Adapted::Advice(_)));
        }
    }
}
