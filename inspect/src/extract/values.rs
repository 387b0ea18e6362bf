//! Reads bytes as an array of typed values.

use clreplay_format::ImageShape;
use clreplay_replay::compare::Number;
use clreplay_source::{Scalar, ScalarPlace, TypeLayout, TypeShape};
use opencl_sys as cl;
use serde::Serialize;
use std::ops::Range;

/// An array of elements, in C order.
#[derive(Clone, Debug)]
pub struct Values {
    /// The bytes. An image's rows are packed.
    pub bytes: Vec<u8>,
    /// The type of an element, which for an image is one channel.
    pub element: TypeLayout,
    /// The dimensions, in elements, the slowest first. An image's channels are the last, unless there is only one.
    pub dimensions: Vec<u64>,
    /// The image that it is.
    pub image: Option<ImageShape>,
}

/// One scalar.
#[derive(Clone, Copy, Debug)]
pub struct ScalarValue {
    /// Where its first byte is.
    pub offset: u64,
    /// Its value.
    pub value: Number,
}

/// A summary of values of one type.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    /// How many there are, without padding.
    pub count: u64,
    /// The least finite one.
    pub min: Option<Number>,
    /// The greatest finite one.
    pub max: Option<Number>,
    /// The mean of the finite ones.
    pub mean: Option<f64>,
    /// How many are zero.
    pub zeros: u64,
    /// How many are NaN.
    pub nans: u64,
    /// The index of the first NaN.
    pub first_nan: Option<u64>,
    /// How many are infinite.
    pub infinities: u64,
}

/// The scalar or vector type that OpenCL C calls `name`.
pub fn type_named(name: &str) -> Option<TypeLayout> {
    Scalar::parse_vector(name.as_bytes()).map(|(scalar, lanes)| TypeLayout::vector(scalar, lanes))
}

impl Values {
    /// Bytes that hold elements of this type, and are this image if any.
    pub fn new(bytes: Vec<u8>, element: TypeLayout, image: Option<ImageShape>) -> Self {
        let len = bytes.len() as u64;
        let scalars = element.uniform().filter(|_| image.is_some() || !len.is_multiple_of(element.size()));
        let scalars = scalars.or((element.size() > len).then_some(Scalar::UChar));
        let element = scalars.map_or(element, |scalar| TypeLayout::vector(scalar, 1));
        let image = image.map(ImageShape::packed).filter(|shape| shape.pitched().is_some_and(|all| all.size() == len));
        let dimensions = image.map_or_else(
            || vec![len / element.size()],
            |shape| {
                let rank = match shape.image_type {
                    cl::CL_MEM_OBJECT_IMAGE2D | cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => 2,
                    cl::CL_MEM_OBJECT_IMAGE3D | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => 3,
                    _ => 1,
                };
                let channels = shape.pixel_size().map(|size| size / element.size()).filter(|channels| *channels > 1);
                shape.extent[..rank].iter().rev().copied().chain(channels).collect()
            },
        );
        Self { bytes, element, dimensions, image }
    }

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        self.dimensions.iter().product()
    }

    /// The dimensions, followed by the lanes of a vector.
    pub fn shape(&self) -> Vec<u64> {
        let lanes =
            if let TypeShape::Vector(_, lanes @ 2..) = self.element.shape() { Some(u64::from(*lanes)) } else { None };
        self.dimensions.iter().copied().chain(lanes).collect()
    }

    /// The bytes that an index counts: a scalar's, as in a finding, or an element's if its scalars are of several types.
    pub fn stride(&self) -> u64 {
        self.element.uniform().map_or(self.element.size(), |scalar| scalar.size() as u64)
    }

    /// The scalars at these indexes, without padding.
    pub fn entries(&self, indexes: Range<u64>) -> impl Iterator<Item = ScalarValue> {
        let places = self.places(indexes);
        places.map(|(place, bytes)| ScalarValue { offset: place.offset, value: Number::read(place.scalar, bytes) })
    }

    /// Every scalar as a real number, without padding.
    pub(super) fn reals(&self) -> impl Iterator<Item = f64> {
        self.places(0..u64::MAX).map(|(place, bytes)| Number::real(place.scalar, bytes))
    }

    fn places(&self, indexes: Range<u64>) -> impl Iterator<Item = (ScalarPlace, &[u8])> {
        let end = indexes.end.saturating_mul(self.stride()).min(self.elements() * self.element.size());
        let mut at = indexes.start.saturating_mul(self.stride());
        std::iter::from_fn(move || {
            let place = (at..end).find_map(|at| self.element.scalar_at(at))?;
            at = place.offset + place.scalar.size() as u64;
            Some((place, self.bytes.get(place.offset as usize..at as usize)?))
        })
    }

    /// The range and the counts of special values, if all scalars are of one type.
    pub fn statistics(&self) -> Option<Statistics> {
        let scalar: Scalar = self.element.uniform()?;
        let (mut found, mut sum) = (Statistics::default(), 0.0);
        let (mut least, mut greatest) = (((f64::INFINITY, 0), None), ((f64::NEG_INFINITY, 0), None));
        for (place, bytes) in self.places(0..u64::MAX) {
            let value = Number::real(scalar, bytes);
            found.count += 1;
            found.zeros += u64::from(value == 0.0);
            found.infinities += u64::from(value.is_infinite());
            if value.is_nan() {
                found.nans += 1;
                found.first_nan.get_or_insert(place.offset / self.stride());
            } else if value.is_finite() {
                sum += value;
                // Large integers can round to one real number, and then have one sign, so their bits decide.
                let rank = (value, bytes.try_into().map_or(0, u64::from_le_bytes));
                least = if rank < least.0 { (rank, Some(bytes)) } else { least };
                greatest = if rank > greatest.0 { (rank, Some(bytes)) } else { greatest };
            }
        }
        let finite = found.count - found.nans - found.infinities;
        let [min, max] = [least.1, greatest.1].map(|bytes| bytes.map(|bytes| Number::read(scalar, bytes)));
        Some(Statistics { min, max, mean: (finite > 0).then(|| sum / finite as f64), ..found })
    }
}
