//! Makes a 32-bit shared library that holds nothing, for 32-bit programs to load in place of the shim.

const HEADER: u32 = 52;
const SEGMENT: u32 = 32;
const SEGMENTS: u32 = 3;
const SYMBOL: u32 = 16;
/// An older ld.so refuses a segment whose alignment is less than a page, and Arm's pages may be this large.
const ALIGNMENT: u32 = 64 << 10;

/// The 32-bit processor, with its flags. Those for Arm say EABI version 5, and suit both soft and hard floats.
const MACHINE: (u16, u32) = if cfg!(target_arch = "x86_64") { (libc::EM_386, 0) } else { (libc::EM_ARM, 5 << 24) };

/// The file is its header, three program headers, the dynamic section, and zeros for a symbol and a string.
pub fn for_32_bit_programs() -> Vec<u8> {
    const DYNAMIC: u32 = HEADER + SEGMENTS * SEGMENT;
    const DYNAMIC_SIZE: u32 = 5 * 8;
    const ZEROS: u32 = DYNAMIC + DYNAMIC_SIZE;
    const SIZE: u32 = ZEROS + SYMBOL;
    let [strtab, symtab, strsz, syment] = [5, 6, 10, 11];
    let halves = |low: u32, high: u32| low | high << 16;
    let segment = |kind, start, size, align| [kind, start, start, start, size, size, libc::PF_R | libc::PF_W, align];

    let identity =
        [u32::from_le_bytes(*b"\x7fELF"), u32::from_le_bytes([libc::ELFCLASS32, libc::ELFDATA2LSB, 1, 0]), 0, 0];
    let (kind, version, entry, sections, flags) = (halves(libc::ET_DYN.into(), MACHINE.0.into()), 1, 0, 0, MACHINE.1);
    let header = [kind, version, entry, HEADER, sections, flags, halves(HEADER, SEGMENT), SEGMENTS, 0];
    let parts: [&[u32]; 7] = [
        &identity,
        &header,
        &segment(libc::PT_LOAD, 0, SIZE, ALIGNMENT),
        &segment(libc::PT_DYNAMIC, DYNAMIC, DYNAMIC_SIZE, 4),
        // Without this, ld.so would make the app's stack executable.
        &segment(libc::PT_GNU_STACK, 0, 0, 16),
        &[strtab, ZEROS, strsz, 1, symtab, ZEROS, syment, SYMBOL, 0, 0],
        &[0; SYMBOL as usize / 4],
    ];
    parts.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
