//! Reduces the programs' sources and build options.

use super::minimise::keep_needed;
use super::reducer::{EarlyEnd, Reducer};
use super::{cvise, removable_parts};
use crate::synthetic::set_source;
use crate::trim;
use clreplay_format::{Call, Fact, Key, Kind, State, Text, Value};
use clreplay_model::TranslationUnit;
use clreplay_source::{BuildOptions, OutlineNode};
use std::collections::HashSet;
use std::ops::Range;

/// Puts each program's includes, headers and edits into its one source. Gives each program that has source: the
/// positions of the calls that create and build it, and its text.
fn flatten(reducer: &mut Reducer) -> Result<Vec<(usize, usize, Vec<u8>)>, trim::Error> {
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
            programs.push((create, at, unit.text));
        }
        state.apply(&call);
    }
    let is_header = |call: &&mut Call| call.result().is_some_and(|id| headers.contains(&id));
    calls.iter_mut().filter(is_header).for_each(|header| set_source(header, b"\n"));
    Ok(programs)
}

pub(super) fn reduce(reducer: &mut Reducer, with_cvise: bool) -> Result<(), EarlyEnd> {
    reducer.progress.stage = "source";
    let programs = flatten(reducer)?;
    if !programs.is_empty() {
        reducer.forget_edits();
    }
    for (create, build, text) in programs.into_iter().rev() {
        let options = BuildOptions::parse(reducer.kept.calls[build].get(Key::options).bytes());
        let mut source = SourceReducer { reducer, create, text, rejected: HashSet::new() };
        source.reduce(&options)?;
        if with_cvise {
            source.reducer.progress.stage = "C-Vise";
            let note = cvise::run(&source.text.clone(), &mut |text| {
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
    text: Vec<u8>,
    rejected: HashSet<Vec<u8>>,
}

impl SourceReducer<'_, '_> {
    /// Takes this text in place of the present one, if the failure stays.
    fn try_text(&mut self, text: Vec<u8>) -> Result<bool, EarlyEnd> {
        let is_new = !text.trim_ascii().is_empty() && !self.rejected.contains(&text);
        let fails = text == self.text
            || (is_new && self.reducer.try_change(|calls| set_source(&mut calls[self.create], &text))?);
        if fails {
            self.text = text;
        } else {
            self.rejected.insert(text);
        }
        Ok(fails)
    }

    /// Removes as many of these parts as it can. Each is a few spans that go together.
    fn remove(&mut self, parts: Vec<Vec<Range<usize>>>) -> Result<(), EarlyEnd> {
        let whole = self.text.clone();
        keep_needed((0..parts.len()).collect(), |staying: &[usize]| {
            let going = parts.iter().enumerate().filter(|(at, _)| staying.binary_search(at).is_err());
            self.try_text(removable_parts::without(&whole, going.flat_map(|(_, spans)| spans.clone())))
        })
        .map(drop)
    }

    /// Removes comments, then ever smaller parts, until a whole pass removes nothing.
    fn reduce(&mut self, options: &BuildOptions) -> Result<(), EarlyEnd> {
        self.try_text(removable_parts::without_comments(&self.text))?;
        let mut length = usize::MAX;
        while self.text.len() < std::mem::replace(&mut length, self.text.len()) {
            for depth in 0.. {
                let pieces =
                    removable_parts::pieces(&self.text, options).into_iter().filter(|piece| piece.depth == depth);
                let parts: Vec<_> = pieces.map(|piece| vec![piece.span]).collect();
                if parts.is_empty() {
                    break;
                }
                self.remove(parts)?;
            }
            // What only the removed statements used can go first, since the steps below cost a try for each line.
            if self.text.len() < length {
                continue;
            }
            // A loop, a branch or an `#if` is replaced by its body.
            let mut blocks = removable_parts::pieces(&self.text, options);
            blocks.retain(|piece| piece.depth > 0 || self.text[piece.span.start] == b'#');
            let around_body =
                |it: OutlineNode| it.body.map(|body| vec![it.span.start..body.start, body.end..it.span.end]);
            self.remove(blocks.into_iter().filter_map(around_body).collect())?;
            self.remove(removable_parts::whole_lines(&self.text).map(|line| vec![line]).collect())?;
        }
        Ok(())
    }
}
