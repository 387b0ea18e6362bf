//! The folder that holds the shim and the recorder's socket, and the variables that name it.
//!
//! The variables hold `$PLATFORM`, which ld.so replaces with the kind of processor that a program is for. So a 32-bit
//! program is led to an empty library of its own kind, and prints no error. For 64-bit programs it leads back to the
//! folder, as it does if a shell replaces it with nothing.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// The name of the shim's file, for `LD_PRELOAD`.
pub const SHIM: &str = "clreplay-shim.so";
/// Its second name, for `OPENCL_LAYERS`. Only an OpenCL loader opens this one.
pub const LAYER: &str = "clreplay-layer.so";
/// The name of the recorder's socket.
pub const SOCKET: &str = "socket";

/// The name of a file that the shim opens if it cannot reach the recorder, which watches for that.
pub const UNREACHABLE: &str = "unreachable";

/// AddressSanitizer otherwise stops an app in which any library precedes its own.
pub const ASAN_SETTING: (&str, &str) = ("ASAN_OPTIONS", "verify_asan_link_order=0");

const PLATFORM: &str = "$PLATFORM";

/// The folder, by its path in some mount namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShimFolder(pub PathBuf);

impl ShimFolder {
    /// The variables through which the shim gets in, each with its entry.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        [("LD_PRELOAD", SHIM), ("OPENCL_LAYERS", LAYER)]
            .map(|(name, file)| (name, self.0.join(PLATFORM).join(file).into()))
    }

    /// Those, and the setting that the shim needs beside them.
    pub(crate) fn all_variables(&self) -> impl Iterator<Item = (&'static str, OsString)> + use<> {
        self.variables().into_iter().chain([(ASAN_SETTING.0, ASAN_SETTING.1.into())])
    }

    /// An environment, as `NAME=value` entries, with the shim's variables added.
    pub fn added_to<'a>(&self, environment: impl Iterator<Item = &'a OsStr>) -> Vec<OsString> {
        let mut environment: Vec<OsString> = environment.map(OsString::from).collect();
        for (name, entry) in self.all_variables() {
            let start = format!("{name}=");
            let old = environment.extract_if(.., |it| it.as_bytes().starts_with(start.as_bytes())).next();
            let list = old.as_ref().map_or(&[][..], |old| &old.as_bytes()[start.len()..]);
            environment.push(joined(&[&start, &with_entry(OsStr::from_bytes(list), &entry)]));
        }
        environment
    }

    /// Whether the last shim in this value of `LD_PRELOAD` is another capture's.
    pub fn has_inner_capture(&self, preload: &OsStr) -> bool {
        let mut buffer = [0; 512];
        let last = shim_in(preload.as_bytes(), &mut buffer).map(|path| OsStr::from_bytes(path.to_bytes()));
        last.and_then(|path| std::fs::canonicalize(path).ok()).is_some_and(|path| path != self.0.join(SHIM))
    }

    /// The folder that holds those of all of this user's captures.
    pub(crate) fn parent(&self) -> &std::path::Path {
        self.0.parent().unwrap_or(&self.0)
    }
}

/// The folder in an entry of one of the variables, if that entry is the shim.
fn folder_in(entry: &[u8]) -> Option<&[u8]> {
    let folder = [SHIM, LAYER].iter().find_map(|file| entry.strip_suffix(file.as_bytes()))?.strip_suffix(b"/")?;
    Some(folder.strip_suffix(PLATFORM.as_bytes()).unwrap_or(folder))
}

/// The path of the shim that a variable's value names, as a C string in `buffer`. It allocates nothing.
pub fn shim_in<'a>(list: &[u8], buffer: &'a mut [u8; 512]) -> Option<&'a std::ffi::CStr> {
    let (folder, mut rest) =
        (list.split(|byte| b": ".contains(byte)).filter_map(folder_in).next_back()?, &mut buffer[..]);
    for part in [folder, b"/", SHIM.as_bytes(), b"\0"] {
        rest.split_off_mut(..part.len())?.copy_from_slice(part);
    }
    std::ffi::CStr::from_bytes_until_nul(buffer).ok()
}

/// A variable's value without any shim.
pub fn without_shim(list: &OsStr) -> OsString {
    let others = list.as_bytes().split(|&byte| byte == b':').map(|it| {
        // LD_PRELOAD may be separated by spaces too.
        it.split(|&byte| byte == b' ').filter(|it| folder_in(it).is_none()).collect::<Vec<_>>().join(&b' ')
    });
    OsString::from_vec(others.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(&b':'))
}

/// `LD_PRELOAD` with the shim before any OpenCL library in it, which would take the app's calls first. If it is so
/// already, or is another variable's value, this gives `None` and allocates nothing.
pub fn with_shim_before_opencl(list: &[u8]) -> Option<OsString> {
    let is_opencl = |entry: &[u8]| {
        let name = entry.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        name.starts_with(b"libOpenCL.so") || name.starts_with(b"liboclgrind-rt")
    };
    let entries = list.split(|byte| b": ".contains(byte));
    let first = entries.clone().position(is_opencl)?;
    let (shims, others) = [true, false]
        .map(|is_shim| entries.clone().skip(first).filter(move |entry| entry.ends_with(SHIM.as_bytes()) == is_shim))
        .into();
    shims.clone().next()?;
    Some(OsString::from_vec(entries.clone().take(first).chain(shims).chain(others).collect::<Vec<_>>().join(&b':')))
}

/// A variable's value with this entry added, and no other shim. If it has the entry already, it stays as it is.
pub(crate) fn with_entry(list: &OsStr, entry: &OsStr) -> OsString {
    if list.as_bytes().split(|&byte| byte == b':').any(|it| it == entry.as_bytes()) {
        return list.into();
    }
    let others = without_shim(list);
    let all = if others.is_empty() { entry.into() } else { joined(&[&others, &":", &entry]) };
    with_shim_before_opencl(all.as_bytes()).unwrap_or(all)
}

/// Joins pieces into one argument.
pub(crate) fn joined(pieces: &[&dyn AsRef<OsStr>]) -> OsString {
    pieces.iter().map(|piece| piece.as_ref()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_entries_stay_and_a_shim_from_outside_goes() {
        let [(_, entry), _] = ShimFolder("/in".into()).variables();
        let list = |list: &str| with_entry(list.as_ref(), &entry).into_string().unwrap();
        assert_eq!(list(""), "/in/$PLATFORM/clreplay-shim.so");
        assert_eq!(list("a.so /out/$PLATFORM/clreplay-shim.so:b c.so"), "a.so:b c.so:/in/$PLATFORM/clreplay-shim.so");
        assert_eq!(list("/in/$PLATFORM/clreplay-shim.so:a.so"), "/in/$PLATFORM/clreplay-shim.so:a.so");
        assert_eq!(list("a.so /cuda/libOpenCL.so b.so"), "a.so:/in/$PLATFORM/clreplay-shim.so:/cuda/libOpenCL.so:b.so");
        assert_eq!(shim_in(list("a.so").as_bytes(), &mut [0; 512]), Some(c"/in//clreplay-shim.so"));
    }
}
