//! Finds the next value that has a mark, and the next command that changed an object.

use super::array::{Array, Place};
use super::contents::Marks;
use super::values::Pane;
use crate::index::Roles;
use crate::request::{Answer, Cancellation, Request, json};
use crate::viewer::Viewer;
use clreplay_format::CallIndex;
use serde::Deserialize;
use std::ops::Range;

/// The first of some values that has any of these marks. Values are numbered through all the channels.
fn next_marked(
    array: &Array,
    pane: Pane,
    marks: Marks,
    values: Range<u64>,
    stop: &Cancellation,
) -> anyhow::Result<Option<u64>> {
    let width = array.element.channels.len() as u64;
    for run in array.runs(pane, values.start / width..values.end.div_ceil(width), stop) {
        let run = run?;
        let is_wanted = |(number, found): &(u64, &Marks)| found.intersects(marks) && values.contains(number);
        if let Some((number, _)) = (run.first * width..).zip(&run.marks).find(is_wanted) {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

#[derive(Deserialize)]
struct Wanted {
    pane: Pane,
    marks: u8,
    from: u64,
}

/// At the end, the search goes on from the start.
pub fn find(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Wanted { pane, marks, from }) = (super::array(viewer, request)?, request.parameters()?);
    let search = |values| next_marked(&array, pane, Marks::from_bits_retain(marks), values, &request.cancellation);
    json(match search(from..u64::MAX)? {
        None => search(0..from)?,
        found => found,
    })
}

#[derive(Deserialize)]
struct Direction {
    back: bool,
}

/// Answers with the number of a call that changed these bytes, or of which the trace cannot tell.
pub fn step(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Direction { back }) = (super::array(viewer, request)?, request.parameters()?);
    let (place, stop): (Place, _) = (request.parameters()?, &request.cancellation);
    let mut at = array.call.index;
    loop {
        let index = viewer.index.covering(if back { at } else { CallIndex(u64::MAX) }, stop)?;
        let mut writers = index.uses(array.memory.access.owner, Roles::MAY_CHANGE);
        let next = if back { writers.rfind(|call| *call < at) } else { writers.find(|call| *call > at) };
        drop(writers);
        drop(index);
        let Some(next) = next.filter(|next| next.0 < viewer.calls()) else { return json(()) };
        // The command may have written other bytes of the owner, or the same values.
        let there = Array::open(viewer, &Place { at: Some(next.0), job: None, ..place.clone() }, stop)?;
        if may_have_changed(&there, stop)? {
            return json(next);
        }
        at = next;
    }
}

fn may_have_changed(array: &Array, stop: &Cancellation) -> anyhow::Result<bool> {
    for part in array.parts(0..array.count) {
        stop.check()?;
        let size = array.element.size() as u64;
        let [before, after] = array.sides.each_ref().map(|side| side.read(part.start * size..part.end * size));
        let (before, after) = (before?, after?);
        let is_lacking = |marks: &Marks| *marks == Marks::MISSING;
        let was_unwritten = |at: usize| before.marks.get(at).is_some_and(|it| it.contains(Marks::NEVER_WRITTEN));
        let is_written = |at: usize| after.marks.get(at).is_none_or(Marks::is_empty);
        let is_first_write = || (0..before.marks.len()).any(|at| was_unwritten(at) && is_written(at));
        if before.bytes != after.bytes || before.marks.iter().chain(&after.marks).any(is_lacking) || is_first_write() {
            return Ok(true);
        }
    }
    Ok(false)
}
