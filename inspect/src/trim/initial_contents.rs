//! Gives each command of a trimmed trace its initial contents: the bytes that the calls which are left out had written.

use super::Error;
use super::builder::TrimBuilder;
use clreplay_format::{
    Action, Call, CallIndex, Contents, Fact, Kernel, Limitation, Moment, ObjectId, Ranges, Snapshot, Unwritten,
};
use clreplay_model::{Checkpoint, samples::is_sampled};
use clreplay_source::BuildOptions;
use std::collections::BTreeMap;

impl TrimBuilder<'_> {
    /// Turns what the command finds, and no kept call left, into `Given` snapshots with their masks.
    pub fn add_initial_contents(&mut self, call: &mut Call, checkpoint: &Checkpoint) -> Result<(), Error> {
        let is_host = self.trace.summary().origin.contents == Contents::Host;
        let needs_inputs = match is_sampled(self.trace) {
            true => self.trimmed.commands.add(call, &checkpoint.state)?,
            false if is_host && call.is_launch() && call.succeeded() => return Err(Error::NoContents(call.index)),
            false => is_host && call.succeeded(),
        };
        self.note_lost_device_state(call, checkpoint);
        for (owner, mut missing) in inputs(call, checkpoint) {
            let Some(memory) = checkpoint.state.memory(owner) else { continue };
            let provided = self.provided.entry(owner).or_default();
            for range in missing.clone().iter() {
                provided.within(range.clone()).for_each(|had| missing.remove(had));
                provided.insert(range);
            }
            if missing.is_empty() {
                continue;
            }
            let (mut untouched, mut unconfirmed) = (memory.untouched.clone(), memory.unconfirmed.clone());
            for (_, fact) in &mut call.facts {
                let Fact::Snapshot(snapshot) = fact else { continue };
                let range = snapshot.range();
                if snapshot.object == owner && snapshot.moment == Moment::Given {
                    [&mut untouched, &mut unconfirmed, &mut missing]
                        .into_iter()
                        .for_each(|set| set.remove(range.clone()));
                } else if snapshot.object == owner
                    && snapshot.moment == Moment::Before
                    && missing.within(range.clone()).eq([range.clone()])
                {
                    snapshot.moment = Moment::Given;
                    missing.remove(range);
                }
            }
            let mut facts = Vec::new();
            for piece in missing.clone().iter().flat_map(|range| checkpoint.bytes.slices(owner, range)) {
                let given =
                    |(offset, data)| Fact::Snapshot(Snapshot { object: owner, offset, moment: Moment::Given, data });
                facts.extend(piece.blobs(self.trace)?.into_iter().map(given));
                missing.remove(piece.range);
            }
            untouched.iter().for_each(|range| missing.remove(range));
            if needs_inputs && !missing.is_empty() {
                return Err(Error::NoContents(call.index));
            }
            // What cannot be given cannot be expected.
            unconfirmed.extend(missing.iter());
            if !call.facts().any(|fact| matches!(fact, Fact::Unwritten(masks) if masks.object == owner)) {
                let (untouched, unconfirmed) = (untouched.iter().collect(), unconfirmed.iter().collect());
                facts.push(Fact::Unwritten(Unwritten { object: owner, untouched, unconfirmed }));
            }
            call.facts.splice(..0, facts.into_iter().map(|fact| (CallIndex(0), fact)));
        }
        Ok(())
    }

    /// Notes the bytes that a kept call leaves as they are in the source.
    pub fn note_written(&mut self, call: &Call, checkpoint: &Checkpoint) {
        if let Some(memory) =
            call.result().and_then(|id| checkpoint.state.new_memory(call, id).filter(|new| new.owner == id))
            && call.upload().is_some()
        {
            self.provided.entry(memory.owner).or_default().insert(memory.range);
        }
        let accesses =
            if call.function.enqueues && call.succeeded() { checkpoint.state.accesses(call) } else { Vec::new() };
        accesses.iter().for_each(|access| self.overlaps.note(call, access, true));
        for access in accesses.iter().filter(|access| access.writes) {
            let provided = self.provided.entry(access.owner).or_default();
            match self.overlaps.is_split(access.owner) {
                true => provided.remove(access.layout.span()),
                false => provided.extend(access.layout.tracked_rows().into_iter().flatten().map(|(_, row)| row)),
            }
        }
    }

    /// Notes the bytes that a call which is left out may have changed.
    pub fn note_left_out(&mut self, call: &Call, checkpoint: &Checkpoint) {
        if !call.function.enqueues || !call.succeeded() {
            return;
        }
        let accesses = checkpoint.state.accesses(call);
        accesses.iter().for_each(|access| self.overlaps.note(call, access, false));
        let written = accesses.iter().filter(|access| access.writes).map(|access| (access.owner, access.layout.span()));
        let snapshots = call.snapshots().filter(|snapshot| snapshot.moment != Moment::Before);
        for (owner, range) in written.chain(snapshots.map(|snapshot| (snapshot.object, snapshot.range()))) {
            self.provided.get_mut(&owner).into_iter().for_each(|provided| provided.remove(range.clone()));
        }
        self.used_pipes.extend(checkpoint.state.pipes(call));
        self.used_programs.extend(checkpoint.state.kernel_of(call).map(|kernel| kernel.program.made_by));
    }

    /// Notes what launches that are left out may have put where no call can see it.
    fn note_lost_device_state(&mut self, call: &Call, checkpoint: &Checkpoint) {
        let has_packets = checkpoint.state.pipes(call).any(|pipe| self.used_pipes.remove(&pipe));
        let has_variables = checkpoint.state.kernel_of(call).is_some_and(|kernel| {
            self.used_programs.contains(&kernel.program.made_by)
                && self.uses_program_variables(kernel)
                && self.used_programs.remove(&kernel.program.made_by)
        });
        let lost = [
            has_packets.then_some("the packets that earlier launches wrote to a pipe"),
            has_variables.then_some("the values that earlier launches wrote to program-scope variables"),
        ];
        self.trimmed.limitations.extend(lost.into_iter().flatten().map(|what| Limitation {
            call: Some(call.index),
            shapes_results: true,
            message: format!("the trimmed trace lacks {what}; trim to a range that includes those launches").into(),
        }));
    }

    fn uses_program_variables(&mut self, kernel: &Kernel) -> bool {
        let mut builds = kernel.program.sources().into_iter().filter_map(|part| part.build.as_ref());
        builds.any(|build| BuildOptions::parse(&build.options).allows_program_variables())
            && self.types.has_variables(kernel)
    }
}

/// For each owner, the bytes on which the command's results or its snapshots depend.
fn inputs(call: &Call, checkpoint: &Checkpoint) -> BTreeMap<ObjectId, Ranges> {
    let overwrites = matches!(call.function.action, Action::Transfer(_) | Action::Unmap);
    let accesses = checkpoint.state.accesses(call);
    let read = accesses.iter().filter(|access| !(overwrites && access.writes));
    let read = read.map(|access| (access.owner, access.layout.span()));
    let verified = call.snapshots().filter(|it| it.moment != Moment::Effect).map(|it| (it.object, it.range()));
    let mut found = BTreeMap::<_, Ranges>::new();
    for (owner, range) in read.chain(verified) {
        found.entry(owner).or_default().insert(range);
    }
    found
}
