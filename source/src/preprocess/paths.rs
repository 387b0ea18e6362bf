//! Joins paths as the app's system does, whichever system this runs on. The results have `/` between their names.

/// How a system reads a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathStyle {
    Posix,
    /// A backslash separates names too, and a path may begin with a drive or a server.
    Windows,
}

impl PathStyle {
    /// The style of a process with this working directory.
    pub fn of(directory: &[u8]) -> Self {
        if drive(directory).is_some() || directory.starts_with(br"\\") { Self::Windows } else { Self::Posix }
    }

    /// Whether a result of [`Self::join`] has a root.
    pub fn is_absolute(self, path: &[u8]) -> bool {
        path.starts_with(b"/") || self == Self::Windows && drive(path).is_some()
    }

    /// `name` seen from `folder`, without `.` or doubled separators.
    pub fn join(self, folder: &[u8], name: &[u8]) -> Vec<u8> {
        match self {
            // `..` stays, since a folder may be a link.
            Self::Posix => {
                let whole =
                    if folder.is_empty() || name.starts_with(b"/") { name } else { &[folder, name].join(&b'/') };
                whole
                    .starts_with(b"/")
                    .then_some(&b""[..])
                    .into_iter()
                    .chain(names(whole))
                    .collect::<Vec<_>>()
                    .join(&b'/')
            }
            Self::Windows => join_on_windows(&with_slashes(folder), &with_slashes(name)),
        }
    }

    /// Named headers lie in no real folder, so `..` can be resolved in their names.
    pub fn named_header_key(self, name: &[u8]) -> Vec<u8> {
        without_parents(self.join(b"", name).split(|&byte| byte == b'/')).join(&b'/')
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

/// The names, less each `..` and the name before it.
fn without_parents<'a>(names: impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let mut kept: Vec<&[u8]> = Vec::new();
    for name in names {
        if name != b".." || kept.pop_if(|last| *last != b"..").is_none() {
            kept.push(name);
        }
    }
    kept
}

/// The letter and colon with which a path begins.
fn drive(path: &[u8]) -> Option<&[u8]> {
    path.get(..2).filter(|start| start[0].is_ascii_alphabetic() && start[1] == b':')
}

/// A Windows path with slashes, and without the prefix that lets it be long.
fn with_slashes(path: &[u8]) -> Vec<u8> {
    let path: Vec<u8> = path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
    match (path.strip_prefix(b"//?/UNC/"), path.strip_prefix(b"//?/")) {
        (Some(share), _) => [b"//", share].concat(),
        (_, Some(local)) => local.to_vec(),
        _ => path,
    }
}

/// A Windows path's drive or `//server/share`, which may be empty, and the rest of it.
fn split_volume(path: &[u8]) -> (&[u8], &[u8]) {
    let share_end = || (2..path.len()).filter(|at| path[*at] == b'/').nth(1).unwrap_or(path.len());
    path.split_at(if path.starts_with(b"//") { share_end() } else { drive(path).map_or(0, <[u8]>::len) })
}

/// Windows resolves `..` in the text, before it looks at any folder.
fn join_on_windows(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let ((folder_volume, folder), (volume, name)) = (split_volume(folder), split_volume(name));
    let is_same_volume = volume.is_empty() || volume.eq_ignore_ascii_case(folder_volume);
    let folder = if is_same_volume && !name.starts_with(b"/") { folder } else { b"" };
    let volume = if is_same_volume { folder_volume } else { volume };
    let has_root = folder.starts_with(b"/") || name.starts_with(b"/") || volume.starts_with(b"//");
    let mut names = without_parents(names(folder).chain(names(name)));
    names.retain(|name| !has_root || *name != b"..");
    [volume, if has_root { b"/" } else { b"" }, &names.join(&b'/')].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_paths_join_as_on_windows() {
        for (folder, name, joined) in [
            (r"C:\app", r".\cl\\a.h", "C:/app/cl/a.h"),
            (r"C:\app", r"..\..\inc/a.h", "C:/inc/a.h"),
            (r"C:\app", r"D:\inc\a.h", "D:/inc/a.h"),
            (r"C:\app", r"\inc\a.h", "C:/inc/a.h"),
            (r"C:\app", "c:a.h", "C:/app/a.h"),
            (r"C:\app", "D:a.h", "D:a.h"),
            (r"C:\", r"\\?\D:\long\a.h", "D:/long/a.h"),
            (r"\\server\share", r"..\a.h", "//server/share/a.h"),
            (r"\\?\UNC\server\share\app", r"\a.h", "//server/share/a.h"),
        ] {
            assert_eq!(PathStyle::of(folder.as_bytes()).join(folder.as_bytes(), name.as_bytes()), joined.as_bytes());
        }
        assert_eq!(PathStyle::Windows.join(br"..\inc", br"..\..\a.h"), b"../../a.h");
    }

    #[test]
    fn backslashes_and_colons_are_letters_elsewhere() {
        assert_eq!(PathStyle::of(b"/app").join(b"/app", br"C:\inc/../a.h"), br"/app/C:\inc/../a.h");
    }
}
