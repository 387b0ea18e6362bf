//! `access-flags`: a kernel or the host uses memory in a way that its flags forbid.

use super::violations::host_access;
use super::{CheckReport, CheckedCall, Rule};
use clreplay_format::KERNEL_ACCESS;
use clreplay_model::Certainty;
use opencl_sys as cl;

pub(super) fn check(current: &CheckedCall, report: &mut CheckReport) {
    let call = current.call;
    if let Some(message) = host_access(call, current.state) {
        report.add(true, Rule::AccessFlags, call, message, None);
    }
    for used in current.accesses.iter().filter(|_| call.is_launch()) {
        // A sub-buffer or image without flags of its own has its parent's.
        let created_with =
            [used.access.object, used.access.owner].map(|id| current.state.memory(id).map_or(0, |memory| memory.flags));
        let flags = created_with.into_iter().map(|flags| flags & KERNEL_ACCESS).find(|flags| *flags != 0);
        if flags == Some(cl::CL_MEM_READ_ONLY) && used.usage.writes >= Certainty::Conditional {
            // A store in the source may lie on a path that this launch does not take.
            let changed = used.changed(current.trace, call).map(|bytes| !bytes.is_empty());
            let is_certain = changed.unwrap_or(used.usage.writes == Certainty::Yes);
            let verb = if is_certain { "writes" } else { "may write" };
            let caveat = if changed == Some(false) { ", though this launch changed nothing in it" } else { "" };
            let message =
                format!("the kernel {verb} {}, which was created with CL_MEM_READ_ONLY{caveat}", used.label());
            report.add(is_certain, Rule::AccessFlags, call, message, None);
        } else if flags == Some(cl::CL_MEM_WRITE_ONLY) && used.usage.reads >= Certainty::Conditional {
            let is_certain = used.usage.reads == Certainty::Yes;
            let verb = if is_certain { "reads" } else { "may read" };
            let message = format!("the kernel {verb} {}, which was created with CL_MEM_WRITE_ONLY", used.label());
            report.add(is_certain, Rule::AccessFlags, call, message, None);
        }
    }
}
