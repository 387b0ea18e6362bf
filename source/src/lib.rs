//! Reads OpenCL C without a compiler.
//!
//! A [`BuildInput`] is what an app hands to `clBuildProgram`. [`BuildInput::includes`] finds the files that any device's
//! compiler may read for it. [`BuildInput::program`] reads it as one device would, which gives each kernel's
//! [`Signature`] and [`Behaviour`], and a copy of it [with noise](Program::with_noise).
//! Text and paths are bytes throughout, and no input causes a panic: what is
//! too large is an [`Error`], and what is not understood is `None`.

mod behaviour;
mod checks;
mod compat;
mod completeness;
mod constant;
mod doubles;
mod image_formats;
mod interned_tokens;
mod layout;
mod lexer;
mod limits;
mod noise;
mod non_finite;
mod options;
mod outline;
mod preprocess;
mod probe;
mod program;
mod requirements;
mod rewrite;
mod spirv;
mod syntax;

pub use behaviour::{AtomicOrder, Behaviour, Usage};
pub use checks::*;
pub use compat::*;
pub use image_formats::FormatUses;
pub use interned_tokens::Location;
pub use layout::{Field, Scalar, ScalarPlace, TypeLayout, TypeShape};
pub use lexer::{Lexeme, Lexer, lex};
pub use limits::Error;
pub use noise::{Noise, NoisyKernel, Sampling, Seeds};
pub use options::{BuildOption, BuildOptions, OptionKind};
pub use outline::OutlineNode;
pub use preprocess::{BuildInput, DeviceFeatures, File, FoundIncludes, MAIN_FILE, ReadFile};
pub use probe::{LogLayout, Probe, ProbePlan, ProbeRole, ProbedKernel, ProbedStatement, Step, WorkItemLog};
pub use program::{Parameter, ParameterKind, ParsedProgram, Signature};
pub use requirements::Requirements;
pub use rewrite::{RewriteError, Rewritten, macros_in_log};
pub use spirv::SpirvModule;
pub use syntax::AddressSpace;
