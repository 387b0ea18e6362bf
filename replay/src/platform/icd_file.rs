//! Reads the name of a driver's library from an `.icd` file.

use clreplay_model::reasons::SetupFault;
use std::io::{self, Read};
use std::path::Path;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// No path is longer.
const MAX_ICD_SIZE: u64 = 4096;

pub(crate) fn is_icd(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

/// The library's name, and what is wrong with the file.
pub(crate) fn read(file: &Path) -> (Option<Vec<u8>>, Option<SetupFault>) {
    match read_icd(file) {
        Ok(bytes) => {
            let (name, fault) = library_name(&bytes);
            (name.map(Vec::from), fault)
        }
        Err(error) => (None, Some(SetupFault::IcdUnreadable(error.to_string()))),
    }
}

fn read_icd(file: &Path) -> io::Result<Vec<u8>> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(MAX_ICD_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The name in an `.icd` file, and what is wrong with the file. Loaders remove one final line feed, and nothing else.
fn library_name(bytes: &[u8]) -> (Option<&[u8]>, Option<SetupFault>) {
    let for_loaders = bytes.strip_suffix(b"\n").unwrap_or(bytes);
    let for_loaders = for_loaders.strip_suffix(b"\0").unwrap_or(for_loaders);
    let text = for_loaders.strip_prefix(BYTE_ORDER_MARK).unwrap_or(for_loaders).trim_ascii();
    let name = text.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
    let extra = match () {
        () if name.is_empty() => return (None, Some(SetupFault::IcdEmpty)),
        () if name.contains(&0) => return (None, Some(SetupFault::IcdNotText)),
        () if name == for_loaders => return (Some(name), None),
        () if bytes.starts_with(BYTE_ORDER_MARK) => "a byte order mark (BOM)",
        () if bytes.contains(&b'\r') => "a Windows line ending (CRLF)",
        () => "extra spaces or lines",
    };
    (Some(name), Some(SetupFault::IcdExtraCharacters(extra.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_among_characters_that_loaders_do_not_remove() {
        let read = |bytes: &'static [u8]| (library_name(bytes).0, library_name(bytes).1.map(|fault| fault.code()));
        let name = Some(&b"/a b/c.so"[..]);
        assert_eq!([read(b"/a b/c.so"), read(b"/a b/c.so\n")], [(name, None); 2]);
        for bytes in [&b"/a b/c.so\r\n"[..], b"\xEF\xBB\xBF/a b/c.so", b" /a b/c.so\n", b"/a b/c.so\nd.so\n"] {
            assert_eq!(read(bytes), (name, Some("icd-extra-characters")));
        }
        assert_eq!([read(b""), read(b" \r\n"), read(BYTE_ORDER_MARK)], [(None, Some("icd-empty")); 3]);
        assert_eq!(read(b"\xFF\xFEc\0.\0s\0o\0"), (None, Some("icd-not-text")));
    }
}
