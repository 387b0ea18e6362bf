//! Adds to a `bwrap` command the mount and the variables that the shim needs.

mod mounts;
mod options;

use crate::platform::linux::argument_file;
use crate::platform::linux::shim_folder::{ShimFolder, with_entry};
use crate::platform::linux::{Adapted, Environment};
use options::{BwrapCommand, BwrapOption};
use std::ffi::OsString;

pub fn adapt(command: &[OsString], folder: &ShimFolder, environment: Environment) -> Adapted {
    let mut parsed = match BwrapCommand::parse(&command[1..], &argument_file::read) {
        Ok(parsed) if parsed.app.is_empty() => return Adapted::Unchanged,
        Ok(parsed) => parsed,
        Err(option) => return Adapted::Advice(unknown_option(&option, folder)),
    };
    match add_shim(&mut parsed.options, folder, environment) {
        Some(true) => parsed.words(&command[0]).map_or(Adapted::Unchanged, Adapted::Command),
        Some(false) => Adapted::Unchanged,
        None => Adapted::Advice(
            "OpenCL calls inside bwrap are not recorded, since its sandbox has no place to mount clreplay's library: add \
             `--dev /dev`, or `--tmpfs` with any folder that exists in it"
                .into(),
        ),
    }
}

fn unknown_option(option: &OsString, folder: &ShimFolder) -> String {
    let (option, parent) = (option.display(), folder.parent().display());
    format!(
        "OpenCL calls inside bwrap may not be recorded, since clreplay cannot read its option {option}: add \
         `--ro-bind {parent} {parent}` after its other mounts, and leave out `--clearenv`"
    )
}

/// Says whether the options had to change; `None` if the folder has no place in the sandbox.
fn add_shim(
    options: &mut Vec<BwrapOption>,
    folder: &ShimFolder,
    inherited: impl Fn(&str) -> Option<OsString>,
) -> Option<bool> {
    let count = options.len();
    let inside = ShimFolder(mounts::expose(options, &folder.0)?);
    for (name, entry) in inside.all_variables() {
        let value = value_inside(options, name, inherited(name)).unwrap_or_default();
        let wanted = with_entry(&value, &entry);
        if wanted != value {
            options.push(BwrapOption::new("--setenv", [name.into(), wanted]));
        }
    }
    Some(options.len() > count)
}

fn value_inside(options: &[BwrapOption], variable: &str, inherited: Option<OsString>) -> Option<OsString> {
    options.iter().fold(inherited, |value, option| match (option.name, &option.values[..]) {
        ("--clearenv", _) => None,
        ("--unsetenv", [name]) if name == variable => None,
        ("--setenv", [name, new]) if name == variable => Some(new.clone()),
        _ => value,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::words;

    /// The command with the shim, which must need no more.
    fn adapted(line: &str) -> Option<String> {
        let folder = ShimFolder("/tmp/user/id".into());
        let inherited = |name: &str| folder.all_variables().find(|it| it.0 == name).map(|it| it.1);
        let mut parsed = BwrapCommand::parse(&words(line), &|_| None).unwrap();
        add_shim(&mut parsed.options, &folder, inherited)?;
        assert_eq!(add_shim(&mut parsed.options, &folder, inherited), Some(false));
        Some(parsed.words(&"bwrap".into())?[1..].join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn a_sandbox_that_shows_the_folder_and_keeps_the_variables_is_left_alone() {
        for line in ["--ro-bind / / --unshare-all -- app --tmpfs /tmp", "--tmpfs /tmp --bind /tmp/ /tmp -- app"] {
            assert_eq!(adapted(line).unwrap(), line);
        }
    }

    #[test]
    fn the_folder_is_mounted_where_nothing_covers_it_and_before_that_is_read_only() {
        let mounted = |line: &str, expected: &str| {
            let adapted = adapted(line).unwrap();
            assert!(adapted.starts_with(expected), "{adapted}");
        };
        mounted("--bind /usr /usr --remount-ro / app", "--ro-bind /tmp/user/id /.clreplay-id --bind /usr /usr");
        mounted(
            "--bind / / --size 9 --tmpfs /tmp --remount-ro /tmp app",
            "--bind / / --size 9 --tmpfs /tmp --ro-bind /tmp/user/id /tmp/.clreplay-id --remount-ro /tmp",
        );
        mounted(
            "--bind / / --dev /dev --tmpfs /tmp app",
            "--bind / / --dev /dev --ro-bind /tmp/user/id /dev/.clreplay-id",
        );
        mounted("--bind /tmp /t app", "--bind /tmp /t --setenv LD_PRELOAD /t/user/id/$PLATFORM/clreplay-shim.so");
        assert_eq!(adapted("--tmpfs /run --ro-bind /no/such/root / app"), None);
    }

    #[test]
    fn the_sandboxs_own_preloads_stay() {
        let adapted = adapted("--bind / / --clearenv --setenv LD_PRELOAD own.so app").unwrap();
        assert!(adapted.contains("--setenv LD_PRELOAD own.so:/tmp/user/id/$PLATFORM/clreplay-shim.so"), "{adapted}");
    }
}
