//! Replaces a sub-buffer with a separate buffer, where its origin is not aligned for this device.
//!
//! Its bytes are copied from its owner before each command that uses it, and back afterwards. That keeps the meaning,
//! unless one command accesses the same bytes through two objects and writes through one.

use super::objects::{Attachment, DriverObject};
use super::{Player, Result};
use clreplay_format::functions as f;
use clreplay_format::{Access, Action, Call, Kind, ObjectId, Storage};
use clreplay_model::limits::{is_misaligned, sub_buffer_alignment};
use clreplay_model::reasons::{Adaptation, MissingFeature, Unplayable};
use clreplay_model::recorded_device;

impl Player<'_> {
    /// A driver that accepted a misaligned origin once will accept it again, and what comes of that may be the bug.
    pub(super) fn is_misaligned(&self, call: &Call) -> bool {
        let (device, recorded) = (&self.target.device, recorded_device(self.trace.summary()).map(sub_buffer_alignment));
        let is_as_recorded = self.target.is_recorded && recorded == Some(sub_buffer_alignment(device));
        call.succeeded() && !is_as_recorded && is_misaligned(call, device)
    }

    pub(super) fn emulate_sub_buffer(&mut self, call: &Call) -> Result<()> {
        let (id, alignment) = (call.result().unwrap_or_default(), sub_buffer_alignment(&self.target.device));
        let view = self.state.new_memory(call, id).ok_or(Unplayable::OutOfBounds)?;
        if self.state.memory(view.owner).is_none_or(|owner| owner.storage != Storage::Buffer) {
            return Err(MissingFeature::MisalignedSvm(alignment).into());
        }
        let buffer = self.handle(Some(Kind::Context), self.context_of(view.owner))?.create_buffer(view.size());
        let buffer = buffer.map_err(|status| Unplayable::OwnCallFailed("clCreateBuffer", status))?;
        self.objects.insert(id, DriverObject::new(buffer, Attachment::EmulatedSubBuffer));
        self.adaptations.push(Adaptation::SubBufferCopied(alignment));
        Ok(())
    }

    pub(super) fn is_emulated_sub_buffer(&self, id: ObjectId) -> bool {
        matches!(self.attachment(id), Attachment::EmulatedSubBuffer)
    }

    /// Brings the emulated sub-buffers that a command uses up to date, and gives its accesses to them.
    pub(super) fn load_sub_buffers(&mut self, call: &Call) -> Result<Vec<Access>> {
        let arguments = self.state.kernel_of(call).into_iter().flat_map(|it| it.objects());
        if !call.uses().map(|(_, id)| id).chain(arguments).any(|id| self.is_emulated_sub_buffer(id)) {
            return Ok(Vec::new());
        }
        let all = self.state.accesses(call);
        let emulated: Vec<_> = all.iter().copied().filter(|it| self.is_emulated_sub_buffer(it.object)).collect();
        let conflict = |a: &Access, b: &Access| {
            let overlap = a.layout.span().start < b.layout.span().end && b.layout.span().start < a.layout.span().end;
            a.object != b.object && a.owner == b.owner && (a.writes || b.writes) && overlap
        };
        if emulated.iter().any(|one| all.iter().any(|other| conflict(one, other))) {
            return Err(MissingFeature::MisalignedOverlap(sub_buffer_alignment(&self.target.device)).into());
        }
        if call.function.action != Action::Unmap {
            emulated.iter().try_for_each(|it| self.own_transfer(it.owner, |this| this.copy_sub_buffer(it, false)))?;
        }
        Ok(emulated)
    }

    /// Copies back what a complete command wrote.
    pub(super) fn store_sub_buffers(&mut self, accesses: &[Access]) -> Result<()> {
        let mut written = accesses.iter().filter(|access| access.writes);
        written.try_for_each(|it| self.own_transfer(it.owner, |this| this.copy_sub_buffer(it, true)))
    }

    fn copy_sub_buffer(&mut self, access: &Access, to_owner: bool) -> Result<()> {
        let (span, origin) =
            (access.layout.span(), self.state.memory(access.object).map_or(0, |view| view.range.start));
        let function = self.copy_function(access.owner, span.end - span.start)?;
        let (_, queue) = self.context_and_queue(access.owner)?;
        let mut ends =
            [(self.handle(None, access.owner)?, span.start), (self.handle(None, access.object)?, span.start - origin)];
        ends.rotate_left(to_owner.into());
        self.copy(function, queue, ends, span.end - span.start)?;
        Ok(queue.sync(&f::clFinish)?)
    }
}
