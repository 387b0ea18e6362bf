//! Questions asked of a trace.

mod changes;
pub mod check;
mod contents;
pub mod debug;
pub mod describe;
pub mod diff;
pub mod explain;
pub mod export;
pub mod extract;
mod gaps;
mod invented;
mod kernel_types;
pub mod logs;
mod matched;
pub mod reduce;
pub mod report;
pub mod run;
pub mod sources;
mod specimen;
mod templates;
pub mod trim;

pub use gaps::NoSuchCall;
pub use matched::matched_entries;
