//! Zstandard, at the two speeds that a writer uses.

use std::io;
use std::ptr::NonNull;
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_cParameter as Parameter};
use zstd::zstd_safe::{compress_bound, get_error_name};

/// `ZSTD_c_literalCompressionMode`, which the `zstd` crate offers only with all of the experimental interface.
const LITERAL_COMPRESSION: Parameter = Parameter::ZSTD_c_experimentalParam5;
const ENABLED: i32 = 1;

/// How hard a compressor searches for repeated bytes. Either way, it codes the rest by their frequencies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// Zstandard's level 1.
    Normal,
    /// It looks at few places, and so finds only long repeats. On filtered numbers and pixels, short repeats take
    /// most of the time and gain little.
    Quick,
}

impl Effort {
    /// The bytes from one place that is searched to the next; 0 for the level's own.
    fn search_step(self) -> i32 {
        match self {
            Self::Normal => 0,
            Self::Quick => 512,
        }
    }
}

/// A context of Zstandard's, which keeps its memory from one use to the next.
pub struct Compressor(NonNull<sys::ZSTD_CCtx>);

impl Compressor {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes nothing.
        let mut this = Self(NonNull::new(unsafe { sys::ZSTD_createCCtx() }).ok_or(io::ErrorKind::OutOfMemory)?);
        this.set(Parameter::ZSTD_c_compressionLevel, 1)?;
        // A longer step would otherwise turn the coding of literals off.
        this.set(LITERAL_COMPRESSION, ENABLED)?;
        Ok(this)
    }

    /// Replaces the contents of `packed` by one Zstandard frame of these bytes.
    pub fn compress(&mut self, bytes: &[u8], effort: Effort, packed: &mut Vec<u8>) -> io::Result<()> {
        self.set(Parameter::ZSTD_c_targetLength, effort.search_step())?;
        packed.clear();
        packed.reserve_exact(compress_bound(bytes.len()));
        let (to, room) = (packed.as_mut_ptr().cast(), packed.capacity());
        // SAFETY: the context is live, each pointer has the size that is passed, and the call says how much it wrote.
        unsafe {
            packed.set_len(checked(sys::ZSTD_compress2(self.0.as_ptr(), to, room, bytes.as_ptr().cast(), bytes.len()))?)
        };
        Ok(())
    }

    fn set(&mut self, parameter: Parameter, value: i32) -> io::Result<()> {
        // SAFETY: the context is live.
        checked(unsafe { sys::ZSTD_CCtx_setParameter(self.0.as_ptr(), parameter, value) }).map(drop)
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        // SAFETY: the context is live, and is not used again.
        unsafe { sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}

fn checked(result: usize) -> io::Result<usize> {
    // SAFETY: the call takes only a number.
    let is_error = unsafe { sys::ZSTD_isError(result) } != 0;
    if is_error { Err(io::Error::other(get_error_name(result))) } else { Ok(result) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The compressed size in percent, once the bytes have come back whole.
    fn percent(bytes: &[u8], effort: Effort) -> usize {
        let mut packed = Vec::new();
        Compressor::new().unwrap().compress(bytes, effort, &mut packed).unwrap();
        assert!(zstd::bulk::decompress(&packed, bytes.len()).unwrap() == bytes);
        packed.len() * 100 / bytes.len()
    }

    #[test]
    fn a_quick_effort_gives_up_only_short_repeats() {
        const SIZE: usize = 1 << 20;
        let mut random = fastrand::Rng::with_seed(1);
        let nibbles: Vec<u8> = (0..SIZE).map(|_| random.u8(..16)).collect();
        assert_eq!(percent(&nibbles, Effort::Quick), 50);
        for row_size in [1, 1000, 4096, 7680] {
            let row: Vec<u8> = (0..row_size).map(|_| random.u8(..)).collect();
            assert!(percent(&row.repeat(SIZE / row_size), Effort::Quick) < 5, "rows of {row_size}");
        }
        let words: Vec<[u8; 16]> = (0..500).map(|_| random.u128(..).to_le_bytes()).collect();
        let text: Vec<u8> = (0..SIZE / 16).flat_map(|_| words[random.usize(..500)]).collect();
        assert!(percent(&text, Effort::Normal) < 30 && percent(&text, Effort::Quick) > 60);
    }
}
