//! Suits the calls that use mipmaps to a C program.

use super::Translator;
use clreplay_format::{Action, Call, MipLevels, Place, Value};
use clreplay_model::portability::needs_mipmaps;
use clreplay_model::recorded_device;

impl Translator<'_> {
    /// Checks for the extension before a call that needs it, and gives each origin as many elements as a driver reads.
    pub(super) fn prepare_for_mipmaps(&mut self, call: &mut Call) {
        let had_extension =
            || recorded_device(self.trace.summary()).is_some_and(|it| it.has_extension(MipLevels::EXTENSION));
        if needs_mipmaps(call) && had_extension() {
            self.listing.add(&format!("require_extension(\"{}\");", MipLevels::EXTENSION));
        }
        let Action::Transfer(transfer) = call.function.action else { return };
        for end in [transfer.from, transfer.to] {
            let Place::Pixels(image, origin) = end else { continue };
            let levels = call.at(image).object().and_then(|id| self.state.memory(id)?.levels());
            if let Some(Value::Numbers(origin)) = call.args.get_mut(origin.index())
                && levels.is_some_and(|levels| levels.has_long_origins())
            {
                // A trace leaves out a level of 0.
                origin.resize(4, 0);
            }
        }
    }
}
