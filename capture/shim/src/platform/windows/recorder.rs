//! Finds the recorder from the shim's own file, and sends it requests.

use clreplay_channel::{Channel, Client, LossCause, Request, ShimConfig};
use clreplay_sandbox::{file_name, path_from};
use std::ffi::{CString, c_void};
use std::fs::File;
use std::sync::OnceLock;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW, GetModuleHandleExW,
};

/// What the shim's file tells.
pub struct RecorderLink {
    pub config: ShimConfig,
    pub client: Client,
    /// That file's path.
    pub(super) shim: CString,
}

/// From its first use on, the shim is never unloaded.
pub fn link() -> Option<&'static RecorderLink> {
    static LINK: OnceLock<Option<RecorderLink>> = OnceLock::new();
    let read = || {
        let path = module_path(pin((&raw const LINK).cast())?)?;
        let config = ShimConfig::read(&File::open(&path).ok()?)?;
        let client = Client { address: config.channel, socket: None };
        Some(RecorderLink { config, client, shim: CString::new(path).ok()? })
    };
    LINK.get_or_init(read).as_ref()
}

/// The module that holds this address, which from now on is never unloaded.
pub(super) fn pin(address: *const c_void) -> Option<HMODULE> {
    let (flags, mut module) =
        (GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, std::ptr::null_mut());
    // SAFETY: the address is only looked up, and the pointer outlives the call.
    (unsafe { GetModuleHandleExW(flags, address.cast(), &raw mut module) } != 0).then_some(module)
}

pub(super) fn module_path(module: HMODULE) -> Option<String> {
    // SAFETY: the call writes no more than the room that it is given.
    path_from(|path, room| unsafe { GetModuleFileNameW(module, path, room) })
}

/// The name of this process's executable.
pub(super) fn program() -> String {
    file_name(&module_path(std::ptr::null_mut()).unwrap_or_default()).to_owned()
}

/// Tells the recorder something, if it is still there.
pub(super) fn send(request: &Request) {
    link().map(|link| link.client.send(request));
}

impl RecorderLink {
    /// Joins the channel, or else lets the recorder know that this process is lost.
    pub(super) fn join(&self) -> Option<Channel> {
        self.client
            .join()
            .map_err(|error| send(&Request::Lost(program(), LossCause::NoChannel(error.to_string()))))
            .ok()
    }
}
