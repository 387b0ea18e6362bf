//! Pairs the steps of two runs, and finds those whose values differ by more than rounding.
//!
//! The log is an output like any other. So its rounding is measured as `bisect` measures it: by reruns with noise.

use super::{ProbedRun, StepAt};
use clreplay_compare::{
    Allowance, Array, BufferType, Comparison, Measured, Number, Pair, Rerun, Tolerance, Unmeasured, compare, measure,
};
use clreplay_format::{CallIndex, Ranges};
use clreplay_replay::{RerunTarget, Runner};
use clreplay_source::{ProbePlan, ProbeRole, Scalar, WorkItemLog};
use std::collections::BTreeMap;

/// One execution of a probe, in the run that counts as right and in another.
#[derive(Clone, Copy)]
pub(crate) struct StepPair<'r> {
    pub expected: StepAt,
    pub actual: StepAt,
    /// The run that has `actual`.
    pub run: &'r ProbedRun<'r>,
}

/// How far the values of two runs may differ.
#[derive(Clone, Copy)]
pub(crate) enum Rounding<'a> {
    /// By what noise on this runner shows, or by the user's tolerance.
    Measured(&'a Runner),
    /// Floats, by this fraction.
    Relative(f64),
}

/// The results that both runs have, for as long as each work-item takes the same path in both. `plan` is that of
/// `actual`, and `expected` has at least those probes.
pub(crate) fn aligned<'r>(expected: &ProbedRun, actual: &'r ProbedRun<'r>, plan: &ProbePlan) -> Vec<StepPair<'r>> {
    let is_result = |run: &ProbedRun, at: &StepAt| {
        let probe = run.probe(*at);
        probe.role.is_result() && !plan.left_out.contains(&probe.statement)
    };
    let mut pairs = Vec::new();
    for item in 0..expected.logs.len() {
        let [first, second] = [expected, actual].map(|run| run.steps(item).filter(move |at| is_result(run, at)));
        for (first, second) in first.zip(second).take_while(|it| expected.step(it.0).probe == actual.step(it.1).probe) {
            pairs.push(StepPair { expected: first, actual: second, run: actual });
            if expected.probe(first).role == ProbeRole::Condition && expected.value(first) != actual.value(second) {
                break;
            }
        }
    }
    pairs
}

/// The operands and parts that both runs logged for one result.
pub(crate) fn paired_details<'r>(expected: &ProbedRun, result: StepPair<'r>) -> Vec<StepPair<'r>> {
    let StepPair { run, .. } = result;
    let both = expected.details(result.expected).into_iter().zip(run.details(result.actual));
    let same_probes = both.take_while(|it| expected.step(it.0).probe == run.step(it.1).probe);
    same_probes.map(|(expected, actual)| StepPair { expected, actual, run }).collect()
}

/// The values of one probe whose bits differ.
struct ProbeValues<'r> {
    pairs: Vec<StepPair<'r>>,
    array: Array,
    expected: Vec<u8>,
    actual: Vec<u8>,
}

/// For each probe, the first pair that differs by more than rounding, in [order](ProbedRun::order). With each comes
/// how many times its allowance the probe's largest error is.
pub(crate) fn differing<'r>(
    expected: &ProbedRun,
    pairs: &[StepPair<'r>],
    rounding: Rounding,
) -> Vec<(StepPair<'r>, f64)> {
    let mut by_probe = BTreeMap::<_, Vec<_>>::new();
    for pair in pairs.iter().filter(|it| expected.value(it.expected) != it.run.value(it.actual)) {
        if !expected.is_unknown_address(pair.expected) {
            by_probe.entry(expected.step(pair.expected).probe).or_default().push(*pair);
        }
    }
    let values = Vec::from_iter(by_probe.into_values().map(|mut pairs| {
        pairs.sort_by_key(|pair| expected.order(pair.expected));
        let first: Vec<_> = pairs.iter().flat_map(|pair| expected.value(pair.expected)).copied().collect();
        let actual = pairs.iter().flat_map(|pair| pair.run.value(pair.actual)).copied().collect();
        let buffer_type = BufferType::computed(expected.probe(pairs[0].expected).scalar);
        ProbeValues { array: Array { buffer_type, offset: 0, len: first.len() }, pairs, expected: first, actual }
    }));
    let tolerance = &match rounding {
        Rounding::Measured(runner) => runner.settings.tolerance,
        Rounding::Relative(fraction) => Tolerance { rtol: Some(fraction), ..Tolerance::default() },
    };
    let ignored = &Ranges::default();
    let arrays = Vec::from_iter(values.iter().map(|ProbeValues { array, expected, actual, .. }| Pair {
        array,
        expected,
        actual,
        ignored,
        tolerance,
    }));
    let allowances = match rounding {
        Rounding::Measured(runner) if !tolerance.exact && !arrays.is_empty() => {
            allowances(expected, &values, &arrays, runner)
        }
        _ => vec![Allowance::default(); arrays.len()],
    };
    let mut found =
        Vec::from_iter(values.iter().zip(arrays).zip(&allowances).filter_map(|((values, array), allowed)| {
            let Comparison::Differs(difference) = compare(array, allowed) else { return None };
            let lanes = usize::from(expected.probe(values.pairs[0].expected).lanes);
            let real = |number| match number {
                Number::Integer(value) => value as f64,
                Number::Float(value) => value,
            };
            Some((
                values.pairs[difference.first_index as usize / lanes],
                real(difference.max_error) / real(difference.allowed),
            ))
        }));
    found.sort_by_key(|(pair, _)| expected.order(pair.expected));
    found
}

fn allowances(run: &ProbedRun, values: &[ProbeValues], arrays: &[Pair], runner: &Runner) -> Vec<Allowance> {
    let measured = run.as_trace().ok_or("the launch cannot be run again".into()).and_then(|(experiment, log)| {
        let mut calls = experiment.trace.calls(CallIndex(0)).map_while(Result::ok);
        let launch = calls.find(|call| call.is_launch()).map(|call| call.index).unwrap_or_default();
        let (target, mut noise) =
            (RerunTarget::Memory(launch, vec![(log.owner, log.range.clone())]), runner.noise_runner());
        measure(Measured::Pairs(arrays), &mut |variation| {
            if variation.near_zero && !has_tiny_values(run) {
                return Err(Unmeasured::NoNoise);
            }
            let Rerun { arrays, basis } = noise.run(&experiment.trace, &target, variation)?;
            let logs =
                arrays.first().and_then(|log| run.read(log)).ok_or(Unmeasured::Failed("its log is damaged".into()))?;
            Ok(Rerun { arrays: values_in(&logs, run, values), basis })
        })
    });
    measured.unwrap_or_else(|why| arrays.iter().map(|it| Allowance::estimated(it.array, it.expected, &why)).collect())
}

/// Whether a logged number is so small that its square would be subnormal. Only then is noise near zero worth its build.
fn has_tiny_values(run: &ProbedRun) -> bool {
    run.all_steps().any(|at| {
        let least_normal = match run.probe(at).scalar {
            Scalar::Half => 2f64.powi(-14),
            Scalar::Float => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        };
        run.numbers(at)
            .iter()
            .any(|it| matches!(it, Number::Float(value) if *value != 0.0 && value.abs() < least_normal.sqrt()))
    })
}

/// The values that a rerun gave those steps. Where noise has led a work-item another way, they stay as they were.
fn values_in(rerun: &[WorkItemLog], run: &ProbedRun, values: &[ProbeValues]) -> Vec<Vec<u8>> {
    let same_path = |(rerun, log): (&WorkItemLog, &WorkItemLog)| {
        rerun.steps.iter().zip(&log.steps).take_while(|(first, second)| first.probe == second.probe).count()
    };
    let lengths: Vec<_> = rerun.iter().zip(&run.logs).map(same_path).collect();
    let value = |at @ StepAt { item, position }| match position < lengths[item] {
        true => rerun[item].value(&rerun[item].steps[position]),
        false => run.value(at),
    };
    values.iter().map(|it| it.pairs.iter().flat_map(|pair| value(pair.expected)).copied().collect()).collect()
}
