//! Records a new buffer, image or allocation: its shape, its owner and its initial contents.

use crate::app_call::AppCall;
use crate::app_memory::HostRegion;
use crate::block_sender;
use crate::connection::{self, OwnedToken};
use crate::device_address;
use crate::device_memory::{DirectAccess, Extent, MemoryOwner, NO_HOST_READS, OwnerKind, View};
use crate::driver::{ClFunction, function_at, word};
use crate::host_pointer;
use crate::mipmaps;
use crate::objects::{self, AppMem, objects};
use crate::recording::Recording;
use crate::typed_handles::AppHandle;
use clreplay_channel::ShimNote;
use clreplay_format::functions::clGetExtensionFunctionAddressForPlatform;
use clreplay_format::{Action, Attribute, Fact, ImageShape, Key, Kind, Layout, MipLevels, Shape};
use opencl_sys as cl;
use std::ops::Range;
use std::sync::Arc;

/// Qualcomm's and Xilinx's flags for a `host_ptr` that points to a structure of theirs, not to the object's bytes.
const POINTS_TO_STRUCTURE: u64 = 1 << 29 | 1 << 31;

/// The shape of an image as the call asked for it or, for another API's, as the driver tells it.
fn image_shape(call: &AppCall, mem: AppHandle) -> Option<ImageShape> {
    let (ask, image_type) = (|name| mem.number(name).unwrap_or(0), mem.number(cl::CL_MEM_TYPE)?);
    let (width, height, depth) = (call.arg(Key::image_width), call.arg(Key::image_height), call.arg(Key::image_depth));
    let sizes = match (call.function.action, call.memory.words(call.arg(Key::image_desc), 7)) {
        (Action::MakeImage, Some(desc)) => desc[1..].to_vec(),
        (Action::MakeImage, None) => {
            vec![width, height, depth, 0, call.arg(Key::image_row_pitch), call.arg(Key::image_slice_pitch)]
        }
        (Action::MakeShared, _) if image_type != cl::CL_MEM_OBJECT_BUFFER.into() => {
            let names = [cl::CL_IMAGE_WIDTH, cl::CL_IMAGE_HEIGHT, cl::CL_IMAGE_DEPTH, cl::CL_IMAGE_ARRAY_SIZE];
            names.map(ask).into_iter().chain([0, 0]).collect()
        }
        _ => return None,
    };
    let format = call.memory.word(call.arg(Key::image_format)).unwrap_or_else(|| ask(cl::CL_IMAGE_FORMAT));
    Some(ImageShape::new([format & 0xffff_ffff, format >> 32], [&[image_type], &sizes[..]].concat().try_into().ok()?))
}

/// A new buffer or image. A pipe has no bytes that can be read.
pub fn mem(call: &AppCall) -> Option<AppMem> {
    let mem = call.made().pop()?;
    let (image, read_only) = (image_shape(call, mem), call.arg(Key::flags) & cl::CL_MEM_READ_ONLY != 0);
    let layout = match (call.function.action, image) {
        (Action::MakePipe, _) => return None,
        (Action::MakeSubBuffer, _) => {
            let [origin, size] = call.memory.words(call.arg(Key::buffer_create_info), 2)?.try_into().ok()?;
            let parent = objects().mems.get(&call.arg(Key::buffer))?.clone();
            let extent = parent.extent()?.part(origin..origin + size)?;
            return Some(as_view(mem, AppMem::new(extent, None, read_only || parent.read_only)));
        }
        (_, Some(shape)) => shape.pitched().or_else(|| {
            connection::limitation("an image has an unknown pixel format, so its contents are not recorded");
            None
        })?,
        _ => Layout::linear(0, mem.number(cl::CL_MEM_SIZE)?)?,
    };
    let desc = call.memory.words(call.arg(Key::image_desc), 9).unwrap_or(vec![0; 9]);
    let (num_mip_levels, parent) = (desc[7] as u32, desc[8]);
    let mut mem = if parent == 0 {
        let levels = image.map(|shape| mipmaps::recorded_levels(call, mem, shape.packed(), num_mip_levels));
        AppMem::new(storage(call, layout, levels), levels, read_only)
    } else {
        let parent = objects().mems.get(&parent)?.clone();
        // A view of an image has that image's rows and levels. One of a buffer has its own pitches.
        let (extent, pitch) = (parent.extent()?, parent.image.map(|image| image.first().row_pitch));
        let count = parent.image.map_or(1, |image| image.count()).min(num_mip_levels);
        let image = image.map(|image| ImageShape { row_pitch: pitch.unwrap_or(image.row_pitch), ..image });
        let levels = image.map(|image| MipLevels::new(image, count));
        as_view(mem, AppMem::new(if pitch.is_some() { extent } else { extent.part(layout.span())? }, levels, read_only))
    };
    mem.has_long_origins = image.is_some_and(|shape| MipLevels::new(shape, num_mip_levels).has_long_origins());
    Some(mem)
}

/// Notes how a view of a buffer can be read once the buffer is released. An image gives none of the bytes between its rows.
fn as_view(handle: AppHandle, mut mem: AppMem) -> AppMem {
    let Some(Extent { owner, range, .. }) = mem.extent() else { return mem };
    let image = mem.image.map(|levels| levels.first());
    let is_packed = image.is_none_or(|shape| shape.pitched().is_some_and(|rows| rows.is_packed()));
    let is_readable =
        || handle.number(cl::CL_MEM_FLAGS).is_some_and(|flags| (flags | owner.flags) & NO_HOST_READS == 0);
    if matches!(owner.kind, OwnerKind::Buffer) && is_packed && is_readable() {
        mem.view = Some(Arc::new(View { handle: handle.word(), range, region: image.map(|shape| shape.extent) }));
    }
    mem
}

/// The bytes of an object that is no view of another memory object: its own, or those of the allocation that it uses.
fn storage(call: &AppCall, layout: Layout, image: Option<MipLevels>) -> Extent {
    let (flags, pointer) = (call.arg(Key::flags) | flags_in_properties(call), call.arg(Key::host_ptr));
    let has_contents = flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) != 0;
    // SAFETY: the driver has made the object from these bytes.
    let host = unsafe { HostRegion::new(pointer, layout) }.filter(|_| has_contents && flags & POINTS_TO_STRUCTURE == 0);
    let used = host.filter(|_| flags & cl::CL_MEM_USE_HOST_PTR != 0);
    let allocation = objects().allocation_from(pointer).filter(|_| used.is_some() && image.is_none());
    if let Some(extent) = allocation.and_then(|allocation| allocation.part(layout.span())) {
        return extent;
    }
    let access = match used {
        Some(host) => {
            call.token().fact(Fact::Address(host.span().start));
            DirectAccess::HostPointer(host_pointer::may_be_zero_copy(call, layout.size()))
        }
        None if call.function.action == Action::MakeShared => {
            call.token().fact(Fact::Shared(image.map_or(Shape::Buffer(layout.size()), |it| Shape::Image(it.first()))));
            DirectAccess::OtherApi
        }
        // Properties may import memory that must not be touched until it is acquired.
        None if !device_address::has_no_other_property(call) => DirectAccess::OtherApi,
        None => DirectAccess::None,
    };
    let (kind, size) = image.map_or((OwnerKind::Buffer, layout.size()), |it| (OwnerKind::Image(it), it.size()));
    let extent = Extent::whole(owner(call, kind, size, access, used.map_or(0..0, |host| host.span())));
    if call.recording == Recording::Objects {
        return extent;
    }
    if let Some(contents) = host.as_ref().and_then(block_sender::send_host) {
        connection::note(&ShimNote::Upload(call.token().0, contents.bytes.clone()));
        extent.add_pointees(&contents.pointees);
        used.inspect(|_| extent.cache(Arc::new(contents), 0));
    } else if has_contents {
        connection::limitation("the initial contents of a buffer or image (its host_ptr) could not be recorded");
    }
    extent
}

/// Intel's drivers take memory flags as the property `CL_MEM_FLAGS` too.
fn flags_in_properties(call: &AppCall) -> u64 {
    let pairs = (0..).map_while(|at| {
        let address = call.arg(Key::properties).checked_add(16 * at)?;
        let name = call.memory.word(address).filter(|name| *name != 0)?;
        Some((name, call.memory.word(address.checked_add(8)?)?))
    });
    pairs.filter(|(name, _)| *name == u64::from(cl::CL_MEM_FLAGS)).fold(0, |all, (_, flags)| all | flags)
}

/// A new SVM or USM allocation.
pub fn allocation(call: &AppCall) -> Arc<MemoryOwner> {
    let kind = if call.function.is_usm() { OwnerKind::Usm(usm_copy_function(call)) } else { OwnerKind::Svm };
    let is_shared = call.function.has(Attribute::HostVisible)
        || call.arg(Key::flags) & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0
        || call.handle(Kind::Device).is_some_and(is_the_host);
    let (start, size) = (call.result(), call.arg(Key::size));
    let (access, host) =
        if is_shared { (DirectAccess::Shared, start..start + size) } else { (DirectAccess::None, 0..0) };
    owner(call, kind, size, access, host)
}

/// Whether a device is the host's own processor. Its device USM is then ordinary memory, and libraries such as oneMKL
/// compute in it with host code.
fn is_the_host(device: AppHandle) -> bool {
    let is_cpu = device.number(cl::CL_DEVICE_TYPE).is_some_and(|kind| kind & cl::CL_DEVICE_TYPE_CPU != 0);
    is_cpu && device.number(cl::CL_DEVICE_HOST_UNIFIED_MEMORY) == Some(1)
}

pub fn owner(call: &AppCall, kind: OwnerKind, size: u64, access: DirectAccess, host: Range<u64>) -> Arc<MemoryOwner> {
    let (handle, context, flags) = (call.result(), call.arg(Key::context), call.arg(Key::flags));
    let is_allocation = call.function.action == Action::Allocate;
    let token = OwnedToken::new(|token| ShimNote::NameMemory(token, handle, is_allocation));
    let (write_maps, readers, is_released, state) = Default::default();
    let migrates = call.function.has(Attribute::HostVisible) && call.function.takes(Key::device);
    let owner = MemoryOwner {
        token,
        handle,
        context,
        size,
        kind,
        access,
        host,
        migrates,
        flags,
        write_maps,
        readers,
        is_released,
        state,
    };
    // Through any allocation a kernel may reach memory that the host writes.
    if is_allocation || owner.is_host_writable() {
        objects::start_tracking_launches();
    }
    Arc::new(owner)
}

fn devices(call: &AppCall) -> impl Iterator<Item = AppHandle> {
    call.handle(Kind::Context).into_iter().flat_map(AppHandle::devices)
}

fn usm_copy_function(call: &AppCall) -> Option<ClFunction> {
    let args = [devices(call).next()?.parent(cl::CL_DEVICE_PLATFORM)?.word(), word(c"clEnqueueMemcpyINTEL".as_ptr())];
    // SAFETY: these are a platform and a C string.
    function_at(unsafe { call.driver().inject(&clGetExtensionFunctionAddressForPlatform, &args) }?)
}
