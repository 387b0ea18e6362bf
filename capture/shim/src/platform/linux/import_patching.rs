//! Points one library's calls to imported functions at other functions. No other library is affected.

use super::libraries::{self, SymbolScope};
use libc::{Elf64_Phdr, Elf64_Sym};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Release};

const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_STRSZ: usize = 10;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6FFF_FFF9;

/// `GLOB_DAT` and `JUMP_SLOT`: the relocations that fill a slot of the global offset table.
const SLOT_KINDS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

#[repr(C)]
struct ElfRelocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    _addend: isize,
}

/// The tables through which a loaded library imports functions.
pub(super) struct Imports<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
}

impl Imports<'_> {
    /// Runs `work` on the loaded library of this path, which stays loaded meanwhile.
    pub fn with<T>(path: &CStr, work: impl FnOnce(&Imports) -> T) -> Option<T> {
        SymbolScope::hold(path, |_| {
            let (_, info) = libraries::loaded().into_iter().find(|(name, _)| **name == *path)?;
            // SAFETY: a library keeps its headers while it is held.
            let segments = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            Some(work(&Imports { base: info.dlpi_addr as usize, segments }))
        })
    }

    /// Whether this text is in the name of anything that the library exports or imports.
    pub fn mentions(&self, text: &[u8]) -> bool {
        self.table(DT_STRTAB).zip(self.entry(DT_STRSZ)).is_some_and(|(names, size)| {
            // SAFETY: the dynamic section says so, and the table is mapped with the library.
            !unsafe { libc::memmem(names as _, size, text.as_ptr().cast(), text.len()) }.is_null()
        })
    }

    /// Redirects each import for whose name `replacement` has an address. `None` if any of them was left as it was.
    ///
    /// # Safety
    /// Each replacement must take what the import takes, and no other thread may redirect this library meanwhile.
    pub unsafe fn redirect(&self, replacement: impl Fn(&CStr) -> Option<usize>) -> Option<()> {
        let (symbols, names) = (self.table(DT_SYMTAB)? as *const Elf64_Sym, self.table(DT_STRTAB)? as *const c_char);
        // The relative relocations come first, and a large library has hundreds of thousands.
        let general = self.relocations(DT_RELA, DT_RELASZ).iter().skip(self.entry(DT_RELACOUNT).unwrap_or(0));
        let all = general.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ));
        for relocation in all.filter(|relocation| SLOT_KINDS.contains(&relocation.kind)) {
            // SAFETY: the dynamic linker has followed the same indices.
            let (symbol, name) = unsafe {
                let symbol = &*symbols.add(relocation.symbol as usize);
                (symbol, CStr::from_ptr(names.add(symbol.st_name as usize)))
            };
            let is_imported = symbol.st_shndx == 0;
            if let Some(address) = replacement(name).filter(|_| is_imported) {
                self.store(self.base + relocation.offset, address)?;
            }
        }
        Some(())
    }

    fn segment(&self, kind: u32) -> Option<std::ops::Range<usize>> {
        let segment = self.segments.iter().find(|segment| segment.p_type == kind)?;
        let start = self.base + segment.p_vaddr as usize;
        Some(start..start + segment.p_memsz as usize)
    }

    /// A value of the dynamic section.
    fn entry(&self, tag: usize) -> Option<usize> {
        let section = self.segment(libc::PT_DYNAMIC)?;
        // SAFETY: the segment is mapped, and consists of pairs of words.
        let entries = unsafe { std::slice::from_raw_parts(section.start as *const [usize; 2], section.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != DT_NULL).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// An address in the dynamic section, to which glibc adds the base unless the section is read-only.
    fn table(&self, tag: usize) -> Option<usize> {
        self.entry(tag).map(|address| if address < self.base { self.base + address } else { address })
    }

    fn relocations(&self, table: usize, size: usize) -> &[ElfRelocation] {
        let Some((start, size)) = self.table(table).zip(self.entry(size)).filter(|(_, size)| *size > 0) else {
            return &[];
        };
        // SAFETY: the dynamic section says so, and the table is mapped with the library.
        unsafe { std::slice::from_raw_parts(start as *const ElfRelocation, size / size_of::<ElfRelocation>()) }
    }

    fn store(&self, slot: usize, address: usize) -> Option<()> {
        // SAFETY: it takes no pointer.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page_of = |address: usize| address & !(page_size - 1);
        let protected = self.segment(libc::PT_GNU_RELRO).unwrap_or_default();
        let is_protected = (page_of(protected.start)..page_of(protected.end)).contains(&slot);
        // SAFETY: the page stays readable, and ends up as the dynamic linker left it.
        let allow = |access| !is_protected || unsafe { libc::mprotect(page_of(slot) as _, page_size, access) } == 0;
        allow(libc::PROT_READ | libc::PROT_WRITE).then(|| {
            // SAFETY: the slot is an aligned word that is writable now. Other threads see either address.
            unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(address, Release);
            allow(libc::PROT_READ);
        })
    }
}
