//! Cuts out the launches of a stale binary's kernel, each with that binary and with a fresh build in its place.

use super::stale_binary::{Programs, with_program};
use crate::explain::{Explanation, FoundCause};
use crate::trim::{self, Trimmed};
use clreplay_format::{CallIndex, Code, Program, Text, Trace};
use clreplay_replay::Runner;

/// One launch, in two forms.
pub(crate) struct CachedAndFresh {
    /// Its number in the whole trace.
    pub call: CallIndex,
    pub cached: Trimmed,
    pub fresh: Trimmed,
}

/// The launches that were compared for a `stale-binary` cause. `given` holds sources from outside the trace.
pub(crate) fn cached_and_fresh(
    trace: &Trace,
    runner: &Runner,
    given: &[Text],
    (explanation, found): (&Explanation, &FoundCause),
) -> Result<Vec<CachedAndFresh>, trim::Error> {
    let programs = Programs::of(trace, &explanation.calls)?;
    let cached = programs.cached.get(&(found.call, found.kernel.clone().unwrap_or_default().into()));
    let Some((cached, (fresh, _))) = cached.and_then(|it| Some((it, programs.fresh(it, given, trace, runner)?))) else {
        return Ok(Vec::new());
    };
    // A binary whose source is known would be replayed from that source.
    let mut binary = Program::clone(&cached.kernel.program);
    if let Code::Binaries(_, original) = &mut binary.code {
        *original = None;
    }
    let cut_out = |&call: &CallIndex| {
        let trimmed = trim::trim(trace, &[call].into())?;
        let [cached, fresh] = [&binary, &fresh].map(|program| with_program(&trimmed, program, trace));
        Ok(CachedAndFresh { call, cached, fresh })
    };
    cached.launches.iter().map(cut_out).collect()
}
