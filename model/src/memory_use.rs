//! Decides whether a command really reads or writes the memory that it is given.

use clreplay_compare::KernelTypes;
use clreplay_format::{Access, Action, Call};

/// How certain it is that a command reads, or writes, some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It does not.
    No,
    /// Nothing forbids it, and there is no source to tell.
    Unknown,
    /// The kernel's source has a statement that does it, which its scalar arguments may switch off.
    Conditional,
    /// The command is of that sort, or the kernel's source has a statement that does it.
    Yes,
}

/// What a command does with one of its [accesses](clreplay_format::State::accesses).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Whether it reads the memory.
    pub reads: Certainty,
    /// Whether it writes the memory.
    pub writes: Certainty,
    /// Whether it updates the memory with atomic functions.
    pub is_atomic: bool,
    /// Whether it may use only some of the bytes, as a kernel does.
    pub is_partial: bool,
}

impl MemoryUse {
    /// Decides by what the kernel's source does, or else by its signature, or else by the sort of command.
    pub fn new(call: &Call, access: &Access, types: Option<&KernelTypes>) -> Self {
        use Certainty::{Conditional, No, Unknown, Yes};
        let argument = types.zip(access.arg.map(|index| index as usize));
        let usage = argument.and_then(|(types, index)| types.behaviour.as_ref()?.parameters.get(index));
        let is_partial = matches!(call.function.action, Action::Launch | Action::RunCommands | Action::RunNative);
        let by_source = |may, must| match (may, must) {
            (false, _) => No,
            (true, false) => Conditional,
            (true, true) => Yes,
        };
        let is_writable = || access.writes && argument.is_none_or(|(types, index)| types.may_write(index));
        let (reads, writes) = match usage {
            Some(usage) => (by_source(usage.read, usage.surely_read), by_source(usage.written, usage.surely_written)),
            None if is_partial => (Unknown, if is_writable() { Unknown } else { No }),
            None if access.writes => (No, Yes),
            None => (Yes, No),
        };
        Self { reads, writes, is_atomic: usage.is_some_and(|usage| usage.atomic), is_partial }
    }

    /// Whether nothing rules out that it reads the memory.
    pub fn may_read(&self) -> bool {
        self.reads != Certainty::No
    }

    /// Whether nothing rules out that it writes the memory.
    pub fn may_write(&self) -> bool {
        self.writes != Certainty::No
    }
}
