//! Turns the words and bytes of a call's parameters into values, each as its role says.

use super::ids::{Detail, Ids};
use super::programs::Parameter;
use clreplay_channel::{Fields, pointer_list};
use clreplay_format::functions::clGetProgramInfo;
use clreplay_format::{
    Action, CallIndex, Function, Key, Kind, MAX_PARAMS, ObjectId, Pointer, Role, Text, Value, Writer,
};
use opencl_sys as cl;
use std::io;

/// A call's arguments as the app passed them.
pub type Words = [u64; MAX_PARAMS];

pub struct Decoder<'a> {
    pub ids: Ids<'a>,
    pub writer: &'a mut Writer,
    pub function: &'static Function,
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn ints(bytes: &[u8]) -> Value {
    Value::Numbers(bytes.as_chunks().0.iter().map(|int| u32::from_le_bytes(*int).into()).collect())
}

/// The kind of the handles that a query gives under this name, if it gives any.
fn answer_kind(name: u32) -> Option<Kind> {
    const DEVICES_FOR_GL: [u32; 2] = [0x2006, 0x2007];
    const PARENT_DEVICE_EXT: u32 = 0x4054;
    const USM_DEVICE: u32 = 0x419D;
    const COMMAND_BUFFER_QUEUES: u32 = 0x1294;
    const COMMAND_BUFFER_CONTEXT: u32 = 0x1299;
    Some(match name {
        cl::CL_DEVICE_PLATFORM => Kind::Platform,
        cl::CL_DEVICE_PARENT_DEVICE | cl::CL_CONTEXT_DEVICES | cl::CL_QUEUE_DEVICE | cl::CL_PROGRAM_DEVICES => {
            Kind::Device
        }
        PARENT_DEVICE_EXT | USM_DEVICE => Kind::Device,
        _ if DEVICES_FOR_GL.contains(&name) => Kind::Device,
        cl::CL_QUEUE_CONTEXT | cl::CL_MEM_CONTEXT | cl::CL_SAMPLER_CONTEXT | cl::CL_PROGRAM_CONTEXT => Kind::Context,
        cl::CL_KERNEL_CONTEXT | cl::CL_EVENT_CONTEXT | COMMAND_BUFFER_CONTEXT => Kind::Context,
        cl::CL_QUEUE_DEVICE_DEFAULT | cl::CL_EVENT_COMMAND_QUEUE | COMMAND_BUFFER_QUEUES => Kind::Queue,
        cl::CL_MEM_ASSOCIATED_MEMOBJECT | cl::CL_IMAGE_BUFFER => Kind::Mem,
        cl::CL_KERNEL_PROGRAM => Kind::Program,
        _ => return None,
    })
}

/// What an entry holds beyond its values, which the recorder needs at the return.
#[derive(Default)]
pub struct Kept {
    /// A program's sources, joined.
    pub source: Vec<u8>,
    /// The addresses in its list of programs or of pointers.
    pub listed: Vec<u64>,
}

impl Decoder<'_> {
    /// Takes an entry's parameters.
    #[inline]
    pub fn arguments(
        &mut self,
        fields: &mut Fields,
        raw: &mut Words,
        values: &mut Vec<Value>,
        kept: &mut Kept,
    ) -> io::Result<()> {
        for (at, param) in self.function.params.iter().enumerate() {
            let word = fields.word();
            raw[at] = word;
            values.push(match param.role {
                Role::Uint | Role::Int | Role::Bool | Role::Blocking | Role::Enum(_) => {
                    Value::Number(u64::from(word as u32))
                }
                Role::Size | Role::Flags(_) => Value::Number(word),
                _ if word == 0 => Value::Null,
                Role::Handle(kind) => Value::Object(self.ids.of(kind, word)),
                // A buffer that copies its bytes has them in an upload, wherever they lie.
                Role::Pointer if self.copies_host(raw) => Value::Present,
                Role::Pointer => self.ids.objects.pointer(word).map_or(Value::Present, Value::Pointer),
                Role::Host | Role::Callback(_) | Role::Opaque => Value::Present,
                Role::ArgValue(_) => {
                    fields.bytes().map_or(Value::Present, |bytes| self.kernel_argument(raw[0], raw[1], bytes))
                }
                role if role.is_output() => Value::Present,
                role => match fields.bytes() {
                    Some(bytes) => self.pointee(role, bytes, raw, fields, kept)?,
                    None => Value::Present,
                },
            });
        }
        Ok(())
    }

    fn copies_host(&self, raw: &Words) -> bool {
        let flags = self.function.position_of(Key::flags).filter(|_| self.function.action == Action::MakeBuffer);
        flags.is_some_and(|at| raw[at.index()] & cl::CL_MEM_USE_HOST_PTR == 0)
    }

    fn pointee(
        &mut self,
        role: Role,
        bytes: &[u8],
        raw: &Words,
        fields: &mut Fields,
        kept: &mut Kept,
    ) -> io::Result<Value> {
        Ok(match role {
            Role::Handles(kind, _) => {
                kept.listed.extend(words(bytes).filter(|_| kind == Kind::Program));
                Value::Objects(words(bytes).map(|handle| self.ids.of(kind, handle)).collect())
            }
            Role::Sizes(_) | Role::Triple | Role::Partition | Role::Region => Value::Numbers(words(bytes).collect()),
            Role::Uints(_) | Role::ImageFormat => ints(bytes),
            Role::Properties => {
                let mut list: Vec<_> = words(bytes).collect();
                for [_, platform] in
                    list.as_chunks_mut().0.iter_mut().filter(|pair| pair[0] == cl::CL_CONTEXT_PLATFORM as u64)
                {
                    *platform = self.ids.of(Kind::Platform, *platform).0;
                }
                Value::Numbers(list)
            }
            Role::ImageDesc => {
                let mut desc: Vec<_> = words(bytes).chain([0; 9]).take(9).collect();
                let (counts, mem) = (desc[7], self.ids.of(Kind::Mem, desc[8]).0);
                desc[0] &= 0xffff_ffff;
                desc.splice(7.., [counts & 0xffff_ffff, counts >> 32, mem]);
                Value::Numbers(desc)
            }
            Role::Names(_) => Value::Texts(words(bytes).map(|_| fields.bytes().map(Text::from)).collect()),
            Role::Sources(..) => self.blobs(bytes, fields, |source| kept.source.extend(source))?,
            Role::Binaries(..) => self.blobs(bytes, fields, |_| {})?,
            Role::Bulk(_) => Value::Blobs(vec![Some(self.writer.blob(bytes)?)]),
            Role::ExecInfo(_) if !pointer_list(u64::from(raw[1] as u32)) => Value::Bytes(bytes.into()),
            Role::Pointers(_) | Role::ExecInfo(_) => {
                kept.listed.extend(words(bytes));
                let outside = Pointer { allocation: ObjectId::NULL, offset: 0 };
                Value::Pointers(
                    words(bytes).map(|address| self.ids.objects.pointer(address).unwrap_or(outside)).collect(),
                )
            }
            _ => Value::Bytes(bytes.into()),
        })
    }

    fn blobs(&mut self, pointers: &[u8], fields: &mut Fields, mut see: impl FnMut(&[u8])) -> io::Result<Value> {
        let items = words(pointers)
            .map(|_| fields.bytes().inspect(|item| see(item)).map(|item| self.writer.blob(item)).transpose());
        items.collect::<io::Result<_>>().map(Value::Blobs)
    }

    /// The kernel's signature says whether eight bytes are a handle. Their value alone never does.
    #[inline]
    pub fn kernel_argument(&mut self, kernel: u64, index: u64, bytes: &[u8]) -> Value {
        let Ok(word) = bytes.try_into().map(u64::from_le_bytes) else { return Value::Bytes(bytes.into()) };
        let objects = &*self.ids.objects;
        match objects.kernel(kernel).map_or(Parameter::Unknown, |kernel| kernel.parameter(index as u32 as usize)) {
            Parameter::Handle(kind) => match objects.pointer(word) {
                // Some drivers take an allocation's pointer for a buffer.
                Some(pointer) if objects.get(word).is_none() => Value::Pointer(pointer),
                _ => Value::Object(self.ids.of(kind, word)),
            },
            Parameter::Scalar => Value::Bytes(bytes.into()),
            Parameter::Unknown => {
                match objects.get(word).filter(|object| matches!(object.kind, Kind::Mem | Kind::Sampler | Kind::Queue))
                {
                    Some(object) => Value::Either(word, object.id),
                    None => Value::Bytes(bytes.into()),
                }
            }
        }
    }

    /// Takes one output of a return.
    pub fn output(&mut self, role: Role, call: CallIndex, raw: &Words, fields: &mut Fields) -> io::Result<Value> {
        let Some(bytes) = fields.bytes() else { return Ok(Value::Present) };
        let first = || words(bytes).next().unwrap_or(0);
        Ok(match role {
            Role::OutHandle(kind) if first() != 0 => Value::Object(self.ids.made(kind, first(), Detail::Event(call))),
            Role::OutHandle(_) => Value::Present,
            Role::OutHandles(kind, _) => {
                // Sub-devices got their new ids when they were described.
                let known = self.function.action == Action::Query || kind == Kind::Device;
                let id = |handle| {
                    if known { self.ids.found(kind, handle) } else { self.ids.made(kind, handle, Detail::None) }
                };
                Value::Objects(words(bytes).map(id).collect())
            }
            Role::OutInfo(_) => {
                let name = self.function.position_of(Key::param_name).map_or(0, |at| raw[at.index()] as u32);
                match answer_kind(name) {
                    Some(kind) => Value::Objects(words(bytes).map(|handle| self.ids.found(kind, handle)).collect()),
                    None if name == cl::CL_PROGRAM_BINARIES && *self.function == clGetProgramInfo => {
                        self.blobs(bytes, fields, |_| {})?
                    }
                    None => Value::Bytes(bytes.into()),
                }
            }
            Role::OutFormats(_) | Role::OutInts(_) => ints(bytes),
            Role::OutSizes(_) => Value::Numbers(words(bytes).collect()),
            Role::OutUint => Value::Number(ints(bytes).numbers().first().copied().unwrap_or(0)),
            _ => Value::Number(first()),
        })
    }
}
