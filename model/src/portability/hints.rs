//! Leaves out the flags, properties and kernel settings by which an app tunes one vendor's driver.
//!
//! A hint is whatever neither OpenCL nor an extension that replay knows defines. Vendors give the same bit different
//! meanings, so another vendor's driver never gets one.

use super::USM_EXEC_INFO;
use crate::reasons::Adaptation;
use clreplay_format::{Action, Call, Key, Value};
use opencl_sys as cl;

/// The memory flags that OpenCL defines. Bit 6 is not among them: AMD and an extension each have a use for it.
pub const STANDARD_MEMORY_FLAGS: u64 = 0x1FBF;

/// `CL_MEM_FLAGS_INTEL`, a property that holds more flags.
const MORE_FLAGS_INTEL: u64 = 0x10001;

/// `CL_MEM_DEVICE_ID_INTEL`, under its present and its former number, and `CL_MEM_ALLOC_USE_HOST_PTR_INTEL`. They hold
/// a handle or a pointer of the app's process, which no driver can be given again.
const OF_THE_PROCESS: [u64; 3] = [0x4219, 0x10011, 0x1000F];

/// Whether a property or a kernel setting belongs to OpenCL, to an extension of Khronos, or to
/// `cl_ext_buffer_device_address`.
fn is_cross_vendor(name: u64) -> bool {
    matches!(name, 0x1000..0x3000 | 0x5000..=0x5002)
}

fn creates_memory(call: &Call) -> bool {
    use Action::{Allocate, MakeBuffer, MakeImage, MakePipe, MakeSubBuffer};
    matches!(call.function.action, MakeBuffer | MakeSubBuffer | MakeImage | MakePipe | Allocate)
}

/// The name of the kernel setting that a call makes, if that is a hint.
pub(super) fn kernel_hint(call: &Call) -> Option<u32> {
    let name = (call.function.action == Action::SetExecInfo).then(|| call.get(Key::param_name).number() as u32)?;
    (!is_cross_vendor(name.into()) && !USM_EXEC_INFO.contains(&name)).then_some(name)
}

/// A call that creates memory, without its hints; `None` if it needs no change. With `keeps_hints`, only what holds a
/// handle or a pointer is left out.
pub(super) fn without_memory_hints(call: &Call, keeps_hints: bool, changes: &mut Vec<Adaptation>) -> Option<Call> {
    if !creates_memory(call) {
        return None;
    }
    let (recorded_flags, recorded) = (call.get(Key::flags).number(), call.get(Key::properties).numbers());
    let (mut flags, mut properties, mut rest) = (recorded_flags, Vec::new(), recorded);
    while let [name @ (1..), value, after @ ..] = rest {
        match *name {
            // This is followed by a list, so what comes after it is not in pairs.
            cl::CL_MEM_DEVICE_HANDLE_LIST_KHR => break,
            // Intel's drivers take the flags as a property too.
            name if name == u64::from(cl::CL_MEM_FLAGS) && call.function.takes(Key::flags) => {
                flags |= value & usable_flags(call)
            }
            name if name != u64::from(cl::CL_MEM_FLAGS) && is_cross_vendor(name) => properties.extend([name, *value]),
            name if keeps_hints && !OF_THE_PROCESS.contains(&name) => properties.extend([name, *value]),
            MORE_FLAGS_INTEL => changes.push(Adaptation::MemoryFlags(*value)),
            name => changes.push(Adaptation::MemoryProperty(name)),
        }
        rest = after;
    }
    if !keeps_hints && flags & !STANDARD_MEMORY_FLAGS != 0 {
        changes.push(Adaptation::MemoryFlags(flags & !STANDARD_MEMORY_FLAGS));
        flags &= STANDARD_MEMORY_FLAGS;
    }
    properties.extend(rest);
    if flags == recorded_flags && properties == recorded {
        return None;
    }
    let mut changed = call.clone();
    changed.put(Key::flags, Value::Number(flags));
    changed.put(Key::properties, if properties.len() < 2 { Value::Null } else { Value::Numbers(properties) });
    Some(changed)
}

/// A trimmed trace may create an object without the app's memory, and still have the app's properties.
fn usable_flags(call: &Call) -> u64 {
    if *call.get(Key::host_ptr) == Value::Null { !(cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) } else { !0 }
}

/// What to do about a call that succeeded in the recording, and that the same vendor's driver now refuses.
pub enum WithoutHints {
    /// Make this call instead.
    Call(Box<Call>),
    /// The call is only a hint.
    Nothing,
}

/// The call without the hints that the driver may have refused it for; `None` if it has none, or the status is about
/// something else.
pub fn without_refused_hints(call: &Call, status: i32, changes: &mut Vec<Adaptation>) -> Option<WithoutHints> {
    // `clSVMAlloc` gives no status.
    let is_refusal = [cl::CL_INVALID_VALUE, cl::CL_INVALID_PROPERTY, cl::CL_INVALID_OPERATION].contains(&status)
        || (call.function.action == Action::Allocate && !call.function.is_usm());
    if !is_refusal || !call.succeeded() {
        return None;
    }
    if let Some(name) = kernel_hint(call) {
        changes.push(Adaptation::KernelHint(name));
        return Some(WithoutHints::Nothing);
    }
    without_memory_hints(call, false, changes).map(|call| WithoutHints::Call(Box::new(call)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::functions as f;

    fn buffer(flags: u64, properties: &[u64]) -> Call {
        let properties = if properties.is_empty() { Value::Null } else { Value::Numbers(properties.into()) };
        let arguments = [(Key::flags, Value::Number(flags)), (Key::properties, properties)];
        Call::synthetic(&f::clCreateBufferWithProperties, arguments)
    }

    #[test]
    fn another_vendor_gets_only_what_is_standard() {
        let read_only = [cl::CL_MEM_FLAGS.into(), cl::CL_MEM_READ_ONLY];
        let (call, mut changes) =
            (buffer(1 << 6, &[&read_only[..], &[0x10001, 1 << 23, 0x4213, 2, 0]].concat()), vec![]);
        assert_eq!(without_memory_hints(&call, false, &mut changes), Some(buffer(cl::CL_MEM_READ_ONLY, &[])));
        let flags = Adaptation::MemoryFlags;
        assert_eq!(changes, [flags(1 << 23), Adaptation::MemoryProperty(0x4213), flags(1 << 6)]);
        assert_eq!(
            without_memory_hints(&buffer(cl::CL_MEM_HOST_NO_ACCESS, &[0x5000, 1, 0]), false, &mut changes),
            None
        );
    }

    #[test]
    fn no_driver_gets_a_handle_or_a_pointer_of_the_app() {
        let call = buffer(1 << 23, &[0x4219, 0x7000, 0x4213, 2, 0x1000F, 0x8000, 0]);
        assert_eq!(without_memory_hints(&call, true, &mut Vec::new()), Some(buffer(1 << 23, &[0x4213, 2, 0])));
    }
}
