//! Records an app's OpenCL calls into a trace.
