//! Compares the results of two runs of an isolated launch, with the allowance that `bisect` would give.

use super::{IsolatedLaunch, MemoryArg, RegionBytes, relative_to};
use clreplay_compare::{Allowance, Array, Comparison, Difference, Measured, Pair, compare, measure};
use clreplay_format::Ranges;
use clreplay_model::parameter_name;
use clreplay_replay::suppress::CallOrArgument;
use clreplay_replay::{RerunTarget, Runner};
use clreplay_source::Scalar;
use std::fmt;
use std::rc::Rc;

/// How one argument's values differ between two runs.
pub(crate) struct ArgDifference<'a>(pub &'a MemoryArg, pub Difference);

impl ArgDifference<'_> {
    /// The size of the scalars that its indexes count.
    pub fn scalar_size(&self) -> usize {
        Scalar::parse_vector(self.1.scalar.as_bytes()).map_or(1, |(scalar, _)| scalar.size())
    }
}

impl fmt::Display for ArgDifference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(MemoryArg { label, .. }, Difference { count, first_index, expected, actual, .. }) = self;
        let values = if *count == 1 { "value" } else { "values" };
        write!(f, "{count} {values} of {label} (at index {first_index}: first {expected}, then {actual})")
    }
}

impl IsolatedLaunch<'_> {
    /// The same launch, compared under the runner's suppressions and with rounding measured on its device.
    pub fn compared_on(mut self, runner: &Runner) -> Self {
        for arg in &mut self.args {
            let name = arg.index.and_then(|index| parameter_name(&self.kernel, index, self.types.as_deref()));
            let named = CallOrArgument { arg: arg.index.map(|index| (index, name.as_deref())), ..(&self.call).into() };
            let Some(entry) = runner.suppressions().find(named) else { continue };
            arg.buffer_type = entry.buffer_type(&arg.buffer_type).into_owned();
            arg.tolerance = entry.tolerance.unwrap_or(arg.tolerance);
            arg.is_compared &= !entry.ignore;
        }
        Self { noise: Some(Rc::new(runner.noise_runner().into())), ..self }
    }

    /// The first argument whose values differ by more than `bisect` would allow.
    pub fn difference(&self, first: &RegionBytes, second: &RegionBytes) -> Option<ArgDifference<'_>> {
        self.compare_runs([first, second], &[], true)
    }

    pub fn agree(&self, first: &RegionBytes, second: &RegionBytes) -> bool {
        self.difference(first, second).is_none()
    }

    /// The first difference outside each region's `ignored` bytes, with rounding only estimated. This suits an
    /// experiment that varies something which a measurement would also vary, and therefore excuse.
    pub fn estimated_difference(&self, runs: [&RegionBytes; 2], ignored: &[Ranges]) -> Option<ArgDifference<'_>> {
        self.compare_runs(runs, ignored, false)
    }

    fn compare_runs(&self, runs: [&RegionBytes; 2], ignored: &[Ranges], measures: bool) -> Option<ArgDifference<'_>> {
        let args: Vec<_> = self.args.iter().filter(|arg| arg.is_compared).collect();
        let arrays = Vec::from_iter(args.iter().map(|MemoryArg { buffer_type, range, region, tolerance, .. }| {
            let array = Array { buffer_type: buffer_type.clone(), offset: 0, len: range.len() }.under(tolerance);
            let ignored = ignored.get(*region).map(|it| relative_to(it, &(range.start as u64..range.end as u64)));
            (array, ignored.unwrap_or_default())
        }));
        let pairs = Vec::from_iter(args.iter().zip(&arrays).map(|(arg, (array, ignored))| {
            let [expected, actual] = runs.map(|memory| &memory[arg.region][arg.range.clone()]);
            Pair { array, expected, actual, ignored, tolerance: &arg.tolerance }
        }));
        let allowances = self.allowances(&args, &pairs, measures);
        (0..args.len()).find_map(|at| match compare(pairs[at], &allowances[at]) {
            Comparison::Differs(difference) => Some(ArgDifference(args[at], *difference)),
            _ => None,
        })
    }

    fn allowances(&self, args: &[&MemoryArg], pairs: &[Pair], measures: bool) -> Vec<Allowance> {
        let needs_allowance = |pair: &Pair| {
            pair.array.buffer_type.is_computed()
                && !pair.tolerance.decides(&pair.array.buffer_type)
                && compare(*pair, &Allowance::default()) != Comparison::Equal
        };
        if !pairs.iter().any(needs_allowance) {
            return vec![Allowance::default(); pairs.len()];
        }
        let places = args.iter().map(|arg| {
            let (owner, start) = (self.regions[arg.region].owner, self.regions[arg.region].range.start);
            (owner, start + arg.range.start as u64..start + arg.range.end as u64)
        });
        let target = RerunTarget::Memory(self.call.index, places.collect());
        let noise = self.noise.as_ref().filter(|_| measures).ok_or("nothing is run again".into());
        let measured = noise.and_then(|noise| {
            measure(Measured::Pairs(pairs), &mut |variation| noise.borrow_mut().run(self.trace, &target, variation))
        });
        measured
            .unwrap_or_else(|why| pairs.iter().map(|it| Allowance::estimated(it.array, it.expected, &why)).collect())
    }
}
