//! Launches a kernel with wider images, if it cannot tell them from the recorded ones.

use super::conversion::{Conversion, Redundant};
use crate::player::{PlayError, PlayOutcome, Player, Result};
use clreplay_format::functions as f;
use clreplay_format::{Access, Call, Kernel, Kind};
use clreplay_model::reasons::Unplayable;
use clreplay_model::{MemoryUse, Reason, TranslationUnit};
use clreplay_source::FormatUses;
use opencl_sys as cl;

/// What one launch does with one image, through all the arguments that name it.
#[derive(Clone, Copy)]
struct ImageUse {
    access: Access,
    reads: bool,
    writes: bool,
    /// Whether the launch also writes the image's bytes through another object.
    has_other_writer: bool,
}

/// How a kernel could tell the wide image from the narrow one, if it could.
fn obstacle(conversion: &Conversion, image: &ImageUse, kernel: Option<FormatUses>) -> Option<&'static str> {
    let Some(kernel) = kernel else {
        return Some("the kernel's source cannot be read, so it may depend on the format");
    };
    let sees_border = image.reads && kernel.clamps_to_border && kernel.samples_alpha;
    let obstacles = [
        (kernel.asks_order && conversion.changes_order(), "the kernel calls get_image_channel_order"),
        (kernel.asks_type && conversion.changes_type(), "the kernel calls get_image_channel_data_type"),
        (kernel.uses_half && conversion.changes_type(), "the kernel reads or writes pixels as `half`"),
        (sees_border && conversion.changes_border(), "the kernel may read the border colour, whose alpha would change"),
        (image.reads && image.writes && conversion.changes_writes(), "the kernel may read pixels that it has written"),
        (image.writes && image.has_other_writer, "the kernel also writes the image's memory through another object"),
    ];
    obstacles.into_iter().find_map(|(applies, sentence)| applies.then_some(sentence))
}

impl Player<'_> {
    /// Plays a launch or a migration. What it writes is then cut to what the recorded format would hold.
    pub(super) fn launch_with_wider_images(&mut self, call: &Call, wait: bool) -> Result<PlayOutcome> {
        let kernel = self.state.kernel_of(call).filter(|_| call.is_launch()).cloned();
        let images = self.image_uses(call, kernel.as_ref());
        if let Some(kernel) = kernel {
            let uses = self.format_uses(&kernel);
            for (image, wider) in images.iter().filter_map(|it| Some((it, self.wider_image(it.access.object)?))) {
                if let Some(obstacle) = obstacle(&wider.conversion, image, uses) {
                    return Err(PlayError::Unsupported(Reason::from(wider.missing_format()).about(obstacle)));
                }
            }
        }
        images.iter().try_for_each(|image| self.before_use(image))?;
        let written: Vec<_> = images.iter().filter(|image| image.writes).collect();
        let outcome = self.enqueue(call, wait || !written.is_empty());
        let stored = written.into_iter().try_for_each(|image| self.after_write(image));
        outcome.and_then(|outcome| stored.map(|()| outcome))
    }

    fn image_uses(&mut self, call: &Call, kernel: Option<&Kernel>) -> Vec<ImageUse> {
        let (types, accesses) = (kernel.and_then(|kernel| self.kernel_cache.of(kernel)), self.state.accesses(call));
        let all: Vec<_> = accesses.iter().map(|it| (it, MemoryUse::new(call, it, types.as_deref()))).collect();
        let mut images: Vec<ImageUse> = Vec::new();
        for access in accesses.iter().filter(|access| self.is_widened(access.object)) {
            let span = access.layout.span();
            let overlaps = |it: &Access| it.layout.span().start < span.end && span.start < it.layout.span().end;
            let own = || all.iter().filter(|(it, _)| it.object == access.object);
            let mut others = all.iter().filter(|(it, _)| it.object != access.object && it.owner == access.owner);
            if images.iter().all(|image| image.access.object != access.object) {
                images.push(ImageUse {
                    access: self.pixels_in_owner(access),
                    reads: own().any(|(_, used)| used.may_read()),
                    writes: own().any(|(_, used)| used.may_write()),
                    has_other_writer: others.any(|(it, used)| used.may_write() && overlaps(it)),
                });
            }
        }
        images
    }

    /// An access to a whole image, without the gaps between its rows.
    fn pixels_in_owner(&self, whole: &Access) -> Access {
        let levels = self.state.memory(whole.object).and_then(|memory| memory.levels()).filter(|it| it.count() == 1);
        let rows = levels.and_then(|levels| levels.first().pitched()?.shifted(whole.layout.span().start));
        Access { layout: rows.unwrap_or(whole.layout), ..*whole }
    }

    /// What the kernel's source does, with the samplers that it has as arguments now.
    fn format_uses(&mut self, kernel: &Kernel) -> Option<FormatUses> {
        let key = (kernel.program.made_by, kernel.program.build.as_ref().map(|it| it.call), kernel.info.name.clone());
        let mut uses = (*self.kernel_uses.get_or_insert_default().entry(key).or_insert_with(|| {
            let (_, program) = TranslationUnit::defining(self.trace, kernel, self.settings, &self.target.device)?;
            program.format_uses(&kernel.info.name)
        }))?;
        let samplers = kernel.objects().filter_map(|id| self.handle(Some(Kind::Sampler), id).ok());
        let mut modes = samplers.map(|sampler| sampler.info(&f::clGetSamplerInfo, cl::CL_SAMPLER_ADDRESSING_MODE));
        uses.clamps_to_border |= modes.any(|mode| mode.is_none_or(|mode| mode == cl::CL_ADDRESS_CLAMP.to_le_bytes()));
        Some(uses)
    }

    fn before_use(&mut self, image: &ImageUse) -> Result<()> {
        let Access { object, owner, .. } = image.access;
        let needs_marks = image.writes && self.wider_image(object).is_some_and(|it| it.conversion.loses_bits());
        if object == owner && !needs_marks {
            return Ok(());
        }
        let bytes = self.read_rows(&image.access)?;
        let redundant = if image.writes { Redundant::Marked } else { Redundant::Readable };
        self.own_transfer(object, |this| this.write_converted(object, 0, &bytes, redundant))
    }

    fn after_write(&mut self, image: &ImageUse) -> Result<()> {
        let Access { object, owner, .. } = image.access;
        let wider = self.wider_image(object).ok_or(Unplayable::ObjectNotCreated)?;
        if object == owner && !wider.conversion.changes_writes() {
            return Ok(());
        }
        let mut bytes = vec![0; wider.levels.size() as usize];
        self.own_transfer(object, |this| this.read_converted(object, 0, &mut bytes, Redundant::Marked))?;
        self.write_rows(&image.access, &bytes)
    }
}
