//! Sends an array as a `.npy` or `.png` file, while it is read.

use super::Shown;
use super::array::{Array, ChosenShape};
use super::contents::{Contents, Marks};
use super::picture::Painter;
use super::values::Pane;
use crate::request::{Answer, Cancellation, Reply, Request};
use crate::viewer::Viewer;
use anyhow::ensure;
use clreplay_inspect::extract::NpyWriter;
use clreplay_source::{Scalar, TypeLayout};
use serde::Deserialize;
use std::io::Write;

/// The longest side of a PNG. A row is held in memory.
const MAX_SIDE: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Npy,
    Png,
}

#[derive(Deserialize)]
struct Wanted {
    format: Format,
    /// Only answer whether it can be saved. A browser shows no message for a download that fails.
    #[serde(default)]
    check: bool,
    #[serde(default)]
    is_rerun: bool,
}

pub fn save(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Wanted { format, check, is_rerun }) = (super::array(viewer, request)?, request.parameters()?);
    let (Shown { pane, .. }, chosen): (_, ChosenShape) = (request.parameters()?, request.parameters()?);
    let [left, right] = if is_rerun { ["expected", "replayed"] } else { ["before", "after"] };
    let (side, sides) = match pane {
        Pane::Left => (left, &array.sides[..1]),
        Pane::Right => (right, &array.sides[1..]),
        Pane::Difference => ("difference", &array.sides[..]),
    };
    ensure!(sides.iter().all(Contents::holds_all), "the trace lacks some of these values, so they cannot be saved");
    let name = format!("{}-{side}-call{}", array.name, array.call.index);
    let ([width, height, depth], has_shape) = (chosen.of(&array), array.shape.is_some() || chosen.is_given());
    if let Format::Png = format {
        Painter::new(&array, request)?;
        ensure!(width.max(height) <= MAX_SIDE, "a side of the picture is longer than {MAX_SIDE}; set another width");
    }
    let request = Request { query: request.query.clone(), body: Vec::new(), cancellation: Cancellation::default() };
    Ok(match format {
        _ if check => Reply::Json(().into()),
        Format::Png => Reply::File(name + ".png", Box::new(move |out| write_png(&array, &request, out))),
        Format::Npy => {
            let dimensions = match has_shape && width * height * depth == array.count {
                true => [depth, height].into_iter().skip_while(|length| *length == 1).chain([width]).collect(),
                false => vec![array.count],
            };
            Reply::File(name + ".npy", Box::new(move |out| write_npy(&array, pane, dimensions, out)))
        }
    })
}

/// A side keeps its type and its bytes. Differences are doubles, with the channels as the last dimension.
fn write_npy(array: &Array, pane: Pane, mut dimensions: Vec<u64>, out: &mut dyn Write) -> anyhow::Result<()> {
    let (layout, last) = match pane {
        Pane::Difference => (TypeLayout::vector(Scalar::Double, 1), array.element.channels.len() as u64),
        _ => (array.element.layout.clone(), array.element.repeats),
    };
    dimensions.extend((last > 1).then_some(last));
    let mut writer = NpyWriter::new(&layout, &dimensions, out)?;
    for run in array.runs(pane, 0..array.count, &Cancellation::default()) {
        let run = run?;
        let differences = || Vec::from_iter(run.values.iter().flat_map(|value| value.to_le_bytes()));
        writer.write(&if pane == Pane::Difference { differences() } else { run.bytes.clone() })?;
    }
    Ok(())
}

/// The slice with its range and channels as they are shown, but with no marks other than differences.
fn write_png(array: &Array, request: &Request, mut out: &mut dyn Write) -> anyhow::Result<()> {
    let mut painter = Painter::new(array, request)?;
    painter.levels.hidden = (Marks::all() - Marks::DIFFERS - Marks::WRONG).bits();
    let mut encoder = png::Encoder::new(&mut out, painter.width as u32, painter.height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    let mut rows = writer.stream_writer()?;
    for y in 0..painter.height {
        let row = painter.row(0..painter.width, y..y + 1, 1, &request.cancellation)?;
        rows.write_all(&Vec::from_iter(row.into_iter().flat_map(|[r, g, b, _]| [r, g, b])))?;
    }
    rows.finish()?;
    Ok(writer.finish()?)
}
