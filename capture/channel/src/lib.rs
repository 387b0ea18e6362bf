//! The shared memory between the shim and the recorder.
//!
//! Each thread of the app owns a ring. What it has published there is safe whatever then becomes of it, and what it
//! had not finished is never seen, so a death needs no handling. The recorder merges the rings into one order.

mod briefing;
pub mod caches;
mod linux;
mod message;
mod receiver;
mod segment;
mod sender;

pub use briefing::Briefing;
pub use linux::{Address, now};
pub use message::{Bytes, Digest, Fields, Message, Note, Packer, Printf, ProcessKey, SLOTS, Token, pointer_list};
pub use receiver::{Receiver, RingId};
pub use segment::{Channel, Settings};
pub use sender::Sender;
