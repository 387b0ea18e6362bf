//! Collects what kernels print.

use libloading::Library;
use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::Path;
use std::sync::LazyLock;

/// The system's two C runtimes. Each has its own buffers and settings, and a driver may use either.
pub(super) fn c_runtimes() -> &'static [Library] {
    static LOADED: LazyLock<Vec<Library>> = LazyLock::new(|| {
        // SAFETY: these are parts of Windows.
        ["msvcrt.dll", "ucrtbase.dll"].into_iter().filter_map(|name| unsafe { Library::new(name) }.ok()).collect()
    });
    &LOADED
}

pub(super) fn flush_c_streams() {
    for runtime in c_runtimes() {
        // SAFETY: this is the function's signature, and a null stream means all streams.
        _ = unsafe {
            runtime.get::<unsafe extern "C" fn(*mut c_void) -> i32>("fflush").map(|it| it(std::ptr::null_mut()))
        };
    }
}

/// A file for a worker's standard output. One that is opened for appending could not be emptied.
pub(crate) fn printed_file(scratch: &Path) -> io::Result<File> {
    tempfile::tempfile_in(scratch)
}

/// Takes what kernels printed since the last time, up to `max` bytes, if standard output is a [`printed_file`].
pub(crate) fn take_printed(max: usize) -> Vec<u8> {
    flush_c_streams();
    // SAFETY: standard output is open, and is not closed here.
    let output = std::mem::ManuallyDrop::new(unsafe { File::from_raw_handle(io::stdout().as_raw_handle()) });
    let mut text = without_carriage_returns(&take(&output, max.saturating_mul(2)).unwrap_or_default());
    text.truncate(max);
    text
}

fn take(mut output: &File, max: usize) -> io::Result<Vec<u8>> {
    let mut text = vec![0; (output.metadata()?.len() as usize).min(max)];
    if !text.is_empty() {
        output.rewind()?;
        output.read_exact(&mut text)?;
        output.rewind()?;
        output.set_len(0)?;
    }
    Ok(text)
}

/// Takes back the carriage return that a C runtime writes before each line feed.
fn without_carriage_returns(text: &[u8]) -> Vec<u8> {
    (0..text.len()).filter(|at| !text[*at..].starts_with(b"\r\n")).map(|at| text[at]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernels_own_carriage_return_stays() {
        assert_eq!(super::without_carriage_returns(b"a\r\nb\r\r\nc\rd\n"), b"a\nb\r\nc\rd\n");
    }
}
