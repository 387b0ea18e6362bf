//! Works out from `bwrap`'s options where a folder can be seen in its sandbox.
//!
//! A mount needs a folder to stand on. `bwrap` fails if it cannot make one, and one that it makes in the user's own
//! files would stay there. So the folder goes into memory that the sandbox has to itself.

use super::options::BwrapOption;
use crate::platform::linux::shim_folder::joined;
use std::path::{Path, PathBuf};

/// Folders that a system's files have, and that are mostly empty.
const SPARE_FOLDERS: [&str; 4] = ["/mnt", "/media", "/srv", "/opt"];

/// Where an option puts something that hides what was there.
fn destination(option: &BwrapOption) -> Option<PathBuf> {
    let is_mount = option.name.contains("bind") || option.name.ends_with("overlay");
    let others = ["--proc", "--dev", "--tmpfs", "--mqueue", "--symlink", "--file"];
    option.values.last().filter(|_| is_mount || others.contains(&option.name)).map(|path| Path::new("/").join(path))
}

/// The path outside that an option binds, and the path inside.
fn bound(option: &BwrapOption) -> Option<(PathBuf, PathBuf)> {
    let source = option.values.first().filter(|_| option.name.trim_end_matches("-try").ends_with("bind"))?;
    Some((std::fs::canonicalize(source).unwrap_or_else(|_| source.into()), destination(option)?))
}

fn is_hidden(path: &Path, later: &[BwrapOption]) -> bool {
    later.iter().filter_map(destination).any(|place| path.starts_with(place))
}

/// The folder's path in the sandbox. If it has none, this adds a mount.
pub fn expose(options: &mut Vec<BwrapOption>, folder: &Path) -> Option<PathBuf> {
    if let Some(inside) = visible_at(options, folder) {
        return Some(inside);
    }
    let (position, inside) = in_memory(options, folder).or_else(|| over_empty_folder(options))?;
    options.insert(position, BwrapOption::new("--ro-bind", [folder.into(), inside.clone().into()]));
    Some(inside)
}

fn visible_at(options: &[BwrapOption], folder: &Path) -> Option<PathBuf> {
    options.iter().enumerate().find_map(|(position, option)| {
        let (source, destination) = bound(option)?;
        let inside: PathBuf = destination.components().chain(folder.strip_prefix(source).ok()?.components()).collect();
        // The variables cannot hold these.
        let can_be_listed = !inside.as_os_str().as_encoded_bytes().iter().any(|byte| b": $".contains(byte));
        (can_be_listed && !is_hidden(&inside, &options[position + 1..])).then_some(inside)
    })
}

/// A position among the options, and a path in a tmpfs. The root and `/dev` come first: an app may list or empty `/tmp`.
fn in_memory(options: &[BwrapOption], folder: &Path) -> Option<(usize, PathBuf)> {
    let name = joined(&[&".clreplay-", &folder.file_name()?.to_string_lossy().trim_start_matches(".clreplay-")]);
    let made_by = |kind| {
        let chosen = options.iter().enumerate().filter(move |(_, option)| option.name == kind);
        chosen.filter_map(|(position, option)| Some((position + 1, destination(option)?)))
    };
    let places =
        [(0, "/".into())].into_iter().chain(["--dev", "--tmpfs", "--tmp-overlay"].into_iter().flat_map(made_by));
    let mut mounts = places.map(|(position, place)| (position, place.join(&name)));
    mounts.find(|(position, inside)| {
        let mount = BwrapOption::new("--ro-bind", [folder.into(), inside.into()]);
        visible_at(&[mount], folder).is_some() && !is_hidden(inside, &options[*position..])
    })
}

fn over_empty_folder(options: &[BwrapOption]) -> Option<(usize, PathBuf)> {
    let is_empty = |inside: &Path| {
        let mut places = options.iter().filter_map(|option| Some((option, destination(option)?)));
        let (last, _) = places.rfind(|(_, place)| inside.starts_with(place))?;
        let (source, destination) = bound(last)?;
        let mut entries = std::fs::read_dir(source.join(inside.strip_prefix(destination).ok()?)).ok()?;
        Some(entries.next().is_none())
    };
    let inside = SPARE_FOLDERS.map(Path::new).into_iter().find(|inside| is_empty(inside) == Some(true))?;
    Some((options.len(), inside.into()))
}
