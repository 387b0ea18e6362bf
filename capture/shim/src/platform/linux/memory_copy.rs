//! Copies memory that may be protected at any moment, without ever causing a signal.

use super::keeping_errno;

/// Fills `out` from this address, and says whether it could.
///
/// The source is the local side of the call, which the kernel reads as the thread itself would. So, unlike
/// [`super::copy_memory`], it works for memory that a driver has mapped from its device file.
pub fn copy_unless_protected(address: u64, out: &mut [u8]) -> bool {
    let from = libc::iovec { iov_base: address as _, iov_len: out.len() };
    let to = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    // SAFETY: the kernel writes only to `out`, and checks the addresses that it reads.
    let copy = || unsafe { libc::process_vm_writev(libc::getpid(), &raw const from, 1, &raw const to, 1, 0) };
    keeping_errno(copy) == out.len() as isize
}
