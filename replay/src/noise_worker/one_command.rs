//! Runs one command of a `full` trace from its recorded inputs, without running the commands before it.

use crate::job::RerunTarget;
use crate::player::{PlayError, Player};
use crate::{platform, sink::Sink};
use clreplay_format::{Call, CallIndex, Calls, Disposition, Fact, Key, Kind, ObjectId, RunOrder, Step, Value};
use clreplay_model::reasons::Unplayable;
use rustc_hash::FxHashMap;

/// A place in the trace's run order. It only moves on, so all the commands of a trace cost one walk.
pub(super) struct CommandRunner<'a> {
    order: RunOrder<Calls<'a>>,
    /// The command, which has not been applied to the state.
    step: Option<Step>,
    /// The call that creates each buffer and image. Only those that a command uses are created, so this worker needs
    /// little of the device's memory beside the one that is verifying.
    creators: FxHashMap<ObjectId, Call>,
    made: Vec<ObjectId>,
    has_run: bool,
}

impl<'a> CommandRunner<'a> {
    /// Moves to a command, from the start if it has been passed.
    pub fn seek<'s>(
        place: &'s mut Option<Self>,
        player: &mut Player<'a>,
        call: CallIndex,
    ) -> Result<&'s mut Self, PlayError> {
        if place.as_mut().map(|it| it.advance(player, call)).transpose()? != Some(true) {
            player.reset();
            let order = RunOrder::new(player.trace.calls(CallIndex(0)), player.trace.summary().highest_id)
                .with_recorded_binaries(player.settings.recorded_binaries);
            let fresh = Self { order, step: None, creators: FxHashMap::default(), made: Vec::new(), has_run: false };
            place.insert(fresh).advance(player, call)?;
        }
        Ok(place.as_mut().ok_or(Unplayable::CommandNotReached)?)
    }

    fn advance(&mut self, player: &mut Player, call: CallIndex) -> Result<bool, PlayError> {
        while self.step.as_ref().is_none_or(|step| step.call.index != call || step.fate == Disposition::Restore) {
            self.made.drain(..).rev().for_each(|id| player.release_object(id));
            self.has_run = false;
            if let Some(step) = self.step.take() {
                step.calls().iter().for_each(|part| self.skip(player, part));
            }
            self.step = self.order.next(&player.state).transpose()?;
            if self.step.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn skip(&mut self, player: &mut Player, call: &Call) {
        match call.created().next() {
            // Pointers to it are translated from now on.
            Some((Kind::Mem, _)) if call.device_address().is_some() => _ = player.play(call, false),
            Some((Kind::Mem, id)) => _ = self.creators.insert(id, call.clone()),
            // What cannot be made shows when a command needs it.
            Some((Kind::Context | Kind::Queue | Kind::Sampler | Kind::Allocation, _)) => _ = player.play(call, false),
            _ => {}
        }
        player.apply(call).iter().for_each(|ended| _ = self.creators.remove(ended));
    }

    fn create(&mut self, player: &mut Player, id: ObjectId) -> Result<(), PlayError> {
        let Some(creator) = self.creators.remove(&id) else { return Ok(()) };
        let mut parents = creator.uses().filter(|(kind, _)| *kind == Some(Kind::Mem));
        let made = match player.exists(id) {
            true => Ok(()),
            false => parents.try_for_each(|(_, parent)| self.create(player, parent)).and_then(|()| {
                self.made.push(id);
                player.play(&creator, false).map(drop)
            }),
        };
        drop(parents);
        self.creators.insert(id, creator);
        made
    }

    /// Runs the command, and sends its results. A launch on which the noise has no effect is not run.
    pub fn run(&mut self, player: &mut Player, target: &RerunTarget, sink: &dyn Sink) -> Result<(), PlayError> {
        let step = self.step.clone().ok_or(Unplayable::CommandNotReached)?;
        let (call, accesses) = (&step.call, player.state.accesses(&step.call));
        player.driver.heartbeat.set_call(call.index);
        if call.is_launch() && !player.prepare_noise(call)? {
            return Ok(());
        }
        let inputs = || call.snapshots().filter(|snapshot| snapshot.moment.is_input());
        let objects = accesses.iter().map(|access| access.object).chain(inputs().map(|snapshot| snapshot.object));
        objects.into_iter().try_for_each(|id| self.create(player, id))?;
        for input in inputs() {
            let mut own = accesses.iter().filter(|access| access.owner == input.object).peekable();
            let may_have_changed =
                own.peek().is_none() || own.any(|it| player.kernel_cache.argument(call, it, &player.state).1);
            if !self.has_run || may_have_changed {
                player.restore(input.object, input.offset, &input.data, &input.range().into())?;
            }
        }
        self.has_run = true;
        for part in step.calls() {
            let mut part = part.clone();
            part.put(Key::event, Value::Null);
            player.play(&part, true)?;
            // A command buffer's launches have their arguments set between them.
            if step.fate != Disposition::Run {
                player.apply(&part);
            }
        }
        let send = |bytes| sink.send_result(call.index, bytes);
        let printed = platform::take_printed(Fact::PRINTED_LIMIT);
        let RerunTarget::Memory(_, places) = target else {
            send(printed);
            return Ok(());
        };
        for (owner, range) in places {
            // An image is read whole.
            let whole = player.state.memory(*owner).filter(|it| it.image().is_some()).map(|it| it.range.clone());
            let (read, mut bytes) = (whole.unwrap_or(range.clone()), Vec::new());
            player.read(*owner, read.clone(), &mut bytes)?;
            bytes.truncate(range.end.saturating_sub(read.start) as usize);
            bytes.drain(..bytes.len().min(range.start.saturating_sub(read.start) as usize));
            send(bytes);
        }
        Ok(())
    }
}
