//! Builds a program again in a simpler form, where the device lacks something that it needs.

use super::{DriverError, PlayError, PlayOutcome, Player, Result};
use clreplay_format::{Action, Call, CallIndex, Kernel, Key, Kind, ObjectId, Text, Trace};
use clreplay_model::reasons::Adaptation;
use clreplay_model::{Cursor, Reason, TranslationUnit, portability};
use clreplay_source::{OptionKind, lex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::ops::Range;

/// How often a source is preprocessed, each time with the macros that its last build showed the device to define.
pub const MAX_BUILD_ATTEMPTS: usize = 4;

/// Programs are known by the call that created them from source.
#[derive(Default)]
pub(super) struct Rebuilds {
    /// The kernels of each program that the app launches. They are found when first needed.
    launched: OnceCell<FxHashMap<CallIndex, FxHashSet<Text>>>,
    /// The programs that were built with only those.
    reduced: FxHashSet<CallIndex>,
}

fn find_launched(trace: &Trace) -> FxHashMap<CallIndex, FxHashSet<Text>> {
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
fn blank_out(text: &[u8], spans: &[Range<usize>]) -> Vec<u8> {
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

/// Adds the macros that a failed build's log shows the compiler to define, and says whether there were any.
pub fn add_macros_from_log(macros: &mut String, log: &str) -> bool {
    let defined = clreplay_source::macros_in_log(log);
    // A feature's macro is 1. A constant keeps its name, and so the compiler's value.
    let is_feature = |name: &str| name.starts_with("__") || name.starts_with("cl_");
    macros.extend(defined.iter().map(|it| format!(" {it}={}", if is_feature(it) { "1" } else { it })));
    !defined.is_empty()
}

impl Player<'_> {
    fn launched_kernels(&self, program: CallIndex) -> Vec<&[u8]> {
        let launched = self.rebuilds.launched.get_or_init(|| find_launched(self.trace));
        launched.get(&program).into_iter().flatten().map(|name| &name[..]).collect()
    }

    /// Repeats a build that failed for `cause`, with only what the launched kernels need. If they need `double`, it is
    /// emulated. `log` is the failed build's.
    pub(super) fn rebuild(&mut self, call: &Call, cause: Reason, log: Option<&str>) -> Result<PlayOutcome> {
        let id = call.handle(Kind::Program).filter(|_| call.function.action == Action::Build);
        let program = id.and_then(|id| self.state.program(id)).map(|program| program.made_by);
        let unit = TranslationUnit::of_call(self.trace, call, &self.state, self.settings)?;
        let Some((unit, program)) = unit.zip(program) else { return Err(PlayError::Unsupported(cause)) };
        let names = self.launched_kernels(program);
        let unused = unit.read(&self.target.device, "").map(|parsed| parsed.unused_by(&names)).unwrap_or_default();
        let reduced = TranslationUnit { text: blank_out(&unit.text, &unused), is_original: false, ..unit.clone() };
        let adaptation = match (!unused.is_empty()).then(|| self.build_unit(call, Some(reduced))) {
            Some(Ok(())) => Adaptation::UnusedKernels(cause),
            _ if self.build_without_double(call, &unit, program) => Adaptation::DoubleEmulated(cause),
            // What the launched kernels run into says more than what the others do.
            Some(Err(PlayError::Failed(error))) => {
                let is_apps_own =
                    error.log.as_ref().zip(log).is_some_and(|(now, then)| portability::repeats_error(now, then));
                return Err(match self.missing_for_build(call, &error) {
                    None if is_apps_own => PlayError::Failed(error),
                    own_cause => PlayError::Unsupported(own_cause.unwrap_or(cause)),
                });
            }
            _ => return Err(PlayError::Unsupported(cause)),
        };
        self.rebuilds.reduced.insert(program);
        self.adaptations.push(adaptation);
        Ok(PlayOutcome::Accepted)
    }

    /// Whether a call creates or sets up a kernel that was left out of its program.
    pub(super) fn is_for_dropped_kernel(&self, call: &Call) -> bool {
        if self.rebuilds.reduced.is_empty() {
            return false;
        }
        let is_dropped = |program: ObjectId, name: &[u8]| {
            let program =
                self.state.program(program).map(|it| it.made_by).filter(|it| self.rebuilds.reduced.contains(it));
            let launched = |program| self.rebuilds.launched.get()?.get(&program);
            program.is_some_and(|program| launched(program).is_none_or(|names| !names.contains(&Text::from(name))))
        };
        match (self.state.kernel_of(call), call.handle(Kind::Program)) {
            (Some(kernel), _) => is_dropped(kernel.program_id, &kernel.info.name),
            (_, Some(id)) => {
                call.function.takes(Key::kernel_name) && is_dropped(id, call.get(Key::kernel_name).bytes())
            }
            _ => false,
        }
    }

    /// A program's launched kernels, with their `double` arithmetic done in integers. It is `None` if the device can
    /// take them as they are, or if they use `double` in a way that cannot be emulated.
    fn without_double(&self, unit: &TranslationUnit, program: CallIndex, macros: &str) -> Option<TranslationUnit> {
        let mentions_double = |text: &[u8]| text.windows(6).any(|word| word == b"double");
        let may_use_double = mentions_double(&unit.text) || mentions_double(&unit.options.to_bytes());
        if self.target.device.has_extension("cl_khr_fp64") || !may_use_double {
            return None;
        }
        let parsed = unit.read(&self.target.device, macros).ok()?;
        let text = parsed.with_emulated_doubles(&self.launched_kernels(program), &unit.options).ok()??;
        let mut options = unit.options.clone();
        // Macros are expanded already, and a pragma that enables the extension draws a warning.
        options
            .retain(|it| !matches!(it.kind, OptionKind::Define(_) | OptionKind::Include(_)) && it.text != b"-Werror");
        Some(TranslationUnit { text, options, is_original: false })
    }

    /// The same for the program of this kernel.
    pub(super) fn kernel_without_double(&self, kernel: &Kernel, macros: &str) -> Option<TranslationUnit> {
        let [program] = kernel.program.sources()[..] else { return None };
        self.without_double(&self.kernel_cache.unit(kernel)?, program.made_by, macros)
    }

    /// Repeats a build with `double` emulated, and says whether that succeeded.
    fn build_without_double(&mut self, call: &Call, unit: &TranslationUnit, program: CallIndex) -> bool {
        let mut macros = String::new();
        for _ in 0..MAX_BUILD_ATTEMPTS {
            let Some(emulated) = self.without_double(unit, program, &macros) else { break };
            match self.build_unit(call, Some(emulated)) {
                Err(PlayError::Failed(DriverError { log: Some(log), .. }))
                    if add_macros_from_log(&mut macros, &log) => {}
                built => return built.is_ok(),
            }
        }
        false
    }
}
