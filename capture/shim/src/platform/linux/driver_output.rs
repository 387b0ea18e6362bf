//! Copies what drivers write to standard output.
//!
//! Only the drivers' own imports of libc's output functions are redirected, so the app's text never comes here. Each
//! call goes to libc first and unchanged, so descriptors, stdio's buffers and the order of the output stay as they are.

use super::import_patching::Imports;
use super::keeping_errno;
use super::libraries::{self, Dlsym, SymbolScope, dlsym_through, is_named};
use crate::connection::{self, contain_panic};
use crate::printed_output::OUTPUT;
use clreplay_format::Fact;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// How the file names of drivers' libraries begin. What any other library prints is taken for the app's.
///
/// A driver must print only through the functions below. Oclgrind, for one, prints a part of each line to `std::cout`.
const DRIVER_LIBRARIES: [&str; 6] =
    ["libpocl.", "libpocl-", "libintelocl.", "libRusticlOpenCL.", "libnvidia-opencl.", "libcuda."];

/// How the names of the functions in a PoCL kernel's library begin. In PoCL 5 and 6 that library calls `write` itself.
const POCL_KERNEL: &[u8] = b"_pocl_kernel_";

/// Whether a kernel's library could not be redirected.
static MISSED_A_KERNEL: AtomicBool = AtomicBool::new(false);

/// Each driver's library that has been redirected, with whether that worked.
static REDIRECTED: Mutex<Vec<(CString, bool)>> = Mutex::new(Vec::new());

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn asprintf(text: *mut *mut c_char, format: usize, ...) -> c_int;
    fn __asprintf_chk(text: *mut *mut c_char, flag: c_int, format: usize, ...) -> c_int;
    fn vasprintf(text: *mut *mut c_char, format: usize, list: *mut VaList) -> c_int;
}

/// Takes what a driver wrote to standard output. `None` if it wrote something that could not be copied.
fn note_output(bytes: Option<&[u8]>) {
    let mut output = connection::lock(&OUTPUT);
    output.came_late |= output.launches == 0;
    match (&mut output.text, bytes) {
        (Some(text), Some(bytes)) if text.len() + bytes.len() < Fact::PRINTED_LIMIT => text.extend(bytes),
        (text, _) => *text = None,
    }
}

/// Makes sure that [`OUTPUT`] gets what the loaded drivers print. False if it may not.
pub fn start_copying() -> bool {
    let is_driver = |path: &CString| DRIVER_LIBRARIES.iter().any(|start| is_named(path, start));
    keeping_errno(|| {
        // SAFETY: it takes no pointer. While standard output is closed, any file that a driver opens gets its number.
        let is_open = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } >= 0;
        let mut drivers = libraries::loaded().into_iter().map(|it| it.0).filter(is_driver);
        is_open && drivers.all(redirect) && !MISSED_A_KERNEL.load(SeqCst)
    })
}

/// Whether a driver's library whose file name begins like this has been redirected.
pub fn is_copying(start: &str) -> bool {
    connection::lock(&REDIRECTED).iter().any(|(path, worked)| *worked && is_named(path, start))
}

fn redirect(path: CString) -> bool {
    if let Some((_, worked)) = connection::lock(&REDIRECTED).iter().find(|it| it.0 == path) {
        return *worked;
    }
    let (mut replacements, is_pocl) = (replacements(), is_named(&path, "libpocl"));
    if is_pocl {
        replacements.push((c"dlsym", pocl_dlsym as *const () as usize));
    }
    // It is pinned so that its path never comes to mean a fresh copy.
    let worked =
        SymbolScope::pin(&path).and_then(|_| Imports::with(&path, |it| replace(it, &replacements))) == Some(true);
    if is_pocl {
        // PoCL keeps the kernels that it has loaded, and does not look them up again.
        libraries::loaded().iter().for_each(|it| redirect_if_kernel(&it.0));
    }
    connection::lock(&REDIRECTED).push((path, worked));
    worked
}

/// Nothing in here takes the dynamic linker's lock, whose holder may be calling OpenCL.
fn replace(library: &Imports, replacements: &[(&CStr, usize)]) -> bool {
    let _alone = connection::lock(&REDIRECTED);
    // SAFETY: each replacement passes on all of its arguments, and the lock keeps other threads out.
    unsafe { library.redirect(|name| replacements.iter().find(|it| it.0 == name).map(|it| it.1)) }.is_some()
}

/// The library is neither pinned nor remembered, since PoCL unloads kernels and loads them again.
fn redirect_if_kernel(path: &CStr) {
    if Imports::with(path, |library| library.mentions(POCL_KERNEL) && !replace(library, &replacements())) == Some(true)
    {
        MISSED_A_KERNEL.store(true, SeqCst);
        note_output(None);
    }
}

dlsym_through!(pocl_dlsym, before_pocl_dlsym);

/// Redirects a kernel's library when PoCL looks up its entry, which is after it is loaded and before it runs.
unsafe extern "C" fn before_pocl_dlsym(library: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: these are `dlsym`'s arguments.
    let (library, name) = unsafe { (SymbolScope::new(library), CStr::from_ptr(name)) };
    keeping_errno(|| {
        if name.to_bytes().starts_with(POCL_KERNEL) {
            contain_panic(|| libraries::path_of(library.symbol(name)).inspect(|path| redirect_if_kernel(path)));
        }
        // SAFETY: this is the function that the import was bound to.
        unsafe { std::mem::transmute::<*mut c_void, Dlsym>(SymbolScope::GLOBAL.symbol(c"dlsym")) }
    })
}

/// A `va_list`, which is passed by address.
type VaList = [usize; if cfg!(target_arch = "x86_64") { 3 } else { 4 }];

/// The registers and stack words in which a caller may have put arguments. Those that it did not set are never used.
struct VarArgs {
    words: [usize; 32],
    floats: [f64; 8],
}

/// Where a function writes.
#[derive(Clone, Copy)]
enum WriteTarget {
    Stdout,
    /// The `FILE` in this argument.
    Stream(usize),
    /// The descriptor in the first argument.
    Descriptor,
}

/// What a function writes.
#[derive(Clone, Copy)]
enum WriteSource {
    /// As `write`.
    Bytes,
    /// As `writev`.
    Vectors,
    /// As `fwrite`.
    Items,
    /// The string in the first argument, then these bytes.
    String(&'static [u8]),
    /// The character in the first argument.
    Character,
    /// The format in this argument, with those that follow it.
    Format(usize),
    /// The format in this argument, with the `va_list` that follows it.
    FormatList(usize),
}

/// Calls a variadic function with some leading arguments, the words that follow them, and the floats.
macro_rules! call_with {
    ($function:expr, [$($first:expr),*], $words:expr, $floats:expr) => {
        call_with!(@ $function, [$($first),*], $words, $floats,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28)
    };
    (@ $function:expr, [$($first:expr),*], $words:expr, $floats:expr, $($at:literal)*) => {{
        let (words, [a, b, c, d, e, f, g, h]) = ($words, $floats);
        $function($($first,)* $(words[$at],)* a, b, c, d, e, f, g, h)
    }};
}

macro_rules! output_functions {
    ($($target:expr, $source:expr => $($name:literal)*;)*) => {
        /// The name of each output function that libc has, with the address of its replacement.
        fn replacements() -> Vec<(&'static CStr, usize)> {
            use {WriteSource::*, WriteTarget::*};
            let all = [$($({
                static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
                output_functions!(@define ORIGINAL, $target, $source,
                    [w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19 w20 w21 w22 w23 w24 w25 w26
                        w27 w28 w29 w30 w31],
                    [f0 f1 f2 f3 f4 f5 f6 f7], replacement);
                ORIGINAL.store(SymbolScope::GLOBAL.symbol($name) as usize, SeqCst);
                (ORIGINAL.load(SeqCst) != 0).then_some(($name, replacement as *const () as usize))
            },)*)*];
            all.into_iter().flatten().collect()
        }
    };
    (@define $original:ident, $target:expr, $source:expr, [$($word:ident)*], [$($float:ident)*], $name:ident) => {
        unsafe extern "C-unwind" fn $name($($word: usize,)* $($float: f64,)*) -> usize {
            let arguments = VarArgs { words: [$($word),*], floats: [$($float),*] };
            // SAFETY: these are the driver's own arguments to this function.
            unsafe { arguments.forward($original.load(SeqCst), $target, $source) }
        }
    };
}

output_functions! {
    Descriptor, Bytes => c"write";
    Descriptor, Vectors => c"writev";
    Descriptor, Format(1) => c"dprintf";
    Descriptor, Format(2) => c"__dprintf_chk";
    Stream(3), Items => c"fwrite" c"fwrite_unlocked";
    Stream(1), String(b"") => c"fputs" c"fputs_unlocked";
    Stdout, String(b"\n") => c"puts";
    Stream(1), Character => c"fputc" c"putc" c"_IO_putc" c"fputc_unlocked" c"putc_unlocked";
    Stdout, Character => c"putchar" c"putchar_unlocked";
    Stdout, Format(0) => c"printf";
    Stdout, Format(1) => c"__printf_chk";
    Stream(0), Format(1) => c"fprintf";
    Stream(0), Format(2) => c"__fprintf_chk";
    Stdout, FormatList(0) => c"vprintf";
    Stdout, FormatList(1) => c"__vprintf_chk";
    Stream(0), FormatList(1) => c"vfprintf";
    Stream(0), FormatList(2) => c"__vfprintf_chk";
}

impl VarArgs {
    /// Calls the original function, and notes what it wrote to standard output.
    ///
    /// # Safety
    /// The arguments must be valid for the function, which `target` and `source` must describe.
    #[inline(never)]
    unsafe fn forward(&self, original: usize, target: WriteTarget, source: WriteSource) -> usize {
        type Variadic = unsafe extern "C-unwind" fn(usize, ...) -> usize;
        let words = &self.words;
        let prints = match target {
            WriteTarget::Stdout => true,
            // SAFETY: libc's variable is only read.
            WriteTarget::Stream(at) => words[at] == unsafe { stdout } as usize,
            WriteTarget::Descriptor => words[0] as c_int == libc::STDOUT_FILENO,
        };
        let list = match source {
            // SAFETY: the argument points to a `va_list`. The call uses it up, so it is copied first.
            WriteSource::FormatList(at) if prints => unsafe { (words[at + 1] as *const VaList).read() },
            _ => VaList::default(),
        };
        // SAFETY: the function gets each argument in the register or stack word in which the driver put it.
        let result = unsafe {
            let function = std::mem::transmute::<usize, Variadic>(original);
            call_with!(function, [words[0], words[1], words[2]], &words[3..], self.floats)
        };
        if prints {
            // SAFETY: the caller's promise.
            let written = || unsafe { self.written(source, list, result) };
            keeping_errno(|| contain_panic(|| note_output(written().as_deref())));
        }
        result
    }

    /// The bytes that a call with this result wrote. `None` if it failed, wrote only some, or they cannot be known.
    unsafe fn written(&self, source: WriteSource, mut list: VaList, result: usize) -> Option<Vec<u8>> {
        let ([first, second, third, ..], status) = (self.words, usize::try_from(result as c_int).ok());
        // SAFETY: libc has just read the same memory, with the same format.
        unsafe {
            match source {
                WriteSource::Bytes => (result == third).then(|| bytes(second, third)),
                WriteSource::Vectors => {
                    let count = (result as isize >= 0).then_some(third as c_int as usize)?;
                    let vectors = (0..count).map(|at| (second as *const libc::iovec).add(at).read());
                    let all: Vec<_> = vectors.flat_map(|it| bytes(it.iov_base as usize, it.iov_len)).collect();
                    (all.len() == result).then_some(all)
                }
                WriteSource::Items => (result == third || second == 0).then(|| bytes(first, second * third)),
                WriteSource::String(end) => status.map(|_| [CStr::from_ptr(first as _).to_bytes(), end].concat()),
                WriteSource::Character => status.map(|_| vec![first as u8]),
                WriteSource::Format(at) => formatted(status?, |text| self.format(at, text)),
                WriteSource::FormatList(at) => {
                    formatted(status?, |text| vasprintf(text, self.words[at], &raw mut list))
                }
            }
        }
    }

    /// Formats the arguments again, with a function that takes its format in the same position if there is one.
    unsafe fn format(&self, at: usize, text: *mut *mut c_char) -> c_int {
        let (format, rest) = (self.words[at], &self.words[at + 1..]);
        // SAFETY: the caller's promise. One more leading argument moves a word to the stack, which is harmless unless
        // floats are there too.
        unsafe {
            let conversions = || CStr::from_ptr(format as _).to_bytes().iter().filter(|byte| **byte == b'%').count();
            match at {
                0 if conversions() > self.floats.len() => -1,
                0 | 1 => call_with!(asprintf, [text, format], rest, self.floats),
                _ => call_with!(__asprintf_chk, [text, 0, format], rest, self.floats),
            }
        }
    }
}

unsafe fn bytes(start: usize, len: usize) -> Vec<u8> {
    // SAFETY: the caller's promise.
    if len == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(start as *const u8, len) }.to_vec() }
}

/// The text that `format` allocates as `asprintf` does, if it has the expected length.
unsafe fn formatted(expected: usize, format: impl FnOnce(*mut *mut c_char) -> c_int) -> Option<Vec<u8>> {
    let mut text = std::ptr::null_mut();
    let len = usize::try_from(format(&raw mut text)).ok()?;
    // SAFETY: the function succeeded, so it allocated that many bytes with `malloc`.
    unsafe {
        let copy = (len == expected).then(|| bytes(text as usize, len));
        libc::free(text.cast());
        copy
    }
}
