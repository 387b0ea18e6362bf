//! The released names that the rest of the crate no longer uses.

use crate::{KernelDriver, Region, Scanner};
use clreplay_format::Status;

#[deprecated = "renamed to `MemoryHandle`"]
pub use crate::gpu::MemoryHandle as Holder;

/// Whether fingerprints are faster than a read.
#[deprecated = "renamed to `is_worthwhile`"]
pub fn pays(device_type: u64, size: u64) -> bool {
    crate::is_worthwhile(device_type, size)
}

impl<T: Copy> Scanner<T> {
    /// Remembers the id of some bytes.
    #[deprecated = "renamed to `remember`"]
    pub fn learn(&mut self, block: &[u8], name: T) {
        self.remember(block, name);
    }

    /// The id of each block of a region, where it is known.
    ///
    /// # Safety
    /// As for [`Self::look_up`].
    #[deprecated = "renamed to `look_up`"]
    pub unsafe fn recognise(&mut self, driver: &dyn KernelDriver, region: &Region) -> Result<&[Option<T>], Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.look_up(driver, region) }
    }
}

#[deprecated = "renamed to `KernelDriver`"]
pub use crate::KernelDriver as Driver;
