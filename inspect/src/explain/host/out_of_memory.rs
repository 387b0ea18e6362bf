//! Decides whether a call failed because the app's objects fill the device's memory.
//!
//! Many drivers allocate an object only at its first use, so the call may be a launch or a transfer. The status alone
//! shows little: other programs use the device too, and `CL_OUT_OF_RESOURCES` also follows a wild write.

use super::live_memory::{self, Group, Size};
use crate::explain::Cause;
use crate::explain::explanation::Diagnosis;
use clreplay_format::{Call, Damage, Device, ObjectId, State, Trace};
use clreplay_model::{reasons::ExperimentRemark, recorded_device};
use clreplay_replay::{Finding, SeenIn};
use opencl_sys as cl;

/// How many groups of objects are listed.
const MAX_GROUPS: usize = 5;

/// Objects pile up if at least this many of one group are never used again, and they hold at least this much.
const LEAK: (usize, u64) = (8, 1 << 20);

/// Whether the driver says that memory ran out, and not only that something did.
pub(in crate::explain) fn is_explicit(finding: &Finding) -> bool {
    finding.code == Some(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)
}

fn memory_size(device: &Device) -> Option<u64> {
    device.info.number(cl::CL_DEVICE_GLOBAL_MEM_SIZE).filter(|size| *size > 0)
}

/// Whether the app holds enough before this call that the device may run out.
pub(in crate::explain) fn is_possible(trace: &Trace, call: &Call, state: &State, device: &Device) -> bool {
    memory_size(device).is_some_and(|size| live_memory::total(trace, call, state) >= size / 2)
}

/// Explains the `finding` of a valid call that is within the device's limits.
pub(in crate::explain) fn blame(
    (trace, call, state): (&Trace, &Call, &State),
    finding: &Finding,
    here: &Device,
    diagnosis: &mut Diagnosis,
) -> Result<(), Damage> {
    let is_vague =
        finding.code.is_some_and(|code| [cl::CL_OUT_OF_RESOURCES, cl::CL_OUT_OF_HOST_MEMORY].contains(&code));
    if !is_explicit(finding) && !is_vague {
        return Ok(());
    }
    diagnosis.tried("what holds the memory");
    let new_id = ObjectId(u64::MAX);
    let request = state.new_memory(call, new_id).filter(|it| it.owner == new_id).map(|it| it.size());
    let held = live_memory::total(trace, call, state);
    let device = recorded_device(trace.summary()).filter(|_| finding.seen_in != Some(SeenIn::Replay)).unwrap_or(here);
    // The driver, the display and other programs take their share, so the app never gets all.
    let enough = |size: u64| if is_explicit(finding) { size / 2 } else { size / 4 * 3 };
    let is_full = memory_size(device).is_some_and(|size| held.saturating_add(request.unwrap_or(0)) >= enough(size));
    if !is_full && !is_explicit(finding) && request.is_none() {
        return Ok(());
    }
    let groups = live_memory::groups(trace, call, state)?;
    let is_leak = |group: &Group| group.superseded() >= LEAK.0 && group.bytes() >= LEAK.1;
    let leaked = groups.iter().filter(|group| is_leak(group)).fold(0u64, |sum, it| sum.saturating_add(it.bytes()));
    let of_device = memory_size(device).map(|size| format!(" of the device's {}", Size(size))).unwrap_or_default();
    let amount = format!("{}{of_device}", Size(held));
    if !is_full && leaked <= held / 2 {
        diagnosis.remark(ExperimentRemark::MemoryNotFull(amount));
        return Ok(());
    }

    let (function, status) = (&finding.function, finding.status.as_deref().unwrap_or_default());
    let what = match request {
        Some(size) => format!("{function} cannot get {}", Size(size)),
        None => format!("{function} fails"),
    };
    let count: usize = groups.iter().map(Group::count).sum();
    let mut lines = vec![format!("{what} {}: {status}", crate::explain::builds::place_of(finding))];
    lines.push(format!("the app already holds {amount}, in {count} {}", if count == 1 { "object" } else { "objects" }));
    lines.extend(groups.iter().take(MAX_GROUPS).map(|group| format!("  {group}")));
    lines.extend((groups.len() > MAX_GROUPS).then(|| format!("  and {} smaller groups", groups.len() - MAX_GROUPS)));
    lines.extend((leaked > held / 2).then(|| "most of it is in objects that pile up unused, which is a leak".into()));
    lines.extend(request.is_none().then(|| "a driver may allocate an object only when a command first uses it".into()));
    diagnosis.blame(Cause::OutOfMemory, lines.join("\n"));
    Ok(())
}
