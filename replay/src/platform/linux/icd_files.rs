//! Reads which drivers are registered, from the places in which loaders look.

use crate::platform::types::{Entry, absolute};
use clreplay_model::reasons::SetupFault;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The folder of `.icd` files.
const VENDORS: &str = "/etc/OpenCL/vendors";

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// No path is longer.
const MAX_ICD_SIZE: u64 = 4096;

/// Those of the vendors folder, then those of `OCL_ICD_FILENAMES`.
pub(crate) fn entries() -> Vec<Entry> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let system = variable("OPENCL_VENDOR_PATH").map_or(VENDORS.into(), PathBuf::from);
    let mut entries = match variable("OCL_ICD_VENDORS").map(PathBuf::from) {
        None if system == Path::new(VENDORS) && !system.exists() => Vec::new(),
        None => of_folder(&system),
        Some(folder) if folder.is_dir() => of_folder(&folder),
        Some(file) if is_icd(&file) && system.join(&file).exists() => vec![of_file(&system.join(file))],
        Some(file) if is_icd(&file) => vec![of_file(&file)],
        Some(library) if library.is_file() || library.to_string_lossy().contains(".so") => {
            vec![Entry::of_variable("OCL_ICD_VENDORS", &library)]
        }
        Some(folder) => of_folder(&folder),
    };
    entries.extend(Entry::of_listed_libraries());
    entries
}

/// Whether the user chose the vendors folder, so that no other driver may be used.
pub(crate) fn are_drivers_chosen() -> bool {
    std::env::var_os("OCL_ICD_VENDORS").is_some_and(|value| !value.is_empty())
}

/// Has a process's loader load this driver alone, or none, through a folder that is made in `scratch`. A folder is the
/// one form that all loaders take, and CUDA's needs the slash.
pub(crate) fn show_one_driver(driver: Option<&Path>, scratch: &Path) -> io::Result<Vec<(&'static str, PathBuf)>> {
    let vendors = scratch.join("vendors/");
    std::fs::create_dir(&vendors)?;
    if let Some(driver) = driver {
        std::fs::write(vendors.join("driver.icd"), [driver.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(vec![("OCL_ICD_VENDORS", vendors)])
}

fn is_icd(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

fn of_folder(folder: &Path) -> Vec<Entry> {
    match folder.read_dir() {
        Ok(listing) => {
            let mut files: Vec<_> = listing.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)).collect();
            files.sort();
            files.iter().map(|file| of_file(file)).collect()
        }
        Err(error) => {
            let fault = Some(SetupFault::VendorsUnreadable(error.to_string()));
            vec![Entry { subject: folder.display().to_string(), library: None, fault }]
        }
    }
}

fn of_file(file: &Path) -> Entry {
    let subject = file.display().to_string();
    match read_icd(file) {
        Ok(bytes) => {
            let (name, fault) = library_name(&bytes);
            Entry { subject, library: name.map(|name| absolute(super::path(name))), fault }
        }
        Err(error) => Entry { subject, library: None, fault: Some(SetupFault::IcdUnreadable(error.to_string())) },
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
