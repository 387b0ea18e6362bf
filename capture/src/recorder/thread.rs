//! What the recorder keeps for each thread of the app: above all, its calls that have not returned.

use clreplay_channel::SLOTS;
use clreplay_format::{BlockId, CallIndex, Enter, Function, Key, MAX_PARAMS, ObjectId, ThreadId, Value};

#[derive(Default)]
pub struct RecordedThread {
    /// Its process's index in the recorder's list.
    pub process: usize,
    /// Its number, once it has made a call.
    pub id: Option<ThreadId>,
    /// The calls that it is in are the first `depth`. Those beyond are kept for their memory.
    pub calls: Vec<OpenCall>,
    pub depth: usize,
    /// The records of its last `clSetKernelArg`, and of its last retain or release, which the next ones reuse.
    pub set_arg: Option<Enter>,
    pub count: Option<Enter>,
    /// Until such a call returns: its number, and how many other calls the thread was in.
    pub open_cheap_call: Option<(CallIndex, usize)>,
    /// The lists of blocks that its large snapshots edit. `None` is a block that never arrived.
    pub slots: [Vec<Option<BlockId>>; SLOTS],
}

/// A call that has not returned.
pub struct OpenCall {
    pub index: CallIndex,
    pub function: &'static Function,
    /// Its arguments as the app passed them, and as the trace has them.
    pub raw: [u64; MAX_PARAMS],
    pub args: Vec<Value>,
    /// A program's sources, joined.
    pub source: Vec<u8>,
    /// The addresses in its list of programs or of pointers.
    pub listed: Vec<u64>,
    /// The allocations that it frees, by address.
    pub freed: Vec<(u64, (ObjectId, u64))>,
    /// The id of its result, if a callback got that before the call returned.
    pub early_id: Option<ObjectId>,
}

impl OpenCall {
    pub fn arg(&self, name: Key) -> &Value {
        self.function.position_of(name).map_or(&Value::Null, |at| &self.args[at.index()])
    }
}

impl RecordedThread {
    pub fn open(&mut self) -> &mut [OpenCall] {
        &mut self.calls[..self.depth]
    }

    /// Closes the innermost call, which will never return, and gives its number.
    pub fn abandon_call(&mut self) -> Option<CallIndex> {
        if let Some((call, _)) = self.open_cheap_call.take_if(|(_, depth)| *depth == self.depth) {
            return Some(call);
        }
        self.depth = self.depth.checked_sub(1)?;
        Some(self.calls[self.depth].index)
    }

    /// Opens a call, which has no number yet.
    pub fn push(&mut self, function: &'static Function) -> &mut OpenCall {
        if self.depth == self.calls.len() {
            let (index, raw, args, source, listed, freed) = Default::default();
            self.calls.push(OpenCall { index, function, raw, args, source, listed, freed, early_id: None });
        }
        let call = &mut self.calls[self.depth];
        self.depth += 1;
        (call.function, call.early_id, call.index) = (function, None, CallIndex(u64::MAX));
        call.args.clear();
        call.listed.clear();
        call
    }
}
