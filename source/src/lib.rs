//! Reads OpenCL C without a compiler.
//!
//! A [`Build`] is what an app hands to `clBuildProgram`. [`Build::includes`] finds the files that any device's
//! compiler may read for it. [`Build::program`] reads it as one device would, which gives each kernel's
//! [`Signature`] and [`Behaviour`], and a copy of it [with noise](Program::with_noise).
//! Text and paths are bytes throughout, and no input causes a panic: what is
//! too large is an [`Error`], and what is not understood is `None`.

mod behaviour;
mod constant;
mod doubles;
mod layout;
mod lexer;
mod limits;
mod noise;
mod options;
mod outline;
mod preprocess;
mod program;
mod rewrite;
mod syntax;
mod tokens;

pub use behaviour::{AtomicOrder, Behaviour, Usage};
pub use layout::{Field, Layout, Place, Scalar, Shape};
pub use lexer::{Lexeme, Lexer, lex};
pub use limits::Error;
pub use noise::{Noise, NoisyKernel, Sampling, Seeds};
pub use options::{BuildOption, OptionKind, Options};
pub use outline::OutlineNode;
pub use preprocess::{Build, Device, File, Includes, MAIN_FILE, ReadFile};
pub use program::{Parameter, ParameterKind, Program, Signature};
pub use rewrite::{RewriteError, Rewritten, macros_in_log};
pub use syntax::AddressSpace;
pub use tokens::Location;
