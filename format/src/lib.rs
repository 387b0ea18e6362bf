//! What a clreplay trace is: the table of calls, the records, the file, and the state that calls build up.
//!
//! This crate does no OpenCL and no printing.

mod call;
mod coded_enum;
mod compat;
#[cfg(feature = "file")]
mod container;
mod dependency;
pub mod device_address;
mod ending;
mod file_name;
mod geometry;
mod memory_flags;
mod mipmaps;
mod names;
#[cfg(feature = "file")]
mod order;
mod properties;
mod ranges;
mod record;
#[cfg(feature = "file")]
mod state;
mod stray_writes;
mod table;
mod text;
mod value;

pub use call::{Call, Outcome};
pub use compat::*;
#[cfg(feature = "file")]
pub use container::*;
pub use ending::{Ending, is_fault, signal_name};
pub use file_name::is_portable_file_name;
pub use geometry::{Arguments, ImageShape, Layout};
pub use memory_flags::KERNEL_ACCESS;
pub use mipmaps::{MipLevel, MipLevels};
pub use names::{Family, Status};
#[cfg(feature = "file")]
pub use order::{Disposition, RunOrder, RunPosition, Step};
pub use properties::Property;
pub use ranges::Ranges;
pub use record::*;
#[cfg(feature = "file")]
pub use state::*;
pub use stray_writes::{StrayWriteBudget, StrayWriteCredit};
pub use table::*;
pub use text::Text;
pub use value::{Blob, BlockId, CallIndex, ObjectId, Pointer, Run, Value};
