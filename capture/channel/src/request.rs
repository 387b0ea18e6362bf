//! What a process asks of the recorder over a socket or pipe, before it has a ring or without ever having one.
//!
//! Each request has a connection of its own, so the app is left with no descriptor.

use crate::platform::{Connection, SharedFiles};
use crate::{Address, Channel, ProcessKey, clock};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;

const MAX_BYTES: usize = 16 << 10;

/// A message to the recorder's socket.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks for the channel's files.
    Join,
    /// The process that sends this has this key.
    Introduce(ProcessKey),
    /// The calls of the program of this name cannot be recorded.
    Lost(String, LossCause),
    /// A program is starting without the shim. It may yet load OpenCL.
    StartsWithoutShim,
    /// A program that the shim cannot follow is starting. This tells the user what to do.
    Advice(String),
    /// The program at this path is starting, and the shim cannot be loaded into it. It may never use OpenCL.
    CannotLoadShim(String, LossCause),
    /// The program of this name has loaded a driver outside any call. Its calls are lost unless it joins.
    LoadsDriver(String),
    /// Asks only whether the recorder is still there.
    Ping,
}

/// Why a program's calls cannot be recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LossCause {
    /// The shim is a 64-bit library.
    Is32Bit,
    /// Neither `LD_PRELOAD` nor `OPENCL_LAYERS` names the shim.
    ClearedEnvironment,
    /// The shim's file cannot be seen or loaded from where the program runs.
    HiddenShim,
    /// The shim is not preloaded, and the loader has no layers.
    NoLayers,
    /// The shim could not join the channel, with this error.
    NoChannel(String),
    /// The program of this name starts it, and the shim cannot follow.
    StartedBy(String),
    /// The system keeps foreign code out of the process, or the process runs in a sandbox or as another user.
    Protected,
    /// It reaches its driver through no library that exports OpenCL's functions.
    NoLoader,
}

impl Request {
    pub(crate) fn read(stream: &Connection) -> io::Result<Self> {
        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        let mut bytes = vec![0; u16::from_le_bytes(length).into()];
        stream.read_exact(&mut bytes)?;
        let config = bincode::config::legacy().with_limit::<MAX_BYTES>();
        Ok(bincode::serde::decode_from_slice(&bytes, config).map_err(io::Error::other)?.0)
    }

    fn write(&self, stream: &Connection) -> io::Result<()> {
        let bytes = bincode::serde::encode_to_vec(self, bincode::config::legacy()).map_err(io::Error::other)?;
        let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
        stream.send(&[&length.to_le_bytes(), &bytes[..]].concat(), None)
    }
}

/// The ways to a recorder. A sandbox closes one with its own network namespace, and the other by hiding the file.
pub struct Client {
    /// The socket that has no file.
    pub address: Address,
    /// The socket that has one. Windows has none.
    pub socket: Option<PathBuf>,
}

impl Client {
    /// Joins the recorder's channel.
    pub fn join(&self) -> io::Result<Channel> {
        Channel::over(&self.exchange(&Request::Join)?.1)
    }

    /// Tells the recorder which process has this key, and takes on the recorder's clock.
    pub fn introduce(&self, process: ProcessKey) -> io::Result<()> {
        let asked = clock::now();
        let (recorder_time, _) = self.exchange(&Request::Introduce(process))?;
        clock::follow_clock(asked, recorder_time);
        Ok(())
    }

    /// Returns once the recorder has the request.
    pub fn send(&self, request: &Request) -> io::Result<()> {
        self.exchange(request).map(drop)
    }

    /// Every answer is the recorder's time, and any files.
    fn exchange(&self, request: &Request) -> io::Result<(u64, SharedFiles)> {
        let stream = Connection::open(self.address, self.socket.as_deref())?;
        request.write(&stream)?;
        stream.receive()
    }
}
