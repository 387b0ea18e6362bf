//! Learns which macros a device's compiler defines, from the builds of sources that clreplay has preprocessed.

/// How often a source is read, each time with the macros that its last build showed the device to define.
pub(super) const MOST_READINGS: usize = 4;

/// Adds the macros that a failed build's log names, and says whether there were any.
pub(super) fn learn(macros: &mut String, log: &str) -> bool {
    let defined = clreplay_source::macros_in_log(log);
    // A feature's macro is 1. A constant keeps its name, and so the compiler's value.
    let is_feature = |name: &str| name.starts_with("__") || name.starts_with("cl_");
    macros.extend(defined.iter().map(|it| format!(" {it}={}", if is_feature(it) { "1" } else { it })));
    !defined.is_empty()
}
