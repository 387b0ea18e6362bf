//! The names of parameters as a type, so that a misspelt one does not compile.

macro_rules! define_keys {
    ($($name:ident)*) => {
        /// A parameter's name in the OpenCL specification. There is one for each name in the table of calls.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(non_camel_case_types, missing_docs, reason = "names are the specification's")]
        #[non_exhaustive]
        pub enum Key { $($name),* }
    };
}

include!(concat!(env!("OUT_DIR"), "/keys.rs"));
