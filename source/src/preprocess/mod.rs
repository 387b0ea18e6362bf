//! The C preprocessor, run for one device or for all at once.
//!
//! For all devices at once, a condition on a macro that devices predefine is neither true nor false. Each of its
//! branches is then read from the same starting point, and afterwards a macro has every meaning that any left.

mod condition;
mod device_macros;
mod directives;
mod expand;
mod include_search;
mod inline_includes;
mod macros;
mod paths;
mod state;

use crate::layout::Scalar;
use crate::limits::Error;
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::syntax::{TypeTable, parse};
pub use device_macros::DeviceFeatures;
pub(crate) use expand::quote;
use state::Preprocessor;
use std::collections::BTreeMap;

/// The file name of the program's own source, in locations and in the flattened text.
pub const MAIN_FILE: &str = "program.cl";

/// Gives the contents of the file at a path, if there is one. It is asked for each path at most once.
pub type ReadFile<'a> = dyn FnMut(&[u8]) -> Option<Vec<u8>> + 'a;

/// What an app hands to the compiler.
#[derive(Clone, Copy, Debug)]
pub struct BuildInput<'a> {
    /// The program's strings, joined.
    pub source: &'a [u8],
    /// The build or compile options.
    pub options: &'a BuildOptions,
    /// The app's working directory, from which relative paths start. If it is a Windows path, so are all others.
    pub working_directory: &'a [u8],
    /// The names and texts of the headers given to `clCompileProgram`.
    pub headers: &'a [(&'a [u8], &'a [u8])],
}

/// A file that a build reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// The path that [`ReadFile`] was given.
    pub path: Vec<u8>,
    /// Its contents.
    pub text: Vec<u8>,
}

/// What a build takes from files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundIncludes {
    /// Every file that some device's compiler may read, in order. Named headers are not files.
    pub files: Vec<File>,
    /// The source with each include replaced by its text, between `#line` directives that keep build logs right.
    /// Macros and conditionals are left to the driver. A source that includes nothing is unchanged.
    pub flattened: Vec<u8>,
    /// The includes that were not found, which stay in the flattened text as they were.
    pub missing: Vec<Vec<u8>>,
}

impl BuildInput<'_> {
    /// Follows the includes for any device. Only directives are expanded, so this is quick.
    pub fn includes(&self, read: &mut ReadFile) -> Result<FoundIncludes, Error> {
        Ok(Preprocessor::run(self, None, read)?.into_includes(self.source))
    }

    /// Whether each branch of the source's conditionals is taken, by the offset of its `#if`, `#elif` or `#else`. A
    /// branch that only some devices take is left out. No file is read.
    pub fn branches(&self) -> Result<BTreeMap<usize, bool>, Error> {
        Ok(Preprocessor::run(self, None, &mut |_| None)?.branches)
    }

    /// Reads the program as `device` would.
    pub fn program(&self, device: &DeviceFeatures, read: &mut ReadFile) -> Result<ParsedProgram, Error> {
        let done = Preprocessor::run(self, Some(device), read)?;
        let has_doubles = device.extensions.split(|&byte| byte <= b' ').any(|name| name == b"cl_khr_fp64");
        let is_single = !has_doubles || self.options.has("-cl-single-precision-constant");
        let types =
            TypeTable::new(device.address_bits, if is_single { Scalar::Float } else { Scalar::Double }, done.packs);
        let Preprocessor { names, output: tokens, pragmas, assumed_undefined, error_directive, branches, .. } = done;
        let ((tree, types), assumed_undefined) = (parse(&tokens, &names, types), assumed_undefined.into_inner());
        Ok(ParsedProgram { names, tokens, types, tree, pragmas, assumed_undefined, error_directive, branches })
    }
}

impl ParsedProgram {
    /// Reads a source that needs no file, such as a [flattened](Includes::flattened) one, as a typical
    /// device would.
    pub fn parse(source: &[u8], options: &BuildOptions) -> Result<Self, Error> {
        BuildInput { source, options, working_directory: b"/", headers: &[] }
            .program(&DeviceFeatures::default(), &mut |_| None)
    }
}
