//! Turns a recorded call into the words that a driver takes.
//!
//! Counts and sizes that a driver uses to follow a pointer are cut to what really lies behind that pointer, so no
//! trace can make a driver reach outside memory that was made for the call.

use super::{Player, Stop};
use crate::Event;
use crate::driver::{Word, output};
use crate::serve::tell;
use clreplay_format::{Call, CallbackKind, Kind, MAX_PARAMS, ObjectId, Pointer, Position, Role, Value};
use opencl_sys as cl;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::ops::RangeInclusive;

/// The most items that an output may have room for.
const MOST_OUTPUTS: u64 = 1 << 20;

/// Properties whose values are addresses, handles or descriptors of the app's process: of OpenGL and its window
/// systems, of lists of devices, and of external memory.
const FOREIGN_PROPERTIES: [RangeInclusive<u64>; 3] = [0x2008..=0x200C, 0x2051..=0x2051, 0x2060..=0x2069];

/// How many zeros follow each array.
const ENDING: usize = 3;

/// A call's words, with the memory that they point to.
#[derive(Default)]
pub(super) struct Words {
    pub words: [Word; MAX_PARAMS],
    arrays: Vec<(Position, Vec<Word>)>,
}

impl Words {
    /// Keeps an array, followed by zeros that end any list or string, and gives its address.
    fn keep(&mut self, at: Position, mut array: Vec<Word>) -> Word {
        array.extend([0; ENDING]);
        let address = output(&mut array[..]);
        self.arrays.push((at, array));
        address
    }

    fn keep_bytes(&mut self, at: Position, bytes: &[u8]) -> Word {
        let word = |part: &[u8]| Word::from_le_bytes(std::array::from_fn(|at| part.get(at).copied().unwrap_or(0)));
        let mut array = Vec::with_capacity(bytes.len().div_ceil(8) + ENDING);
        array.extend(bytes.chunks(8).map(word));
        self.keep(at, array)
    }

    /// Points a parameter at a new array.
    pub(super) fn set_array(&mut self, at: Position, array: Vec<Word>) {
        self.words[at.index()] = self.keep(at, array);
    }

    /// The array behind a parameter, as the driver left it.
    pub(super) fn array(&self, at: Position) -> &[Word] {
        self.arrays.iter().rfind(|array| array.0 == at).map_or(&[], |array| &array.1)
    }

    fn limit(&mut self, count: Position, most: usize) {
        self.words[count.index()] = self.words[count.index()].min(most as Word);
    }
}

extern "C" fn context_message(message: *const c_char) {
    if !message.is_null() {
        // SAFETY: a driver passes a terminated string.
        tell(Event::Said(unsafe { CStr::from_ptr(message) }.to_bytes().trim_ascii_end().into()));
    }
}

extern "C" fn ignore() {}

impl Player<'_> {
    /// The words for a call. `host` stands for any pointer to the app's memory.
    pub(super) fn words(&self, call: &Call, host: Word) -> Result<Words, Stop> {
        let mut words = Words::default();
        for (word, value) in words.words.iter_mut().zip(&call.args) {
            *word = value.number();
        }
        let mut lengths = None;
        for (at, (param, value)) in call.function.params.iter().zip(&call.args).enumerate() {
            let at = Position(at as u8);
            let word = match (param.role, value) {
                (Role::Size | Role::Flags(_), _) => continue,
                (role, _) if role.is_narrow() => continue,
                (Role::Callback(CallbackKind::ContextMessage), _) if !call.returned_error() => {
                    context_message as *const () as Word
                }
                (Role::Callback(_) | Role::Opaque, _) if !call.returned_error() => 0,
                (Role::OutStatus, _) => words.keep(at, Vec::new()),
                (_, Value::Null) => 0,
                (Role::Callback(_), _) => ignore as *const () as Word,
                (Role::Host | Role::Pointer, Value::Present) => host,
                (role, _) if role.is_output() => room(&mut words, at, role),
                (Role::Sources(count, sizes) | Role::Binaries(count, sizes), Value::Blobs(blobs)) => {
                    words.limit(count, blobs.len());
                    let mut texts = Vec::new();
                    for blob in blobs {
                        texts.push(
                            blob.as_ref()
                                .map(|blob| self.trace.read(blob))
                                .transpose()?
                                .map_or(0, |text| words.keep_bytes(at, &text)),
                        );
                    }
                    let given = call.at(sizes).numbers().iter().map(|&size| size.min(1)).chain(std::iter::repeat(1));
                    let real =
                        blobs.iter().zip(given).map(|(blob, given)| blob.as_ref().map_or(given, |blob| blob.len()));
                    lengths = (*call.at(sizes) != Value::Null).then(|| (sizes, real.collect()));
                    words.keep(at, texts)
                }
                (role, value) => self.input(call, &mut words, at, role, value)?,
            };
            words.words[at.index()] = word;
        }
        if let Some((at, lengths)) = lengths {
            words.set_array(at, lengths);
        }
        Ok(words)
    }

    fn input(&self, call: &Call, words: &mut Words, at: Position, role: Role, value: &Value) -> Result<Word, Stop> {
        let array = match (role, value) {
            (Role::Handle(kind), Value::Object(id)) => return self.handle(Some(kind), *id),
            (Role::Pointer, Value::Pointer(pointer)) => return self.pointer(*pointer),
            (Role::Name | Role::Color, Value::Bytes(bytes)) => return Ok(words.keep_bytes(at, bytes)),
            (Role::Data(size) | Role::ArgValue(size) | Role::ExecInfo(size), Value::Bytes(bytes)) => {
                words.limit(size, bytes.len());
                // A structure or a pattern can hold pointers too.
                let mut bytes = Cow::Borrowed(&bytes[..]);
                if !self.relocations.to_here.is_empty() {
                    self.relocations.to_here.apply(bytes.to_mut(), 0);
                }
                return Ok(words.keep_bytes(at, &bytes));
            }
            (Role::Bulk(size), Value::Blobs(_)) => {
                let bytes = value.blobs().next().map(|blob| self.trace.read(blob)).transpose()?.unwrap_or_default();
                words.limit(size, bytes.len());
                return Ok(words.keep_bytes(at, &bytes));
            }
            (Role::Handles(kind, count), Value::Objects(ids)) => {
                let handles = ids.iter().map(|id| self.handle(Some(kind), *id));
                // An event that does not exist here is that of a command which was left out, and so is over.
                let is_needed =
                    |handle: &Result<Word, Stop>| kind != Kind::Event || call.returned_error() || handle.is_ok();
                let mut handles = handles.filter(is_needed).collect::<Result<Vec<_>, _>>()?;
                if kind == Kind::Device {
                    handles.dedup();
                }
                words.limit(count, handles.len());
                if handles.is_empty() && !call.returned_error() {
                    return Ok(0);
                }
                handles
            }
            (Role::Sizes(count), Value::Numbers(numbers)) => {
                words.limit(count, numbers.len());
                roomy(numbers)
            }
            (Role::Triple | Role::Region | Role::Partition, Value::Numbers(numbers)) => roomy(numbers),
            (Role::Properties, Value::Numbers(numbers)) => {
                let is_foreign = |key: &u64| FOREIGN_PROPERTIES.iter().any(|keys| keys.contains(key));
                if numbers.iter().step_by(2).any(is_foreign) {
                    return Err(Stop::Impossible("its properties name something outside the trace".into()));
                }
                let is_platform =
                    |at: usize| at % 2 == 1 && numbers[at - 1] == cl::CL_CONTEXT_PLATFORM as u64 && numbers[at] != 0;
                (0..numbers.len()).map(|at| if is_platform(at) { self.driver.platform } else { numbers[at] }).collect()
            }
            (Role::ImageFormat, Value::Numbers(format)) if format.len() == 2 => {
                vec![format[0] & 0xFFFF_FFFF | format[1] << 32]
            }
            (Role::ImageDesc, Value::Numbers(desc)) if desc.len() == 10 => {
                [&desc[..7], &[desc[7] & 0xFFFF_FFFF | desc[8] << 32, self.handle(Some(Kind::Mem), ObjectId(desc[9]))?]]
                    .concat()
            }
            (Role::Names(count), Value::Texts(names)) => {
                words.limit(count, names.len());
                names.iter().map(|name| name.as_ref().map_or(0, |name| words.keep_bytes(at, name))).collect()
            }
            (Role::Pointers(count) | Role::ExecInfo(count), Value::Pointers(pointers)) => {
                words.limit(
                    count,
                    pointers.len() * if matches!(role, Role::Pointers(_)) { 1 } else { size_of::<Word>() },
                );
                pointers.iter().map(|pointer| self.pointer(*pointer)).collect::<Result<_, _>>()?
            }
            (Role::ArgValue(size), Value::Object(id) | Value::Either(_, id)) => {
                words.limit(size, 2 * size_of::<Word>());
                vec![self.handle(None, *id)?]
            }
            // The recorded driver refused the call without following this pointer.
            _ if !call.succeeded() || role == Role::Opaque => return Ok(self.nowhere),
            _ => return Err(Stop::Impossible("an argument was not recorded".into())),
        };
        Ok(words.keep(at, array))
    }

    /// The driver's handle for an object. Every recorded device and platform stands for the one that is chosen.
    pub(super) fn handle(&self, kind: Option<Kind>, id: ObjectId) -> Result<Word, Stop> {
        let actual = self.state.object(id).map(|object| object.kind);
        let is_listed = |listed: fn(&clreplay_format::Device) -> ObjectId| {
            self.trace.summary().devices.iter().any(|device| listed(device) == id)
        };
        match kind {
            _ if id == ObjectId::NULL => Ok(0),
            Some(Kind::Platform) if actual.is_none() && !is_listed(|device| device.id) => Ok(self.driver.platform),
            Some(Kind::Device) if actual == kind || is_listed(|device| device.id) => Ok(self.driver.device),
            _ if actual.is_none() => {
                Err(Stop::Impossible("it uses an object that was released, or that no recorded call made".into()))
            }
            _ if kind.is_some() && kind != actual => {
                Err(Stop::Impossible("it uses an object of the wrong kind".into()))
            }
            _ => self
                .live
                .get(&id)
                .map(|live| live.handle)
                .ok_or_else(|| Stop::Impossible("it uses an object that could not be made here".into())),
        }
    }

    pub(super) fn pointer(&self, Pointer { allocation, offset }: Pointer) -> Result<Word, Stop> {
        let size = self.state.memory(allocation).map_or(0, |memory| memory.size());
        Ok(self.handle(Some(Kind::Allocation), allocation)? + offset.min(size))
    }
}

/// A copy that [`Words::keep`] need not move.
fn roomy(numbers: &[Word]) -> Vec<Word> {
    let mut copy = Vec::with_capacity(numbers.len() + ENDING);
    copy.extend(numbers);
    copy
}

/// Makes room for an output.
fn room(words: &mut Words, at: Position, role: Role) -> Word {
    use Role::{OutFormats, OutHandles, OutInfo, OutInts, OutSizes};
    let mut items = 1;
    if let OutHandles(_, count) | OutInfo(count) | OutFormats(count) | OutInts(count) | OutSizes(count) = role {
        words.limit(count, MOST_OUTPUTS as usize);
        items = words.words[count.index()] as usize;
    }
    words.keep(at, vec![0; items])
}
