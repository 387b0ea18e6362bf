//! Turns a recorded call into the words that a driver takes.
//!
//! Counts and sizes that a driver uses to follow a pointer are cut to what really lies behind that pointer, so no
//! trace can make a driver reach outside memory that was made for the call.

use super::{Player, Result};
use crate::driver::{Word, output};
use clreplay_format::{Action, Call, CallbackKind, Kind, MAX_PARAMS, ObjectId, Position, Property, Role, Value};
use clreplay_model::{portability::MAX_OUTPUTS, reasons::Unplayable};
use opencl_sys as cl;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// How many zeros follow each array.
const TERMINATORS: usize = 3;

/// A call's words, with the memory that they point to.
#[derive(Default)]
pub(super) struct DriverArguments {
    pub words: [Word; MAX_PARAMS],
    arrays: Vec<(Position, Vec<Word>)>,
}

impl DriverArguments {
    /// Stores an array, followed by zeros that end any list or string, and gives its address.
    fn store(&mut self, at: Position, mut array: Vec<Word>) -> Word {
        array.extend([0; TERMINATORS]);
        let address = output(&mut array[..]);
        self.arrays.push((at, array));
        address
    }

    fn store_bytes(&mut self, at: Position, bytes: &[u8]) -> Word {
        let word = |part: &[u8]| Word::from_le_bytes(std::array::from_fn(|at| part.get(at).copied().unwrap_or(0)));
        let mut array = Vec::with_capacity(bytes.len().div_ceil(8) + TERMINATORS);
        array.extend(bytes.chunks(8).map(word));
        self.store(at, array)
    }

    /// Points a parameter at a new array.
    pub(super) fn set_array(&mut self, at: Position, array: Vec<Word>) {
        self.words[at.index()] = self.store(at, array);
    }

    /// The array behind a parameter, as the driver left it.
    pub(super) fn array(&self, at: Position) -> &[Word] {
        self.arrays.iter().rfind(|array| array.0 == at).map_or(&[], |array| &array.1)
    }

    /// The first bytes of the array that was stored last.
    pub(super) fn last_bytes_mut(&mut self, len: usize) -> &mut [u8] {
        let words = self.arrays.last_mut().map_or(&mut [][..], |array| &mut array.1);
        // SAFETY: any bytes make a valid word.
        &mut unsafe { words.align_to_mut::<u8>() }.1[..len]
    }

    fn clamp(&mut self, count: Position, max: usize) {
        self.words[count.index()] = self.words[count.index()].min(max as Word);
    }
}

/// A context's callback, whose user data is the player's `on_message`.
#[expect(improper_ctypes_definitions, reason = "the driver only passes the address on")]
unsafe extern "C" fn context_message(message: *const c_char, _: Word, _: Word, on_message: Option<fn(&[u8])>) {
    if let Some(on_message) = on_message.filter(|_| !message.is_null()) {
        // SAFETY: a driver passes a terminated string.
        on_message(unsafe { CStr::from_ptr(message) }.to_bytes().trim_ascii_end());
    }
}

extern "C" fn ignore() {}

impl Player<'_> {
    /// The words for a call. `host` replaces any pointer to the app's memory.
    pub(super) fn arguments(&self, call: &Call, host: Word) -> Result<DriverArguments> {
        let mut arguments = DriverArguments::default();
        for (word, value) in arguments.words.iter_mut().zip(&call.args) {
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
                (Role::Opaque, _) if call.function.action == Action::MakeContext && !call.returned_error() => {
                    self.on_message as *const () as Word
                }
                (Role::Callback(_) | Role::Opaque, _) if !call.returned_error() => 0,
                (Role::OutStatus, _) => arguments.store(at, Vec::new()),
                (_, Value::Null) => 0,
                (Role::Callback(_), _) => ignore as *const () as Word,
                (Role::Host | Role::Pointer, Value::Present) => host,
                (role, _) if role.is_output() => {
                    role.output_count().into_iter().for_each(|count| arguments.clamp(count, MAX_OUTPUTS as usize));
                    let items = role.output_count().map_or(1, |count| arguments.words[count.index()]);
                    arguments.store(at, vec![0; items as usize])
                }
                (Role::Sources(count, sizes) | Role::Binaries(count, sizes), Value::Blobs(blobs)) => {
                    arguments.clamp(count, blobs.len());
                    let store = |blob: &Option<_>| {
                        blob.as_ref()
                            .map_or(Ok(0), |it| self.trace.read(it).map(|text| arguments.store_bytes(at, &text)))
                    };
                    let texts = blobs.iter().map(store).collect::<Result<_, _>>()?;
                    let given = call.at(sizes).numbers().iter().map(|&size| size.min(1)).chain(std::iter::repeat(1));
                    let real =
                        blobs.iter().zip(given).map(|(blob, given)| blob.as_ref().map_or(given, |blob| blob.len()));
                    lengths = (*call.at(sizes) != Value::Null).then(|| (sizes, real.collect()));
                    arguments.store(at, texts)
                }
                _ => self.input(call, &mut arguments, at)?,
            };
            arguments.words[at.index()] = word;
        }
        if let Some((at, lengths)) = lengths {
            arguments.set_array(at, lengths);
        }
        Ok(arguments)
    }

    fn input(&self, call: &Call, arguments: &mut DriverArguments, at: Position) -> Result<Word> {
        let (role, value) = (call.function.params[at.index()].role, call.at(at));
        let array = match (role, value) {
            (Role::Handle(kind), Value::Object(id)) => return Ok(self.word(Some(kind), *id)?),
            (Role::Pointer, Value::Pointer(pointer)) => return Ok(self.pointer(*pointer)?),
            // A device address outside every buffer is valid, as long as no kernel follows it.
            (Role::Pointer, Value::Number(address)) if call.function.action == Action::SetArg => return Ok(*address),
            (Role::Name | Role::Color, Value::Bytes(bytes)) => return Ok(arguments.store_bytes(at, bytes)),
            (Role::Data(size) | Role::ArgValue(size) | Role::ExecInfo(size), Value::Bytes(bytes)) => {
                arguments.clamp(size, bytes.len());
                // A structure or a pattern can hold pointers too.
                let mut bytes = Cow::Borrowed(&bytes[..]);
                if !self.relocations.to_replay.is_empty() {
                    self.relocations.to_replay.apply(bytes.to_mut(), 0);
                }
                return Ok(arguments.store_bytes(at, &bytes));
            }
            (Role::Bulk(size), Value::Blobs(_)) => {
                let bytes = value.blobs().next().map(|blob| self.trace.read(blob)).transpose()?.unwrap_or_default();
                arguments.clamp(size, bytes.len());
                return Ok(arguments.store_bytes(at, &bytes));
            }
            (Role::Handles(kind, count), Value::Objects(ids)) => {
                let handles = ids.iter().map(|id| self.word(Some(kind), *id));
                // An event that does not exist here is that of a command which was left out, and so is complete.
                let is_needed = |handle: &Result<_, _>| kind != Kind::Event || call.returned_error() || handle.is_ok();
                let mut handles = handles.filter(is_needed).collect::<Result<Vec<_>, _>>()?;
                if kind == Kind::Device {
                    handles.dedup();
                }
                arguments.clamp(count, handles.len());
                if handles.is_empty() && !call.returned_error() {
                    return Ok(0);
                }
                handles
            }
            (Role::Sizes(count), Value::Numbers(numbers)) => {
                arguments.clamp(count, numbers.len());
                with_spare_capacity(numbers)
            }
            (Role::Triple | Role::Region | Role::Partition, Value::Numbers(numbers)) => with_spare_capacity(numbers),
            (Role::Properties, Value::Numbers(numbers)) => {
                if numbers.iter().step_by(2).any(|key| Property::holds_app_handle(*key)) {
                    return Err(Unplayable::ExternalProperty.into());
                }
                let mut properties = with_spare_capacity(numbers);
                let is_platform = |pair: &&mut [u64]| pair[0] == cl::CL_CONTEXT_PLATFORM as u64 && pair[1] != 0;
                properties.chunks_exact_mut(2).filter(is_platform).for_each(|pair| pair[1] = self.driver.platform());
                properties
            }
            (Role::ImageFormat, Value::Numbers(format)) if format.len() == 2 => {
                vec![format[0] & 0xFFFF_FFFF | format[1] << 32]
            }
            (Role::ImageDesc, Value::Numbers(desc)) if desc.len() == 10 => {
                [&desc[..7], &[desc[7] & 0xFFFF_FFFF | desc[8] << 32, self.word(Some(Kind::Mem), ObjectId(desc[9]))?]]
                    .concat()
            }
            (Role::Names(count), Value::Texts(names)) => {
                arguments.clamp(count, names.len());
                names.iter().map(|name| name.as_ref().map_or(0, |name| arguments.store_bytes(at, name))).collect()
            }
            (Role::Pointers(count) | Role::ExecInfo(count), Value::Pointers(pointers)) => {
                let unit = if matches!(role, Role::Pointers(_)) { 1 } else { size_of::<Word>() };
                arguments.clamp(count, pointers.len() * unit);
                pointers.iter().map(|pointer| self.pointer(*pointer)).collect::<Result<_, _>>()?
            }
            (Role::ArgValue(size), Value::Object(id) | Value::Either(_, id)) => {
                arguments.clamp(size, 2 * size_of::<Word>());
                vec![self.word(None, *id)?]
            }
            // The recorded driver refused the call without following this pointer.
            _ if !call.succeeded() || role == Role::Opaque => return Ok(self.guard_page),
            _ => return Err(Unplayable::MissingArgument.into()),
        };
        Ok(arguments.store(at, array))
    }
}

/// A copy that [`DriverArguments::store`] need not move.
fn with_spare_capacity(numbers: &[Word]) -> Vec<Word> {
    let mut copy = Vec::with_capacity(numbers.len() + TERMINATORS);
    copy.extend(numbers);
    copy
}
