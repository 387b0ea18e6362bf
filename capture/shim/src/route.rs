//! Says which real function stands behind each function pointer that the shim gives the app.

use crate::driver::{ClFunction, DispatchTable};
use clreplay_format::Function;

pub struct Route {
    pub callee: Callee,
    /// The real function.
    pub target: ClFunction,
    /// Where the shim's own calls go.
    pub driver: &'static DispatchTable,
}

/// What a function is.
#[derive(PartialEq)]
pub enum Callee {
    Known(&'static Function),
    /// A command-buffer function from before it had `properties`.
    WithoutProperties(&'static Function),
    /// An extension function of this name, which the table lacks.
    Unknown(String),
}
