//! Starts the app's processes and looks after them, with the shim's file and the console events that they need.

use super::process_watch::ending;
use super::shim_file::ShimFile;
use super::{app_command, console_events, descendants, terminated};
use crate::environment::{cache_switches, extended};
use crate::options::CaptureOptions;
use clreplay_channel::{Request, Server, ShimConfig};
use clreplay_format::Ending;
use clreplay_sandbox::load_shim_into;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::os::windows::process::CommandExt;
use std::process::Child;
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::Storage::FileSystem::GetBinaryTypeW;
use windows_sys::Win32::System::Threading::{CREATE_SUSPENDED, TerminateProcess};

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// The command's process, and all that descend from it.
pub struct AppProcesses {
    shim: ShimFile,
    /// Until its end has been reported.
    command: Option<Child>,
}

impl AppProcesses {
    /// Takes over this process's console events, and puts the shim where the app can load it.
    pub fn prepare(server: &mut Server, empty_folder: Option<Vec<u8>>) -> io::Result<Self> {
        console_events::catch()?;
        // No loader for Windows cuts its list of layers, so the shim needs no copy of it.
        let shim = ShimFile::create(&ShimConfig { channel: server.address, layers: Vec::new(), empty_folder })?;
        Ok(Self { shim, command: None })
    }

    /// Starts the command. Gives its id, and what is known already of calls that will not be recorded.
    pub fn start(&mut self, options: &CaptureOptions) -> io::Result<(u32, Vec<Request>)> {
        let (mut command, shim) = (app_command::prepare(&options.command[0], &options.command[1..]), &self.shim.path);
        command.env("OPENCL_LAYERS", extended("OPENCL_LAYERS", shim)).envs(cache_switches(options.keep_caches));
        let (shim, started) = (CString::new(shim.as_str())?, command.creation_flags(CREATE_SUSPENDED).spawn());
        let child = self.command.insert(started.map_err(|error| explained(error, command.get_program()))?);
        descendants::follow(child.as_handle());
        let foreseen = load_shim_into(child.as_handle(), &shim).err();
        // SAFETY: the handle is open.
        unsafe { NtResumeProcess(child.as_raw_handle()) };
        Ok((child.id(), foreseen.into_iter().collect()))
    }

    /// Says whether Ctrl-C has been pressed. The console tells its own processes, but an app with windows is not among
    /// them, so the command is ended here as that key would have ended it.
    pub fn forward_signals(&mut self, command: Option<u32>) -> bool {
        let Some(told) = console_events::take() else { return false };
        let was_left_out = |pid| told.contains(&std::process::id()) && !told.contains(&pid);
        if let Some(child) = self.command.as_ref().filter(|_| command.is_some_and(was_left_out)) {
            // SAFETY: the handle is open.
            unsafe { TerminateProcess(child.as_raw_handle(), STATUS_CONTROL_C_EXIT as u32) };
        }
        true
    }

    /// Reports the command's end, and says whether any process is left.
    pub fn reap(&mut self, mut ended: impl FnMut(u32, Ending)) -> bool {
        if let Some((child, ending)) = self.command.as_ref().and_then(|it| Some((it, ending(it.as_handle())?))) {
            ended(child.id(), ending);
            self.command = None;
        }
        self.shim.has_users = self.command.is_some() || !descendants::running().is_empty();
        self.shim.has_users
    }
}

/// Not every Windows can run a 32-bit program, and its error does not say that this is one.
fn explained(error: io::Error, program: &OsStr) -> io::Error {
    const SCS_32BIT_BINARY: u32 = 0;
    let mut kind = 0;
    // SAFETY: the path is terminated, and the pointer outlives the call.
    if unsafe { GetBinaryTypeW(terminated(program).as_ptr(), &raw mut kind) } != 0 && kind == SCS_32BIT_BINARY {
        return io::Error::new(
            error.kind(),
            format!("{error}; it is a 32-bit program, and only 64-bit ones can be recorded"),
        );
    }
    error
}
