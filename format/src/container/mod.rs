//! The trace file, which docs/format.md specifies.

mod blocks;
mod calls;
mod codec;
mod derive;
mod error;
mod filter;
mod frame;
mod index;
pub mod limits;
mod records;
mod sink;
mod summary;
mod trace;
mod unpack;
mod writer;

pub use blocks::block_hash;
pub use calls::Calls;
pub use error::{Damage, Flaw, OpenError};
pub use frame::FORMAT_VERSION;
pub use summary::{ProcessSummary, Sizes, Summary};
pub use trace::Trace;
pub use writer::Writer;
