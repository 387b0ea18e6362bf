//! Plays `cl_ext_buffer_device_address`, by which kernels reach buffers through pointers.
//!
//! Where the device lacks it, such a buffer is created over coarse-grained SVM. OpenCL makes that memory the buffer's
//! own storage, so the SVM pointer is the buffer's address.

use super::{PlayOutcome, Player, Result};
use crate::driver::Word;
use clreplay_format::device_address::{EXEC_INFO, EXTENSION, PROPERTY, QUERY};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Key, Kind, ObjectId, Value};
use clreplay_model::reasons::{Adaptation, MissingFeature, Unplayable};
use opencl_sys as cl;

const HOST_POINTER_FLAGS: u64 = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

/// A buffer's address on this device.
pub(super) struct BufferAddress {
    pub address: Word,
    /// If it is that of SVM which the player allocated: its context.
    svm_context: Option<Word>,
}

fn missing_extension() -> MissingFeature {
    MissingFeature::Extension(EXTENSION.into())
}

impl Player<'_> {
    /// Plays a call that needs more than the table of calls says of it, because of this extension.
    pub(super) fn play_with_device_addresses(&mut self, call: &Call) -> Option<Result<PlayOutcome>> {
        let has_extension = || self.target.device.has_extension(EXTENSION);
        let played = match call.function.action {
            Action::MakeBuffer if call.device_address().is_some() && has_extension() => self.create_addressed(call),
            Action::MakeBuffer if call.device_address().is_some() => self.create_over_svm(call),
            Action::MakeBuffer if call.get(Key::properties).property(PROPERTY).is_some() && !has_extension() => {
                return Some(self.create_without_address(call));
            }
            Action::SetArg | Action::SetExecInfo if self.needs_svm_instead(call) && !has_extension() => {
                if call.returned_error() {
                    return Some(Ok(PlayOutcome::Skipped));
                }
                self.set_as_svm(call)
            }
            _ => return None,
        };
        Some(played.map(|()| PlayOutcome::Accepted))
    }

    fn create_addressed(&mut self, call: &Call) -> Result<()> {
        self.create_memory(&call.with_function(&f::clCreateBufferWithProperties))?;
        let id = call.result().unwrap_or_default();
        let answer = self.objects.get(&id).and_then(|buffer| buffer.handle.info(&f::clGetMemObjectInfo, QUERY));
        let address = answer.and_then(|answer| answer.first_chunk().copied()).ok_or_else(missing_extension)?;
        self.buffer_addresses.insert(id, BufferAddress { address: Word::from_le_bytes(address), svm_context: None });
        Ok(())
    }

    /// The app turned the property off, or was refused.
    fn create_without_address(&mut self, call: &Call) -> Result<PlayOutcome> {
        match call.returned_error() {
            true => Ok(PlayOutcome::Skipped),
            false => self.play(&call.with_function(&f::clCreateBuffer), false),
        }
    }

    fn create_over_svm(&mut self, call: &Call) -> Result<()> {
        self.require_svm()?;
        let (id, size) = (call.result().unwrap_or_default(), call.get(Key::size).number());
        let flags = call.get(Key::flags).number();
        let mut buffer = call.with_function(&f::clCreateBuffer);
        buffer.put(Key::flags, Value::Number(flags & !HOST_POINTER_FLAGS | cl::CL_MEM_USE_HOST_PTR));
        self.adaptations.push(Adaptation::SvmForDeviceAddress);
        if let (&Value::Pointer(svm), true) = (call.get(Key::host_ptr), flags & cl::CL_MEM_USE_HOST_PTR != 0) {
            self.buffer_addresses.insert(id, BufferAddress { address: self.pointer(svm)?, svm_context: None });
            return self.submit(&buffer, false);
        }
        let context = call.handle(Kind::Context).unwrap_or_default();
        let svm_context = self.word(Some(Kind::Context), context)?;
        // SAFETY: the context is valid.
        let address = unsafe { self.driver.call(&f::clSVMAlloc, &[svm_context, cl::CL_MEM_READ_WRITE, size]) }?;
        if address == 0 {
            return Err(missing_extension().into());
        }
        self.buffer_addresses.insert(id, BufferAddress { address, svm_context: Some(svm_context) });
        if let Some(upload) = call.upload() {
            let mut bytes = Some(self.trace.read(upload)?.to_vec()).filter(|bytes| bytes.len() as u64 == size);
            let bytes = bytes.as_mut().ok_or(Unplayable::DataSizeMismatch)?;
            self.relocations.to_replay.apply(bytes, 0);
            self.own_transfer(id, |this| {
                let words = [this.context_and_queue(context)?.1.word(), 1, address, bytes.as_ptr() as Word, size];
                // SAFETY: the queue is valid, both ends have `size` bytes, and the copy blocks.
                Ok(unsafe { this.driver.run(&f::clEnqueueSVMMemcpy, &words) }?)
            })?;
        }
        buffer.put(Key::host_ptr, Value::Present);
        // SAFETY: the SVM has the buffer's size, and is freed after it.
        unsafe { self.submit_with_host(&buffer, address, false) }.map(drop)
    }

    fn require_svm(&self) -> Result<(), MissingFeature> {
        let has_svm = self.target.limit(cl::CL_DEVICE_SVM_CAPABILITIES) != 0 && self.target.offers(&f::clSVMAlloc);
        if has_svm { Ok(()) } else { Err(missing_extension()) }
    }

    /// A kernel's list of SVM pointers must hold its device addresses too, so it changes if the kernel has any.
    fn needs_svm_instead(&self, call: &Call) -> bool {
        let lists_svm = call.get(Key::param_name).number() == u64::from(cl::CL_KERNEL_EXEC_INFO_SVM_PTRS);
        let has_addresses =
            || self.state.kernel_of(call).is_some_and(|it| it.settings().any(|it| it == EXEC_INFO as u32));
        call.takes_device_addresses() || (lists_svm && has_addresses())
    }

    fn set_as_svm(&mut self, call: &Call) -> Result<()> {
        self.require_svm()?;
        if call.function.action == Action::SetArg {
            return self.submit(&call.with_function(&f::clSetKernelArgSVMPointer), false);
        }
        let svm_list = Value::Number(cl::CL_KERNEL_EXEC_INFO_SVM_PTRS.into());
        let other_list = if call.takes_device_addresses() { svm_list.clone() } else { Value::Number(EXEC_INFO) };
        let settings = self.state.kernel_of(call).into_iter().flat_map(|kernel| kernel.setup(ObjectId::NULL));
        let other = settings.filter(|setting| *setting.get(Key::param_name) == other_list).last();
        let listed = other.iter().chain([call]).flat_map(|setting| setting.get(Key::param_value).pointers());
        let pointers: Vec<_> = listed.copied().filter(|pointer| self.exists(pointer.allocation)).collect();
        if pointers.is_empty() {
            return Ok(());
        }
        let mut merged = call.clone();
        merged.put(Key::param_name, svm_list);
        merged.put(Key::param_value_size, Value::Number((pointers.len() * size_of::<Word>()) as u64));
        merged.put(Key::param_value, Value::Pointers(pointers));
        self.submit(&merged, false)
    }

    /// Frees the SVM behind a buffer that has been released.
    pub(super) fn forget_device_address(&mut self, buffer: ObjectId) {
        if let Some(BufferAddress { address, svm_context: Some(context) }) = self.buffer_addresses.remove(&buffer) {
            _ = self.finish_all();
            // SAFETY: the SVM is this context's, which the state keeps for the buffer, and no command is in flight.
            _ = unsafe { self.driver.call(&f::clSVMFree, &[context, address]) };
        }
    }
}
