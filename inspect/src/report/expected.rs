//! Describes the values that a reproducer expects, and computes them.

use super::{Error, copy};
use crate::run::rerecord;
use clreplay_format::{Call, CallIndex, Key, Text, Trace, Value};
use clreplay_model::reasons::ExpectedFrom;
use clreplay_replay::Runner;
use clreplay_source::BuildOptions;

/// What reports call a device's driver.
pub(super) fn driver_name(runner: &Runner) -> String {
    runner.target.device.platform_name().lossy().trim().into()
}

/// A way to compute the expected values, also for other inputs than the recorded ones.
#[derive(Clone)]
pub(super) struct ExpectedRun {
    pub runner: Runner,
    /// Changes a build's options.
    options: Option<fn(&mut BuildOptions)>,
}

impl ExpectedRun {
    pub fn on(runner: &Runner) -> Self {
        Self { runner: runner.clone(), options: None }
    }

    pub fn with_options(runner: &Runner, change: fn(&mut BuildOptions)) -> Self {
        Self { runner: runner.clone(), options: Some(change) }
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
        copy::changed(&recorded, recorded.summary(), restore).map(Some)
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
    /// Whether the recording has wrong values, and this device the expected ones.
    pub blames_recording: bool,
}

impl Expected {
    /// The recorded values, for which nothing else speaks.
    pub fn recorded() -> Self {
        Self { from: ExpectedFrom::Recording, values: None, run: None, blames_recording: false }
    }

    /// What `run` computes for a call of `trace`, or else the recorded values.
    pub fn computed(from: ExpectedFrom, run: ExpectedRun, trace: &Trace, call: CallIndex) -> Result<Self, Error> {
        let Some(trace) = run.record(trace)? else { return Ok(Self::recorded()) };
        Ok(Self { from, values: Some(TraceWithCall { trace, call }), run: Some(run), blames_recording: false })
    }
}
