//! Lends a caller's blocks to the threads that compress, so that those copy them side by side.
//!
//! One thread copies about 6 GB/s from other cores' caches, which would be the limit of a whole capture.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::mpsc::{Receiver, Sender, channel};

/// Blocks that the caller of the writer still holds.
pub struct BorrowedBlocks {
    blocks: Vec<&'static [u8]>,
    /// Nothing is sent. The lender waits until this is dropped.
    _loan: Sender<()>,
}

impl BorrowedBlocks {
    pub fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.len()).sum()
    }

    /// Appends their bytes to a body, and gives them back.
    pub fn append_to(self, body: &mut Vec<u8>) {
        self.blocks.iter().for_each(|block| body.extend_from_slice(block));
    }
}

/// Lends blocks that live for `'a`. When dropped, it waits until all have been given back.
pub struct Lender<'a> {
    loans: Option<Sender<()>>,
    all_returned: Receiver<()>,
    /// The cell keeps `'a` from being shortened.
    lifetime: PhantomData<Cell<&'a [u8]>>,
}

impl<'a> Lender<'a> {
    /// # Safety
    /// It must be dropped, not leaked.
    pub unsafe fn new() -> Self {
        let (loans, all_returned) = channel();
        Self { loans: Some(loans), all_returned, lifetime: PhantomData }
    }

    pub fn lend(&self, blocks: Vec<&'a [u8]>) -> BorrowedBlocks {
        // SAFETY: the blocks outlive the lender, which outlives the loan.
        let blocks = unsafe { std::mem::transmute::<Vec<&'a [u8]>, Vec<&'static [u8]>>(blocks) };
        BorrowedBlocks { blocks, _loan: self.loans.clone().expect("only dropping takes it") }
    }
}

impl Drop for Lender<'_> {
    fn drop(&mut self) {
        self.loans = None;
        _ = self.all_returned.recv();
    }
}
