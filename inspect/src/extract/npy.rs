//! Writes values in NumPy's `.npy` format, with structs as structured types.

use super::Values;
use clreplay_source::{Scalar, TypeLayout, TypeShape};
use npyz::{DType, Field, WriteOptions, WriterBuilder};
use std::io::{self, Write};

/// Writes an array that `numpy.load` reads. The padding lane of 3-vectors is left out.
pub fn write_npy(values: &Values, out: &mut impl Write) -> io::Result<()> {
    NpyWriter::new(&values.element, &values.dimensions, out)?.write(&values.bytes)
}

/// Writes such an array piece by piece.
pub struct NpyWriter<W> {
    out: W,
    /// The bytes of an element, and how many of them are written.
    size: usize,
    kept: usize,
    elements_left: u64,
}

impl<W: Write> NpyWriter<W> {
    /// Writes the header. The dimensions count elements, the slowest first.
    pub fn new(element: &TypeLayout, dimensions: &[u64], mut out: W) -> io::Result<Self> {
        let (size, mut shape) = (element.size() as usize, dimensions.to_vec());
        let (kept, mut of) = match *element.shape() {
            TypeShape::Vector(scalar, lanes) => {
                shape.extend((lanes > 1).then_some(u64::from(lanes)));
                (scalar.size() * usize::from(lanes), number(scalar))
            }
            _ => (size, dtype(element)),
        };
        // Only a field can have an array as its type.
        while let DType::Array(count, element) = of {
            shape.push(count);
            of = *element;
        }
        WriteOptions::new_header_only().dtype(of).shape(&shape).writer(&mut out).write_header_only()?;
        Ok(Self { out, size, kept, elements_left: dimensions.iter().product() })
    }

    /// Writes the next whole elements, as far as the dimensions go.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut elements = bytes.chunks_exact(self.size).take(self.elements_left as usize);
        self.elements_left -= elements.len() as u64;
        elements.try_for_each(|element| self.out.write_all(&element[..self.kept]))
    }
}

fn plain(kind: char, size: u64) -> DType {
    let order = if size == 1 || kind == 'V' { '|' } else { '<' };
    DType::Plain(format!("{order}{kind}{size}").parse().expect("NumPy has each scalar, and raw bytes of any size"))
}

fn number(scalar: Scalar) -> DType {
    let kind = match scalar {
        Scalar::Char | Scalar::Short | Scalar::Int | Scalar::Long => 'i',
        _ if scalar.is_float() => 'f',
        _ => 'u',
    };
    plain(kind, scalar.size() as u64)
}

/// A type of the same size.
fn dtype(layout: &TypeLayout) -> DType {
    let padding = |bytes: u64| (bytes > 0).then(|| Field { name: String::new(), dtype: plain('V', bytes) });
    match layout.shape() {
        &TypeShape::Vector(scalar, 1) => number(scalar),
        &TypeShape::Vector(scalar, _) => DType::Array(layout.size() / scalar.size() as u64, number(scalar).into()),
        TypeShape::Array(element, count) => DType::Array(*count, dtype(element).into()),
        TypeShape::Union(_) => plain('V', layout.size()),
        TypeShape::Struct(fields) => {
            let (mut list, mut end) = (Vec::new(), 0);
            for field in fields {
                let name = if field.name.is_empty() { format!("_{}", field.offset) } else { field.name.clone() };
                list.extend(padding(field.offset - end));
                list.push(Field { name, dtype: dtype(&field.layout) });
                end = field.offset + field.layout.size();
            }
            list.extend(padding(layout.size() - end));
            DType::Record(list)
        }
    }
}
