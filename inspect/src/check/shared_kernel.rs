//! `shared-kernel`: threads set the arguments of one kernel without taking turns.
//!
//! A trace does not show the app's locks, so this looks for what no correct locking allows: calls on one kernel that
//! overlap, and a launch whose own thread's argument was replaced by another thread that launches the kernel too.

use super::{CheckReport, Remark, Rule};
use clreplay_format::{Action, Call, CallIndex, Kernel, Key, Kind, ObjectId, ProcessId, ThreadId, Trace, Value};
use clreplay_model::{Cursor, KernelCache, argument_label};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

const ADVICE: &str = "give each thread a cl_kernel of its own, or hold a lock from clSetKernelArg to the launch";

/// Tells whether the rule needs a pass of its own, in the order in which the app made its calls.
#[derive(Default)]
pub(super) struct Setters {
    first: Option<ThreadId>,
    are_several: bool,
}

impl Setters {
    pub fn note(&mut self, call: &Call) {
        if call.function.action == Action::SetArg {
            self.are_several |= *self.first.get_or_insert(call.thread) != call.thread;
        }
    }

    pub fn are_several(&self) -> bool {
        self.are_several
    }
}

/// A call that set an argument.
struct Setting {
    call: Arc<Call>,
    /// The queue of the latest launch that its own thread made with it.
    launched_on: Option<ObjectId>,
}

impl Setting {
    fn is_memory(&self) -> bool {
        let value = self.call.get(Key::arg_value);
        value.object().is_some() || !value.pointers().is_empty()
    }

    fn value(&self) -> [&Value; 2] {
        [Key::arg_size, Key::arg_value].map(|key| self.call.get(key))
    }
}

/// What the threads have done with one kernel.
#[derive(Default)]
struct KernelUse {
    /// For each argument, each thread's latest setting. The one that holds is last.
    arguments: BTreeMap<u32, Vec<Setting>>,
    /// Each thread's latest setting or launch.
    latest: Vec<Arc<Call>>,
}

/// A finding, which counts only if this thread, where one is given, launches this kernel at some time.
type Candidate = (Remark, Option<(ObjectId, ThreadId)>);

/// The findings, by rising call.
pub(crate) fn shared_kernels(trace: &Trace) -> Vec<Remark> {
    let (mut cursor, mut names) = (Cursor::recorded(trace), KernelCache::recorded(trace));
    let mut kernels = FxHashMap::<ObjectId, FxHashMap<ProcessId, KernelUse>>::default();
    let (mut candidates, mut launchers) = (Vec::<Candidate>::new(), FxHashSet::default());
    while let Some(Ok(call)) = cursor.next() {
        let is_relevant = matches!(call.function.action, Action::SetArg | Action::Launch) && !call.returned_error();
        if let Some((id, kernel)) =
            call.handle(Kind::Kernel).zip(cursor.state().kernel_of(&call)).filter(|_| is_relevant)
        {
            let used = kernels.entry(id).or_default().entry(call.process).or_default();
            let mut label = |index| argument_label(index, names.name(kernel, index).as_ref());
            if call.function.action == Action::Launch {
                launchers.insert((id, call.thread));
                let replaced = used.launch(&call, &mut label);
                candidates.extend(replaced.map(|(remark, thread)| (remark, Some((id, thread)))));
            }
            candidates.extend(used.overlap(&call, kernel, &mut label).map(|remark| (remark, None)));
            used.note(&call);
        }
        cursor.apply().iter().for_each(|ended| drop(kernels.remove(ended)));
    }
    candidates.retain(|(_, launcher)| launcher.is_none_or(|it| launchers.contains(&it)));
    let mut findings: Vec<_> = candidates.into_iter().map(|(remark, _)| remark).collect();
    findings.sort_by_key(|remark| remark.call);
    findings.dedup_by_key(|remark| remark.call);
    findings
}

fn finding(call: &Call, message: String, other: CallIndex) -> Option<Remark> {
    let mut report = CheckReport::default();
    report.add(true, Rule::SharedKernel, call, format!("{message}; {ADVICE}"), Some(other));
    report.findings.pop()
}

fn index_of(setting: &Call) -> u32 {
    setting.get(Key::arg_index).number() as u32
}

impl KernelUse {
    fn note(&mut self, call: &Arc<Call>) {
        self.latest.retain(|other| other.thread != call.thread);
        self.latest.push(call.clone());
        if call.function.action == Action::SetArg {
            let settings = self.arguments.entry(index_of(call)).or_default();
            settings.retain(|setting| setting.call.thread != call.thread);
            settings.push(Setting { call: call.clone(), launched_on: None });
        }
    }

    /// Finds an argument of the launch that is not what its thread set, and gives the thread that replaced it.
    fn launch(&mut self, launch: &Call, label: &mut impl FnMut(u32) -> String) -> Option<(Remark, ThreadId)> {
        let mut found = None;
        for (index, settings) in &mut self.arguments {
            let Some((holding, earlier)) = settings.split_last_mut() else { continue };
            let own = earlier.iter_mut().find(|setting| setting.call.thread == launch.thread);
            match own {
                None if holding.call.thread == launch.thread => holding.launched_on = launch.queue(),
                None => {}
                Some(own) if own.value() == holding.value() => own.launched_on = launch.queue(),
                Some(own) => {
                    // A thread that has used its setting may hand the kernel over, and go on with the other's. But then
                    // the two do not work on memory and queues of their own. A scalar says nothing: under a lock, an
                    // app may skip setting one that already has the value that it wants.
                    let is_other_queue = holding.launched_on.is_some_and(|queue| Some(queue) != launch.queue());
                    let is_other_work = is_other_queue && holding.is_memory();
                    if own.launched_on.is_none() || is_other_work {
                        found = found.or(Some((*index, own.call.index, holding.call.index, holding.call.thread)));
                    }
                }
            }
        }
        let (index, own, replacing, thread) = found?;
        let message = format!(
            "this launch by thread {} uses {} as thread {} set it in call {replacing}, and not as its own thread set \
             it in call {own}",
            launch.thread.0,
            label(index),
            thread.0,
        );
        Some((finding(launch, message, replacing)?, thread))
    }

    /// Finds another thread's call that had not returned when this one was made. The finding is the launch's, if one
    /// of the two is a launch.
    fn overlap(&self, call: &Call, kernel: &Kernel, label: &mut impl FnMut(u32) -> String) -> Option<Remark> {
        let is_open = |other: &&Arc<Call>| other.outcome.as_ref().is_none_or(|outcome| outcome.before > call.index);
        let sets = |call: &Call| call.function.action == Action::SetArg;
        let mut open = self.latest.iter().filter(|other| other.thread != call.thread).filter(is_open);
        let other = &**open.find(|other| sets(call) || sets(other))?;
        let (blamed, setting) = if sets(other) { (call, other) } else { (other, call) };
        let message = format!(
            "thread {} set {} of `{}` in call {}, at the same time as thread {} made this call",
            setting.thread.0,
            label(index_of(setting)),
            clreplay_model::shown_kernel_name(&kernel.info.name),
            setting.index,
            blamed.thread.0,
        );
        let remark = finding(blamed, message, setting.index)?;
        Some(Remark { kernel: Some(kernel.info.name.lossy().into()), ..remark })
    }
}
