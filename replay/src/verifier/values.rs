//! Compares values, under an allowance that is measured when their bits differ.

use super::Pass;
use super::entries::Applied;
use crate::serve::{rerun, tell};
use crate::{Event, RerunTarget};
use clreplay_compare::{Allowance, Array, Comparison, Difference, Measured, Pair, Rerun, Tolerance, Unmeasured};
use clreplay_compare::{Variation, compare, measure};
use clreplay_format::{Call, CallIndex, Layout, Memory, ObjectId, Ranges};
use clreplay_model::phase;
use std::ops::Range;

/// Two versions of some bytes of an owner.
#[derive(Clone, Copy)]
pub(super) struct Versions<'a> {
    pub owner: ObjectId,
    /// Where they start in the owner.
    pub start: u64,
    pub expected: &'a [u8],
    pub actual: &'a [u8],
}

/// What holds for one comparison.
pub(super) struct Rules<'a> {
    /// The object whose start the indexes count from, and the argument that it is.
    pub object: &'a Memory,
    pub arg: Option<u32>,
    /// The tolerance for the bytes that each call wrote.
    pub tolerance: &'a dyn Fn(CallIndex) -> Tolerance,
    /// Bytes of the owner that do not count.
    pub ignored: &'a Ranges,
}

/// Two versions of bytes that one command wrote.
#[derive(Clone)]
pub(super) struct Part<'a> {
    pub owner: ObjectId,
    arg: Option<u32>,
    by: CallIndex,
    /// In the owner.
    range: Range<u64>,
    array: Array,
    expected: &'a [u8],
    actual: &'a [u8],
    ignored: Ranges,
    tolerance: Tolerance,
}

/// How the command in hand can be run again with noise.
#[derive(Clone, Copy)]
pub(super) enum Repeat<'a> {
    /// Alone, from its recorded inputs.
    Alone,
    /// After all that came before it. It reads back these bytes, and so many reads at the start were exact.
    ReadBack(&'a Layout, u64),
    /// It cannot, for this reason.
    Never(&'static str),
}

impl Part<'_> {
    fn pair(&self) -> Pair<'_> {
        let Self { array, expected, actual, ignored, tolerance, .. } = self;
        Pair { array, expected, actual, ignored, tolerance }
    }

    fn is_open(&self) -> bool {
        self.array.buffer_type.is_computed() && !self.tolerance.decides(&self.array.buffer_type)
    }

    /// Whether a value that counts has other bits.
    fn differs(&self) -> bool {
        compare(self.pair(), &Allowance::default()) != Comparison::Equal
    }

    fn estimated(&self, why: &str) -> Allowance {
        let array = self.array.under(&self.tolerance);
        if self.tolerance.exact { Allowance::default() } else { Allowance::estimated(&array, self.expected, why) }
    }
}

impl Pass<'_> {
    /// Cuts some bytes of two versions into parts, each of the values that were last written there.
    pub(super) fn parts<'v>(&self, versions: Versions<'v>, bytes: Ranges, rules: &Rules) -> Vec<Part<'v>> {
        let (base, owner) = (rules.object.range.start, versions.owner);
        let parts = self.lineage.parts(owner, bytes, rules.object).into_iter().map(|write| {
            let (phase, range) = (phase(write.origin, base, &write.subject), write.range);
            let within = (range.start - versions.start) as usize..(range.end - versions.start) as usize;
            let from_base = |part: Range<u64>| part.start.saturating_sub(base)..part.end.saturating_sub(base);
            Part {
                owner,
                arg: rules.arg,
                by: write.by,
                array: Array {
                    buffer_type: write.subject.starting_at(phase),
                    offset: from_base(range.clone()).start,
                    len: within.len(),
                },
                expected: &versions.expected[within.clone()],
                actual: &versions.actual[within],
                ignored: rules.ignored.within(range.clone()).map(from_base).collect(),
                tolerance: (rules.tolerance)(write.by),
                range,
            }
        });
        parts.collect()
    }

    /// The differences that are more than is allowed, each with its owner. It remarks on those that are not.
    pub(super) fn compare_parts(
        &mut self,
        call: &Call,
        parts: Vec<Part>,
        repeat: Repeat,
    ) -> Vec<(ObjectId, Difference)> {
        let (mut plain, mut results) = (Vec::new(), Vec::new());
        for part in parts {
            match self.entries.of((part.owner, part.by, part.range.start)).filter(|_| part.differs()).cloned() {
                Some(applied) => results.push((part.owner, part.arg, self.under_entry(call, &part, &applied, repeat))),
                None => plain.push(part),
            }
        }
        let compared = plain.iter().zip(self.comparisons(call, &plain, repeat));
        results.extend(compared.map(|(part, comparison)| (part.owner, part.arg, comparison)));
        results.into_iter().filter_map(|(owner, arg, found)| Some((owner, self.sift(call, arg, found)?))).collect()
    }

    /// Compares a part as an entry of the suppressions says, and counts the entry if the part needs it. An entry that
    /// has been needed once is taken to be needed again, since showing that takes many reruns.
    fn under_entry(&mut self, call: &Call, part: &Part, applied: &Applied, repeat: Repeat) -> Comparison {
        let (entry, alone) = (applied.entry, |part: Part| self.comparisons(call, &[part], repeat).remove(0));
        if !entry.ignore {
            let array = Array { buffer_type: entry.buffer_type(&part.array.buffer_type).into_owned(), ..part.array };
            let own = alone(Part { array, tolerance: entry.tolerance.unwrap_or(part.tolerance), ..part.clone() });
            if matches!(own, Comparison::Differs(_)) {
                return own;
            }
        }
        let usual = (!self.entries.was_needed(applied)).then(|| alone(part.clone()));
        usual.filter(|usual| !matches!(usual, Comparison::Differs(_))).unwrap_or_else(|| {
            self.entries.count(applied);
            Comparison::Equal
        })
    }

    fn comparisons(&self, call: &Call, parts: &[Part], repeat: Repeat) -> Vec<Comparison> {
        let allowances = self.allowances(call, parts, repeat);
        parts.iter().zip(&allowances).map(|(part, allowance)| compare(part.pair(), allowance)).collect()
    }

    fn allowances(&self, call: &Call, parts: &[Part], repeat: Repeat) -> Vec<Allowance> {
        let differs: Vec<_> =
            parts.iter().map(|part| part.expected != part.actual && !part.tolerance.exact && part.differs()).collect();
        // A list that came out the same may still have to be paired with one that did not.
        let has_order =
            parts.iter().zip(&differs).any(|(part, differs)| *differs && part.array.buffer_type.depends_on_order());
        let is_measured = |at: &usize| {
            parts[*at].is_open() && (differs[*at] || (has_order && parts[*at].array.buffer_type.depends_on_order()))
        };
        let chosen: Vec<_> = (0..parts.len()).filter(is_measured).collect();
        let measured = match repeat {
            _ if chosen.is_empty() => Ok(Vec::new()),
            _ if !self.is_reporting() => Err(String::new()),
            Repeat::Never(why) => Err(why.into()),
            _ => {
                let parts: Vec<_> = chosen.iter().map(|at| &parts[*at]).collect();
                let pairs: Vec<_> = parts.iter().map(|part| part.pair()).collect();
                measure(Measured::Pairs(&pairs), &mut |variation| rerun_parts(call, &parts, repeat, variation))
            }
        };
        let mut measured = measured.map(Vec::into_iter);
        let allowance = |(at, part): (usize, &Part)| match (&mut measured, chosen.contains(&at)) {
            (Ok(measured), true) => measured.next().unwrap_or_default(),
            (Err(why), true) => part.estimated(why),
            _ if differs[at] => part.estimated("no kernel wrote the values"),
            _ => Allowance::default(),
        };
        parts.iter().enumerate().map(allowance).collect()
    }

    /// Remarks on what was excused, and gives what was not.
    pub(super) fn sift(&mut self, call: &Call, arg: Option<u32>, comparison: Comparison) -> Option<Difference> {
        if comparison == Comparison::Equal {
            return None;
        }
        let name = self.player.state.kernel_of(call).zip(arg).and_then(|(kernel, arg)| {
            let declared =
                || Some(self.player.kernel_cache.of(kernel)?.signature.parameters.get(arg as usize)?.name[..].into());
            Some(kernel.param_name(arg).or_else(declared)?.lossy().into_owned())
        });
        let excuse = match comparison {
            Comparison::Differs(difference) => return Some(Difference { arg, name, ..*difference }),
            Comparison::Excused(excuse) => excuse,
            Comparison::Equal => return None,
        };
        let kernel = call.kernel.as_ref().map(|kernel| format!("`{}`: ", kernel.lossy())).unwrap_or_default();
        let place = name.map_or(kernel.clone(), |name| format!("`{name}` of {kernel}"));
        excuse.inferred.iter().for_each(|reason| self.say(Event::Excused, format!("{place}{reason}")));
        if let Some(reason) = excuse.unstable_note() {
            self.say(Event::Unstable, format!("{place}{reason}"));
        }
        if excuse.rounding && self.is_reporting() {
            tell(Event::Rounded(call.index));
        }
        None
    }
}

/// What a rerun leaves in the place of each part.
fn rerun_parts(call: &Call, parts: &[&Part], repeat: Repeat, variation: Variation) -> Result<Rerun, Unmeasured> {
    let Repeat::ReadBack(layout, exact_reads) = repeat else {
        let places = parts.iter().map(|part| (part.owner, part.range.clone()));
        return rerun(RerunTarget::Memory(call.index, places.collect()), variation);
    };
    let Rerun { arrays, basis } = rerun(RerunTarget::ReadBack { call: call.index, exact_reads }, variation)?;
    let packed = arrays.first().filter(|packed| packed.len() as u64 == layout.size());
    let (bytes, start) = (packed.map(|packed| super::read_back::spread(packed, layout)), layout.span().start);
    let own =
        |part: &&Part| bytes.as_ref()?.get((part.range.start - start) as usize..(part.range.end - start) as usize);
    Ok(Rerun { arrays: parts.iter().filter_map(own).map(<[u8]>::to_vec).collect(), basis })
}
