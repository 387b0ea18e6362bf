//! Where the levels of a mipmapped image lie in its bytes.
//!
//! An image's bytes are its levels one after another, the largest first, each with its rows packed. An image without
//! mipmaps has one level.

use crate::{ImageShape, Layout};
use opencl_sys as cl;
use std::ops::Range;

/// No side of an image can be halved more often.
const MAX_LEVELS: u32 = 64;

/// All the levels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MipLevels {
    first: ImageShape,
    count: u32,
}

/// One level of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MipLevel {
    /// Its format and size.
    pub shape: ImageShape,
    /// The origin of its first pixel, which names the level.
    pub origin: [u64; 4],
    /// Where it lies in the image's bytes.
    pub range: Range<u64>,
}

impl MipLevels {
    /// The extension that provides mipmaps.
    pub const EXTENSION: &str = "cl_khr_mipmap_image";

    /// The levels of an image whose descriptor has this `num_mip_levels`. Both 0 and 1 mean that it has no mipmaps.
    pub fn new(first: ImageShape, num_mip_levels: u32) -> Self {
        Self { first, count: num_mip_levels.clamp(1, MAX_LEVELS) }
    }

    /// The shape of level 0.
    pub fn first(&self) -> ImageShape {
        self.first
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Whether an origin has a fourth element.
    pub fn has_long_origins(&self) -> bool {
        self.count > 1 && self.level_axis() == 3
    }

    /// The levels in order, as far as their sizes can be known.
    pub fn iter(&self) -> impl Iterator<Item = MipLevel> + use<> {
        let this = *self;
        (0..self.count).scan(0u64, move |end, number| {
            let (shape, start) = (this.shape_of(number), *end);
            *end = start.checked_add(shape.pitched()?.span().end)?;
            let mut origin = [0; 4];
            origin[this.level_axis()] = number.into();
            Some(MipLevel { shape, origin, range: start..*end })
        })
    }

    /// The number of bytes in all of them.
    pub fn size(&self) -> u64 {
        self.iter().last().map_or(0, |level| level.range.end)
    }

    /// The levels that hold any of these bytes.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = MipLevel> + use<> {
        self.iter().filter(move |level| level.range.start < range.end && range.start < level.range.end)
    }

    /// The bytes of the levels that hold any of these. It is the least that can be read or written to reach them.
    pub fn covering(&self, range: Range<u64>) -> Range<u64> {
        let ranges = self.overlapping(range).map(|level| level.range);
        ranges.reduce(|first, next| first.start..next.end).unwrap_or(0..0)
    }

    /// The level that an origin names, with the origin in that level. A missing fourth element is 0.
    pub fn level_at(&self, origin: &[u64]) -> Option<(MipLevel, [u64; 3])> {
        let mut all = [0; 4];
        all.get_mut(..origin.len()).filter(|given| given.len() >= 3)?.copy_from_slice(origin);
        let number = std::mem::take(&mut all[if self.count > 1 { self.level_axis() } else { 3 }]);
        Some((self.iter().nth(number.try_into().ok()?)?, [all[0], all[1], all[2]]))
    }

    /// A region of pixels within the image's bytes. `None` if it extends outside its level.
    pub fn region(&self, origin: &[u64], region: [u64; 3]) -> Option<Layout> {
        let (level, origin) = self.level_at(origin)?;
        level.shape.region(origin, region)?.shifted(level.range.start)
    }

    /// The element of an origin that holds the level: the first one that is no coordinate.
    fn level_axis(&self) -> usize {
        match self.first.image_type {
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY | cl::CL_MEM_OBJECT_IMAGE3D => 3,
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D => 2,
            _ => 1,
        }
    }

    /// Each level halves the sides of the one before, down to one pixel. An array keeps its layers.
    fn shape_of(&self, number: u32) -> ImageShape {
        if number == 0 {
            return self.first;
        }
        let is_array =
            matches!(self.first.image_type, cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY);
        let mut shape = self.first.packed();
        for side in &mut shape.extent[..self.level_axis() - usize::from(is_array)] {
            *side = (*side >> number).max(1);
        }
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An image of one byte a pixel.
    fn levels(image_type: u32, extent: [u64; 3], count: u32) -> MipLevels {
        let (channel_order, channel_type) = (cl::CL_R, cl::CL_UNORM_INT8);
        MipLevels::new(ImageShape { image_type, channel_order, channel_type, extent, ..ImageShape::default() }, count)
    }

    #[test]
    fn sides_are_halved_and_layers_are_kept() {
        let third = |image_type, extent| {
            let level = levels(image_type, extent, 3).iter().last().unwrap();
            (level.shape.extent, level.origin, level.range)
        };
        assert_eq!(third(cl::CL_MEM_OBJECT_IMAGE1D, [9, 1, 1]), ([2, 1, 1], [0, 2, 0, 0], 13..15));
        assert_eq!(third(cl::CL_MEM_OBJECT_IMAGE1D_ARRAY, [9, 5, 1]), ([2, 5, 1], [0, 0, 2, 0], 65..75));
        assert_eq!(third(cl::CL_MEM_OBJECT_IMAGE2D, [9, 2, 1]), ([2, 1, 1], [0, 0, 2, 0], 22..24));
        assert_eq!(third(cl::CL_MEM_OBJECT_IMAGE2D_ARRAY, [4, 4, 5]), ([1, 1, 5], [0, 0, 0, 2], 100..105));
        assert_eq!(third(cl::CL_MEM_OBJECT_IMAGE3D, [4, 4, 8]), ([1, 1, 2], [0, 0, 0, 2], 144..146));
    }

    #[test]
    fn a_region_stays_in_its_level() {
        let image = levels(cl::CL_MEM_OBJECT_IMAGE2D, [8, 8, 1], 2);
        assert_eq!(image.region(&[1, 2, 1], [2, 2, 1]).unwrap().rows().collect::<Vec<_>>(), [73..75, 77..79]);
        assert_eq!(image.region(&[3, 0, 1], [2, 1, 1]), None);
        assert_eq!(image.region(&[0, 0, 2], [1, 1, 1]), None);
        assert_eq!(image.covering(70..71), 64..80);
        assert_eq!(levels(cl::CL_MEM_OBJECT_IMAGE2D, [8, 8, 1], 0).region(&[0, 0, 1], [1, 1, 1]), None);
    }

    #[test]
    fn absurd_counts_and_sizes_are_cut() {
        assert_eq!(levels(cl::CL_MEM_OBJECT_IMAGE1D, [2, 1, 1], u32::MAX).size(), 65);
        assert_eq!(levels(cl::CL_MEM_OBJECT_IMAGE1D, [u64::MAX, 1, 1], 9).iter().count(), 1);
        assert_eq!(levels(cl::CL_MEM_OBJECT_IMAGE3D, [2; 3], 2).region(&[0; 5], [1; 3]), None);
    }
}
