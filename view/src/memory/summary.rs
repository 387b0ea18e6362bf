//! Answers with the range of an array's values, and with how many have each mark.

use super::Shown;
use super::array::Place;
use super::contents::Marks;
use super::statistics::{Extent, Summary};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use serde_json::json;

/// The range is that of the shown channels. The marks are counted in all.
pub fn summary(viewer: &Viewer, request: &Request) -> Answer {
    let (array, shown): (_, Shown) = (super::array(viewer, request)?, request.parameters()?);
    let key = (request.parameters::<Place>()?, shown.pane);
    let summary = viewer.memory.summaries.get(key, || Summary::new(&array, shown.pane, &request.cancellation))?;
    let channels = shown.channels(&array)?;
    let [written, garbage] =
        [0, 1].map(|kind| channels.iter().map(|at| summary.channels[*at][kind]).fold(Extent::EMPTY, Extent::joined));
    let Extent { min, max, sum, count } = written.joined(garbage);
    let counts = Marks::all().iter().map(|mark| (mark.bits().to_string(), summary.count(mark).into()));
    json(json!({
        "range": (count > 0).then_some([min, max]),
        "scale": (written.count > 0).then_some([written.min, written.max]),
        "mean": (count > 0).then(|| sum / count as f64),
        "counts": serde_json::Map::from_iter(counts),
    }))
}
