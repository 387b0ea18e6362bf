//! Reads OpenCL C without a compiler.
