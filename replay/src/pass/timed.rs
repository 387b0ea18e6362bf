//! The mode that times commands. It compares nothing, and gives each command the inputs that it had in the app.

use super::statuses::StatusMode;
use super::steps::{self, CompletedCommand, MemoryMode};
use super::{Pass, saved_bytes};
use crate::Finding;
use crate::executor::PlayResult;
use crate::player::{DriverError, Timer};
use crate::timing::Report;
use clreplay_format::{Access, Call, Damage, Key, Kind, ObjectId, Text, Value};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::time::{Duration, Instant};

/// For how long a kernel's first launch is repeated before it is timed.
const WARM_UP: Duration = Duration::from_millis(5);

/// A launch that may write more bytes than this gets no warm-up, which would need a copy of them.
const MAX_SAVED: u64 = 256 << 20;

/// Plays a trace with this timer, which must be the player's.
pub(crate) fn run(pass: Pass, timer: &RefCell<Timer>) -> Result<(), Damage> {
    steps::run(pass, IgnoreRecordedFailures, TimedRun { timer, warm: FxHashSet::default(), has_restored: false })?;
    timer.borrow_mut().finish();
    Ok(())
}

/// What failed in the recording is not timed, so it may end in any way.
struct IgnoreRecordedFailures;

impl StatusMode for IgnoreRecordedFailures {
    const WAITS: bool = false;

    fn failed_again(&self, _: &Pass, _: &Call, _: DriverError) -> Option<Finding> {
        None
    }

    fn did_not_fail(&self, _: &Pass, _: &Call, _: bool, _: Option<Finding>) -> Option<Finding> {
        None
    }
}

struct TimedRun<'a> {
    timer: &'a RefCell<Timer>,
    /// The kernels that have been launched, each by its program and name.
    warm: FxHashSet<(ObjectId, Text)>,
    has_restored: bool,
}

impl MemoryMode for TimedRun<'_> {
    fn begin(&mut self, _: &mut Pass, call: &Call, _: &[Access]) {
        self.timer.borrow_mut().app_function = Some(call.function);
    }

    fn before(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        pass.restore_unknown_inputs(call)?;
        if self.timer.borrow().timing.restores_inputs && pass.is_full && !call.is_overlapped() {
            self.restore_other_inputs(pass, call)?;
        }
        let kernel = pass.state().kernel_of(call).filter(|_| call.is_launch() && call.failure().is_none());
        match kernel.is_some_and(|it| self.warm.insert((it.program_id, it.info.name.clone()))) {
            true => self.warm_up(pass, call, accesses),
            false => Ok(()),
        }
    }

    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult {
        pass.restore_effects(command.call)
    }
}

impl TimedRun<'_> {
    /// A kernel's time can depend on its data, so other results of one kernel must not reach the next.
    fn restore_other_inputs(&mut self, pass: &mut Pass, call: &Call) -> PlayResult {
        for input in call.snapshots().filter(|snapshot| snapshot.moment.is_input()) {
            if !pass.matches(input)? {
                pass.restore(input)?;
                if !std::mem::replace(&mut self.has_restored, true) {
                    (self.timer.borrow().send)(Report::InputsRestored);
                }
            }
        }
        Ok(())
    }

    /// A kernel's first launch in a process loads its code, and may find the device's clocks low. So it is made a few
    /// times and undone, if all that it changes is known.
    fn warm_up(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        let written: Vec<_> = accesses.iter().filter(|access| pass.may_write(call, access)).copied().collect();
        let size = written.iter().fold(0, |size: u64, access| size.saturating_add(access.layout.size()));
        let is_mapped = written.iter().any(|access| pass.state().is_mapped(access.owner));
        if size > MAX_SAVED || is_mapped || has_other_effects(pass, call, accesses) {
            return Ok(());
        }
        pass.player.finish_all()?;
        let saved = written.iter().map(|access| saved_bytes::save(pass, access)).collect::<PlayResult<Vec<_>>>()?;
        let (mut again, started) = (call.clone(), Instant::now());
        again.put(Key::event, Value::Null);
        loop {
            self.timer.borrow_mut().is_warming_up = true;
            let played = pass.player.play(&again, true);
            self.timer.borrow_mut().is_warming_up = false;
            played?;
            saved.iter().try_for_each(|bytes| bytes.restore(pass))?;
            if started.elapsed() >= WARM_UP {
                return Ok(());
            }
        }
    }
}

/// Whether a launch may print, or change more than the memory that it names.
fn has_other_effects(pass: &mut Pass, call: &Call, accesses: &[Access]) -> bool {
    let is_given_pointers = accesses.iter().any(|access| pass.is_allocation(access.owner))
        || pass.state().kernel_of(call).is_some_and(|kernel| kernel.settings().next().is_some());
    let types = pass.kernel_types(call);
    let behaviour = types.as_ref().and_then(|types| types.behaviour.as_ref());
    let may_print = call.handle(Kind::Kernel).is_some_and(|kernel| pass.player.prints(kernel));
    pass.player.keeps_state(call)
        || behaviour
            .map_or(is_given_pointers || may_print, |it| it.printf || it.writes_elsewhere || it.program_variables)
}
