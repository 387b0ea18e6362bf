//! Decides which calls the program makes, and changes those that would tie it to one machine.

use super::arguments::Given;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Family, Key, Kind, Role, Value};
use opencl_sys as cl;

/// The call to make, if any, with the arguments that are not spelt from their values.
pub(super) fn adapt(call: &Call) -> Option<(Call, Given)> {
    if is_needless(call) {
        return None;
    }
    let (mut call, mut given) =
        (call.function.stands_for.map_or_else(|| call.clone(), |core| call.with_function(core)), Given::new());
    match call.function.action {
        _ if call.returned_error() => {}
        Action::MakeContext => {
            call = call.with_function(&f::clCreateContext);
            call.put(Key::properties, Value::Numbers(vec![cl::CL_CONTEXT_PLATFORM as u64, 1, 0]));
            given.extend([(Key::num_devices, "1".into()), (Key::devices, "&device".into())]);
        }
        Action::MakeQueue => {
            let wanted = call.queue_properties();
            if wanted & cl::CL_QUEUE_ON_DEVICE == 0 {
                call = call.with_function(&f::clCreateCommandQueue);
                let spelt = Family::QueueProperties.spell(wanted);
                given.insert(Key::properties, if wanted == 0 { spelt } else { format!("supported({spelt})") });
            }
        }
        Action::MakeBuffer if call.get(Key::properties).numbers().len() < 2 => {
            call = call.with_function(&f::clCreateBuffer)
        }
        Action::MakeImage
            if *call.function == f::clCreateImageWithProperties && call.get(Key::properties).numbers().len() < 2 =>
        {
            call = call.with_function(&f::clCreateImage);
        }
        // The app's stores are copied in, so no device needs fine-grained memory.
        Action::Allocate => {
            let fine = cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS;
            call.put(Key::flags, Value::Number(call.get(Key::flags).number() & !fine));
        }
        Action::Free => call = call.with_function(&f::clEnqueueMarkerWithWaitList),
        Action::Transfer(transfer) if call.succeeded() => {
            let is_object = |at| !matches!(call.at(at), Value::Present | Value::Null);
            let has_object = [transfer.from, transfer.to].iter().filter_map(|end| end.holder()).any(is_object);
            if !has_object || *call.at(transfer.extent) == Value::Number(0) {
                call = call.with_function(&f::clEnqueueMarkerWithWaitList);
            }
        }
        _ => {}
    }
    Some((call, given))
}

/// The program holds one reference to each object, and asks nothing. A call that never returned may be the one that
/// crashes, though.
fn is_needless(call: &Call) -> bool {
    let function = call.function;
    let is_optional =
        |role| matches!(role, Role::Handle(Kind::Device | Kind::Platform) | Role::Handles(Kind::Device, _));
    let names_the_wrong_device = [cl::CL_INVALID_DEVICE, cl::CL_INVALID_PLATFORM, cl::CL_DEVICE_NOT_FOUND]
        .contains(&call.status().unwrap_or_default().0);
    match function.action {
        _ if function.provider == f::clCreateCommandBufferKHR.provider => true,
        _ if function.name.contains("GL") => true,
        _ if function.fails_harmlessly() => call.outcome.is_some() || function.action == Action::Lookup,
        Action::Subscribe | Action::SplitDevice => call.succeeded(),
        Action::Free => !function.enqueues,
        // One device stands for them all, so such a call cannot go wrong in the same way.
        action => names_the_wrong_device && (action == Action::MakeContext || function.find(is_optional).is_some()),
    }
}
