//! What the bits of a pixel mean, in each image format.

use half::f16;
use opencl_sys as cl;

/// A pixel's bytes, as one little-endian number.
pub type Pixel = u128;

/// A component of a colour as a kernel has it: the bits of a `float`, an `int` or a `uint`.
pub type ComponentBits = u32;

/// Where a read takes one of red, green, blue and alpha from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Channel(usize),
    Zero,
    One,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Unorm,
    Snorm,
    Srgb,
    Half,
    Float,
    Signed,
    Unsigned,
}

/// Some bits of a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel {
    shift: u32,
    bits: u32,
    encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PixelFormat {
    pub order: u32,
    pub channel_type: u32,
    pub channels: Vec<Channel>,
    pub sources: [Source; 4],
    /// In bytes.
    pub size: usize,
}

impl PixelFormat {
    /// `None` for a format that nothing can replace. A depth image has a type of its own in a kernel. For the orders
    /// that end in `x`, the specification and the conformance suite disagree on the border colour or the pixel's size.
    pub fn new(order: u32, channel_type: u32) -> Option<Self> {
        let sources = sources(order)?;
        let count = (0..4).filter(|at| sources.contains(&Source::Channel(*at))).count();
        let mut channels = channels(channel_type, count as u32).filter(|channels| channels.len() == count)?;
        // Only in this order does OpenCL say which component has the two bits.
        if channel_type == cl::CL_UNORM_INT_101010_2 && order != cl::CL_RGBA {
            return None;
        }
        if is_srgb(order) {
            for source in &sources[..3] {
                let Source::Channel(at) = *source else { continue };
                channels[at].encoding = (channel_type == cl::CL_UNORM_INT8).then_some(Encoding::Srgb)?;
            }
        }
        let size = channels.iter().map(|it| it.shift + it.bits).max()?.div_ceil(8) as usize;
        Some(Self { order, channel_type, channels, sources, size })
    }

    /// The 32-bit channel type that a kernel reads with the same function.
    pub fn widest_type(&self) -> u32 {
        match self.channels[0].encoding {
            Encoding::Signed => cl::CL_SIGNED_INT32,
            Encoding::Unsigned => cl::CL_UNSIGNED_INT32,
            _ => cl::CL_FLOAT,
        }
    }

    /// Whether different pixels can read as one colour: -128 and -127, two NaNs, or through bits that are unused.
    pub fn has_redundant_pixels(&self) -> bool {
        let used_bits: u32 = self.channels.iter().map(|channel| channel.bits).sum();
        matches!(self.channels[0].encoding, Encoding::Snorm | Encoding::Half) || used_bits < 8 * self.size as u32
    }

    /// The component that a write stores in a channel.
    pub fn stored_component(&self, channel: usize) -> usize {
        self.sources.iter().position(|source| *source == Source::Channel(channel)).unwrap_or_default()
    }

    /// The pixel that a write or a fill of this colour leaves.
    pub fn pixel(&self, colour: [ComponentBits; 4]) -> Pixel {
        let stored =
            |(at, channel): (usize, &Channel)| channel.placed(channel.encode(colour[self.stored_component(at)]));
        self.channels.iter().enumerate().map(stored).sum()
    }
}

pub fn is_srgb(order: u32) -> bool {
    matches!(order, cl::CL_sRGB | cl::CL_sRGBA | cl::CL_sBGRA)
}

fn sources(order: u32) -> Option<[Source; 4]> {
    use Source::{Channel, One, Zero};
    Some(match order {
        cl::CL_R => [Channel(0), Zero, Zero, One],
        cl::CL_A => [Zero, Zero, Zero, Channel(0)],
        cl::CL_RG => [Channel(0), Channel(1), Zero, One],
        cl::CL_RA => [Channel(0), Zero, Zero, Channel(1)],
        cl::CL_RGB | cl::CL_sRGB => [Channel(0), Channel(1), Channel(2), One],
        cl::CL_LUMINANCE => [Channel(0), Channel(0), Channel(0), One],
        cl::CL_INTENSITY => [Channel(0); 4],
        cl::CL_RGBA | cl::CL_sRGBA => [0, 1, 2, 3].map(Channel),
        cl::CL_BGRA | cl::CL_sBGRA => [2, 1, 0, 3].map(Channel),
        cl::CL_ARGB => [1, 2, 3, 0].map(Channel),
        cl::CL_ABGR => [3, 2, 1, 0].map(Channel),
        _ => return None,
    })
}

fn channels(channel_type: u32, count: u32) -> Option<Vec<Channel>> {
    use Encoding::{Float, Half, Signed, Snorm, Unorm, Unsigned};
    let plain = |bits, encoding| (0..count).map(|at| Channel { shift: at * bits, bits, encoding }).collect();
    let packed =
        |fields: &[(u32, u32)]| fields.iter().map(|&(shift, bits)| Channel { shift, bits, encoding: Unorm }).collect();
    Some(match channel_type {
        cl::CL_UNORM_INT8 => plain(8, Unorm),
        cl::CL_UNORM_INT16 => plain(16, Unorm),
        cl::CL_SNORM_INT8 => plain(8, Snorm),
        cl::CL_SNORM_INT16 => plain(16, Snorm),
        cl::CL_SIGNED_INT8 => plain(8, Signed),
        cl::CL_SIGNED_INT16 => plain(16, Signed),
        cl::CL_SIGNED_INT32 => plain(32, Signed),
        cl::CL_UNSIGNED_INT8 => plain(8, Unsigned),
        cl::CL_UNSIGNED_INT16 => plain(16, Unsigned),
        cl::CL_UNSIGNED_INT32 => plain(32, Unsigned),
        cl::CL_HALF_FLOAT => plain(16, Half),
        cl::CL_FLOAT => plain(32, Float),
        cl::CL_UNORM_SHORT_565 => packed(&[(11, 5), (5, 6), (0, 5)]),
        cl::CL_UNORM_SHORT_555 => packed(&[(10, 5), (5, 5), (0, 5)]),
        cl::CL_UNORM_INT_101010 => packed(&[(20, 10), (10, 10), (0, 10)]),
        cl::CL_UNORM_INT_101010_2 => packed(&[(22, 10), (12, 10), (2, 10), (0, 2)]),
        _ => return None,
    })
}

impl Channel {
    /// Its bits in a pixel.
    pub fn of(&self, pixel: Pixel) -> u32 {
        (pixel >> self.shift) as u32 & self.mask()
    }

    /// A pixel that is zero but for these bits of this channel.
    pub fn placed(&self, bits: u32) -> Pixel {
        Pixel::from(bits & self.mask()) << self.shift
    }

    /// The bits that read as 1.
    pub fn one(&self) -> u32 {
        if matches!(self.encoding, Encoding::Signed | Encoding::Unsigned) { 1 } else { self.encode(1f32.to_bits()) }
    }

    /// What a read gives for these bits.
    pub fn decode(&self, bits: u32) -> ComponentBits {
        let signed = (bits << (32 - self.bits)).cast_signed() >> (32 - self.bits);
        match self.encoding {
            Encoding::Unorm => (bits as f32 / self.mask() as f32).to_bits(),
            Encoding::Snorm => (signed as f32 / self.signed_max() as f32).max(-1.0).to_bits(),
            Encoding::Srgb => (linear_from_srgb(f64::from(bits) / 255.0) as f32).to_bits(),
            Encoding::Half => f16::from_bits(bits as u16).to_f32().to_bits(),
            Encoding::Signed => signed.cast_unsigned(),
            Encoding::Float | Encoding::Unsigned => bits,
        }
    }

    /// What a write stores for a component: it saturates, rounds to the nearest even, and takes NaN for 0.
    pub fn encode(&self, component: ComponentBits) -> u32 {
        let (float, max) = (f32::from_bits(component), self.signed_max());
        match self.encoding {
            Encoding::Unorm => (float.clamp(0.0, 1.0) * self.mask() as f32).round_ties_even() as u32,
            Encoding::Snorm => ((float * max as f32).round_ties_even() as i32).clamp(-max - 1, max).cast_unsigned(),
            Encoding::Srgb => (srgb_from_linear(float.clamp(0.0, 1.0).into()) * 255.0).round() as u32,
            Encoding::Half => f16::from_f32(float).to_bits().into(),
            Encoding::Signed => component.cast_signed().clamp(-max - 1, max).cast_unsigned(),
            Encoding::Unsigned => component.min(self.mask()),
            Encoding::Float => component,
        }
    }

    fn mask(&self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    fn signed_max(&self) -> i32 {
        (self.mask() >> 1).cast_signed()
    }
}

fn linear_from_srgb(value: f64) -> f64 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}

fn srgb_from_linear(value: f64) -> f64 {
    if value < 0.0031308 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 }
}
