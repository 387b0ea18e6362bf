//! Gives a worker the files that drivers read from the working folder, since it runs in a folder of its own.

use std::io;
use std::path::Path;

/// Intel's GPU driver reads the first two, and clvk the third.
const NAMES: [&str; 3] = ["igdrcl.config", "neo.config", "clvk.conf"];

/// Those that the user's working folder has. That folder may have come with a stranger's trace, so a symbolic link to
/// a file of another name, such as a private key, is not followed.
pub(crate) fn configuration_files() -> Vec<&'static str> {
    let is_there =
        |name: &&str| Path::new(name).canonicalize().is_ok_and(|file| file.ends_with(name) && file.is_file());
    NAMES.into_iter().filter(is_there).collect()
}

pub(super) fn copy_to(scratch: &Path) -> io::Result<()> {
    // A driver would go on without a file that it cannot read, too.
    let readable = configuration_files().into_iter().filter_map(|name| Some((name, std::fs::read(name).ok()?)));
    readable.into_iter().try_for_each(|(name, bytes)| std::fs::write(scratch.join(name), bytes))
}
