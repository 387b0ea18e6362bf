//! What a clreplay trace is.
