//! Answers with the data for a plot of values by their index, and for a histogram.

use super::Shown;
use super::contents::Marks;
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use anyhow::ensure;
use serde::Deserialize;
use serde_json::json;

const MAX_POINTS: u64 = 8192;

#[derive(Deserialize)]
struct Plotted {
    from: u64,
    to: u64,
    points: u64,
}

/// Each point stands for `step` elements, and has their least and greatest value, so that no spike is lost.
pub fn plot(viewer: &Viewer, request: &Request) -> Answer {
    let (array, shown): (_, Shown) = (super::array(viewer, request)?, request.parameters()?);
    let (Plotted { from, to, points }, channels) = (request.parameters()?, shown.channels(&array)?);
    let (count, width) = (to.min(array.count).saturating_sub(from), array.element.channels.len());
    let step = count.div_ceil(points.clamp(1, MAX_POINTS)).max(1);
    let points = count.div_ceil(step) as usize;
    let (mut series, mut marks) = (vec![vec![None; points]; channels.len()], vec![Marks::empty(); points]);
    for run in array.runs(shown.pane, from..to, &request.cancellation) {
        let run = run?;
        for (element, start) in (run.first - from..).zip((0..run.values.len()).step_by(width)) {
            let point = (element / step) as usize;
            for (series, at) in series.iter_mut().zip(channels.iter().map(|channel| start + channel)) {
                marks[point] |= run.marks[at];
                if run.is_ordinary(at) {
                    let [least, greatest]: &mut [f64; 2] = series[point].get_or_insert([run.values[at]; 2]);
                    (*least, *greatest) = (least.min(run.values[at]), greatest.max(run.values[at]));
                }
            }
        }
    }
    json(json!({"from": from, "step": step, "series": series, "marks": Vec::from_iter(marks.iter().map(Marks::bits))}))
}

#[derive(Deserialize)]
struct Bins {
    low: f64,
    high: f64,
    bins: u64,
}

/// Counts the values from `low` to `high`, both included, in bins of equal width.
pub fn histogram(viewer: &Viewer, request: &Request) -> Answer {
    let (array, shown): (_, Shown) = (super::array(viewer, request)?, request.parameters()?);
    let (Bins { low, high, bins }, channels) = (request.parameters()?, shown.channels(&array)?);
    ensure!(low <= high && (1..=MAX_POINTS).contains(&bins), "a histogram needs a range, and 1 to {MAX_POINTS} bins");
    let (mut series, mut outside) = (vec![vec![0u64; bins as usize]; channels.len()], 0u64);
    // Halves keep the distance between the largest doubles finite.
    let bin = |value: f64| (((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) * bins as f64) as u64).min(bins - 1);
    for run in array.runs(shown.pane, 0..array.count, &request.cancellation) {
        let run = run?;
        for (counts, first) in series.iter_mut().zip(&channels) {
            for at in (*first..run.values.len()).step_by(array.element.channels.len()).filter(|at| run.is_ordinary(*at))
            {
                match run.values[at] {
                    value if (low..=high).contains(&value) => counts[bin(value) as usize] += 1,
                    _ => outside += 1,
                }
            }
        }
    }
    json(json!({"series": series, "outside": outside}))
}
