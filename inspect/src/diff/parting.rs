//! Says how two steps that stand for each other differ, and what lies in a gap.

use super::align::Gap;
use super::outline::{OPTIONS, Outline};
use super::step::{Content, Step};
use super::{Aspect, Diff, Parting};
use clreplay_compare::compare_printed;
use clreplay_format::{Call, CallIndex, Damage, Ranges, Text, Trace};
use clreplay_model::Reason;
use clreplay_replay::compare::{Comparison, Difference, Tolerance};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Finding, Note, Verdict};
use rustc_hash::FxHashMap;

/// How many of a gap's steps are named.
const MOST_NAMED: usize = 4;

pub(super) struct Pair<'a> {
    pub traces: [&'a Trace; 2],
    pub outlines: &'a [Outline; 2],
    pub tolerance: &'a Tolerance,
    pub suppressions: &'a Suppressions,
    /// The call of the second capture that stands for each of the first.
    pub twins: &'a FxHashMap<CallIndex, CallIndex>,
}

fn parting([a, b]: [&Step; 2], aspect: Aspect, reason: String, sides: Option<[String; 2]>) -> Parting {
    let call = Call { index: a.index, kernel: a.kernel.clone(), ..Call::synthetic(a.function, []) };
    let finding = Finding::new(Verdict::Differs, &call).with_reason(Reason::todo(reason));
    Parting { finding, aspect, call_b: b.index, kernel_b: b.kernel.as_ref().map(|name| name.lossy().into()), sides }
}

impl Pair<'_> {
    pub fn gap(&self, gap: &Gap) -> Option<Parting> {
        // What follows the end of a trace that was cut is not known to be missing.
        if (0..2).any(|side| gap.ends[side] && !self.traces[side].is_complete()) {
            return None;
        }
        // A launch says more than the buffers and builds that lead up to it.
        let launch = |side: usize| gap.own[side].iter().copied().find(|step| step.is_launch());
        let last = |side: usize| launch(side).or(gap.at[side]).or(self.outlines[side].steps.last());
        let reason = match gap.own.each_ref().map(Vec::is_empty) {
            [true, _] => "the second capture makes calls here that the first does not",
            [_, true] => "the first capture makes calls here that the second does not",
            _ => "the captures make different calls here",
        };
        let sides = gap.own.each_ref().map(|steps| list(steps));
        Some(parting([last(0).or(last(1))?, last(1).or(last(0))?], Aspect::Calls, reason.into(), Some(sides)))
    }

    pub fn compare(&self, steps @ [a, b]: [&Step; 2], diff: &mut Diff) -> Result<(), Damage> {
        if let Some(found) = text_parting(steps).or_else(|| argument_parting(steps)).or_else(|| status_parting(steps)) {
            // Launches that differ only in how their work is split should still leave the same values.
            let is_comparable = a.is_launch()
                && a.status == b.status
                && a.arguments.iter().zip(&*b.arguments).all(|(a, b)| a == b || a.0 == "`local_work_size`");
            self.add(found, diff);
            if !is_comparable {
                return Ok(());
            }
        }
        let (differences, _) = self.all(&a.scalars, &b.scalars, a, false, diff)?;
        if !differences.is_empty() {
            let mut found = parting(steps, Aspect::Arguments, "the kernel is given different values".into(), None);
            found.finding.differences = differences;
            self.add(found, diff);
            return Ok(());
        }
        self.compare_printed(steps, diff);
        if a.outputs.is_empty() || b.outputs.is_empty() {
            return Ok(());
        }
        if a.is_overlapped || b.is_overlapped {
            diff.skipped
                .push(Note::new(a.index, Reason::todo("another command may have written to its memory while it ran")));
            return Ok(());
        }
        diff.judged += 1;
        diff.compared_memory |= a.outputs.iter().zip(&b.outputs).any(|(a, b)| has_written_bytes([a, b]));
        let has_same_inputs =
            a.inputs.iter().map(|input| input.data.hash).eq(b.inputs.iter().map(|input| input.data.hash));
        let (differences, is_rounded) = self.all(&a.outputs, &b.outputs, a, !has_same_inputs, diff)?;
        diff.rounded += u64::from(is_rounded && differences.is_empty());
        if differences.is_empty() {
            return Ok(());
        }
        let is_own_doing = a.is_launch() && has_same_inputs;
        if !is_own_doing
            && (diff.consequences > 0 || diff.partings.iter().any(|earlier| earlier.aspect == Aspect::Contents))
        {
            diff.consequences += 1;
            return Ok(());
        }
        if let Some(found) = self.object_parting(steps).filter(|_| !is_own_doing) {
            self.add(found, diff);
        }
        let reason = match a.is_launch() {
            true if has_same_inputs => "the launch leaves different values from the same inputs",
            true => "the launch leaves different values, from inputs that are not identical; `bisect` judges it alone",
            false => "the memory that it moves differs",
        };
        let mut found = parting(steps, Aspect::Contents, reason.into(), None);
        found.finding.differences = differences;
        self.add(found, diff);
        Ok(())
    }

    fn compare_printed(&self, steps @ [a, b]: [&Step; 2], diff: &mut Diff) {
        let Some(((of_a, kernel), (of_b, _))) = a.printed.as_ref().zip(b.printed.as_ref()) else { return };
        let tolerance = self.suppressions.find(a.place()).and_then(|entry| entry.tolerance).unwrap_or(*self.tolerance);
        match compare_printed([of_a, of_b], kernel.as_deref(), &tolerance, Err("nothing is run on a device".into())) {
            Comparison::Differs(difference) => {
                let mut found = parting(steps, Aspect::Contents, "the launch prints different lines".into(), None);
                found.finding.differences = vec![Difference { name: Some("printf".into()), ..*difference }];
                self.add(found, diff);
            }
            Comparison::Excused(excuse) => diff.note_inferred(a, None, excuse),
            Comparison::Equal => {}
        }
    }

    /// Whether the steps reach objects that do not stand for each other. A pool may hand out any of its objects, so
    /// that counts only where the contents differ too.
    fn object_parting(&self, steps @ [a, b]: [&Step; 2]) -> Option<Parting> {
        let mut pairs = a.objects.iter().zip(&b.objects);
        let (of_a, of_b) = pairs.find(|(of_a, of_b)| self.twins.get(&of_a.1).is_some_and(|twin| *twin != of_b.1))?;
        let what = of_a.0.map_or("what it moves".into(), |index| format!("arg {index}"));
        let sides = [of_a, of_b].map(|(_, made_by)| format!("the one from call {made_by}"));
        Some(parting(steps, Aspect::Arguments, format!("{what} is another object"), Some(sides)))
    }

    /// The differences between the contents of the same arguments, and whether any were put down to rounding.
    fn all(
        &self,
        of_a: &[Content],
        of_b: &[Content],
        step: &Step,
        inputs_differ: bool,
        diff: &mut Diff,
    ) -> Result<(Vec<Difference>, bool), Damage> {
        let (mut differences, mut is_rounded, mut others) = (Vec::new(), false, of_b.iter().collect::<Vec<_>>());
        let index = |content: &Content| content.arg.as_ref().map(|(index, _)| *index);
        for a in of_a {
            let Some(at) = others.iter().position(|b| index(a) == index(b)) else { continue };
            // Even a copy is rounded if its inputs were.
            let rounded =
                inputs_differ.then(|| Content { subject: a.subject.clone().with_rounding(true), ..a.clone() });
            match self.contents_under_entry([rounded.as_ref().unwrap_or(a), others.remove(at)], step, diff)? {
                Comparison::Differs(difference) => differences.push(*difference),
                Comparison::Excused(excuse) => {
                    is_rounded = true;
                    diff.note_inferred(step, a.arg.as_ref().and_then(|arg| arg.1.as_ref()), excuse);
                }
                Comparison::Equal => {}
            }
        }
        Ok((differences, is_rounded))
    }
}

/// Whether two contents have a byte that is compared.
fn has_written_bytes([a, b]: [&Content; 2]) -> bool {
    let unwritten: Ranges = a.unwritten.iter().flat_map(|range| b.unwritten.within(range)).collect();
    a.data.len() == b.data.len() && unwritten.size() < a.data.len()
}

/// The launches of a gap, or else its calls.
fn list(steps: &[&Step]) -> String {
    let launches: Vec<_> = steps.iter().copied().filter(|step| step.is_launch()).collect();
    let named = if launches.is_empty() { steps } else { &launches };
    let name = |step: &&Step| {
        let kernel = step.kernel.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        format!("call {}, {}{kernel}", step.index, step.function.name)
    };
    let mut names: Vec<_> = named.iter().take(MOST_NAMED).map(name).collect();
    if steps.len() > names.len() {
        names.push(format!("{} more", steps.len() - names.len()));
    }
    if names.is_empty() { "nothing".into() } else { names.join("; ") }
}

fn text_parting(steps @ [a, b]: [&Step; 2]) -> Option<Parting> {
    let at = (0..a.texts.len().max(b.texts.len())).find(|at| a.texts.get(*at) != b.texts.get(*at))?;
    let (reason, sides) = match [a, b].map(|step| step.texts.get(at)) {
        [Some((name, of_a)), Some((other_name, of_b))] if name == other_name => {
            let lines = [of_a, of_b].map(|text| text.split(|byte| *byte == b'\n').collect::<Vec<_>>());
            let line = lines[0].iter().zip(&lines[1]).take_while(|(a, b)| a == b).count();
            let show =
                |lines: &Vec<&[u8]>| lines.get(line).map_or("(the end)".into(), |line| Text::from(*line).to_string());
            (format!("{name} differs, from line {}", line + 1), lines.each_ref().map(show))
        }
        texts => (
            "the programs are made of different parts".into(),
            texts.map(|text| text.map_or("nothing".into(), |(name, _)| name.to_string())),
        ),
    };
    Some(parting(steps, Aspect::Source, reason, Some(sides)))
}

fn argument_parting(steps @ [a, b]: [&Step; 2]) -> Option<Parting> {
    let [of_a, of_b] = [a, b].map(|step| &step.arguments[..]);
    // One driver may know a parameter's name where the other does not, so only the values are compared.
    let value = |arguments: &[(String, String)], at: usize| arguments.get(at).map(|(_, value)| value.clone());
    let at = (0..of_a.len().max(of_b.len())).find(|at| of_a != of_b && value(of_a, *at) != value(of_b, *at))?;
    let (name, _) = of_a.get(at).or(of_b.get(at))?;
    let sides =
        [of_a, of_b].map(|arguments| value(arguments, at).filter(|value| !value.is_empty()).unwrap_or("(none)".into()));
    let (aspect, verb) = if name == OPTIONS { (Aspect::Options, "differ") } else { (Aspect::Arguments, "differs") };
    Some(parting(steps, aspect, format!("{name} {verb}"), Some(sides)))
}

fn status_parting(steps @ [a, b]: [&Step; 2]) -> Option<Parting> {
    let (of_a, of_b) = a.status.as_ref().zip(b.status.as_ref()).filter(|(a, b)| a != b)?;
    Some(parting(steps, Aspect::Status, "the call ends differently".into(), Some([of_a.clone(), of_b.clone()])))
}
