//! Compares the memory that commands leave on this device with what the trace holds.

mod end_to_end;
mod isolating;
mod outputs;
mod printf_output;
mod stray_writes;
#[cfg(test)]
mod tests;
mod uninitialised;
mod values;

pub(crate) use end_to_end::EndToEndVerifier;
pub(crate) use isolating::IsolatingVerifier;
