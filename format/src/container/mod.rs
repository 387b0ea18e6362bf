//! The trace file, which docs/format.md specifies.

mod blocks;
mod calls;
mod codec;
mod derive;
mod error;
mod filter;
mod frame;
mod index;
mod limits;
mod records;
mod sink;
mod summary;
mod trace;
mod unpack;
mod writer;

pub use blocks::block_hash;
pub use calls::Calls;
pub use error::{Damage, Flaw, OpenError};
pub use summary::{ProcessSummary, Sizes, Summary};
pub use trace::Trace;
pub use writer::Writer;
