//! The channel's memory: one section for the header, and one for the rings.
//!
//! The rings' section is only reserved. A ring takes address space and counts against the commit limit once it is used.

use super::address::{Address, owned};
use crate::rings::{RINGS, Ring, bytes_of_first};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEM_COMMIT, MapViewOfFile, OpenFileMappingW, PAGE_READWRITE, SEC_COMMIT,
    SEC_RESERVE, VirtualAlloc,
};

const HEADER: &str = "header";
const ALL_RINGS: &str = "rings";

/// The sections of a channel, which any process opens by their names.
pub(crate) struct SharedFiles {
    pub(super) address: Address,
    /// The recorder's handles, which keep those names.
    pub(super) _created: Vec<OwnedHandle>,
}

impl SharedFiles {
    fn open(&self, section: &str) -> io::Result<OwnedHandle> {
        // SAFETY: the name is terminated, and the handle is new.
        unsafe { owned(OpenFileMappingW(FILE_MAP_WRITE, 0, self.address.object(section).as_ptr())) }
    }

    pub fn map_header(&self, size: usize) -> io::Result<*mut u8> {
        map(&self.open(HEADER)?, 0, size)
    }
}

fn map(section: &OwnedHandle, offset: usize, size: usize) -> io::Result<*mut u8> {
    // SAFETY: the system picks a free address.
    let view = unsafe { MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, offset as u32, size) }.Value;
    if view.is_null() { Err(io::Error::last_os_error()) } else { Ok(view.cast()) }
}

/// The rings lie one after the other, whatever the process's limits.
#[derive(Clone, Copy)]
pub(crate) struct RingLayout;

impl RingLayout {
    pub fn new() -> Self {
        Self
    }

    pub fn create_files(&self, address: Address, header_bytes: usize) -> io::Result<SharedFiles> {
        let create = |section, flags, size: usize| {
            let (name, flags) = (address.object(section), PAGE_READWRITE | flags);
            // SAFETY: the name is terminated, and the handle is new.
            unsafe {
                owned(CreateFileMappingW(INVALID_HANDLE_VALUE, std::ptr::null(), flags, 0, size as _, name.as_ptr()))
            }
        };
        let sections =
            [create(HEADER, SEC_COMMIT, header_bytes)?, create(ALL_RINGS, SEC_RESERVE, bytes_of_first(RINGS))?];
        Ok(SharedFiles { address, _created: sections.into() })
    }
}

/// The rings that this process has mapped.
pub(crate) struct RingMappings {
    section: OwnedHandle,
    rings: Vec<Option<Ring>>,
}

impl RingMappings {
    pub fn new(_: RingLayout, files: &SharedFiles) -> io::Result<Self> {
        Ok(Self { section: files.open(ALL_RINGS)?, rings: vec![None; RINGS] })
    }

    /// The ring at this index, unless there is none or no memory for it.
    pub fn get(&mut self, index: usize) -> Option<Ring> {
        if self.rings.get(index)?.is_none() {
            let (offset, end) = (bytes_of_first(index), bytes_of_first(index + 1));
            let view = map(&self.section, offset, end - offset).ok()?;
            // SAFETY: the pages are the view's. Committing them again keeps their contents.
            let start = unsafe { VirtualAlloc(view.cast(), end - offset, MEM_COMMIT, PAGE_READWRITE) };
            self.rings[index] = (!start.is_null()).then(|| Ring { start: start.cast(), words: (end - offset) / 8 });
        }
        self.rings[index]
    }
}
