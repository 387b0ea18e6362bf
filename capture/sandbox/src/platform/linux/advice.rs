//! Tells the user what to do about programs that start an app where the shim cannot be taken.

use super::shim_folder::ShimFolder;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The programs that may need advice.
pub const LAUNCHERS: [&str; 12] = [
    "sudo",
    "doas",
    "pkexec",
    "su",
    "runuser",
    "docker",
    "podman",
    "snap",
    "flatpak-spawn",
    "systemd-run",
    "firejail",
    "toolbox",
];

/// Those that then run this machine's programs without either of the shim's variables.
pub const CLEARS_VARIABLES: [&str; 6] = ["sudo", "doas", "pkexec", "su", "runuser", "systemd-run"];

/// The advice for a command whose program has this name, unless the shim gets through it as it is.
pub fn for_command(name: &str, arguments: &[OsString], folder: &ShimFolder) -> Option<String> {
    let has = |words: &[&str]| arguments.iter().any(|argument| words.iter().any(|word| argument == word));
    let passes_shim = arguments.iter().any(|it| it.as_bytes().windows(10).any(|part| part == b"LD_PRELOAD"));
    let inside = |place: &str| format!("run `clreplay capture` {place} instead");
    let step = match name {
        _ if passes_shim => return None,
        "sudo" | "doas" | "pkexec" => format!("put `{name}` before `clreplay capture` instead"),
        "su" | "runuser" if has(&["-", "-l", "--login"]) => {
            "add `--whitelist-environment=LD_PRELOAD,OPENCL_LAYERS` to it".into()
        }
        "docker" | "podman" if has(&["run"]) && !has(&["compose"]) => {
            let parent = folder.parent().display();
            format!(
                "add `--volume {parent}:{parent}:ro --env LD_PRELOAD --env OPENCL_LAYERS --security-opt label=disable` \
                 after `run`"
            )
        }
        "docker" | "podman" | "toolbox" if has(&["exec", "start", "up", "run", "enter"]) => inside("in the container"),
        "snap" if has(&["run"]) => {
            format!("copy clreplay to ~/snap/NAME/common, and {}", inside("in `snap run --shell NAME`"))
        }
        "flatpak-spawn" if has(&["--host"]) => inside("after `flatpak-spawn --host`"),
        "systemd-run" if !has(&["--scope"]) => "add `--scope` to it".into(),
        "firejail" => inside("after `firejail` and its options"),
        _ => return None,
    };
    Some(format!("OpenCL calls of what {name} starts may not be recorded: {step}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::words;

    #[test]
    fn only_commands_that_lose_the_shim_get_advice() {
        let advice = |name, line| for_command(name, &words(line), &ShimFolder("/tmp/user/id".into()));
        assert!(advice("docker", "run image app").unwrap().contains("--volume /tmp/user:/tmp/user:ro"));
        assert!(advice("su", "- name -c app").is_some());
        for (name, line) in [("docker", "ps"), ("docker", "run --env LD_PRELOAD image"), ("su", "name -c app")] {
            assert_eq!(advice(name, line), None);
        }
    }
}
