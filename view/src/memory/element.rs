//! Splits an element into channels: a pixel's colours, a vector's lanes or a struct's fields.

use clreplay_compare::{BufferType, Number};
use clreplay_format::{Family, ImageShape};
use clreplay_source::{Scalar, TypeLayout, TypeShape};

/// An element with more bytes than this is shown as scalars.
pub const MAX_SIZE: u64 = 64 << 10;

/// One scalar of each element.
pub struct Channel {
    /// Such as `r`, `.x` or `.position.y`. Empty if it is the only one.
    pub name: String,
    pub scalar: Scalar,
    pub offset: usize,
    /// Of a packed pixel: the channel's shift and its width.
    pub bits: Option<(u32, u32)>,
}

impl Channel {
    pub fn bytes<'a>(&self, element: &'a [u8]) -> &'a [u8] {
        &element[self.offset..][..self.scalar.size()]
    }

    /// Its exact value in an element.
    pub fn number(&self, element: &[u8]) -> Number {
        match (Number::read(self.scalar, self.bytes(element)), self.bits) {
            (Number::Integer(packed), Some((shift, width))) => Number::Integer(packed >> shift & ((1 << width) - 1)),
            (number, _) => number,
        }
    }

    /// Its value in each element of `size` bytes. The type is looked at once, since this is where the time goes.
    pub fn decode<'a>(&self, bytes: &[u8], size: usize, out: impl Iterator<Item = &'a mut f64>) {
        let pairs = bytes.chunks_exact(size).zip(out);
        macro_rules! each {
            ($type:ty) => {
                for (element, out) in pairs {
                    *out = element[self.offset..].first_chunk().map_or(0.0, |it| <$type>::from_le_bytes(*it) as f64);
                }
            };
        }
        match (self.scalar, self.bits) {
            (_, Some(_)) => pairs.for_each(|(element, out)| *out = real(self.number(element))),
            (Scalar::UChar, _) => each!(u8),
            (Scalar::UShort, _) => each!(u16),
            (Scalar::Int, _) => each!(i32),
            (Scalar::UInt, _) => each!(u32),
            (Scalar::Float, _) => each!(f32),
            (scalar, _) => pairs.for_each(|(element, out)| *out = Number::real(scalar, self.bytes(element))),
        }
    }

    /// The values that stand for black and white, where the type has such values.
    pub fn own_range(&self) -> Option<(f64, f64)> {
        let width = self.bits.map(|(_, width)| width).or((self.scalar == Scalar::UChar).then_some(8))?;
        Some((0.0, f64::from((1u32 << width) - 1)))
    }
}

pub fn real(number: Number) -> f64 {
    match number {
        Number::Integer(integer) => integer as f64,
        Number::Float(float) => float,
    }
}

pub struct Element {
    /// The type of an element, or of one of its `repeats` equal parts.
    pub layout: TypeLayout,
    pub repeats: u64,
    /// There is at least one.
    pub channels: Vec<Channel>,
    /// The channels that a picture shows unless others are chosen: one as grey, or red, green and any blue.
    pub colour: Vec<usize>,
}

impl Element {
    pub fn size(&self) -> usize {
        (self.layout.size() * self.repeats) as usize
    }

    /// `repeats` values of a type, side by side, in memory of `len` bytes. Where they do not fit, scalars do.
    pub fn of_buffer(layout: &TypeLayout, repeats: u64, len: u64) -> Self {
        let size = layout.size().saturating_mul(repeats);
        let (mut channels, mut at) = (Vec::new(), 0);
        while size <= MAX_SIZE.min(len)
            && let Some(place) = (at..size).find_map(|at| layout.scalar_at(at))
        {
            let part = if repeats > 1 { format!("[{}]", place.offset / layout.size()) } else { String::new() };
            let (name, offset) = (part + &layout.path_at(place.offset), place.offset as usize);
            // The parts of a union have no names of their own.
            let is_part = channels.last().is_some_and(|last: &Channel| last.name.split('+').next() == Some(&name));
            let name = if is_part { format!("{name}+{offset}") } else { name };
            channels.push(Channel { name, scalar: place.scalar, offset, bits: None });
            at = place.offset + place.scalar.size() as u64;
        }
        if channels.is_empty() {
            let scalar = layout.uniform().filter(|it| it.size() as u64 <= len).unwrap_or(Scalar::UChar);
            return Self::of_buffer(&TypeLayout::vector(scalar, 1), 1, len.max(1));
        }
        let is_colour = matches!(layout.shape(), TypeShape::Vector(..)) && (3..=4).contains(&channels.len());
        Self { layout: layout.clone(), repeats, channels, colour: if is_colour { vec![0, 1, 2] } else { vec![0] } }
    }

    /// A pixel, unless its format is unknown.
    pub fn of_image(shape: &ImageShape) -> Option<Self> {
        let (image, size) = (BufferType::image(shape), shape.pixel_size()?);
        let mut pixel = Self::of_buffer(image.element(), size / image.element().size(), size);
        let order = Family::Constant.name_of(shape.channel_order.into());
        let mut letters = order.trim_start_matches("CL_").trim_start_matches('s').to_lowercase();
        if let Some(fields) = image.bit_fields() {
            let scalar = pixel.channels[0].scalar;
            let channel = |bits: &(u32, u32)| Channel { name: String::new(), scalar, offset: 0, bits: Some(*bits) };
            pixel.channels = fields.iter().rev().map(channel).collect();
            letters = "rgba".chars().take(fields.len()).collect();
        }
        if letters.len() == pixel.channels.len() && letters.len() > 1 {
            pixel.channels.iter_mut().zip(letters.chars()).for_each(|(channel, letter)| channel.name = letter.into());
            pixel.colour = "rgb".chars().map_while(|colour| letters.find(colour)).collect();
        }
        (!pixel.colour.is_empty()).then_some(pixel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_source::{BuildOptions, ParsedProgram};
    use opencl_sys as cl;

    fn names(element: &Element) -> Vec<(&str, usize)> {
        element.channels.iter().map(|channel| (&channel.name[..], channel.offset)).collect()
    }

    #[test]
    fn a_struct_has_a_channel_for_each_scalar_and_none_for_padding() {
        let source = b"struct s { char tag; float3 at; }; kernel void k(global struct s *p) {}";
        let signature = ParsedProgram::parse(source, &BuildOptions::default()).unwrap().signature(b"k").unwrap();
        let layout = signature.parameters[0].layout.as_ref().unwrap();
        let element = Element::of_buffer(layout, 1, 64);
        assert_eq!(names(&element), [(".tag", 0), (".at.x", 16), (".at.y", 20), (".at.z", 24)]);
        assert_eq!(Element::of_buffer(layout, 1, 31).layout.name(), "uchar", "less than one element");
    }

    #[test]
    fn a_pixel_names_its_channels_by_the_format() {
        let pixel = |channel_order, channel_type| {
            Element::of_image(&ImageShape { channel_order, channel_type, ..ImageShape::default() }).unwrap()
        };
        let swapped = pixel(cl::CL_BGRA, cl::CL_FLOAT);
        assert_eq!(
            (names(&swapped), &swapped.colour[..]),
            (vec![("b", 0), ("g", 4), ("r", 8), ("a", 12)], &[2, 1, 0][..])
        );
        assert_eq!(pixel(cl::CL_LUMINANCE, cl::CL_UNORM_INT8).colour, [0]);
        let packed = pixel(cl::CL_RGB, cl::CL_UNORM_SHORT_565);
        let values =
            packed.channels.iter().map(|channel| real(channel.number(&(3u16 << 11 | 2 << 5 | 1).to_le_bytes())));
        assert_eq!(Vec::from_iter(values), [3.0, 2.0, 1.0]);
    }
}
