//! Reads `/etc/ld.so.cache`, in which `ldconfig` lists the libraries in the folders of `/etc/ld.so.conf`.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Begins the table. Before glibc 2.32 a table in an older format comes first.
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
/// An entry has 4 bytes of flags, then the offsets of its name and of its path from the start of the table.
const ENTRY_SIZE: usize = 24;

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub name: OsString,
    pub path: PathBuf,
}

pub(super) fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> =
        LazyLock::new(|| std::fs::read("/etc/ld.so.cache").ok().and_then(|bytes| parse(&bytes)).unwrap_or_default());
    &ENTRIES
}

fn parse(bytes: &[u8]) -> Option<Vec<Entry>> {
    let table = &bytes[bytes.windows(MAGIC.len()).position(|window| window == MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*table.get(at..)?.first_chunk()?) as usize);
    let string =
        |at: usize| Some(OsStr::from_bytes(CStr::from_bytes_until_nul(table.get(number(at)?..)?).ok()?.to_bytes()));
    let entry = |start: usize| Some(Entry { name: string(start + 4)?.into(), path: string(start + 8)?.into() });
    (0..number(MAGIC.len())?).map(|index| entry(HEADER_SIZE + index * ENTRY_SIZE)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_read_after_an_older_one_and_never_in_part() {
        let mut table = [MAGIC, &1u32.to_ne_bytes()].concat();
        table.resize(HEADER_SIZE, 0);
        table.extend([0, 72, 77, 0, 0, 0].into_iter().flat_map(u32::to_ne_bytes));
        table.extend(b"a.so\0/opt/a.so\0");
        let expected = Entry { name: "a.so".into(), path: "/opt/a.so".into() };
        assert_eq!(parse(&[b"ld.so-1.7.0\0", &table[..]].concat()), Some(vec![expected]));
        assert!((0..table.len()).all(|length| parse(&table[..length]).is_none()));
    }
}
