// Every item that the crates exported at efc80fb, for tests/released_api.rs. Lines are never removed.

exports! { clreplay_capture:
    [capture steering system]
    Destination variants(Named Fresh);
    Error variants(Output Setup Start Write);
    Notice variants(WriteFailed Full Outlived);
    Options fields(command destination contents sync keep_caches max_size);
    Report fields(path summary ending detours found_no_platform);
}
exports! { clreplay_channel:
    [Address Digest SLOTS now pointer_list]
    Briefing fields(channel layers empty_folder) items(append read);
    Bytes variants(Inline Blocks Edited);
    Channel items(create attach settings close is_closed wake_recorder report_loss has_lost new_process new_token);
    Fields items(is_empty word bytes);
    Message variants(Enter Return Block Note);
    Note variants(Process Thread Exit Device NameCall NameMemory Forget Fact Upload Download Snapshot Completed Failed
        Linked Building Said Sync Lacks Redirected);
    Packer items(word bytes);
    ProcessKey fields(0);
    Receiver items(new rest release_senders forget);
    RingId fields(0);
    Sender items(claim abandon leave_cheap abridge note drain);
    Settings fields(full sync);
    Token fields(0);
}
exports! { clreplay_channel::caches:
    [CACHES redirected switches]
    Cache fields(app detour);
    Detour variants(Switch Redirect);
}
exports! { clreplay_fingerprint:
    [Driver pays]
    Holder variants(Buffer Svm);
    Region fields(holder range);
    Scanner<u8> items(open close learn recognise scan);
}
exports! { clreplay_format:
    [Arguments Calls DISPATCH_SLOTS MOST_PARAMS RunOrder block_hash with_table_of_calls]
    Access fields(object owner layout writes arg) items(pack);
    Action variants(Plain Query Lookup Retain Release SplitDevice MakeContext MakeQueue SetQueueProperty MakeBuffer
        MakeSubBuffer MakeImage MakePipe MakeShared Allocate Free MakeProgram Specialize Build Compile Link MakeKernels
        CloneKernel SetArg SetExecInfo Launch RunNative Transfer Unmap Migrate Acquire Relinquish Marker Barrier Wait
        Finish Flush MakeUserEvent MakeSharedEvent SetUserEvent Subscribe RunCommands);
    Argument fields(set_by function size value filters) items(object);
    Batched fields(call kernel);
    Blob variants(Inline Blocks) items(BLOCK_SIZE MOST_INLINE len is_empty blocks);
    BlockId fields(0);
    Build fields(call stage options includes headers);
    Built fields(device succeeded log);
    Call fields(index function process thread time args kernel outcome facts) items(entered recast add_return at arg set
        status succeeded was_refused failure result handle handles queue queue_properties event is_blocking awaits
        is_launch is_build uses makes facts upload download address completion is_overlapped snapshots image_shape);
    CallIndex fields(0);
    CallbackKind variants(ContextMessage Built EventStatus Destroyed SvmFree NativeKernel);
    Code variants(Source Il Binaries BuiltIn Linked);
    Contents variants(Full Host);
    Damage fields(offset call flaw) items(loses_records);
    Detail variants(None Context Queue Memory Mapping LinearSampler Program Kernel Commands);
    Device fields(id platform_id platform info) items(name platform_name driver has_extension);
    End fields(ending complete time);
    Ending variants(Exit Signal);
    Enter fields(function process thread time args kernel);
    Fact variants(Upload Download Snapshot Overlapped Unwritten Completed Devices Kernel Includes Built Address Shared
        CalledBack Message);
    Family variants(Constant ExecutionStatus MemFlags MapFlags MigrationFlags QueueProperties DeviceType) items(members
        spell);
    Fate variants(Run Restore Replaced Cancelled Stuck);
    Flaw variants(Cut Checksum Malformed Limit Unknown Unreadable Index);
    Function fields(id name provider params returns action stands_for enqueues batches) items(ALL by_id by_name position
        fails_harmlessly is_timed);
    FunctionId fields(0);
    ImageShape fields(image_type channel_order channel_type extent row_pitch slice_pitch) items(new desc channels
        pixel_size in_host pitched packed region);
    Includes fields(directory files);
    Info fields(0) items(get text number sizes);
    Kernel fields(program_id program info) items(arguments param_name may_write settings reachable setup);
    KernelInfo fields(id name params limits);
    Kind variants(Platform Device Context Queue Mem Sampler Program Kernel Event CommandBuffer Mapping Allocation)
        items(name);
    Layout items(linear boxed shifted size span is_packed rows packed_rows locate);
    Limitation fields(call shapes_results message);
    Mapping fields(access flags) items(is_writable);
    Memory fields(storage flags owner range shared untouched unconfirmed) items(size image is_initialised);
    Moment variants(Before Given After Effect) items(is_input);
    Object fields(kind made_by process context references detail);
    ObjectId fields(0) items(NULL non_null);
    OpenError variants(Io Empty NotATrace Mangled Packed Archive Newer NewerOrDamaged);
    Origin fields(tool contents command system started environment derivation);
    Outcome fields(status time result before);
    Param fields(name role);
    ParamKind variants(Handle Local Scalar) items(of);
    Place variants(Span Rect Pixels At HostRect HostPixels Mapped Pattern) items(holder);
    Pointer fields(allocation offset);
    Position fields(0) items(index);
    Process fields(id pid forked_from command loader);
    ProcessEnd fields(ending exiting_thread time);
    ProcessId fields(0);
    ProcessSummary fields(process end last_call);
    Program fields(made_by code build) items(sources recipe);
    Provider variants(Core Extension);
    Queue fields(device properties) items(is_in_order);
    Ranges items(is_empty size iter within meets insert remove);
    Record variants(Origin Process Device Enter Return Fact Limitation ProcessEnd End);
    Return fields(status time result outputs);
    Returns variants(Status New Address Nothing);
    Role variants(Uint Int Size Bool Blocking Enum Flags Handle Handles Sizes Uints Triple Properties Partition Name
        Names Sources Binaries Data Bulk Color ImageFormat ImageDesc Region Host Pointer Pointers ArgValue ExecInfo
        Callback Opaque OutStatus OutHandle OutHandles OutInfo OutFormats OutInts OutSizes OutUint OutSize)
        items(is_narrow is_output);
    Run fields(first count repeats);
    Shape variants(Buffer Image);
    Sizes fields(file records contents contents_unpacked);
    Snapshot fields(object offset moment data) items(range);
    Stage variants(Compile Build Link);
    State items(layout locate whole accesses kernel kernel_of memory mapping_of mappings is_mapped confirm discard
        new_memory new_mapping program new_program new_build object holders objects devices queue queue_of apply
        end_process);
    Status fields(0) items(SUCCESS is_success);
    Step fields(call fate) items(calls);
    Storage variants(Buffer Image Pipe Allocation);
    Summary fields(format_version origin processes devices used_devices limitations calls launches highest_id end
        kernel_stretches sizes) items(kernel_makers device process);
    Text fields(0) items(until_zero lossy lines);
    ThreadId fields(0);
    Time fields(0);
    Trace items(open from_file verify file summary damage is_complete calls call read read_part read_joined read_into
        matches hash_of);
    Transfer fields(from to extent);
    Unwritten fields(object untouched unconfirmed);
    Value variants(Null Present Number Object Bytes Numbers Objects Texts Blobs Pointer Pointers Either) items(number
        object bytes numbers objects blobs pointers property);
    Writer items(derive copy_blob copy_call call new record enter returned blob block known_block summary size flush
        sync finish);
}
exports! { clreplay_format::functions:
    [clBuildProgram clCloneKernel clCommandBarrierWithWaitListKHR clCommandCopyBufferKHR clCommandCopyBufferRectKHR
        clCommandCopyBufferToImageKHR clCommandCopyImageKHR clCommandCopyImageToBufferKHR clCommandFillBufferKHR
        clCommandFillImageKHR clCommandNDRangeKernelKHR clCommandSVMMemFillKHR clCommandSVMMemcpyKHR clCompileProgram
        clCreateBuffer clCreateBufferWithProperties clCreateBufferWithPropertiesINTEL clCreateCommandBufferKHR
        clCreateCommandQueue clCreateCommandQueueWithProperties clCreateCommandQueueWithPropertiesKHR clCreateContext
        clCreateContextFromType clCreateEventFromEGLSyncKHR clCreateEventFromGLsyncKHR clCreateFromEGLImageKHR
        clCreateFromGLBuffer clCreateFromGLRenderbuffer clCreateFromGLTexture clCreateFromGLTexture2D
        clCreateFromGLTexture3D clCreateImage clCreateImage2D clCreateImage3D clCreateImageWithProperties clCreateKernel
        clCreateKernelsInProgram clCreatePipe clCreateProgramWithBinary clCreateProgramWithBuiltInKernels
        clCreateProgramWithIL clCreateProgramWithILKHR clCreateProgramWithSource clCreateSampler
        clCreateSamplerWithProperties clCreateSubBuffer clCreateSubDevices clCreateSubDevicesEXT clCreateUserEvent
        clDeviceMemAllocINTEL clEnqueueAcquireEGLObjectsKHR clEnqueueAcquireGLObjects clEnqueueBarrier
        clEnqueueBarrierWithWaitList clEnqueueCommandBufferKHR clEnqueueCopyBuffer clEnqueueCopyBufferRect
        clEnqueueCopyBufferToImage clEnqueueCopyImage clEnqueueCopyImageToBuffer clEnqueueFillBuffer clEnqueueFillImage
        clEnqueueMapBuffer clEnqueueMapImage clEnqueueMarker clEnqueueMarkerWithWaitList clEnqueueMemAdviseINTEL
        clEnqueueMemFillINTEL clEnqueueMemcpyINTEL clEnqueueMemsetINTEL clEnqueueMigrateMemINTEL
        clEnqueueMigrateMemObjects clEnqueueNDRangeKernel clEnqueueNativeKernel clEnqueueReadBuffer
        clEnqueueReadBufferRect clEnqueueReadImage clEnqueueReleaseEGLObjectsKHR clEnqueueReleaseGLObjects
        clEnqueueSVMFree clEnqueueSVMMap clEnqueueSVMMemFill clEnqueueSVMMemcpy clEnqueueSVMMigrateMem clEnqueueSVMUnmap
        clEnqueueTask clEnqueueUnmapMemObject clEnqueueWaitForEvents clEnqueueWriteBuffer clEnqueueWriteBufferRect
        clEnqueueWriteImage clFinalizeCommandBufferKHR clFinish clFlush clGetCommandBufferInfoKHR clGetCommandQueueInfo
        clGetContextInfo clGetDeviceAndHostTimer clGetDeviceIDs clGetDeviceInfo clGetEventInfo clGetEventProfilingInfo
        clGetExtensionFunctionAddress clGetExtensionFunctionAddressForPlatform clGetGLContextInfoKHR clGetGLObjectInfo
        clGetGLTextureInfo clGetHostTimer clGetImageInfo clGetKernelArgInfo clGetKernelInfo clGetKernelSubGroupInfo
        clGetKernelSubGroupInfoKHR clGetKernelSuggestedLocalWorkSize clGetKernelSuggestedLocalWorkSizeKHR
        clGetKernelWorkGroupInfo clGetMemAllocInfoINTEL clGetMemObjectInfo clGetPipeInfo clGetPlatformIDs
        clGetPlatformInfo clGetProgramBuildInfo clGetProgramInfo clGetSamplerInfo clGetSupportedImageFormats
        clHostMemAllocINTEL clLinkProgram clMemBlockingFreeINTEL clMemFreeINTEL clReleaseCommandBufferKHR
        clReleaseCommandQueue clReleaseContext clReleaseDevice clReleaseDeviceEXT clReleaseEvent clReleaseKernel
        clReleaseMemObject clReleaseProgram clReleaseSampler clRetainCommandBufferKHR clRetainCommandQueue
        clRetainContext clRetainDevice clRetainDeviceEXT clRetainEvent clRetainKernel clRetainMemObject clRetainProgram
        clRetainSampler clSVMAlloc clSVMFree clSetCommandQueueProperty clSetContextDestructorCallback
        clSetDefaultDeviceCommandQueue clSetEventCallback clSetKernelArg clSetKernelArgMemPointerINTEL
        clSetKernelArgSVMPointer clSetKernelExecInfo clSetMemObjectDestructorCallback clSetProgramReleaseCallback
        clSetProgramSpecializationConstant clSetUserEventStatus clSharedMemAllocINTEL clUnloadCompiler
        clUnloadPlatformCompiler clWaitForEvents]
}
exports! { clreplay_inspect:
    []
    NoSuchCall fields(0 1);
}
exports! { clreplay_inspect::check:
    [check]
    Remark fields(rule call function kernel message);
    Report fields(findings notes);
    Rule variants(FailedCall UnorderedAccess UseAfterRelease StillMapped AccessFlags NotAcquired Leak HarmlessFailure
        NeverRan);
}
exports! { clreplay_inspect::debug:
    [Console debug]
    Debugger variants(Oclgrind Gdb);
    Error variants(Trim Run Replay Damage Write Reopen Unfit);
}
exports! { clreplay_inspect::describe:
    [answer device fact result]
    Describer items(new follow launch_arguments describe);
    Description fields(args parameter);
    Shown variants(Null Integer Float Word Text Bytes Size List Fields) items(object);
    Timeline<Vec<u8>> items(new add finish);
}
exports! { clreplay_inspect::diff:
    [diff]
    Aspect variants(Calls Source Options Arguments Status Contents);
    Diff fields(verdict judged rounded consequences skipped partings own_kernels);
    Parting fields(finding aspect call_b sides);
}
exports! { clreplay_inspect::explain:
    [OCLGRIND_SECONDS explain]
    Cause variants(OutOfBounds Uninitialised Race Optimiser FastMath DeviceLimit BuildError CompilerCrash);
    Error variants(Trim Run Replay Damage Write Reopen Unfit);
    Explanation fields(causes not_tried tried remarks calls);
    NotTried fields(experiment reason call);
    Reason fields(cause evidence line file source work_item call kernel);
    Subject variants(Call Finding Everything);
}
exports! { clreplay_inspect::export:
    [export holds_export]
    Error variants(Empty TooLarge Damage Write Template);
    Exported fields(files calls checks left_out);
    Written fields(file bytes);
}
exports! { clreplay_inspect::extract:
    [argument_label picture type_named write_npy]
    Entry fields(offset value);
    Error variants(NoSuchCall NoMemory NoSuchArgument NoContents Unfinished NotRecorded TooLarge Damage);
    Picture fields(png stretched);
    PictureError variants(NoImage Encoding);
    Scene fields(call arguments) items(at find argument transferred);
    Side variants(Before After);
    Statistics fields(count min max mean zeros nans first_nan infinities);
    Values fields(bytes element dimensions image) items(new elements shape stride entries statistics);
}
exports! { clreplay_inspect::logs:
    [clipped excerpt]
}
exports! { clreplay_inspect::reduce:
    [reduce]
    Error variants(DoesNotFail Run Trim Io);
    Plan fields(rig reference budget cvise);
    Progress fields(stage tried best);
    Reduced fields(trace finding tried finished notes);
    Size fields(calls launches lines bytes) items(of);
}
exports! { clreplay_inspect::report:
    []
    Bundle items(PROGRAM new disclosed write);
    Disclosed fields(what detail);
    Error variants(Run Damage Export Write Zip Template);
    Inquiry fields(finding gaps) items(run without_device);
    Machine fields(system loader environment);
    Recipe fields(purpose commands);
    Report fields(title verdict recipes disclosed) items(html markdown new);
}
exports! { clreplay_inspect::run:
    [Watcher bisect replay rerecord]
    Error variants(Replay Damage Write Reopen);
    Outcome fields(verdict device reference judged rounded skipped adapted inferred printed findings) items(first);
    Printed fields(call text);
    Scope fields(from all reference);
}
exports! { clreplay_inspect::sources:
    [edits gather]
    Edits fields(texts files unmatched);
    Error variants(Io TwoEdits ZeroBytes Damage);
    Source fields(text call included_as kernels options) items(write);
    Sources fields(texts without_source);
}
exports! { clreplay_inspect::trim:
    [trim]
    Error variants(NoSuchCall NeverRan NoContents Damage);
    Trimmed fields(chosen) items(write to_trace);
}
exports! { clreplay_replay:
    [end_group interruption is_unfinished loader_path recorded_device recorded_failure sandbox_gaps serve signal_name
        start_group write_script]
    Devices fields(targets problems) items(find oclgrind named default_for);
    Error variants(NoDevice UnknownDevice AmbiguousDevice Worker Interrupted Io);
    Event variants(Finding WrongInput WrongTransfers Skipped Lacking Adapted Excused Rounded Printed Said Memory
        Returned Logged Progress);
    Finding fields(verdict call function kernel launch differences varies status code damaged noticed_at signal seen_in
        reason suspects log source) items(last_call new error);
    Job fields(mode from until all avoid fill watch by_maps) items(new);
    Lineage items(forget note_upload note parts);
    Mode variants(Free Judge Observe ReadBack);
    Note fields(call reason);
    Ran fields(tally death);
    Readings items(new of);
    Rig fields(target settings environment debugger console) items(new scratch run);
    Seen fields(call place bytes);
    SeenIn variants(Recording Replay Both);
    Settings fields(timeout tolerance edits build_options recorded_binaries sandbox) items(TIMEOUT_SECONDS);
    SourceLine fields(file line text);
    Suspect fields(call function kernel);
    Tally fields(judged launches);
    Target fields(index device) items(is_oclgrind);
    Unit fields(text options is_original) items(new defining line first_error);
    Verdict variants(Same Differs Error Crash Hang Unsupported Incomplete) items(is_finding);
    Write fields(by range origin subject);
}
exports! { clreplay_replay::compare:
    [compare]
    Bound fields(rtol atol ulp unordered);
    Compared fields(expected actual before offset ignored input_magnitude) items(whole);
    Comparison variants(Equal Excused Differs);
    Difference fields(arg name scalar count total first_index expected actual element samples inferred bound);
    Excuse fields(rounding inferred);
    KernelTypes fields(signature behaviour) items(new may_write);
    Number variants(Integer Float) items(read real);
    Rule fields(element precision known_input cancels approximate filtered unordered holds_integers rounded normalised);
    Sample fields(index expected actual);
    Subject items(rule bytes image argument starting_at computed_from downstream_of element bit_fields magnitude);
    Tolerance fields(exact rtol atol ulp) items(EXACT);
}
exports! { clreplay_source:
    [Lexer MAIN_FILE ReadFile lex]
    AddressSpace variants(Private Global Constant Local);
    Behaviour fields(floats atomics exchanges approximate linear_filter printf depends_on_group_size writes_elsewhere
        program_variables parameters);
    Build fields(source options working_directory headers) items(includes program);
    BuildOption fields(text kind);
    Device fields(extensions version images address_bits);
    Error variants(Nesting Text Lookups Expansion);
    Field fields(name offset layout);
    File fields(path text);
    Includes fields(files flattened missing);
    Layout items(vector name size shape uniform scalar_at path_at);
    Lexeme fields(span line starts_line spaced) items(spelling);
    Location fields(file line);
    OptionKind variants(IncludeFolder Include Define Undefine FastMath Standard Vendor Other);
    Options items(parse iter without_includes is_fast_math allows_program_variables to_bytes);
    Parameter fields(name kind read_only layout);
    ParameterKind variants(Value Pointer Image Sampler Pipe Queue Unknown);
    Place fields(scalar offset);
    Program items(parse tokens kernels location signature behaviour);
    Scalar variants(Char UChar Short UShort Int UInt Long ULong Half Float Double) items(name size is_float
        parse_vector);
    Shape variants(Vector Array Struct Union);
    Signature fields(parameters required_group_size);
    Usage fields(read written surely_read surely_written loaded_as stored_as precision rounded holds_bits approximate
        cancels sampled appended holds_tickets atomic);
}
