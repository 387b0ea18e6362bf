//! Questions asked of a trace.

pub mod describe;
