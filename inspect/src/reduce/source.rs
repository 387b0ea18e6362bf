//! Reduces the programs' sources and build options.

use super::minimise::keep_needed;
use super::reducer::{EarlyEnd, Reducer};
use super::{cvise, removable_parts, unreachable};
use crate::explain::Cause;
use crate::synthetic::set_source;
use crate::trim;
use clreplay_format::{Action, Call, Fact, Key, Kind, State, Text, Value};
use clreplay_model::TranslationUnit;
use clreplay_source::{BuildOptions, OutlineNode, ParsedProgram, lex};
use std::collections::HashSet;
use std::ops::Range;

/// A program that has source, by the positions of the calls that create and build it.
#[derive(Clone, Copy)]
pub(super) struct SourceProgram {
    create: usize,
    build: usize,
}

impl SourceProgram {
    fn unit(self, reducer: &Reducer) -> Result<TranslationUnit, trim::Error> {
        let calls = &reducer.kept.calls;
        let strings: Vec<_> = calls[self.create].get(Key::strings).blobs().cloned().collect();
        let options = BuildOptions::parse(calls[self.build].get(Key::options).bytes());
        Ok(TranslationUnit { text: reducer.base.read_joined(&strings)?, options, is_original: false })
    }

    /// The names that the trace may take from it: its kernels and, if it is linked, any name in another source. `None`
    /// if the trace creates no kernel, so that any part of it may matter.
    fn used_names(self, reducer: &Reducer, programs: &[Self]) -> Result<Option<Vec<Vec<u8>>>, trim::Error> {
        let calls = &reducer.kept.calls;
        let kernels = calls.iter().filter(|call| call.function.takes(Key::kernel_name));
        let mut names = Vec::from_iter(kernels.map(|call| call.get(Key::kernel_name).bytes().to_vec()));
        if names.is_empty() {
            return Ok(None);
        }
        let is_linked = calls[self.build].function.action == Action::Compile;
        for other in programs.iter().filter(|other| is_linked && other.create != self.create) {
            let text = other.unit(reducer)?.text;
            names.extend(lex(&text).map(|word| word.spelling(&text).into_owned()));
        }
        Ok(Some(names))
    }
}

/// Puts each program's includes, headers and edits into its one source.
fn flatten(reducer: &mut Reducer) -> Result<Vec<SourceProgram>, trim::Error> {
    let (mut state, mut programs, mut headers) = (State::default(), Vec::new(), HashSet::new());
    let calls = &mut reducer.kept.calls;
    for at in 0..calls.len() {
        let call = calls[at].clone();
        if let Some(id) = call.handle(Kind::Program)
            && let Some(create) = calls.iter().position(|call| call.result() == Some(id))
            && let Some(unit) = TranslationUnit::of_call(reducer.base, &call, &state, &reducer.runner.settings)?
        {
            set_source(&mut calls[create], &unit.text);
            headers.extend(call.get(Key::input_headers).objects().iter().copied());
            let build = &mut calls[at];
            build.put(Key::options, Value::Bytes(Text(unit.options.to_bytes())));
            build.put(Key::num_input_headers, Value::Number(0));
            [Key::input_headers, Key::header_include_names].into_iter().for_each(|name| build.put(name, Value::Null));
            build.facts.retain(|(_, fact)| !matches!(fact, Fact::Includes(_)));
            programs.push(SourceProgram { create, build: at });
        }
        state.apply(&call);
    }
    let is_header = |call: &&mut Call| call.result().is_some_and(|id| headers.contains(&id));
    calls.iter_mut().filter(is_header).for_each(|header| set_source(header, b"\n"));
    Ok(programs)
}

/// Removes from all sources, in one candidate, what their kernels cannot reach on any device. Gives the programs.
pub(super) fn cut_unreachable(reducer: &mut Reducer) -> Result<Vec<SourceProgram>, EarlyEnd> {
    reducer.progress.stage = "source";
    let programs = flatten(reducer)?;
    let had_edits = !programs.is_empty() && reducer.forget_edits();
    let mut candidate = reducer.kept.calls.clone();
    for program in &programs {
        let (unit, names) = (program.unit(reducer)?, program.used_names(reducer, &programs)?);
        let text = unreachable::cut(&unit, names.as_deref(), &reducer.runner.target.device);
        // What a kernel computes from `__LINE__` would no longer be as recorded.
        if !text.trim_ascii().is_empty() && !mentions(&text, "__LINE__") {
            set_source(&mut candidate[program.create], &text);
        }
    }
    // The best trace must hold the user's edits, since they are no longer applied to it.
    if !reducer.try_change(|calls| *calls = candidate)? && had_edits {
        reducer.try_candidate(reducer.kept.clone())?;
    }
    Ok(programs)
}

fn mentions(text: &[u8], part: &str) -> bool {
    text.windows(part.len()).any(|it| it == part.as_bytes())
}

pub(super) fn reduce(reducer: &mut Reducer, programs: &[SourceProgram], with_cvise: bool) -> Result<(), EarlyEnd> {
    for &program @ SourceProgram { create, build } in programs.iter().rev() {
        reducer.progress.stage = "source";
        let (unit, used_names) = (program.unit(reducer)?, program.used_names(reducer, programs)?);
        let options = unit.options.clone();
        let mut source = SourceReducer { reducer, create, unit, used_names, rejected: HashSet::new() };
        source.reduce()?;
        if with_cvise {
            source.reducer.progress.stage = "C-Vise";
            let note = cvise::run(&source.unit.text.clone(), &mut |text| {
                text.map_or(source.reducer.check_time().map(|()| false), |text| source.try_text(text))
            })?;
            reducer.notes.extend(note);
        }
        keep_needed(options.iter().map(|option| &option.text[..]).collect(), |options| {
            reducer.try_change(|calls| calls[build].put(Key::options, Value::Bytes(Text(options.join(&b' ')))))
        })?;
    }
    Ok(())
}

struct SourceReducer<'s, 'a> {
    reducer: &'s mut Reducer<'a>,
    /// The position of the call that creates the program.
    create: usize,
    /// The program as it is now.
    unit: TranslationUnit,
    /// See [`SourceProgram::used_names`].
    used_names: Option<Vec<Vec<u8>>>,
    rejected: HashSet<Vec<u8>>,
}

impl SourceReducer<'_, '_> {
    /// Takes this text in place of the present one, if the failure stays.
    fn try_text(&mut self, text: Vec<u8>) -> Result<bool, EarlyEnd> {
        self.reducer.check_time()?;
        let candidate = TranslationUnit { text, ..self.unit.clone() };
        let is_new = !candidate.text.trim_ascii().is_empty() && !self.rejected.contains(&candidate.text);
        let fails = candidate.text == self.unit.text
            || (is_new
                && self.may_be_valid(&candidate)
                && self.reducer.try_change(|calls| set_source(&mut calls[self.create], &candidate.text))?);
        if fails {
            self.unit = candidate;
        } else {
            self.rejected.insert(candidate.text);
        }
        Ok(fails)
    }

    /// Whether a candidate is worth a build. A kernel that has to run must be there, with all that it uses.
    fn may_be_valid(&self, candidate: &TranslationUnit) -> bool {
        let Some(kernel) = self.reducer.failure.kernel.as_ref().map(String::as_bytes) else { return true };
        let Some((now, then)) = self.parse(candidate).zip(self.parse(&self.unit)) else { return true };
        now.location(kernel).is_some() == then.location(kernel).is_some() && now.is_as_complete_as(&then)
    }

    fn parse(&self, unit: &TranslationUnit) -> Option<ParsedProgram> {
        unit.read(&self.reducer.runner.target.device, "").ok()
    }

    /// Removes as many of these parts as it can. Each is a few spans that go together.
    fn remove(&mut self, mut parts: Vec<Vec<Range<usize>>>) -> Result<(), EarlyEnd> {
        let whole = self.unit.text.clone();
        // Without one of its barriers a kernel has another race, even if that is on the same lines.
        if self.has_race() {
            parts.retain(|spans| spans.iter().all(|span| !mentions(&whole[span.clone()], "barrier")));
        }
        keep_needed((0..parts.len()).collect(), |staying: &[usize]| {
            let going = parts.iter().enumerate().filter(|(at, _)| staying.binary_search(at).is_err());
            self.try_text(removable_parts::without(&whole, going.flat_map(|(_, spans)| spans.clone())))
        })
        .map(drop)
    }

    /// Removes what this device's compiler skips, and what the kernels no longer reach.
    fn cut_unreachable(&mut self) -> Result<bool, EarlyEnd> {
        let device = &self.reducer.runner.target.device;
        let resolved = TranslationUnit { text: unreachable::resolve_for(&self.unit, device), ..self.unit.clone() };
        let [shortest, portable] =
            [&resolved, &self.unit].map(|it| unreachable::cut(it, self.used_names.as_deref(), device));
        Ok(self.try_text(shortest)? || self.try_text(portable)?)
    }

    fn has_race(&self) -> bool {
        self.reducer.checks.as_ref().is_some_and(|checks| checks.has_found(Cause::Race))
    }

    fn pieces(&self) -> Vec<OutlineNode> {
        removable_parts::pieces(&self.unit.text, self.parse(&self.unit).as_ref())
    }

    /// Replaces each loop, branch or `#if` by its body.
    fn replace_blocks_by_bodies(&mut self) -> Result<(), EarlyEnd> {
        let mut blocks = self.pieces();
        blocks.retain(|piece| piece.depth > 0 || self.unit.text[piece.span.start] == b'#');
        let around_body = |it: OutlineNode| it.body.map(|body| vec![it.span.start..body.start, body.end..it.span.end]);
        self.remove(blocks.into_iter().filter_map(around_body).collect())
    }

    /// Removes comments, then ever smaller parts, until a whole pass removes nothing.
    fn reduce(&mut self) -> Result<(), EarlyEnd> {
        if !self.cut_unreachable()? {
            self.try_text(removable_parts::without_comments(&self.unit.text))?;
        }
        let mut length = usize::MAX;
        while self.unit.text.len() < std::mem::replace(&mut length, self.unit.text.len()) {
            for depth in 0.. {
                let pieces = self.pieces().into_iter().filter(|piece| piece.depth == depth);
                let parts: Vec<_> = pieces.map(|piece| vec![piece.span]).collect();
                if parts.is_empty() {
                    break;
                }
                self.remove(parts)?;
                self.cut_unreachable()?;
            }
            // What only the removed statements used can go first, since the steps below cost a try for each line.
            if self.unit.text.len() < length {
                continue;
            }
            // Loops and branches decide which work-items make an access, and so are a part of undefined behaviour.
            if self.reducer.cause.is_none() && !self.has_race() {
                self.replace_blocks_by_bodies()?;
            }
            self.remove(removable_parts::whole_lines(&self.unit.text).map(|line| vec![line]).collect())?;
        }
        Ok(())
    }
}
