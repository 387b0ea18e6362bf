//! Cuts the programs' sources and build options.

use super::halving::keep_needed;
use super::oracle::{Halt, Oracle};
use super::{attempt, cvise, outline};
use crate::synthetic::set_source;
use crate::trim::{self, Trimmed};
use clreplay_format::{Call, Fact, Key, Kind, State, Text, Value};
use clreplay_model::TranslationUnit;
use clreplay_source::Options;
use std::collections::HashSet;
use std::ops::Range;

/// A program that is made from source, by the places of the calls that make and build it.
struct Site {
    make: usize,
    build: usize,
    text: Vec<u8>,
}

/// Puts each program's includes, headers and edits into its one source.
fn flatten(oracle: &Oracle, kept: &mut Trimmed) -> Result<Vec<Site>, trim::Error> {
    let (mut state, mut sites, mut headers) = (State::default(), Vec::new(), HashSet::new());
    for at in 0..kept.calls.len() {
        let call = kept.calls[at].clone();
        let id = call.handle(Kind::Program);
        let make = kept.calls.iter().position(|made| id.is_some() && made.result() == id);
        if let Some(((program, build), make)) =
            id.and_then(|id| state.program(id)).zip(state.new_build(&call)).zip(make)
            && let Some(TranslationUnit { text, options, .. }) =
                TranslationUnit::new(oracle.base, program, &build, &oracle.runner.settings)?
        {
            set_source(&mut kept.calls[make], &text);
            headers.extend(call.get(Key::input_headers).objects().iter().copied());
            let build = &mut kept.calls[at];
            build.put(Key::options, Value::Bytes(Text(options.to_bytes())));
            build.put(Key::num_input_headers, Value::Number(0));
            [Key::input_headers, Key::header_include_names].into_iter().for_each(|name| build.put(name, Value::Null));
            build.facts.retain(|(_, fact)| !matches!(fact, Fact::Includes(_)));
            sites.push(Site { make, build: at, text });
        }
        state.apply(&call);
    }
    let is_header = |call: &&mut Call| call.result().is_some_and(|id| headers.contains(&id));
    kept.calls.iter_mut().filter(is_header).for_each(|header| set_source(header, b"\n"));
    Ok(sites)
}

pub(super) fn cut(
    oracle: &mut Oracle,
    kept: &mut Trimmed,
    with_cvise: bool,
    notes: &mut Vec<String>,
) -> Result<(), Halt> {
    oracle.stage = "source";
    let mut flat = kept.clone();
    let sites = flatten(oracle, &mut flat)?;
    if sites.is_empty() {
        return Ok(());
    }
    oracle.forget_edits();
    *kept = flat;
    for Site { make, build, text } in sites.into_iter().rev() {
        let options = Options::parse(kept.calls[build].get(Key::options).bytes());
        let mut cutter = Cutter { oracle, kept, make, text, options: options.clone(), rejected: HashSet::new() };
        cutter.cut()?;
        if with_cvise {
            cutter.oracle.stage = "C-Vise";
            let text = cutter.text.clone();
            notes.extend(cvise::run(&text, &mut |text| {
                text.map_or(cutter.oracle.check_time().map(|()| false), |text| cutter.offer(text))
            })?);
        }
        keep_needed(options.iter().map(|option| &option.text[..]).collect(), |options| {
            attempt(oracle, kept, |it| it.calls[build].put(Key::options, Value::Bytes(Text(options.join(&b' ')))))
        })?;
    }
    Ok(())
}

struct Cutter<'c, 'a> {
    oracle: &'c mut Oracle<'a>,
    kept: &'c mut Trimmed,
    make: usize,
    text: Vec<u8>,
    options: Options,
    rejected: HashSet<Vec<u8>>,
}

impl Cutter<'_, '_> {
    /// Takes this text in place of the present one, if the failure stays.
    fn offer(&mut self, text: Vec<u8>) -> Result<bool, Halt> {
        if text == self.text {
            return Ok(true);
        }
        let is_new = !text.trim_ascii().is_empty() && !self.rejected.contains(&text);
        let fails = is_new && attempt(self.oracle, self.kept, |it| set_source(&mut it.calls[self.make], &text))?;
        if fails {
            self.text = text;
        } else {
            self.rejected.insert(text);
        }
        Ok(fails)
    }

    /// Removes as many of these cuts as it can. Each is a few spans that go together.
    fn remove(&mut self, cuts: Vec<Vec<Range<usize>>>) -> Result<(), Halt> {
        let whole = self.text.clone();
        keep_needed((0..cuts.len()).collect(), |staying: &[usize]| {
            let going = cuts.iter().enumerate().filter(|(at, _)| staying.binary_search(at).is_err());
            self.offer(outline::without(&whole, going.flat_map(|(_, spans)| spans.clone())))
        })
        .map(drop)
    }

    fn cut(&mut self) -> Result<(), Halt> {
        self.offer(outline::without_comments(&self.text))?;
        let mut length = usize::MAX;
        while self.text.len() < std::mem::replace(&mut length, self.text.len()) {
            for depth in 0.. {
                let pieces =
                    outline::pieces(&self.text, &self.options).into_iter().filter(|piece| piece.depth == depth);
                let cuts: Vec<_> = pieces.map(|piece| vec![piece.span]).collect();
                if cuts.is_empty() {
                    break;
                }
                self.remove(cuts)?;
            }
            // What only the removed statements used can go first, since the steps below cost a try for each line.
            if self.text.len() < length {
                continue;
            }
            let blocks = outline::pieces(&self.text, &self.options)
                .into_iter()
                .filter(|piece| piece.depth > 0 || self.text[piece.span.start] == b'#');
            let shells =
                blocks.filter_map(|it| it.body.map(|body| vec![it.span.start..body.start, body.end..it.span.end]));
            self.remove(shells.collect())?;
            let is_balanced = |line: &Range<usize>| {
                let count = |wanted: u8| self.text[line.clone()].iter().filter(|byte| **byte == wanted).count();
                count(b'{') == count(b'}')
                    && count(b'(') == count(b')')
                    && !self.text[line.clone()].trim_ascii().ends_with(b")")
            };
            self.remove(outline::lines(&self.text).into_iter().filter(is_balanced).map(|line| vec![line]).collect())?;
        }
        Ok(())
    }
}
