//! Questions asked of a trace.

pub mod check;
mod compat;
mod copy;
pub mod debug;
pub mod describe;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod extract;
pub mod history;
mod isolated;
pub mod logs;
mod matched_suppressions;
pub mod matrix;
mod next_step;
mod platform;
mod probed;
pub mod profile;
pub mod reduce;
pub mod report;
pub mod run;
pub mod sources;
mod synthetic;
mod templates;
pub mod trim;

pub use clreplay_model::gaps::NoSuchCall;
pub use matched_suppressions::matched_entries;
pub use next_step::NextStep;
