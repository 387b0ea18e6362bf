//! The parent's side of worker processes: it starts them, and takes in what they send.

mod noise;
mod process;
mod runner;
mod supervise;

pub use noise::NoiseRunner;
pub use process::interruption;
pub use runner::Runner;
pub(crate) use supervise::list_devices;
pub use supervise::{ExtraWorkers, JobEnd, ReadBackRunner};
