//! Finds how far each recorded value may be off, and writes that as data for the program to apply.

use super::{Error, Translator};
use clreplay_compare::{Allowance, Array, Measured, Rerun, Tolerance, measure};
use clreplay_format::{Blob, CallIndex};
use clreplay_replay::{Note, RerunTarget, interruption};
use std::ops::Range;
use std::sync::atomic::Ordering;

/// Some recorded bytes that are to be checked.
pub(super) struct RecordedValues<'a> {
    pub array: Array,
    pub data: &'a Blob,
    /// Where they are in `data`.
    pub range: Range<u64>,
    /// Where `data` begins in what a rerun reads back.
    pub start_in_rerun: u64,
    /// How a rerun gives them, or why none can.
    pub target: Result<RerunTarget, &'static str>,
    pub tolerance: Tolerance,
}

impl Translator<'_> {
    /// The allowance, measured if there is a device.
    pub(super) fn allowance(&mut self, call: CallIndex, values: RecordedValues) -> Result<Allowance, Error> {
        let RecordedValues { array, data, range, start_in_rerun, target, tolerance } = &values;
        if tolerance.exact {
            return Ok(Allowance::default());
        }
        let expected = self.trace.read_part(data, range.clone())?;
        let measured = match (&mut self.noise_runner, target) {
            _ if tolerance.decides(&array.buffer_type) => Ok(Allowance::default()),
            _ if !array.buffer_type.is_computed() => Err("no kernel wrote the values".into()),
            (None, _) => Err("no device was available".into()),
            (_, Err(why)) => Err((*why).into()),
            (Some(noise_runner), Ok(target)) => {
                // A rerun of a read gives all that was read.
                let [start, end] = [range.start, range.end].map(|at| (start_in_rerun + at) as usize);
                let part = matches!(target, RerunTarget::ReadBack { .. }).then_some(start..end);
                let own =
                    |all: Vec<u8>| part.clone().map(|part| all.get(part).unwrap_or_default().into()).unwrap_or(all);
                let mut reruns = |variation| {
                    let Rerun { arrays, basis } = noise_runner.run(self.trace, target, variation)?;
                    Ok(Rerun { arrays: arrays.into_iter().map(own).collect(), basis })
                };
                measure(Measured::Arrays(std::slice::from_ref(array)), &mut reruns).map(|mut all| all.remove(0))
            }
        };
        if interruption().load(Ordering::Relaxed) {
            return Err(Error::Write(std::io::ErrorKind::Interrupted.into()));
        }
        let allowance = measured.unwrap_or_else(|why: String| Allowance::estimated(array, &expected, why));
        let allows_any = allowance.errors.iter().any(|byte| *byte != 0) || !allowance.sets.is_empty();
        let reason = allowance.basis.note(None).filter(|_| allows_any);
        self.inferred.extend(reason.map(|reason| (Note::new(call, reason), allowance.largest(array))));
        Ok(allowance.with_overrides(array, &expected, tolerance))
    }
}

/// An allowance's sets as support.h describes them, if it has any.
pub(super) fn encoded_sets(allowance: &Allowance) -> Option<Vec<u8>> {
    let mut sets = Vec::new();
    for (width, starts) in allowance.sets.iter().map(|set| set.elements()) {
        let starts: Vec<_> = starts.collect();
        sets.extend([width, starts.len()].into_iter().chain(starts).flat_map(|it| (it as u64).to_le_bytes()));
    }
    (!sets.is_empty()).then(|| [sets, vec![0; 8]].concat())
}

/// The notes, in which each reason ends with the largest error that was allowed for it.
pub(super) fn with_largest_errors(inferred: Vec<(Note, f64)>) -> Vec<Note> {
    let mut largest = rustc_hash::FxHashMap::<String, f64>::default();
    for (note, error) in &inferred {
        largest.entry(note.reason.clone()).and_modify(|max| *max = max.max(*error)).or_insert(*error);
    }
    let noted = |(note, _): (Note, f64)| Note {
        reason: format!("{}; the largest error allowed is {:.2e}", note.reason, largest[&note.reason]),
        ..note
    };
    let mut notes: Vec<_> = inferred.into_iter().map(noted).collect();
    notes.dedup();
    notes
}
