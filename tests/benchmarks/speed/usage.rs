//! Looks at what a running command holds: its processes, their memory, and its files.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A process and its descendants, each with its resident memory in bytes. That leaves out mapped files, which the
/// system can drop. What two of them share counts twice.
pub fn family(root: u32) -> Vec<(u32, u64)> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    // Ids mostly rise, so the few above the root's are the only ones worth opening.
    let mut later: Vec<u32> = names.filter_map(|name| name.to_str()?.parse().ok()).filter(|id| *id >= root).collect();
    later.sort_unstable();
    let mut family: Vec<(u32, u64)> = Vec::new();
    for id in later {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value.and_then(|value| value.parse::<u64>().ok()).unwrap_or(0)
        };
        let parent = field("PPid:");
        if id == root || family.iter().any(|member| u64::from(member.0) == parent) {
            family.push((id, field("VmRSS:").saturating_sub(field("RssFile:")) << 10));
        }
    }
    family
}

/// The disk space of a file, and of every file that a process holds open for writing, also if it has no name.
pub fn disk(process: u32, output: &Path) -> u64 {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten().map(|it| it.path());
    let is_written = |link: &PathBuf| link.symlink_metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0);
    let is_on_disk = |link: &PathBuf| link.read_link().is_ok_and(|path| !path.to_string_lossy().starts_with("/memfd:"));
    let paths = descriptors.filter(is_written).filter(is_on_disk).chain([output.to_owned()]);
    let found = paths.flat_map(fs::metadata).filter(|file| file.is_file());
    let sizes: HashMap<_, _> = found.map(|file| ((file.dev(), file.ino()), file.blocks() * 512)).collect();
    sizes.values().sum()
}

/// The file itself, or all beneath the folder.
pub fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        found.extend(files(&entry?.path())?);
    }
    found.sort();
    Ok(found)
}
