//! The file: frames of records and blocks, with an index.
