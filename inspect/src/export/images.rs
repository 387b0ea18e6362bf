//! Suits the calls that use images to a C program.

use super::Translator;
use super::arguments::constant;
use clreplay_format::{Action, Call, Family, Key, Kind, MipLevels, Place, Value};
use clreplay_model::portability::needs_mipmaps;
use clreplay_model::recorded_device;
use opencl_sys as cl;

impl Translator<'_> {
    pub(super) fn prepare_for_images(&mut self, call: &mut Call) {
        self.require_mipmaps(call);
        self.name_format(call);
        self.complete_origins(call);
    }

    fn require_mipmaps(&mut self, call: &Call) {
        let had_extension =
            || recorded_device(self.trace.summary()).is_some_and(|it| it.has_extension(MipLevels::EXTENSION));
        if needs_mipmaps(call) && had_extension() {
            self.listing.add(&format!("require_extension(\"{}\");", MipLevels::EXTENSION));
        }
    }

    fn name_format(&mut self, call: &Call) {
        let context = call.handle(Kind::Context).and_then(|id| self.handle(Some(Kind::Context), id).ok());
        let Some((shape, context)) = call.image_shape().zip(context).filter(|_| call.succeeded()) else { return };
        let access = call.get(Key::flags).number() & (cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY);
        let access = Family::MemFlags.name_of(access.max(cl::CL_MEM_READ_WRITE));
        let names = [shape.image_type, shape.channel_order, shape.channel_type].map(|name| constant(name.into()));
        self.listing.add(&format!("FORMAT({context}, {access}, {});", names.join(", ")));
    }

    /// Gives each origin as many elements as a driver reads.
    fn complete_origins(&self, call: &mut Call) {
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
