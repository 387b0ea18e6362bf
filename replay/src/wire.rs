//! The framing between a worker and its parent: a line of JSON, then any raw bytes that it announces.

use crate::job::{Event, Message};
use clreplay_compare::{Basis, Rerun, Unmeasured};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, Read, Write};

/// A worker runs a stranger's code, so its parent does not take a line of any length.
const LONGEST_LINE: u64 = 256 << 20;

pub(crate) fn send(mut to: impl Write, line: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let mut line = serde_json::to_vec(line)?;
    line.push(b'\n');
    to.write_all(&line)?;
    to.write_all(bytes)
}

pub(crate) fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

pub(crate) fn receive_bytes(from: &mut impl BufRead, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(len).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(crate) fn send_event(to: impl Write, mut event: Event) -> io::Result<()> {
    let bytes = if let Event::Memory(seen) = &mut event { std::mem::take(&mut seen.bytes) } else { Vec::new() };
    send(to, &Message::Event(event, bytes.len() as u64), &bytes)
}

pub(crate) fn receive_message(from: &mut impl BufRead) -> io::Result<Message> {
    let mut message = receive(from)?;
    if let Message::Event(Event::Memory(seen), len) = &mut message {
        seen.bytes = receive_bytes(from, *len)?;
    }
    Ok(message)
}

pub(crate) fn send_rerun(mut to: impl Write, rerun: &Result<Rerun, Unmeasured>) -> io::Result<()> {
    send(&mut to, &rerun.as_ref().map(|it| (&it.basis, it.arrays.iter().map(Vec::len).collect::<Vec<_>>())), &[])?;
    rerun.iter().flat_map(|rerun| &rerun.arrays).try_for_each(|bytes| to.write_all(bytes))
}

pub(crate) fn receive_rerun(from: &mut impl BufRead) -> io::Result<Result<Rerun, Unmeasured>> {
    let (basis, lens): (Basis, Vec<u64>) = match receive(from)? {
        Ok(announced) => announced,
        Err(unmeasured) => return Ok(Err(unmeasured)),
    };
    let arrays = lens.into_iter().map(|len| receive_bytes(from, len)).collect::<io::Result<_>>()?;
    Ok(Ok(Rerun { arrays, basis }))
}
