//! The released names that the rest of the crate no longer uses.

#[deprecated = "renamed to `TypeShape`"]
pub use crate::TypeShape as Shape;

/// The released name of [`crate::TypeLayout`].
#[deprecated = "renamed to `TypeLayout`"]
pub type Layout = crate::TypeLayout;

/// The released name of [`crate::ScalarPlace`].
#[deprecated = "renamed to `ScalarPlace`"]
pub type Place = crate::ScalarPlace;

/// The released name of [`crate::ParsedProgram`].
#[deprecated = "renamed to `ParsedProgram`"]
pub type Program = crate::ParsedProgram;

/// The released name of [`crate::BuildInput`].
#[deprecated = "renamed to `BuildInput`"]
pub type Build<'a> = crate::BuildInput<'a>;

/// The released name of [`crate::DeviceFeatures`].
#[deprecated = "renamed to `DeviceFeatures`"]
pub type Device<'a> = crate::DeviceFeatures<'a>;

/// The released name of [`crate::FoundIncludes`].
#[deprecated = "renamed to `FoundIncludes`"]
pub type Includes = crate::FoundIncludes;

/// The released name of [`crate::BuildOptions`].
#[deprecated = "renamed to `BuildOptions`"]
pub type Options = crate::BuildOptions;
