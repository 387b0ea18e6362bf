//! Sends a call's entry and return, each parameter as its role says.

use crate::app_memory::{self, bytes};
use crate::call::Call;
use crate::{link, objects};
use clreplay_channel::{Packer, now};
use clreplay_format::functions::clGetProgramInfo;
use clreplay_format::{Key, Kind, Position, Returns, Role};
use opencl_sys as cl;

/// No driver accepts a longer list, nor a larger argument or pattern, so one that claims to be is not followed.
const MOST_ITEMS: u64 = 1 << 20;
/// Likewise for a source or a binary, in bytes.
const LARGEST_PROGRAM: u64 = 1 << 31;

#[inline]
pub fn enter(call: &Call) {
    link::with_sender(|sender| {
        sender.enter(call.function.id, |packer| {
            if call.function.is_timed() {
                packer.word(now());
            }
            for ((param, &word), at) in call.function.params.iter().zip(&call.args).zip(0..) {
                packer.word(if matches!(param.role, Role::Handle(Kind::Mapping)) { call.mapping } else { word });
                if word != 0 {
                    pointee(call, param.role, Position(at), packer);
                }
            }
        });
    });
}

#[inline]
fn pointee(call: &Call, role: Role, at: Position, packer: &mut Packer) {
    let address = call.args[at.index()];
    let array = |count: Position, size: u64| {
        Some(call.at(count)).filter(|n| *n <= MOST_ITEMS).and_then(|n| bytes(address, n * size))
    };
    let found = match role {
        Role::Data(size) | Role::ArgValue(size) | Role::ExecInfo(size) => array(size, 1),
        Role::Sizes(count) if call.at(count) > 3 && call.function.params[count.index()].key == Key::work_dim => None,
        Role::Handles(_, count) | Role::Sizes(count) | Role::Pointers(count) => array(count, 8),
        Role::Uints(count) => array(count, 4),
        Role::Triple => bytes(address, 8 * call.triple_length(at, &objects::state())),
        Role::Properties => properties(address),
        Role::Partition => partition(address),
        Role::Name => app_memory::text(address),
        Role::Bulk(size) => program(address, call.at(size)),
        Role::Color => bytes(address, if objects::is_depth_image(call.arg(Key::image)) { 4 } else { 16 }),
        Role::ImageFormat => bytes(address, size_of::<cl::cl_image_format>() as u64),
        Role::ImageDesc => bytes(address, size_of::<cl::cl_image_desc>() as u64),
        Role::Region => bytes(address, size_of::<cl::cl_buffer_region>() as u64),
        Role::Names(count) => return list(packer, array(count, 8), |_, name| app_memory::text(name)),
        Role::Sources(count, lengths) | Role::Binaries(count, lengths) => {
            let lengths = call.at(lengths);
            let length = |index| if lengths == 0 { Some(0) } else { app_memory::word(lengths.wrapping_add(8 * index)) };
            return list(packer, array(count, 8), |index, item| match length(index)? {
                0 if matches!(role, Role::Sources(..)) => app_memory::text(item),
                length => program(item, length),
            });
        }
        _ => return,
    };
    packer.bytes(found);
}

fn program<'a>(address: u64, length: u64) -> Option<&'a [u8]> {
    if length <= LARGEST_PROGRAM { bytes(address, length) } else { None }
}

/// Packs an array of pointers, then what each points to.
fn list<'a>(packer: &mut Packer, pointers: Option<&[u8]>, follow: impl Fn(u64, u64) -> Option<&'a [u8]>) {
    packer.bytes(pointers);
    for (index, pointer) in (0..).zip(pointers.unwrap_or_default().as_chunks().0) {
        packer.bytes(Some(u64::from_le_bytes(*pointer)).filter(|item| *item != 0).and_then(|item| follow(index, item)));
    }
}

/// The index of the first word that equals `end`, looking at every `step`th from `from`.
fn find(address: u64, from: u64, step: usize, end: u64) -> Option<u64> {
    let words = (from..4096).step_by(step).map_while(|at| Some((at, app_memory::word(address.checked_add(8 * at)?)?)));
    words.filter(|(_, word)| *word == end).map(|(at, _)| at).next()
}

fn properties<'a>(address: u64) -> Option<&'a [u8]> {
    bytes(address, 8 * (find(address, 0, 2, 0)? + 1))
}

fn partition<'a>(address: u64) -> Option<&'a [u8]> {
    const BY_COUNTS_EXT: u64 = 0x4051;
    const BY_NAMES: u64 = 0x4052;
    const BY_COUNTS: u64 = cl::CL_DEVICE_PARTITION_BY_COUNTS as u64;
    let inner_end = match app_memory::word(address)? {
        BY_COUNTS | BY_COUNTS_EXT => find(address, 1, 1, 0)?,
        BY_NAMES => find(address, 1, 1, u64::MAX)?,
        _ => return properties(address),
    };
    bytes(address, 8 * (inner_end + 2))
}

#[inline]
pub fn leave(call: &Call) {
    let binaries = binary_sizes(call);
    link::with_sender(|sender| {
        sender.leave(|packer| {
            packer.word(call.status.0 as u64);
            packer.word(if matches!(call.function.returns, Returns::New(Kind::Mapping)) {
                call.mapping
            } else {
                call.result
            });
            if call.function.is_timed() {
                packer.word(now());
            }
            if !call.succeeded() {
                return;
            }
            for (at, param) in call.function.params.iter().enumerate() {
                if param.role.is_output() && !matches!(param.role, Role::OutStatus) && call.app_wants(at) {
                    packer.word(at as u64);
                    let answer = bytes(call.args[at], output_size(call, at, param.role));
                    match (&binaries, param.role) {
                        (Some(sizes), Role::OutInfo(_)) => {
                            list(packer, answer, |index, binary| program(binary, *sizes.get(index as usize)?));
                        }
                        _ => packer.bytes(answer),
                    }
                }
            }
        });
    });
}

/// If the call fetched a program's binaries, their sizes.
#[inline]
fn binary_sizes(call: &Call) -> Option<Vec<u64>> {
    let fetched = call.function.id == clGetProgramInfo.id && call.args[1] as u32 == cl::CL_PROGRAM_BINARIES;
    (fetched && call.succeeded())
        .then(|| call.driver.numbers(&clGetProgramInfo, &call.args[..1], cl::CL_PROGRAM_BINARY_SIZES))
}

fn output_size(call: &Call, at: usize, role: Role) -> u64 {
    match role {
        Role::OutHandles(_, room) | Role::OutFormats(room) => 8 * call.written(at, room),
        Role::OutInfo(room) => call.written(at, room),
        Role::OutInts(count) => 4 * call.at(count),
        Role::OutSizes(count) => 8 * call.at(count),
        Role::OutUint => 4,
        _ => 8,
    }
}
