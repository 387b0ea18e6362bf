//! Finds the recorder from the shim's own file, and sends it requests.

use super::{keeping_errno, libraries};
use clreplay_channel::{Channel, Client, LossCause, Request, ShimConfig};
use clreplay_sandbox::{SOCKET, ShimFolder, UNREACHABLE};
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::OnceLock;

/// What the shim's file tells. It is read as the shim loads, since the process may lose sight of that file.
pub struct RecorderLink {
    pub config: ShimConfig,
    pub client: Client,
    /// The folder of the shim's file, unless that is one of the recorder's descriptors.
    folder: Option<PathBuf>,
    joined_early: OnceLock<Channel>,
}

pub fn link() -> Option<&'static RecorderLink> {
    static LINK: OnceLock<Option<RecorderLink>> = OnceLock::new();
    let read = || {
        let file = libraries::own_file()?;
        let config = ShimConfig::read(&File::open(&file).ok()?)?;
        let folder = file.parent().filter(|_| file.extension().is_some()).map(PathBuf::from);
        let client = Client { address: config.channel, socket: folder.as_ref().map(|folder| folder.join(SOCKET)) };
        Some(RecorderLink { config, client, folder, joined_early: OnceLock::new() })
    };
    LINK.get_or_init(|| keeping_errno(read)).as_ref()
}

impl RecorderLink {
    pub fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// The folder, without the link that `$PLATFORM` led through.
    pub fn folder(&self) -> Option<ShimFolder> {
        self.folder.as_ref().map(|folder| ShimFolder(folder.canonicalize().unwrap_or_else(|_| folder.clone())))
    }

    /// Joins the channel while the process can still reach the recorder, in case it calls OpenCL when it no longer can.
    pub fn join_early(&self) -> Option<()> {
        if self.joined_early.get().is_some() { Some(()) } else { self.joined_early.set(self.client.join().ok()?).ok() }
    }

    /// Joins the channel, or else lets the recorder know that this process is lost.
    pub fn join(&self) -> Option<Channel> {
        let report = |error: std::io::Error| {
            let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
            let name = program.file_name().unwrap_or("a process".as_ref()).to_string_lossy().into_owned();
            let is_refused = error.kind() == ErrorKind::PermissionDenied;
            if is_refused {
                self.mark_loss()
            } else {
                self.send(&Request::Lost(name, LossCause::NoChannel(error.to_string())))
            }
        };
        self.joined_early.get().copied().or_else(|| keeping_errno(|| self.client.join().map_err(report).ok()))
    }

    pub fn send(&self, request: &Request) {
        if self.client.send(request).is_err() && matches!(request, Request::Lost(..)) {
            self.mark_loss();
        }
    }

    fn mark_loss(&self) {
        self.folder.as_ref().map(|folder| File::open(folder.join(UNREACHABLE)));
    }
}
