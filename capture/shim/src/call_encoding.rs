//! Sends a call's entry and return, each parameter as its role says.

use crate::app_call::AppCall;
use crate::app_memory::AppMemory;
use crate::{connection, objects::objects};
use clreplay_channel::{Packer, SmallArg, now, words_in};
use clreplay_format::{Key, Kind, Position, Property, Returns, Role, functions::clSetKernelArg};
use opencl_sys as cl;

/// No driver accepts a longer list, nor a larger argument or pattern, so one that claims to be is not followed.
const MAX_ITEMS: u64 = 1 << 20;
/// Likewise for a source or a binary.
const MAX_PROGRAM_BYTES: u64 = 1 << 31;
/// Likewise for a property list.
const MAX_PROPERTY_WORDS: u64 = 4096;

#[inline]
pub fn enter(call: &AppCall) {
    connection::with_sender(|sender| {
        sender.enter(call.function.id, |packer| {
            if call.function.is_timed() {
                packer.word(now());
            }
            for ((param, &word), at) in call.function.params.iter().zip(call.args()).zip(0..) {
                packer.word(if matches!(param.role, Role::Handle(Kind::Mapping)) { call.mapping } else { word });
                if word != 0 {
                    pointee(call, param.role, Position(at), packer);
                }
            }
        });
    });
}

/// The same for a `clSetKernelArg`. Gives its value, if that can be read.
#[inline(always)]
pub fn enter_set_arg(words: [u64; 4], memory: &AppMemory) -> Option<&[u8]> {
    let [kernel, index, size, address] = words;
    let value = (address != 0 && size <= MAX_ITEMS).then(|| memory.bytes(address, size)).flatten();
    match value.and_then(|value| SmallArg::new(kernel, index as u32, value)) {
        Some(call) => _ = connection::with_sender(|sender| sender.enter_set_arg(call)),
        None => enter_long_arg(words, value),
    }
    value
}

#[inline(never)]
fn enter_long_arg(words: [u64; 4], value: Option<&[u8]>) {
    connection::with_sender(|sender| {
        sender.enter(clSetKernelArg.id, |packer| {
            words.into_iter().for_each(|word| packer.word(word));
            if words[3] != 0 {
                packer.bytes(value);
            }
        });
    });
}

#[inline]
fn pointee(call: &AppCall, role: Role, at: Position, packer: &mut Packer) {
    let (address, memory) = (call.args()[at.index()], call.memory);
    let array =
        |count: Position, size: u64| memory.bytes(address, size * Some(call.at(count)).filter(|n| *n <= MAX_ITEMS)?);
    let is_depth = |image| {
        objects().mems.get(&image).and_then(|it| it.image).is_some_and(|it| it.first().channel_order == cl::CL_DEPTH)
    };
    let found = match role {
        Role::Data(size) | Role::ArgValue(size) | Role::ExecInfo(size) => array(size, 1),
        Role::Sizes(count) if call.at(count) > 3 && call.function.params[count.index()].key == Key::work_dim => None,
        Role::Handles(_, count) | Role::Sizes(count) | Role::Pointers(count) => array(count, 8),
        Role::Uints(count) => array(count, 4),
        Role::Triple => memory.bytes(address, 8 * call.triple_length(at, &objects())),
        Role::Properties => properties(memory, address),
        Role::Partition => partition(memory, address),
        Role::Name => memory.text(address),
        Role::Bulk(size) => program(memory, address, call.at(size)),
        Role::Color => memory.bytes(address, if is_depth(call.arg(Key::image)) { 4 } else { 16 }),
        Role::ImageFormat => memory.bytes(address, size_of::<cl::cl_image_format>() as u64),
        Role::ImageDesc => memory.bytes(address, size_of::<cl::cl_image_desc>() as u64),
        Role::Region => memory.bytes(address, size_of::<cl::cl_buffer_region>() as u64),
        Role::Names(count) => return list(packer, array(count, 8), |_, name| memory.text(name)),
        Role::Sources(count, lengths) | Role::Binaries(count, lengths) => {
            let lengths = call.at(lengths);
            let length = |index| if lengths == 0 { Some(0) } else { memory.word(lengths.wrapping_add(8 * index)) };
            return list(packer, array(count, 8), |index, item| match length(index)? {
                0 if matches!(role, Role::Sources(..)) => memory.text(item),
                length => program(memory, item, length),
            });
        }
        _ => return,
    };
    packer.bytes(found);
}

fn program(memory: &AppMemory, address: u64, length: u64) -> Option<&[u8]> {
    if length <= MAX_PROGRAM_BYTES { memory.bytes(address, length) } else { None }
}

/// Packs an array of pointers, then what each points to.
fn list<'a>(packer: &mut Packer, pointers: Option<&[u8]>, follow: impl Fn(u64, u64) -> Option<&'a [u8]>) {
    packer.bytes(pointers);
    for (index, item) in (0..).zip(words_in(pointers.unwrap_or_default())) {
        packer.bytes(Some(item).filter(|item| *item != 0).and_then(|item| follow(index, item)));
    }
}

/// The index of the first word that equals `end`, from index `from` on.
fn find(memory: &AppMemory, address: u64, from: u64, end: u64) -> Option<u64> {
    let words = (from..MAX_PROPERTY_WORDS).map_while(|at| Some((at, memory.word(address.checked_add(8 * at)?)?)));
    words.filter(|(_, word)| *word == end).map(|(at, _)| at).next()
}

/// A property list, with its terminators.
pub fn properties(memory: &AppMemory, address: u64) -> Option<&[u8]> {
    let mut at = 0;
    while at < MAX_PROPERTY_WORDS {
        at = match memory.word(address.checked_add(8 * at)?)? {
            0 => return memory.bytes(address, 8 * (at + 1)),
            key if Property::takes_list(key) => find(memory, address, at + 1, 0)? + 1,
            _ => at + 2,
        };
    }
    None
}

fn partition(memory: &AppMemory, address: u64) -> Option<&[u8]> {
    const BY_COUNTS_EXT: u64 = 0x4051;
    const BY_NAMES: u64 = 0x4052;
    const BY_COUNTS: u64 = cl::CL_DEVICE_PARTITION_BY_COUNTS as u64;
    let inner_end = match memory.word(address)? {
        BY_COUNTS | BY_COUNTS_EXT => find(memory, address, 1, 0)?,
        BY_NAMES => find(memory, address, 1, u64::MAX)?,
        _ => return properties(memory, address),
    };
    memory.bytes(address, 8 * (inner_end + 2))
}

#[inline]
pub fn leave(call: &AppCall) {
    let memory = call.memory;
    let has_binaries = call.succeeded() && call.asks(Kind::Program, cl::CL_PROGRAM_BINARIES);
    let binaries =
        has_binaries.then(|| call.handle(Kind::Program)).flatten().map(|it| it.numbers(cl::CL_PROGRAM_BINARY_SIZES));
    connection::with_sender(|sender| {
        sender.leave(|packer| {
            packer.word(call.status.0 as u64);
            let is_map = matches!(call.function.returns, Returns::New(Kind::Mapping));
            packer.word(if is_map { call.mapping } else { call.result() });
            if call.function.is_timed() {
                packer.word(now());
            }
            if !call.succeeded() {
                return;
            }
            for (at, param) in call.function.params.iter().enumerate() {
                if param.role.is_output() && !matches!(param.role, Role::OutStatus) && call.app_wants(at) {
                    packer.word(at as u64);
                    let answer = memory.bytes(call.args()[at], output_size(call, at, param.role));
                    match (&binaries, param.role) {
                        (Some(sizes), Role::OutInfo(_)) => {
                            list(packer, answer, |index, binary| program(memory, binary, *sizes.get(index as usize)?));
                        }
                        _ => packer.bytes(answer),
                    }
                }
            }
        });
    });
}

fn output_size(call: &AppCall, at: usize, role: Role) -> u64 {
    match role {
        Role::OutHandles(_, room) | Role::OutFormats(room) => 8 * call.written(at, room),
        Role::OutInfo(room) => call.written(at, room),
        Role::OutInts(count) => 4 * call.at(count),
        Role::OutSizes(count) => 8 * call.at(count),
        Role::OutUint => 4,
        _ => 8,
    }
}
