//! Applies the user's suppressions to the step in hand.

use super::Pass;
use super::entries::{Applied, Reached};
use crate::player::PlayError;
use crate::serve::tell;
use crate::suppress::CallOrArgument;
use crate::{Event, Finding, Note};
use clreplay_format::{Access, Call, Moment, Ranges};

impl Pass<'_> {
    /// Finds the entry for each part of memory that a command reaches. It must come before the lineage notes the
    /// command, since a copy inherits the entry of the bytes that it reads.
    pub(super) fn find_entries(&mut self, call: &Call, accesses: &[Access]) {
        let inherited = self.entry_of_source(call, accesses);
        if inherited.is_none() && !self.suppressions.may_match(call.into()) && self.entries.current().is_empty() {
            return;
        }
        for access in accesses {
            let (state, kernel_cache) = (&self.player.state, &mut self.player.kernel_cache);
            let writes = kernel_cache.argument(call, access, state).1;
            let name = state.kernel_of(call).zip(access.arg).and_then(|(kernel, arg)| {
                let declared =
                    || Some(kernel_cache.of(kernel)?.signature.parameters.get(arg as usize)?.name[..].into());
                kernel.param_name(arg).or_else(declared)
            });
            let place = CallOrArgument { arg: access.arg.map(|arg| (arg, name.as_deref())), ..call.into() };
            // A tolerance is for a launch's results. Its inputs must stay as they are.
            let entry = self.suppressions.find(place).filter(|it| it.ignore || writes || !call.is_launch());
            let applied = entry.map(|entry| Applied { entry, reason: entry.of_values(place).to_string().into() });
            let applied = applied.or_else(|| inherited.clone().filter(|_| writes));
            let reached = Reached { by: call.index, owner: access.owner, range: access.layout.span(), writes, applied };
            // A command that is judged alone has its recorded outputs put back, so nothing of it reaches a later one.
            if writes && reached.applied.is_some() && (!self.isolates || call.is_overlapped()) {
                self.entries.remember(reached.clone());
            }
            self.entries.reach(reached);
        }
    }

    /// The entry under which all that a copy reads was written.
    fn entry_of_source(&self, call: &Call, accesses: &[Access]) -> Option<Applied> {
        let entries = &self.entries;
        let [from, _] = accesses else { return None };
        let object = self.player.state.memory(from.object).filter(|_| entries.has_writes() && !call.is_launch())?;
        let parts = self.lineage.parts(from.owner, from.layout.span().into(), object);
        let mut each = parts.iter().map(|part| entries.of_write(from.owner, part.by, part.range.start));
        let first = each.next()??;
        each.all(|other| other == Some(first)).then(|| first.clone())
    }

    /// Puts the recorded bytes in place of ignored ones, so that later commands are not blamed for them.
    pub(super) fn restore_ignored(&mut self, call: &Call, accesses: &[Access]) -> Result<(), PlayError> {
        if self.suppressions.is_empty() || self.is_over || call.is_overlapped() {
            return Ok(());
        }
        if self.isolates {
            accesses.iter().for_each(|access| self.entries.forget(access.owner));
            // Reruns of a command that differs may have changed its inputs.
            let reran = self.last_ignored == Some(call.index);
            let inputs = call.snapshots().filter(|it| it.moment.is_input());
            let mut all = inputs.chain(call.snapshots().filter(|it| !it.moment.is_input())).filter(|_| reran);
            return all.try_for_each(|snapshot| self.put(snapshot, &snapshot.range().into()));
        }
        let mut bytes = Vec::new();
        for Reached { owner, range, writes, applied, .. } in self.entries.current().to_vec() {
            let Some(applied) = applied.filter(|it| writes && it.entry.ignore) else { continue };
            for snapshot in call.snapshots().filter(|it| it.moment == Moment::After && it.object == owner) {
                let Some(part) = Ranges::from(range.clone()).within(snapshot.range()).next() else { continue };
                self.player.read(owner, part.clone(), &mut bytes)?;
                if !self.player.trace.matches(&snapshot.data, part.start - snapshot.offset, &bytes)? {
                    self.entries.count(&applied);
                    self.put(snapshot, &part.into())?;
                }
            }
        }
        Ok(())
    }

    /// Drops a finding if an entry ignores its call, and says so.
    pub(super) fn suppresses(&mut self, finding: &Finding) -> bool {
        let Some(entry) = self.suppressions.ignoring(finding.into()) else { return false };
        self.last_ignored = Some(finding.call);
        tell(Event::Suppressed(entry.of_finding(finding)));
        true
    }

    /// Says that a call could not be made. That keeps the verdict from being `same`, unless an entry ignores the call.
    pub(super) fn say_not_run(&self, call: &Call, why: String) {
        match self.suppressions.ignoring(call.into()) {
            Some(entry) => self.say(Event::Suppressed, format!("{} {why}", entry.line)),
            None => self.say(Event::Lacking, why),
        }
    }

    /// Says which differences were suppressed in the step in hand.
    pub(super) fn say_suppressed(&mut self) {
        for reason in self.entries.end_step() {
            self.say(Event::Suppressed, &*reason);
        }
    }
}
