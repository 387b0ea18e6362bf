//! What a clreplay trace is: the table of calls, the records, the file, and the state that calls build up.
//!
//! This crate does no OpenCL and no printing.

mod call;
#[cfg(feature = "file")]
mod container;
mod geometry;
mod names;
mod record;
mod table;
mod text;
mod value;

pub use call::{Call, Outcome};
#[cfg(feature = "file")]
pub use container::*;
pub use geometry::{Arguments, ImageShape, Layout};
pub use names::{Family, Status};
pub use record::*;
pub use table::*;
pub use text::Text;
pub use value::{Blob, BlockId, CallIndex, ObjectId, Pointer, Run, Value};
