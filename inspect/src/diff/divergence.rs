//! Reports how paired calls differ, and the calls that have no counterpart.
//!
//! The user's suppressions select calls by their numbers in the first capture.

use super::align::{Alignment, Unmatched};
use super::call::{DiffCall, KernelCode, Operand};
use super::listing::Listing;
use super::normalize::{DiffTrace, OPTIONS};
use super::store::{CallStore, Position};
use super::{Aspect, Divergence, Error, values};
use clreplay_compare::{BufferType, Comparison, Difference, Excuse, Tolerance, compare_printed};
use clreplay_format::{Action, Call, CallIndex, Damage, Text};
use clreplay_model::reasons::{DiffReason, Note, Reason, Suppressed};
use clreplay_replay::suppress::{CallOrArgument, Suppression, Suppressions};
use clreplay_replay::{Finding, Verdict};

/// How many of some unmatched calls are named.
const MAX_NAMED: usize = 4;

pub(super) type CallPair<'a> = [&'a DiffCall; 2];

pub(super) struct Differ<'a> {
    pub traces: &'a [DiffTrace<'a>; 2],
    pub tolerance: &'a Tolerance,
    pub suppressions: &'a Suppressions,
    pub alignment: &'a Alignment,
    pub listing: Listing<'a>,
}

pub(super) fn divergence(
    [a, b]: CallPair,
    aspect: Aspect,
    reason: DiffReason,
    sides: Option<[String; 2]>,
) -> Divergence {
    let call = Call { index: a.index, kernel: a.kernel.clone(), ..Call::synthetic(a.function, []) };
    let finding = Finding::new(Verdict::Differs, &call).with_reason(reason);
    Divergence { finding, aspect, call_b: b.index, kernel_b: b.kernel.as_ref().map(|name| name.lossy().into()), sides }
}

impl Differ<'_> {
    /// They are suppressed only if entries ignore each of their launches, or each call if there is no launch.
    pub fn add_unmatched(&mut self, Unmatched { own, at, ends }: &Unmatched) -> Result<(), Error> {
        // What follows the end of a trace that was cut is not known to be missing.
        if (0..2).any(|side| ends[side] && !self.traces[side].trace.is_complete()) {
            return Ok(());
        }
        let stores = self.traces.each_ref().map(|trace| &trace.calls);
        // A launch says more than the buffers and builds that lead up to it.
        let launches = [0, 1].map(|side| own[side].iter().copied().find(|at| is_launch(stores[side], *at)));
        let [a, b] = [0, 1].map(|side| {
            launches[side].or(at[side]).or(stores[side].len().checked_sub(1)).map(|at| stores[side].get(at))
        });
        let (a, b) = (a.transpose()?, b.transpose()?);
        let Some((a, b)) = a.as_ref().or(b.as_ref()).zip(b.as_ref().or(a.as_ref())) else { return Ok(()) };
        let reason = match own.each_ref().map(Vec::is_empty) {
            [true, _] => DiffReason::OnlyInB,
            [_, true] => DiffReason::OnlyInA,
            _ => DiffReason::Calls,
        };
        let sides = [list(stores[0], &own[0])?, list(stores[1], &own[1])?];
        let found = divergence([a, b], Aspect::Calls, reason, Some(sides));
        let all = [0, 1].into_iter().flat_map(|side| own[side].iter().map(move |at| (side, *at)));
        let mut first_entry = None;
        for (side, at) in all.filter(|(side, at)| is_launch(stores[*side], *at) || launches == [None; 2]) {
            let call = stores[side].get(at)?;
            let place =
                CallOrArgument { call: if side == 0 { call.index } else { CallIndex(u64::MAX) }, ..call.place() };
            let Some(entry) = self.suppressions.ignoring(place) else {
                first_entry = None;
                break;
            };
            first_entry.get_or_insert(entry);
        }
        self.add_unless(first_entry, found);
        Ok(())
    }

    pub fn compare(&mut self, calls @ [a, b]: CallPair) -> Result<(), Error> {
        if let Some(found) = in_source(calls).or_else(|| in_arguments(calls)).or_else(|| in_status(calls)) {
            self.add(found);
            // Launches that differ only in their work-group size should still give the same results.
            let are_same = a.arguments.iter().zip(&b.arguments).all(|(a, b)| a == b || a.0 == "`local_work_size`");
            if !(a.is_launch() && a.status == b.status && are_same) {
                return Ok(());
            }
        }
        let (differences, _) = self.compare_operands(a, [&a.scalars, &b.scalars], false)?;
        if !differences.is_empty() {
            self.add_values(calls, Aspect::Arguments, DiffReason::Scalars, differences);
            return Ok(());
        }
        self.compare_printed(calls);
        match a.is_overlapped || b.is_overlapped {
            _ if a.outputs.is_empty() || b.outputs.is_empty() => {}
            true => self.listing.diff.skipped.push(Note::new(a.index, DiffReason::Overlapped)),
            false => self.compare_outputs(calls)?,
        }
        Ok(())
    }

    fn compare_outputs(&mut self, calls @ [a, b]: CallPair) -> Result<(), Error> {
        let has_written_bytes =
            |(a, b): (&Operand, &Operand)| a.data.len() == b.data.len() && a.unwritten_in_both(b).size() < a.data.len();
        self.listing.diff.judged += 1;
        self.listing.diff.compared_memory |= a.outputs.iter().zip(&b.outputs).any(has_written_bytes);
        let same_inputs = a.inputs.iter().map(|it| it.data.hash).eq(b.inputs.iter().map(|it| it.data.hash));
        let (differences, is_rounded) = self.compare_operands(a, [&a.outputs, &b.outputs], !same_inputs)?;
        if differences.is_empty() {
            self.listing.diff.rounded += u64::from(is_rounded);
            return Ok(());
        }
        let reason = match a.is_launch() {
            true if same_inputs => DiffReason::Outputs,
            true => DiffReason::InputsAndOutputs,
            false => DiffReason::TransferData,
        };
        // Unless the kernel itself is the cause, an earlier difference in memory or another object may be.
        if reason != DiffReason::Outputs {
            if self.listing.diff.consequences > 0 || self.listing.has(Aspect::Contents) {
                self.listing.diff.consequences += 1;
                return Ok(());
            }
            self.in_objects(calls)?.into_iter().for_each(|found| self.add(found));
        }
        self.add_values(calls, Aspect::Contents, reason, differences);
        Ok(())
    }

    fn compare_printed(&mut self, calls @ [a, b]: CallPair) {
        let Some((of_a, of_b)) = a.printed.as_ref().zip(b.printed.as_ref()) else { return };
        let kernel = &a.printing_kernel;
        let tolerance = self.suppressions.find(a.place()).and_then(|entry| entry.tolerance).unwrap_or(*self.tolerance);
        match compare_printed([of_a, of_b], kernel.as_deref(), &tolerance, Err("nothing is run on a device".into())) {
            Comparison::Differs(difference) => {
                let difference = Difference { name: Some("printf".into()), ..*difference };
                self.add_values(calls, Aspect::Contents, DiffReason::Printed, vec![difference]);
            }
            Comparison::Excused(excuse) => self.note_inferences(a, None, excuse),
            Comparison::Equal => {}
        }
    }

    /// Whether the calls use objects that are not counterparts. A pool may hand out any of its objects, so that counts
    /// only where the contents differ too.
    fn in_objects(&self, calls @ [a, b]: CallPair) -> Result<Option<Divergence>, Error> {
        for (of_a, of_b) in a.objects.iter().zip(&b.objects) {
            let creator = self.traces[0].calls.find(of_a.1)?.and_then(|at| self.alignment.counterpart(at));
            if creator.map(|at| self.traces[1].calls.get(at)).transpose()?.is_some_and(|it| it.index != of_b.1) {
                let reason = of_a.0.map_or(DiffReason::TransferObject, DiffReason::ArgumentObject);
                let sides = [of_a, of_b].map(|(_, creator)| format!("the one from call {creator}"));
                return Ok(Some(divergence(calls, Aspect::Arguments, reason, Some(sides))));
            }
        }
        Ok(None)
    }

    /// The differences between the operands of the same arguments, and whether any were put down to rounding.
    fn compare_operands(
        &mut self,
        call: &DiffCall,
        [of_a, of_b]: [&[Operand]; 2],
        inputs_differ: bool,
    ) -> Result<(Vec<Difference>, bool), Damage> {
        let (mut differences, mut is_rounded, mut others) = (Vec::new(), false, Vec::from_iter(of_b));
        let index = |operand: &Operand| operand.arg.as_ref().map(|(index, _)| *index);
        for a in of_a {
            let Some(at) = others.iter().position(|b| index(a) == index(b)) else { continue };
            let b = others.remove(at);
            // Without its source, little is known of what a kernel stores.
            let buffer_type = if let Some(KernelCode::Cached(_)) = call.code { &b.buffer_type } else { &a.buffer_type };
            // Even a copy is rounded if its inputs were.
            let rounded = inputs_differ.then(|| buffer_type.clone().with_rounding(true));
            match self.compare_values(call, [a, b], rounded.as_ref().unwrap_or(buffer_type))? {
                Comparison::Differs(difference) => differences.push(*difference),
                Comparison::Excused(excuse) => {
                    is_rounded = true;
                    self.note_inferences(call, a.arg.as_ref().and_then(|arg| arg.1.as_ref()), excuse);
                }
                Comparison::Equal => {}
            }
        }
        Ok((differences, is_rounded))
    }

    /// Compares under any suppression that applies to the operands, or to the launch that wrote them.
    fn compare_values(&mut self, call: &DiffCall, pair: [&Operand; 2], of: &BufferType) -> Result<Comparison, Damage> {
        let compare = |of: &BufferType, tolerance: &Tolerance| values::compare(self.traces, pair, of, tolerance);
        let arg = pair[0].arg.as_ref().map(|(index, name)| (*index, name.as_deref()));
        let writer = pair[0].writer.as_ref().map(|writer| writer.place());
        let places = [CallOrArgument { arg, ..call.place() }].into_iter().chain(writer);
        let found = places.filter_map(|place| Some((self.suppressions.find(place)?, place)));
        let Some((entry, place)) = found.min_by_key(|it| !it.0.ignore) else { return compare(of, self.tolerance) };
        Ok(entry.compare(of, self.tolerance, compare)?.unwrap_or_else(|| {
            self.listing.diff.suppressed.push(Note::new(call.index, entry.of_values(place)));
            Comparison::Equal
        }))
    }

    fn note_inferences(&mut self, call: &DiffCall, argument: Option<&Text>, excuse: Excuse) {
        let reasons = excuse.inferences.into_iter().map(Reason::from);
        let reasons = reasons.map(|reason| reason.about_argument(call.kernel.as_ref(), argument));
        reasons.for_each(|reason| self.listing.add_inferred(Note::new(call.index, reason)));
    }

    fn add_values(&mut self, calls: CallPair, aspect: Aspect, reason: DiffReason, differences: Vec<Difference>) {
        let mut found = divergence(calls, aspect, reason, None);
        found.finding.differences = differences;
        self.add(found);
    }

    fn add(&mut self, found: Divergence) {
        self.add_unless(self.suppressions.ignoring((&found.finding).into()), found);
    }

    fn add_unless(&mut self, ignoring: Option<Suppression>, found: Divergence) {
        let Some(entry) = ignoring else { return self.listing.add(found) };
        let reason = Suppressed::Divergence(found.finding.reason.unwrap_or_default(), entry.line);
        self.listing.diff.suppressed.push(Note::new(found.finding.call, reason));
    }
}

fn is_launch(store: &CallStore, at: Position) -> bool {
    store.class(at).function.action == Action::Launch
}

/// The launches among some calls, or else the calls.
fn list(store: &CallStore, calls: &[Position]) -> Result<String, Error> {
    let has_launch = calls.iter().any(|at| is_launch(store, *at));
    let named = calls.iter().filter(|at| is_launch(store, **at) || !has_launch).take(MAX_NAMED).map(|at| {
        let call = store.get(*at)?;
        let kernel = call
            .kernel
            .as_ref()
            .map(|name| format!(" `{}`", clreplay_model::shown_kernel_name(name)))
            .unwrap_or_default();
        Ok(format!("call {}, {}{kernel}", call.index, call.function.name))
    });
    let mut names = named.collect::<Result<Vec<_>, Error>>()?;
    if calls.len() > names.len() {
        names.push(format!("{} more", calls.len() - names.len()));
    }
    Ok(if names.is_empty() { "nothing".into() } else { names.join("; ") })
}

fn in_source(calls @ [a, b]: CallPair) -> Option<Divergence> {
    let at = (0..a.texts.len().max(b.texts.len())).find(|at| a.texts.get(*at) != b.texts.get(*at))?;
    let (reason, sides) = match calls.map(|call| call.texts.get(at)) {
        [Some((name, of_a)), Some((other_name, of_b))] if name == other_name => {
            let lines = [of_a, of_b].map(|text| text.split(|byte| *byte == b'\n'));
            let same = lines[0].clone().zip(lines[1].clone()).take_while(|(a, b)| a == b).count();
            let sides = lines.map(|mut it| it.nth(same).map_or("(the end)".into(), |it| Text::from(it).to_string()));
            (DiffReason::Source(name.clone(), same + 1), sides)
        }
        texts => (DiffReason::ProgramParts, texts.map(|it| it.map_or("nothing".into(), |(name, _)| name.to_string()))),
    };
    Some(divergence(calls, Aspect::Source, reason, Some(sides)))
}

fn in_arguments(calls @ [a, b]: CallPair) -> Option<Divergence> {
    // One driver may know a parameter's name where the other does not, so only the values are compared.
    let values = |at: usize| calls.map(|call| call.arguments.get(at).map(|(_, value)| value.as_str()));
    let at = (0..a.arguments.len().max(b.arguments.len())).find(|at| values(*at)[0] != values(*at)[1])?;
    let sides = Some(values(at).map(|value| value.filter(|value| !value.is_empty()).unwrap_or("(none)").into()));
    Some(match a.arguments.get(at).or(b.arguments.get(at))? {
        (name, _) if name == OPTIONS => divergence(calls, Aspect::Options, DiffReason::Options, sides),
        (name, _) => divergence(calls, Aspect::Arguments, DiffReason::Argument(name.clone()), sides),
    })
}

fn in_status(calls @ [a, b]: CallPair) -> Option<Divergence> {
    let (of_a, of_b) = a.status.as_ref().zip(b.status.as_ref()).filter(|(a, b)| a != b)?;
    Some(divergence(calls, Aspect::Status, DiffReason::Status, Some([of_a.clone(), of_b.clone()])))
}
