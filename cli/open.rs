//! Opens a trace, with a warning of any damage.

use crate::exit::Exit;
use crate::{message, output};
use anyhow::Context;
use clreplay_format::{Damage, Flaw, Text, Trace};
use std::ops::Deref;
use std::path::Path;

/// An open trace. When it is dropped, it warns of damage that was found while it was read.
pub struct Opened {
    trace: Trace,
    name: Text,
    warned: Option<Damage>,
}

/// Opens a trace at once, whatever its size. What is read of it is checked as it is read.
pub fn trace(path: &Path) -> anyhow::Result<Opened> {
    open(path, |_| ())
}

/// Opens a trace and checks all of it, so that its summary and its calls end at the first damage.
pub fn verified(path: &Path) -> anyhow::Result<Opened> {
    open(path, Trace::verify)
}

fn open(path: &Path, prepare: impl FnOnce(&mut Trace)) -> anyhow::Result<Opened> {
    let name = output::path(path);
    let mut trace = Trace::open(path).with_context(|| format!("cannot open {name}"))?;
    prepare(&mut trace);
    let mut opened = Opened { trace, name, warned: None };
    opened.warn();
    Ok(opened)
}

impl Opened {
    /// The status of a command that only shows the trace: damage leaves something to show, but a refusal does not.
    pub fn exit(&self) -> Exit {
        let is_refused = self.damage().is_some_and(|damage| matches!(damage.flaw, Flaw::Limit(_)));
        if is_refused { Exit::TROUBLE } else { Exit::CLEAN }
    }

    fn warn(&mut self) {
        if let Some(damage) = self.trace.damage().filter(|damage| self.warned != Some(*damage)) {
            let rest = if damage.loses_records() { "; only what comes before is read" } else { "" };
            message::warn(format_args!("{}: {damage}{rest}", self.name));
            self.warned = Some(damage);
        }
    }
}

impl Deref for Opened {
    type Target = Trace;

    fn deref(&self) -> &Trace {
        &self.trace
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.warn();
    }
}
