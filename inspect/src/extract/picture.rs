//! Shows values as a PNG picture.

use super::Values;
use clreplay_replay::compare::BufferType;
use clreplay_source::Scalar;
use opencl_sys as cl;
use png::{BitDepth, ColorType};

/// Why values make no picture.
#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    /// They have no rows, or no colours.
    #[error("a PNG needs an image, or a buffer with --shape HEIGHT,WIDTH or HEIGHT,WIDTH,CHANNELS")]
    NoImage,
    /// PNG cannot hold them.
    #[error(transparent)]
    Encoding(#[from] png::EncodingError),
}

/// A picture of some values.
pub struct Picture {
    /// The file's bytes.
    pub png: Vec<u8>,
    /// The values that stand for black and white, where they are not those of the format.
    pub stretched: Option<(f64, f64)>,
}

/// A picture of an image, or of an array of two or three dimensions. Slices and layers lie one below another.
///
/// Unsigned channels of 8 and 16 bits keep their values. Floats between 0 and 1 become 8 bits, and so does the range of
/// any other values. NaN is black.
pub fn picture(values: &Values) -> Result<Picture, PictureError> {
    let scalar = values.element.uniform().ok_or(PictureError::NoImage)?;
    let fields = values.image.and_then(|shape| BufferType::image(&shape).bit_fields());
    let (width, channels) = match (values.image, &values.shape()[..]) {
        (Some(shape), _) => (shape.extent[0], shape.pixel_size().unwrap_or(1) / scalar.size() as u64),
        (None, &[_, width]) => (width, 1),
        (None, &[.., _, width, channels @ 1..=4]) => (width, channels),
        _ => return Err(PictureError::NoImage),
    };
    let (samples, channels): (Vec<f32>, _) = match fields {
        Some(fields) => (values.reals().flat_map(|pixel| unpack(pixel as u32, fields)).collect(), fields.len()),
        None => (values.reals().map(|value| value as f32).collect(), channels as usize),
    };
    let own_range = match scalar {
        _ if fields.is_some() => Some((0.0, 1.0)),
        Scalar::UChar => Some((0.0, 255.0)),
        Scalar::UShort => Some((0.0, 65535.0)),
        _ => None,
    };
    let finite = samples.iter().copied().filter(|sample| sample.is_finite());
    let (black, white) =
        own_range.unwrap_or_else(|| finite.fold((0.0, 1.0), |(low, high), at| (at.min(low), at.max(high))));
    let is_deep = scalar == Scalar::UShort && fields.is_none();

    let (colour, order) =
        arrangement(values.image.map(|shape| shape.channel_order).filter(|_| fields.is_none()), channels);
    let mut data = Vec::new();
    for pixel in samples.chunks_exact(channels.max(1)) {
        for level in order.iter().map(|&at| pixel.get(at).map_or(0.0, |sample| (sample - black) / (white - black))) {
            if is_deep {
                data.extend(((level * 65535.0).round() as u16).to_be_bytes());
            } else {
                data.push((level * 255.0).round() as u8);
            }
        }
    }
    let height = (samples.len() as u64).checked_div(width * channels as u64).unwrap_or(0);
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, width.try_into().unwrap_or(0), height.try_into().unwrap_or(0));
    encoder.set_color(colour);
    encoder.set_depth(if is_deep { BitDepth::Sixteen } else { BitDepth::Eight });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&data)?;
    writer.finish()?;
    let is_stretched = own_range.is_none() && (black, white) != (0.0, 1.0);
    Ok(Picture { png, stretched: is_stretched.then(|| (black.into(), white.into())) })
}

/// The channels of a packed pixel, red first, each from 0 to 1.
fn unpack(pixel: u32, fields: &[(u32, u32)]) -> impl Iterator<Item = f32> {
    let level = move |shift: u32, max: u32| (pixel >> shift & max) as f32 / max as f32;
    fields.iter().rev().map(move |&(shift, width)| level(shift, (1 << width) - 1))
}

/// The picture's colours, with the stored channel for each. A channel that is not stored is 0.
fn arrangement(channel_order: Option<u32>, channels: usize) -> (ColorType, &'static [usize]) {
    match (channel_order, channels) {
        (Some(cl::CL_RA), _) => (ColorType::GrayscaleAlpha, &[0, 1]),
        (Some(cl::CL_BGRA | cl::CL_sBGRA), _) => (ColorType::Rgba, &[2, 1, 0, 3]),
        (Some(cl::CL_ARGB), _) => (ColorType::Rgba, &[1, 2, 3, 0]),
        (Some(cl::CL_ABGR), _) => (ColorType::Rgba, &[3, 2, 1, 0]),
        (Some(cl::CL_Rx), _) | (_, 1) => (ColorType::Grayscale, &[0]),
        (Some(cl::CL_RGBx | cl::CL_sRGBx), _) | (_, 2 | 3) => (ColorType::Rgb, &[0, 1, 2]),
        _ => (ColorType::Rgba, &[0, 1, 2, 3]),
    }
}
