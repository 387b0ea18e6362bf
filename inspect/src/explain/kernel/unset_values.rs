//! Finds out whether a value that differs between runs or builds comes from a private variable that nothing wrote.

use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error};
use crate::isolated::{ArgDifference, Experiment, InstrumentedKernel, RunInput};
use clreplay_source::{FilledKernel, Rewritten, UnsetValue};

/// What unset values are filled with, besides zeros: a large number, and -1 or NaN.
const PATTERNS: [u8; 2] = [0x4B, 0xFF];

/// How many runs with one fill must agree. With a race or with atomics, a value changes by itself.
const REPEATS: usize = 8;

impl InstrumentedKernel for FilledKernel {
    fn program(&self) -> &Rewritten {
        &self.program
    }

    fn initial_log(&self) -> Vec<u8> {
        vec![0; self.values.len()]
    }
}

/// Blames the unset value on which the first value of `change` depends, if there is one. `seen` begins the evidence.
pub(in crate::explain) fn blame(
    experiment: &Experiment,
    change: &ArgDifference,
    seen: &str,
    diagnosis: &mut Diagnosis,
) -> Result<bool, Error> {
    let Some(UnsetValue { name, is_result, place }) = find(experiment, change)? else { return Ok(false) };
    let what = match is_result {
        true => format!("the function `{name}` ends without a `return`: filling its result"),
        false => format!("the private variable `{name}` is read before all of it is written: filling it"),
    };
    let found = diagnosis.blame(Cause::Uninitialised, format!("{seen}\n{what} changes that value"));
    found.place(Some(experiment.launch.source_line(&place)));
    Ok(true)
}

fn find(
    experiment: &Experiment,
    change @ ArgDifference(arg, difference): &ArgDifference,
) -> Result<Option<UnsetValue>, Error> {
    let (launch, name) = (experiment.launch, &experiment.launch.kernel.info.name);
    let has_any = launch.unit.as_ref().is_some_and(|unit| {
        let program = unit.read(&experiment.runner.target.device, "");
        program.is_ok_and(|it| it.with_unset_values_filled(name, &unit.options).is_ok_and(|it| !it.values.is_empty()))
    });
    let run = has_any.then(|| experiment.run_instrumented(|it, options| it.with_unset_values_filled(name, options)));
    let Some(Ok(run)) = run.transpose()? else { return Ok(None) };
    let size = change.scalar_size();
    let start = arg.range.start + difference.first_index as usize * size;
    // The value when the first `count` unset values get this byte, unless it varies.
    let value = |byte: u8, count: usize| -> Result<Option<Vec<u8>>, Error> {
        let mut fills = run.kernel.initial_log();
        fills[..count].fill(byte);
        let copy = launch.instrumented(&run.kernel.program, fills);
        let runs =
            Experiment { launch: &copy, source: None, ..experiment.clone() }.run(&[RunInput::Recorded; REPEATS])?;
        let mut values = runs.iter().map(|run| run.memory()?[arg.region].get(start..start + size));
        let first = values.next().flatten();
        Ok(first.filter(|_| values.all(|other| other == first)).map(<[u8]>::to_vec))
    };
    let Some(with_zeros) = value(0, 0)? else { return Ok(None) };
    let changes = |byte, count| value(byte, count).map(|filled| filled.is_some_and(|it| it != with_zeros));
    for byte in PATTERNS {
        let (mut harmless, mut harmful) = (0, run.kernel.values.len());
        if !changes(byte, harmful)? {
            continue;
        }
        while harmless + 1 < harmful {
            let middle = harmless.midpoint(harmful);
            *(if changes(byte, middle)? { &mut harmful } else { &mut harmless }) = middle;
        }
        if value(byte, harmless)?.as_ref() == Some(&with_zeros) && changes(byte, harmful)? {
            return Ok(run.kernel.values.get(harmless).cloned());
        }
    }
    Ok(None)
}
