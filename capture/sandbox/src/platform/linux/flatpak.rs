//! Adds to a `flatpak run` command the permission and the variables that the shim needs.

use super::shim_folder::{ShimFolder, joined, with_entry};
use super::{Adapted, Environment};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

pub fn adapt(command: &[OsString], folder: &ShimFolder, environment: Environment) -> Adapted {
    adapt_with(command, folder, environment, |app| permissions(&command[0], app))
}

/// The app's settings with the user's overrides, as lines such as `LD_PRELOAD=…`.
fn permissions(flatpak: &OsStr, app: &OsStr) -> Vec<u8> {
    let mut query = Command::new(flatpak);
    query.args(["info", "--show-permissions"]).arg(app).stdin(Stdio::null());
    query.output().map(|output| output.stdout).unwrap_or_default()
}

fn adapt_with(
    command: &[OsString],
    folder: &ShimFolder,
    environment: Environment,
    permissions: impl FnOnce(&OsStr) -> Vec<u8>,
) -> Adapted {
    // Flatpak too takes the first two words that are no options for its subcommand and the app.
    let mut plain_words = (1..command.len()).filter(|&at| !command[at].as_bytes().starts_with(b"-"));
    let (Some(subcommand), Some(app)) = (plain_words.next(), plain_words.next()) else { return Adapted::Unchanged };
    let options_end = (subcommand..app).find(|&at| command[at] == "--").unwrap_or(app);
    let (options, access) = (&command[..options_end], joined(&[&"--filesystem=", &folder.0, &":ro"]));
    if command[subcommand] != "run" || options.contains(&access) {
        return Adapted::Unchanged;
    }
    let (permissions, mut added) = (permissions(&command[app]), vec![access]);
    for (name, entry) in folder.variables() {
        let value = value_inside(name, options, &permissions, environment);
        added.push(joined(&[&"--env=", &name, &"=", &with_entry(&value, &entry)]));
    }
    Adapted::Command([options, &added, &command[options_end..]].concat())
}

fn value_inside(name: &str, options: &[OsString], permissions: &[u8], environment: Environment) -> OsString {
    let value_in =
        |setting: &[u8]| Some(OsStr::from_bytes(setting.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?).to_owned());
    let from_option = options.iter().rev().find_map(|option| match option.as_bytes().strip_prefix(b"--unset-env=") {
        Some(unset) => (unset == name.as_bytes()).then(OsString::new),
        None => value_in(option.as_bytes().strip_prefix(b"--env=")?),
    });
    let is_inherited = name != "LD_PRELOAD" && !options.iter().any(|option| option == "--clear-env");
    let inherited = || environment(name).filter(|_| is_inherited);
    let from_app = || permissions.split(|&byte| byte == b'\n').find_map(value_in);
    from_option.or_else(from_app).or_else(inherited).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::words;

    #[test]
    fn the_flags_go_before_the_app_and_keep_its_own_settings() {
        let adapt = |command: &[OsString]| {
            adapt_with(command, &ShimFolder("/f".into()), &|_| None, |_| b"[Environment]\nLD_PRELOAD=own.so\n".to_vec())
        };
        let expected = words(
            "flatpak -v run --env=OPENCL_LAYERS=l.so --filesystem=/f:ro --env=LD_PRELOAD=own.so:/f/$PLATFORM/clreplay-shim.so \
             --env=OPENCL_LAYERS=l.so:/f/$PLATFORM/clreplay-layer.so org.App --env=x",
        );
        assert_eq!(adapt(&expected), Adapted::Unchanged);
        assert_eq!(
            adapt(&words("flatpak -v run --env=OPENCL_LAYERS=l.so org.App --env=x")),
            Adapted::Command(expected)
        );
        let Adapted::Command(ended) = adapt(&words("flatpak run -- org.App")) else { panic!("it is adapted") };
        assert!(ended.ends_with(&words("-- org.App")));
        assert_eq!(adapt(&words("flatpak info run")), Adapted::Unchanged);
    }
}
