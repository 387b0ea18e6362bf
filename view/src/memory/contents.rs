//! Reads parts of an object as it was at one moment, with what is known of each byte.

use clreplay_format::{Access, Call, CallIndex, Damage, Fact, Moment, ObjectId, Ranges, Snapshot, State, Trace};
use clreplay_inspect::extract::{CallState, Error, Side};
use clreplay_model::{KnownBytes, SeekIndex};
use std::ops::Range;
use std::sync::Arc;

bitflags::bitflags! {
    /// What is special about a byte or a value. `page/memory/marks.js` has the same bits.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Marks: u8 {
        /// The trace does not hold it.
        const MISSING = 1;
        /// No command could have written it.
        const NEVER_WRITTEN = 2;
        /// Only launches could have written it, and it is still what the memory held when it was new.
        const STILL_NEW = 4;
        const NAN = 8;
        const INFINITE = 16;
        /// Its bits differ between the two sides.
        const DIFFERS = 32;
        /// It differs by more than a finding allows.
        const WRONG = 64;
    }
}

/// The bytes of an owner that may hold no defined value, as [`clreplay_format::Memory`] has them.
#[derive(Default)]
struct Unwritten {
    untouched: Ranges,
    unconfirmed: Ranges,
}

impl Unwritten {
    fn of(state: &State, owner: ObjectId) -> Self {
        let masks = state.memory(owner).map(|it| (it.untouched.clone(), it.unconfirmed.clone()));
        let (untouched, unconfirmed) = masks.unwrap_or_default();
        Self { untouched, unconfirmed }
    }

    /// As a command finds them. In a trimmed trace, the command itself brings them.
    fn before(call: &Call, state: &State, owner: ObjectId) -> Self {
        let mut found = Self::of(state, owner);
        for given in call.snapshots().filter(|it| it.object == owner && it.moment == Moment::Given) {
            found.untouched.remove(given.range());
            found.unconfirmed.remove(given.range());
        }
        Self::stated(call, owner).unwrap_or(found)
    }

    fn stated(call: &Call, owner: ObjectId) -> Option<Self> {
        call.facts().find_map(|fact| match fact {
            Fact::Unwritten(masks) if masks.object == owner => Some(Self {
                untouched: masks.untouched.iter().cloned().collect(),
                unconfirmed: masks.unconfirmed.iter().cloned().collect(),
            }),
            _ => None,
        })
    }
}

/// A single byte is often written with the value that it had. So bytes count as still new only in words of this size.
const WORD: u64 = 4;

/// A snapshot, with those of its bytes that nothing had written yet.
type NewBytes = (Snapshot, Ranges);

pub struct Contents {
    trace: Arc<Trace>,
    access: Access,
    known: KnownBytes,
    unwritten: Unwritten,
    new_bytes: Vec<NewBytes>,
    /// Why the trace holds nothing at this moment.
    pub absence: Option<String>,
}

/// Some bytes. `marks` has one for each, or none at all if no byte has any.
pub struct Bytes {
    pub bytes: Vec<u8>,
    pub marks: Vec<Marks>,
}

impl Contents {
    /// `finding_new` are the calls whose inputs show some of the owner's bytes as they were new.
    pub fn new(
        trace: &Arc<Trace>,
        at_call: &CallState,
        side: Side,
        access: Access,
        finding_new: &[CallIndex],
    ) -> Result<Self, Damage> {
        let CallState { call, state, .. } = at_call;
        let (known, mut unwritten, absence) = match (at_call.known_bytes(side), side) {
            (Ok(known), Side::Before) => (known.clone(), Unwritten::before(call, state, access.owner), None),
            (Ok(known), Side::After) => {
                let mut after = state.clone();
                after.apply(call);
                (known.clone(), Unwritten::of(&after, access.owner), None)
            }
            (Err(error), _) => {
                let why =
                    if matches!(error, Error::Unfinished(_)) { "did not complete" } else { "has lost its results" };
                let why = format!("Call {} {why}, so there is no memory after it.", call.index);
                (KnownBytes::default(), Unwritten::default(), Some(why))
            }
        };
        // A window or a trimmed trace makes an object anew, and tells what the app had written only at its first use.
        if trace.selection().first_launch.is_some() || !trace.summary().origin.derivation.is_empty() {
            let held = known.slices(access.owner, access.layout.span());
            unwritten.untouched = held.flat_map(|slice| unwritten.untouched.within(slice.range)).collect();
        }
        let mut new_bytes = Vec::new();
        for &first_use in finding_new.iter().filter(|_| !unwritten.unconfirmed.is_empty()) {
            new_bytes.append(&mut new_at(trace, first_use, access.owner)?);
        }
        Ok(Self { trace: trace.clone(), access, known, unwritten, new_bytes, absence })
    }

    /// The bytes that the trace does not hold.
    fn missing(&self) -> Ranges {
        let mut missing = Ranges::from(self.access.layout.span());
        self.known.slices(self.access.owner, self.access.layout.span()).for_each(|slice| missing.remove(slice.range));
        missing
    }

    pub fn holds_all(&self) -> bool {
        self.access.layout.pack(&self.missing()).is_empty()
    }

    /// Whether the trace lacks bytes that a command may have written.
    pub fn lacks_written(&self) -> bool {
        let mut missing = self.missing();
        self.unwritten.untouched.iter().for_each(|range| missing.remove(range));
        !self.access.layout.pack(&missing).is_empty()
    }

    /// `range` counts along the packed rows.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes, Damage> {
        let (layout, len) = (self.access.layout, (range.end - range.start) as usize);
        let row_size = layout.rows().next().map_or(1, |row| row.end - row.start);
        let (mut bytes, mut marks, mut done) = (vec![0; len], vec![Marks::MISSING; len], 0);
        while done < len {
            let at = range.start + done as u64;
            let part = done..len.min(done.saturating_add((row_size - at % row_size) as usize));
            done = part.end;
            self.read_row(layout.locate(at), &mut bytes[part.clone()], &mut marks[part])?;
        }
        if marks.iter().fold(0, |all, it| all | it.bits()) == 0 {
            marks.clear();
        }
        Ok(Bytes { bytes, marks })
    }

    fn read_row(&self, start: u64, bytes: &mut [u8], marks: &mut [Marks]) -> Result<(), Damage> {
        let row = start..start + bytes.len() as u64;
        let inside = |range: &Range<u64>| (range.start - start) as usize..(range.end - start) as usize;
        for slice in self.known.slices(self.access.owner, row.clone()) {
            slice.read_into(&self.trace, slice.range.start, &mut bytes[inside(&slice.range)])?;
            marks[inside(&slice.range)].fill(Marks::empty());
        }
        for range in self.still_new(row.clone())? {
            marks[inside(&range)].iter_mut().filter(|mark| mark.is_empty()).for_each(|mark| *mark = Marks::STILL_NEW);
        }
        for untouched in self.unwritten.untouched.within(row) {
            // A kernel that runs past the end of a sub-buffer writes bytes that no command names.
            let compared =
                Ranges::from_iter(self.new_bytes.iter().flat_map(|(_, mask)| mask.within(untouched.clone())));
            for range in compared.iter() {
                let is_new = |mark: &&mut Marks| !mark.is_empty();
                marks[inside(&range)].iter_mut().filter(is_new).for_each(never_written);
            }
            compared.gaps(untouched).for_each(|range| marks[inside(&range)].iter_mut().for_each(never_written));
        }
        Ok(())
    }

    /// The parts of `bounds` that only launches could have written, and that are as they were new.
    fn still_new(&self, bounds: Range<u64>) -> Result<Vec<Range<u64>>, Damage> {
        let (words, mut found) =
            (bounds.start / WORD * WORD..bounds.end.next_multiple_of(WORD), Vec::<Range<u64>>::new());
        let unconfirmed = Vec::from_iter(self.unwritten.unconfirmed.within(words));
        for (snapshot, mask) in &self.new_bytes {
            let candidates = unconfirmed.iter().flat_map(|range| mask.within(range.clone()));
            for slice in candidates.flat_map(|range| self.known.slices(self.access.owner, range)) {
                let Range { start, end } = slice.range;
                let new = self.trace.read_part(&snapshot.data, start - snapshot.offset..end - snapshot.offset)?;
                let (mut now, mut at) = (vec![0; new.len()], start);
                slice.read_into(&self.trace, start, &mut now)?;
                while at < end {
                    let word = at..end.min((at / WORD + 1) * WORD);
                    at = word.end;
                    let inside = (word.start - start) as usize..(word.end - start) as usize;
                    match found.last_mut() {
                        _ if now[inside.clone()].iter().ne(&new[inside]) => {}
                        Some(last) if last.end == word.start => last.end = word.end,
                        _ => found.push(word),
                    }
                }
            }
        }
        let within = found.into_iter().map(|range| range.start.max(bounds.start)..range.end.min(bounds.end));
        Ok(within.filter(|range| !range.is_empty()).collect())
    }
}

fn never_written(mark: &mut Marks) {
    *mark = *mark & Marks::MISSING | Marks::NEVER_WRITTEN;
}

/// The inputs of a call that show bytes of an owner as they were new.
fn new_at(trace: &Trace, index: CallIndex, owner: ObjectId) -> Result<Vec<NewBytes>, Damage> {
    let mut cursor = SeekIndex::open(trace).seek(index)?;
    let Some(call) = cursor.advance_to(index)? else { return Ok(Vec::new()) };
    let stated = Unwritten::stated(&call, owner).map(|masks| masks.unconfirmed);
    let mask = stated.unwrap_or_else(|| Unwritten::before(&call, cursor.state(), owner).untouched);
    let inputs = call.snapshots().filter(|snapshot| snapshot.object == owner && snapshot.moment.is_input());
    Ok(inputs.map(|snapshot| (snapshot.clone(), mask.within(snapshot.range()).collect())).collect())
}
