//! The driver's objects that stand for the trace's.

use super::Player;
use super::words::Words;
use crate::driver::Word;
use crate::platform::HostMemory;
use clreplay_format::functions as f;
use clreplay_format::{
    Call, Function, Kind, Layout, ObjectId, Position, ProcessId, Provider, Returns, Role, Storage, Text,
};
use opencl_sys as cl;

pub(super) struct Live {
    pub handle: Word,
    pub kind: Kind,
    pub extra: Extra,
}

pub(super) enum Extra {
    None,
    /// The memory behind `CL_MEM_USE_HOST_PTR`.
    Backed(#[allow(dead_code, reason = "the driver uses it")] HostMemory),
    /// A sub-buffer that is really a buffer of its own.
    Detached,
    /// Where a map's rows lie behind its pointer.
    Mapped(Layout),
    /// A context's queue for the player's own transfers.
    Served(Word),
    /// An allocation's context, and whether it is USM.
    Allocated(Word, bool),
    /// A program or kernel whose source mentions `printf`.
    Prints,
}

impl Player<'_> {
    /// Keeps the objects that a call made here, under the ids that they have in the trace.
    pub(super) fn adopt(&mut self, call: &Call, result: Word, words: &Words) {
        if let (Returns::New(kind), Some(id)) = (call.function.returns, call.result()) {
            self.keep(call, kind, id, result);
        }
        for (at, param) in call.function.params.iter().enumerate() {
            let (ids, made) = (call.args[at].objects(), words.array(Position(at as u8)));
            match param.role {
                Role::OutHandle(kind) => ids.iter().zip(made).for_each(|(id, made)| self.keep(call, kind, *id, *made)),
                Role::OutHandles(Kind::Kernel, _) => self.keep_by_name(call, made),
                _ => {}
            }
        }
    }

    /// Drivers list a program's kernels in different orders.
    fn keep_by_name(&mut self, call: &Call, kernels: &[Word]) {
        for &kernel in kernels.iter().filter(|kernel| **kernel != 0) {
            // SAFETY: the driver has just made the kernel.
            let name = unsafe { self.driver.ask(&f::clGetKernelInfo, &[kernel], cl::CL_KERNEL_FUNCTION_NAME) };
            let name = Text::until_zero(&name.unwrap_or_default());
            let id = call.facts().find_map(|fact| match fact {
                clreplay_format::Fact::Kernel(info) if info.name == name => Some(info.id),
                _ => None,
            });
            match id {
                Some(id) => self.keep(call, Kind::Kernel, id, kernel),
                None => self.release(Kind::Kernel, kernel),
            }
        }
    }

    fn keep(&mut self, call: &Call, kind: Kind, id: ObjectId, handle: Word) {
        let extra = match kind {
            _ if handle == 0 => return,
            Kind::Allocation => {
                let context = self.handle(Some(Kind::Context), call.handle(Kind::Context).unwrap_or_default());
                Extra::Allocated(context.unwrap_or(0), matches!(call.function.provider, Provider::Extension(_)))
            }
            Kind::Kernel | Kind::Program if call.uses().any(|(_, parent)| self.prints(parent)) => Extra::Prints,
            _ => Extra::None,
        };
        self.live.insert(id, Live { handle, kind, extra });
    }

    pub(super) fn set_extra(&mut self, id: Option<ObjectId>, extra: Extra) {
        if let Some(live) = id.and_then(|id| self.live.get_mut(&id)) {
            live.extra = extra;
        }
    }

    pub(super) fn extra(&self, id: ObjectId) -> &Extra {
        self.live.get(&id).map_or(&Extra::None, |live| &live.extra)
    }

    /// Whether the program or kernel may print.
    pub(crate) fn prints(&self, id: ObjectId) -> bool {
        matches!(self.extra(id), Extra::Prints)
    }

    /// Whether the object could be made here.
    pub(crate) fn has(&self, id: ObjectId) -> bool {
        self.live.contains_key(&id)
    }

    /// Takes a call's effect on the state, whether or not it was played. Gives the objects that ended.
    pub(crate) fn apply(&mut self, call: &Call) -> Vec<ObjectId> {
        let ended = self.state.apply(call);
        if let Some(id) = call.result()
            && let Some((memory, live)) = self.state.memory(id).zip(self.live.get(&id))
            && let Storage::Allocation(recorded) = memory.storage
        {
            self.relocations.add(recorded, live.handle, memory.size());
        }
        ended.iter().for_each(|id| self.lose(*id));
        ended
    }

    /// Releases all that a process made.
    pub(crate) fn end_process(&mut self, process: ProcessId) -> Vec<ObjectId> {
        let ended = self.state.end_process(process);
        ended.iter().for_each(|id| self.lose(*id));
        ended
    }

    /// Gives up an object. Calls that need it can no longer be made.
    pub(crate) fn lose(&mut self, id: ObjectId) {
        if self.kept_contexts.contains(&id) {
            return;
        }
        // A driver keeps its own objects alive for the commands in flight, but not our memory.
        match (self.extra(id), self.busy.contains(&id)) {
            (Extra::Backed(_) | Extra::Allocated(..), _) => _ = self.settle(),
            (_, true) => _ = self.finish(id),
            _ => {}
        }
        let Some(Live { handle, kind, extra }) = self.live.remove(&id) else { return };
        self.close_scanner(id);
        match extra {
            Extra::Served(queue) => self.release(Kind::Queue, queue),
            Extra::Allocated(context, is_usm) => {
                // SAFETY: the allocation is this context's, which it kept alive, and no command is in flight.
                _ = unsafe {
                    self.driver.call(if is_usm { &f::clMemFreeINTEL } else { &f::clSVMFree }, &[context, handle])
                };
            }
            _ => {}
        }
        self.release(kind, handle);
    }

    pub(super) fn release(&self, kind: Kind, handle: Word) {
        let function: &Function = match kind {
            Kind::Context => &f::clReleaseContext,
            Kind::Queue => &f::clReleaseCommandQueue,
            Kind::Mem => &f::clReleaseMemObject,
            Kind::Sampler => &f::clReleaseSampler,
            Kind::Program => &f::clReleaseProgram,
            Kind::Kernel => &f::clReleaseKernel,
            Kind::Event => &f::clReleaseEvent,
            Kind::Platform | Kind::Device | Kind::CommandBuffer | Kind::Mapping | Kind::Allocation => return,
        };
        // SAFETY: this is the player's one reference to an object of that kind.
        _ = unsafe { self.driver.run(function, &[handle]) };
    }
}
