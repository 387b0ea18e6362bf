//! The trace file, which docs/format.md specifies.

mod archive;
mod blocks;
mod borrowed_blocks;
mod call_pattern;
mod call_reader;
mod codec;
mod compression_filter;
mod compressor;
mod derived_trace;
mod device_times;
mod error;
mod frame;
mod frame_outline;
mod frame_queue;
mod frame_writer;
mod index;
mod launch_fingerprints;
mod limits;
mod records;
mod selection;
mod summary;
mod trace;
mod writer;

pub use blocks::block_hash;
pub use call_pattern::{CallPattern, EncodedCall};
pub use call_reader::{Calls, try_for_each_blob};
pub use device_times::DeviceTime;
pub use error::{Damage, Flaw, OpenError};
pub use frame_outline::FrameOutline;
pub use launch_fingerprints::LaunchFingerprint;
pub use selection::Selection;
pub use summary::{ProcessSummary, Sizes, Summary};
pub use trace::Trace;
pub use writer::Writer;

/// The version of the format that this build writes, and the newest that it knows.
const FORMAT_VERSION: u16 = 1;
