//! Draws the expected and actual values of an image or a 2D buffer, and where they differ.

use crate::extract::{CallState, Values, picture};
use crate::run::{Agreement, ValuePair};
use base64::prelude::{BASE64_STANDARD, Engine};
use clreplay_format::ImageShape;
use clreplay_replay::compare::Number;
use clreplay_source::{Scalar, TypeLayout, TypeShape};
use opencl_sys as cl;
use serde::Serialize;

/// Larger pictures are scaled down, so that the page stays small enough to attach.
const MAX_SIDE: usize = 640;

/// As in page.css.
const WRONG: [u8; 3] = [0xFF, 0x45, 0x55];
const ROUNDED: [u8; 3] = [0x4C, 0x8D, 0xD8];

#[derive(Serialize)]
pub(super) struct Pictures {
    /// PNG files in Base64.
    expected: String,
    actual: String,
    difference: String,
    width: usize,
    height: usize,
    /// Sentences on how to read them.
    caption: String,
}

/// The width, height and channel count. An image has its own; a buffer's are inferred from the launch.
fn dimensions(pair: &ValuePair, arg: Option<u32>, at_call: &CallState) -> Option<[usize; 3]> {
    let count = pair.agreements.len() as u64;
    let (width, channels) = match (pair.expected.image, pair.expected.element.shape()) {
        (Some(shape), _) => (shape.extent[0], shape.pixel_size()? / pair.scalar.size() as u64),
        (None, &TypeShape::Vector(_, lanes)) => {
            let lanes = u64::from(lanes).next_power_of_two();
            let (width, channels) = at_call.guess_shape(arg?, &pair.expected.element, count / lanes)?;
            if lanes <= 4 { (width, channels * lanes) } else { (width * lanes, 1) }
        }
        _ => return None,
    };
    let height = count.checked_div(width.checked_mul(channels)?).filter(|height| *height > 0)?;
    Some([width, height, channels].map(|it| it as usize))
}

impl Pictures {
    pub fn new(pair: &ValuePair, arg: Option<u32>, at_call: &CallState) -> Option<Self> {
        let [width, height, channels] = dimensions(pair, arg, at_call)?;
        let plain = *[cl::CL_R, cl::CL_RG, cl::CL_RGB, cl::CL_RGBx].get(channels - 1)?;
        let image = pair.expected.image.filter(|shape| shape.channels() == Some(channels as u64));
        let order = image.map_or(plain, |shape| shape.channel_order);
        let (scalar, step) = (pair.scalar, width.max(height).div_ceil(MAX_SIDE));
        let (across, down) = (width.div_ceil(step), height.div_ceil(step));
        let real = |bytes: &[u8], index: usize| Number::real(scalar, &bytes[index * scalar.size()..][..scalar.size()]);
        let sampled = || {
            (0..down * across).flat_map(|at| {
                (0..channels).map(move |channel| (at / across * width + at % across) * step * channels + channel)
            })
        };

        // Both get the scale of the expected values, so that equal values look the same.
        let finite = sampled().map(|index| real(&pair.expected.bytes, index)).filter(|value| value.is_finite());
        let (black, white) = match scalar {
            Scalar::UChar => (0.0, 255.0),
            _ => finite
                .fold((0.0, f64::MIN_POSITIVE), |(low, high): (f64, f64), value| (low.min(value), high.max(value))),
        };
        let levels = |bytes: &[u8]| -> Vec<u8> {
            sampled().map(|index| ((real(bytes, index) - black) / (white - black) * 255.0).round() as u8).collect()
        };
        let expected = levels(&pair.expected.bytes);

        // One wrong value colours its whole pixel, however far the picture is scaled down.
        let mut worst = vec![Agreement::Equal; down * across];
        for (pixel, agreements) in pair.agreements.chunks(channels).take(width * height).enumerate() {
            let place = &mut worst[pixel / width / step * across + pixel % width / step];
            *place = agreements.iter().copied().fold(*place, Agreement::max);
        }
        let difference = worst.iter().zip(expected.chunks(channels)).flat_map(|(agreement, pixel)| match agreement {
            Agreement::Wrong => WRONG,
            Agreement::Rounded => ROUNDED,
            Agreement::Equal => [16 + pixel[usize::from(channels > 2)] / 5; 3],
        });

        let encode = |bytes: Vec<u8>, channel_order| {
            let (image_type, channel_type, extent) =
                (cl::CL_MEM_OBJECT_IMAGE2D, cl::CL_UNORM_INT8, [across as u64, down as u64, 1]);
            let shape = ImageShape { image_type, channel_order, channel_type, extent, ..ImageShape::default() };
            let values = Values::new(bytes, TypeLayout::vector(Scalar::UChar, 1), Some(shape));
            Some(BASE64_STANDARD.encode(picture(&values).ok()?.png))
        };
        let notes = [
            Some(format!("{width} × {height}.")),
            pair.expected.image.is_none().then(|| "The buffer's rows are inferred from the launch.".into()),
            (step > 1).then(|| format!("Scaled down {step} times.")),
            (scalar != Scalar::UChar).then(|| format!("Black is {}, and white is {}.", black as f32, white as f32)),
        ];
        Some(Self {
            difference: encode(difference.collect(), cl::CL_RGB)?,
            actual: encode(levels(&pair.actual), order)?,
            expected: encode(expected, order)?,
            width: across,
            height: down,
            caption: notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
        })
    }
}
