//! Answers which calls there are, and what one of them did.

mod choices;
mod detail;
mod filter;
mod list;

pub use choices::choices;
pub use detail::detail;
pub use filter::Selections;
pub use list::list;
