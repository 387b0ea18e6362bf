//! Answers with the exact values in a rectangle of a table.

use super::contents::Marks;
use super::values::{Pane, exact_difference};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use anyhow::ensure;
use serde::{Deserialize, Serialize};

const MAX_CELLS: u64 = 20_000;

/// A row has a column for each channel of each of its `across` elements.
#[derive(Deserialize)]
struct Rectangle {
    across: u64,
    row: u64,
    rows: u64,
    column: u64,
    columns: u64,
}

/// For the left, the right and their difference: the text, unless the trace lacks the value, and the marks.
#[derive(Serialize)]
struct Cell([Option<String>; 3], [u8; 3]);

pub fn cells(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Rectangle { across, row, rows, column, columns }) =
        (super::array(viewer, request)?, request.parameters()?);
    ensure!(rows.saturating_mul(columns.max(1)) <= MAX_CELLS, "at most {MAX_CELLS} cells are sent at a time");
    let (element, width) = (&array.element, array.element.channels.len() as u64);
    let mut table = Vec::new();
    for start in (row..row.saturating_add(rows)).map(|row| row.saturating_mul(across)) {
        let within = |at: u64| start.saturating_add(at.min(across)).min(array.count);
        let elements = within(column / width)..within(column.saturating_add(columns).div_ceil(width));
        let (left, right) = (array.run(Pane::Left, elements.clone())?, array.run(Pane::Right, elements)?);
        let difference = left.difference(&right, element, array.bound);
        let cell = |at: usize| {
            let (channel, start) = (&element.channels[at % width as usize], at / width as usize * element.size());
            let (old, new) = (&left.bytes[start..], &right.bytes[start..]);
            let marks = [&left, &right, &difference].map(|run| run.marks[at]);
            let change = if marks[2].contains(Marks::DIFFERS) {
                exact_difference(channel, old, new)
            } else {
                Default::default()
            };
            let numbers = [channel.number(old), channel.number(new), change];
            let text = |side: usize| (!marks[side].contains(Marks::MISSING)).then(|| numbers[side].to_string());
            Cell(std::array::from_fn(text), marks.map(|marks| marks.bits()))
        };
        table.push(Vec::from_iter(((column % width) as usize..left.values.len()).take(columns as usize).map(cell)));
    }
    json(table)
}
