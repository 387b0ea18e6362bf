//! Takes snapshots on a GPU by fingerprints, so that only new blocks are read.

use crate::call::Call;
use crate::contents::{Contents, Stream};
use crate::driver::Driver;
use crate::memory::{Exposure, Extent, Storage};
use crate::objects::{Queue, state};
use clreplay_channel::Digest;
use clreplay_fingerprint::{MemoryHandle, Region, Scanner, is_worthwhile};
use clreplay_format::functions::*;
use clreplay_format::{Function, Kind, Returns, Status};
use opencl_sys as cl;
use std::collections::BTreeMap;

/// A scanner's objects keep their context alive, so they go with the app's last reference to it.
pub struct Context {
    references: u32,
    /// By device. `None` stands for one that has failed, or that a thread is using.
    scanners: BTreeMap<u64, Option<Scanner<Digest>>>,
}

impl clreplay_fingerprint::Driver for Driver {
    unsafe fn call(&self, function: &'static Function, words: &[u64]) -> Result<u64, Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::inject(self.entry(function), &[words]) }.ok_or(Status(cl::CL_INVALID_OPERATION))
    }
}

/// Takes the shim's objects out of a context before the app could notice them: by its end, or by its count.
pub fn before(call: &Call) {
    let is_release = call.function.id == clReleaseContext.id;
    let is_count = call.function.id == clGetContextInfo.id && call.args[1] as u32 == cl::CL_CONTEXT_REFERENCE_COUNT;
    if !is_release && !is_count {
        return;
    }
    let mut state = state();
    let Some(context) = state.contexts.get_mut(&call.args[0]) else { return };
    context.references -= u32::from(is_release);
    let closing = match context.references {
        0 => state.contexts.remove(&call.args[0]).map(|context| context.scanners).unwrap_or_default(),
        _ if is_count => std::mem::take(&mut context.scanners),
        _ => return,
    };
    drop(state);
    closing.into_values().flatten().for_each(|scanner| scanner.close(call.driver));
}

/// Counts the references to contexts that a call gave the app.
#[inline]
pub fn after(call: &Call) {
    if !call.succeeded() {
        return;
    }
    if matches!(call.function.returns, Returns::New(Kind::Context)) {
        state().contexts.insert(call.result, Context { references: 1, scanners: BTreeMap::new() });
    } else if call.function.id == clRetainContext.id {
        state().contexts.entry(call.args[0]).and_modify(|context| context.references += 1);
    }
}

/// Whether an extent is worth scanning, and a kernel can read it.
pub fn suits(driver: &Driver, queue: &Queue, extent: &Extent) -> bool {
    let owner = &extent.owner;
    let is_linear = match owner.storage {
        Storage::Buffer => true,
        Storage::Allocation(copy) => {
            copy.map(|it| it as usize) == driver.entry(&clEnqueueSVMMemcpy).map(|it| it as usize)
        }
        Storage::Image(_) => false,
    };
    is_linear
        && is_worthwhile(queue.device_type, extent.len())
        && owner.exposure == Exposure::None
        && !owner.is_exposed()
}

/// The contents of an extent that [`suits`], and that no command is writing. `None` if it must be read whole.
pub fn contents(driver: &Driver, queue: &Queue, extent: &Extent) -> Option<Contents> {
    let holder = match (extent.owner.storage, extent.owner.handle) {
        (Storage::Buffer, buffer) => {
            MemoryHandle::Buffer(buffer, driver.number(&clGetMemObjectInfo, &[buffer], cl::CL_MEM_FLAGS)?)
        }
        (_, address) => MemoryHandle::Svm(address),
    };
    let slot = state().contexts.get_mut(&queue.context)?.scanners.insert(queue.device, None);
    // SAFETY: the queue keeps its context alive, and has the device. One context has one driver.
    let mut scanner = slot.unwrap_or_else(|| unsafe { Scanner::open(driver, queue.context, queue.device) })?;
    let (mut stream, mut read) = (Stream::new(), Vec::new());
    let mut name = |index: usize, block: &[u8]| {
        let (digest, points) = stream.send(block);
        read.push((index, digest));
        // A block with pointers in it gets no name, so that they are found each time.
        (!points).then_some(digest)
    };
    // SAFETY: the extent is live and in this context, and the caller has waited for what writes it.
    let names = unsafe { scanner.scan(driver, &Region { holder, range: extent.range.clone() }, &mut name) };
    let digests = names.ok().and_then(|names| {
        let mut digests: Vec<_> = names.iter().map(|name| name.unwrap_or_default()).collect();
        read.into_iter().try_for_each(|(index, digest)| digests.get_mut(index).map(|at| *at = digest)).map(|()| digests)
    });
    let mut scanner = Some(scanner);
    if let (Some(_), Some(context)) = (&digests, state().contexts.get_mut(&queue.context)) {
        std::mem::swap(context.scanners.entry(queue.device).or_default(), &mut scanner);
    }
    scanner.into_iter().for_each(|unwanted| unwanted.close(driver));
    Some(stream.finish_as(extent.len(), digests?))
}
