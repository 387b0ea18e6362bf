//! Decides whether the driver ended a launch for running too long.
//!
//! A wild write gives the same statuses. What tells the two apart is that the launch really takes long, and that
//! neither guard zones nor checks of its accesses find a fault. Each run is slow, so there are few.

use crate::explain::kernel::access_checks;
use crate::explain::launch::LaunchExaminer;
use crate::explain::oclgrind::Oclgrind;
use crate::explain::{Cause, Error, Options};
use crate::isolated::{Area, Experiment, RunInput, RunResult, is_seen_here};
use crate::platform::HAS_TDR;
use crate::run::long_launch::{
    LongLaunch, SHORTEST_WATCHDOG, TDR_DELAY, is_gpu, is_recorded_under_tdr, means_lost_device,
};
use clreplay_format::{Device, Moment, Trace};
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_model::recorded_device;
use clreplay_replay::{Event, Finding, Target, Verdict};
use std::time::{Duration, Instant};

const TIMING: &str = "the launch's time";

/// The guard zones hold a byte that kernels seldom write, as they do zero.
const GUARD_FILL: u8 = 0x4B;

const TDR_EVIDENCE: [&str; 2] = [
    "so Windows has probably reset the GPU (TDR), as it does by default when that is busy for 2 s",
    r"to confirm it, set the DWORD TdrDelay in HKLM\SYSTEM\CurrentControlSet\Control\GraphicsDrivers to more seconds, and restart",
];

/// Why a launch is suspected.
pub(in crate::explain) struct Suspicion<'a> {
    /// What the recording shows, with the recorded device.
    recorded: Option<(&'a LongLaunch, &'a Device)>,
    /// Whether this device is lost too when the launch runs alone.
    fails_here: bool,
    /// Whether the suspect is Windows, as opposed to a driver's own watchdog.
    is_tdr: bool,
}

impl<'a> Suspicion<'a> {
    /// Run alone on `device`, the launch gave `finding` and `took` this long, with its build.
    pub fn new(
        trace: &'a Trace,
        long: Option<&'a LongLaunch>,
        target: &Target,
        finding: Option<&Finding>,
        took: Duration,
    ) -> Option<Self> {
        let (recorded, device) = (long.zip(recorded_device(trace.summary())), &target.device);
        // Another machine runs Linux.
        let has_tdr = HAS_TDR && target.host().is_none() && is_gpu(device);
        let loses_device = |it: &Finding| {
            let dies = has_tdr && it.verdict == Verdict::Crash && took >= TDR_DELAY;
            it.kernel.is_some() && is_seen_here(it) && (dies || it.code.is_some_and(means_lost_device))
        };
        let fails_here = finding.is_some_and(loses_device);
        let is_tdr = (fails_here && has_tdr) || (recorded.is_some() && is_recorded_under_tdr(trace));
        (recorded.is_some() || (fails_here && took >= SHORTEST_WATCHDOG)).then_some(Self {
            recorded,
            fails_here,
            is_tdr,
        })
    }
}

/// The last run that was made, with the time from its inputs being in place until it ended. A CPU driver may compile
/// the kernel in the first run, so there is a second unless the device `is_lost` in the first.
fn timed_run(experiment: &Experiment, is_lost: bool) -> Result<(RunResult, Duration), Error> {
    let (mut started, mut ended) = (None, None);
    let inputs = [RunInput::Filled(Area::GuardZones, None, GUARD_FILL); 2];
    let mut runs = experiment.run_watched(&inputs[usize::from(is_lost)..], &mut |event| {
        match event {
            Event::Memory(memory) if memory.place.is_some_and(|(.., moment)| moment == Moment::Before) => {
                (started, ended) = (Some(Instant::now()), None);
            }
            Event::Memory(_) | Event::Finding(_) => _ = ended.get_or_insert_with(Instant::now),
            _ => {}
        }
        None
    })?;
    let time = started.map(|started| ended.unwrap_or_else(Instant::now).saturating_duration_since(started));
    let last = runs.iter().rposition(|run| !matches!(run, RunResult::NotRun(_))).unwrap_or(0);
    Ok((runs.swap_remove(last), time.unwrap_or_default()))
}

impl LaunchExaminer<'_, '_> {
    /// Makes the few experiments that a slow launch can afford. Gives `false` if the launch proves to be quick, or
    /// fails in another way, so that the usual experiments are wanted.
    pub(in crate::explain) fn examine_slow_launch(
        &mut self,
        Suspicion { recorded, fails_here, is_tdr }: Suspicion,
        oclgrind: Option<&Oclgrind>,
        options: Options,
    ) -> Result<bool, Error> {
        let (run, time) = timed_run(&self.experiment, fails_here)?;
        self.diagnosis.tried(TIMING);
        let seconds = time.as_secs_f64();
        let here = match &run {
            RunResult::Finished(..) => format!("on this device it finishes in {seconds:.2} s"),
            RunResult::Failed(Verdict::Error, why) => format!("on this device it runs for {seconds:.2} s, then {why}"),
            RunResult::Failed(Verdict::Crash, why) if fails_here && is_tdr && time >= TDR_DELAY => {
                format!("on this device it runs for {seconds:.2} s, then {why}")
            }
            RunResult::Failed(Verdict::Hang, _) => {
                format!("on this device it has not ended after {seconds:.0} s, so it may never end")
            }
            _ => return Ok(false),
        };
        let is_confirmed = match recorded {
            Some((long, device)) => self.confirms(long, device, &run, time, is_tdr),
            None => fails_here && run.memory().is_none() && time >= if is_tdr { TDR_DELAY } else { SHORTEST_WATCHDOG },
        };
        if !is_confirmed {
            recorded.iter().for_each(|(long, _)| self.diagnosis.remark(ExperimentRemark::QuickHere(long.time, time)));
            return Ok(false);
        }

        self.blame_guard_writes(std::slice::from_ref(&run));
        let unchecked = access_checks::UncheckedRuns { baseline: Some(&run), finding: self.finding };
        access_checks::blame(&self.experiment, unchecked, self.diagnosis)?;
        // Oclgrind gets through only the start of such a launch, which is worth its time if nothing else finished.
        if let Some(oclgrind) = oclgrind.filter(|_| run.memory().is_none() && !self.diagnosis.has_any_cause()) {
            self.quote_oclgrind(&oclgrind.simulate(self.launch, false, options.oclgrind_time)?);
        }
        self.diagnosis.not_tried("other experiments", Untried::TooSlow);
        if self.diagnosis.has(Cause::OutOfBounds) {
            return Ok(true);
        }
        let memory = match run.memory() {
            Some(_) => "it leaves its guard zones alone, and no access out of bounds was found",
            None => "no access out of bounds was found, though no run finished, so one cannot be ruled out",
        };
        let lines = recorded.map(|(long, _)| recorded_evidence(long)).into_iter().chain([here, memory.into()]);
        lines.for_each(|line| _ = self.diagnosis.blame(Cause::Watchdog, line));
        let general = ["so the driver's watchdog has probably ended it for running too long"];
        let conclusion = if is_tdr { &TDR_EVIDENCE[..] } else { &general };
        conclusion.iter().for_each(|line| _ = self.diagnosis.blame(Cause::Watchdog, *line));
        Ok(true)
    }

    /// Whether the recorded time was the launch's own, and not that of a compiler, of earlier commands or of the app.
    fn confirms(&self, long: &LongLaunch, recorded: &Device, run: &RunResult, time: Duration, is_tdr: bool) -> bool {
        let is_other_device = recorded.name() != self.experiment.runner.target.device.name();
        // A GPU's driver compiles beforehand, so a launch that was timed by itself took that long, however fast this
        // device is.
        let was_timed_alone = long.failed == long.launch
            && long.status.is_some()
            && is_gpu(recorded)
            && is_other_device
            && run.memory().is_some();
        // On the recorded device itself, a launch that Windows ended takes as long again.
        let shortest = if is_tdr && !is_other_device { TDR_DELAY } else { SHORTEST_WATCHDOG / 2 };
        time >= shortest || was_timed_alone
    }
}

fn recorded_evidence(LongLaunch { launch, time, failed, status }: &LongLaunch) -> String {
    let seconds = time.as_secs_f64();
    let Some(status) = status else {
        return format!(
            "in the recording the launch runs for up to {seconds:.1} s, then the app dies in call {}",
            failed.call
        );
    };
    if failed == launch {
        return format!("in the recording the launch runs for {seconds:.1} s, then fails with {status}");
    }
    let (call, function) = (failed.call, &failed.function);
    format!("in the recording the launch runs for up to {seconds:.1} s, then call {call}, {function}, gives {status}")
}
