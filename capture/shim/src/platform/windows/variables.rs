//! Sets the apps' cache switches in a new process's environment, so that no wrapper script's setting comes after.

use clreplay_channel::caches;
use std::ffi::c_void;
use windows_sys::Win32::System::Environment::{FreeEnvironmentStringsW, GetEnvironmentStringsW};
use windows_sys::Win32::System::Threading::CREATE_UNICODE_ENVIRONMENT;

/// An environment block, in the system's code page or in UTF-16.
pub enum Variables {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl Variables {
    /// The block for a process that would have got this one, unless that has the switches already.
    ///
    /// # Safety
    /// These must be valid arguments for `CreateProcess`.
    pub unsafe fn with_switches(block: *const c_void, flags: u32) -> Option<Self> {
        // SAFETY: the caller's promise. Null stands for this process's own block, a copy of which is freed after its use.
        unsafe {
            if block.is_null() {
                let own = Some(GetEnvironmentStringsW()).filter(|own| !own.is_null())?;
                let changed = with_switches(own);
                FreeEnvironmentStringsW(own);
                changed.map(Self::Wide)
            } else if flags & CREATE_UNICODE_ENVIRONMENT != 0 {
                with_switches(block.cast()).map(Self::Wide)
            } else {
                with_switches(block.cast()).map(Self::Narrow)
            }
        }
    }

    /// The block's address, and the flags to pass with it.
    pub fn as_arguments(&self, flags: u32) -> (*const c_void, u32) {
        match self {
            Self::Narrow(block) => (block.as_ptr().cast(), flags),
            Self::Wide(block) => (block.as_ptr().cast(), flags | CREATE_UNICODE_ENVIRONMENT),
        }
    }
}

/// # Safety
/// The block must hold terminated entries, and then an empty one.
unsafe fn with_switches<T: Copy + From<u8> + Into<u16>>(mut block: *const T) -> Option<Vec<T>> {
    // SAFETY: the caller's promise.
    let next_entry = || unsafe {
        let length = (0..).take_while(|at| block.add(*at).read_unaligned().into() != 0).count();
        let entry = Vec::from_iter((0..length).map(|at| block.add(at).read_unaligned()));
        block = block.add(length + 1);
        (length > 0).then_some(entry)
    };
    let mut entries = Vec::from_iter(std::iter::from_fn(next_entry));
    let upper_case = |entry: &Vec<T>| {
        String::from_utf16_lossy(&Vec::from_iter(entry.iter().map(|&unit| unit.into()))).to_ascii_uppercase()
    };
    let mut is_changed = false;
    for (name, value) in caches::switches() {
        let (start, setting) = (format!("{name}="), format!("{name}={value}"));
        if !entries.iter().any(|entry| upper_case(entry) == setting) {
            entries.retain(|entry| !upper_case(entry).starts_with(&start));
            let place = entries.partition_point(|entry| upper_case(entry) < setting);
            entries.insert(place, setting.bytes().map(T::from).collect());
            is_changed = true;
        }
    }
    is_changed
        .then(|| entries.into_iter().chain([Vec::new()]).flat_map(|it| it.into_iter().chain([0.into()])).collect())
}
