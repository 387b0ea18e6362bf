//! Writes a call's arguments in C, each by its role.

use super::c_variables::c_type;
use super::syntax::{self, array, unsigned};
use super::{TranslateError, Translator};
use clreplay_format::{Action, Call, Family, Key, Kind, ObjectId, Pointer, Position, Provider, Role, Value};
use clreplay_model::{portability::MAX_OUTPUTS, reasons::Unplayable};
use clreplay_source::{Parameter, ParameterKind};
use opencl_sys as cl;
use std::collections::BTreeMap;

/// C expressions that replace arguments, by their parameters' names.
pub(super) type Overrides = BTreeMap<Key, String>;

/// Memory for a pointer that the recorded driver did not follow.
const UNUSED_POINTER: &str = "scratch(0)";

const DESC_FIELDS: [&str; 9] = [
    "image_type",
    "image_width",
    "image_height",
    "image_depth",
    "image_array_size",
    "image_row_pitch",
    "image_slice_pitch",
    "num_mip_levels",
    "num_samples",
];

/// A constant's name, unless older headers or `cl_gl.h` would be needed for it.
pub(super) fn constant(value: u64) -> String {
    let is_core = (0x1000..0x1300).contains(&value);
    if is_core { Family::Constant.name_of(value) } else { unsigned(value) }
}

impl Translator<'_> {
    /// The call as a C expression.
    pub(super) fn expression(&mut self, call: &Call, mut overrides: Overrides) -> Result<String, TranslateError> {
        let function = call.function;
        for (param, value) in function.params.iter().zip(&call.args) {
            if !overrides.contains_key(&param.key) {
                let text = self.argument(call, param.role, value, &mut overrides)?;
                overrides.insert(param.key, text);
            }
        }
        let args = function.params.iter().filter_map(|param| overrides.remove(&param.key));
        let name = match function.provider {
            Provider::Core(..) => function.name.into(),
            Provider::Extension(_) => format!("EXTENSION({})", function.name),
        };
        Ok(format!("{name}({})", args.collect::<Vec<_>>().join(", ")))
    }

    /// The variable that holds an object. Every device and platform is replaced by the chosen one.
    pub(super) fn handle(&self, kind: Option<Kind>, id: ObjectId) -> Result<String, Unplayable> {
        match (kind, self.variables.get(id)) {
            _ if id == ObjectId::NULL => Ok("NULL".into()),
            (Some(kind @ (Kind::Platform | Kind::Device)), _) => Ok(kind.name().into()),
            (_, Some((actual, name))) if kind.is_none_or(|kind| kind == *actual) => Ok(name.clone()),
            _ => Err(Unplayable::DeadObject),
        }
    }

    pub(super) fn pointer(&self, Pointer { allocation, offset }: Pointer) -> Result<String, Unplayable> {
        let start = match self.has_device_address(allocation) {
            true => format!("device_address({})", self.handle(Some(Kind::Mem), allocation)?),
            false => self.handle(Some(Kind::Allocation), allocation)?,
        };
        let offset = offset.min(self.state.memory(allocation).map_or(0, |memory| memory.size()));
        Ok(if offset == 0 { start } else { format!("(char *){start} + {offset}") })
    }

    /// The parameter that a call sets, as its kernel's source declares it.
    pub(super) fn parameter(&mut self, call: &Call) -> Option<Parameter> {
        let types =
            self.kernel_cache.of(self.state.kernel_of(call).filter(|_| call.function.action == Action::SetArg)?)?;
        types.signature.parameters.get(call.get(Key::arg_index).number() as usize).cloned()
    }

    /// A list may also override its count, which comes before it.
    fn argument(
        &mut self,
        call: &Call,
        role: Role,
        value: &Value,
        overrides: &mut Overrides,
    ) -> Result<String, TranslateError> {
        // A count never says more than lies behind its pointer.
        let mut limit = |count: Position, max: usize| {
            if call.at(count).number() > max as u64 {
                overrides.insert(call.function.params[count.index()].key, max.to_string());
            }
        };
        Ok(match (role, value) {
            (Role::Uint, _) => (value.number() as u32).to_string(),
            (Role::Int, _) => (value.number() as i32).to_string(),
            (Role::Size, _) => unsigned(value.number()),
            (Role::Bool | Role::Blocking, _) => if value.number() == 0 { "CL_FALSE" } else { "CL_TRUE" }.into(),
            (Role::Enum(Family::Constant), _) => constant((value.number() as u32).into()),
            (Role::Enum(_), _) => (value.number() as i32).to_string(),
            (Role::Flags(family), _) => family.name_of(value.number()),
            (Role::OutStatus, _) => "&status".into(),
            (Role::Callback(_) | Role::Opaque, _) | (_, Value::Null) => "NULL".into(),
            (Role::OutHandle(kind), Value::Object(id)) => format!("&{}", self.variables.create(kind, *id)),
            _ if role.is_output() => {
                role.output_count().into_iter().for_each(|count| limit(count, MAX_OUTPUTS as usize));
                format!("scratch({})", 8 * role.output_count().map_or(1, |it| call.at(it).number().min(MAX_OUTPUTS)))
            }
            (Role::Handle(kind), Value::Object(id)) => self.handle(Some(kind), *id)?,
            (Role::Handles(kind, count), Value::Objects(ids)) => {
                // An event that does not exist here is that of a command which was left out, and so is complete.
                let is_needed =
                    |id: &&ObjectId| kind != Kind::Event || call.returned_error() || self.variables.get(**id).is_some();
                let handles = ids.iter().filter(is_needed).map(|id| self.handle(Some(kind), *id));
                let mut handles = handles.collect::<Result<Vec<_>, _>>()?;
                if kind == Kind::Device {
                    handles.dedup();
                }
                limit(count, handles.len());
                match &handles[..] {
                    [] if !call.returned_error() => "NULL".into(),
                    [only] if only != "NULL" => format!("&{only}"),
                    _ => array(c_type(kind), handles),
                }
            }
            (Role::Sizes(count), Value::Numbers(numbers)) => {
                limit(count, numbers.len());
                syntax::numbers("size_t", numbers)
            }
            (Role::Triple, Value::Numbers(numbers)) if numbers.len() >= 3 => syntax::numbers("size_t", numbers),
            (Role::Partition, Value::Numbers(numbers)) => {
                syntax::numbers("cl_device_partition_property", &[numbers, &[0, 0][..]].concat())
            }
            (Role::Properties, Value::Numbers(numbers)) => properties(call, numbers),
            (Role::Name, Value::Bytes(text)) => syntax::string(text),
            (Role::Names(count), Value::Texts(names)) => {
                limit(count, names.len());
                array("const char *", names.iter().map(|name| name.as_deref().map_or("NULL".into(), syntax::string)))
            }
            (Role::Sources(count, lengths) | Role::Binaries(count, lengths), Value::Blobs(blobs)) => {
                limit(count, blobs.len());
                let real = blobs.iter().map(|blob| blob.as_ref().map_or(0, |blob| blob.len())).collect::<Vec<_>>();
                if *call.at(lengths) != Value::Null {
                    overrides.insert(call.function.params[lengths.index()].key, syntax::numbers("size_t", &real));
                }
                let stem = format!("{}-program", call.index);
                let files = blobs.iter().map(|blob| match blob {
                    Some(blob) => self.files.whole(&stem, blob).map(|file| format!("read_file({file})")),
                    None => Ok("NULL".into()),
                });
                let of = if matches!(role, Role::Sources(..)) { "const char *" } else { "const unsigned char *" };
                array(of, files.collect::<Result<Vec<_>, _>>()?)
            }
            (Role::Bulk(size), Value::Blobs(_)) => {
                let blob = value.blobs().next().ok_or(Unplayable::MissingArgument)?;
                limit(size, blob.len() as usize);
                format!("read_file({})", self.files.whole(&format!("{}-program", call.index), blob)?)
            }
            (Role::Data(size) | Role::ExecInfo(size), Value::Bytes(bytes)) => {
                limit(size, bytes.len());
                self.relocated(bytes, syntax::bytes(bytes))
            }
            (Role::Color, Value::Bytes(bytes)) => syntax::bytes(&[bytes, &[0; 16][bytes.len().min(16)..]].concat()),
            (Role::ImageFormat, Value::Numbers(fields)) if fields.len() == 2 => {
                let [order, channel_type] = [0, 1].map(|at| constant((fields[at] as u32).into()));
                format!("&(cl_image_format){{{order}, {channel_type}}}")
            }
            (Role::ImageDesc, Value::Numbers(fields)) if fields.len() == 10 => {
                let set = DESC_FIELDS.iter().zip(fields).skip(1).filter(|(_, field)| **field != 0);
                let set: String = set.map(|(name, field)| format!(", .{name} = {}", unsigned(*field))).collect();
                let parent = ObjectId(fields[9]).non_null().map(|id| self.handle(Some(Kind::Mem), id)).transpose()?;
                let parent = parent.map(|parent| format!(", .buffer = {parent}")).unwrap_or_default();
                format!("&(cl_image_desc){{.image_type = {}{set}{parent}}}", constant((fields[0] as u32).into()))
            }
            (Role::Region, Value::Numbers(fields)) if fields.len() == 2 => {
                format!("&(cl_buffer_region){{{}, {}}}", unsigned(fields[0]), unsigned(fields[1]))
            }
            (Role::Pointer, Value::Pointer(pointer)) => self.pointer(*pointer)?,
            (Role::Pointers(count) | Role::ExecInfo(count), Value::Pointers(pointers)) => {
                limit(count, pointers.len() * if matches!(role, Role::Pointers(_)) { 1 } else { 8 });
                let of = if call.function.action == Action::Migrate { "const void *" } else { "void *" };
                array(of, pointers.iter().map(|pointer| self.pointer(*pointer)).collect::<Result<Vec<_>, _>>()?)
            }
            (Role::ArgValue(size), Value::Bytes(_) | Value::Object(_) | Value::Either(..)) => {
                let (text, max) = self.kernel_argument(call, value)?;
                limit(size, max);
                let kind = value.object().and_then(|id| self.variables.get(id)).map(|variable| variable.0);
                if let Some(kind) = kind.filter(|_| matches!(value, Value::Object(_)) && call.at(size).number() == 8) {
                    overrides.insert(call.function.params[size.index()].key, format!("sizeof({})", c_type(kind)));
                }
                text
            }
            _ if !call.succeeded() => UNUSED_POINTER.into(),
            _ => return Err(Unplayable::MissingArgument.into()),
        })
    }

    /// A pointer to a kernel's argument, with the number of bytes behind it.
    fn kernel_argument(&mut self, call: &Call, value: &Value) -> Result<(String, usize), TranslateError> {
        let parameter = self.parameter(call).filter(|parameter| parameter.kind == ParameterKind::Value);
        let bytes = match value {
            Value::Either(word, _) if parameter.is_some() => word.to_le_bytes().to_vec(),
            Value::Bytes(bytes) => bytes.to_vec(),
            _ => {
                let handle = value.object().map(|id| self.handle(None, id)).transpose()?;
                let max = if call.returned_error() { usize::MAX } else { 8 };
                return Ok((handle.map_or("&(cl_mem){NULL}".into(), |handle| format!("&{handle}")), max));
            }
        };
        let typed = parameter.and_then(|parameter| syntax::typed(&bytes, &*parameter.layout?));
        Ok((self.relocated(&bytes, typed.unwrap_or_else(|| syntax::bytes(&bytes))), bytes.len()))
    }

    /// The `literal` of these bytes, with any of the app's pointers among them translated when the program runs.
    fn relocated(&self, bytes: &[u8], literal: String) -> String {
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        match words.any(|word| word != 0 && self.recorded_addresses.overlaps(word..word.saturating_add(1))) {
            true => format!("relocated({literal}, {})", bytes.len()),
            false => literal,
        }
    }
}

fn properties(call: &Call, numbers: &[u64]) -> String {
    let is_context = call.function.action == Action::MakeContext;
    let pairs = numbers.chunks_exact(2).take_while(|pair| pair[0] != 0).map(|pair| {
        let is_platform = is_context && pair[0] as u32 == cl::CL_CONTEXT_PLATFORM as u32 && pair[1] != 0;
        let value = match pair[0] as u32 {
            _ if is_platform => "(cl_context_properties)platform".into(),
            cl::CL_QUEUE_PROPERTIES => Family::QueueProperties.name_of(pair[1]),
            cl::CL_SAMPLER_ADDRESSING_MODE | cl::CL_SAMPLER_FILTER_MODE => constant(pair[1]),
            _ => unsigned(pair[1]),
        };
        format!("{}, {value}", constant(pair[0]))
    });
    array(if is_context { "cl_context_properties" } else { "cl_ulong" }, pairs.chain(["0".into()]))
}
