//! Builds a program without the kernels that the app never launches, where the device lacks something that they need.

use super::{Player, Stop};
use clreplay_format::{Action, Call, CallIndex, Key, Kind, ObjectId, Text, Trace};
use clreplay_model::{Cursor, TranslationUnit};
use clreplay_source::lex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Unused {
    /// The kernels that are launched, by the call that made their program from source. It is found when first needed.
    launched: Option<FxHashMap<CallIndex, FxHashSet<Text>>>,
    /// The programs that were built with only those, by the same call.
    cut: FxHashSet<CallIndex>,
}

impl Unused {
    /// The names of the launched kernels of the program that this call made.
    pub fn launched(&mut self, trace: &Trace, made_by: CallIndex) -> Vec<&[u8]> {
        let launched = self.launched.get_or_insert_with(|| launched(trace));
        launched.get(&made_by).into_iter().flatten().map(|name| &name[..]).collect()
    }
}

fn launched(trace: &Trace) -> FxHashMap<CallIndex, FxHashSet<Text>> {
    let (mut cursor, mut launched) = (Cursor::recorded(trace), FxHashMap::<_, FxHashSet<_>>::default());
    while let Some(Ok(call)) = cursor.next() {
        if let Some(kernel) = cursor.state().kernel_of(&call).filter(|_| call.function.action == Action::Launch) {
            for program in kernel.program.sources() {
                launched.entry(program.made_by).or_default().insert(kernel.info.name.clone());
            }
        }
    }
    launched
}

/// The text with spaces for the tokens in these spans. Directives and line numbers stay.
fn without(text: &[u8], spans: &[Range<usize>]) -> Vec<u8> {
    let (mut left, mut in_directive) = (text.to_vec(), false);
    for token in lex(text) {
        in_directive = if token.starts_line { text[token.span.clone()] == *b"#" } else { in_directive };
        let span = spans.get(spans.partition_point(|span| span.end <= token.span.start));
        if !in_directive && span.is_some_and(|span| span.start <= token.span.start) {
            left[token.span].iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        }
    }
    left
}

impl Player<'_> {
    /// Makes a build again that failed for want of `lack`, with only what the launched kernels need. If they need
    /// `double`, it is emulated.
    pub(super) fn build_without_unused(&mut self, call: &Call, lack: String) -> Result<(), Stop> {
        let id = call.handle(Kind::Program).filter(|_| call.function.action == Action::Build);
        let made_by = id.and_then(|id| self.state.program(id)).map(|program| program.made_by);
        let (Some(unit), Some(made_by)) = (self.unit_of(call)?, made_by) else {
            return Err(Stop::Unsupported(lack));
        };
        let names = self.unused.launched(self.trace, made_by);
        let unused = unit.read(&self.device, "").map(|program| program.unused_by(&names)).unwrap_or_default();
        let cut =
            TranslationUnit { text: without(&unit.text, &unused), options: unit.options.clone(), is_original: false };
        let change = if !unused.is_empty() && self.build_unit(call, Some(cut)).is_ok() {
            "the kernels that the app never launches are left out"
        } else if self.build_with_emulated_doubles(call, &unit, made_by) {
            "the launched kernels compute `double` values with integers, correctly rounded"
        } else {
            return Err(Stop::Unsupported(lack));
        };
        self.unused.cut.insert(made_by);
        self.adapted.push(format!("{change}, since the device lacks {lack}"));
        Ok(())
    }

    /// Whether a call makes or sets up a kernel that was left out.
    pub(super) fn is_about_unused(&self, call: &Call) -> bool {
        if self.unused.cut.is_empty() {
            return false;
        }
        let is_left_out = |program: ObjectId, name: &[u8]| {
            let made_by = self.state.program(program).map(|it| it.made_by).filter(|it| self.unused.cut.contains(it));
            let launched = |made_by| self.unused.launched.as_ref()?.get(&made_by);
            made_by.is_some_and(|made_by| launched(made_by).is_none_or(|names| !names.contains(&Text::from(name))))
        };
        match (self.state.kernel_of(call), call.handle(Kind::Program)) {
            (Some(kernel), _) => is_left_out(kernel.program_id, &kernel.info.name),
            (_, Some(program)) if call.function.position_of(Key::kernel_name).is_some() => {
                is_left_out(program, call.get(Key::kernel_name).bytes())
            }
            _ => false,
        }
    }
}
