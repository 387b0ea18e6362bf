//! A trace without a device: the objects, their contents and their types at any call.
//!
//! A [`Cursor`] goes through the calls and keeps the state before each. A [`SeekIndex`] puts one at any call without
//! reading those before it.

pub mod changes;
mod checkpoint;
mod compat;
mod cursor;
mod dependencies;
mod device_features;
mod device_times;
pub mod gaps;
mod index_file;
mod kernel_cache;
mod kernel_names;
mod known_bytes;
pub mod limits;
mod lineage;
mod memory_use;
mod platform;
pub mod portability;
pub mod reasons;
mod recreate;
pub mod samples;
mod seek_index;
mod translation_unit;

pub use checkpoint::Checkpoint;
pub use cursor::Cursor;
pub use dependencies::{CommandId, Dependencies, EnqueuedCommand};
pub use device_features::version;
pub use device_times::recorded_device_times;
pub use kernel_cache::{KernelCache, argument_label, parameter_name, recorded_device};
pub use kernel_names::{readable_kernel_name, shown_kernel_name};
pub use known_bytes::{BlobSlice, KnownBytes};
pub use lineage::{Lineage, WrittenRange, phase};
pub use memory_use::{Certainty, MemoryUse};
pub use reasons::{Note, Reason};
pub use recreate::{CallSink, Recreator, drop_contents};
pub use seek_index::{MemoryWrite, SeekIndex, WriteKind};
pub use translation_unit::{SourceEdits, SourceLine, TranslationUnit};
