//! Compares what two runs of a specimen left, under the allowance that `bisect` would give.

use super::{IsolatedLaunch, Memory, Operand};
use clreplay_compare::{Allowance, Array, Comparison, Difference, Measured, Pair, compare, measure};
use clreplay_format::Ranges;
use clreplay_replay::{NoiseRunner, RerunTarget, Runner, Settings};
use std::cell::RefCell;

impl IsolatedLaunch<'_> {
    /// The same, with rounding measured on this device.
    pub fn measured_on(self, runner: &Runner) -> Self {
        Self { noise_runner: Some(RefCell::new(runner.noise_runner())), ..self }
    }

    /// The first values that differ by more than `bisect` would allow, in the memory that the kernel may write.
    pub fn difference(&self, sides: [&Memory; 2], settings: &Settings) -> Option<(&Operand, Difference)> {
        self.first_difference(sides, &[], settings, self.noise_runner.as_ref())
    }

    /// The same with rounding estimated, for an experiment that varies what a measurement would also vary, and excuse.
    pub fn change(
        &self,
        sides: [&Memory; 2],
        ignored: &[Ranges],
        settings: &Settings,
    ) -> Option<(&Operand, Difference)> {
        self.first_difference(sides, ignored, settings, None)
    }

    fn first_difference(
        &self,
        sides: [&Memory; 2],
        ignored: &[Ranges],
        settings: &Settings,
        noise_runner: Option<&RefCell<NoiseRunner>>,
    ) -> Option<(&Operand, Difference)> {
        let counts = |operand: &&Operand| operand.is_written && !operand.entry.is_some_and(|entry| entry.ignore);
        let own = |operand: &Operand| {
            let tolerance = operand.entry.and_then(|entry| entry.tolerance).unwrap_or(settings.tolerance);
            let array =
                Array { buffer_type: operand.subject.clone(), offset: 0, len: operand.range.len() }.under(&tolerance);
            let (start, end) = (operand.range.start as u64, operand.range.end as u64);
            let ignored = ignored.get(operand.region).into_iter().flat_map(|ignored| ignored.within(start..end));
            (array, ignored.map(|range| range.start - start..range.end - start).collect::<Ranges>(), tolerance)
        };
        let operands: Vec<_> = self.operands.iter().filter(counts).map(|operand| (operand, own(operand))).collect();
        let pairs = operands.iter().map(|(operand, (array, ignored, tolerance))| {
            let [expected, actual] = sides.map(|memory| &memory[operand.region][operand.range.clone()]);
            (*operand, Pair { array, expected, actual, ignored, tolerance })
        });
        let (operands, pairs): (Vec<_>, Vec<_>) = pairs.unzip();
        let allowances = self.allowances(&operands, &pairs, noise_runner);
        let mut compared = operands.into_iter().zip(pairs.iter().zip(&allowances));
        compared.find_map(|(operand, (pair, allowance))| match compare(*pair, allowance) {
            Comparison::Differs(difference) => Some((operand, *difference)),
            _ => None,
        })
    }

    fn allowances(
        &self,
        operands: &[&Operand],
        pairs: &[Pair],
        noise_runner: Option<&RefCell<NoiseRunner>>,
    ) -> Vec<Allowance> {
        let is_open = |pair: &Pair| {
            let subject = &pair.array.buffer_type;
            subject.is_computed()
                && !pair.tolerance.decides(subject)
                && compare(*pair, &Allowance::default()) != Comparison::Equal
        };
        if !pairs.iter().any(is_open) {
            return vec![Allowance::default(); pairs.len()];
        }
        let places = operands.iter().map(|operand| {
            let region = &self.regions[operand.region];
            (
                region.owner,
                region.range.start + operand.range.start as u64..region.range.start + operand.range.end as u64,
            )
        });
        let results = RerunTarget::Memory(self.launch.index, places.collect());
        let measured = noise_runner.ok_or("nothing is run again".into()).and_then(|noise_runner| {
            measure(Measured::Pairs(pairs), &mut |variation| {
                noise_runner.borrow_mut().run(self.trace, &results, variation)
            })
        });
        measured
            .unwrap_or_else(|why| pairs.iter().map(|it| Allowance::estimated(it.array, it.expected, &why)).collect())
    }
}
