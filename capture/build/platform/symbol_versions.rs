//! Lets the shim load under any glibc from 2.17 on, whichever it was linked with.
//!
//! ld.so ends a program whose preloaded library asks for a symbol version that libc lacks, and a container's libc is
//! often older than the machine's. Nearly all such symbols are old functions that moved into libc, or ones that Rust's
//! standard library can do without. So they lose their versions and become weak. `shim/src/linux/older_glibc.rs`
//! defines the rest.

const OLDEST_MINOR: u32 = 17;

const DYNAMIC_SYMBOLS: usize = 11;
const NEEDED_VERSIONS: usize = 0x6fff_fffe;
const SYMBOL_VERSIONS: usize = 0x6fff_ffff;
const SYMBOL_SIZE: usize = 24;
const NO_VERSION: u16 = 1;
const WEAK: u8 = 2;

fn number(file: &[u8], at: usize, size: usize) -> usize {
    file[at..at + size].iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

struct Section {
    kind: usize,
    offset: usize,
    size: usize,
    /// The index of the section with its strings.
    link: usize,
}

fn sections(file: &[u8]) -> Vec<Section> {
    let (table, entry_size, count) = (number(file, 40, 8), number(file, 58, 2), number(file, 60, 2));
    let section = |at| {
        let field = |offset, size| number(file, at + offset, size);
        Section { kind: field(4, 4), offset: field(24, 8), size: field(32, 8), link: field(40, 4) }
    };
    (0..count).map(|index| section(table + index * entry_size)).collect()
}

/// The offsets of the entries in a list, of which each holds at `link` the distance to the next.
fn list(file: &[u8], first: usize, link: usize) -> Vec<usize> {
    let next = |&entry: &usize| Some(number(file, entry + link, 4)).filter(|&step| step != 0).map(|step| entry + step);
    std::iter::successors(Some(first), next).collect()
}

fn is_newer(name: &[u8]) -> bool {
    let name = std::ffi::CStr::from_bytes_until_nul(name).expect("names end").to_string_lossy();
    let minor = name.strip_prefix("GLIBC_2.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor > OLDEST_MINOR)
}

/// Changes a 64-bit ELF library in place.
pub fn drop_newer(file: &mut [u8]) {
    let sections = sections(file);
    let [symbols, needed, versions] = [DYNAMIC_SYMBOLS, NEEDED_VERSIONS, SYMBOL_VERSIONS]
        .map(|kind| sections.iter().find(|section| section.kind == kind).expect("the shim links glibc"));
    let (strings, mut dropped) = (sections[needed.link].offset, Vec::new());
    for library in list(file, needed.offset, 12) {
        // A version's entry is its hash, its flags, its index, its name and the link.
        let entries = list(file, library + number(file, library + 8, 4), 12);
        let (newer, older): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| is_newer(&file[strings + number(file, entry + 8, 4)..]));
        for entry in newer {
            // The entry stays, and asks once more for an old version.
            let old = *older.first().expect("each library has an old version too");
            dropped.push(number(file, entry + 6, 2));
            file.copy_within(old..old + 4, entry);
            file.copy_within(old + 8..old + 12, entry + 8);
        }
    }
    for symbol in 0..symbols.size / SYMBOL_SIZE {
        let (version, binding) = (versions.offset + 2 * symbol, symbols.offset + SYMBOL_SIZE * symbol + 4);
        if dropped.contains(&number(file, version, 2)) {
            file[version..version + 2].copy_from_slice(&NO_VERSION.to_le_bytes());
            file[binding] = WEAK << 4 | file[binding] & 0xf;
        }
    }
}
