//! Answers about the values of one object at one call.
//!
//! An object may be larger than this machine's memory. So every answer is made from short runs of its values, and is no
//! larger than what a screen shows.

mod array;
mod caches;
mod contents;
mod describe;
mod element;
mod open;
mod picture;
mod plot;
mod save;
mod search;
mod statistics;
mod steps;
mod summary;
mod table;
mod values;

pub use caches::Caches;
pub use describe::describe;
pub use picture::picture;
pub use plot::{histogram, plot};
pub use save::save;
pub use search::find;
pub use steps::step;
pub use summary::summary;
pub use table::cells;

use crate::request::Request;
use crate::viewer::Viewer;
use array::{Array, Place};
use serde::Deserialize;
use std::sync::Arc;
use values::Pane;

/// The array that a request names.
fn array(viewer: &Viewer, request: &Request) -> anyhow::Result<Arc<Array>> {
    let place: Place = request.parameters()?;
    viewer.memory.arrays.get(place.clone(), || Array::open(viewer, &place, &request.cancellation))
}

/// The most channels that are shown together.
const MAX_SHOWN: usize = 4;

/// Which of an array's values a request means.
#[derive(Deserialize)]
struct Shown {
    pane: Pane,
    /// Channels by number, with commas between them. By default, those that make a colour.
    channel: Option<String>,
}

impl Shown {
    fn channels(&self, array: &Array) -> anyhow::Result<Vec<usize>> {
        let Some(list) = &self.channel else { return Ok(array.element.colour.clone()) };
        let count = array.element.channels.len();
        let channel = |text: &str| text.parse().ok().filter(|number| *number < count);
        let channels: Option<_> = list.split(',').take(MAX_SHOWN).map(channel).collect();
        channels.ok_or_else(|| anyhow::anyhow!("there is no channel {list}: an element has {count}, numbered from 0"))
    }
}
