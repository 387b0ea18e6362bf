//! Describes the values that a reproducer expects, and computes them.

use super::Error;
use crate::copy;
use crate::run::{self, Scope, rerecord};
use crate::sources::{self, Source};
use clreplay_format::{Call, CallIndex, Damage, Key, Text, Trace, Value};
use clreplay_model::reasons::ExpectedFrom;
use clreplay_replay::{Finding, Runner, Verdict};
use clreplay_source::BuildOptions;

/// What reports call a device's driver.
pub(super) fn driver_name(runner: &Runner) -> String {
    runner.target.device.platform_name().lossy().trim().into()
}

/// A way to compute the expected values, also for other inputs than the recorded ones.
#[derive(Clone)]
pub(super) struct ExpectedRun {
    pub runner: Runner,
    /// Changes a build's options. It is absent only if the run builds what the runner would.
    options: Option<fn(&mut BuildOptions)>,
}

impl ExpectedRun {
    pub fn on(runner: &Runner) -> Self {
        Self { runner: runner.clone(), options: None }
    }

    pub fn with_options(runner: &Runner, change: fn(&mut BuildOptions)) -> Self {
        Self { runner: runner.clone(), options: Some(change) }
    }

    /// With each source of `trace` changed, after the user's own edits.
    pub fn with_sources(runner: &Runner, trace: &Trace, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<Self, Damage> {
        let mut changing = runner.clone();
        let edit = |Source { text, .. }| {
            let edited = runner.settings.edits.iter().find(|(recorded, _)| *recorded == text).map_or(&text, |it| &it.1);
            (text.clone(), Text(change(edited)))
        };
        changing.settings.edits = sources::gather(trace)?.texts.into_iter().map(edit).collect();
        Ok(Self::with_options(&changing, |_| ()))
    }

    /// Its device, if that runs a trace as it is, and fast enough to check each step of a reduction.
    pub fn as_reference(&self) -> Option<&Runner> {
        Some(&self.runner).filter(|runner| self.options.is_none() && !runner.target.is_oclgrind())
    }

    /// Its runner, with the change made to the options that the runner adds.
    pub fn with_own_options(&self) -> Runner {
        let mut runner = self.runner.clone();
        runner.settings.build_options = self.changed(&runner.settings.build_options);
        runner
    }

    fn changed(&self, options: &[u8]) -> Text {
        let mut options = BuildOptions::parse(options);
        self.options.inspect(|change| change(&mut options));
        Text(options.to_bytes())
    }

    /// The trace's own calls and options with this run's results; `None` unless every call goes as recorded or better.
    pub fn record(&self, trace: &Trace) -> Result<Option<Trace>, Error> {
        if self.options.is_none() {
            let (recorded, stopped) = rerecord(trace, &self.runner, &mut |_| ())?;
            return Ok(stopped.is_none().then_some(recorded));
        }
        let (runner, mut own_options) = (self.with_own_options(), Vec::new());
        let varied = copy::changed(trace, trace.summary(), |call| {
            if is_compilation(call) {
                own_options.push(call.get(Key::options).clone());
                call.put(Key::options, Value::Bytes(self.changed(call.get(Key::options).bytes())));
            }
            Ok(())
        })?;
        let (Some(recorded), mut own_options) = (Self::on(&runner).record(&varied)?, own_options.into_iter()) else {
            return Ok(None);
        };
        let restore = |call: &mut Call| {
            if is_compilation(call) {
                call.put(Key::options, own_options.next().unwrap_or_default());
            }
            Ok(())
        };
        Ok(Some(copy::changed(&recorded, recorded.summary(), restore)?))
    }
}

fn is_compilation(call: &Call) -> bool {
    call.is_build() && !call.function.takes(Key::input_programs)
}

pub(super) fn unoptimised(runner: &Runner) -> ExpectedRun {
    ExpectedRun::with_options(runner, |options| {
        *options = BuildOptions::parse(&[&options.to_bytes()[..], b" -cl-opt-disable"].concat());
    })
}

/// A trace that holds the call which a report is about, with that call's number in it.
pub(super) struct TraceWithCall {
    pub trace: Trace,
    pub call: CallIndex,
}

/// Which values count as right.
pub(super) struct Expected {
    pub from: ExpectedFrom,
    /// The call with those values, unless they are the recorded ones.
    pub values: Option<TraceWithCall>,
    pub run: Option<ExpectedRun>,
    /// The launch that has those values, if the cause is at another call.
    pub launch: Option<CallIndex>,
    /// Whether the recording has wrong values, and this device the expected ones.
    pub blames_recording: bool,
}

impl Expected {
    /// The recorded values, for which nothing else speaks.
    pub fn recorded() -> Self {
        Self { from: ExpectedFrom::Recording, values: None, run: None, launch: None, blames_recording: false }
    }

    /// How this device's results differ from them, if they do.
    pub fn difference_on(&self, runner: &Runner) -> Result<Option<Finding>, Error> {
        let Some(TraceWithCall { trace, call }) = &self.values else { return Ok(None) };
        let runner = runner.clone().measuring_on(self.measuring_runner().unwrap_or(runner));
        let outcome = run::bisect(trace, &runner, Scope::default(), &mut |_| ())?;
        Ok(outcome.unhandled().filter(|found| found.verdict == Verdict::Differs && found.call == *call).cloned())
    }

    /// Rounding is measured where the values come from, so that a faulty device cannot widen its own allowance.
    pub fn measuring_runner(&self) -> Option<&Runner> {
        self.run.as_ref().map(|run| &run.runner).filter(|runner| !runner.target.is_oclgrind())
    }

    /// What `run` computes for a call of `trace`, or else the recorded values.
    pub fn computed(from: ExpectedFrom, run: ExpectedRun, trace: &Trace, call: CallIndex) -> Result<Self, Error> {
        let Some(trace) = run.record(trace)? else { return Ok(Self::recorded()) };
        Ok(Self { from, values: Some(TraceWithCall { trace, call }), run: Some(run), ..Self::recorded() })
    }
}
