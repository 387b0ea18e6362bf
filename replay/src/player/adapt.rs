//! Changes a call to suit the device, where that provably keeps its meaning.

use super::{Played, Player, Stop};
use crate::driver::input;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Function, Key, Kind, ObjectId, Provider, Value};
use clreplay_source::ParameterKind;
use opencl_sys as cl;
use std::borrow::Cow;
use std::ops::RangeInclusive;

const FINE_GRAIN: u64 = cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS;

/// The names by which an app lets a kernel follow stored pointers to USM.
const USM_SETTINGS: RangeInclusive<u32> =
    cl::CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL..=cl::CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL;

/// That of `long16`, which is the most that `clSVMAlloc` must accept.
const LARGEST_ALIGNMENT: u64 = 128;

impl Player<'_> {
    /// The call to put to the driver; `None` if there is none.
    pub(super) fn adapt<'c>(&mut self, call: &'c Call) -> Result<Option<Cow<'c, Call>>, Stop> {
        if self.needs_no_driver(call) {
            return Ok(None);
        }
        let mut call = Cow::Borrowed(call);
        // The recorded driver may have died of being asked for what it lacks.
        let may_crash = call.outcome.is_none() && self.is_at_home;
        if let Some(core) = call.function.stands_for.filter(|_| !self.offers(call.function)) {
            call = Cow::Owned(call.with_function(core));
        }
        if !call.returned_error() {
            match call.function.action {
                Action::MakeContext => call = Cow::Owned(self.for_one_device(&call)?),
                Action::Launch if self.version < (2, 1) && call.succeeded() && is_empty(&call) => {
                    self.adapted
                        .push("a marker stands in for a launch of no work-items, which needs OpenCL 2.1".into());
                    call = Cow::Owned(call.with_function(&f::clEnqueueMarkerWithWaitList));
                }
                // PoCL, for one, exits in this deprecated function.
                Action::Barrier if *call.function == f::clEnqueueWaitForEvents && !self.is_at_home => {
                    let (count, events) = (call.get(Key::num_events).clone(), call.get(Key::event_list).clone());
                    call = Cow::Owned(call.with_function(&f::clEnqueueBarrierWithWaitList));
                    call.to_mut().put(Key::num_events_in_wait_list, count);
                    call.to_mut().put(Key::event_wait_list, events);
                }
                Action::SetArg if self.version < (3, 1) && !self.is_at_home && is_empty_local(&call) => {
                    self.adapted.push("local memory of no bytes, which needs OpenCL 3.1, has one byte".into());
                    call.to_mut().put(Key::arg_size, Value::Number(1));
                }
                Action::SetExecInfo if USM_SETTINGS.contains(&setting(&call)) && !self.offers(&f::clMemFreeINTEL) => {
                    // `declare_allocations` says the same in SVM's terms.
                    return Ok(None);
                }
                Action::MakeQueue if !may_crash => call = Cow::Owned(self.plain_queue(&call)?),
                Action::Free => call = Cow::Owned(call.with_function(&f::clEnqueueMarkerWithWaitList)),
                Action::SetArg if *call.get(Key::arg_value) == Value::Present && call.succeeded() => {
                    return Err(Stop::Impossible(
                        "it points a kernel at the app's own memory, which is not in the trace".into(),
                    ));
                }
                Action::SetArg => self.settle_argument(&mut call),
                Action::Allocate if !self.has_fine_grain(&call) => {
                    self.adapted
                        .push("fine-grained SVM is coarse-grained here, and the app's stores are copied in".into());
                    let flags = call.get(Key::flags).number() & !FINE_GRAIN;
                    call.to_mut().put(Key::flags, Value::Number(flags));
                }
                _ => {}
            }
        }
        if !self.offers(call.function) {
            match self.older_form(&call) {
                Some(older) => call = Cow::Owned(older),
                None if call.returned_error() || call.function.fails_harmlessly() => return Ok(None),
                None => return Err(Stop::Unsupported(lack_of(call.function))),
            }
        }
        match self.lack_for(&call).filter(|_| !may_crash) {
            Some(_) if call.returned_error() => Ok(None),
            Some(lack) => Err(Stop::Unsupported(lack)),
            None => Ok(Some(call)),
        }
    }

    fn needs_no_driver(&mut self, call: &Call) -> bool {
        let function = call.function;
        if function.provider == f::clCreateCommandBufferKHR.provider {
            return true;
        }
        match function.action {
            Action::SetArg | Action::Launch => false,
            _ if function.name.contains("GL") => true,
            // A call that never returned may be the one that crashes.
            Action::Retain | Action::Release => call.outcome.is_some(),
            // Another device's answers are its own, and some drivers exit on a question that they do not know.
            Action::Query if call.outcome.is_some() && !self.is_at_home => true,
            Action::Query => {
                let name = call.get(Key::param_name).number() as u32;
                name == cl::CL_PROGRAM_BINARIES || (name == cl::CL_PROGRAM_BINARY_SIZES && call.outcome.is_some())
            }
            Action::Lookup => true,
            Action::Subscribe => call.succeeded(),
            // The memory is freed when the state lets go of it.
            Action::Free => !function.enqueues,
            Action::SplitDevice if call.succeeded() => {
                self.adapted
                    .extend(call.created().next().map(|_| "the whole device stands in for its sub-devices".into()));
                true
            }
            _ => false,
        }
    }

    fn for_one_device(&mut self, call: &Call) -> Result<Call, Stop> {
        let found = call
            .facts()
            .find_map(|fact| if let clreplay_format::Fact::Devices(ids) = fact { Some(&ids[..]) } else { None });
        let devices = found.unwrap_or(call.handles(Kind::Device)).len();
        if devices > 1 {
            self.adapted.push(format!("one device stands in for the context's {devices}"));
        }
        let any = self.trace.summary().devices.first().map_or(ObjectId::NULL, |device| device.id);
        let mut context = call.with_function(&f::clCreateContext);
        let mut properties = vec![cl::CL_CONTEXT_PLATFORM as u64, 1];
        // Of the other properties, only this one changes what kernels compute.
        let zeroes = cl::CL_CONTEXT_MEMORY_INITIALIZE_KHR as u64;
        if let Some(spaces) = call.get(Key::properties).property(zeroes).filter(|spaces| *spaces != 0) {
            if !self.device.has_extension("cl_khr_initialize_memory") {
                return Err(Stop::Unsupported("the extension cl_khr_initialize_memory".into()));
            }
            properties.extend([zeroes, spaces]);
        }
        context.put(Key::properties, Value::Numbers(properties));
        context.put(Key::num_devices, Value::Number(1));
        context.put(Key::devices, Value::Objects(vec![any]));
        Ok(context)
    }

    /// Any order that a queue may choose includes the order of enqueueing, and profiling and hints change no result.
    fn plain_queue(&mut self, call: &Call) -> Result<Call, Stop> {
        let given = call.get(Key::properties);
        let wanted = call.queue_properties();
        if wanted & cl::CL_QUEUE_ON_DEVICE != 0 {
            let has = self.limit(cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES) > 0;
            return has.then(|| call.clone()).ok_or_else(|| Stop::Unsupported("device-side queues".into()));
        }
        let kept = wanted & self.limit(cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES);
        let hints = given.numbers().chunks_exact(2).any(|pair| pair[0] != u64::from(cl::CL_QUEUE_PROPERTIES));
        if kept == wanted && (self.is_at_home || !hints) && self.offers(call.function) {
            return Ok(call.clone());
        }
        if kept != wanted {
            let left = clreplay_format::Family::QueueProperties.spell(wanted & !kept);
            self.adapted.push(format!("the queue goes without {left}, which this device lacks"));
        }
        self.adapted.extend(hints.then(|| "the queue goes without the recorded driver's hints".into()));
        let mut queue = call.with_function(&f::clCreateCommandQueue);
        queue.put(Key::properties, Value::Number(kept));
        Ok(queue)
    }

    fn has_fine_grain(&self, call: &Call) -> bool {
        let (flags, has) = (call.get(Key::flags).number(), self.limit(cl::CL_DEVICE_SVM_CAPABILITIES));
        let lacks = |flag, capability| flags & flag != 0 && has & capability == 0;
        !lacks(cl::CL_MEM_SVM_FINE_GRAIN_BUFFER, cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER)
            && !lacks(cl::CL_MEM_SVM_ATOMICS, cl::CL_DEVICE_SVM_ATOMICS)
    }

    /// Where the recorded driver gave no signature, the source tells a scalar from the handle that it equals.
    fn settle_argument(&mut self, call: &mut Cow<Call>) {
        let Value::Either(bytes, _) = *call.get(Key::arg_value) else { return };
        let reading = self.state.kernel_of(call).and_then(|kernel| self.kernel_cache.of(kernel));
        let parameter = reading
            .as_ref()
            .and_then(|reading| reading.signature.parameters.get(call.get(Key::arg_index).number() as usize));
        match parameter.map(|parameter| &parameter.kind) {
            Some(ParameterKind::Value) => {
                call.to_mut().put(Key::arg_value, Value::Bytes(bytes.to_le_bytes()[..].into()))
            }
            None | Some(ParameterKind::Unknown) => {
                self.adapted.push(
                    "an argument that equals a handle is taken for one, since the kernel's signature is unknown".into(),
                );
            }
            Some(_) => {}
        }
    }

    /// The same call in terms that this platform has.
    fn older_form(&mut self, call: &Call) -> Option<Call> {
        let no_properties = call.get(Key::properties).numbers().len() < 2;
        let renamed = |function: &'static Function, old, new| {
            let mut older = call.with_function(function);
            older.put(new, call.get(old).clone());
            older
        };
        let older = match call.function {
            it if *it == f::clCreateBufferWithProperties && no_properties => call.with_function(&f::clCreateBuffer),
            it if *it == f::clCreateImageWithProperties && no_properties => call.with_function(&f::clCreateImage),
            it if *it == f::clCreateSamplerWithProperties => {
                let property = |key: u32, default: u32| {
                    Value::Number(call.get(Key::sampler_properties).property(key.into()).unwrap_or(default.into()))
                };
                let mut sampler = call.with_function(&f::clCreateSampler);
                sampler.put(Key::normalized_coords, property(cl::CL_SAMPLER_NORMALIZED_COORDS, cl::CL_TRUE));
                sampler.put(Key::addressing_mode, property(cl::CL_SAMPLER_ADDRESSING_MODE, cl::CL_ADDRESS_CLAMP));
                sampler.put(Key::filter_mode, property(cl::CL_SAMPLER_FILTER_MODE, cl::CL_FILTER_NEAREST));
                sampler
            }
            it if *it == f::clEnqueueSVMMigrateMem => call.with_function(&f::clEnqueueMarkerWithWaitList),
            it if it.provider != f::clMemFreeINTEL.provider || call.returned_error() => return None,
            it if it.action == Action::Allocate => {
                self.adapted.push("coarse-grained SVM stands in for unified shared memory".into());
                let mut allocate = call.with_function(&f::clSVMAlloc);
                allocate.put(Key::alignment, Value::Number(call.get(Key::alignment).number().min(LARGEST_ALIGNMENT)));
                allocate
            }
            it if it.action == Action::SetArg => call.with_function(&f::clSetKernelArgSVMPointer),
            it if *it == f::clEnqueueMemcpyINTEL => renamed(&f::clEnqueueSVMMemcpy, Key::blocking, Key::blocking_copy),
            it if *it == f::clEnqueueMemFillINTEL => renamed(&f::clEnqueueSVMMemFill, Key::dst_ptr, Key::svm_ptr),
            it if *it == f::clEnqueueMemsetINTEL => {
                let mut fill = renamed(&f::clEnqueueSVMMemFill, Key::dst_ptr, Key::svm_ptr);
                fill.put(Key::pattern, Value::Bytes([call.get(Key::value).number() as u8][..].into()));
                fill.put(Key::pattern_size, Value::Number(1));
                fill
            }
            it if it.enqueues => call.with_function(&f::clEnqueueMarkerWithWaitList),
            _ => return None,
        };
        self.offers(older.function).then_some(older)
    }

    /// Where SVM stands in for USM, tells the driver that a kernel which follows stored pointers may reach any
    /// allocation of its context.
    fn declare_allocations(&mut self, launch: &Call) -> Result<(), Stop> {
        let follows =
            self.state.kernel_of(launch).is_some_and(|it| it.settings().any(|name| USM_SETTINGS.contains(&name)));
        let Some(kernel) = launch.handle(Kind::Kernel).filter(|_| follows && !self.offers(&f::clMemFreeINTEL)) else {
            return Ok(());
        };
        let allocations = self
            .live
            .iter()
            .filter(|(id, live)| live.kind == Kind::Allocation && self.context_of(**id) == self.context_of(kernel));
        let pointers: Vec<_> = allocations.map(|(_, live)| live.handle).collect();
        let (name, size) = (cl::CL_KERNEL_EXEC_INFO_SVM_PTRS.into(), size_of_val(&pointers[..]) as u64);
        let words = [self.handle(Some(Kind::Kernel), kernel)?, name, size, input(&pointers[..])];
        // SAFETY: the kernel and the allocations are live, and the list has the size given.
        Ok(if pointers.is_empty() { Ok(()) } else { unsafe { self.driver.run(&f::clSetKernelExecInfo, &words) } }?)
    }

    /// Launches a kernel, leaving the work-group size to the driver if the recorded one is too large here and the
    /// kernel cannot tell.
    pub(super) fn launch(&mut self, call: &Call, wait: bool) -> Result<Played, Stop> {
        self.declare_allocations(call)?;
        let issued = self.issue(call, self.nowhere, wait);
        let lack = match &issued {
            Err(Stop::Failed(failure)) if call.failure().is_none() => self.group_lack(call, failure.status),
            _ => None,
        };
        let Some(lack) = lack else { return issued.map(|_| Played::Accepted) };
        let reading = self.state.kernel_of(call).and_then(|kernel| self.kernel_cache.of(kernel));
        if reading.is_none_or(|reading| reading.behaviour.as_ref().is_none_or(|it| it.depends_on_group_size)) {
            return Err(Stop::Unsupported(format!("{lack}, and the kernel's result may depend on the size")));
        }
        self.adapted.push(format!(
            "the driver chooses the work-group size, which the kernel never asks for, since it lacks {lack}"
        ));
        let mut free = call.clone();
        free.put(Key::local_work_size, Value::Null);
        self.issue(&free, self.nowhere, wait).map(|_| Played::Accepted)
    }
}

fn is_empty(launch: &Call) -> bool {
    let global = launch.get(Key::global_work_size).numbers();
    *launch.function == f::clEnqueueNDRangeKernel && (global.is_empty() || global.contains(&0))
}

fn is_empty_local(call: &Call) -> bool {
    *call.function == f::clSetKernelArg
        && *call.get(Key::arg_value) == Value::Null
        && call.get(Key::arg_size).number() == 0
}

fn setting(call: &Call) -> u32 {
    call.get(Key::param_name).number() as u32
}

fn lack_of(function: &Function) -> String {
    match function.provider {
        Provider::Core(major, minor) => format!("OpenCL {major}.{minor}, for {}", function.name),
        Provider::Extension(name) => format!("the extension {name}"),
    }
}
