//! The two functions that Rust's standard library and the unwinder need, and that an older glibc lacks.
//!
//! A container's glibc may be older than the one that the shim was linked with. The recorder's build script takes the
//! newer symbol versions out of the shim, and these definitions stand in for the newer symbols. They are hidden, so
//! the app keeps its own libc's.

use std::ffi::c_void;

macro_rules! define_hidden {
    ($jump:literal: $($name:literal = $function:ident)*) => {$(
        std::arch::global_asm!(
            concat!(".globl ", $name), concat!(".hidden ", $name), concat!($name, ":"), concat!($jump, " {}"), sym $function
        );
    )*};
}

#[cfg(target_arch = "x86_64")]
define_hidden!("jmp": "fstat64" = file_status "_dl_find_object" = find_object);
#[cfg(target_arch = "aarch64")]
define_hidden!("b": "fstat64" = file_status "_dl_find_object" = find_object);

unsafe extern "C" fn file_status(descriptor: i32, status: *mut libc::stat64) -> i32 {
    // SAFETY: these are `fstat64`'s arguments, and on 64-bit Linux the kernel's structure is libc's.
    unsafe { libc::syscall(libc::SYS_fstat, descriptor, status) as i32 }
}

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: u64,
    end: u64,
    link_map: u64,
    /// The only field that the unwinder reads.
    unwind_table: u64,
}

unsafe extern "C" fn find_object(address: u64, found: *mut FoundObject) -> i32 {
    /// `wanted` holds the address, and gets the table.
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, wanted: *mut c_void) -> i32 {
        // SAFETY: libc passes a valid description, and the word given below.
        let (base, segments, wanted) = unsafe {
            let library = &*library;
            let segments = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            (library.dlpi_addr, segments, &mut *wanted.cast::<u64>())
        };
        let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let holds = of_kind(libc::PT_LOAD).any(|it| wanted.wrapping_sub(base.wrapping_add(it.p_vaddr)) < it.p_memsz);
        if holds {
            *wanted = of_kind(libc::PT_GNU_EH_FRAME).next().map_or(0, |table| base.wrapping_add(table.p_vaddr));
        }
        holds.into()
    }
    let mut wanted = address;
    // SAFETY: the word outlives the call, and `found` is `_dl_find_object`'s argument.
    unsafe {
        if libc::dl_iterate_phdr(Some(visit), (&raw mut wanted).cast()) == 0 {
            return -1;
        }
        found.write(FoundObject { flags: 0, start: 0, end: 0, link_map: 0, unwind_table: wanted });
    }
    0
}
