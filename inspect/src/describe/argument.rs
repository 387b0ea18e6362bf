//! A call's arguments, by their roles.

use super::Printable;
use super::query_result::{self, constant, image_format};
use clreplay_format::{Call, Key, Kind, ObjectId, Pointer, Returns, Role, Status, Text, Value};
use clreplay_replay::compare::Number;
use clreplay_source::{Scalar, TypeLayout};

/// No more items of one array are shown, since a shown item takes many times the room of a stored one.
const MAX_ITEMS: usize = 1 << 16;

/// Each argument of a call, with its parameter's name. A kernel argument is bytes, since its type is not known here.
pub fn arguments(call: &Call) -> Vec<(&'static str, Printable)> {
    let name = call.get(Key::param_name).number() as u32;
    let params = call.function.params.iter().zip(&call.args);
    let of_buffer = |value| call.takes_device_addresses().then(|| device_addresses(value)).flatten();
    params
        .map(|(param, value)| (param.name, of_buffer(value).unwrap_or_else(|| show(param.role, value, name))))
        .collect()
}

/// Pointers that lie in buffers.
pub(super) fn device_addresses(value: &Value) -> Option<Printable> {
    match value {
        Value::Pointer(at) => Some(pointer(Kind::Mem, at)),
        Value::Pointers(pointers) => Some(capped_list(pointers, |at| pointer(Kind::Mem, at))),
        _ => None,
    }
}

fn pointer(kind: Kind, &Pointer { allocation, offset }: &Pointer) -> Printable {
    match Printable::object(kind, allocation) {
        Printable::Null => untyped(&Value::Present, None),
        start if offset == 0 => start,
        start => Printable::Word(format!("{start}+{offset}")),
    }
}

/// The object or address that a call returned, if its function returns one.
pub fn result(call: &Call) -> Option<Printable> {
    let value = &call.outcome.as_ref()?.result;
    match call.function.returns {
        Returns::New(kind) => Some(untyped(value, Some(kind))),
        Returns::Address => Some(untyped(value, None)),
        Returns::Status | Returns::Nothing => None,
    }
}

fn show(role: Role, value: &Value, param_name: u32) -> Printable {
    match (role, value) {
        (_, Value::Numbers(numbers)) if numbers.len() > MAX_ITEMS => untyped(value, None),
        (Role::Int, Value::Number(number)) => Printable::Integer((*number as i32).into()),
        (Role::Bool | Role::Blocking, Value::Number(number)) => Printable::boolean(*number),
        (Role::Enum(family) | Role::Flags(family), Value::Number(number)) => Printable::Word(family.name_of(*number)),
        (Role::Handle(kind) | Role::Handles(kind, _) | Role::OutHandle(kind) | Role::OutHandles(kind, _), _) => {
            untyped(value, Some(kind))
        }
        (Role::ArgValue(_), _) => untyped(value, Some(Kind::Mem)),
        (Role::Name, Value::Bytes(text)) => Printable::Text(text.clone()),
        (Role::Properties, Value::Numbers(list)) => query_result::properties(list),
        (Role::Partition, Value::Numbers(list)) => {
            Printable::list(list.iter().enumerate(), |(at, &item)| if at == 0 { constant(item) } else { item.into() })
        }
        (Role::OutInfo(_), Value::Bytes(bytes)) if bytes.len() <= 16 * MAX_ITEMS => {
            query_result::answer(param_name, bytes)
        }
        (Role::OutInfo(_), _) => untyped(value, query_result::kind(param_name)),
        (Role::OutInts(_), Value::Numbers(list)) => Printable::list(list, |&status| status_word(Status(status as i32))),
        (Role::OutFormats(_), Value::Numbers(list)) => {
            Printable::list(list.as_chunks().0, |&[order, channel_type]| image_format(order, channel_type))
        }
        (Role::ImageFormat, Value::Numbers(fields)) if fields.len() == 2 => image_format(fields[0], fields[1]),
        (Role::Region, Value::Numbers(fields)) => {
            Printable::fields(["origin", "size"].into_iter().zip(fields.iter().map(|&field| field.into())))
        }
        (Role::ImageDesc, Value::Numbers(fields)) => image_desc(fields),
        _ => untyped(value, None),
    }
}

pub(super) fn status_word(status: Status) -> Printable {
    Printable::Word(status.to_string())
}

/// Fields that are zero are left out, as in a C initialiser.
fn image_desc(fields: &[u64]) -> Printable {
    let names = "type width height depth array_size row_pitch slice_pitch num_mip_levels num_samples mem_object";
    let set = names.split(' ').zip(fields).filter(|(_, field)| **field != 0);
    Printable::fields(set.map(|(name, &field)| match name {
        "type" => (name, constant(field)),
        "mem_object" => (name, Printable::object(Kind::Mem, ObjectId(field))),
        _ => (name, field.into()),
    }))
}

fn capped_list<T>(items: &[T], show: impl Fn(&T) -> Printable) -> Printable {
    let rest = (items.len() > MAX_ITEMS).then(|| Printable::Word(format!("{} more", items.len() - MAX_ITEMS)));
    Printable::List(items.iter().take(MAX_ITEMS).map(show).chain(rest).collect())
}

/// A value as it is, with the kind of any handles in it.
pub(super) fn untyped(value: &Value, kind: Option<Kind>) -> Printable {
    let object = |id: &ObjectId| match (kind, id.non_null()) {
        (None, Some(id)) => Printable::Word(format!("object{id}")),
        _ => Printable::object(kind.unwrap_or(Kind::Mem), *id),
    };
    let pointer = |at: &Pointer| pointer(Kind::Allocation, at);
    match value {
        Value::Null => Printable::Null,
        Value::Present => "<pointer>".into(),
        Value::Number(number) => (*number).into(),
        Value::Object(id) => object(id),
        Value::Bytes(bytes) if bytes.len() > MAX_ITEMS => Printable::Size(bytes.len() as u64),
        Value::Bytes(bytes) => Printable::Bytes(bytes.to_vec()),
        Value::Numbers(numbers) => capped_list(numbers, |&number| number.into()),
        Value::Objects(ids) => capped_list(ids, object),
        Value::Texts(texts) => capped_list(texts, |text| text.clone().map_or(Printable::Null, Printable::Text)),
        Value::Blobs(blobs) => {
            capped_list(blobs, |blob| blob.as_ref().map_or(Printable::Null, |blob| Printable::Size(blob.len())))
        }
        Value::Pointer(at) => pointer(at),
        Value::Pointers(pointers) => capped_list(pointers, pointer),
        Value::Either(number, id) => Printable::Word(format!("{} or {number:#x}", object(id))),
    }
}

/// A kernel argument, given the name of its parameter's type, which may be empty.
pub fn kernel_argument(value: &Value, type_name: &Text) -> Printable {
    match (value, &**type_name) {
        (Value::Bytes(bytes), _) => scalars(bytes, &type_name.lossy()).unwrap_or_else(|| untyped(value, None)),
        (_, b"sampler_t") => untyped(value, Some(Kind::Sampler)),
        (_, b"queue_t") => untyped(value, Some(Kind::Queue)),
        _ => untyped(value, Some(Kind::Mem)),
    }
}

/// The value of a built-in scalar or vector type, if the bytes are as many as it takes.
fn scalars(bytes: &[u8], type_name: &str) -> Option<Printable> {
    let (scalar, lanes) = Scalar::parse_vector(type_name.replace("unsigned ", "u").as_bytes())?;
    if bytes.len() as u64 != TypeLayout::vector(scalar, lanes).size() {
        return None;
    }
    let mut values = bytes.chunks(scalar.size()).take(lanes.into()).map(|bytes| match Number::read(scalar, bytes) {
        Number::Integer(value) => Printable::Integer(value),
        Number::Float(value) => Printable::Float(value),
    });
    if lanes == 1 { values.next() } else { Some(Printable::List(values.collect())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_arguments_take_their_types() {
        let show = |bytes: &[u8], name: &str| kernel_argument(&Value::Bytes(bytes.into()), &name.into()).to_string();
        assert_eq!(show(&0.1f32.to_le_bytes(), "float"), "0.1");
        assert_eq!(show(&[0xFF, 1, 2, 0], "char3"), "[-1, 1, 2]");
        assert_eq!(show(&[0xFF; 4], "unsigned int"), "4294967295");
        assert_eq!(show(&[1, 2], "int"), "<01 02>");
    }
}
