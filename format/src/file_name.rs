//! Tells which names a file can have on every system.

/// Windows takes each of these for a device, in any folder and with any extension.
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];

/// Whether a name, in a folder, stands for a file of that very name in that folder, on Linux and on Windows.
///
/// Windows drops a final dot or space, and takes a colon for a drive or a stream.
pub fn is_portable_file_name(name: &[u8]) -> bool {
    let Ok(name) = str::from_utf8(name) else { return false };
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = port.is_some_and(|number| number.chars().count() == 1 && "0123456789¹²³".contains(number));
    let is_forbidden = |c: char| c < ' ' || r#"<>:"/\|?*"#.contains(c);
    !(name.is_empty()
        || name.ends_with(['.', ' '])
        || name.contains(is_forbidden)
        || is_port
        || DEVICES.contains(&&*stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_streams_and_other_folders_are_not_files() {
        for name in ["a b.h", "程序.cl", ".hidden", "console.h", "com10", "null", "COM"] {
            assert!(is_portable_file_name(name.as_bytes()), "{name}");
        }
        for name in
            ["", ".", "..", "a.", "a ", "con", "Aux.h", "NUL .tar.gz", "lpt1.cl", "COM²", "a:b", r"..\a", "a/b", "a\n"]
        {
            assert!(!is_portable_file_name(name.as_bytes()), "{name}");
        }
    }
}
