//! Prints the values of `clreplay debug --values`.

use crate::finding::shown;
use crate::output::counted;
use crate::verdict;
use clreplay_inspect::debug::{StatementValue, Values};
use std::io::{self, Write};

/// Longer statements are cut, so that the values stay in one column.
const TEXT_WIDTH: usize = 56;

pub fn write(out: &mut impl Write, Values { work_item: [x, y, z], steps, notes, .. }: &Values) -> io::Result<()> {
    writeln!(out, "work-item ({x},{y},{z}): {}", counted(steps.len() as u64, "value"))?;
    let width = steps.iter().map(|step| step.text.chars().count()).max().unwrap_or(0).min(TEXT_WIDTH);
    let first_difference = steps.iter().position(|step| step.differs);
    let mut file = None;
    for (at, step @ StatementValue { line, name, value, reference, .. }) in steps.iter().enumerate() {
        if file.replace(&step.file) != Some(&step.file) {
            writeln!(out, "{}", shown(&step.file))?;
        }
        let text = match step.text.chars().count() > width {
            true => step.text.chars().take(width - 1).chain(['…']).collect(),
            false => step.text.clone(),
        };
        let value = if *name == step.text { value.to_string() } else { format!("{name} = {value}") };
        let reference = reference.iter().filter(|it| it.to_string() != step.value.to_string());
        let reference = String::from_iter(reference.map(|it| format!("   reference: {it}")));
        let mark = if first_difference == Some(at) { "   <- the first that differs by more than rounding" } else { "" };
        writeln!(out, "{line:>6}  {}{mark}", shown(&format!("{text:width$}  {value}{reference}")))?;
    }
    verdict::write_notes(out, "note", notes)
}
