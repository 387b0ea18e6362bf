//! One pass over a trace: plays each step, and says how it went.

mod coverage;
mod entries;
mod outputs;
mod printed;
mod read_back;
mod refused;
mod reruns;
mod snapshots;
mod statuses;
mod suppressing;
mod values;
mod watch;

use crate::compare::Tolerance;
use crate::handled::LastLaunches;
use crate::heartbeat::Counter;
use crate::player::{PlayError, PlayOutcome, Player};
use crate::serve::tell;
use crate::suppress::Suppressions;
use crate::{Event, Finding, Job, Mode, Note, Suspect, Verdict};
use clreplay_format::{
    Access, Action, Call, CallIndex, Contents, Damage, Disposition, Kind, ObjectId, ProcessId, RunOrder, Snapshot,
    Step, ThreadId,
};
use clreplay_model::{Lineage, Reason, gaps::is_unfinished};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use watch::Watch;

/// How many of a group's commands are named.
const MOST_GROUPED: usize = 64;

/// What is known of an owner's past.
struct Trail {
    /// The last command at which its bytes were known to be as recorded.
    verified: CallIndex,
    /// The one thread that has used it, if there is only one.
    thread: Option<ThreadId>,
    /// Commands that wrote to it while others did, which are judged together at its next use.
    group: Vec<Suspect>,
}

pub(crate) struct Pass<'a> {
    player: Player<'a>,
    job: Job,
    /// The job's calls to leave out.
    avoided: FxHashSet<CallIndex>,
    suppressions: Suppressions,
    /// The last call whose finding they ignored.
    last_ignored: Option<CallIndex>,
    launches: LastLaunches<'a>,
    has_compared_memory: bool,
    /// How many reads there have been.
    reads: u64,
    /// How many of them, from the first on, have the recorded bits. A run with noise is told beforehand.
    pub(crate) exact_reads: u64,
    is_full: bool,
    /// Whether each command is judged alone, from the recorded inputs.
    isolates: bool,
    collects_printed: bool,
    lineage: Lineage,
    entries: entries::Entries,
    watch: Watch,
    trails: FxHashMap<ObjectId, Trail>,
    /// What the last command was seen to leave, which its successor need not check again.
    just_left: Vec<Snapshot>,
    /// The call in hand.
    current: CallIndex,
    /// The owners' bytes that are looked at round it, if it is judged alone.
    looked_at: Vec<(ObjectId, Range<u64>)>,
    /// Those that have been tried for wrong reads and writes.
    probed: FxHashSet<(ObjectId, Range<u64>)>,
    /// From this call on, memory may be wrong because work was not recorded or not run.
    doubtful_from: Option<CallIndex>,
    is_over: bool,
}

impl<'a> Pass<'a> {
    pub(crate) fn new(mut player: Player<'a>, job: &Job, suppressions: Suppressions, collects_printed: bool) -> Self {
        player.by_maps = job.by_maps;
        let is_full = player.trace.summary().origin.contents == Contents::Full;
        let limitations = player.trace.summary().limitations.iter();
        Self {
            doubtful_from: limitations.filter(|it| it.shapes_results).filter_map(|it| it.call).min(),
            launches: LastLaunches::new(player.trace),
            player,
            job: job.clone(),
            avoided: job.avoid.iter().copied().collect(),
            // Whoever observes a run needs to hear of every call that goes wrong in it.
            suppressions: if job.mode == Mode::Observe { Suppressions::default() } else { suppressions },
            last_ignored: None,
            has_compared_memory: false,
            reads: 0,
            exact_reads: 0,
            is_full,
            isolates: is_full && job.mode == Mode::Judge,
            collects_printed,
            lineage: Lineage::default(),
            entries: Default::default(),
            watch: Watch::new(job.watch),
            trails: FxHashMap::default(),
            just_left: Vec::new(),
            current: CallIndex(0),
            looked_at: Vec::new(),
            probed: FxHashSet::default(),
            is_over: false,
        }
    }

    pub(crate) fn into_player(self) -> Player<'a> {
        self.player
    }

    pub(crate) fn run(&mut self) -> Result<(), Damage> {
        let (trace, mut last_command) = (self.player.trace, None);
        let mut ends = process_ends(trace.summary());
        let mut order = RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id)
            .with_recorded_binaries(self.player.settings.recorded_binaries);
        let mut past_the_end = false;
        while let Some(step) = order.next(&self.player.state).transpose()? {
            self.step(&step)?;
            let index = step.call.index;
            past_the_end |= self.job.until == Some(index) && step.fate != Disposition::Restore;
            if self.is_over || past_the_end {
                return Ok(());
            }
            while let Some((_, process)) = ends.pop_if(|(last, _)| *last < index && order.is_caught_up()) {
                let ended = self.player.end_process(process);
                self.forget(&ended);
            }
            last_command = if step.call.function.enqueues { Some(step.call) } else { last_command };
        }
        if let (Err(status), Some(call)) = (self.player.finish_all(), last_command) {
            self.player.driver.heartbeat.reach(call.index);
            self.weigh(&call, Err(status.into()))?;
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), Damage> {
        let call = &step.call;
        self.current = call.index;
        self.player.driver.heartbeat.reach(call.index);
        if call.is_launch() {
            self.player.driver.heartbeat.count(Counter::Launches);
        }
        match step.fate {
            Disposition::Cancelled => self.say(Event::Skipped, "the app cancelled it, by failing a user event"),
            Disposition::Stuck => {
                self.say(Event::Skipped, "it waits for a user event that the app never set");
                if call.outcome.is_none() {
                    self.weigh(call, Ok(PlayOutcome::Skipped))?;
                }
            }
            _ => {
                let has_snapshots = call.snapshots().next().is_some();
                let mut pending = step.calls();
                let is_before_start = self.isolates && has_snapshots && call.index < self.job.from;
                if self.avoided.contains(&call.index) || (is_before_start && !self.player.keeps_state(call)) {
                    return self.leave_out(call, pending);
                }
                let saved = self.save_if_refused(call);
                let played = self.carry_out(step, &mut pending);
                let was_played = played.is_ok();
                if was_played {
                    self.undo(saved);
                }
                self.say_suppressed();
                let agreed = self.weigh(call, played)?;
                if !was_played && !agreed {
                    self.leave_out(call, pending)?;
                } else {
                    pending.iter().for_each(|part| self.apply(part));
                }
            }
        }
        for reason in std::mem::take(&mut self.player.adaptations) {
            self.say(Event::Adapted, reason.to_string());
        }
        Ok(())
    }

    /// Plays a step, and looks at the memory round it. `pending` keeps the calls that were not applied to the state.
    fn carry_out(&mut self, step: &Step, pending: &mut &[Call]) -> Result<PlayOutcome, PlayError> {
        let call = &step.call;
        let is_command = call.function.enqueues && !call.returned_error();
        let accesses = if is_command { self.player.state.accesses(call) } else { Vec::new() };
        let prints = match call.function.action {
            Action::Launch => is_command && call.handle(Kind::Kernel).is_some_and(|kernel| self.player.prints(kernel)),
            action => action == Action::RunCommands,
        };
        let runs_freely = matches!(self.job.mode, Mode::Free | Mode::ReadBack);
        // An entry can ignore a launch's crash only if the crash shows at that launch.
        let has_entry = self.suppressions.may_match(call.into());
        let wait = is_command
            && (!runs_freely
                || prints
                || has_entry
                || !call.succeeded()
                || call.failure().is_some()
                || self.is_unfinished(call));
        if self.isolates {
            self.looked_at.clear();
            self.looked_at.extend(call.snapshots().map(|snapshot| (snapshot.object, snapshot.range())));
            let whole = accesses.iter().filter_map(|access| self.player.state.whole(access.owner, false));
            self.looked_at.extend(whole.chain(accesses.iter().copied()).map(|it| (it.owner, it.layout.span())));
        }
        let inputs = if is_command { self.before(call, &accesses)? } else { Default::default() };
        if self.is_over {
            return Ok(PlayOutcome::Skipped);
        }
        if let Disposition::Replaced(_) = step.fate {
            self.explain_replacement(call);
        }
        let mut played = PlayOutcome::Skipped;
        while let [part, rest @ ..] = *pending {
            played = self.player.play(part, wait)?;
            if matches!(played, PlayOutcome::Accepted | PlayOutcome::Read(_))
                && part.function.enqueues
                && part.succeeded()
            {
                let own = (step.fate != Disposition::Run).then(|| self.player.state.accesses(part));
                self.find_entries(part, own.as_ref().unwrap_or(&accesses));
                let (state, kernel_cache) = (&self.player.state, &mut self.player.kernel_cache);
                self.lineage.note(part, own.as_ref().unwrap_or(&accesses), state, kernel_cache, self.isolates);
            }
            self.apply(part);
            *pending = rest;
            self.fill_fresh(part)?;
            if let Some(made) = part.result().filter(|made| self.isolates && self.player.exists(*made)) {
                self.check_creation(part, made)?;
                self.start_watching(made)?;
            }
        }
        let printed = (prints && self.collects_printed).then(|| self.take_printed(call));
        if is_command && call.succeeded() && call.failure().is_none() {
            self.note_coverage(call, &played);
            if let PlayOutcome::Read(read) = &played {
                self.check_read_back(call, read)?;
            }
            self.after(step, &accesses, &inputs)?;
            printed.into_iter().for_each(|printed| self.check_printed(call, &printed));
            self.restore_ignored(call, &accesses)?;
        } else if is_command {
            if self.job.mode == Mode::Observe {
                self.after(step, &accesses, &inputs)?;
            }
            self.give_up_on(&accesses);
        }
        Ok(played)
    }

    fn check_creation(&mut self, call: &Call, made: ObjectId) -> Result<(), PlayError> {
        let Some(whole) = self.player.state.whole(made, true).filter(|whole| whole.owner == made) else {
            return Ok(());
        };
        self.looked_at.push((made, whole.layout.span()));
        self.check_upload(call, &[whole])
    }

    fn explain_replacement(&mut self, call: &Call) {
        match call.function.action {
            Action::MakeProgram => self.say(Event::Adapted, "the binary's source is built instead"),
            Action::MakeShared => self.say(Event::Adapted, "a plain object stands in for one shared with OpenGL"),
            Action::RunNative => self.say(Event::Adapted, "a native kernel cannot travel, so its effect is copied in"),
            Action::RunCommands => self.say(Event::Adapted, "the command buffer's commands are enqueued one by one"),
            _ => {}
        }
    }

    /// Goes on as if the calls had been made: with the memory that the recording shows, and without what they make.
    fn leave_out(&mut self, call: &Call, pending: &[Call]) -> Result<(), Damage> {
        if self.is_over {
            return Ok(());
        }
        let accesses = if call.function.enqueues { self.player.state.accesses(call) } else { Vec::new() };
        for part in pending {
            self.apply(part);
            let spoilt = match part.function.action {
                Action::Build | Action::Compile => part.handle(Kind::Program),
                Action::Link => part.result(),
                Action::SetArg | Action::SetExecInfo => part.handle(Kind::Kernel),
                _ => None,
            };
            spoilt.filter(|_| part.succeeded()).into_iter().for_each(|id| self.player.release_object(id));
        }
        self.give_up_on(&accesses);
        self.just_left.clear();
        if !self.isolates {
            self.doubtful_from = Some(self.doubtful_from.map_or(call.index, |from| from.min(call.index)));
        }
        match self.restore_outputs(call) {
            Err(PlayError::Damaged(damage)) => Err(damage),
            _ => Ok(()),
        }
    }

    fn apply(&mut self, call: &Call) {
        let ended = self.player.apply(call);
        self.forget(&ended);
    }

    fn forget(&mut self, ended: &[ObjectId]) {
        for id in ended {
            self.lineage.forget(*id);
            self.entries.forget(*id);
            self.watch.forget(*id);
            self.trails.remove(id);
        }
    }

    fn is_unfinished(&self, call: &Call) -> bool {
        is_unfinished(call, self.player.trace.summary())
    }

    fn is_in_doubt(&self) -> bool {
        self.doubtful_from.is_some_and(|from| from <= self.current)
    }

    fn is_reporting(&self) -> bool {
        self.current >= self.job.from && self.job.mode != Mode::ReadBack
    }

    /// Makes a remark on the call in hand.
    fn say(&self, kind: fn(Note) -> Event, reason: impl Into<String>) {
        if self.is_reporting() {
            tell(kind(Note::new(self.current, Reason::todo(reason))));
        }
    }

    fn report(&mut self, finding: Finding, wrap: impl FnOnce(Box<Finding>) -> Event) {
        if self.is_reporting() && !self.is_over {
            if finding.verdict == Verdict::Differs && self.has_wrong_transfers() {
                tell(Event::WrongTransfers(self.current));
                self.is_over = true;
                return;
            }
            let launch = (finding.kernel.is_some() && finding.call == self.current)
                .then(|| self.player.driver.heartbeat.counts().launches);
            let event = wrap(Box::new(Finding { launch, ..finding }));
            let goes_on = match &event {
                Event::Finding(finding) if self.suppresses(finding) => return,
                Event::Finding(finding) => finding.handled,
                // Only the parent can find the call that made an input wrong, and that call may be an ignored one.
                _ => self.suppressions.ignores_anything(),
            };
            tell(event);
            self.is_over = !self.job.all && !goes_on;
        }
    }

    /// Whether a difference may come from clreplay's own reads and writes, and so from no command of the trace.
    fn has_wrong_transfers(&mut self) -> bool {
        let has_wrong_copies = self.player.has_wrong_copies();
        let mut places = self.looked_at.drain(..).filter(|place| self.probed.insert(place.clone()));
        has_wrong_copies
            || !self.job.by_maps && places.any(|(owner, range)| self.player.needs_maps(owner, range).is_ok_and(|it| it))
    }

    /// Reports bytes that differ before or outside a judged command, unless missing work may be the cause.
    fn report_drift(&mut self, finding: Finding, owner: ObjectId) {
        let group = self.group_of(owner).to_vec();
        match self.trails.get(&owner).map(|trail| trail.verified) {
            _ if self.is_in_doubt() => {
                self.say(Event::Lacking, "its memory differs, which work that was not recorded or not run may explain");
            }
            _ if !group.is_empty() => {
                let Suspect { call, function, kernel } = group[0].clone();
                let kernel = kernel.filter(|name| group.iter().all(|it| it.kernel.as_ref() == Some(name)));
                let more = if group.len() == MOST_GROUPED { "; only the first of them are named" } else { "" };
                let reason = format!(
                    "it ran at the same time as others, and what they left together is wrong by call {}{more}",
                    finding.call
                );
                let (varies, noticed_at) = (finding.varies.or(Some(false)), Some(finding.call));
                self.report(
                    Finding { call, function, kernel, varies, noticed_at, suspects: group, ..finding }
                        .with_reason(Reason::todo(reason)),
                    Event::Finding,
                );
            }
            Some(verified) => self.report(finding, |finding| Event::WrongInput(finding, owner, verified)),
            None => self.report(finding, Event::Finding),
        }
    }

    fn group_of(&self, owner: ObjectId) -> &[Suspect] {
        self.trails.get(&owner).map_or(&[], |trail| &trail.group)
    }

    /// The tolerance for memory outside a judged command: none, where it was last restored or written exactly.
    fn tolerance_between(&self, owner: ObjectId) -> Tolerance {
        if self.isolates && self.group_of(owner).is_empty() { Tolerance::EXACT } else { self.player.settings.tolerance }
    }

    fn count_judged(&self) {
        if self.is_reporting() && !self.is_over {
            self.player.driver.heartbeat.count(Counter::Judged);
        }
    }
}

/// Whether a command may write the bytes of an access, going by its kernel's source.
pub(crate) fn is_written(call: &Call, access: &Access, player: &mut Player) -> bool {
    player.kernel_cache.argument(call, access, &player.state).1
}

/// The last call at which each process's objects can be used, by itself or a fork of it; the earliest last.
fn process_ends(summary: &clreplay_format::Summary) -> Vec<(CallIndex, ProcessId)> {
    let mut ends: FxHashMap<ProcessId, CallIndex> = FxHashMap::default();
    for it in summary.processes.iter().rev() {
        let last = ends.get(&it.process.id).copied().max(it.last_call).unwrap_or_default();
        for id in [it.process.id].into_iter().chain(it.process.forked_from) {
            ends.entry(id).and_modify(|end| *end = last.max(*end)).or_insert(last);
        }
    }
    let mut ends: Vec<_> = ends.into_iter().map(|(process, last)| (last, process)).collect();
    ends.sort_by(|a, b| b.cmp(a));
    ends
}
