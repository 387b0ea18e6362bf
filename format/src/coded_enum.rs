//! Defines enums whose variants each have a stable code and a sentence.

/// Defines such an enum from lines of `"CODE" VARIANT(FIELD: TYPE, ...) => "SENTENCE", ARGUMENTS;`.
#[doc(hidden)]
#[macro_export]
macro_rules! coded_enum {
    ($(#[$doc:meta])* $name:ident {
        $($code:literal $variant:ident $(($($field:ident: $type:ty),*))? => $sentence:literal $(, $argument:expr)*;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = concat!("`", $code, "`.")] $variant $(($($type),*))?),* }

        impl $name {
            #[doc(hidden)]
            pub const CODES: &[&str] = &[$($code),*];

            /// Its stable name.
            pub fn code(&self) -> &'static str {
                match self { $(Self::$variant { .. } => $code),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self { $(Self::$variant $(($($field),*))? => write!(f, $sentence $(, $argument)*)),* }
            }
        }
    };
}
