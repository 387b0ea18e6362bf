//! Parses OpenCL C into one syntax tree, in which names are resolved and expressions have types.

mod body;
mod builtins;
mod declaration;
mod parser;
mod top_level;
mod tree;
mod types;
mod typing;

pub(crate) use parser::{Parsed, Unreadable};
pub(crate) use top_level::parse;
pub(crate) use tree::*;
pub use types::AddressSpace;
pub(crate) use types::{Type, TypeId, TypeTable};
