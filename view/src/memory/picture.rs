//! Draws a part of an array, at any scale.

use super::Shown;
use super::array::{Array, ChosenShape};
use super::contents::Marks;
use super::values::{Pane, Run};
use crate::request::{Answer, Cancellation, Reply, Request};
use crate::viewer::Viewer;
use anyhow::ensure;
use serde::Deserialize;
use std::ops::Range;

const MAX_PIXELS: u64 = 4 << 20;

pub type Rgba = [u8; 4];

/// `page/style/memory.css` has the same colours. The page has stripes behind the picture, which show where it is not opaque.
const NAN: Rgba = [0xFF, 0x2B, 0xD6, 0xFF];
const INFINITE: Rgba = [0x19, 0xD3, 0xC5, 0xFF];
const WRONG: Rgba = [0xFF, 0x45, 0x55, 0xFF];
const MISSING: Rgba = [0x5B, 0x66, 0x80, 0xFF];
const GREATER: [f64; 3] = [255.0, 176.0, 46.0];
const SMALLER: [f64; 3] = [76.0, 160.0, 255.0];
const STILL_NEW_OPACITY: u8 = 0xB0;

/// How values become colours.
#[derive(Deserialize)]
pub struct Levels {
    /// The values that are black and white.
    low: f64,
    high: f64,
    /// The difference that gets the brightest colour.
    #[serde(default)]
    largest: f64,
    /// The [`Marks`] that are not drawn.
    #[serde(default)]
    pub hidden: u8,
}

/// One slice of an array, with how it is coloured.
pub struct Painter<'a> {
    array: &'a Array,
    pane: Pane,
    channels: Vec<usize>,
    pub levels: Levels,
    pub width: u64,
    pub height: u64,
    /// The slice's first element.
    start: u64,
}

#[derive(Deserialize)]
struct Slice {
    #[serde(default)]
    slice: u64,
}

/// What is drawn for the elements that share a pixel.
#[derive(Clone, Copy, Default)]
struct Pixel {
    /// Of the first element. `None` past the array's end.
    first: Option<([f64; 3], Marks)>,
    /// Of all of them, so that one odd value shows however small the picture is.
    marks: Marks,
    largest_difference: f64,
}

impl<'a> Painter<'a> {
    pub fn new(array: &'a Array, request: &Request) -> anyhow::Result<Self> {
        let (shown, Slice { slice }): (Shown, _) = (request.parameters()?, request.parameters()?);
        let [width, height, depth] = request.parameters::<ChosenShape>()?.of(array);
        ensure!(slice < depth, "there is no slice {slice}: there are {depth}, numbered from 0");
        let (channels, levels, start) = (shown.channels(array)?, request.parameters()?, slice * width * height);
        Ok(Self { array, pane: shown.pane, channels, levels, width, height, start })
    }

    /// One row of pixels. Each stands for `step` of the columns `xs`, in all of the rows `ys`.
    pub fn row(&self, xs: Range<u64>, ys: Range<u64>, step: u64, stop: &Cancellation) -> anyhow::Result<Vec<Rgba>> {
        let mut pixels = vec![Pixel::default(); (xs.end - xs.start).div_ceil(step) as usize];
        // Whole rows follow one another, and are quicker to read together.
        let together = if xs.end - xs.start == self.width { ys.end - ys.start } else { 1 };
        for y in ys.step_by(together as usize) {
            let row = self.start + y * self.width;
            for run in self.array.runs(self.pane, row + xs.start..row + (together - 1) * self.width + xs.end, stop) {
                self.add(&run?, xs.start, step, &mut pixels);
            }
        }
        Ok(pixels.iter().map(|pixel| self.colour(pixel)).collect())
    }

    fn add(&self, run: &Run, first_x: u64, step: u64, pixels: &mut [Pixel]) {
        let (size, mut done) = (self.array.element.channels.len(), 0);
        while done < run.values.len() {
            let x = (run.first + (done / size) as u64) % self.width;
            let sharing = (step - (x - first_x) % step).min(self.width - x) as usize;
            let (pixel, end) =
                (&mut pixels[((x - first_x) / step) as usize], run.values.len().min(done + sharing * size));
            pixel.first.get_or_insert_with(|| self.sample(run, done));
            for at in self.channels.iter().flat_map(|channel| (done + channel..end).step_by(size)) {
                pixel.marks |= run.marks[at];
                if run.marks[at].contains(Marks::DIFFERS) && run.values[at].abs() > pixel.largest_difference.abs() {
                    pixel.largest_difference = run.values[at];
                }
            }
            done = end;
        }
    }

    /// An element's red, green and blue from 0 to 1, and the marks that all its shown channels have.
    fn sample(&self, run: &Run, start: usize) -> ([f64; 3], Marks) {
        let (values, Levels { low, high, .. }) =
            (if run.base.is_empty() { &run.values } else { &run.base }, &self.levels);
        let level = |channel: &usize| {
            // The channels of a packed pixel differ in their ranges. The page gives that of the first.
            let own = |channel: usize| self.array.element.channels[channel].own_range().map_or(1.0, |(_, white)| white);
            let value = values[start + channel] * own(self.channels[0]) / own(*channel);
            ((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0)).clamp(0.0, 1.0)
        };
        let colour = match &self.channels[..] {
            [grey] => [level(grey); 3],
            several => std::array::from_fn(|at| several.get(at).map_or(0.0, level)),
        };
        (colour, self.channels.iter().fold(Marks::all(), |all, channel| all & run.marks[start + channel]))
    }

    fn colour(&self, pixel: &Pixel) -> Rgba {
        let Some((levels, of_first)) = pixel.first else { return [0; 4] };
        let shown = !Marks::from_bits_retain(self.levels.hidden);
        let (any, of_first) = (pixel.marks & shown, of_first & shown);
        let opaque = |[r, g, b]: [f64; 3], opacity: u8| [r.round() as u8, g.round() as u8, b.round() as u8, opacity];
        let special = [(Marks::WRONG, WRONG), (Marks::NAN, NAN), (Marks::INFINITE, INFINITE)];
        if let Some((_, colour)) = special.iter().find(|(mark, _)| any.contains(*mark)) {
            *colour
        } else if any.contains(Marks::DIFFERS) {
            // The least difference is still brighter than any equal value.
            let share = (pixel.largest_difference.abs() / self.levels.largest).min(1.0);
            let full = if pixel.largest_difference < 0.0 { SMALLER } else { GREATER };
            opaque(full.map(|full| full * (0.5 + 0.5 * share)), 0xFF)
        } else if any.contains(Marks::NEVER_WRITTEN) {
            [0; 4]
        } else if any.contains(Marks::MISSING) {
            MISSING
        } else if self.pane == Pane::Difference {
            opaque([16.0 + 44.0 * levels[1].max(0.0); 3], 0xFF)
        } else {
            let opacity = if of_first.contains(Marks::STILL_NEW) { STILL_NEW_OPACITY } else { 0xFF };
            opaque(levels.map(|level| level * 255.0), opacity)
        }
    }
}

/// A rectangle of a slice. `columns` and `rows` count pixels, each of which is a square of `step` elements a side.
#[derive(Deserialize)]
struct Rectangle {
    x: u64,
    y: u64,
    columns: u64,
    rows: u64,
    step: u64,
}

/// Answers with four bytes for each pixel.
pub fn picture(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Rectangle { x, y, columns, rows, step }) = (super::array(viewer, request)?, request.parameters()?);
    let painter = Painter::new(&array, request)?;
    let fits = |start: u64, pixels: u64, size: u64| step > 0 && start < size && pixels <= (size - start).div_ceil(step);
    ensure!(fits(x, columns, painter.width) && fits(y, rows, painter.height), "that is outside the picture");
    ensure!(
        columns > 0 && columns.saturating_mul(rows) <= MAX_PIXELS,
        "at most {MAX_PIXELS} pixels are sent at a time"
    );
    let (xs, mut bytes) = (x..painter.width.min(x.saturating_add(columns.saturating_mul(step))), Vec::new());
    for top in (0..rows).map(|row| y + row * step) {
        let ys = top..painter.height.min(top.saturating_add(step));
        bytes.extend(painter.row(xs.clone(), ys, step, &request.cancellation)?.as_flattened());
    }
    Ok(Reply::Bytes(bytes))
}
