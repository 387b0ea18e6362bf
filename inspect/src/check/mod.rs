//! Finds misuse of the API in a trace, without a device. docs/check.md states the rules.

mod access;
mod access_flags;
mod failed_call;
mod host_memory_reused;
mod leak;
mod new_nan;
mod non_finite;
mod not_acquired;
mod shared_kernel;
mod still_mapped;
mod unordered_access;
mod use_after_release;
mod violations;

pub(crate) use new_nan::NewNan;
pub(crate) use shared_kernel::shared_kernels;
pub(crate) use violations::{Violation, violations};

pub use crate::compat::check::*;
use clreplay_compare::KernelTypes;
use clreplay_format::{Call, CallIndex, Disposition, Kernel, State, Trace};
use clreplay_model::{Cursor, Dependencies, EnqueuedCommand, KernelCache};
use clreplay_source::Signature;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

/// A way to misuse the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// A call failed, or its process died in it.
    FailedCall,
    /// Two commands use the same memory, one of them writes it, and nothing orders them.
    UnorderedAccess,
    /// An object is used after its last release.
    UseAfterRelease,
    /// A command uses memory that is mapped.
    StillMapped,
    /// Memory is used in a way that its flags forbid.
    AccessFlags,
    /// An object of another API is used without being acquired.
    NotAcquired,
    /// Objects are never released.
    Leak,
    /// A query, retain or release failed.
    HarmlessFailure,
    /// A command waits for a user event that is never set, or a semaphore that is never signalled.
    NeverRan,
    /// The source of a non-blocking write changes before the app can know that the write is complete.
    HostMemoryReused,
    /// Threads set the arguments of one kernel without taking turns.
    SharedKernel,
    /// A launch makes a NaN or an infinity from finite inputs.
    NewNan,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a rule says of one call.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    /// The rule.
    pub rule: Rule,
    /// The call.
    pub call: CallIndex,
    /// Its function.
    pub function: &'static str,
    /// Its kernel, if it is a launch. The name is not escaped.
    pub kernel: Option<String>,
    /// What is wrong. It is safe to print.
    pub message: String,
    /// The earlier call that it conflicts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) other_call: Option<CallIndex>,
    /// For a failed call: whether it breaks a rule of the API, or a limit.
    #[serde(skip)]
    pub(crate) breaks_rule: bool,
}

/// All that the rules say of a trace, by rising call.
#[derive(Clone, Debug, Default)]
pub struct CheckReport {
    /// What is wrong.
    pub findings: Vec<Remark>,
    /// What is harmless, or cannot be shown to be wrong.
    pub notes: Vec<Remark>,
}

impl CheckReport {
    fn add(&mut self, is_finding: bool, rule: Rule, call: &Call, message: String, other_call: Option<CallIndex>) {
        let (function, kernel) = (call.function.name, call.kernel.as_ref().map(|name| name.lossy().into()));
        let remarks = if is_finding { &mut self.findings } else { &mut self.notes };
        remarks.push(Remark { rule, call: call.index, function, kernel, message, other_call, breaks_rule: false });
    }
}

/// One call as the rules see it.
struct CheckedCall<'a> {
    trace: &'a Trace,
    call: &'a Arc<Call>,
    /// The objects before it.
    state: &'a State,
    kernel: Option<&'a Kernel>,
    /// The memory that it uses, if it is a command that was accepted.
    accesses: &'a [access::CheckedAccess],
    /// How the kernel that it launches, or failed on, is declared.
    signature: Option<&'a Signature>,
    types: Option<&'a KernelTypes>,
    command: Option<EnqueuedCommand>,
}

/// Applies every rule, up to the first damage. Time and memory grow in proportion to the calls.
pub fn check(trace: &Trace) -> CheckReport {
    check_with_nans(trace).0
}

/// The same, with what became of each new NaN.
pub(crate) fn check_with_nans(trace: &Trace) -> (CheckReport, new_nan::Nans) {
    let (mut nans, mut setters) = (new_nan::NanTracker::default(), shared_kernel::Setters::default());
    let (mut cursor, mut kernels) = (Cursor::scheduled(trace), KernelCache::recorded(trace));
    let (mut dependencies, mut pending) = (Dependencies::default(), unordered_access::PendingUses::default());
    let (mut released, mut maps) = (use_after_release::Released::default(), still_mapped::OpenMaps::default());
    let (mut acquired, mut report, mut has_stuck) = (not_acquired::Acquired::default(), CheckReport::default(), false);
    let long_launch = std::cell::OnceCell::new();
    while let Some(Ok(call)) = &cursor.next() {
        match cursor.disposition() {
            Disposition::Run | Disposition::Replaced(_) => {
                let (state, kernel) = (cursor.state(), cursor.state().kernel_of(call));
                let types = kernel.filter(|_| call.is_launch() || !call.succeeded()).and_then(|it| kernels.of(it));
                let accesses = &access::of(call, state, kernel, types.as_deref());
                let (types, signature) = (types.as_deref(), types.as_ref().map(|types| &types.signature));
                let command = dependencies.advance(call, state);
                let current = &CheckedCall { trace, call, state, kernel, accesses, signature, types, command };
                failed_call::check(current, &long_launch, &mut report);
                released.check(current, &mut report);
                maps.check(current, &mut report);
                access_flags::check(current, &mut report);
                acquired.check(current, &mut report);
                pending.check(current, &dependencies, &mut report);
                host_memory_reused::check(current, &mut report);
                nans.check(current, &kernels, &mut report);
                setters.note(call);
            }
            Disposition::Stuck if !std::mem::replace(&mut has_stuck, true) => {
                let message =
                    "this call waits for a user event that the app never set, or a semaphore that it never signalled";
                report.add(false, Rule::NeverRan, call, message.into(), None);
            }
            _ => {}
        }
        for id in cursor.apply() {
            released.note(id, call);
            pending.forget(id);
            nans.forget(id);
        }
    }
    if setters.are_several() {
        report.findings.extend(shared_kernels(trace));
    }
    leak::check(trace, cursor.state(), &mut report);
    [&mut report.findings, &mut report.notes].into_iter().for_each(|remarks| remarks.sort_by_key(|remark| remark.call));
    (report, nans.found)
}
