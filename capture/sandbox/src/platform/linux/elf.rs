//! Reads from an executable's file whether it is 32-bit, and whether it links an OpenCL loader.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

struct Executable {
    file: File,
    /// The bytes in an address: 4 or 8.
    word: u64,
}

/// A program header.
struct Segment {
    kind: u64,
    offset: u64,
    address: u64,
    size: u64,
}

impl Executable {
    fn open(path: &Path) -> Option<Self> {
        // A path may name a pipe that nobody writes to.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
        let mut start = [0; 5];
        file.read_exact_at(&mut start, 0).ok()?;
        let [0x7f, b'E', b'L', b'F', class @ (1 | 2)] = start else { return None };
        Some(Self { file, word: 4 * u64::from(class) })
    }

    fn number(&self, offset: u64, size: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes[..size as usize], offset).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// The word at this position of a structure. Both sizes of ELF put the fields that are read here at the same ones.
    fn field(&self, structure: u64, position: u64) -> Option<u64> {
        self.number(structure.checked_add(position * self.word)?, self.word)
    }

    fn segments(&self) -> Option<Vec<Segment>> {
        const ENTRY_POINT: u64 = 24;
        let (table, sizes) = (self.field(ENTRY_POINT, 1)?, ENTRY_POINT + 3 * self.word + 6);
        let (entry_size, count) = (self.number(sizes, 2)?, self.number(sizes + 2, 2)?);
        let segment = |index| {
            let at = table.checked_add(index * entry_size)?;
            let (offset, address, size) = (self.field(at, 1)?, self.field(at, 2)?, self.field(at, 4)?);
            Some(Segment { kind: self.number(at, 4)?, offset, address, size })
        };
        (0..count).map(segment).collect()
    }

    fn needs<const N: usize>(&self, start_of_name: &[u8; N]) -> Option<bool> {
        let segments = self.segments()?;
        let dynamic = segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?.offset;
        let entry = |index: u64| Some((self.field(dynamic, 2 * index)?, self.field(dynamic, 2 * index + 1)?));
        let entries: Vec<_> = (0..).map_while(entry).take_while(|(tag, _)| *tag != 0).collect();
        let strings = entries.iter().find(|(tag, _)| *tag == DT_STRTAB)?.1;
        let holder = segments.iter().find(|it| it.kind == PT_LOAD && strings.wrapping_sub(it.address) < it.size)?;
        let strings = holder.offset.wrapping_add(strings.wrapping_sub(holder.address));
        let is_wanted = |name: u64| {
            let mut start = [0; N];
            self.file.read_exact_at(&mut start, strings.wrapping_add(name)).is_ok() && start == *start_of_name
        };
        Some(entries.iter().any(|&(tag, name)| tag == DT_NEEDED && is_wanted(name)))
    }
}

/// Whether the file is a 32-bit program. For a path of ordinary length it allocates nothing.
pub fn is_32_bit(path: &OsStr) -> bool {
    Executable::open(path.as_ref()).is_some_and(|executable| executable.word == 4)
}

pub fn links_opencl(path: &Path) -> bool {
    Executable::open(path).and_then(|executable| executable.needs(b"libOpenCL")) == Some(true)
}
