//! Chooses the values that a reproducer expects: those of the side that the evidence favours.

use super::{Error, FailureAnalysis, copy, votes};
use crate::explain::{Cause, relaxes};
use crate::run::{self, rerecord};
use crate::trim::trim;
use clreplay_format::{Blob, Call, CallIndex, Contents, Damage, Fact, Key, Ranges, Text, Trace, Value};
use clreplay_model::reasons::ExpectedFrom;
use clreplay_replay::{Runner, Verdict};
use clreplay_source::BuildOptions;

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

    fn with_options(runner: &Runner, change: fn(&mut BuildOptions)) -> Self {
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
    fn computed(from: ExpectedFrom, run: ExpectedRun, trace: &Trace, call: CallIndex) -> Result<Self, Error> {
        let Some(trace) = run.record(trace)? else { return Ok(Self::recorded()) };
        Ok(Self { from, values: Some(TraceWithCall { trace, call }), run: Some(run), blames_recording: false })
    }

    pub fn choose(analysis: &FailureAnalysis) -> Result<Self, Error> {
        let Some((runner, focus)) = analysis.runner.zip(analysis.focus()) else { return Ok(Self::recorded()) };
        let (trace, finding) = (analysis.trace, analysis.finding.as_ref());
        if finding.is_some_and(|finding| finding.verdict != Verdict::Differs) || analysis.host_mistake().is_some() {
            return Ok(Self::recorded());
        }
        if let Some(reference) = analysis.reference.filter(|_| finding.is_some()) {
            let from = ExpectedFrom::Reference(votes::name(reference));
            let values = Some(TraceWithCall { trace: rerecord(trace, reference, &mut |_| ())?.0, call: focus });
            return Ok(Self { from, values, run: Some(ExpectedRun::on(reference)), blames_recording: false });
        }

        let is_full = trace.summary().origin.contents == Contents::Full;
        let cause = analysis.explanation.causes.first();
        let launch = cause.map_or(Ok(None), |found| launch_alone(trace, runner, found.call))?;
        // A `full` trace is replayed with the recorded bytes in never-written memory, so they explain no difference.
        let may_be_unwritten = finding.is_none() || !is_full;
        match cause.map(|found| found.cause).zip(launch.as_ref()) {
            Some((Cause::Optimiser, launch)) => {
                return Self::computed(ExpectedFrom::Unoptimised, unoptimised(runner), &launch.trace, launch.call);
            }
            Some((Cause::FastMath, launch)) => {
                let strict = ExpectedRun::with_options(runner, |options| options.retain(|it| !relaxes(it)));
                return Self::computed(ExpectedFrom::Strict, strict, &launch.trace, launch.call);
            }
            Some((Cause::UnwrittenOutput | Cause::Uninitialised, launch)) if may_be_unwritten => {
                if let Some(zeroed) = with_zeros_where_unwritten(&launch.trace)? {
                    return Self::computed(ExpectedFrom::Zeros, ExpectedRun::on(runner), &zeroed, launch.call);
                }
            }
            _ => {}
        }
        match finding {
            None => launch.map_or(Ok(Self::recorded()), |it| votes::count(analysis, &it.trace, it.call)),
            // Only a command that is wrong by itself can be cut out.
            Some(finding) if !is_full || finding.damaged.is_some() || !finding.suspects.is_empty() => {
                votes::count(analysis, trace, focus)
            }
            Some(_) => match launch_alone(trace, runner, focus)? {
                Some(alone) => votes::count(analysis, &alone.trace, alone.call),
                None => Ok(Self::recorded()),
            },
        }
    }
}

/// One call with its inputs, which for a `host` trace are those that this device computes.
fn launch_alone(trace: &Trace, runner: &Runner, call: CallIndex) -> Result<Option<TraceWithCall>, Error> {
    let is_host = trace.summary().origin.contents == Contents::Host;
    let full = is_host.then(|| run::rerecord(trace, runner, &mut |_| ())).transpose()?;
    let full = full.as_ref().map_or(trace, |(full, _)| full);
    let Ok(trimmed) = trim(full, &[call].into()) else { return Ok(None) };
    let call = CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
    Ok(Some(TraceWithCall { trace: trimmed.to_trace(full, "trimmed for a report")?, call }))
}

/// A trimmed trace whose never-written bytes hold zeros; `None` if it has no such bytes.
fn with_zeros_where_unwritten(trace: &Trace) -> Result<Option<Trace>, Error> {
    let mut has_any = false;
    let zeroed = copy::changed(trace, trace.summary(), |call| -> Result<(), Damage> {
        let masks = crate::export::never_written(call);
        for (_, fact) in &mut call.facts {
            let Fact::Snapshot(snapshot) = fact else { continue };
            let has_bytes = |mask: &&Ranges| snapshot.moment.is_input() && mask.overlaps(snapshot.range());
            let Some(mask) = masks.get(&snapshot.object).filter(has_bytes) else { continue };
            let mut bytes = trace.read(&snapshot.data)?;
            for range in crate::isolated::relative_to(mask, &snapshot.range()).iter() {
                bytes[range.start as usize..range.end as usize].fill(0);
            }
            (snapshot.data, has_any) = (Blob::Inline(bytes), true);
        }
        Ok(())
    })?;
    Ok(has_any.then_some(zeroed))
}
