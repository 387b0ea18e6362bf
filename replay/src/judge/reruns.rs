//! Runs a command again when it differs, to learn what sort of difference that is.

use super::{Pass, lineage};
use crate::compare::{Difference, Subject, Tolerance};
use crate::player::Stop;
use crate::serve::tell;
use crate::{Event, platform};
use clreplay_format::{Access, Call, Fate, Kind, Moment, Snapshot, Step, Value};
use std::ops::Range;

/// How often it is run unchanged, to see whether the device agrees with itself.
const REPEATS: usize = 3;

/// How often it is run from nudged inputs. Nudges can cancel, so one run leaves some values unmoved.
const NUDGED_RUNS: usize = 12;

/// Outputs whose bytes are not the recorded ones, each with those bytes if they differ beyond the tolerance.
type Wrong<'a> = [(&'a Snapshot, Option<Vec<u8>>)];

impl Pass<'_> {
    /// Whether the device disagrees with itself. If it does not, takes from `differences` what is amplified rounding.
    pub(super) fn second_thoughts(
        &mut self,
        step: &Step,
        accesses: &[Access],
        wrong: &Wrong,
        differences: &mut Vec<Difference>,
    ) -> Result<bool, Stop> {
        if step.fate != Fate::Run || self.player.keeps_state(&step.call) {
            return Ok(false);
        }
        let mut call = step.call.clone();
        call.set("event", Value::Null);
        let varies = self.varies(&call, wrong)?;
        let is_default = self.player.settings.tolerance == Tolerance::default();
        if !varies && is_default && call.is_launch() && differences.iter().any(Difference::may_be_amplified) {
            self.excuse_amplified(&call, accesses, wrong, differences)?;
        }
        platform::take_printed(1);
        if self.job.all || differences.is_empty() {
            self.restore(&call, Moment::is_input)?;
            self.restore(&call, |moment| moment == Moment::After)?;
        }
        Ok(varies)
    }

    fn restore(&mut self, call: &Call, chosen: impl Fn(Moment) -> bool) -> Result<(), Stop> {
        let mut snapshots = call.snapshots().filter(|snapshot| chosen(snapshot.moment));
        snapshots.try_for_each(|snapshot| self.put(snapshot, &snapshot.range().into()))
    }

    /// Whether the command leaves other bytes when it runs again from the same inputs.
    fn varies(&mut self, call: &Call, wrong: &Wrong) -> Result<bool, Stop> {
        let is_input =
            |it: &Snapshot| call.snapshots().any(|input| input.moment.is_input() && input.object == it.object);
        for _ in 0..REPEATS {
            self.restore(call, Moment::is_input)?;
            self.player.play(call, true)?;
            for (snapshot, first) in wrong.iter().filter(|it| is_input(it.0) && it.1.is_some()) {
                if Some(self.actual(snapshot)?) != *first {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn excuse_amplified(
        &mut self,
        call: &Call,
        accesses: &[Access],
        wrong: &Wrong,
        differences: &mut Vec<Difference>,
    ) -> Result<(), Stop> {
        let count = |differences: &[Difference]| differences.iter().map(|it| it.count).sum::<u64>();
        let mut doubted: Vec<_> =
            wrong.iter().filter_map(|(snapshot, bytes)| Some((*snapshot, bytes.clone()?))).collect();
        let (samples, mut random) = (self.samples(call, accesses), fastrand::Rng::with_seed(0));
        let mut left = Vec::new();
        for _ in 0..NUDGED_RUNS {
            self.run_nudged(call, &samples, &mut random)?;
            left.clear();
            for (snapshot, bytes) in &mut doubted {
                self.clear_doubts(call, accesses, snapshot, bytes)?;
                let tolerance = |by| if by == call.index { Tolerance::default() } else { Tolerance::EXACT };
                left.extend(self.differences(call, (snapshot, bytes), accesses, &tolerance, &samples)?);
            }
            // If the first run explains so little, the differences are no rounding.
            if 4 * count(&left) > 3 * count(differences) {
                return Ok(());
            }
            if left.is_empty() {
                break;
            }
        }
        let kernel = call.kernel.as_ref().map(|name| name.lossy()).unwrap_or_default();
        let reason = format!(
            "`{kernel}` amplifies rounding, so values may differ as they do when its inputs move by one step; --rtol \
             replaces that rule"
        );
        self.say(Event::Excused, reason);
        if left.is_empty() {
            tell(Event::Rounded(call.index));
        }
        *differences = left;
        Ok(())
    }

    /// Runs a launch with the floats that it reads, in memory and in its arguments, each one step off.
    fn run_nudged(
        &mut self,
        call: &Call,
        samples: &[(Subject, &Snapshot, Range<u64>)],
        random: &mut fastrand::Rng,
    ) -> Result<(), Stop> {
        self.restore(call, Moment::is_input)?;
        for (subject, snapshot, span) in samples {
            let mut bytes = vec![0; (span.end - span.start) as usize];
            self.player.trace.read_into(&snapshot.data, span.start - snapshot.offset, &mut bytes)?;
            subject.nudge(&mut bytes, random);
            self.player.poke(snapshot.object, span.start, &mut bytes)?;
        }
        let Some((kernel, id)) = self.player.state.kernel_of(call).zip(call.handle(Kind::Kernel)) else {
            return Ok(());
        };
        let (types, mut changed) = (self.player.readings.of(kernel), Vec::new());
        for setting in kernel.setup(id).collect::<Vec<_>>() {
            let Value::Bytes(recorded) = setting.arg("arg_value") else { continue };
            let (mut bytes, mut nudged) = (recorded.clone(), setting.clone());
            let index = setting.arg("arg_index").number() as usize;
            Subject::argument(types.as_deref(), index, None).nudge(&mut bytes.0, random);
            nudged.set("arg_value", Value::Bytes(bytes));
            self.player.play(&nudged, false)?;
            changed.push(setting);
        }
        self.player.play(call, true)?;
        changed.iter().try_for_each(|setting| self.player.play(setting, false).map(drop))
    }

    /// Puts the recorded value into `doubted` wherever the nudged run explains its error.
    fn clear_doubts(
        &mut self,
        call: &Call,
        accesses: &[Access],
        snapshot: &Snapshot,
        doubted: &mut [u8],
    ) -> Result<(), Stop> {
        let (expected, nudged) = (self.player.trace.read(&snapshot.data)?, self.actual(snapshot)?);
        for access in accesses.iter().filter(|access| access.owner == snapshot.object) {
            let (subject, writes) = lineage::argument(call, access, &self.player.state, &mut self.player.readings);
            let span = access.layout.span();
            if writes && snapshot.offset <= span.start && span.end <= snapshot.range().end {
                let part = (span.start - snapshot.offset) as usize..(span.end - snapshot.offset) as usize;
                subject.clear_doubts(&expected[part.clone()], &mut doubted[part.clone()], &nudged[part]);
            }
        }
        Ok(())
    }
}
