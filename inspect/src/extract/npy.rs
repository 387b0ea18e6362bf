//! Writes values in NumPy's `.npy` format, with structs as structured types.

use super::Values;
use clreplay_source::{Layout, Scalar, Shape};
use std::io::{self, Write};

/// Writes an array that `numpy.load` reads. The padding lane of 3-vectors is left out.
pub fn write_npy(values: &Values, out: &mut impl Write) -> io::Result<()> {
    let (kept, descr) = match *values.element.shape() {
        Shape::Vector(scalar, lanes) => (scalar.size() * usize::from(lanes), code(scalar)),
        _ => (values.element.size() as usize, dtype(&values.element)),
    };
    let shape: String = values.shape().iter().map(|length| format!("{length}, ")).collect();
    let mut header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}");
    // Version 1 is the one that all readers know. Version 3 allows a longer header, in UTF-8.
    let is_plain = header.is_ascii() && header.len() < 60_000;
    let (version, length_size) = if is_plain { (1, 2) } else { (3, 4) };
    let used = 8 + length_size + header.len() + 1;
    header += &format!("{:1$}\n", "", used.next_multiple_of(64) - used);
    let length = (header.len() as u32).to_le_bytes();
    out.write_all(&[b"\x93NUMPY", &[version, 0][..], &length[..length_size], header.as_bytes()].concat())?;
    let elements = values.bytes.chunks_exact(values.element.size() as usize);
    elements.take(values.elements() as usize).try_for_each(|element| out.write_all(&element[..kept]))
}

fn code(scalar: Scalar) -> String {
    let kind = match scalar {
        Scalar::Char | Scalar::Short | Scalar::Int | Scalar::Long => 'i',
        _ if scalar.is_float() => 'f',
        _ => 'u',
    };
    format!("'{}{kind}{}'", if scalar.size() == 1 { '|' } else { '<' }, scalar.size())
}

/// A type of the same size, as a Python literal.
fn dtype(layout: &Layout) -> String {
    let padding = |bytes: u64| if bytes == 0 { String::new() } else { format!("('', '|V{bytes}'), ") };
    match layout.shape() {
        Shape::Vector(scalar, 1) => code(*scalar),
        Shape::Vector(scalar, _) => format!("({}, ({},))", code(*scalar), layout.size() / scalar.size() as u64),
        Shape::Array(element, count) => format!("({}, ({count},))", dtype(element)),
        Shape::Union(_) => format!("'|V{}'", layout.size()),
        Shape::Struct(fields) => {
            let (mut list, mut end) = (String::new(), 0);
            for field in fields {
                let name: String = field.name.chars().filter(|c| c.is_alphanumeric() || *c == '_').collect();
                let name = if name.is_empty() { format!("_{}", field.offset) } else { name };
                list += &format!("{}('{name}', {}), ", padding(field.offset - end), dtype(&field.layout));
                end = field.offset + field.layout.size();
            }
            format!("[{list}{}]", padding(layout.size() - end))
        }
    }
}
