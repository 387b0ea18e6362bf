//! Decides, from their operands, which of the statements whose results differ is to blame.

use super::{LARGE_ERROR, Runs, Search, Side};
use crate::explain::Operand;
use crate::probed::{ExpressionValue, ProbedRun, Rounding, StepAt, StepPair, Stop, differing, paired_details};
use clreplay_compare::Number;
use clreplay_model::SourceLine;
use clreplay_model::reasons::Unprobed;
use clreplay_source::{ProbePlan, ProbeRole};
use std::collections::BTreeSet;

/// The most statements whose operands are logged.
const MAX_CANDIDATES: usize = 8;

/// The most steps whose producers are followed.
const MAX_FOLLOWED: usize = 8;

/// Among very many values, rounding takes one a little past what was measured for it. So a statement that is off by
/// less than this many allowances gives way to a later one that is off by more.
const CLEAR_EXCESS: f64 = 4.0;

/// Why a statement's result differs.
#[derive(Clone, PartialEq)]
pub(in crate::explain) enum Fault {
    /// Its operands agree, and OpenCL defines its result.
    Computed,
    /// A probe of its own makes the difference vanish, and its result differs where a later statement reads it.
    Unseen,
    /// It reads this variable, which has no value.
    Unset(String),
    /// It, or a statement that gave it an operand, does this, for which OpenCL defines no result.
    Undefined(String),
    /// It calls a sub-group function, and the builds have sub-groups of these sizes.
    SubGroups([ExpressionValue; 2]),
}

/// An expression that has two values: the one that counts as right, and the other.
#[derive(Clone)]
pub(in crate::explain) struct TwoValues {
    pub text: String,
    pub expected: ExpressionValue,
    pub actual: ExpressionValue,
}

/// The first statement that two builds compute differently.
#[derive(Clone)]
pub(in crate::explain) struct BlamedStatement {
    pub fault: Fault,
    pub work_item: [u64; 3],
    /// The line of `part` if there is one, or else of the statement.
    pub line: SourceLine,
    pub statement: String,
    /// How often the work-item had run it before.
    pub earlier: usize,
    pub operands: Vec<Operand>,
    pub result: TwoValues,
    /// The smallest part of its expression that differs too.
    pub part: Option<TwoValues>,
    /// That part is a `native_`, `half_` or `fast_` function.
    pub is_approximate: bool,
    /// It is a macro that makes statements, or calls a function that a macro makes.
    pub is_in_macro: bool,
    /// The lines that ran before it, and whose probes make the difference vanish.
    pub unseen_lines: BTreeSet<u32>,
}

fn two_values(expected: &ProbedRun, pair: StepPair) -> TwoValues {
    let text = expected.probe(pair.expected).text.clone();
    TwoValues { text, expected: expected.shown(pair.expected), actual: pair.run.shown(pair.actual) }
}

/// The steps that gave a statement's variables the values that they have.
fn producers(run: &ProbedRun, at: StepAt) -> Vec<StepAt> {
    let latest = |variable: &usize| run.before(at).find(|it| run.probe(*it).variable == Some(*variable));
    run.statement(at).reads.iter().filter_map(latest).collect()
}

/// The steps that a result may take undefined behaviour from. A compiler that assumes an overflow not to happen decides
/// comparisons any number of statements later, so for a truth value those of the producers count too.
fn sources(run: &ProbedRun, at: StepAt) -> Vec<StepAt> {
    let is_truth_value = matches!(run.numbers(at)[..], [Number::Integer(0 | 1)]);
    let compares = run.probe(at).role == ProbeRole::Condition || run.statement(at).text.contains(['<', '>']);
    let (mut found, mut followed) = (producers(run, at), 0);
    while is_truth_value && compares && followed < found.len().min(MAX_FOLLOWED) {
        let further = Vec::from_iter(producers(run, found[followed]).into_iter().filter(|it| !found.contains(it)));
        found.extend(further);
        followed += 1;
    }
    found
}

/// A variable that a statement reads, and that nothing has written.
fn unset_variable(run: &ProbedRun, at: StepAt) -> Option<String> {
    let own = run.before(at).take_while(|it| run.probe(*it).statement == run.probe(at).statement).last().unwrap_or(at);
    let is_unset = |id: usize| run.before(own).all(|it| run.probe(it).variable != Some(id));
    run.statement(at).reads_unset.iter().find(|(id, _)| is_unset(*id)).map(|(_, name)| name.clone())
}

/// What a detailed statement did that has no defined result.
fn undefined(run: &ProbedRun, result: StepAt) -> Option<String> {
    let holds = |at: &StepAt| run.probe(*at).role == ProbeRole::Undefined && run.value(*at) != [0; 4];
    run.details(result)
        .into_iter()
        .find(holds)
        .map(|at| format!("{} at line {}", run.probe(at).text, run.probe(at).line))
}

/// The operands and parts that differ. Where all operands have the same bits, a part that is far off needs no measuring.
fn differing_details<'r>(expected: &ProbedRun, all: &[StepPair<'r>], rounding: Rounding) -> Vec<(StepPair<'r>, f64)> {
    let needs_measuring = |pair: &StepPair| {
        let probe = expected.probe(pair.expected);
        (probe.role == ProbeRole::Operand || probe.is_approximate)
            && expected.value(pair.expected) != pair.run.value(pair.actual)
    };
    let far_off = (!all.iter().any(needs_measuring)).then(|| differing(expected, all, Rounding::Relative(LARGE_ERROR)));
    far_off.filter(|found| !found.is_empty()).unwrap_or_else(|| differing(expected, all, rounding))
}

impl<'a> Search<'a> {
    /// `differences` are in order, each with how many times its allowance it is off.
    pub(super) fn blamed(
        &self,
        runs: &Runs,
        differences: &[(StepPair, f64)],
        rounding: Rounding,
    ) -> Result<Result<BlamedStatement, Unprobed>, Stop> {
        let (expected, first) = (&runs.expected, differences[0].0);
        // Only then is it known that nothing else differed before, and that nothing wrote a variable.
        let is_complete = runs.plan.left_out.is_empty();
        if let Some(name) = unset_variable(expected, first.expected).filter(|_| is_complete) {
            return Ok(Ok(self.describe(runs, first, Fault::Unset(name))));
        }
        let mut seen = BTreeSet::new();
        let is_candidate = |(pair, _): &&(StepPair, f64)| {
            let (statement, is_first) = (expected.statement(pair.expected), pair.expected == first.expected);
            let may_depend = statement.hides_statements && self.launch().may(|kernel| kernel.atomics);
            std::ptr::eq(pair.run, first.run)
                && !(statement.depends_on_others || may_depend)
                && (statement.has_all_operands || (is_first && is_complete))
                && seen.insert(expected.probe(pair.expected).statement)
        };
        let candidates: Vec<_> = differences.iter().filter(is_candidate).take(MAX_CANDIDATES).copied().collect();
        if let Some(blamed) = self.with_operands(runs, &candidates, rounding)? {
            return Ok(Ok(blamed));
        }
        let sizes = expected.sub_group_size().zip(first.run.sub_group_size()).filter(|(first, second)| first != second);
        let mut in_sub_groups =
            differences.iter().map(|it| it.0).filter(|it| expected.statement(it.expected).uses_sub_groups);
        Ok(match sizes.zip(in_sub_groups.next()) {
            Some((sizes, pair)) => Ok(self.describe(runs, pair, Fault::SubGroups(sizes.into()))),
            None => Err(Unprobed::OperandsDiffer(expected.statement(first.expected).line)),
        })
    }

    /// Runs both builds again, with probes for the candidates' operands. Gives the first whose operands agree.
    fn with_operands(
        &self,
        runs: &Runs,
        candidates: &[(StepPair, f64)],
        rounding: Rounding,
    ) -> Result<Option<BlamedStatement>, Stop> {
        let Runs { source, expected: results, .. } = runs;
        let involved =
            candidates.iter().flat_map(|(it, _)| sources(results, it.expected).into_iter().chain([it.expected]));
        let plan =
            ProbePlan { detailed: involved.map(|at| results.probe(at).statement).collect(), ..runs.plan.clone() };
        if plan.detailed.is_empty() {
            return Ok(None);
        }
        // The difference need not survive these probes, unless statements without any may have caused it.
        let words = results.words_with_operands(candidates.iter().map(|(it, _)| it.expected));
        let faulty =
            ProbePlan { left_out: &plan.left_out | &runs.unseen, inlined: !runs.unseen.is_empty(), ..plan.clone() };
        let faulty = ProbePlan { detailed: &faulty.detailed - &runs.unseen, ..faulty };
        let run = |side: Side<'a>, plan| source.run(side.build, plan, results.work_items, words);
        let detailed = [run(self.expected, &plan)?, run(self.actual, &faulty)?];

        let mut doubtful = None;
        for (pair, excess) in candidates {
            match self.with_agreeing_operands(runs, *pair, &detailed, rounding) {
                Some(blamed) if *excess > CLEAR_EXCESS => return Ok(Some(blamed)),
                blamed => doubtful = doubtful.or(blamed),
            }
        }
        Ok(doubtful)
    }

    fn with_agreeing_operands(
        &self,
        runs: &Runs,
        pair: StepPair,
        [expected, actual]: &[ProbedRun; 2],
        rounding: Rounding,
    ) -> Option<BlamedStatement> {
        let find = |at, run| runs.expected.find_in(at, run);
        let result =
            StepPair { expected: find(pair.expected, expected)?, actual: find(pair.expected, actual)?, run: actual };
        let role = |pair: &StepPair| expected.probe(pair.expected).role;
        let mut details = paired_details(expected, result);
        details.retain(|it| role(it) != ProbeRole::Undefined);
        let part = differing_details(expected, &details, rounding).first().map(|(part, _)| *part);
        if let Some(operand) = part.filter(|part| role(part) == ProbeRole::Operand) {
            // The operand may be the result of a statement that cannot have a probe of its own.
            let values = two_values(expected, operand);
            let is_source = |at: &StepAt| {
                let probe = runs.expected.probe(*at);
                runs.unseen.contains(&probe.statement) && probe.text == values.text
            };
            let source = producers(&runs.expected, pair.expected).into_iter().find(is_source)?;
            let fault = undefined(expected, find(source, expected)?).map_or(Fault::Unseen, Fault::Undefined);
            return Some(BlamedStatement {
                result: values,
                ..self.describe(runs, StepPair { expected: source, ..pair }, fault)
            });
        }
        let earlier = sources(&runs.expected, pair.expected).into_iter().filter_map(|at| find(at, expected));
        let undefined = [result.expected].into_iter().chain(earlier).find_map(|at| undefined(expected, at));
        let mut blamed = self.describe(runs, pair, undefined.map_or(Fault::Computed, Fault::Undefined));
        let operands = details.iter().filter(|it| role(it) != ProbeRole::Part).map(|it| two_values(expected, *it));
        blamed.operands = operands.map(|it| Operand { text: it.text, value: it.actual }).collect();
        if let Some(part) = part {
            let probe = expected.probe(part.expected);
            (blamed.part, blamed.is_approximate) = (Some(two_values(expected, part)), probe.is_approximate);
            blamed.line = runs.source.line(probe.statement, probe.line);
        }
        Some(blamed)
    }

    fn describe(&self, runs: &Runs, pair: StepPair, fault: Fault) -> BlamedStatement {
        let (run, at) = (&runs.expected, pair.expected);
        let (statement, before) = (run.statement(at), || run.before(at));
        let unseen = before().filter(|it| runs.unseen.contains(&run.probe(*it).statement));
        BlamedStatement {
            fault,
            work_item: run.work_items.id(at.item),
            line: runs.source.line(run.probe(at).statement, statement.line),
            statement: statement.text.clone(),
            earlier: before().filter(|it| run.step(*it).probe == run.step(at).probe).count(),
            operands: Vec::new(),
            result: two_values(run, pair),
            part: None,
            is_approximate: false,
            is_in_macro: statement.hides_statements,
            unseen_lines: unseen.map(|it| run.statement(it).line).collect(),
        }
    }
}
