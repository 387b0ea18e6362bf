//! The shared memory between the shim and the recorder.
//!
//! Each thread of the app owns a ring. What it has published there is safe whatever then becomes of it, and what it
//! had not finished is never seen, so a death needs no handling. The recorder merges the rings into one order.
//!
//! A process gets that memory over a socket, which crosses namespaces, or a named pipe. Either tells the recorder who the
//! process is.

pub mod caches;
mod clock;
mod compat;
mod config;
mod message;
mod platform;
mod received;
mod receiver;
mod request;
mod rings;
mod selection;
mod sender;
mod server;
mod set_arg;
mod shared_memory;
mod window;

pub use clock::now;
#[allow(deprecated)]
pub use compat::{Briefing, Note, Settings, Token, pointer_list};
pub use config::ShimConfig;
pub use message::{
    Bytes, CallToken, CommandTime, Digest, Fields, Message, Packer, Printf, ProcessKey, SLOTS, ShimNote,
};
pub use message::{HashedBlock, InitialBytes, ReadPlace, WindowNote, answer_kind, is_pointer_list, words_in};
pub use platform::{Address, Listeners, Peer};
pub use received::{Delivery, Received};
pub use receiver::Receiver;
pub use request::{Client, LossCause, Request};
pub use selection::SharedSelection;
pub use sender::Sender;
pub use server::Server;
pub use set_arg::{SmallArg, SmallArgRun};
pub use shared_memory::{Channel, ChannelSettings, RingId};
pub use window::{KernelEdges, Segment, SharedWindow, WindowEdge};
