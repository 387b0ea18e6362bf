//! `access-flags`: a kernel or the host uses memory in a way that its flags forbid.

use super::reach::Does;
use super::violations::host_access;
use super::{Report, Rule, Seen};
use opencl_sys as cl;

const KERNEL_FLAGS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY;

pub(super) fn check(seen: &Seen, report: &mut Report) {
    let call = seen.call;
    if let Some(message) = host_access(call, seen.state) {
        report.add(true, Rule::AccessFlags, call, message, None);
    }
    for reach in seen.reaches.iter().filter(|_| call.is_launch()) {
        // A view without flags of its own has its owner's.
        let made_with =
            [reach.access.object, reach.access.owner].map(|id| seen.state.memory(id).map_or(0, |memory| memory.flags));
        let flags = made_with.into_iter().map(|flags| flags & KERNEL_FLAGS).find(|flags| *flags != 0);
        if flags == Some(cl::CL_MEM_READ_ONLY) && reach.writes >= Does::Optionally {
            // A store in the source may lie on a path that this launch does not take.
            let changed = reach.changed(seen.trace, call).map(|bytes| !bytes.is_empty());
            let is_sure = changed.unwrap_or(reach.writes == Does::Yes);
            let verb = if is_sure { "writes" } else { "can write" };
            let doubt = if changed == Some(false) { ", though this launch changed nothing in it" } else { "" };
            let message = format!("the kernel {verb} {}, which was made with CL_MEM_READ_ONLY{doubt}", reach.label());
            report.add(is_sure, Rule::AccessFlags, call, message, None);
        } else if flags == Some(cl::CL_MEM_WRITE_ONLY) && reach.reads >= Does::Optionally {
            let is_sure = reach.reads == Does::Yes;
            let verb = if is_sure { "reads" } else { "can read" };
            let message = format!("the kernel {verb} {}, which was made with CL_MEM_WRITE_ONLY", reach.label());
            report.add(is_sure, Rule::AccessFlags, call, message, None);
        }
    }
}
