//! Finds the next value that has a mark.

use super::array::Array;
use super::contents::Marks;
use super::values::Pane;
use crate::request::{Answer, Cancellation, Request, json};
use crate::viewer::Viewer;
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
