//! Finds the memory that a command may read or write.

use super::{Detail, Kernel, State};
use crate::{Action, Arguments, Call, ImageShape, Key, Kind, Layout, ObjectId, Place, Position, Transfer, Value};
use serde::{Deserialize, Serialize};

/// Bytes that a command may read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// The object that the command names, which may be a view.
    pub object: ObjectId,
    /// The object that owns the bytes.
    pub owner: ObjectId,
    /// The bytes, from the start of the owner.
    pub layout: Layout,
    /// Whether the command may write them. For a launch this follows the kernel's signature.
    pub writes: bool,
    /// The kernel argument that leads to them.
    pub arg: Option<u32>,
}

struct RecordedArguments<'a>(&'a State, &'a Call);

impl Arguments for RecordedArguments<'_> {
    fn number(&self, at: Position) -> u64 {
        self.1.at(at).number()
    }

    fn triple(&self, at: Position) -> Option<[u64; 3]> {
        self.1.at(at).numbers().try_into().ok()
    }

    fn image(&self, at: Position) -> Option<ImageShape> {
        self.0.memory(self.1.at(at).object()?)?.image()
    }

    fn pixels(&self, image: Position, origin: Position, region: [u64; 3]) -> Option<Layout> {
        self.0.memory(self.1.at(image).object()?)?.levels()?.region(self.1.at(origin).numbers(), region)
    }
}

impl State {
    /// The bytes at one end of a transfer, from the start of that end's object or pointer.
    pub fn layout(&self, call: &Call, transfer: &Transfer, place: Place) -> Option<Layout> {
        transfer.layout(place, &RecordedArguments(self, call))
    }

    /// The object's bytes at one end of a transfer. `None` if that end is the app's memory, or is outside its object.
    pub fn locate(&self, call: &Call, transfer: &Transfer, place: Place) -> Option<Access> {
        let (object, offset) = match call.at(place.holder()?) {
            Value::Pointer(pointer) => (pointer.allocation, pointer.offset),
            value => (value.object()?, 0),
        };
        let memory = self.memory(object)?;
        let layout = self.layout(call, transfer, place)?.shifted(offset)?.shifted(memory.range.start)?;
        let access = Access { object, owner: memory.owner, layout, writes: place == transfer.to, arg: None };
        (layout.span().end <= memory.range.end).then_some(access)
    }

    /// All of an object's bytes.
    pub fn whole(&self, object: ObjectId, writes: bool) -> Option<Access> {
        let memory = self.memory(object)?;
        let layout = Layout::linear(memory.range.start, memory.size())?;
        Some(Access { object, owner: memory.owner, layout, writes, arg: None })
    }

    /// The memory that a command may use. A transfer's source comes first. A map reads, and its unmap may write.
    pub fn accesses(&self, call: &Call) -> Vec<Access> {
        let listed = |writes| call.uses().filter_map(|(_, id)| self.whole(id, writes)).collect();
        match call.function.action {
            Action::Transfer(transfer) => {
                [transfer.from, transfer.to].into_iter().filter_map(|end| self.locate(call, &transfer, end)).collect()
            }
            Action::Unmap => {
                let mapping = self.mapping_of(call);
                mapping.map(|mapping| Access { writes: mapping.is_writable(), ..mapping.access }).into_iter().collect()
            }
            Action::Launch => self.kernel_of(call).map(|kernel| self.kernel_accesses(kernel)).unwrap_or_default(),
            Action::RunNative | Action::Acquire => listed(true),
            Action::Relinquish => listed(false),
            Action::Migrate => {
                let discards = call.get(Key::flags).number() & opencl_sys::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED != 0;
                let (sizes, size) = (call.get(Key::sizes).numbers(), call.get(Key::size).number());
                let sizes = sizes.iter().copied().chain(std::iter::repeat(size));
                let parts = call.args.iter().flat_map(Value::pointers).zip(sizes).filter_map(|(pointer, size)| {
                    // A size of 0 means the whole allocation.
                    let whole = self.whole(pointer.allocation, discards)?;
                    let part =
                        Layout::linear(pointer.offset, size).filter(|it| it.span().end <= whole.layout.span().end);
                    Some(Access { layout: part.unwrap_or(whole.layout), ..whole })
                });
                parts.chain(call.handles(Kind::Mem).iter().filter_map(|id| self.whole(*id, discards))).collect()
            }
            Action::RunCommands => {
                let commands = self.detail(call.handle(Kind::CommandBuffer).unwrap_or_default());
                let Detail::Commands(_, commands) = commands else { return Vec::new() };
                let each = commands.iter().map(|command| match &command.kernel {
                    Some(kernel) => self.kernel_accesses(kernel),
                    None => self.accesses(&command.call),
                });
                each.flatten().map(|access| Access { arg: None, ..access }).collect()
            }
            _ => Vec::new(),
        }
    }

    fn kernel_accesses(&self, kernel: &Kernel) -> Vec<Access> {
        let by_argument = kernel.arguments().filter_map(|(index, argument)| {
            let access = self.whole(argument.object()?, kernel.may_write(index))?;
            Some(Access { arg: Some(index), ..access })
        });
        by_argument.chain(kernel.reachable().filter_map(|id| self.whole(id, true))).collect()
    }
}
