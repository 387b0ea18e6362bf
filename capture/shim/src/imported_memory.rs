//! Records a buffer or an image whose memory the app has imported.
//!
//! An acquire does not show when such memory changes: `cl_arm_import_memory` has none, and many apps order their use of
//! external memory by semaphores alone. So it is read before and after each command that uses it, and at each acquire.
//! It is never read at any other time, when it may not be OpenCL's to read.

use crate::app_call::AppCall;
use crate::call_encoding;
use crate::connection;
use crate::device_memory::{DirectAccess, Extent, OwnerKind};
use crate::kernel_args::KernelArg;
use crate::new_memory;
use crate::objects::{self, AppMem, objects};
use crate::typed_handles::AppHandle;
use clreplay_channel::words_in;
use clreplay_format::{Action, Attribute, Fact, ImageShape, Key, Kind, MipLevels, Property, Role, Shape};
use opencl_sys as cl;
use std::ops::Range;

/// Whether the call has made an object of imported memory.
///
/// A planar image and its planes count too. They share memory, which no view in a trace can describe.
pub fn is_made_by(call: &AppCall) -> bool {
    let has_handle = || Property::all(&properties(call)).any(|property| property.imports_memory());
    call.succeeded()
        && match call.function.action {
            Action::MakeBuffer => has_handle(),
            Action::MakeImage => has_handle() || asks_for_planar_format(call) || planar_parent(call).is_some(),
            _ => call.function.has(Attribute::Imports),
        }
}

/// The new object. A planar image has no bytes that can be read, other than through its planes.
pub fn mem(call: &AppCall) -> Option<AppMem> {
    let mem = call.made().pop()?;
    let Some(shape) = shape(mem) else {
        connection::limitation(
            "the driver does not give the size of an imported object, so its contents are not recorded",
        );
        return None;
    };
    call.token().fact(Fact::Imported(shape));
    let (kind, size, image) = match shape {
        Shape::Buffer(size) => (OwnerKind::Buffer, size, None),
        Shape::Image(image) if image.channel_order == cl::CL_NV12_INTEL => {
            objects::start_tracking_launches();
            objects().planar_images.insert(mem.word());
            return None;
        }
        Shape::Image(image) => {
            let has_mipmaps = image_desc(call).is_some_and(|desc| desc[7] as u32 > 1);
            let Some(layout) = image.pitched().filter(|_| !has_mipmaps) else {
                connection::limitation(
                    "an imported image has mipmaps or an unknown pixel format, so its contents are not recorded",
                );
                return None;
            };
            let levels = MipLevels::new(image, 0);
            (OwnerKind::Image(levels), layout.size(), Some(levels))
        }
    };
    let mut owner = new_memory::owner(call, kind, size, DirectAccess::Imported, host_addresses(call, size));
    // A plane inherits what its image forbids the host.
    if let Some((owner, parent)) = std::sync::Arc::get_mut(&mut owner).zip(planar_parent(call)) {
        owner.flags |= parent.number(cl::CL_MEM_FLAGS).unwrap_or(0) & cl::CL_MEM_HOST_NO_ACCESS;
    }
    Some(AppMem::new(Extent::whole(owner), image, call.arg(Key::flags) & cl::CL_MEM_READ_ONLY != 0))
}

/// Says so if a launch or a transfer uses a planar image other than through its planes.
pub fn report_planar_use(call: &AppCall) {
    let objects = objects();
    if objects.planar_images.is_empty() {
        return;
    }
    let params = call.function.params.iter().zip(call.args());
    let named = params.filter(|(param, _)| param.role == Role::Handle(Kind::Mem)).map(|(_, word)| *word);
    let arguments = objects.kernels.get(&call.arg(Key::kernel)).into_iter().flat_map(|kernel| kernel.args.iter());
    let words = arguments.filter_map(|(_, arg)| if let KernelArg::Word(word) = arg { Some(word) } else { None });
    // Another object may have the address of a released image.
    let is_planar = |word| objects.planar_images.contains(&word) && !objects.mems.contains_key(&word);
    if named.chain(words).any(is_planar) {
        drop(objects);
        connection::limitation(
            "a command uses a whole NV12 image, and only the images made from its planes are recorded",
        );
    }
}

fn properties(call: &AppCall) -> Vec<u64> {
    let list = Some(call.arg(Key::properties)).filter(|list| *list != 0);
    words_in(list.and_then(|list| call_encoding::properties(call.memory, list)).unwrap_or_default()).collect()
}

fn image_desc(call: &AppCall) -> Option<Vec<u64>> {
    call.memory.words(call.arg(Key::image_desc), 9)
}

/// A `cl_image_format` has its channel order in its lower half.
fn is_planar(format: u64) -> bool {
    format as u32 == cl::CL_NV12_INTEL
}

fn asks_for_planar_format(call: &AppCall) -> bool {
    call.memory.word(call.arg(Key::image_format)).is_some_and(is_planar)
}

/// The planar image of which the call makes one plane.
fn planar_parent(call: &AppCall) -> Option<AppHandle> {
    // SAFETY: the driver has just accepted it as a memory object.
    let parent = unsafe { AppHandle::new(call.driver(), Kind::Mem, image_desc(call)?[8]) }?;
    let is_image = parent.number(cl::CL_MEM_TYPE)? == u64::from(cl::CL_MEM_OBJECT_IMAGE2D);
    (is_image && is_planar(parent.number(cl::CL_IMAGE_FORMAT)?)).then_some(parent)
}

/// The shape as the driver tells it. The call may leave all of it to the other API.
fn shape(mem: AppHandle) -> Option<Shape> {
    let image_type = mem.number(cl::CL_MEM_TYPE)?;
    if image_type == u64::from(cl::CL_MEM_OBJECT_BUFFER) {
        return mem.number(cl::CL_MEM_SIZE).map(Shape::Buffer);
    }
    let format = mem.number(cl::CL_IMAGE_FORMAT)?;
    let names = [cl::CL_IMAGE_WIDTH, cl::CL_IMAGE_HEIGHT, cl::CL_IMAGE_DEPTH, cl::CL_IMAGE_ARRAY_SIZE];
    let [width, height, depth, layers] = names.map(|name| mem.number(name).unwrap_or(0));
    let desc = [image_type, width, height, depth, layers, 0, 0];
    Some(Shape::Image(ImageShape::new([format & 0xffff_ffff, format >> 32], desc)))
}

/// Where the app's own memory lies, if that is what `clImportMemoryARM` was given.
fn host_addresses(call: &AppCall, size: u64) -> Range<u64> {
    let is_handle =
        |it: Property| it.key == cl::CL_IMPORT_TYPE_ARM as u64 && it.values != [cl::CL_IMPORT_TYPE_HOST_ARM as u64];
    match call.arg(Key::memory) {
        start @ 1.. if !Property::all(&properties(call)).any(is_handle) => start..start.saturating_add(size),
        _ => 0..0,
    }
}
