//! The released names that the rest of the crate no longer uses.

pub(crate) mod extract {
    /// A launch or a transfer, with the memory before and after it.
    #[deprecated = "renamed to `CallState`"]
    pub type Scene<'a> = crate::extract::CallState<'a>;

    /// One scalar.
    #[deprecated = "renamed to `ScalarValue`"]
    pub type Entry = crate::extract::ScalarValue;
}
