//! Tests the rewrites on described devices, with no driver.

use super::*;
use clreplay_format::{Info, Pointer, Status};
use clreplay_source::BuildOptions;

fn opencl(major: u8, minor: u8) -> Capabilities {
    let platform = Info(vec![(cl::CL_PLATFORM_VERSION, format!("OpenCL {major}.{minor}").into())]);
    Capabilities { is_recorded: false, ..Capabilities::new(Device { platform, ..Device::default() }, None, |_| true) }
}

fn call(function: &'static Function, numbers: &[(Key, u64)]) -> Call {
    with(Call::synthetic(function, []), numbers.iter().copied())
}

fn refused(mut call: Call) -> Call {
    call.outcome.as_mut().unwrap().status = Status(cl::CL_INVALID_VALUE);
    call
}

fn on(target: &Capabilities, call: &Call) -> (Option<Call>, Vec<Adaptation>) {
    let mut changes = Vec::new();
    (rewrite(call, Some(target), &mut changes).unwrap().map(Cow::into_owned), changes)
}

fn anywhere(call: &Call) -> Option<Call> {
    rewrite(call, None, &mut Vec::new()).unwrap().map(Cow::into_owned)
}

#[test]
fn a_call_that_suits_the_device_is_not_copied() {
    let launch = call(&f::clEnqueueTask, &[]);
    assert!(matches!(rewrite(&launch, Some(&opencl(1, 2)), &mut Vec::new()), Ok(Some(Cow::Borrowed(_)))));
}

#[test]
fn a_newer_function_falls_back_only_if_its_arguments_fit() {
    let mut buffer = call(&f::clCreateBufferWithPropertiesINTEL, &[(Key::size, 64)]);
    let older = Some(call(&f::clCreateBuffer, &[(Key::size, 64)]));
    assert_eq!((on(&opencl(1, 2), &buffer).0, anywhere(&buffer)), (older.clone(), older));
    assert_eq!(on(&opencl(3, 0), &buffer).0.unwrap().function, &f::clCreateBufferWithProperties);

    buffer.put(Key::properties, Value::Numbers(vec![0x2FFF, 1, 0]));
    let lack = MissingFeature::Version(3, 0, "clCreateBufferWithProperties");
    assert_eq!(rewrite(&buffer, Some(&opencl(1, 2)), &mut Vec::new()), Err(lack));
    assert_eq!(anywhere(&buffer).unwrap().function, &f::clCreateBufferWithProperties);
    assert_eq!(on(&opencl(1, 2), &refused(buffer)).0, None);
}

#[test]
fn a_sampler_gets_the_default_of_each_missing_property() {
    let properties = Value::Numbers(vec![cl::CL_SAMPLER_FILTER_MODE.into(), cl::CL_FILTER_LINEAR.into(), 0]);
    let sampler = Call::synthetic(&f::clCreateSamplerWithProperties, [(Key::sampler_properties, properties)]);
    let [clamp, linear] = [cl::CL_ADDRESS_CLAMP, cl::CL_FILTER_LINEAR].map(u64::from);
    let older = [(Key::normalized_coords, 1), (Key::addressing_mode, clamp), (Key::filter_mode, linear)];
    assert_eq!(on(&opencl(1, 2), &sampler).0, Some(call(&f::clCreateSampler, &older)));
    assert_eq!(anywhere(&sampler), Some(sampler));
}

#[test]
fn svm_replaces_usm() {
    let allocate = call(&f::clDeviceMemAllocINTEL, &[(Key::size, 8), (Key::alignment, 4096)]);
    let svm = call(&f::clSVMAlloc, &[(Key::size, 8), (Key::alignment, 128)]);
    assert_eq!(on(&opencl(2, 0), &allocate), (Some(svm), vec![Adaptation::SvmForUsm]));
    let lack = MissingFeature::Extension("cl_intel_unified_shared_memory".into());
    assert_eq!(rewrite(&allocate, Some(&opencl(1, 2)), &mut Vec::new()), Err(lack));
    assert_eq!(anywhere(&allocate), Some(allocate));

    let pointer = Value::Pointer(Pointer { allocation: ObjectId(3), offset: 4 });
    let mut memset = call(&f::clEnqueueMemsetINTEL, &[(Key::value, 0x1AB), (Key::size, 2)]);
    memset.put(Key::dst_ptr, pointer.clone());
    let fill = on(&opencl(2, 0), &memset).0.unwrap();
    assert_eq!((fill.function, fill.get(Key::svm_ptr)), (&f::clEnqueueSVMMemFill, &pointer));
    assert_eq!((fill.get(Key::pattern).bytes(), fill.get(Key::pattern_size).number()), (&[0xAB][..], 1));
    let indirect = call(&f::clSetKernelExecInfo, &[(Key::param_name, (*USM_EXEC_INFO.start()).into())]);
    assert_eq!(on(&opencl(2, 0), &indirect).0, None);
}

#[test]
fn fine_grain_stays_only_where_the_device_has_it() {
    let fine = call(&f::clSVMAlloc, &[(Key::flags, cl::CL_MEM_READ_WRITE | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER)]);
    let coarse = Some(call(&f::clSVMAlloc, &[(Key::flags, cl::CL_MEM_READ_WRITE)]));
    let mut target = opencl(2, 0);
    assert_eq!(on(&target, &fine), (coarse.clone(), vec![Adaptation::CoarseGrainedSvm]));
    assert_eq!(anywhere(&fine), coarse);
    let capabilities = cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER.to_le_bytes();
    target.device.info = Info(vec![(cl::CL_DEVICE_SVM_CAPABILITIES, capabilities[..].into())]);
    assert_eq!(on(&target, &fine), (Some(fine), vec![]));
}

#[test]
fn a_queue_loses_what_the_device_lacks_unless_that_crashed_the_recording() {
    let flags = cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    let properties = Value::Numbers(vec![cl::CL_QUEUE_PROPERTIES.into(), flags, 0x1096, 1, 0]);
    let mut queue = Call::synthetic(&f::clCreateCommandQueueWithProperties, [(Key::properties, properties)]);
    let changes = vec![Adaptation::QueueProperties(flags), Adaptation::QueueHints];
    assert_eq!(on(&opencl(3, 0), &queue), (Some(call(&f::clCreateCommandQueue, &[])), changes));
    assert_eq!(anywhere(&queue), Some(call(&f::clCreateCommandQueue, &[(Key::properties, flags)])));
    queue.outcome = None;
    assert_eq!(on(&Capabilities { is_recorded: true, ..opencl(3, 0) }, &queue), (Some(queue), vec![]));
}

#[test]
fn a_context_gets_one_device() {
    let context =
        Call::synthetic(&f::clCreateContext, [(Key::devices, Value::Objects(vec![ObjectId(1), ObjectId(2)]))]);
    let (rewritten, changes) = on(&opencl(1, 2), &context);
    assert_eq!(
        (rewritten.unwrap().handles(Kind::Device), changes),
        (&[CHOSEN_DEVICE][..], vec![Adaptation::OneDevice(2)])
    );
    assert_eq!(anywhere(&refused(context.clone())), Some(refused(context)));
}

#[test]
fn empty_work_becomes_what_older_devices_accept() {
    let (launch, marker) = (call(&f::clEnqueueNDRangeKernel, &[]), Some(call(&f::clEnqueueMarkerWithWaitList, &[])));
    assert_eq!(on(&opencl(2, 0), &launch), (marker.clone(), vec![Adaptation::EmptyLaunch]));
    assert_eq!(on(&opencl(2, 1), &launch), (Some(launch), vec![]));
    assert_eq!(anywhere(&call(&f::clEnqueueReadBuffer, &[])), marker);
    assert_eq!(on(&opencl(3, 0), &call(&f::clSetKernelArg, &[])).0.unwrap().get(Key::arg_size).number(), 1);
    assert_eq!(on(&opencl(3, 0), &call(&f::clSetKernelArgSVMPointer, &[])).1, []);
}

#[test]
fn a_device_may_be_older_than_its_platform() {
    let device = |platform: &str, version: &str| Device {
        platform: Info(vec![(cl::CL_PLATFORM_NAME, platform.into()), (cl::CL_PLATFORM_VERSION, "OpenCL 2.1".into())]),
        info: Info(vec![(cl::CL_DEVICE_VERSION, version.into())]),
        ..Device::default()
    };
    let old = device("ROCm", "OpenCL 1.2");
    let from_elsewhere = Capabilities::new(old.clone(), Some(&device("other", "OpenCL 2.1")), |_| true);
    assert_eq!(on(&from_elsewhere, &call(&f::clEnqueueNDRangeKernel, &[])).1, [Adaptation::EmptyLaunch]);
    assert!(!from_elsewhere.offers(&f::clSVMAlloc));
    assert!(Capabilities::new(old.clone(), Some(&old), |_| true).offers(&f::clCloneKernel));
}

#[test]
fn a_deprecated_wait_becomes_a_barrier_on_another_device() {
    let mut wait = call(&f::clEnqueueWaitForEvents, &[(Key::num_events, 1)]);
    wait.put(Key::event_list, Value::Objects(vec![ObjectId(5)]));
    let barrier = on(&opencl(1, 2), &wait).0.unwrap();
    assert_eq!(
        (barrier.function, barrier.handles(Kind::Event)),
        (&f::clEnqueueBarrierWithWaitList, &[ObjectId(5)][..])
    );
    assert_eq!(barrier.get(Key::num_events_in_wait_list).number(), 1);
    assert_eq!(on(&Capabilities { is_recorded: true, ..opencl(1, 2) }, &wait).0, Some(wait));
}

#[test]
fn queries_and_releases_are_needed_only_if_they_may_crash() {
    for function in [&f::clGetDeviceInfo, &f::clReleaseKernel] {
        let (returned, unfinished) = (call(function, &[]), Call { outcome: None, ..call(function, &[]) });
        assert_eq!((on(&opencl(3, 0), &returned).0, anywhere(&returned)), (None, None));
        assert!(on(&opencl(3, 0), &unfinished).0.is_some() && anywhere(&unfinished).is_some());
    }
    assert!(on(&Capabilities { is_recorded: true, ..opencl(3, 0) }, &call(&f::clGetDeviceInfo, &[])).0.is_some());
}

#[test]
fn only_the_apps_vendor_options_are_dropped() {
    let (mut options, mut changes) = (BuildOptions::parse(b"-DA -cl-nv-verbose -cl-nv-opt-level=1"), Vec::new());
    drop_vendor_options(&mut options, &BuildOptions::parse(b"-DA -cl-nv-verbose"), &mut changes);
    assert_eq!(options.to_bytes(), b"-DA -cl-nv-opt-level=1");
    assert_eq!(changes, [Adaptation::VendorOption("-cl-nv-verbose".into())]);
}

#[test]
fn a_kernel_cannot_be_pointed_at_the_apps_memory() {
    let argument = Call::synthetic(&f::clSetKernelArgSVMPointer, [(Key::arg_value, Value::Present)]);
    assert_eq!(check_replayable(&argument), Err(Unplayable::HostPointerArgument));
    assert_eq!(check_replayable(&refused(argument)), Ok(()));
}
