//! Parses the declarations of OpenCL C. Function bodies are left as tokens.

mod declarator;
mod parser;
mod specifiers;
mod types;
mod unit;

pub(crate) use declarator::Declarator;
pub(crate) use parser::{Parsed, Parser, Unreadable};
pub use types::AddressSpace;
pub(crate) use types::{Qualified, Type, TypeId, Types};
pub(crate) use unit::{Function, LINEAR_FILTER, Unit};
