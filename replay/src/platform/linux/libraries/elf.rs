//! Reads from an ELF file which libraries it needs, with the folders that it names for them.

use crate::platform::types::NotLoadable;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{FileKind, NativeEndian};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[cfg(target_arch = "x86_64")]
const MACHINE: u16 = elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
const MACHINE: u16 = elf::EM_AARCH64;
#[cfg(target_arch = "riscv64")]
const MACHINE: u16 = elf::EM_RISCV;

/// What a library's dynamic section says of other libraries. Folders exist, and have no symbolic link in them.
#[derive(Default)]
pub(crate) struct Links {
    pub needed: Vec<PathBuf>,
    /// Searched before `LD_LIBRARY_PATH`, and for the dependencies' own dependencies too.
    pub rpath: Vec<PathBuf>,
    /// Searched after `LD_LIBRARY_PATH`.
    pub runpath: Vec<PathBuf>,
}

impl Links {
    pub(crate) fn read(path: &Path) -> Result<Self, NotLoadable> {
        let file = File::open(path).map_err(NotLoadable::Unreadable)?;
        // SAFETY: an installed library is replaced, never changed in place. The dynamic linker relies on that too.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(|_| NotLoadable::NotALibrary)?;
        if matches!(FileKind::parse(&bytes[..]), Ok(FileKind::Elf32)) {
            return Err(NotLoadable::Is32Bit);
        }
        let header = FileHeader64::<NativeEndian>::parse(&bytes[..]).map_err(|_| NotLoadable::NotALibrary)?;
        if header.e_machine(NativeEndian::default()) != MACHINE {
            return Err(NotLoadable::OtherProcessor);
        }
        Self::of(header, &bytes, path.parent().unwrap_or(path)).ok_or(NotLoadable::NotALibrary)
    }

    /// It goes by segments, as the dynamic linker does, since a library need not have sections.
    fn of(header: &FileHeader64<NativeEndian>, bytes: &[u8], origin: &Path) -> Option<Self> {
        let endian = NativeEndian::default();
        let segments = header.program_headers(endian, bytes).ok()?;
        let entries = segments.iter().find_map(|segment| segment.dynamic(endian, bytes).ok()?)?;
        let values = |tag| {
            let entries = entries.iter().take_while(|entry| entry.d_tag(endian) != elf::DT_NULL);
            entries.filter(move |entry| entry.d_tag(endian) == tag).map(|entry| entry.d_val(endian))
        };
        let string_table = values(elf::DT_STRTAB).next()?;
        let string = |offset: u64| {
            let mut loaded = segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
            let text = loaded.find_map(|segment| {
                let start = string_table.checked_add(offset)?.checked_sub(segment.p_vaddr(endian))?;
                CStr::from_bytes_until_nul(segment.data(endian, bytes).ok()?.get(start as usize..)?).ok()
            });
            text.map(CStr::to_bytes)
        };
        let folders = |tag| {
            let listed = values(tag).filter_map(string).flat_map(|list| list.split(|byte| *byte == b':'));
            let absolute = listed.map(|folder| with_origin(folder, origin)).filter(|folder| folder.is_absolute());
            absolute.filter_map(|folder| folder.canonicalize().ok()).collect()
        };
        let needed = values(elf::DT_NEEDED).filter_map(string).map(|name| with_origin(name, origin)).collect();
        Some(Self { needed, rpath: folders(elf::DT_RPATH), runpath: folders(elf::DT_RUNPATH) })
    }
}

/// `$ORIGIN` stands for the folder in which the library was found.
fn with_origin(text: &[u8], origin: &Path) -> PathBuf {
    match text.strip_prefix(b"$ORIGIN").or_else(|| text.strip_prefix(b"${ORIGIN}")) {
        Some(rest) => OsStr::from_bytes(&[origin.as_os_str().as_bytes(), rest].concat()).into(),
        None => OsStr::from_bytes(text).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_needs_the_c_library_and_a_part_of_it_is_no_library() {
        let program = std::env::current_exe().unwrap();
        assert!(Links::read(&program).is_ok_and(|links| links.needed.contains(&"libc.so.6".into())));
        let (bytes, cut) = (std::fs::read(program).unwrap(), tempfile::NamedTempFile::new().unwrap());
        for length in [0, 3, 63, 64, 500, 4096] {
            std::fs::write(&cut, &bytes[..length]).unwrap();
            assert!(matches!(Links::read(cut.path()), Err(NotLoadable::NotALibrary)), "{length}");
        }
    }

    #[test]
    fn origin_has_two_spellings() {
        let folders = [&b"$ORIGIN/../lib"[..], b"${ORIGIN}", b"/opt"].map(|it| with_origin(it, Path::new("/a b")));
        assert_eq!(folders, ["/a b/../lib", "/a b", "/opt"].map(PathBuf::from));
    }
}
