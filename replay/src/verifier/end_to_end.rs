//! Verifies only what the app itself sees, while each command runs on the results of those before it.

use super::outputs::{self, SnapshotBytes};
use super::values::{ComparedTransfer, RerunMethod, compare_parts, unpack_rows};
use super::{printf_output, uninitialised};
use crate::executor::PlayResult;
use crate::job::OtherRun;
use crate::pass::steps::{CompletedCommand, HostRead, MemoryMode};
use crate::pass::{Pass, imported_outputs, suppressing};
use crate::{Event, Finding};
use clreplay_compare::{Comparison, Tolerance};
use clreplay_format::{Access, Call, Moment, Snapshot};
use clreplay_model::reasons::Unverified;

/// For `replay`, and for `bisect` of a `host` trace. It compares reads, maps, fine-grained SVM, imported memory and
/// `printf` output.
#[derive(Default)]
pub(crate) struct EndToEndVerifier {
    reads: u64,
    /// How many of the reads, from the first on, have the recorded bits.
    pub(super) exact_reads: u64,
}

impl MemoryMode for EndToEndVerifier {
    const IGNORES_PLAIN_CALLS: bool = true;

    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult {
        let CompletedCommand { call, accesses, read, printed, .. } = command;
        let is_output = |it: &&Snapshot| it.moment == Moment::After && pass.is_seen_in_place(it.object);
        let outputs: Vec<_> = call.snapshots().filter(is_output).collect();
        outputs::note_coverage(pass, call, &outputs, read.as_ref());
        read.map_or(Ok(()), |read| self.check_read(pass, call, &read))?;
        if call.is_overlapped() {
            pass.note(Event::Skipped, Unverified::Concurrent);
        } else if !outputs.is_empty() {
            check_seen_in_place(pass, call, accesses, outputs, self.exact_reads)?;
        }
        if pass.is_over {
            return Ok(());
        }
        pass.restore_effects(call)?;
        let no_reruns = || Err("this run cannot repeat a launch by itself".into());
        match printed.map(|text| printf_output::compare(pass, call, &text, no_reruns())) {
            Some(Comparison::Differs(_)) if pass.misses_work() => pass.note(Event::Lacking, Unverified::PrintfAfterGap),
            Some(comparison) => printf_output::report(pass, call, comparison),
            None => {}
        }
        suppressing::restore_ignored(pass, call)
    }
}

impl EndToEndVerifier {
    /// Counts a read, and says whether it has the recorded bits.
    pub(super) fn count_read(&mut self, pass: &Pass, read: &HostRead) -> PlayResult<bool> {
        self.reads += 1;
        let is_exact = outputs::is_exact(pass, read)?;
        self.exact_reads += u64::from(is_exact && self.exact_reads + 1 == self.reads);
        Ok(is_exact)
    }

    fn check_read(&mut self, pass: &mut Pass, call: &Call, read: &HostRead) -> PlayResult {
        if !self.count_read(pass, read)? && pass.is_reporting() {
            let finding = compare_read(pass, call, read, pass.settings.tolerance, self.exact_reads)?;
            finding.into_iter().for_each(|finding| pass.report(finding));
        }
        Ok(())
    }
}

/// Compares bytes that differ from the recorded ones, and gives the finding if nothing explains that.
pub(super) fn compare_read(
    pass: &mut Pass,
    call: &Call,
    read: &HostRead,
    tolerance: Tolerance,
    exact_reads: u64,
) -> PlayResult<Option<Finding>> {
    let (layout, recorded) = (&read.access.layout, pass.trace.read(read.recorded)?);
    let (expected, actual) = (&*unpack_rows(&recorded, layout), &*unpack_rows(&read.bytes, layout));
    let mut read = ComparedTransfer::new(call, &read.access, [expected, actual], tolerance);
    read.method = RerunMethod::FromStart(layout, exact_reads);
    let mut unwritten = uninitialised::unwritten_bytes(pass, &read);
    let (mut differences, mut varies) = (read.differences(pass, &unwritten), false);
    if !differences.is_empty()
        && let Some(again) = uninitialised::in_other_run(pass, &read, OtherRun::Repeated)
    {
        varies = again != actual;
        if !varies && !pass.is_full {
            differences = uninitialised::compare_with_zeros(pass, &read, &mut unwritten).unwrap_or(differences);
        }
    }
    let skipped = layout.pack(&unwritten).size();
    if skipped > 0 && (pass.is_full || !differences.is_empty() || uninitialised::may_skip(pass, &read, &unwritten)?) {
        pass.note(Event::Skipped, Unverified::UnwrittenBytes(skipped));
    }
    if !differences.is_empty() && pass.misses_work() {
        pass.note(Event::Lacking, Unverified::MemoryAfterGap);
        return Ok(None);
    }
    Ok((!differences.is_empty()).then(|| Finding { varies: Some(varies), ..Finding::differs(call, differences) }))
}

fn check_seen_in_place(
    pass: &mut Pass,
    call: &Call,
    accesses: &[Access],
    all: Vec<&Snapshot>,
    exact_reads: u64,
) -> PlayResult {
    pass.count_verified();
    let method = match imported_outputs::of(pass, call).len() == all.len() {
        true => RerunMethod::ImportsFromStart(exact_reads),
        false => RerunMethod::Impossible("the app reads the values from shared memory, with no OpenCL call"),
    };
    let mismatched = outputs::mismatched(pass, &all)?;
    let chosen = if !mismatched.is_empty() && outputs::has_atomics(pass, call) { all } else { mismatched };
    let compared = chosen.into_iter().map(|it| SnapshotBytes::read(pass, it)).collect::<Result<Vec<_>, _>>()?;
    let parts = compared.iter().flat_map(|it| it.parts(pass, call, accesses, pass.settings.tolerance)).collect();
    let found = compare_parts(pass, call, parts, method);
    outputs::finding(pass, call, found).into_iter().for_each(|finding| pass.report(finding));
    Ok(())
}
