//! Stands a buffer of its own in for a sub-buffer whose origin this device cannot align to.
//!
//! Its bytes are copied from its owner before each command that names it, and back afterwards. That keeps the meaning,
//! unless one command reaches the same bytes by two ways and writes by one.

use super::objects::{Extra, Live};
use super::{Played, Player, Stop};
use clreplay_format::functions as f;
use clreplay_format::{Access, Action, Call, Key, Kind, ObjectId, Storage};
use opencl_sys as cl;

impl Player<'_> {
    fn alignment(&self) -> u64 {
        (self.limit(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8).max(1)
    }

    pub(super) fn is_misaligned(&self, call: &Call) -> bool {
        let origin = call.get(Key::buffer_create_info).numbers().first();
        call.succeeded() && !self.is_at_home_aligned() && origin.is_some_and(|origin| origin % self.alignment() != 0)
    }

    /// A driver that took a misaligned origin once will take it again, and what comes of that may be the bug.
    fn is_at_home_aligned(&self) -> bool {
        let recorded = clreplay_model::recorded_device(self.trace.summary())
            .and_then(|device| device.info.number(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN));
        self.is_at_home && recorded == Some(self.alignment() * 8)
    }

    pub(super) fn make_detached(&mut self, call: &Call) -> Result<Played, Stop> {
        let id = call.result().unwrap_or_default();
        let view =
            self.state.new_memory(call, id).ok_or_else(|| Stop::Impossible("it reaches outside its buffer".into()))?;
        if self.state.memory(view.owner).is_none_or(|owner| owner.storage != Storage::Buffer) {
            return Err(Stop::Unsupported(format!(
                "sub-buffers of SVM that are not aligned to {} bytes",
                self.alignment()
            )));
        }
        let (context, _) = self.service(view.owner)?;
        // SAFETY: the context is live.
        let handle =
            unsafe { self.driver.make(&f::clCreateBuffer, &[context, cl::CL_MEM_READ_WRITE, view.size(), 0]) }?;
        self.live.insert(id, Live { handle, kind: Kind::Mem, extra: Extra::Detached });
        self.adapted.push(format!(
            "a sub-buffer is kept as a copy, since this device aligns them to {} bytes",
            self.alignment()
        ));
        Ok(Played::Accepted)
    }

    pub(super) fn is_detached(&self, id: ObjectId) -> bool {
        matches!(self.extra(id), Extra::Detached)
    }

    /// Brings up to date the stand-ins that a command names, and gives its accesses to them.
    pub(super) fn fill_detached(&mut self, call: &Call) -> Result<Vec<Access>, Stop> {
        let arguments = self.state.kernel_of(call).into_iter().flat_map(|kernel| kernel.arguments());
        let mut named = call.uses().map(|(_, id)| id).chain(arguments.filter_map(|(_, argument)| argument.object()));
        if !named.any(|id| self.is_detached(id)) {
            return Ok(Vec::new());
        }
        drop(named);
        let all = self.state.accesses(call);
        let detached: Vec<_> = all.iter().copied().filter(|access| self.is_detached(access.object)).collect();
        let clashes = |a: &Access, b: &Access| {
            let (ours, theirs) = (a.layout.span(), b.layout.span());
            a.object != b.object
                && a.owner == b.owner
                && (a.writes || b.writes)
                && ours.start < theirs.end
                && theirs.start < ours.end
        };
        if detached.iter().any(|ours| all.iter().any(|theirs| clashes(ours, theirs))) {
            return Err(Stop::Unsupported(format!(
                "overlapping sub-buffers that are not aligned to {} bytes",
                self.alignment()
            )));
        }
        if call.function.action != Action::Unmap {
            detached.iter().try_for_each(|access| self.copy_detached(access, false))?;
        }
        Ok(detached)
    }

    /// Copies back what a complete command wrote.
    pub(super) fn drain_detached(&mut self, accesses: &[Access]) -> Result<(), Stop> {
        accesses.iter().filter(|access| access.writes).try_for_each(|access| self.copy_detached(access, true))
    }

    fn copy_detached(&mut self, access: &Access, back: bool) -> Result<(), Stop> {
        self.settle()?;
        let (_, queue) = self.service(access.owner)?;
        let (span, origin) =
            (access.layout.span(), self.state.memory(access.object).map_or(0, |view| view.range.start));
        let mut ends =
            [(self.handle(None, access.owner)?, span.start), (self.handle(None, access.object)?, span.start - origin)];
        ends.rotate_left(back.into());
        let len = span.end - span.start;
        let function = self.copy_function(access.owner, len)?;
        // SAFETY: the queue and both buffers are live.
        unsafe {
            self.copy(function, queue, ends, len)?;
            Ok(self.driver.run(&f::clFinish, &[queue])?)
        }
    }
}
