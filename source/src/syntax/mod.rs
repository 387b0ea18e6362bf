//! Parses OpenCL C into one syntax tree, in which names are resolved and expressions have types.

mod builtins;
mod declarator;
mod expression;
mod parser;
mod specifiers;
mod statement;
mod tree;
mod types;
mod typing;
mod unit;

pub(crate) use declarator::Declarator;
pub(crate) use parser::{Parsed, Parser, Unreadable};
pub(crate) use tree::{Expr, ExprKind, Link, Operator, Scope, Stmt, StmtKind, Variable, VariableId};
pub use types::AddressSpace;
pub(crate) use types::{Type, TypeId, Types};
pub(crate) use unit::{Function, Item, Unit};
