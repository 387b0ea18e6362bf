//! Looks at memory that a launch should not touch, so that a wild write is blamed on the launch that made it.

use super::backlog::Command;
use super::watch;
use crate::contents::Contents;
use crate::memory::{Exposure, Extent};
use crate::objects::state;
use crate::read::Reader;
use clreplay_format::Moment;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

const MOST_OBJECTS: usize = 16;
const MOST_BYTES: u64 = 4 << 20;

/// Objects with what they held before a launch. The app's release of one waits until this is dropped.
#[derive(Default)]
pub struct Bystanders(Vec<(Extent, Option<Arc<Contents>>)>);

/// Notes that a command used, or a call made, these extents.
pub fn note_use<'a>(extents: impl IntoIterator<Item = &'a Extent>) {
    let recent = &mut state().recent;
    for used in extents.into_iter().map(|extent| Arc::downgrade(&extent.owner)) {
        recent.retain(|owner| !owner.ptr_eq(&used) && owner.strong_count() > 0);
        recent.push_front(used);
    }
    recent.truncate(4 * MOST_OBJECTS);
}

/// The objects used last, within the budget, that are not the command's and that only a kernel can change.
fn choose(command: &Command) -> Vec<Extent> {
    let (state, mut room) = (state(), MOST_BYTES);
    let live = state.recent.iter().filter_map(|owner| owner.upgrade()).filter(|owner| state.holds(owner));
    let idle = live.filter(|owner| {
        owner.context == command.queue.context && owner.exposure == Exposure::None && !owner.is_exposed()
    });
    let others = idle.map(Extent::whole).filter(|extent| !command.watched.iter().any(|(own, _)| own.overlaps(extent)));
    let affordable = others.filter(|extent| room.checked_sub(extent.len()).inspect(|left| room = *left).is_some());
    affordable.take(MOST_OBJECTS).inspect(|extent| _ = extent.owner.onlookers.fetch_add(1, SeqCst)).collect()
}

impl Bystanders {
    pub fn before(command: &Command, reader: &Reader) -> Self {
        let mut chosen = Self(choose(command).into_iter().map(|extent| (extent, None)).collect());
        let read = watch::current(reader, &chosen.extents());
        chosen.0.iter_mut().zip(read).for_each(|((_, before), read)| *before = read.ok());
        chosen
    }

    fn extents(&self) -> Vec<&Extent> {
        self.0.iter().map(|(extent, _)| extent).collect()
    }

    /// Records those that the launch changed, if `undisturbed` says afterwards that nothing else could have.
    pub fn after(self, command: &Command, reader: &Reader, era: u64, undisturbed: impl Fn() -> bool) {
        let read = reader.read_all(&self.extents());
        for ((extent, before), after) in self.0.iter().zip(read).filter(|_| undisturbed()) {
            if let (Some(before), Ok(after)) = (before, after) {
                if **before != after {
                    watch::snapshot(&command.name, extent, Moment::After, &after);
                }
                extent.remember(Arc::new(after), era);
            }
        }
    }
}

impl Drop for Bystanders {
    fn drop(&mut self) {
        self.0.iter().for_each(|(extent, _)| _ = extent.owner.onlookers.fetch_sub(1, SeqCst));
    }
}
