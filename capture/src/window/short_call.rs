//! Holds the commonest calls in a few words each, since a window leaves out nearly all of a long run.

use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{Action, Call, CallIndex, Enter, Function, FunctionId, ObjectId, ProcessId, State};
use clreplay_format::{ThreadId, Value};
use serde::{Deserialize, Serialize};

/// The most bytes of a kernel argument that fit.
const MAX_BYTES: usize = 32;

/// The entry of a retain, a release or a `clSetKernelArg`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ShortCall {
    pub index: CallIndex,
    function: FunctionId,
    pub process: ProcessId,
    pub thread: ThreadId,
    pub object: ObjectId,
    /// A kernel argument's index, size and value.
    argument: Option<(u32, u32, ShortValue)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum ShortValue {
    Null,
    Object(ObjectId),
    Bytes([u8; MAX_BYTES]),
}

impl ShortCall {
    #[inline]
    pub fn of(index: CallIndex, enter: &Enter) -> Option<Self> {
        let Enter { function, process, thread, time: None, .. } = *enter else { return None };
        let (object, argument) = match enter.args[..] {
            [Value::Object(object)]
                if matches!(Function::by_id(function)?.action, Action::Retain | Action::Release) =>
            {
                (object, None)
            }
            [Value::Object(kernel), Value::Number(at), Value::Number(size), ref value]
                if function == clSetKernelArg.id =>
            {
                let value = match value {
                    Value::Null => ShortValue::Null,
                    Value::Object(id) => ShortValue::Object(*id),
                    Value::Bytes(bytes) if bytes.len() as u64 == size => {
                        let mut padded = [0; MAX_BYTES];
                        padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
                        ShortValue::Bytes(padded)
                    }
                    _ => return None,
                };
                (kernel, Some((at.try_into().ok()?, size.try_into().ok()?, value)))
            }
            _ => return None,
        };
        Some(Self { index, function, process, thread, object, argument })
    }

    /// A `clSetKernelArg` whose value fits, and is no handle.
    pub fn of_scalar(
        index: CallIndex,
        (process, thread): (ProcessId, ThreadId),
        kernel: ObjectId,
        at: u32,
        value: &[u8],
    ) -> Self {
        let mut padded = [0; MAX_BYTES];
        padded[..value.len()].copy_from_slice(value);
        let argument = Some((at, value.len() as u32, ShortValue::Bytes(padded)));
        Self { index, function: clSetKernelArg.id, process, thread, object: kernel, argument }
    }

    pub fn action(&self) -> Option<Action> {
        Function::by_id(self.function).map(|function| function.action)
    }

    fn put_arguments(&self, args: &mut Vec<Value>) {
        args.clear();
        args.push(Value::Object(self.object));
        if let Some((at, size, value)) = self.argument {
            let value = match value {
                ShortValue::Null => Value::Null,
                ShortValue::Object(id) => Value::Object(id),
                ShortValue::Bytes(bytes) => Value::Bytes(bytes[..size as usize].into()),
            };
            args.extend([Value::Number(at.into()), Value::Number(size.into()), value]);
        }
    }

    /// Whether it gives a kernel's argument the value that it has.
    pub fn repeats_argument(&self, state: &State) -> bool {
        let Some((at, size, value)) = &self.argument else { return false };
        let held = state.kernel(self.object).and_then(|kernel| kernel.argument(*at));
        let held = held.filter(|held| held.function.id == self.function && held.size == u64::from(*size));
        held.is_some_and(|held| match (value, &held.value) {
            (ShortValue::Null, Value::Null) => true,
            (ShortValue::Object(id), Value::Object(held)) => id == held,
            (ShortValue::Bytes(bytes), Value::Bytes(held)) => bytes[..*size as usize] == held[..],
            _ => false,
        })
    }

    pub fn to_enter(self) -> Enter {
        let (Self { function, process, thread, .. }, mut args) = (self, Vec::new());
        self.put_arguments(&mut args);
        Enter { function, process, thread, time: None, args, kernel: None }
    }

    /// Makes a call that has succeeded into this one, and so uses its memory again.
    pub fn overwrite(&self, call: &mut Call) {
        (call.index, call.process, call.thread) = (self.index, self.process, self.thread);
        call.function = Function::by_id(self.function).unwrap_or(call.function);
        self.put_arguments(&mut call.args);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::functions::{clFinish, clReleaseEvent};

    fn enter(function: &Function, args: Vec<Value>) -> Enter {
        Enter { function: function.id, process: ProcessId(1), thread: ThreadId(2), time: None, args, kernel: None }
    }

    fn set_arg(size: usize, value: Value) -> Enter {
        enter(&clSetKernelArg, vec![Value::Object(ObjectId(5)), Value::Number(3), Value::Number(size as u64), value])
    }

    #[test]
    fn a_short_call_comes_back_as_it_was_and_no_other_is_taken() {
        let (bytes, object) = (|size| Value::Bytes(vec![7u8; size][..].into()), || Value::Object(ObjectId(9)));
        let short = [set_arg(1, bytes(1)), set_arg(32, bytes(32)), set_arg(8, object()), set_arg(4096, Value::Null)];
        for call in short.into_iter().chain([enter(&clReleaseEvent, vec![object()])]) {
            assert_eq!(ShortCall::of(CallIndex(0), &call).map(ShortCall::to_enter), Some(call));
        }
        for call in
            [set_arg(33, bytes(33)), set_arg(8, Value::Either(1, ObjectId(9))), enter(&clFinish, vec![object()])]
        {
            assert!(ShortCall::of(CallIndex(0), &call).is_none());
        }
    }
}
