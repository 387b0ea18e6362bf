//! What the receiver hands to the recorder.

use crate::message::{CommandTime, HashedBlock, Message};
use crate::set_arg::SmallArgRun;

/// Anything that a sender can send.
#[non_exhaustive]
pub enum Delivery<'a> {
    /// What every capture has.
    Common(Received<'a>),
    /// What only a capture of device times has.
    CommandTime(CommandTime),
}

/// A message, or several of a kind that is common enough to be taken in batches.
pub enum Received<'a> {
    /// A message.
    Message(Message<'a>),
    /// Blocks, of any threads, between which no message came.
    Blocks(&'a [HashedBlock<'a>]),
    /// Calls of one thread, with their returns.
    SetArgs(SmallArgRun<'a>),
}
