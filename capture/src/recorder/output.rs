//! Where the recorder's records go: straight to the file, or through a window.

use crate::plan::CapturePlan;
use crate::trace_file;
use crate::window::Window;
use crate::window::entry::{Caller, Entry};
use clreplay_channel::{Digest, HashedBlock};
use clreplay_format::{Blob, BlockId, CallIndex, Device, End, Enter, Origin, ProcessId, Record, Return, Selection};
use clreplay_format::{DeviceTime, LaunchFingerprint, ObjectId, Summary, ThreadId, Writer};
use std::fs::File;
use std::io;
use std::path::Path;

/// Its methods are those of a [`Writer`]. Calls have their numbers in the whole run.
#[allow(clippy::large_enum_variant, reason = "there is one, and a cheap call should not follow a pointer to it")]
pub enum Output {
    Whole(Writer),
    Window(Box<Window>),
}

impl Output {
    pub fn new(file: File, path: &Path, origin: Origin, plan: &CapturePlan) -> io::Result<Self> {
        let mut selection = Selection::default();
        selection.is_sampled = plan.is_sampled;
        if plan.has_window() {
            return Ok(Self::Window(Box::new(Window::new(file, path, origin, selection, plan.last.is_some())?)));
        }
        let mut writer = trace_file::begin(file, origin, selection)?;
        writer.allow_quick_compression();
        Ok(Self::Whole(writer))
    }

    pub fn window(&self) -> Option<&Window> {
        if let Self::Window(window) = self { Some(window) } else { None }
    }

    pub fn window_mut(&mut self) -> Option<&mut Window> {
        if let Self::Window(window) = self { Some(window) } else { None }
    }

    #[inline]
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        match self {
            Self::Whole(writer) => writer.enter(enter),
            Self::Window(window) => window.enter(enter),
        }
    }

    #[inline]
    pub fn returned(&mut self, call: CallIndex, returned: &Return) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.returned(call, returned),
            Self::Window(window) => window.returned(call, returned),
        }
    }

    /// Appends a whole `clSetKernelArg` that has succeeded, with a value that is no handle.
    #[inline]
    pub fn set_kernel_arg(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        kernel: ObjectId,
        index: u32,
        value: &[u8],
    ) -> io::Result<CallIndex> {
        match self {
            Self::Whole(writer) => writer.set_kernel_arg(process, thread, kernel, index, value),
            Self::Window(window) => window.set_kernel_arg(Caller { process, thread }, kernel, index, value),
        }
    }

    pub fn device(&mut self, process: ProcessId, device: Device) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.record(&Record::Device(device)),
            Self::Window(window) => window.push(Entry::Device(process, Box::new(device))),
        }
    }

    /// The shim takes none where there is a window, whose calls get other numbers.
    pub fn launch_fingerprint(&mut self, fingerprint: LaunchFingerprint) -> io::Result<()> {
        if let Self::Whole(writer) = self { writer.launch_fingerprint(fingerprint) } else { Ok(()) }
    }

    pub fn device_time(&mut self, time: DeviceTime) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.device_time(time),
            Self::Window(window) => window.push(Entry::DeviceTime(time.call, [time.queued, time.start, time.end])),
        }
    }

    /// Appends a record that has no method of its own.
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        let window = match self {
            Self::Whole(writer) => return writer.record(record),
            Self::Window(window) => window,
        };
        window.push(match record {
            Record::Process(process) => Entry::Process(Box::new(process.clone())),
            Record::Fact(call, fact) => Entry::Fact(*call, Box::new(fact.clone())),
            Record::Limitation(limitation) => Entry::Limitation(limitation.clone()),
            Record::ProcessEnd(process, end) => Entry::ProcessEnd(*process, *end),
            _ => return Err(io::Error::other("a record came the wrong way")),
        })
    }

    /// Takes a program's bytes. A window holds them with the program, since it may need them at any later time.
    pub fn blob(&mut self, bytes: &[u8]) -> io::Result<Blob> {
        match self {
            Self::Whole(writer) => writer.blob(bytes),
            Self::Window(_) => Ok(Blob::Inline(bytes.to_vec())),
        }
    }

    /// Every block of the app's comes through here.
    pub fn add_blocks(&mut self, blocks: &[HashedBlock]) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.hashed_blocks(blocks),
            Self::Window(window) => blocks.iter().try_for_each(|&(digest, block)| window.add_block(digest, block)),
        }
    }

    pub fn known_block(&mut self, digest: Digest) -> Option<BlockId> {
        match self {
            Self::Whole(writer) => writer.known_block(digest),
            Self::Window(window) => window.known_block(digest),
        }
    }

    /// The counts of the whole run so far, and whether it has had a device.
    #[inline]
    pub fn summary(&self) -> &Summary {
        match self {
            Self::Whole(writer) => writer.summary(),
            Self::Window(window) => &window.run,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(writer) => writer.size(),
            Self::Window(window) => window.size(),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.flush(),
            Self::Window(window) => window.flush(),
        }
    }

    pub fn sync(&mut self) -> io::Result<()> {
        match self {
            Self::Whole(writer) => writer.sync(),
            Self::Window(window) => window.sync(),
        }
    }

    pub fn finish(self, end: End) -> io::Result<Summary> {
        match self {
            Self::Whole(writer) => writer.finish(end),
            Self::Window(window) => window.finish(end),
        }
    }
}
