//! What a route is given, and what it answers with.

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Request {
    /// All that follows the `?`.
    pub query: String,
    pub body: Vec<u8>,
    pub cancellation: Cancellation,
}

impl Request {
    /// The parameters that `T` names. Others are ignored, so one query can be read as several types.
    pub fn parameters<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_urlencoded::from_str(&self.query).context("the address has a wrong parameter")
    }

    pub fn json<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_slice(&self.body).context("the request is malformed")
    }
}

/// Says that nobody waits for some work any longer.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Long work calls this between its steps.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.is_cancelled(), "cancelled");
        Ok(())
    }
}

pub type WriteFile = Box<dyn FnOnce(&mut dyn Write) -> anyhow::Result<()> + Send>;

pub enum Reply {
    Json(serde_json::Value),
    Bytes(Vec<u8>),
    /// A download, which is sent while it is written. Its name holds nothing from a trace.
    File(String, WriteFile),
}

pub type Answer = anyhow::Result<Reply>;

pub fn json(value: impl serde::Serialize) -> Answer {
    Ok(Reply::Json(serde_json::to_value(value)?))
}
