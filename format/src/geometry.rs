//! Which bytes a transfer touches.
//!
//! Sizes come from invalid calls and from untrusted traces, so a [`Layout`] exists only if none of its sums overflow.

use crate::{Place, Position, Ranges, Transfer};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;

/// A forged call can have any number of rows, so no more than this many are tracked one by one.
const MAX_ROWS: usize = 1 << 18;

/// A box of bytes within a larger run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    offset: u64,
    extent: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
}

impl Layout {
    /// Consecutive bytes. `None` if there are none, or they pass the end of the address space.
    pub fn linear(offset: u64, len: u64) -> Option<Self> {
        Self::boxed([offset, 0, 0], [len, 1, 1], 0, 0)
    }

    /// A box whose origin and extent count bytes, rows and slices. A pitch of 0 means packed. `None` if it is empty,
    /// overflows or overlaps itself.
    pub fn boxed(origin: [u64; 3], extent: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Option<Self> {
        let [width, height, depth] = extent;
        let row_pitch = if row_pitch == 0 { width } else { row_pitch };
        let slice_pitch = if slice_pitch == 0 { row_pitch.checked_mul(height)? } else { slice_pitch };
        let at =
            |[x, y, z]: [u64; 3]| z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x);
        let (last_row, last_slice) = (height.checked_sub(1)?, depth.checked_sub(1)?);
        let overlaps = (height > 1 && row_pitch < width) || (depth > 1 && slice_pitch < at([width, last_row, 0])?);
        let offset = at(origin)?;
        offset.checked_add(at([width, last_row, last_slice])?)?;
        (width > 0 && !overlaps).then_some(Self { offset, extent, row_pitch, slice_pitch })
    }

    /// The same box, this many bytes further on.
    pub fn shifted(self, by: u64) -> Option<Self> {
        self.span().end.checked_add(by).map(|_| Self { offset: self.offset + by, ..self })
    }

    /// The number of bytes in it, without the gaps.
    pub fn size(&self) -> u64 {
        self.extent.iter().product()
    }

    /// From its first byte to just past its last.
    pub fn span(&self) -> Range<u64> {
        let [width, height, depth] = self.extent;
        self.offset..self.offset + (depth - 1) * self.slice_pitch + (height - 1) * self.row_pitch + width
    }

    /// Whether it has no gaps.
    pub fn is_packed(&self) -> bool {
        self.span().end - self.offset == self.size()
    }

    /// Its runs of consecutive bytes, in rising order.
    pub fn rows(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Self { offset, row_pitch, slice_pitch, .. } = *self;
        let [width, height, depth] = if self.is_packed() { [self.size(), 1, 1] } else { self.extent };
        let starts = (0..depth).flat_map(move |z| (0..height).map(move |y| offset + z * slice_pitch + y * row_pitch));
        starts.map(move |start| start..start + width)
    }

    /// Its rows, each with where it begins once the rows are packed.
    pub fn packed_rows(&self) -> impl Iterator<Item = (u64, Range<u64>)> + use<> {
        self.rows().zip(0..).map(|(row, earlier)| (earlier * (row.end - row.start), row))
    }

    /// Its [`Self::packed_rows`], unless there are too many to track one by one.
    pub fn tracked_rows(&self) -> Option<impl Iterator<Item = (u64, Range<u64>)> + use<>> {
        (self.is_packed() || self.extent[1] * self.extent[2] <= MAX_ROWS as u64).then(|| self.packed_rows())
    }

    /// Its [`Self::packed_rows`], as indices into a slice whose first byte is at offset `start`.
    pub fn rows_in_slice(&self, start: u64) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
        self.packed_rows().map(move |(at, row)| (at, (row.start - start) as usize..(row.end - start) as usize))
    }

    /// Packs its rows out of `memory`, whose first byte is at offset `start`. `None` if they are not all inside.
    pub fn gather<'a>(&self, memory: &'a [u8], start: u64) -> Option<Cow<'a, [u8]>> {
        let span = memory.get(self.offset.checked_sub(start)? as usize..(self.span().end - start) as usize)?;
        let rows = || self.rows_in_slice(self.offset).map(|(_, row)| &span[row]).collect::<Vec<_>>().concat();
        Some(if self.is_packed() { span.into() } else { rows().into() })
    }

    /// The bytes of `mask` that lie in its rows, counted along the packed rows.
    pub fn pack(&self, mask: &Ranges) -> Ranges {
        let rows = self.packed_rows().take(if mask.overlaps(self.span()) { MAX_ROWS } else { 0 });
        rows.flat_map(|(at, row)| moved(mask, row, at)).collect()
    }

    /// The reverse of [`Self::pack`].
    pub fn unpack(&self, packed: &Ranges) -> Ranges {
        let rows = self.packed_rows().take(if packed.is_empty() { 0 } else { MAX_ROWS });
        rows.flat_map(|(at, row)| moved(packed, at..at + (row.end - row.start), row.start)).collect()
    }

    /// Where the byte lies that is `packed` bytes into its packed rows.
    pub fn locate(&self, packed: u64) -> u64 {
        let [width, height, _] = self.extent;
        let row = packed / width;
        self.offset + row / height * self.slice_pitch + row % height * self.row_pitch + packed % width
    }
}

/// The parts of `mask` inside `from`, moved so that `from` begins at `to`.
fn moved(mask: &Ranges, from: Range<u64>, to: u64) -> impl Iterator<Item = Range<u64>> {
    mask.within(from.clone()).map(move |part| to + (part.start - from.start)..to + (part.end - from.start))
}

/// An image's type, format and size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// `CL_MEM_OBJECT_IMAGE2D` or the like.
    pub image_type: u32,
    /// `CL_RGBA` or the like.
    pub channel_order: u32,
    /// `CL_UNORM_INT8` or the like.
    pub channel_type: u32,
    /// The region that covers it: unused dimensions are 1, and an array's layers are its last dimension.
    pub extent: [u64; 3],
    /// The row pitch within the memory that it was made from; 0 if packed.
    pub row_pitch: u64,
    /// The slice pitch within the memory that it was made from; 0 if packed.
    pub slice_pitch: u64,
}

impl ImageShape {
    /// The shape that the arguments of a function that makes images describe. `desc` holds the first seven fields of a
    /// `cl_image_desc`.
    pub fn new([order, channel_type]: [u64; 2], desc: [u64; 7]) -> Self {
        let [image_type, width, height, depth, layers, row_pitch, slice_pitch] = desc;
        let extent = match image_type as u32 {
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers, 1],
            cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers],
            cl::CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
            _ => [width, 1, 1],
        };
        let (image_type, channel_order, channel_type) = (image_type as u32, order as u32, channel_type as u32);
        Self { image_type, channel_order, channel_type, extent, row_pitch, slice_pitch }
    }

    /// The first seven fields of a `cl_image_desc` for it.
    pub fn desc(&self) -> [u64; 7] {
        let [width, second, third] = self.extent;
        let [height, depth, layers] = match self.image_type {
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [0, 0, second],
            cl::CL_MEM_OBJECT_IMAGE2D => [second, 0, 0],
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [second, 0, third],
            cl::CL_MEM_OBJECT_IMAGE3D => [second, third, 0],
            _ => [0; 3],
        };
        [self.image_type.into(), width, height, depth, layers, self.row_pitch, self.slice_pitch]
    }

    /// The number of channels stored for a pixel, padding included.
    pub fn channels(&self) -> Option<u64> {
        Some(match self.channel_order {
            cl::CL_R | cl::CL_A | cl::CL_INTENSITY | cl::CL_LUMINANCE | cl::CL_DEPTH => 1,
            cl::CL_RG | cl::CL_RA | cl::CL_Rx => 2,
            cl::CL_RGB | cl::CL_RGx | cl::CL_sRGB => 3,
            cl::CL_RGBA | cl::CL_BGRA | cl::CL_ARGB | cl::CL_ABGR | cl::CL_RGBx => 4,
            cl::CL_sRGBA | cl::CL_sBGRA | cl::CL_sRGBx => 4,
            _ => return None,
        })
    }

    /// The bytes in a pixel, if the format is a core one.
    pub fn pixel_size(&self) -> Option<u64> {
        let channel = match self.channel_type {
            cl::CL_UNORM_SHORT_565 | cl::CL_UNORM_SHORT_555 => return Some(2),
            cl::CL_UNORM_INT_101010 | cl::CL_UNORM_INT_101010_2 => return Some(4),
            cl::CL_SNORM_INT8 | cl::CL_UNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8 => 1,
            cl::CL_SNORM_INT16 | cl::CL_UNORM_INT16 | cl::CL_SIGNED_INT16 | cl::CL_UNSIGNED_INT16 => 2,
            cl::CL_HALF_FLOAT => 2,
            cl::CL_SIGNED_INT32 | cl::CL_UNSIGNED_INT32 | cl::CL_FLOAT => 4,
            _ => return None,
        };
        Some(channel * self.channels()?)
    }

    /// A region of pixels in the app's memory, or in a map, with these pitches.
    pub fn in_host(&self, region: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Option<Layout> {
        // The layers of a 1D array lie a slice pitch apart.
        let layered = self.image_type == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch != 0;
        let row_pitch = if layered { slice_pitch } else { row_pitch };
        Layout::boxed([0; 3], self.in_bytes(region)?, row_pitch, if region[2] > 1 { slice_pitch } else { 0 })
    }

    /// The whole image in the memory that it was made from.
    pub fn pitched(&self) -> Option<Layout> {
        self.in_host(self.extent, self.row_pitch, self.slice_pitch)
    }

    /// The same image with its rows packed.
    pub fn packed(self) -> Self {
        Self { row_pitch: 0, slice_pitch: 0, ..self }
    }

    /// A region of pixels within [`Self::pitched`]. `None` if it extends outside the image.
    pub fn region(&self, origin: [u64; 3], region: [u64; 3]) -> Option<Layout> {
        let whole = self.pitched()?;
        let inside =
            (0..3).all(|axis| origin[axis].checked_add(region[axis]).is_some_and(|end| end <= self.extent[axis]));
        Layout::boxed(self.in_bytes(origin)?, self.in_bytes(region)?, whole.row_pitch, whole.slice_pitch)
            .filter(|_| inside)
    }

    fn in_bytes(&self, [x, y, z]: [u64; 3]) -> Option<[u64; 3]> {
        Some([x.checked_mul(self.pixel_size()?)?, y, z])
    }
}

/// A call's arguments, whether they are an app's words or a trace's values.
pub trait Arguments {
    /// The integer at this position.
    fn number(&self, at: Position) -> u64;
    /// The origin or region at this position; `None` if it is null, or the parameter is an integer.
    fn triple(&self, at: Position) -> Option<[u64; 3]>;
    /// The shape of the image at this position, with pitches only if it is a view of a buffer.
    fn image(&self, at: Position) -> Option<ImageShape>;
    /// The bytes of a region in the image at one position, from the origin at another, which may name a mipmap level.
    fn pixels(&self, image: Position, origin: Position, region: [u64; 3]) -> Option<Layout> {
        self.image(image)?.region(self.triple(origin)?, region)
    }
}

impl Transfer {
    /// The bytes at one of its two ends, from the start of that end's object or pointer. `None` for a call that no
    /// driver should accept. The caller checks a buffer's layout against the buffer's size.
    pub fn layout(&self, place: Place, args: &impl Arguments) -> Option<Layout> {
        let image = || {
            let pixels = |end| if let Place::Pixels(image, _) = end { Some(image) } else { None };
            pixels(self.from).or(pixels(self.to)).map(|at| args.image(at))
        };
        let region = || args.triple(self.extent);
        let size = || match image() {
            Some(shape) => Some(shape?.in_host(region()?, 0, 0)?.size()),
            None => Some(args.number(self.extent)),
        };
        match place {
            Place::Span(_, offset) => Layout::linear(args.number(offset), size()?),
            Place::At(_) | Place::Mapped => Layout::linear(0, size()?),
            Place::Rect(_, origin, row, slice) | Place::HostRect(_, origin, row, slice) => {
                Layout::boxed(args.triple(origin)?, region()?, args.number(row), args.number(slice))
            }
            Place::Pixels(image, origin) => args.pixels(image, origin, region()?),
            Place::HostPixels(_, row, slice) => image()??.in_host(region()?, args.number(row), args.number(slice)),
            Place::Pattern => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_ends_at_its_last_byte() {
        let layout = Layout::boxed([1, 1, 0], [2, 2, 2], 10, 100).unwrap();
        assert_eq!(layout.span(), 11..123);
        assert_eq!(layout.rows().collect::<Vec<_>>(), [11..13, 21..23, 111..113, 121..123]);
        assert_eq!(layout.locate(5), 112);
    }

    #[test]
    fn rows_are_packed_and_unpacked() {
        let layout = Layout::boxed([11, 0, 0], [2, 2, 1], 4, 0).unwrap();
        assert_eq!(layout.gather(b"abcdefg", 10).unwrap(), &b"bcfg"[..]);
        assert_eq!(layout.gather(b"abcdef", 10), None);
        assert_eq!(layout.gather(b"abcdefg", 12), None);
        assert_eq!(layout.pack(&(12..16).into()), (1..3).into());
        assert_eq!(layout.unpack(&(1..3).into()), [12..13, 15..16].into_iter().collect());
    }

    #[test]
    fn only_rows_with_gaps_can_be_too_many() {
        let rows = |count, pitch| Layout::boxed([0; 3], [1, count, 1], pitch, 0).unwrap().tracked_rows();
        assert!(rows(1 << 18, 2).is_some() && rows(1 << 40, 1).is_some());
        assert!(rows((1 << 18) + 1, 2).is_none());
    }

    #[test]
    fn absurd_boxes_do_not_exist() {
        assert_eq!(Layout::linear(u64::MAX, 2), None);
        assert_eq!(Layout::boxed([0; 3], [4, 0, 1], 0, 0), None);
        assert_eq!(Layout::boxed([0; 3], [4, 1 << 40, 1 << 40], 1, 1), None);
    }

    #[test]
    fn layers_of_a_1d_array_lie_a_slice_pitch_apart() {
        let format = [cl::CL_RGBA.into(), cl::CL_UNORM_INT8.into()];
        let shape = ImageShape::new(format, [cl::CL_MEM_OBJECT_IMAGE1D_ARRAY.into(), 2, 0, 0, 3, 16, 64]);
        assert_eq!(shape.pitched().unwrap().rows().collect::<Vec<_>>(), [0..8, 64..72, 128..136]);
        assert_eq!(shape.packed().region([1, 2, 0], [1, 1, 1]).unwrap().span(), 20..24);
        assert_eq!(shape.region([1, 3, 0], [1, 1, 1]), None);
    }
}
