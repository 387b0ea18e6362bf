//! Works out what a new memory object or allocation is, and what it starts with.

use crate::app_memory::{self, HostBox};
use crate::call::Call;
use crate::contents::Contents;
use crate::driver::{Driver, entry_at, word};
use crate::link::{self, Name};
use crate::memory::{Exposure, Extent, Owner, Storage};
use crate::objects::{self, Mem, state};
use clreplay_channel::Note;
use clreplay_format::functions::*;
use clreplay_format::{Action, Fact, ImageShape, Key, Layout, Shape};
use opencl_sys as cl;
use std::sync::Arc;

/// Qualcomm's and Xilinx's flags for a `host_ptr` that points to a structure of theirs, not to the object's bytes.
const POINTS_TO_STRUCTURE: u64 = 1 << 29 | 1 << 31;

/// The shape of an image as the call asked for it or, for another API's, as the driver tells it.
fn image_shape(call: &Call) -> Option<ImageShape> {
    let ask = |name| call.driver.number(&clGetImageInfo, &[call.result], name).unwrap_or(0);
    let image_type = call.driver.number(&clGetMemObjectInfo, &[call.result], cl::CL_MEM_TYPE)?;
    let asked =
        || Some(app_memory::words(Some(call.arg(Key::image_desc)).filter(|desc| *desc != 0)?, 7)?[1..].to_vec());
    let sizes = match call.function.action {
        Action::MakeImage => asked().unwrap_or_else(|| {
            let [width, height, depth] = [Key::image_width, Key::image_height, Key::image_depth].map(|it| call.arg(it));
            vec![width, height, depth, 0, call.arg(Key::image_row_pitch), call.arg(Key::image_slice_pitch)]
        }),
        Action::MakeShared if image_type != cl::CL_MEM_OBJECT_BUFFER.into() => {
            let names = [cl::CL_IMAGE_WIDTH, cl::CL_IMAGE_HEIGHT, cl::CL_IMAGE_DEPTH, cl::CL_IMAGE_ARRAY_SIZE];
            names.map(ask).into_iter().chain([0, 0]).collect()
        }
        _ => return None,
    };
    let format = app_memory::word(call.arg(Key::image_format)).unwrap_or_else(|| ask(cl::CL_IMAGE_FORMAT));
    Some(ImageShape::new([format & 0xffff_ffff, format >> 32], [&[image_type], &sizes[..]].concat().try_into().ok()?))
}

/// A new buffer or image. A pipe has no bytes that can be read.
pub fn mem(call: &Call, name: Name) -> Option<Mem> {
    let (flags, image) = (call.arg(Key::flags), image_shape(call));
    let read_only = flags & cl::CL_MEM_READ_ONLY != 0;
    let layout = match (call.function.action, image) {
        (Action::MakePipe, _) => return None,
        (Action::MakeSubBuffer, _) => {
            let [origin, size] = app_memory::words(call.arg(Key::buffer_create_info), 2)?.try_into().ok()?;
            let parent = state().mems.get(&call.args[0])?.clone();
            return Some(Mem::new(parent.extent()?.part(origin..origin + size)?, None, read_only || parent.read_only));
        }
        (_, Some(shape)) => shape.pitched().or_else(|| {
            link::note(&Note::Lacks("an image has a format whose pixels cannot be recorded".into()));
            None
        })?,
        _ => Layout::linear(0, call.driver.number(&clGetMemObjectInfo, &[call.result], cl::CL_MEM_SIZE)?)?,
    };
    let desc = app_memory::words(call.arg(Key::image_desc), 9).unwrap_or(vec![0; 9]);
    let has_mipmaps = desc[7] as u32 > 1;
    if has_mipmaps {
        link::note(&Note::Lacks("an image has mipmaps, which are not recorded".into()));
    }
    if desc[8] != 0 {
        let parent = state().mems.get(&desc[8])?.clone();
        let pitched = |shape| ImageShape { row_pitch: parent.image.map_or(0, |image| image.row_pitch), ..shape };
        let (extent, image) = match parent.image {
            Some(_) => (parent.extent()?, image.map(pitched)),
            None => (parent.extent()?.part(layout.span())?, image),
        };
        return Some(Mem::new(extent, image, read_only));
    }
    let is_given = flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) != 0;
    let host = HostBox::new(call.arg(Key::host_ptr), layout).filter(|_| is_given && flags & POINTS_TO_STRUCTURE == 0);
    let used = host.filter(|_| flags & cl::CL_MEM_USE_HOST_PTR != 0);
    let allocation = state().allocation_from(call.arg(Key::host_ptr)).filter(|_| used.is_some() && image.is_none());
    if let Some(extent) = allocation.and_then(|allocation| allocation.part(layout.span())) {
        return Some(Mem::new(extent, None, read_only));
    }
    let exposure = match used {
        Some(host) => {
            call.name().fact(Fact::Address(host.span().start));
            Exposure::HostPointer { unified: shares_host_memory(call.driver, call.args[0]) }
        }
        None if call.function.action == Action::MakeShared => {
            call.name().fact(Fact::Shared(image.map_or(Shape::Buffer(layout.size()), Shape::Image)));
            Exposure::Foreign
        }
        // Properties may import memory that must not be touched until it is acquired.
        None if app_memory::word(call.arg(Key::properties)).is_some_and(|key| key != 0) => Exposure::Foreign,
        None => Exposure::None,
    };
    let image = image.map(ImageShape::packed);
    let extent = Extent::whole(owned(Owner {
        name,
        handle: call.result,
        context: call.args[0],
        size: layout.size(),
        storage: image.map_or(Storage::Buffer, Storage::Image),
        exposure,
        host: used.map_or(0..0, |host| host.span()),
        hidden: flags & (cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_WRITE_ONLY) != 0,
        onlookers: 0.into(),
        knowledge: Default::default(),
    }));
    if let Some(contents) = host.as_ref().and_then(Contents::of_host) {
        link::note(&Note::Upload(call.name().0, contents.bytes.clone()));
        extent.learn_pointers(&contents);
        if used.is_some() {
            extent.remember(Arc::new(contents), 0);
        }
    } else if is_given {
        link::note(&Note::Lacks("the bytes that a memory object was made from could not be saved".into()));
    }
    let mut mem = Mem::new(extent, image, read_only);
    let has_three_axes =
        |shape: ImageShape| matches!(shape.image_type, cl::CL_MEM_OBJECT_IMAGE3D | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY);
    mem.has_long_origins = has_mipmaps && image.is_some_and(has_three_axes);
    Some(mem)
}

fn owned(owner: Owner) -> Arc<Owner> {
    if owner.is_exposed() {
        objects::start_watching_launches();
    }
    Arc::new(owner)
}

fn first_device(driver: &Driver, context: u64) -> u64 {
    driver.numbers(&clGetContextInfo, &[context], cl::CL_CONTEXT_DEVICES).first().copied().unwrap_or(0)
}

fn shares_host_memory(driver: &Driver, context: u64) -> bool {
    let shares = |device| driver.number(&clGetDeviceInfo, &[device], cl::CL_DEVICE_HOST_UNIFIED_MEMORY) == Some(1);
    driver.numbers(&clGetContextInfo, &[context], cl::CL_CONTEXT_DEVICES).into_iter().any(shares)
}

pub fn allocation(call: &Call, name: Name) -> Arc<Owner> {
    let (driver, context, size) = (call.driver, call.args[0], call.arg(Key::size));
    let has_atomics = call.arg(Key::flags) & cl::CL_MEM_SVM_ATOMICS != 0;
    let (copy, shared) = if *call.function == clSVMAlloc {
        (driver.entry(&clEnqueueSVMMemcpy), call.arg(Key::flags) & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0)
    } else {
        let platform = driver.number(&clGetDeviceInfo, &[first_device(driver, context)], cl::CL_DEVICE_PLATFORM);
        let args = [platform.unwrap_or(0), word(c"clEnqueueMemcpyINTEL".as_ptr())];
        // SAFETY: the name is a C string.
        let found = unsafe { Driver::inject(driver.entry(&clGetExtensionFunctionAddressForPlatform), &[&args]) };
        (found.and_then(entry_at), *call.function != clDeviceMemAllocINTEL)
    };
    // A kernel may reach exposed memory through any other allocation.
    objects::start_watching_launches();
    let owner = owned(Owner {
        name,
        handle: call.result,
        context,
        size,
        storage: Storage::Allocation(copy),
        exposure: if shared { Exposure::Shared } else { Exposure::None },
        host: if shared { call.result..call.result + size } else { 0..0 },
        hidden: false,
        onlookers: 0.into(),
        knowledge: Default::default(),
    });
    owner.knowledge().has_atomics = has_atomics;
    owner
}
