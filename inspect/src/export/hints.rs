//! Writes a vendor's build options and memory flags so that only a driver that takes them gets them.

use super::syntax;
use clreplay_format::{Action, Call, Family, Key};
use clreplay_model::portability::{self, STANDARD_MEMORY_FLAGS};
use clreplay_source::BuildOptions;

/// The expression for a build's `options`; `None` if the `recorded` ones suit every compiler.
pub(super) fn build_options(call: &Call, recorded: &BuildOptions, options: &BuildOptions) -> Option<String> {
    let mut portable = options.clone();
    portability::drop_vendor_options(&mut portable, recorded, &mut Vec::new());
    let mut own = options.clone();
    own.retain(|option| portable.iter().all(|kept| kept != option));
    let [all, some, own] = [options, &portable, &own].map(|options| syntax::string(&options.to_bytes()));
    match call.function.action {
        _ if all == some => (options != recorded).then_some(all),
        _ if !call.succeeded() => Some(format!("on_recorded_platform() ? {all} : {some}")),
        action => Some(format!("takes_options({own}, {}) ? {all} : {some}", action == Action::Link)),
    }
}

/// The expression for the flags of the `portable` form of a call that creates memory, if it had a vendor's.
pub(super) fn memory_flags(recorded: &Call, portable: &Call) -> Option<String> {
    let (flags, standard) = (recorded.get(Key::flags).number(), portable.get(Key::flags).number());
    let hints = flags & !standard & !STANDARD_MEMORY_FLAGS;
    (hints != 0).then(|| format!("{} | memory_hints({})", Family::MemFlags.name_of(standard), syntax::unsigned(hints)))
}
