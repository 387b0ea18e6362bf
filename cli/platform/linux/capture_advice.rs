//! What to check when a capture goes wrong.

pub const AFTER_FAILED_SETUP: &str =
    "check that /proc is mounted, and that `ulimit -a` allows files of 4 MB and two more processes";
pub const AFTER_FAILED_START: &str =
    "check the app's name and that it is executable; one in this folder needs ./ before it";
pub const WITHOUT_DEVICE: &str = "check with `clreplay devices` that the driver is enabled (rusticl needs RUSTICL_ENABLE), \
    and that you may open the GPU's files in /dev";
pub const SHIM_REACHES_APP: &str = "no wrapper clears its environment";
