//! Turns what `check` finds into causes.

use super::relevance::Relevance;
use super::struct_layout;
use crate::check::{NewNan, Remark, Rule, check_with_nans};
use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error, Explanation, Selection};
use crate::isolated;
use clreplay_format::{Action, Call, CallIndex, Damage, Trace};
use clreplay_model::Cursor;
use clreplay_replay::suppress::CallOrArgument;
use clreplay_replay::{Finding, Runner, Suspect};
use opencl_sys as cl;

const EXPERIMENT: &str = "the rules of `check`";

/// How many other calls of a group are named.
const MAX_NAMED: usize = 4;

/// Adds the causes, and gives the launches that experiments should look into for them.
pub(in crate::explain) fn blame(
    trace: &Trace,
    runner: &Runner,
    selection: Selection,
    explanation: &mut Explanation,
) -> Result<Vec<Suspect>, Error> {
    let (report, mut nans) = check_with_nans(trace);
    if nans.are_read_back
        && let Some((full, _)) = isolated::rerecord_host_trace(trace, runner, &mut |_| {})?
    {
        nans = check_with_nans(&full).1;
    }
    explanation.tried.push(EXPERIMENT.into());
    if report.findings.is_empty() && nans.new.is_empty() {
        return Ok(Vec::new());
    }
    let chooser = Chooser { runner, selection, relevance: Relevance::of(trace, selection)? };
    blame_findings(trace, &chooser, &report.findings, explanation)?;
    Ok(blame_nans(trace, &chooser, &nans.new, explanation))
}

/// One of a kind of fault, at a call and perhaps a second one that it involves.
struct Instance<'a, T> {
    fault: &'a T,
    cause: Cause,
    at: Suspect,
    other: Option<CallIndex>,
}

/// Chooses the faults to report.
struct Chooser<'a> {
    runner: &'a Runner,
    selection: Selection<'a>,
    relevance: Relevance,
}

impl Chooser<'_> {
    fn is_relevant<T>(&self, instance: &Instance<T>) -> bool {
        self.relevance.has(instance.at.call) || instance.other.is_some_and(|other| self.relevance.has(other))
    }

    fn is_wanted<T>(&self, instance: &Instance<T>) -> bool {
        let Suspect { call, ref function, ref kernel } = instance.at;
        let named = CallOrArgument { call, function, kernel: kernel.as_deref().map(str::as_bytes), arg: None };
        self.runner.suppressions().ignoring(named).is_none()
            && (!matches!(self.selection, Selection::Call(_)) || self.is_relevant(instance))
    }

    /// One instance for each cause and kernel, or function: the first that is relevant, else the first. Each comes with
    /// the calls of the others.
    fn grouped<'a, T>(
        &self,
        instances: impl Iterator<Item = Instance<'a, T>>,
    ) -> Vec<(Instance<'a, T>, Vec<CallIndex>)> {
        let mut groups: Vec<(Instance<T>, Vec<CallIndex>)> = Vec::new();
        for mut new in instances.filter(|instance| self.is_wanted(instance)) {
            let is_alike = |old: &Instance<T>| {
                old.cause == new.cause
                    && old.at.kernel == new.at.kernel
                    && (old.at.kernel.is_some() || old.at.function == new.at.function)
            };
            let Some((chosen, others)) = groups.iter_mut().find(|(old, _)| is_alike(old)) else {
                groups.push((new, Vec::new()));
                continue;
            };
            if !self.is_relevant(chosen) && self.is_relevant(&new) {
                std::mem::swap(chosen, &mut new);
            }
            others.extend((new.at.call != chosen.at.call).then_some(new.at.call));
        }
        groups
    }
}

fn name_others(diagnosis: &mut Diagnosis, cause: Cause, mut others: Vec<CallIndex>) {
    others.sort();
    others.dedup();
    let named = Vec::from_iter(others.iter().take(MAX_NAMED).map(CallIndex::to_string)).join(", ");
    let evidence = match others.len() {
        0 => return,
        1 => format!("the same holds for call {named}"),
        2..=MAX_NAMED => format!("the same holds for calls {named}"),
        count => format!("the same holds for calls {named} and {} more", count - MAX_NAMED),
    };
    diagnosis.blame(cause, evidence);
}

fn cause_of(rule: Rule) -> Option<Cause> {
    Some(match rule {
        Rule::FailedCall => Cause::FailedCall,
        Rule::UnorderedAccess => Cause::UnorderedAccess,
        Rule::UseAfterRelease => Cause::UseAfterRelease,
        Rule::StillMapped => Cause::StillMapped,
        Rule::AccessFlags => Cause::AccessFlags,
        Rule::NotAcquired => Cause::NotAcquired,
        Rule::HostMemoryReused => Cause::HostMemoryReused,
        Rule::SharedKernel => Cause::SharedKernel,
        Rule::Leak | Rule::HarmlessFailure | Rule::NeverRan | Rule::NewNan => return None,
    })
}

/// Whether a failure is the call's own fault. A crash, a lack of resources or an error that a wait reports only shows
/// that something else went wrong. An app that goes on after any other error was probing, unless it broke a rule.
fn is_own_fault(remark: &Remark, trace: &Trace, selection: Selection) -> Result<bool, Damage> {
    let ends_run =
        matches!(selection, Selection::Finding(Finding { call, handled: false, .. }) if *call == remark.call);
    if remark.breaks_rule || !(ends_run || matches!(selection, Selection::Call(call) if call == remark.call)) {
        return Ok(remark.breaks_rule);
    }
    let is_invalid = |call: Call| {
        let status = call.status().unwrap_or_default().0;
        !call.function.is_timed()
            && (cl::CL_INVALID_SPEC_ID..=cl::CL_INVALID_VALUE).contains(&status)
            && status != cl::CL_INVALID_BINARY
    };
    Ok(trace.call(remark.call)?.is_some_and(is_invalid))
}

fn blame_findings(
    trace: &Trace,
    chooser: &Chooser,
    findings: &[Remark],
    explanation: &mut Explanation,
) -> Result<(), Error> {
    let mut instances = Vec::new();
    for remark in findings {
        if remark.rule != Rule::FailedCall || is_own_fault(remark, trace, chooser.selection)? {
            let at = Suspect { call: remark.call, function: remark.function.into(), kernel: remark.kernel.clone() };
            instances.extend(cause_of(remark.rule).map(|cause| Instance {
                fault: remark,
                cause,
                at,
                other: remark.other_call,
            }));
        }
    }
    for (Instance { fault, cause, at, .. }, others) in chooser.grouped(instances.into_iter()) {
        let wrong_size = if cause == Cause::FailedCall { refused_struct(trace, at.call)? } else { None };
        let (cause, evidence) = wrong_size.map_or((cause, fault.message.clone()), |it| (Cause::StructLayout, it));
        let diagnosis = &mut Diagnosis::new(explanation, at);
        diagnosis.blame(cause, evidence);
        name_others(diagnosis, cause, others);
    }
    Ok(())
}

/// If a call sets a struct of the wrong size, the evidence for that.
fn refused_struct(trace: &Trace, index: CallIndex) -> Result<Option<String>, Damage> {
    let Some(call) = trace.call(index)?.filter(|call| call.function.action == Action::SetArg) else { return Ok(None) };
    let mut cursor = Cursor::recorded(trace);
    cursor.advance_to(index)?;
    Ok(cursor.state().kernel_of(&call).and_then(|kernel| struct_layout::of_set_arg(trace, kernel, &call)))
}

/// Whether the app was trying out the range of the device's `native_` functions: it read the result, and went on with
/// other kernels only.
fn is_probe(trace: &Trace, nan: &NewNan) -> bool {
    let Some(read) = nan.read_by.as_ref().filter(|_| nan.is_native_overflow) else { return false };
    let mut later = trace.calls(read.call).map_while(Result::ok).filter(Call::is_launch).peekable();
    later.peek().is_some() && later.all(|launch| Suspect::from(&launch).kernel != nan.launch.kernel)
}

fn blame_nans(trace: &Trace, chooser: &Chooser, nans: &[NewNan], explanation: &mut Explanation) -> Vec<Suspect> {
    let read = nans.iter().filter(|nan| !is_probe(trace, nan)).filter_map(|nan| {
        Some(Instance {
            fault: nan,
            cause: Cause::Nan,
            at: nan.launch.clone(),
            other: Some(nan.read_by.as_ref()?.call),
        })
    });
    let mut launches = Vec::new();
    for (Instance { fault, at, .. }, others) in chooser.grouped(read) {
        let diagnosis = &mut Diagnosis::new(explanation, at.clone());
        diagnosis.blame(Cause::Nan, &fault.message);
        if let Some(Suspect { call, function, .. }) = &fault.read_by {
            diagnosis.blame(Cause::Nan, format!("the app gets a value that is not finite in call {call}, {function}"));
        }
        if let Some(option) = fault.finite_math {
            let effect = "the compiler may assume that there are no NaNs or infinities, and drop tests for them";
            diagnosis.blame(Cause::Nan, format!("finite-math is on, by {option}: {effect}"));
        }
        name_others(diagnosis, Cause::Nan, others);
        launches.push(at);
    }
    launches
}
