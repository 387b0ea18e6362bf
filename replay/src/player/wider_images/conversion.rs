//! Converts pixels between an image's recorded format and a wider one from which reads give the same values.

use super::pixel_format::{Pixel, PixelFormat, Source, is_srgb};
use opencl_sys as cl;

/// A NaN in each of four `float` channels, which no kernel is likely to write.
const MARK: Pixel = 0x7FC5_A5A5_7FC5_A5A5_7FC5_A5A5_7FC5_A5A5;

/// How a pixel that the wide format cannot tell from another keeps its recorded bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Redundant {
    /// It has its colour. It keeps its bits for as long as it has that colour.
    Readable,
    /// It has a mark, since a launch that does not read the image may write the same colour, with other bits.
    Marked,
}

#[derive(Clone, Debug)]
pub struct Conversion {
    pub narrow: PixelFormat,
    pub wide: PixelFormat,
    /// For each wide channel, what it holds of the narrow pixel.
    held: Vec<Source>,
    /// For each narrow channel, the wide one in which a kernel's write leaves its value.
    written: Vec<usize>,
}

impl Conversion {
    /// The formats that can replace one, with those that a kernel can tell from it in the fewest ways first. The very
    /// first is the format itself.
    pub fn candidates(order: u32, channel_type: u32) -> Vec<Self> {
        let Some(narrow) = PixelFormat::new(order, channel_type) else { return Vec::new() };
        let orders = [order, cl::CL_RG, cl::CL_RGBA, cl::CL_BGRA, cl::CL_sRGBA, cl::CL_sBGRA];
        let formats = [channel_type, narrow.widest_type()].into_iter().flat_map(|it| orders.map(|order| (order, it)));
        let mut all: Vec<_> =
            formats.filter_map(|(order, it)| Self::new(&narrow, PixelFormat::new(order, it)?)).collect();
        all.sort_by_key(|it| (it.changes_border(), it.changes_type()));
        all
    }

    fn new(narrow: &PixelFormat, wide: PixelFormat) -> Option<Self> {
        let held: Vec<_> = (0..wide.channels.len()).map(|at| narrow.sources[wide.stored_component(at)]).collect();
        let reads = wide.sources.map(|source| if let Source::Channel(at) = source { held[at] } else { source });
        let holder = |channel| wide_channel(&wide, narrow.stored_component(channel));
        let written = (0..narrow.channels.len()).map(holder).collect::<Option<_>>()?;
        // With one channel type, bits are copied, and so must have one meaning.
        let is_compatible = narrow.channel_type != wide.channel_type || is_srgb(narrow.order) == is_srgb(wide.order);
        (reads == narrow.sources && is_compatible).then(|| Self { narrow: narrow.clone(), wide, held, written })
    }

    pub fn changes_order(&self) -> bool {
        self.narrow.order != self.wide.order
    }

    pub fn changes_type(&self) -> bool {
        self.narrow.channel_type != self.wide.channel_type
    }

    /// The border colour is opaque where the order has no alpha, and transparent otherwise.
    pub fn changes_border(&self) -> bool {
        (self.narrow.sources[3] == Source::One) != (self.wide.sources[3] == Source::One)
    }

    /// Whether a write leaves channels or precision in the wide image that the narrow one would drop.
    pub fn changes_writes(&self) -> bool {
        self.changes_type() || self.narrow.channels.len() != self.wide.channels.len()
    }

    /// Whether [`Self::narrow`] needs the bytes that the image had.
    pub fn loses_bits(&self) -> bool {
        self.changes_type() && self.narrow.has_redundant_pixels()
    }

    pub fn widen(&self, narrow: &[u8], redundant: Redundant) -> Vec<u8> {
        let marks = redundant == Redundant::Marked && self.loses_bits();
        let mut bytes = Vec::with_capacity(narrow.len() / self.narrow.size * self.wide.size);
        for pixel in narrow.chunks_exact(self.narrow.size).map(pixel_from) {
            let wide = self.wide_pixel(pixel);
            let wide = if marks && self.narrow_pixel(wide) != pixel { MARK } else { wide };
            bytes.extend(&wide.to_le_bytes()[..self.wide.size]);
        }
        bytes
    }

    /// Brings `narrow` up to date. If bits are lost, it must hold what was last widened, in the same way.
    pub fn narrow(&self, wide: &[u8], narrow: &mut [u8], redundant: Redundant) {
        let (loses_bits, mark) = (self.loses_bits(), pixel_from(&MARK.to_le_bytes()[..self.wide.size]));
        let pixels = wide.chunks_exact(self.wide.size).map(pixel_from);
        for (wide, narrow) in pixels.zip(narrow.chunks_exact_mut(self.narrow.size)) {
            let is_unchanged = || match redundant {
                Redundant::Readable => wide == self.wide_pixel(pixel_from(narrow)),
                Redundant::Marked => wide == mark,
            };
            if !(loses_bits && is_unchanged()) {
                narrow.copy_from_slice(&self.narrow_pixel(wide).to_le_bytes()[..self.narrow.size]);
            }
        }
    }

    /// A view may need storage of its own in its own format. Its unused bits are then kept too.
    fn is_identity(&self) -> bool {
        !self.changes_order() && !self.changes_type()
    }

    fn wide_pixel(&self, narrow: Pixel) -> Pixel {
        if self.is_identity() {
            return narrow;
        }
        let channels = self.wide.channels.iter().zip(&self.held);
        let placed = channels.map(|(channel, source)| match *source {
            Source::Channel(at) => {
                let from = &self.narrow.channels[at];
                channel.placed(if self.changes_type() { from.decode(from.of(narrow)) } else { from.of(narrow) })
            }
            Source::Zero => 0,
            Source::One => channel.placed(channel.one()),
        });
        placed.sum()
    }

    fn narrow_pixel(&self, wide: Pixel) -> Pixel {
        if self.is_identity() {
            return wide;
        }
        let placed = self.narrow.channels.iter().zip(&self.written).map(|(channel, at)| {
            let bits = self.wide.channels[*at].of(wide);
            channel.placed(if self.changes_type() { channel.encode(bits) } else { bits })
        });
        placed.sum()
    }
}

fn wide_channel(wide: &PixelFormat, component: usize) -> Option<usize> {
    if let Source::Channel(at) = wide.sources[component] { Some(at) } else { None }
}

fn pixel_from(bytes: &[u8]) -> Pixel {
    let mut all = [0; size_of::<Pixel>()];
    all[..bytes.len()].copy_from_slice(bytes);
    Pixel::from_le_bytes(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::ImageShape;

    fn conversion(narrow: [u32; 2], wide: [u32; 2]) -> Conversion {
        let all = Conversion::candidates(narrow[0], narrow[1]);
        all.into_iter().find(|it| [it.wide.order, it.wide.channel_type] == wide).unwrap()
    }

    fn floats(values: &[f32]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    #[test]
    fn each_order_reads_as_the_specification_says() {
        let as_rgba = |order, pixel: &[u8]| {
            let it = conversion([order, cl::CL_UNORM_INT8], [cl::CL_RGBA, cl::CL_UNORM_INT8]);
            (it.widen(pixel, Redundant::Readable), it.changes_border())
        };
        assert_eq!(as_rgba(cl::CL_R, &[7]), (vec![7, 0, 0, 255], true));
        assert_eq!(as_rgba(cl::CL_A, &[7]), (vec![0, 0, 0, 7], false));
        assert_eq!(as_rgba(cl::CL_RG, &[7, 8]), (vec![7, 8, 0, 255], true));
        assert_eq!(as_rgba(cl::CL_RA, &[7, 8]), (vec![7, 0, 0, 8], false));
        assert_eq!(as_rgba(cl::CL_RGB, &[7, 8, 9]), (vec![7, 8, 9, 255], true));
        assert_eq!(as_rgba(cl::CL_LUMINANCE, &[7]), (vec![7, 7, 7, 255], true));
        assert_eq!(as_rgba(cl::CL_INTENSITY, &[7]), (vec![7; 4], false));
        assert_eq!(as_rgba(cl::CL_BGRA, &[1, 2, 3, 4]), (vec![3, 2, 1, 4], false));
        assert_eq!(as_rgba(cl::CL_ARGB, &[1, 2, 3, 4]), (vec![2, 3, 4, 1], false));
        assert_eq!(as_rgba(cl::CL_ABGR, &[1, 2, 3, 4]), (vec![4, 3, 2, 1], false));
        let packed = conversion([cl::CL_RGB, cl::CL_UNORM_SHORT_565], [cl::CL_RGBA, cl::CL_FLOAT]);
        assert_eq!(packed.widen(&[0x00, 0xF8], Redundant::Readable), floats(&[1.0, 0.0, 0.0, 1.0]));
    }

    #[test]
    fn every_bit_of_every_format_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let formats = (cl::CL_R..=cl::CL_ABGR).flat_map(|order| (0x10D0..=0x10E0).map(move |it| (order, it)));
        for it in formats.flat_map(|(order, channel_type)| Conversion::candidates(order, channel_type)) {
            let (channel_order, channel_type) = (it.narrow.order, it.narrow.channel_type);
            let size = ImageShape { channel_order, channel_type, ..ImageShape::default() }.pixel_size();
            assert_eq!(size, Some(it.narrow.size as u64));
            let mut bytes = vec![0x80; 200 * it.narrow.size];
            random.fill(&mut bytes[it.narrow.size..]);
            for redundant in [Redundant::Readable, Redundant::Marked] {
                let mut back = if it.loses_bits() { bytes.clone() } else { vec![0; bytes.len()] };
                it.narrow(&it.widen(&bytes, redundant), &mut back, redundant);
                assert!(back == bytes, "{it:?}");
            }
        }
    }

    #[test]
    fn a_write_is_rounded_and_saturated() {
        let written = |channel_type, wide_type, wide: &[u8], mut narrow: [u8; 4]| {
            conversion([cl::CL_R, channel_type], [cl::CL_R, wide_type]).narrow(wide, &mut narrow, Redundant::Marked);
            narrow
        };
        let unorm = floats(&[2.0, -1.0, f32::NAN, 0.5]);
        assert_eq!(written(cl::CL_UNORM_INT8, cl::CL_FLOAT, &unorm, [9; 4]), [255, 0, 0, 128]);
        let snorm = floats(&[-1.0, 3.0, -3.0, f32::from_bits(MARK as u32)]);
        assert_eq!(written(cl::CL_SNORM_INT8, cl::CL_FLOAT, &snorm, [0x80; 4]), [0x81, 0x7F, 0x80, 0x80]);
        let ints: Vec<_> = [300, -300, -5, 5].into_iter().flat_map(i32::to_le_bytes).collect();
        assert_eq!(written(cl::CL_SIGNED_INT8, cl::CL_SIGNED_INT32, &ints, [0; 4]), [0x7F, 0x80, 0xFB, 5]);
        assert_eq!(written(cl::CL_UNSIGNED_INT8, cl::CL_UNSIGNED_INT32, &ints, [0; 4]), [255, 255, 255, 5]);
    }

    #[test]
    fn nothing_replaces_a_format_with_one_that_reads_differently() {
        let orders = |order, it| Vec::from_iter(Conversion::candidates(order, it).iter().map(|it| it.wide.order));
        assert!(!orders(cl::CL_RA, cl::CL_FLOAT).contains(&cl::CL_RG));
        assert!(!orders(cl::CL_RGBA, cl::CL_UNORM_INT8).contains(&cl::CL_sRGBA));
        assert!(orders(cl::CL_DEPTH, cl::CL_FLOAT).is_empty() && orders(cl::CL_Rx, cl::CL_FLOAT).is_empty());
    }
}
