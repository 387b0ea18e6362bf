//! Compares the memory that commands leave on this device with what the trace holds.

mod each_command;
mod end_to_end;
mod later_contents;
mod launch_fingerprints;
mod outputs;
mod own_memory;
mod printf_output;
mod samples;
mod stray_writes;
#[cfg(test)]
mod tests;
mod uninitialised;
mod unverified;
mod values;

pub(crate) use each_command::PerCommandVerifier;
pub(crate) use end_to_end::EndToEndVerifier;
pub(crate) use samples::SampleVerifier;
