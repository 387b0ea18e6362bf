//! Opens a trace, with a warning of any damage.

use crate::exit::Exit;
use crate::{message, output};
use anyhow::Context;
use clreplay_format::{Damage, Flaw, Text, Trace};
use std::ops::Deref;
use std::path::Path;

/// An open trace. When it is dropped, it warns of damage that was found while it was read.
pub struct OpenTrace {
    trace: Trace,
    name: Text,
    warned: Option<Damage>,
}

/// Opens a trace at once, whatever its size. What is read of it is checked as it is read.
pub fn trace(path: &Path) -> anyhow::Result<OpenTrace> {
    open(path, |_| ())
}

/// Opens a trace and checks all of it, so that its summary and its calls end at the first damage.
pub fn verified(path: &Path) -> anyhow::Result<OpenTrace> {
    open(path, Trace::verify)
}

/// Opens a trace with no warning, for a command that shows damage in its own way.
pub fn unwatched(path: &Path) -> anyhow::Result<Trace> {
    Trace::open(path).with_context(|| format!("cannot open {}", output::path(path)))
}

fn open(path: &Path, prepare: impl FnOnce(&mut Trace)) -> anyhow::Result<OpenTrace> {
    let (mut trace, name) = (unwatched(path)?, output::path(path));
    prepare(&mut trace);
    let mut opened = OpenTrace { trace, name, warned: None };
    opened.warn();
    Ok(opened)
}

impl OpenTrace {
    /// The status of a command that only shows the trace: a damaged trace still succeeds, but one over a limit fails.
    pub fn exit(&self) -> Exit {
        let is_over_limit = self.damage().is_some_and(|damage| matches!(damage.flaw, Flaw::Limit(_)));
        if is_over_limit { Exit::TROUBLE } else { Exit::CLEAN }
    }

    fn warn(&mut self) {
        if let Some(damage) = self.trace.damage().filter(|damage| self.warned != Some(*damage)) {
            let rest = if damage.loses_records() { "; only the calls before that are read" } else { "" };
            message::warn(format_args!("{}: {damage}{rest}", self.name));
            self.warned = Some(damage);
        }
    }
}

impl Deref for OpenTrace {
    type Target = Trace;

    fn deref(&self) -> &Trace {
        &self.trace
    }
}

impl Drop for OpenTrace {
    fn drop(&mut self) {
        self.warn();
    }
}
