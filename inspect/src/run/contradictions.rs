//! Finds where a trace contradicts itself: bytes that read otherwise than before, though no command wrote them.
//!
//! Snapshots and read-backs both come from the recorded driver's reads. If those are wrong, a correct kernel seems to
//! have left wrong values, so no kernel may be blamed on their evidence.

use super::{call_lookup::CallLookup, suspects};
use clreplay_format::{
    Access, Action, Blob, Call, CallIndex, Contents, Damage, Moment, ObjectId, Ranges, ThreadId, Trace,
};
use clreplay_model::{Cursor, reasons::Failure};
use clreplay_replay::{Finding, Suspect, Verdict};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// How many records of one owner are remembered. The latest are kept.
const MAX_RECORDS: usize = 64;

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// Bytes that the trace shows in an owner: an upload, a read-back or a snapshot.
struct RecordedBytes {
    call: CallIndex,
    /// How many launches had run by then.
    launches: u64,
    offset: u64,
    data: Blob,
    /// The bytes that no command has written, and nothing has shown, since.
    current: Ranges,
}

/// What the trace has shown of an owner.
#[derive(Default)]
struct RecordedContents {
    records: Vec<RecordedBytes>,
    /// The thread and queue of its first command.
    user: Option<(ThreadId, Option<ObjectId>)>,
    /// Whether its commands may have run in another order than run order.
    is_unordered: bool,
}

/// Two calls that show different bytes in one place, with no command between them that names it for writing.
struct Contradiction {
    owner: ObjectId,
    /// The first byte that differs.
    offset: u64,
    earlier: CallIndex,
    later: CallIndex,
    /// Whether a launch ran between them, which may have written outside its arguments.
    spans_launch: bool,
}

struct ContradictionSearch<'a> {
    trace: &'a Trace,
    cursor: Cursor<'a>,
    owners: FxHashMap<ObjectId, RecordedContents>,
    launches: u64,
    found: Vec<Contradiction>,
}

/// Takes the blame off kernels where the recorded reads that a difference rests on cannot be trusted. Such a
/// finding goes to the command at which the difference showed.
pub(super) fn blame_reads(trace: &Trace, findings: &mut [Finding]) -> Result<(), Damage> {
    let (mut affected, mut calls) = (Vec::new(), CallLookup::new(trace));
    for finding in findings.iter_mut().filter(|finding| finding.verdict == Verdict::Differs) {
        if calls.call(finding.call)?.is_some_and(|call| rests_on_recorded_reads(finding, &call)) {
            affected.push(finding);
        }
    }
    if affected.is_empty() {
        return Ok(());
    }
    let found = search(trace, &affected.iter().map(|finding| finding.last_call()).collect());
    let general = found.iter().find(|it| !it.spans_launch).map(|it| it.evidence(trace)).transpose()?;
    let by_call: FxHashMap<_, _> = found.iter().rev().flat_map(|it| [(it.earlier, it), (it.later, it)]).collect();
    for finding in affected {
        // A launch that wrote outside its arguments is no reason to doubt the findings at other calls.
        let own = by_call.get(&finding.last_call());
        let evidence = own.map(|it| it.evidence(trace)).transpose()?.or_else(|| general.clone());
        let Some((reason, mut suspects)) = evidence else { continue };
        let Some(noticing) = calls.call(finding.last_call())? else { continue };
        suspects.retain(|suspect| suspect.call != noticing.index);
        *finding = Finding {
            kernel: None,
            differences: std::mem::take(&mut finding.differences),
            varies: finding.varies.or(Some(false)),
            damaged: finding.damaged,
            suspects,
            ..Finding::new(Verdict::Differs, &noticing).with_reason(reason)
        };
    }
    Ok(())
}

/// An upload is checked against the app's own bytes, and a stray write against what this device held before it.
fn rests_on_recorded_reads(finding: &Finding, call: &Call) -> bool {
    let is_stray_write =
        finding.damaged.is_some() && (finding.kernel.is_some() || call.function.action == Action::Migrate);
    finding.noticed_at.is_some() || !(call.upload().is_some() || is_stray_write)
}

/// The contradictions that involve one of `calls`, and the first that no launch can explain.
fn search(trace: &Trace, calls: &FxHashSet<CallIndex>) -> Vec<Contradiction> {
    let limitations = trace.summary().limitations.iter().filter(|it| it.shapes_results);
    let end = limitations.filter_map(|it| it.call).min().unwrap_or(CallIndex(u64::MAX));
    let cursor = Cursor::scheduled(trace);
    let mut search =
        ContradictionSearch { trace, cursor, owners: FxHashMap::default(), launches: 0, found: Vec::new() };
    let (mut kept, mut is_certain, last) = (Vec::new(), false, calls.iter().max().copied());
    // Only snapshots show what a launch wrote through a cast or a stored pointer.
    let is_full = trace.summary().origin.contents == Contents::Full;
    // Damage further on must not take away a finding that was made before it.
    while let Some(call) = search.cursor.next().and_then(Result::ok).filter(|call| call.index < end) {
        if search.cursor.runs() && search.step(&call).is_err() {
            break;
        }
        for it in search.found.drain(..).filter(|it| is_full || !it.spans_launch) {
            let is_first_certain = !it.spans_launch && !std::mem::replace(&mut is_certain, true);
            if is_first_certain || calls.contains(&it.earlier) || calls.contains(&it.later) {
                kept.push(it);
            }
        }
        if is_certain && last <= Some(call.index) {
            break;
        }
    }
    kept
}

impl ContradictionSearch<'_> {
    fn step(&mut self, call: &Call) -> Result<(), Damage> {
        let is_command = call.function.enqueues && !call.returned_error();
        let accesses = if is_command { self.cursor.state().accesses(call) } else { Vec::new() };
        accesses.iter().for_each(|access| self.note_order(call, access.owner));
        let is_reliable = call.succeeded() && call.failure().is_none() && !call.is_overlapped();
        for snapshot in call.snapshots().filter(|it| it.moment.is_input()) {
            if snapshot.moment == Moment::Given || !is_reliable {
                self.overwrite(snapshot.object, snapshot.range());
            } else {
                self.compare(call, snapshot.object, snapshot.offset, &snapshot.data)?;
            }
        }
        if let Some((data, access)) = call.download().zip(accesses.first()).filter(|_| is_reliable) {
            self.compare_transfer(call, access, data)?;
        }
        self.launches += u64::from(is_command && matches!(call.function.action, Action::Launch | Action::RunCommands));
        accesses.iter().filter(|it| it.writes).for_each(|it| self.overwrite(it.owner, it.layout.span()));
        for ended in self.cursor.apply() {
            self.owners.remove(&ended);
        }
        for snapshot in call.snapshots().filter(|it| !it.moment.is_input()) {
            self.overwrite(snapshot.object, snapshot.range());
            if is_reliable {
                self.compare(call, snapshot.object, snapshot.offset, &snapshot.data)?;
            }
        }
        let made = || self.cursor.state().whole(call.result()?, true);
        // A driver need not keep every bit of an uploaded pixel.
        let target = accesses.last().copied().or_else(made).filter(|it| {
            it.writes
                && is_reliable
                && self.cursor.state().memory(it.object).is_some_and(|object| object.image().is_none())
        });
        call.upload().zip(target).map_or(Ok(()), |(data, access)| self.compare_transfer(call, &access, data))
    }

    fn note_order(&mut self, call: &Call, owner: ObjectId) {
        let queue = self.cursor.state().queue_of(call);
        let is_in_order = queue.and_then(|id| self.cursor.state().queue(id)).is_some_and(|queue| queue.is_in_order());
        let (contents, user) = (self.owners.entry(owner).or_default(), (call.thread, queue));
        contents.is_unordered |= !is_in_order || *contents.user.get_or_insert(user) != user;
    }

    fn overwrite(&mut self, owner: ObjectId, range: Range<u64>) {
        let Some(contents) = self.owners.get_mut(&owner) else { return };
        contents.records.retain_mut(|record| {
            record.current.remove(range.clone());
            !record.current.is_empty()
        });
    }

    fn compare_transfer(&mut self, call: &Call, access: &Access, data: &Blob) -> Result<(), Damage> {
        match access.layout.is_packed() && access.layout.size() == data.len() {
            true => self.compare(call, access.owner, access.layout.span().start, data),
            false => Ok(()),
        }
    }

    /// Compares bytes with what was last shown in their place, which they then replace.
    fn compare(&mut self, call: &Call, owner: ObjectId, offset: u64, data: &Blob) -> Result<(), Damage> {
        let Some(memory) = self.cursor.state().memory(owner) else { return Ok(()) };
        let contents = self.owners.entry(owner).or_default();
        let is_the_apps = memory.flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0;
        if is_the_apps || memory.shared || contents.is_unordered || self.cursor.state().is_mapped(owner) {
            return Ok(());
        }
        let range = offset..offset.saturating_add(data.len());
        let mut current = Ranges::from(range.clone());
        // A driver need not give memory to an object before something writes to it.
        memory.untouched.within(range.clone()).for_each(|part| current.remove(part));
        let new = RecordedBytes { call: call.index, launches: self.launches, offset, data: data.clone(), current };
        for old in &contents.records {
            if let Some(offset) = old.first_difference(&new, self.trace)? {
                let spans_launch = old.launches != new.launches;
                self.found.push(Contradiction { owner, offset, earlier: old.call, later: new.call, spans_launch });
            }
        }
        self.overwrite(owner, range);
        let records = &mut self.owners.entry(owner).or_default().records;
        records.drain(..records.len().saturating_sub(MAX_RECORDS - 1));
        records.push(new);
        Ok(())
    }
}

impl RecordedBytes {
    fn first_difference(&self, later: &Self, trace: &Trace) -> Result<Option<u64>, Damage> {
        let is_aligned = self.offset == later.offset;
        if is_aligned && self.data == later.data {
            return Ok(None);
        }
        let (mut ours, mut theirs) = (self.data.blocks(), later.data.blocks());
        for start in (later.offset..later.offset.saturating_add(later.data.len())).step_by(Blob::BLOCK_SIZE) {
            // Equal blocks have one id, so they need not be read.
            if is_aligned && ours.next().zip(theirs.next()).is_some_and(|(ours, theirs)| ours == theirs) {
                continue;
            }
            let block = later.current.within(start..start.saturating_add(BLOCK));
            for part in block.flat_map(|part| self.current.within(part)) {
                let read = |it: &Self| trace.read_part(&it.data, part.start - it.offset..part.end - it.offset);
                if let Some(at) = read(self)?.iter().zip(&read(later)?).position(|(a, b)| a != b) {
                    return Ok(Some(part.start + at as u64));
                }
            }
        }
        Ok(None)
    }
}

impl Contradiction {
    /// What it shows, with the commands that may be at fault.
    fn evidence(&self, trace: &Trace) -> Result<(Failure, Vec<Suspect>), Damage> {
        let Self { owner, offset, earlier, later, spans_launch } = *self;
        let mut suspects = suspects::between(trace, earlier, later, owner)?;
        let (has_suspects, mut sources) =
            (spans_launch || !suspects.is_empty(), [earlier, later].map(|at| ("snapshot", at)));
        for (kind, at) in &mut sources {
            let Some(call) = trace.call(*at)? else { continue };
            *kind = call.upload().map(|_| "upload").or(call.download().map(|_| "read")).unwrap_or(kind);
            suspects.extend(call.download().map(|_| Suspect::from(&call)));
        }
        suspects.sort_by_key(|suspect| suspect.call);
        Ok((Failure::RecordedReadsWrong(owner, offset, sources, has_suspects), suspects))
    }
}
