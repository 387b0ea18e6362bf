//! Starts the app's processes and looks after them, with the shim's files and the signals that they need.

use super::shim_files::ShimFiles;
use super::signals::Signals;
use super::{app_command, ending};
use crate::environment;
use crate::options::CaptureOptions;
use clreplay_channel::{Request, Server, ShimConfig};
use clreplay_format::Ending;
use clreplay_sandbox::SOCKET;
use std::io;
use std::os::unix::ffi::OsStringExt;

/// The command's process, and all that descend from it.
pub struct AppProcesses {
    pub(super) shim: ShimFiles,
    signals: Signals,
}

impl AppProcesses {
    /// Takes over this process's children and signals, and puts the shim where the app can load it.
    pub fn prepare(server: &mut Server, empty_folder: Option<Vec<u8>>) -> io::Result<Self> {
        adopt_orphans();
        let mut signals = Signals::catch(server.channel)?;
        let shim = ShimFiles::create(&|entry, file| {
            let layers = environment::extended("OPENCL_LAYERS", entry).into_vec();
            ShimConfig { channel: server.address, layers, empty_folder: empty_folder.clone() }.append(file)
        })?;
        shim.folder.iter().try_for_each(|folder| server.listeners.add(&folder.0.join(SOCKET)))?;
        signals.start_witnesses(shim.removal())?;
        Ok(Self { shim, signals })
    }

    /// Starts the command. Gives its id, and what is known already of calls that will not be recorded.
    pub fn start(&mut self, options: &CaptureOptions) -> io::Result<(u32, Vec<Request>)> {
        let (mut command, foreseen) = app_command::prepare(options, &self.shim);
        Ok((command.spawn()?.id(), foreseen))
    }

    /// Passes signals on to the command, if it still runs. Says whether a new one asked for an end.
    pub fn forward_signals(&mut self, command: Option<u32>) -> bool {
        self.signals.forward(command)
    }

    /// Collects the children that have ended, and says whether any process is left.
    pub fn reap(&mut self, ended: impl FnMut(u32, Ending)) -> bool {
        self.shim.has_users = reap(ended);
        self.shim.has_users
    }
}

/// Makes orphans among this process's descendants its own children, so that it knows of them.
fn adopt_orphans() {
    // SAFETY: neither call takes a pointer. An ignored SIGCHLD would have children reaped unseen.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

fn reap(mut ended: impl FnMut(u32, Ending)) -> bool {
    loop {
        let mut status = 0;
        // SAFETY: the pointer outlives the call.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            pid @ 1.. => ended(pid as u32, ending(status)),
            result => return result == 0,
        }
    }
}
