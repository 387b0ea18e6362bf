//! Recognises the calls that a loop makes again and again, without decoding them.

use super::codec::{put_name, put_number, put_value};
use crate::{Action, Call, CallIndex, Value};
use std::ops::Range;

/// A call that succeeded, and of which the trace holds only its inputs: no result, no output and no fact.
#[derive(Clone, Copy)]
pub struct EncodedCall<'a> {
    /// Its number.
    pub index: CallIndex,
    /// The payload of its entry.
    pub(super) entry: &'a [u8],
}

/// Fits the calls that one thread makes with the same inputs, apart from the bytes of a kernel argument.
pub struct CallPattern {
    entry: Vec<u8>,
    /// Where in the entry the argument's bytes are.
    value: Range<usize>,
}

impl CallPattern {
    /// The pattern that fits this call.
    pub fn of(call: &Call) -> Self {
        let mut entry = Vec::with_capacity(64);
        for number in [call.function.id.0.into(), call.process.0.into(), call.thread.0.into(), call.args.len() as u64] {
            put_number(&mut entry, number);
        }
        call.args.iter().for_each(|value| put_value(&mut entry, value));
        let value_len = match call.args.last() {
            Some(Value::Bytes(bytes)) if call.function.action == Action::SetArg => bytes.len(),
            _ => 0,
        };
        let value = entry.len() - value_len..entry.len();
        put_name(&mut entry, call.kernel.as_ref());
        Self { entry, value }
    }

    /// If the call fits, the bytes of the kernel argument that it sets. Other calls have none.
    #[inline]
    pub fn fit<'a>(&self, call: EncodedCall<'a>) -> Option<&'a [u8]> {
        let (own, Range { start, end }) = (&self.entry, self.value.clone());
        let fits =
            call.entry.len() == own.len() && call.entry[..start] == own[..start] && call.entry[end..] == own[end..];
        fits.then(|| &call.entry[start..end])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::functions as f;
    use crate::{Contents, End, Fact, Key, ObjectId, Origin, Outcome, Record, Status, Time, Trace, Writer};

    fn set(index: u64, value: &[u8]) -> Call {
        let (kernel, index) = (Value::Object(ObjectId(1)), Value::Number(index));
        let args = [(Key::kernel, kernel), (Key::arg_index, index), (Key::arg_value, Value::Bytes(value.into()))];
        Call::synthetic(&f::clSetKernelArg, args)
    }

    #[test]
    fn a_pattern_fits_only_successful_calls_that_differ_in_an_arguments_bytes() {
        let failed = Some(Outcome { status: Status(-5), ..Outcome::default() });
        let calls = [
            set(0, b"abcd"),
            set(0, b"wxyz"),
            set(1, b"abcd"),
            set(0, b"abcde"),
            Call { outcome: failed, ..set(0, b"abcd") },
            Call { outcome: None, ..set(0, b"abcd") },
            Call { facts: vec![(CallIndex(0), Fact::Waiting)], ..set(0, b"abcd") },
            set(0, b"last"),
        ];
        let file = tempfile::tempfile().unwrap();
        let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
        writer.record(&Record::Origin(Origin { contents: Contents::Host, ..Origin::default() })).unwrap();
        calls.iter().for_each(|call| _ = writer.call(call).unwrap());
        writer.finish(End { ending: None, complete: true, time: Time::default() }).unwrap();

        let (trace, pattern) = (Trace::from_file(file).unwrap(), CallPattern::of(&calls[0]));
        let (mut reader, mut fitting) = (trace.calls(CallIndex(0)), Vec::new());
        reader.next().unwrap().unwrap();
        for _ in 1..calls.len() {
            match reader.peek_encoded().and_then(|call| Some((call.index.0, pattern.fit(call)?.to_vec()))) {
                Some(found) => {
                    fitting.push(found);
                    reader.skip_encoded();
                }
                None => _ = reader.next().unwrap().unwrap(),
            }
        }
        assert_eq!(fitting, [(1, b"wxyz".to_vec()), (7, b"last".to_vec())]);
        assert!(reader.next().is_none());
    }
}
