//! A real `sshd` on a loopback port, with keys, a configuration and a home folder that belong to one test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::{Lab, Run, executable, platform};

const SSHD: &str = "/usr/sbin/sshd";

/// The server, which stops when this is dropped. Every host name leads to it.
pub struct Sshd {
    folder: PathBuf,
    listener: Child,
}

fn quoted(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test.sh"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

impl Sshd {
    /// Starts one whose files lie in the lab's folder `sshd`.
    pub fn start(lab: &Lab) -> Self {
        let folder = lab.path("sshd");
        let at = folder.display();
        for key in ["host_key", "user_key"] {
            lab.write("sshd/home/.keep", "");
            succeed(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key)));
        }
        fs::create_dir_all(folder.join("tmp")).expect("the lab is writable");
        lab.write("sshd/known_hosts", [&b"test "[..], &lab.read("sshd/host_key.pub")].concat());
        let ssh = quoted(succeed(Command::new("sh").args(["-c", "command -v ssh"])));
        let wrapper = format!(
            "#!/bin/sh\nprintf '%s\\n' \"$@\" >>'{at}/arguments'\n\
             if [ -n \"$SENT_BYTES\" ]; then tee \"$SENT_BYTES\" | {ssh} -F '{at}/ssh_config' \"$@\"; exit; fi\n\
             exec {ssh} -F '{at}/ssh_config' \"$@\"\n"
        );
        succeed(Command::new("chmod").arg("+x").arg(lab.write("sshd/bin/ssh", wrapper)));
        let login = format!(
            "export TEST_SSHD='{at}' TMPDIR='{at}/tmp'\ncd\n. \"{at}/host-$TEST_HOST\"\n\
             exec \"${{LOGIN_SHELL:-sh}}\" -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        lab.write("sshd/login", login);
        // As root, it needs this empty folder, and PAM to let it into an account that has no password.
        let uses_pam =
            if platform::is_root() { fs::create_dir_all("/run/sshd").map_or("no", |()| "yes") } else { "no" };
        // Another process can take a free port first.
        for _ in 0..10 {
            let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
            let port = free.expect("loopback has a free port").port();
            let server = format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey \"{at}/host_key\"\nAuthorizedKeysFile \"{at}/user_key.pub\"\n\
                 PidFile none\nStrictModes no\nUsePAM {uses_pam}\nAuthenticationMethods publickey\nPermitUserRC no\n\
                 DisableForwarding yes\nSetEnv \"HOME={at}/home\"\nAcceptEnv TEST_HOST\nForceCommand exec sh '{at}/login'\n"
            );
            let client = format!(
                "Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile \"{at}/user_key\"\nIdentitiesOnly yes\n\
                 IdentityAgent none\nHostKeyAlias test\nUserKnownHostsFile \"{at}/known_hosts\"\n\
                 GlobalKnownHostsFile none\nBatchMode yes\nKexAlgorithms curve25519-sha256\n"
            );
            lab.write("sshd/ssh_config", client);
            let (config, log) = (lab.write("sshd/sshd_config", server), lab.write("sshd/log", ""));
            let mut command = Command::new(SSHD);
            command.args(["-D", "-f"]).arg(config).arg("-E").arg(&log).stdin(Stdio::null());
            let listener = command.spawn().unwrap_or_else(|error| panic!("{SSHD}: {error}; run scripts/test.sh"));
            let mut sshd = Self { folder: folder.clone(), listener };
            while sshd.listener.try_wait().expect("the child is ours").is_none() {
                if fs::read_to_string(&log).is_ok_and(|log| log.contains("Server listening")) {
                    return sshd;
                }
                thread::sleep(Duration::from_millis(5));
            }
        }
        panic!("sshd does not start: {}", String::from_utf8_lossy(&lab.read("sshd/log")));
    }

    /// Gives the host of this name the drivers, layers, faults and variables of `like`, and this build of clreplay.
    pub fn host(&self, name: &str, like: Run) {
        let installed = executable().parent().expect("it is in a folder").to_owned();
        self.host_with(name, like, &format!("PATH={}:$PATH", quoted(installed)));
    }

    /// The same without clreplay, and with lines that a login runs first. They may set `LOGIN_SHELL`.
    pub fn host_with(&self, name: &str, like: Run, script: &str) {
        let (command, number) = (like.into_command(), self.folder.read_dir().expect("it exists").count());
        let variables = command.get_envs().filter(|(name, _)| *name != "XDG_CACHE_HOME");
        let exports =
            variables.filter_map(|(name, value)| Some(format!("export {}={}\n", name.display(), quoted(value?))));
        let file = self.folder.join(format!("host-{number}"));
        fs::write(file, String::from_iter(exports) + script).expect("the lab is writable");
        let mut config = File::options().append(true).open(self.folder.join("ssh_config")).expect("it exists");
        writeln!(config, "Host {name}\nSetEnv TEST_HOST={number}").expect("the lab is writable");
    }

    /// Lets a command reach the hosts. With `SENT_BYTES` set, that file gets all that is written to `ssh`.
    pub fn client(&self, run: Run) -> Run {
        let system = env::var_os("PATH").unwrap_or_default();
        let folders = [self.folder.join("bin")].into_iter().chain(env::split_paths(&system));
        run.env("PATH", env::join_paths(folders).expect("no colon in the lab")).env("TEST_SSH_CLIENT", &self.folder)
    }

    /// The folder in which the hosts' clreplay keeps its files.
    pub fn cache(&self) -> PathBuf {
        self.folder.join("home/.cache/clreplay")
    }

    /// Each argument that `ssh` has been given so far.
    pub fn arguments(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("arguments")).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// The id and the command line of each process of this server's hosts and clients.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let marks = ["TEST_SSHD", "TEST_SSH_CLIENT"].map(|name| format!("{name}={}", self.folder.display()));
        let described = |folder: &Path| {
            let text = |name| Some(String::from_utf8_lossy(&fs::read(folder.join(name)).ok()?).into_owned());
            text("environ")?.split('\0').find(|variable| marks.iter().any(|mark| mark == variable))?;
            Some((folder.file_name()?.to_str()?.parse().ok()?, text("cmdline")?.replace('\0', " ")))
        };
        fs::read_dir("/proc").expect("it is mounted").flatten().filter_map(|entry| described(&entry.path())).collect()
    }

    /// Waits until none of those is left, and gives the names in the hosts' temporary folder.
    #[track_caller]
    pub fn await_no_process(&self) -> Vec<PathBuf> {
        let start = Instant::now();
        while !self.processes().is_empty() {
            assert!(start.elapsed() < Duration::from_secs(60), "left behind: {:?}", self.processes());
            thread::sleep(Duration::from_millis(20));
        }
        self.folder.join("tmp").read_dir().expect("it exists").flatten().map(|entry| entry.path()).collect()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        _ = self.listener.kill();
        _ = self.listener.wait();
    }
}
