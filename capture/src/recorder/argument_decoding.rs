//! Turns the words and bytes of a call's parameters into values, each as its role says.

use super::handle_parameters::ParamClass;
use super::ids::{HandleDetail, IdSource, ProcessIds};
use super::output::Output;
use super::thread::OpenCall;
use clreplay_channel::{Fields, answer_kind, is_pointer_list, words_in};
use clreplay_format::{Action, Attribute, Key, Kind, ObjectId, Pointer, Property, Role, Text, Value};
use opencl_sys as cl;
use std::io;

pub struct ArgDecoder<'a> {
    pub ids: IdSource<'a>,
    pub writer: &'a mut Output,
}

fn ints(bytes: &[u8]) -> Value {
    Value::Numbers(bytes.as_chunks().0.iter().map(|int| u32::from_le_bytes(*int).into()).collect())
}

/// Whether a call makes a buffer that copies the app's bytes. They are then in an upload, wherever they lie.
fn copies_host(call: &OpenCall) -> bool {
    let flags = call.function.position_of(Key::flags).filter(|_| call.function.action == Action::MakeBuffer);
    flags.is_some_and(|at| call.raw[at.index()] & cl::CL_MEM_USE_HOST_PTR == 0)
}

impl ArgDecoder<'_> {
    /// Takes an entry's parameters.
    #[inline]
    pub fn arguments(&mut self, fields: &mut Fields, call: &mut OpenCall) -> io::Result<()> {
        for (at, param) in call.function.params.iter().enumerate() {
            let word = fields.word();
            call.raw[at] = word;
            let value = match param.role {
                Role::Uint | Role::Int | Role::Bool | Role::Blocking | Role::Enum(_) => {
                    Value::Number(u64::from(word as u32))
                }
                Role::Size | Role::Flags(_) => Value::Number(word),
                _ if word == 0 => Value::Null,
                Role::Handle(kind) => Value::Object(self.ids.of(kind, word)),
                Role::Pointer if copies_host(call) => Value::Present,
                Role::Pointer if call.function.has(Attribute::DeviceAddress) => {
                    self.ids.objects.device_pointer(word).map_or(Value::Number(word), Value::Pointer)
                }
                Role::Pointer => self.ids.objects.pointer(word).map_or(Value::Present, Value::Pointer),
                Role::Host | Role::Callback(_) | Role::Opaque => Value::Present,
                Role::ArgValue(_) => {
                    fields.bytes().map_or(Value::Present, |bytes| self.kernel_argument(call.raw[0], call.raw[1], bytes))
                }
                role if role.is_output() => Value::Present,
                role => match fields.bytes() {
                    Some(bytes) => self.pointee(role, bytes, fields, call)?,
                    None => Value::Present,
                },
            };
            call.args.push(value);
        }
        Ok(())
    }

    fn pointee(&mut self, role: Role, bytes: &[u8], fields: &mut Fields, call: &mut OpenCall) -> io::Result<Value> {
        Ok(match role {
            Role::Handles(kind, _) => {
                call.listed.extend(words_in(bytes).filter(|_| kind == Kind::Program));
                Value::Objects(words_in(bytes).map(|handle| self.ids.of(kind, handle)).collect())
            }
            Role::Sizes(_) | Role::Triple | Role::Partition | Role::Region => Value::Numbers(words_in(bytes).collect()),
            Role::Uints(_) | Role::ImageFormat => ints(bytes),
            Role::Properties => {
                let (words, mut list) = (words_in(bytes).collect::<Vec<_>>(), Vec::new());
                for Property { key, values } in Property::all(&words) {
                    let platform = (key == cl::CL_CONTEXT_PLATFORM as u64).then_some(Kind::Platform);
                    let kind = platform.or(Property::lists_devices(key).then_some(Kind::Device));
                    list.push(key);
                    list.extend(values.iter().map(|value| kind.map_or(*value, |kind| self.ids.of(kind, *value).0)));
                    list.extend(Property::takes_list(key).then_some(0));
                }
                list.push(0);
                Value::Numbers(list)
            }
            Role::ImageDesc => {
                let mut desc: Vec<_> = words_in(bytes).chain([0; 9]).take(9).collect();
                let (counts, mem) = (desc[7], self.ids.of(Kind::Mem, desc[8]).0);
                desc[0] &= 0xffff_ffff;
                desc.splice(7.., [counts & 0xffff_ffff, counts >> 32, mem]);
                Value::Numbers(desc)
            }
            Role::Names(_) => Value::Texts(words_in(bytes).map(|_| fields.bytes().map(Text::from)).collect()),
            Role::Sources(..) => self.blobs(bytes, fields, |source| call.source.extend(source))?,
            Role::Binaries(..) => self.blobs(bytes, fields, |_| {})?,
            Role::Bulk(_) => Value::Blobs(vec![Some(self.writer.blob(bytes)?)]),
            Role::ExecInfo(_) if !is_pointer_list(u64::from(call.raw[1] as u32)) => Value::Bytes(bytes.into()),
            Role::Pointers(_) | Role::ExecInfo(_) => {
                let are_on_device = call.function.takes_device_addresses(u64::from(call.raw[1] as u32));
                call.listed.extend(words_in(bytes).filter(|_| !are_on_device));
                let outside = Pointer { allocation: ObjectId::NULL, offset: 0 };
                let find = if are_on_device { ProcessIds::device_pointer } else { ProcessIds::pointer };
                let pointer = |address| find(self.ids.objects, address).unwrap_or(outside);
                Value::Pointers(words_in(bytes).map(pointer).collect())
            }
            _ => Value::Bytes(bytes.into()),
        })
    }

    fn blobs(&mut self, pointers: &[u8], fields: &mut Fields, mut see: impl FnMut(&[u8])) -> io::Result<Value> {
        let items = words_in(pointers)
            .map(|_| fields.bytes().inspect(|item| see(item)).map(|item| self.writer.blob(item)).transpose());
        items.collect::<io::Result<_>>().map(Value::Blobs)
    }

    /// The kernel's signature says whether eight bytes are a handle. Their value alone never does.
    #[inline]
    pub fn kernel_argument(&mut self, kernel: u64, index: u64, bytes: &[u8]) -> Value {
        let Ok(word) = bytes.try_into().map(u64::from_le_bytes) else { return Value::Bytes(bytes.into()) };
        let objects = &*self.ids.objects;
        match objects.kernel(kernel).map_or(ParamClass::Unknown, |kernel| kernel.parameter(index as u32 as usize)) {
            ParamClass::Handle(kind) => match objects.pointer(word) {
                // Some drivers take an allocation's pointer for a buffer.
                Some(pointer) if objects.get(word).is_none() => Value::Pointer(pointer),
                _ => Value::Object(self.ids.of(kind, word)),
            },
            ParamClass::Scalar => Value::Bytes(bytes.into()),
            ParamClass::Unknown => {
                let object = objects.get(word).filter(|it| matches!(it.kind, Kind::Mem | Kind::Sampler | Kind::Queue));
                object.map_or_else(|| Value::Bytes(bytes.into()), |object| Value::Either(word, object.id))
            }
        }
    }

    /// Takes one output of a return.
    pub fn output(&mut self, role: Role, call: &OpenCall, fields: &mut Fields) -> io::Result<Value> {
        let Some(bytes) = fields.bytes() else { return Ok(Value::Present) };
        let first = || words_in(bytes).next().unwrap_or(0);
        Ok(match role {
            Role::OutHandle(kind) if first() != 0 => {
                Value::Object(self.ids.made(kind, first(), HandleDetail::Event(call.index)))
            }
            Role::OutHandle(_) => Value::Present,
            Role::OutHandles(kind, _) => {
                // Sub-devices got their new ids when they were described.
                let known = call.function.action == Action::Query || kind == Kind::Device;
                let id = |handle| {
                    if known { self.ids.found(kind, handle) } else { self.ids.made(kind, handle, HandleDetail::None) }
                };
                Value::Objects(words_in(bytes).map(id).collect())
            }
            Role::OutInfo(_) => {
                let name = call.function.position_of(Key::param_name).map_or(0, |at| call.raw[at.index()] as u32);
                match answer_kind(name) {
                    Some(kind) => Value::Objects(words_in(bytes).map(|handle| self.ids.found(kind, handle)).collect()),
                    None if name == cl::CL_PROGRAM_BINARIES && call.function.has(Attribute::AnswersBinaries) => {
                        self.blobs(bytes, fields, |_| {})?
                    }
                    None => Value::Bytes(bytes.into()),
                }
            }
            Role::OutFormats(_) | Role::OutInts(_) => ints(bytes),
            Role::OutSizes(_) => Value::Numbers(words_in(bytes).collect()),
            Role::OutUint => Value::Number(ints(bytes).numbers().first().copied().unwrap_or(0)),
            _ => Value::Number(first()),
        })
    }
}
