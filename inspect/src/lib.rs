//! Questions asked of a trace.

mod contents;
pub mod describe;
pub mod trim;
