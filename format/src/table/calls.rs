//! The entries of the table of calls.

/// Passes every entry to the given macro, as
/// `NUMBER NAME [PROVIDER, CORE FUNCTION IT STANDS FOR] (PARAMETER: ROLE, ...) -> RESULT => ACTION;`.
/// An action may be followed by `.with(&[ATTRIBUTE, ...])`.
///
/// Numbers are permanent. Below 1000 they are slots of the dispatch table. Command-buffer functions have their newest
/// signatures: before version 0.9.5 of the extension, only `clCommandNDRangeKernelKHR` took `properties`.
#[macro_export]
macro_rules! with_table_of_calls { ($callback:ident) => { $callback! {
// Core
0 clGetPlatformIDs [Core(1, 0)] (num_entries: Uint, platforms: OutHandles(Platform, num_entries),
    num_platforms: OutUint) -> Status => Query;
1 clGetPlatformInfo [Core(1, 0)] (platform: Handle(Platform), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
2 clGetDeviceIDs [Core(1, 0)] (platform: Handle(Platform), device_type: Flags(DeviceType), num_entries: Uint,
    devices: OutHandles(Device, num_entries), num_devices: OutUint) -> Status => Query;
3 clGetDeviceInfo [Core(1, 0)] (device: Handle(Device), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
4 clCreateContext [Core(1, 0)] (properties: Properties, num_devices: Uint, devices: Handles(Device, num_devices),
    pfn_notify: Callback(On::ContextMessage), user_data: Opaque, errcode_ret: OutStatus) -> New(Context) => MakeContext;
5 clCreateContextFromType [Core(1, 0)] (properties: Properties, device_type: Flags(DeviceType),
    pfn_notify: Callback(On::ContextMessage), user_data: Opaque, errcode_ret: OutStatus) -> New(Context) => MakeContext;
6 clRetainContext [Core(1, 0)] (context: Handle(Context)) -> Status => Retain;
7 clReleaseContext [Core(1, 0)] (context: Handle(Context)) -> Status => Release;
8 clGetContextInfo [Core(1, 0)] (context: Handle(Context), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
9 clCreateCommandQueue [Core(1, 0)] (context: Handle(Context), device: Handle(Device),
    properties: Flags(QueueProperties), errcode_ret: OutStatus) -> New(Queue) => MakeQueue;
10 clRetainCommandQueue [Core(1, 0)] (command_queue: Handle(Queue)) -> Status => Retain;
11 clReleaseCommandQueue [Core(1, 0)] (command_queue: Handle(Queue)) -> Status => Release;
12 clGetCommandQueueInfo [Core(1, 0)] (command_queue: Handle(Queue), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
13 clSetCommandQueueProperty [Core(1, 0)] (command_queue: Handle(Queue), properties: Flags(QueueProperties),
    enable: Bool, old_properties: OutSize) -> Status => SetQueueProperty;
14 clCreateBuffer [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), size: Size, host_ptr: Pointer,
    errcode_ret: OutStatus) -> New(Mem) => MakeBuffer;
15 clCreateImage2D [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), image_format: ImageFormat,
    image_width: Size, image_height: Size, image_row_pitch: Size, host_ptr: Host, errcode_ret: OutStatus)
    -> New(Mem) => MakeImage.with(&[ImageType(CL_MEM_OBJECT_IMAGE2D)]);
16 clCreateImage3D [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), image_format: ImageFormat,
    image_width: Size, image_height: Size, image_depth: Size, image_row_pitch: Size, image_slice_pitch: Size,
    host_ptr: Host, errcode_ret: OutStatus) -> New(Mem) => MakeImage.with(&[ImageType(CL_MEM_OBJECT_IMAGE3D)]);
17 clRetainMemObject [Core(1, 0)] (memobj: Handle(Mem)) -> Status => Retain;
18 clReleaseMemObject [Core(1, 0)] (memobj: Handle(Mem)) -> Status => Release;
19 clGetSupportedImageFormats [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags),
    image_type: Enum(Constant), num_entries: Uint, image_formats: OutFormats(num_entries), num_image_formats: OutUint)
    -> Status => Query;
20 clGetMemObjectInfo [Core(1, 0)] (memobj: Handle(Mem), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
21 clGetImageInfo [Core(1, 0)] (image: Handle(Mem), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
22 clCreateSampler [Core(1, 0)] (context: Handle(Context), normalized_coords: Bool, addressing_mode: Enum(Constant),
    filter_mode: Enum(Constant), errcode_ret: OutStatus) -> New(Sampler) => Plain;
23 clRetainSampler [Core(1, 0)] (sampler: Handle(Sampler)) -> Status => Retain;
24 clReleaseSampler [Core(1, 0)] (sampler: Handle(Sampler)) -> Status => Release;
25 clGetSamplerInfo [Core(1, 0)] (sampler: Handle(Sampler), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
26 clCreateProgramWithSource [Core(1, 0)] (context: Handle(Context), count: Uint, strings: Sources(count, lengths),
    lengths: Sizes(count), errcode_ret: OutStatus) -> New(Program) => MakeProgram;
27 clCreateProgramWithBinary [Core(1, 0)] (context: Handle(Context), num_devices: Uint,
    device_list: Handles(Device, num_devices), lengths: Sizes(num_devices), binaries: Binaries(num_devices, lengths),
    binary_status: OutInts(num_devices), errcode_ret: OutStatus) -> New(Program) => MakeProgram;
28 clRetainProgram [Core(1, 0)] (program: Handle(Program)) -> Status => Retain;
29 clReleaseProgram [Core(1, 0)] (program: Handle(Program)) -> Status => Release;
30 clBuildProgram [Core(1, 0)] (program: Handle(Program), num_devices: Uint, device_list: Handles(Device, num_devices),
    options: Name, pfn_notify: Callback(On::Built), user_data: Opaque) -> Status => Build;
31 clUnloadCompiler [Core(1, 0)] () -> Status => Plain;
32 clGetProgramInfo [Core(1, 0)] (program: Handle(Program), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query.with(&[AnswersBinaries]);
33 clGetProgramBuildInfo [Core(1, 0)] (program: Handle(Program), device: Handle(Device), param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
34 clCreateKernel [Core(1, 0)] (program: Handle(Program), kernel_name: Name, errcode_ret: OutStatus)
    -> New(Kernel) => MakeKernels;
35 clCreateKernelsInProgram [Core(1, 0)] (program: Handle(Program), num_kernels: Uint,
    kernels: OutHandles(Kernel, num_kernels), num_kernels_ret: OutUint) -> Status => MakeKernels;
36 clRetainKernel [Core(1, 0)] (kernel: Handle(Kernel)) -> Status => Retain;
37 clReleaseKernel [Core(1, 0)] (kernel: Handle(Kernel)) -> Status => Release;
38 clSetKernelArg [Core(1, 0)] (kernel: Handle(Kernel), arg_index: Uint, arg_size: Size, arg_value: ArgValue(arg_size))
    -> Status => SetArg;
39 clGetKernelInfo [Core(1, 0)] (kernel: Handle(Kernel), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
40 clGetKernelWorkGroupInfo [Core(1, 0)] (kernel: Handle(Kernel), device: Handle(Device), param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
41 clWaitForEvents [Core(1, 0)] (num_events: Uint, event_list: Handles(Event, num_events)) -> Status => Wait;
42 clGetEventInfo [Core(1, 0)] (event: Handle(Event), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query.with(&[AnswersStatus]);
43 clRetainEvent [Core(1, 0)] (event: Handle(Event)) -> Status => Retain;
44 clReleaseEvent [Core(1, 0)] (event: Handle(Event)) -> Status => Release;
45 clGetEventProfilingInfo [Core(1, 0)] (event: Handle(Event), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query.with(&[NeedsCompletion]);
46 clFlush [Core(1, 0)] (command_queue: Handle(Queue)) -> Status => Flush;
47 clFinish [Core(1, 0)] (command_queue: Handle(Queue)) -> Status => Finish;
48 clEnqueueReadBuffer [Core(1, 0)] (command_queue: Handle(Queue), buffer: Handle(Mem), blocking_read: Blocking,
    offset: Size, size: Size, ptr: Host, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Span(buffer, offset), At(ptr), size);
49 clEnqueueWriteBuffer [Core(1, 0)] (command_queue: Handle(Queue), buffer: Handle(Mem), blocking_write: Blocking,
    offset: Size, size: Size, ptr: Host, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(At(ptr), Span(buffer, offset), size);
50 clEnqueueCopyBuffer [Core(1, 0)] (command_queue: Handle(Queue), src_buffer: Handle(Mem), dst_buffer: Handle(Mem),
    src_offset: Size, dst_offset: Size, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Span(src_buffer, src_offset), Span(dst_buffer, dst_offset), size);
51 clEnqueueReadImage [Core(1, 0)] (command_queue: Handle(Queue), image: Handle(Mem), blocking_read: Blocking,
    origin: Triple, region: Triple, row_pitch: Size, slice_pitch: Size, ptr: Host, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Pixels(image, origin), HostPixels(ptr, row_pitch, slice_pitch), region);
52 clEnqueueWriteImage [Core(1, 0)] (command_queue: Handle(Queue), image: Handle(Mem), blocking_write: Blocking,
    origin: Triple, region: Triple, input_row_pitch: Size, input_slice_pitch: Size, ptr: Host,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(HostPixels(ptr, input_row_pitch, input_slice_pitch), Pixels(image, origin), region);
53 clEnqueueCopyImage [Core(1, 0)] (command_queue: Handle(Queue), src_image: Handle(Mem), dst_image: Handle(Mem),
    src_origin: Triple, dst_origin: Triple, region: Triple, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Pixels(src_image, src_origin), Pixels(dst_image, dst_origin), region);
54 clEnqueueCopyImageToBuffer [Core(1, 0)] (command_queue: Handle(Queue), src_image: Handle(Mem),
    dst_buffer: Handle(Mem), src_origin: Triple, region: Triple, dst_offset: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Pixels(src_image, src_origin), Span(dst_buffer, dst_offset), region);
55 clEnqueueCopyBufferToImage [Core(1, 0)] (command_queue: Handle(Queue), src_buffer: Handle(Mem),
    dst_image: Handle(Mem), src_offset: Size, dst_origin: Triple, region: Triple, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Span(src_buffer, src_offset), Pixels(dst_image, dst_origin), region);
56 clEnqueueMapBuffer [Core(1, 0)] (command_queue: Handle(Queue), buffer: Handle(Mem), blocking_map: Blocking,
    map_flags: Flags(MapFlags), offset: Size, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event), errcode_ret: OutStatus)
    -> New(Mapping) => transfer(Span(buffer, offset), Mapped, size);
57 clEnqueueMapImage [Core(1, 0)] (command_queue: Handle(Queue), image: Handle(Mem), blocking_map: Blocking,
    map_flags: Flags(MapFlags), origin: Triple, region: Triple, image_row_pitch: OutSize, image_slice_pitch: OutSize,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event),
    errcode_ret: OutStatus) -> New(Mapping) => transfer(Pixels(image, origin), Mapped, region);
58 clEnqueueUnmapMemObject [Core(1, 0)] (command_queue: Handle(Queue), memobj: Handle(Mem), mapped_ptr: Handle(Mapping),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Unmap;
59 clEnqueueNDRangeKernel [Core(1, 0)] (command_queue: Handle(Queue), kernel: Handle(Kernel), work_dim: Uint,
    global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim), local_work_size: Sizes(work_dim),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Launch;
60 clEnqueueTask [Core(1, 0)] (command_queue: Handle(Queue), kernel: Handle(Kernel), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Launch;
61 clEnqueueNativeKernel [Core(1, 0)] (command_queue: Handle(Queue), user_func: Callback(On::NativeKernel),
    args: Opaque, cb_args: Size, num_mem_objects: Uint, mem_list: Handles(Mem, num_mem_objects), args_mem_loc: Opaque,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => RunNative;
62 clEnqueueMarker [Core(1, 0)] (command_queue: Handle(Queue), event: OutHandle(Event))
    -> Status => Marker.with(&[NeedsEvent]);
63 clEnqueueWaitForEvents [Core(1, 0)] (command_queue: Handle(Queue), num_events: Uint,
    event_list: Handles(Event, num_events))
    -> Status => Barrier.with(&[NeedsWaitList, FallsBackTo(&clEnqueueBarrierWithWaitList),
        Renames(Key::num_events, Key::num_events_in_wait_list), Renames(Key::event_list, Key::event_wait_list)]);
64 clEnqueueBarrier [Core(1, 0)] (command_queue: Handle(Queue)) -> Status => Barrier;
65 clGetExtensionFunctionAddress [Core(1, 0)] (func_name: Name) -> Address => Lookup;
66 clCreateFromGLBuffer [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), bufobj: Uint,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
67 clCreateFromGLTexture2D [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), target: Uint, miplevel: Int,
    texture: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
68 clCreateFromGLTexture3D [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), target: Uint, miplevel: Int,
    texture: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
69 clCreateFromGLRenderbuffer [Core(1, 0)] (context: Handle(Context), flags: Flags(MemFlags), renderbuffer: Uint,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
70 clGetGLObjectInfo [Core(1, 0)] (memobj: Handle(Mem), gl_object_type: OutUint, gl_object_name: OutUint)
    -> Status => Query.with(&[Interop]);
71 clGetGLTextureInfo [Core(1, 0)] (memobj: Handle(Mem), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query.with(&[Interop]);
72 clEnqueueAcquireGLObjects [Core(1, 0)] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
73 clEnqueueReleaseGLObjects [Core(1, 0)] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
74 clGetGLContextInfoKHR [GL] (properties: Properties, param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query.with(&[Interop]);
75 clGetDeviceIDsFromD3D10KHR [D3D10] (platform: Handle(Platform), d3d_device_source: Enum(Constant),
    d3d_object: Opaque, d3d_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
76 clCreateFromD3D10BufferKHR [D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
77 clCreateFromD3D10Texture2DKHR [D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
78 clCreateFromD3D10Texture3DKHR [D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
79 clEnqueueAcquireD3D10ObjectsKHR [D3D10] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
80 clEnqueueReleaseD3D10ObjectsKHR [D3D10] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
81 clSetEventCallback [Core(1, 1)] (event: Handle(Event), command_exec_callback_type: Enum(ExecutionStatus),
    pfn_notify: Callback(On::EventStatus), user_data: Opaque) -> Status => Subscribe;
82 clCreateSubBuffer [Core(1, 1)] (buffer: Handle(Mem), flags: Flags(MemFlags), buffer_create_type: Enum(Constant),
    buffer_create_info: Region, errcode_ret: OutStatus) -> New(Mem) => MakeSubBuffer;
83 clSetMemObjectDestructorCallback [Core(1, 1)] (memobj: Handle(Mem), pfn_notify: Callback(On::Destroyed),
    user_data: Opaque) -> Status => Subscribe;
84 clCreateUserEvent [Core(1, 1)] (context: Handle(Context), errcode_ret: OutStatus) -> New(Event) => MakeUserEvent;
85 clSetUserEventStatus [Core(1, 1)] (event: Handle(Event), execution_status: Enum(ExecutionStatus))
    -> Status => SetUserEvent;
86 clEnqueueReadBufferRect [Core(1, 1)] (command_queue: Handle(Queue), buffer: Handle(Mem), blocking_read: Blocking,
    buffer_origin: Triple, host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size,
    host_row_pitch: Size, host_slice_pitch: Size, ptr: Host, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Rect(buffer, buffer_origin, buffer_row_pitch, buffer_slice_pitch),
        HostRect(ptr, host_origin, host_row_pitch, host_slice_pitch), region);
87 clEnqueueWriteBufferRect [Core(1, 1)] (command_queue: Handle(Queue), buffer: Handle(Mem), blocking_write: Blocking,
    buffer_origin: Triple, host_origin: Triple, region: Triple, buffer_row_pitch: Size, buffer_slice_pitch: Size,
    host_row_pitch: Size, host_slice_pitch: Size, ptr: Host, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(HostRect(ptr, host_origin, host_row_pitch, host_slice_pitch),
        Rect(buffer, buffer_origin, buffer_row_pitch, buffer_slice_pitch), region);
88 clEnqueueCopyBufferRect [Core(1, 1)] (command_queue: Handle(Queue), src_buffer: Handle(Mem), dst_buffer: Handle(Mem),
    src_origin: Triple, dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
    dst_row_pitch: Size, dst_slice_pitch: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(Rect(src_buffer, src_origin, src_row_pitch, src_slice_pitch),
        Rect(dst_buffer, dst_origin, dst_row_pitch, dst_slice_pitch), region);
89 clCreateSubDevicesEXT [Extension("cl_ext_device_fission")] (in_device: Handle(Device), properties: Partition,
    num_devices: Uint, out_devices: OutHandles(Device, num_devices), num_devices_ret: OutUint) -> Status => SplitDevice;
90 clRetainDeviceEXT [Extension("cl_ext_device_fission"), clRetainDevice] (device: Handle(Device)) -> Status => Retain;
91 clReleaseDeviceEXT [Extension("cl_ext_device_fission"), clReleaseDevice] (device: Handle(Device))
    -> Status => Release;
92 clCreateEventFromGLsyncKHR [Extension("cl_khr_gl_event")] (context: Handle(Context), sync: Opaque,
    errcode_ret: OutStatus) -> New(Event) => MakeSharedEvent;
93 clCreateSubDevices [Core(1, 2)] (in_device: Handle(Device), properties: Partition, num_devices: Uint,
    out_devices: OutHandles(Device, num_devices), num_devices_ret: OutUint) -> Status => SplitDevice;
94 clRetainDevice [Core(1, 2)] (device: Handle(Device)) -> Status => Retain;
95 clReleaseDevice [Core(1, 2)] (device: Handle(Device)) -> Status => Release;
96 clCreateImage [Core(1, 2)] (context: Handle(Context), flags: Flags(MemFlags), image_format: ImageFormat,
    image_desc: ImageDesc, host_ptr: Host, errcode_ret: OutStatus) -> New(Mem) => MakeImage;
97 clCreateProgramWithBuiltInKernels [Core(1, 2)] (context: Handle(Context), num_devices: Uint,
    device_list: Handles(Device, num_devices), kernel_names: Name, errcode_ret: OutStatus)
    -> New(Program) => MakeProgram;
98 clCompileProgram [Core(1, 2)] (program: Handle(Program), num_devices: Uint,
    device_list: Handles(Device, num_devices), options: Name, num_input_headers: Uint,
    input_headers: Handles(Program, num_input_headers), header_include_names: Names(num_input_headers),
    pfn_notify: Callback(On::Built), user_data: Opaque) -> Status => Compile;
99 clLinkProgram [Core(1, 2)] (context: Handle(Context), num_devices: Uint, device_list: Handles(Device, num_devices),
    options: Name, num_input_programs: Uint, input_programs: Handles(Program, num_input_programs),
    pfn_notify: Callback(On::Built), user_data: Opaque, errcode_ret: OutStatus) -> New(Program) => Link;
100 clUnloadPlatformCompiler [Core(1, 2)] (platform: Handle(Platform)) -> Status => Plain;
101 clGetKernelArgInfo [Core(1, 2)] (kernel: Handle(Kernel), arg_index: Uint, param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
102 clEnqueueFillBuffer [Core(1, 2)] (command_queue: Handle(Queue), buffer: Handle(Mem), pattern: Data(pattern_size),
    pattern_size: Size, offset: Size, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => fill(Span(buffer, offset), size);
103 clEnqueueFillImage [Core(1, 2)] (command_queue: Handle(Queue), image: Handle(Mem), fill_color: Color,
    origin: Triple, region: Triple, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => fill(Pixels(image, origin), region);
104 clEnqueueMigrateMemObjects [Core(1, 2)] (command_queue: Handle(Queue), num_mem_objects: Uint,
    mem_objects: Handles(Mem, num_mem_objects), flags: Flags(MigrationFlags), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Migrate;
105 clEnqueueMarkerWithWaitList [Core(1, 2)] (command_queue: Handle(Queue), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Marker;
106 clEnqueueBarrierWithWaitList [Core(1, 2)] (command_queue: Handle(Queue), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Barrier;
107 clGetExtensionFunctionAddressForPlatform [Core(1, 2)] (platform: Handle(Platform), func_name: Name)
    -> Address => Lookup;
108 clCreateFromGLTexture [Core(1, 2)] (context: Handle(Context), flags: Flags(MemFlags), target: Uint, miplevel: Int,
    texture: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
109 clGetDeviceIDsFromD3D11KHR [D3D11] (platform: Handle(Platform), d3d_device_source: Enum(Constant),
    d3d_object: Opaque, d3d_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
110 clCreateFromD3D11BufferKHR [D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
111 clCreateFromD3D11Texture2DKHR [D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
112 clCreateFromD3D11Texture3DKHR [D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
113 clCreateFromDX9MediaSurfaceKHR [DX9] (context: Handle(Context), flags: Flags(MemFlags),
    adapter_type: Enum(Constant), surface_info: Opaque, plane: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
114 clEnqueueAcquireD3D11ObjectsKHR [D3D11] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
115 clEnqueueReleaseD3D11ObjectsKHR [D3D11] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
116 clGetDeviceIDsFromDX9MediaAdapterKHR [DX9] (platform: Handle(Platform), num_media_adapters: Uint,
    media_adapter_type: Uints(num_media_adapters), media_adapters: Opaque, media_adapter_set: Enum(Constant),
    num_entries: Uint, devices: OutHandles(Device, num_entries), num_devices: OutUint)
    -> Status => Query.with(&[Interop]);
117 clEnqueueAcquireDX9MediaSurfacesKHR [DX9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
118 clEnqueueReleaseDX9MediaSurfacesKHR [DX9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
119 clCreateFromEGLImageKHR [Extension("cl_khr_egl_image")] (context: Handle(Context), display: Opaque, image: Opaque,
    flags: Flags(MemFlags), properties: Properties, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
120 clEnqueueAcquireEGLObjectsKHR [Extension("cl_khr_egl_image")] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
121 clEnqueueReleaseEGLObjectsKHR [Extension("cl_khr_egl_image")] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
122 clCreateEventFromEGLSyncKHR [Extension("cl_khr_egl_event")] (context: Handle(Context), sync: Opaque,
    display: Opaque, errcode_ret: OutStatus) -> New(Event) => MakeSharedEvent;
123 clCreateCommandQueueWithProperties [Core(2, 0)] (context: Handle(Context), device: Handle(Device),
    properties: Properties, errcode_ret: OutStatus) -> New(Queue) => MakeQueue;
124 clCreatePipe [Core(2, 0)] (context: Handle(Context), flags: Flags(MemFlags), pipe_packet_size: Uint,
    pipe_max_packets: Uint, properties: Properties, errcode_ret: OutStatus) -> New(Mem) => MakePipe;
125 clGetPipeInfo [Core(2, 0)] (pipe: Handle(Mem), param_name: Enum(Constant), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
126 clSVMAlloc [Core(2, 0)] (context: Handle(Context), flags: Flags(MemFlags), size: Size, alignment: Uint)
    -> New(Allocation) => Allocate;
127 clSVMFree [Core(2, 0)] (context: Handle(Context), svm_pointer: Pointer) -> Nothing => Free;
128 clEnqueueSVMFree [Core(2, 0)] (command_queue: Handle(Queue), num_svm_pointers: Uint,
    svm_pointers: Pointers(num_svm_pointers), pfn_free_func: Callback(On::SvmFree), user_data: Opaque,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Free;
129 clEnqueueSVMMemcpy [Core(2, 0)] (command_queue: Handle(Queue), blocking_copy: Blocking, dst_ptr: Pointer,
    src_ptr: Pointer, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(At(src_ptr), At(dst_ptr), size);
130 clEnqueueSVMMemFill [Core(2, 0)] (command_queue: Handle(Queue), svm_ptr: Pointer, pattern: Data(pattern_size),
    pattern_size: Size, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => fill(At(svm_ptr), size);
131 clEnqueueSVMMap [Core(2, 0)] (command_queue: Handle(Queue), blocking_map: Blocking, map_flags: Flags(MapFlags),
    svm_ptr: Pointer, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => transfer(At(svm_ptr), Mapped, size);
132 clEnqueueSVMUnmap [Core(2, 0)] (command_queue: Handle(Queue), svm_ptr: Pointer, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Unmap;
133 clCreateSamplerWithProperties [Core(2, 0)] (context: Handle(Context), sampler_properties: Properties,
    errcode_ret: OutStatus) -> New(Sampler) => Plain.with(&[FallsBackTo(&clCreateSampler)]);
134 clSetKernelArgSVMPointer [Core(2, 0)] (kernel: Handle(Kernel), arg_index: Uint, arg_value: Pointer)
    -> Status => SetArg;
135 clSetKernelExecInfo [Core(2, 0)] (kernel: Handle(Kernel), param_name: Enum(Constant), param_value_size: Size,
    param_value: ExecInfo(param_value_size)) -> Status => SetExecInfo;
136 clGetKernelSubGroupInfoKHR [Extension("cl_khr_subgroups"), clGetKernelSubGroupInfo] (kernel: Handle(Kernel),
    device: Handle(Device), param_name: Enum(Constant), input_value_size: Size, input_value: Data(input_value_size),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
137 clCloneKernel [Core(2, 1)] (source_kernel: Handle(Kernel), errcode_ret: OutStatus) -> New(Kernel) => CloneKernel;
138 clCreateProgramWithIL [Core(2, 1)] (context: Handle(Context), il: Bulk(length), length: Size,
    errcode_ret: OutStatus) -> New(Program) => MakeProgram;
139 clEnqueueSVMMigrateMem [Core(2, 1)] (command_queue: Handle(Queue), num_svm_pointers: Uint,
    svm_pointers: Pointers(num_svm_pointers), sizes: Sizes(num_svm_pointers), flags: Flags(MigrationFlags),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Migrate.with(&[FallsBackTo(&clEnqueueMarkerWithWaitList)]);
140 clGetDeviceAndHostTimer [Core(2, 1)] (device: Handle(Device), device_timestamp: OutSize, host_timestamp: OutSize)
    -> Status => Query;
141 clGetHostTimer [Core(2, 1)] (device: Handle(Device), host_timestamp: OutSize) -> Status => Query;
142 clGetKernelSubGroupInfo [Core(2, 1)] (kernel: Handle(Kernel), device: Handle(Device), param_name: Enum(Constant),
    input_value_size: Size, input_value: Data(input_value_size), param_value_size: Size,
    param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
143 clSetDefaultDeviceCommandQueue [Core(2, 1)] (context: Handle(Context), device: Handle(Device),
    command_queue: Handle(Queue)) -> Status => Plain;
144 clSetProgramReleaseCallback [Core(2, 2)] (program: Handle(Program), pfn_notify: Callback(On::Destroyed),
    user_data: Opaque) -> Status => Subscribe;
145 clSetProgramSpecializationConstant [Core(2, 2)] (program: Handle(Program), spec_id: Uint, spec_size: Size,
    spec_value: Data(spec_size)) -> Status => Specialize;
146 clCreateBufferWithProperties [Core(3, 0)] (context: Handle(Context), properties: Properties, flags: Flags(MemFlags),
    size: Size, host_ptr: Pointer, errcode_ret: OutStatus)
    -> New(Mem) => MakeBuffer.with(&[FallsBackTo(&clCreateBuffer)]);
147 clCreateImageWithProperties [Core(3, 0)] (context: Handle(Context), properties: Properties, flags: Flags(MemFlags),
    image_format: ImageFormat, image_desc: ImageDesc, host_ptr: Host, errcode_ret: OutStatus)
    -> New(Mem) => MakeImage.with(&[FallsBackTo(&clCreateImage)]);
148 clSetContextDestructorCallback [Core(3, 0)] (context: Handle(Context), pfn_notify: Callback(On::Destroyed),
    user_data: Opaque) -> Status => Subscribe;
149 clGetKernelSuggestedLocalWorkSize [Core(3, 1)] (command_queue: Handle(Queue), kernel: Handle(Kernel),
    work_dim: Uint, global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim),
    suggested_local_work_size: OutSizes(work_dim)) -> Status => Query;

// Other names for core functions
1000 clCreateCommandQueueWithPropertiesKHR [Extension("cl_khr_create_command_queue"), clCreateCommandQueueWithProperties]
    (context: Handle(Context), device: Handle(Device), properties: Properties, errcode_ret: OutStatus)
    -> New(Queue) => MakeQueue;
1001 clCreateProgramWithILKHR [Extension("cl_khr_il_program"), clCreateProgramWithIL] (context: Handle(Context),
    il: Bulk(length), length: Size, errcode_ret: OutStatus) -> New(Program) => MakeProgram;
1002 clGetKernelSuggestedLocalWorkSizeKHR [Extension("cl_khr_suggested_local_work_size"), clGetKernelSuggestedLocalWorkSize]
    (command_queue: Handle(Queue), kernel: Handle(Kernel), work_dim: Uint, global_work_offset: Sizes(work_dim),
    global_work_size: Sizes(work_dim), suggested_local_work_size: OutSizes(work_dim)) -> Status => Query;
1003 clCreateBufferWithPropertiesINTEL [Extension("cl_intel_create_buffer_with_properties"), clCreateBufferWithProperties]
    (context: Handle(Context), properties: Properties, flags: Flags(MemFlags), size: Size, host_ptr: Pointer,
    errcode_ret: OutStatus) -> New(Mem) => MakeBuffer;

// Intel's unified shared memory
1100 clHostMemAllocINTEL [USM] (context: Handle(Context), properties: Properties, size: Size, alignment: Uint,
    errcode_ret: OutStatus) -> New(Allocation) => Allocate.with(&[HostVisible, FallsBackTo(&clSVMAlloc)]);
1101 clDeviceMemAllocINTEL [USM] (context: Handle(Context), device: Handle(Device), properties: Properties, size: Size,
    alignment: Uint, errcode_ret: OutStatus) -> New(Allocation) => Allocate.with(&[FallsBackTo(&clSVMAlloc)]);
1102 clSharedMemAllocINTEL [USM] (context: Handle(Context), device: Handle(Device), properties: Properties, size: Size,
    alignment: Uint, errcode_ret: OutStatus)
    -> New(Allocation) => Allocate.with(&[HostVisible, FallsBackTo(&clSVMAlloc)]);
1103 clMemFreeINTEL [USM] (context: Handle(Context), ptr: Pointer) -> Status => Free;
1104 clMemBlockingFreeINTEL [USM] (context: Handle(Context), ptr: Pointer) -> Status => Free.with(&[Blocks]);
1105 clGetMemAllocInfoINTEL [USM] (context: Handle(Context), ptr: Pointer, param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
1106 clSetKernelArgMemPointerINTEL [USM] (kernel: Handle(Kernel), arg_index: Uint, arg_value: Pointer)
    -> Status => SetArg.with(&[FallsBackTo(&clSetKernelArgSVMPointer)]);
1107 clEnqueueMemFillINTEL [USM] (command_queue: Handle(Queue), dst_ptr: Pointer, pattern: Data(pattern_size),
    pattern_size: Size, size: Size, num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => fill(At(dst_ptr), size).with(&[FallsBackTo(&clEnqueueSVMMemFill),
        Renames(Key::dst_ptr, Key::svm_ptr)]);
1108 clEnqueueMemsetINTEL [USM] (command_queue: Handle(Queue), dst_ptr: Pointer, value: Int, size: Size,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => fill(At(dst_ptr), size).with(&[FallsBackTo(&clEnqueueSVMMemFill),
        Renames(Key::dst_ptr, Key::svm_ptr)]);
1109 clEnqueueMemcpyINTEL [USM] (command_queue: Handle(Queue), blocking: Blocking, dst_ptr: Pointer, src_ptr: Pointer,
    size: Size, num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list),
    event: OutHandle(Event))
    -> Status => transfer(At(src_ptr), At(dst_ptr), size).with(&[FallsBackTo(&clEnqueueSVMMemcpy),
        Renames(Key::blocking, Key::blocking_copy)]);
1110 clEnqueueMigrateMemINTEL [USM] (command_queue: Handle(Queue), ptr: Pointer, size: Size,
    flags: Flags(MigrationFlags), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Migrate.with(&[FallsBackTo(&clEnqueueMarkerWithWaitList)]);
1111 clEnqueueMemAdviseINTEL [USM] (command_queue: Handle(Queue), ptr: Pointer, size: Size, advice: Uint,
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Plain.with(&[FallsBackTo(&clEnqueueMarkerWithWaitList)]);

// Command buffers
1200 clCreateCommandBufferKHR [COMMAND_BUFFER] (num_queues: Uint, queues: Handles(Queue, num_queues),
    properties: Properties, errcode_ret: OutStatus) -> New(CommandBuffer) => Plain;
1201 clFinalizeCommandBufferKHR [COMMAND_BUFFER] (command_buffer: Handle(CommandBuffer))
    -> Status => Plain.with(&[Finalizes]);
1202 clRetainCommandBufferKHR [COMMAND_BUFFER] (command_buffer: Handle(CommandBuffer)) -> Status => Retain;
1203 clReleaseCommandBufferKHR [COMMAND_BUFFER] (command_buffer: Handle(CommandBuffer)) -> Status => Release;
1204 clGetCommandBufferInfoKHR [COMMAND_BUFFER] (command_buffer: Handle(CommandBuffer), param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize) -> Status => Query;
1205 clEnqueueCommandBufferKHR [COMMAND_BUFFER] (num_queues: Uint, queues: Handles(Queue, num_queues),
    command_buffer: Handle(CommandBuffer), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => RunCommands;
1206 clCommandCopyBufferKHR [COMMAND_BUFFER, clEnqueueCopyBuffer] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem), dst_buffer: Handle(Mem),
    src_offset: Size, dst_offset: Size, size: Size, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => transfer(Span(src_buffer, src_offset), Span(dst_buffer, dst_offset), size);
1207 clCommandCopyImageKHR [COMMAND_BUFFER, clEnqueueCopyImage] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, src_image: Handle(Mem), dst_image: Handle(Mem),
    src_origin: Triple, dst_origin: Triple, region: Triple, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => transfer(Pixels(src_image, src_origin), Pixels(dst_image, dst_origin), region);
1208 clCommandCopyImageToBufferKHR [COMMAND_BUFFER, clEnqueueCopyImageToBuffer] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, src_image: Handle(Mem), dst_buffer: Handle(Mem),
    src_origin: Triple, region: Triple, dst_offset: Size, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => transfer(Pixels(src_image, src_origin), Span(dst_buffer, dst_offset), region);
1209 clCommandCopyBufferToImageKHR [COMMAND_BUFFER, clEnqueueCopyBufferToImage] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem), dst_image: Handle(Mem),
    src_offset: Size, dst_origin: Triple, region: Triple, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => transfer(Span(src_buffer, src_offset), Pixels(dst_image, dst_origin), region);
1210 clCommandNDRangeKernelKHR [COMMAND_BUFFER, clEnqueueNDRangeKernel] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, kernel: Handle(Kernel), work_dim: Uint,
    global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim), local_work_size: Sizes(work_dim),
    num_sync_points_in_wait_list: Uint, sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint,
    mutable_handle: Opaque) -> Status => Launch;
1211 clCommandCopyBufferRectKHR [COMMAND_BUFFER, clEnqueueCopyBufferRect] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, src_buffer: Handle(Mem), dst_buffer: Handle(Mem),
    src_origin: Triple, dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
    dst_row_pitch: Size, dst_slice_pitch: Size, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => transfer(Rect(src_buffer, src_origin, src_row_pitch, src_slice_pitch),
        Rect(dst_buffer, dst_origin, dst_row_pitch, dst_slice_pitch), region);
1212 clCommandFillBufferKHR [COMMAND_BUFFER, clEnqueueFillBuffer] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, buffer: Handle(Mem), pattern: Data(pattern_size),
    pattern_size: Size, offset: Size, size: Size, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => fill(Span(buffer, offset), size);
1213 clCommandFillImageKHR [COMMAND_BUFFER, clEnqueueFillImage] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, image: Handle(Mem), fill_color: Color, origin: Triple,
    region: Triple, num_sync_points_in_wait_list: Uint, sync_point_wait_list: Uints(num_sync_points_in_wait_list),
    sync_point: OutUint, mutable_handle: Opaque) -> Status => fill(Pixels(image, origin), region);
1214 clCommandBarrierWithWaitListKHR [COMMAND_BUFFER, clEnqueueBarrierWithWaitList]
    (command_buffer: Handle(CommandBuffer), command_queue: Handle(Queue), properties: Properties,
    num_sync_points_in_wait_list: Uint, sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint,
    mutable_handle: Opaque) -> Status => Barrier;
1215 clCommandSVMMemcpyKHR [COMMAND_BUFFER, clEnqueueSVMMemcpy] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, dst_ptr: Pointer, src_ptr: Pointer, size: Size,
    num_sync_points_in_wait_list: Uint, sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint,
    mutable_handle: Opaque) -> Status => transfer(At(src_ptr), At(dst_ptr), size);
1216 clCommandSVMMemFillKHR [COMMAND_BUFFER, clEnqueueSVMMemFill] (command_buffer: Handle(CommandBuffer),
    command_queue: Handle(Queue), properties: Properties, svm_ptr: Pointer, pattern: Data(pattern_size),
    pattern_size: Size, size: Size, num_sync_points_in_wait_list: Uint,
    sync_point_wait_list: Uints(num_sync_points_in_wait_list), sync_point: OutUint, mutable_handle: Opaque)
    -> Status => fill(At(svm_ptr), size);

// Other extensions' buffers
2000 clCreateBufferNV [Extension("cl_nv_create_buffer"), clCreateBuffer] (context: Handle(Context),
    flags: Flags(MemFlags), flags_NV: Size, size: Size, host_ptr: Pointer, errcode_ret: OutStatus)
    -> New(Mem) => MakeBuffer;
2001 clSetKernelArgDevicePointerEXT [Extension("cl_ext_buffer_device_address")] (kernel: Handle(Kernel),
    arg_index: Uint, arg_value: Pointer) -> Status => SetArg.with(&[DeviceAddress]);

// Memory of other APIs
2100 clEnqueueAcquireExternalMemObjectsKHR [Extension("cl_khr_external_memory")] (command_queue: Handle(Queue),
    num_mem_objects: Uint, mem_objects: Handles(Mem, num_mem_objects),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Acquire;
2101 clEnqueueReleaseExternalMemObjectsKHR [Extension("cl_khr_external_memory")] (command_queue: Handle(Queue),
    num_mem_objects: Uint, mem_objects: Handles(Mem, num_mem_objects),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Relinquish;
2102 clImportMemoryARM [Extension("cl_arm_import_memory")] (context: Handle(Context), flags: Flags(MemFlags),
    properties: Properties, memory: Opaque, size: Size, errcode_ret: OutStatus)
    -> New(Mem) => MakeShared.with(&[Imports, NeedsNoAcquire]);
2103 clGetDeviceIDsFromVA_APIMediaAdapterINTEL [VA_API] (platform: Handle(Platform), media_adapter_type: Enum(Constant),
    media_adapter: Opaque, media_adapter_set: Enum(Constant), num_entries: Uint,
    devices: OutHandles(Device, num_entries), num_devices: OutUint) -> Status => Query.with(&[Interop]);
2104 clCreateFromVA_APIMediaSurfaceINTEL [VA_API] (context: Handle(Context), flags: Flags(MemFlags), surface: Opaque,
    plane: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared.with(&[Imports]);
2105 clEnqueueAcquireVA_APIMediaSurfacesINTEL [VA_API] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
2106 clEnqueueReleaseVA_APIMediaSurfacesINTEL [VA_API] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;

// Semaphores
2110 clCreateSemaphoreWithPropertiesKHR [SEMAPHORE] (context: Handle(Context), sema_props: Properties,
    errcode_ret: OutStatus) -> New(Semaphore) => Plain.with(&[Interop]);
2111 clRetainSemaphoreKHR [SEMAPHORE] (sema_object: Handle(Semaphore)) -> Status => Retain.with(&[Interop]);
2112 clReleaseSemaphoreKHR [SEMAPHORE] (sema_object: Handle(Semaphore)) -> Status => Release.with(&[Interop]);
2113 clGetSemaphoreInfoKHR [SEMAPHORE] (sema_object: Handle(Semaphore), param_name: Enum(Constant),
    param_value_size: Size, param_value: OutInfo(param_value_size), param_value_size_ret: OutSize)
    -> Status => Query.with(&[Interop]);
2114 clEnqueueWaitSemaphoresKHR [SEMAPHORE] (command_queue: Handle(Queue), num_sema_objects: Uint,
    sema_objects: Handles(Semaphore, num_sema_objects), sema_payload_list: Sizes(num_sema_objects),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Plain.with(&[Interop, WaitsForSemaphores]);
2115 clEnqueueSignalSemaphoresKHR [SEMAPHORE] (command_queue: Handle(Queue), num_sema_objects: Uint,
    sema_objects: Handles(Semaphore, num_sema_objects), sema_payload_list: Sizes(num_sema_objects),
    num_events_in_wait_list: Uint, event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event))
    -> Status => Plain.with(&[Interop, SignalsSemaphores]);
2116 clGetSemaphoreHandleForTypeKHR [Extension("cl_khr_external_semaphore")] (sema_object: Handle(Semaphore),
    device: Handle(Device), handle_type: Enum(Constant), handle_size: Size, handle_ptr: OutInfo(handle_size),
    handle_size_ret: OutSize) -> Status => Query.with(&[Interop]);
2117 clReImportSemaphoreSyncFdKHR [Extension("cl_khr_external_semaphore_sync_fd")] (sema_object: Handle(Semaphore),
    reimport_props: Properties, fd: Int) -> Status => Plain.with(&[Interop]);

// Vendors' own extensions for Direct3D
2200 clGetDeviceIDsFromD3D9NV [NV_D3D9] (platform: Handle(Platform), d3d_device_source: Enum(Constant),
    d3d_object: Opaque, d3d_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
2201 clCreateFromD3D9VertexBufferNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2202 clCreateFromD3D9IndexBufferNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2203 clCreateFromD3D9SurfaceNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2204 clCreateFromD3D9TextureNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    miplevel: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2205 clCreateFromD3D9CubeTextureNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    facetype: Uint, miplevel: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2206 clCreateFromD3D9VolumeTextureNV [NV_D3D9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    miplevel: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2207 clEnqueueAcquireD3D9ObjectsNV [NV_D3D9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
2208 clEnqueueReleaseD3D9ObjectsNV [NV_D3D9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
2210 clGetDeviceIDsFromD3D10NV [NV_D3D10] (platform: Handle(Platform), d3d_device_source: Enum(Constant),
    d3d_object: Opaque, d3d_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
2211 clCreateFromD3D10BufferNV [NV_D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2212 clCreateFromD3D10Texture2DNV [NV_D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2213 clCreateFromD3D10Texture3DNV [NV_D3D10] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2214 clEnqueueAcquireD3D10ObjectsNV [NV_D3D10] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
2215 clEnqueueReleaseD3D10ObjectsNV [NV_D3D10] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
2220 clGetDeviceIDsFromD3D11NV [NV_D3D11] (platform: Handle(Platform), d3d_device_source: Enum(Constant),
    d3d_object: Opaque, d3d_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
2221 clCreateFromD3D11BufferNV [NV_D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2222 clCreateFromD3D11Texture2DNV [NV_D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2223 clCreateFromD3D11Texture3DNV [NV_D3D11] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    subresource: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2224 clEnqueueAcquireD3D11ObjectsNV [NV_D3D11] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
2225 clEnqueueReleaseD3D11ObjectsNV [NV_D3D11] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
2230 clGetDeviceIDsFromDX9INTEL [INTEL_DX9] (platform: Handle(Platform), dx9_device_source: Enum(Constant),
    dx9_object: Opaque, dx9_device_set: Enum(Constant), num_entries: Uint, devices: OutHandles(Device, num_entries),
    num_devices: OutUint) -> Status => Query.with(&[Interop]);
2231 clCreateFromDX9MediaSurfaceINTEL [INTEL_DX9] (context: Handle(Context), flags: Flags(MemFlags), resource: Opaque,
    shared_handle: Opaque, plane: Uint, errcode_ret: OutStatus) -> New(Mem) => MakeShared;
2232 clEnqueueAcquireDX9ObjectsINTEL [INTEL_DX9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Acquire;
2233 clEnqueueReleaseDX9ObjectsINTEL [INTEL_DX9] (command_queue: Handle(Queue), num_objects: Uint,
    mem_objects: Handles(Mem, num_objects), num_events_in_wait_list: Uint,
    event_wait_list: Handles(Event, num_events_in_wait_list), event: OutHandle(Event)) -> Status => Relinquish;
} } }
