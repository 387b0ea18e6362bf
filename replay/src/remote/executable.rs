//! Starts this build of clreplay in a shell on another machine, and sends it there first if need be.
//!
//! `sh` may read ahead of the command that it runs. So nothing follows a script until the script has answered.

use super::ssh::read_line;
use crate::cache_folder::{Bounds, CacheFolder};
use crate::platform::SYSTEM_NAME;
use std::env::{self, consts};
use std::fs::File;
use std::io::{self, BufRead, Read, Write};

/// It begins each line that is meant for clreplay. Whatever else a login prints is passed over.
const MARK: &str = "@clreplay:";
const VERSION: &str = concat!("clreplay ", env!("CARGO_PKG_VERSION"), " ");
const READY: &str = "ready";
const BOUNDS: Bounds = Bounds { bytes: u64::MAX, entries: 8, entries_of_a_group: 8 };

/// What [`start_server`] tells as it goes.
pub(super) enum Step {
    Answered,
    /// So many bytes of all have been sent.
    Sending(u64, u64),
    /// So many bytes were sent, and lie at this path.
    Sent(u64, String),
}

/// The line that tells this build from every other: its version, and the hash of its executable.
pub fn build_identity() -> io::Result<String> {
    let hash = blake3::Hasher::new().update_reader(File::open(env::current_exe()?)?)?.finalize();
    Ok(format!("{VERSION}{}", &hash.to_hex()[..32]))
}

/// On the host: ends the exchange with the shell, and keeps the folder of executables within its bounds.
pub(super) fn announce_server(mut output: impl Write) -> io::Result<()> {
    if let Some((folder, own)) = CacheFolder::of_user("bin", BOUNDS).zip(env::current_exe()?.file_name()) {
        _ = folder.open(&own.to_string_lossy()).and_then(|_| folder.evict());
    }
    writeln!(output, "\n{MARK}{READY}").and_then(|()| output.flush())
}

struct Shell<'a, R, W> {
    input: &'a mut W,
    output: &'a mut R,
    tell: &'a dyn Fn(Step),
}

impl<R: BufRead, W: Write> Shell<'_, R, W> {
    /// Runs one line, and gives its first answer.
    fn ask(&mut self, script: &str) -> io::Result<String> {
        // A shell that has gone shows as the end of its output.
        _ = self.input.write_all(format!("{script}\n").as_bytes());
        self.answer()
    }

    fn answer(&mut self) -> io::Result<String> {
        let mut lines = std::iter::from_fn(|| read_line(self.output));
        let answer = lines.find_map(|line| line.lossy().strip_prefix(MARK).map(String::from));
        (self.tell)(Step::Answered);
        answer.ok_or_else(|| io::Error::other("ssh ended before clreplay had started there"))
    }

    /// Sends this executable to the file `$cached`, if that can be written. Another command may be starting a sound one that lies there.
    fn send_executable(&mut self, replaces: bool) -> io::Result<()> {
        let mut file = File::open(env::current_exe()?)?;
        let (size, moving) = (file.metadata()?.len(), if replaces { "-f" } else { "-n" });
        let path = self.ask(&format!(
            r#"(umask 077; mkdir -p "$bin" && part=$(mktemp "$bin/.XXXXXX") || {{ say; exit; }}; say "$cached"; \
            head -c {size} | {{ cat >"$part"; cat >/dev/null; }}; \
            [ "$(wc -c <"$part")" -eq {size} ] && chmod 700 "$part" && mv {moving} "$part" "$cached"; rm -f "$part"; say)"#
        ))?;
        if path.is_empty() {
            return Ok(());
        }
        let mut chunk = vec![0; 64 << 10];
        for sent in (0..size).step_by(chunk.len()) {
            chunk.truncate(usize::try_from(size - sent).unwrap_or(usize::MAX));
            file.read_exact(&mut chunk)?;
            self.input.write_all(&chunk).map_err(|_| io::Error::other("ssh ended while clreplay was being sent"))?;
            (self.tell)(Step::Sending(sent, size));
        }
        self.answer()?;
        (self.tell)(Step::Sent(size, path));
        Ok(())
    }
}

/// Makes the shell become the server. The same build is used if it can be, and else an installed one of this version.
pub(super) fn start_server(input: &mut impl Write, output: &mut impl BufRead, tell: &dyn Fn(Step)) -> io::Result<()> {
    let (own, mut shell) = (build_identity()?, Shell { input, output, tell });
    let hash = &own[VERSION.len()..];
    let platform = shell.ask(&format!(
        r#"case $XDG_CACHE_HOME in /*) bin=$XDG_CACHE_HOME;; *) bin=$HOME/.cache;; esac; bin=$bin/clreplay/bin; \
cached=$bin/clreplay-{hash}; \
installed=$(PATH=$PATH:~/.local/bin:~/.cargo/bin; command -v clreplay); \
say() {{ printf '\n{MARK}%s\n' "$1"; }}; \
ask() {{ say "$([ -e "$1" ] && {{ echo it fails; "$1" host-server --identify 2>&1 </dev/null; }} | tail -n 1)"; }}; \
say "$(uname -sm)"; ask "$installed"; ask "$cached""#
    ))?;
    let (installed, mut cached) = (shell.answer()?, shell.answer()?);
    let is_same_platform = platform == format!("{SYSTEM_NAME} {}", consts::ARCH);
    // One that was sent before may need a newer C library than the host has.
    let has_failed_before = !cached.is_empty() && installed.starts_with(VERSION);
    if installed != own && cached != own && is_same_platform && !has_failed_before {
        shell.send_executable(!cached.is_empty())?;
        cached = shell.ask(r#"ask "$cached""#)?;
    }
    let install = format!("install {VERSION}there");
    let chosen = match () {
        () if cached == own && installed != own => "cached",
        () if installed.starts_with(VERSION) => "installed",
        () => {
            return Err(io::Error::other(match () {
                () if !platform.starts_with("Linux ") => format!("it runs {platform}, and a host must run Linux"),
                () if !is_same_platform => format!("it is {platform}, where this executable cannot run; {install}"),
                () if cached.is_empty() => format!("this executable cannot be saved there; make room, or {install}"),
                () => format!("this executable does not run there ({cached}); {install}"),
            }));
        }
    };
    match shell.ask(&format!(r#"exec "${chosen}" host-server"#))? {
        answer if answer == READY => Ok(()),
        answer => Err(io::Error::other(format!("clreplay answers `{answer}` there"))),
    }
}
