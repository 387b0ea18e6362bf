//! What a pass over a trace needs of the player, as a trait, so that tests can run a pass without a driver.

use crate::heartbeat::Heartbeat;
use crate::player::{PlayError, PlayOutcome, Player, PreparedCall};
use crate::{Settings, platform};
use clreplay_format::{Access, Blob, Call, ObjectId, ProcessId, Ranges, State, Status, Trace};
use clreplay_model::KernelCache;
use clreplay_model::reasons::Adaptation;
use std::borrow::Cow;
use std::ops::Range;

pub(crate) type PlayResult<T = ()> = Result<T, PlayError>;

/// Declares the trait, with the player's implementation. A method without a body is the player's own of that name.
macro_rules! executor {
    ($($(#[$doc:meta])* fn $name:ident $(<$life:lifetime>)? ($($arg:ident: $type:ty),*) -> $result:ty $($body:block)?;)*) => {
        /// Makes the calls of a trace, and reads and writes the objects that they create.
        pub(crate) trait Executor<'t> {
            $($(#[$doc])* fn $name $(<$life>)? ($($arg: $type),*) -> $result;)*
        }

        impl<'t> Executor<'t> for Player<'t> {
            $(fn $name $(<$life>)? ($($arg: $type),*) -> $result { executor!(@body $name($($arg),*) $($body)?) })*
        }
    };
    (@body $name:ident($($arg:ident),*)) => { Player::$name($($arg),*) };
    (@body $name:ident($($arg:ident),*) $body:block) => { $body };
}

executor! {
    fn inputs(self: &Self) -> (&'t Trace, &'t Settings, &'t Heartbeat) {
        (self.trace, self.settings, &self.driver.heartbeat)
    };
    fn state(self: &Self) -> &State { &self.state };
    fn state_mut(self: &mut Self) -> &mut State { &mut self.state };
    fn kernels(self: &mut Self) -> (&State, &mut KernelCache<'t>) { (&self.state, &mut self.kernel_cache) };

    fn play(self: &mut Self, call: &Call, wait: bool) -> PlayResult<PlayOutcome>;
    fn take_prepared(self: &mut Self, call: &Call) -> Option<PreparedCall>;
    fn repeat(self: &mut Self, call: &mut PreparedCall, value: &[u8]) -> bool;
    fn apply(self: &mut Self, call: &Call) -> Vec<ObjectId>;
    fn end_process(self: &mut Self, process: ProcessId) -> Vec<ObjectId>;
    fn finish_all(self: &mut Self) -> Result<(), Status>;
    fn exists(self: &Self, id: ObjectId) -> bool;
    fn release_object(self: &mut Self, id: ObjectId) -> ();
    fn prints(self: &Self, kernel: ObjectId) -> bool;
    fn keeps_state(self: &Self, launch: &Call) -> bool;
    fn keeps_own_rounding(self: &Self) -> bool;
    fn is_context_lost(self: &Self, command: &Call) -> bool;
    fn runs_as_recorded(self: &Self) -> bool;
    fn is_recorded_setup(self: &Self) -> bool;
    fn take_adaptations(self: &mut Self) -> Vec<Adaptation> { std::mem::take(&mut self.adaptations) };
    /// What launches have printed since this was last called, up to `limit` bytes.
    fn take_printed(self: &mut Self, limit: usize) -> Vec<u8> { platform::take_printed(limit) };
    /// The bytes that a read or a map gave the app, with their place.
    fn bytes_read<'r>(self: &Self, played: &'r PlayOutcome) -> Option<(Access, Cow<'r, [u8]>)> {
        if let PlayOutcome::Read(read) = played { Some((read.access, self.bytes_of(read))) } else { None }
    };

    fn memory_equals(self: &mut Self, owner: ObjectId, offset: u64, data: &Blob) -> PlayResult<bool>;
    fn restore(self: &mut Self, owner: ObjectId, offset: u64, data: &Blob, parts: &Ranges) -> PlayResult;
    fn read(self: &mut Self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> PlayResult;
    fn read_raw(self: &mut Self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> PlayResult;
    fn write(self: &mut Self, owner: ObjectId, offset: u64, bytes: &mut [u8]) -> PlayResult;
    fn write_raw(self: &mut Self, owner: ObjectId, offset: u64, bytes: &[u8]) -> PlayResult;
    fn fill(self: &mut Self, owner: ObjectId, range: Range<u64>, byte: u8) -> PlayResult {
        let mut chunks = self.chunks(owner, range);
        chunks.try_for_each(|it| self.write(owner, it.start, &mut vec![byte; (it.end - it.start) as usize]))
    };
    fn fix_stale_pointers<'b>(self: &Self, owner: ObjectId, offset: u64, expected: &[u8], actual: &'b [u8]) -> Cow<'b, [u8]>;
    fn pointees(self: &Self, bytes: &[u8]) -> Vec<ObjectId>;
    fn needs_maps(self: &mut Self, owner: ObjectId, range: Range<u64>) -> PlayResult<bool>;
    fn has_wrong_copies(self: &mut Self) -> bool;
}
