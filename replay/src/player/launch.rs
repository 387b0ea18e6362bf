//! Plays kernel arguments and launches.

use super::{PlayError, Player, Result};
use crate::driver::input;
use clreplay_format::functions as f;
use clreplay_format::{Call, Key, Kind, Value};
use clreplay_model::portability::{USM_EXEC_INFO, is_empty_launch};
use clreplay_model::reasons::{Adaptation, MissingFeature, Unplayable};
use clreplay_source::ParameterKind;
use opencl_sys as cl;
use std::borrow::Cow;

const INVALID_RANGE: [i32; 2] = [cl::CL_INVALID_GLOBAL_WORK_SIZE, cl::CL_INVALID_WORK_GROUP_SIZE];

impl Player<'_> {
    /// Where the recorded driver gave no signature, the source tells a scalar from the handle that it equals.
    pub(super) fn resolve_argument(&mut self, call: &mut Cow<Call>) {
        let (&Value::Either(bytes, _), false) = (call.get(Key::arg_value), call.returned_error()) else { return };
        let types = self.state.kernel_of(call).and_then(|kernel| self.kernel_cache.of(kernel));
        match types.and_then(|it| Some(it.signature.parameters.get(call.get(Key::arg_index).number() as usize)?.kind)) {
            Some(ParameterKind::Value) => {
                call.to_mut().put(Key::arg_value, Value::Bytes(bytes.to_le_bytes()[..].into()))
            }
            None | Some(ParameterKind::Unknown) => self.adaptations.push(Adaptation::AssumedHandle),
            Some(_) => {}
        }
    }

    pub(super) fn set_argument(&mut self, call: &Call) -> Result<()> {
        self.submit(call, false).map_err(|error| self.missing_for_kernel(call).map_or(error, PlayError::from))
    }

    /// Launches a kernel. If the work-group is too large here and the kernel does not depend on its size, the driver
    /// chooses another.
    pub(super) fn launch(&mut self, call: &Call, wait: bool) -> Result<()> {
        if let Some(feature) = self.missing_for_kernel(call) {
            return Err(feature.into());
        }
        self.declare_allocations(call)?;
        let submitted = self.submit(call, wait);
        let cause = match &submitted {
            // Drivers refuse this whatever version they claim, ROCm if a local size is given.
            Err(PlayError::Failed(error)) if is_empty_launch(call) && INVALID_RANGE.contains(&error.status.0) => {
                self.adaptations.push(Adaptation::EmptyLaunch);
                return self.submit(&call.with_function(&f::clEnqueueMarkerWithWaitList), wait);
            }
            Err(PlayError::Failed(error)) if call.failure().is_none() => self.work_group_limit(call, error.status),
            _ => None,
        };
        let Some(cause) = cause else { return submitted };
        let types = self.state.kernel_of(call).and_then(|kernel| self.kernel_cache.of(kernel));
        if types.is_none_or(|types| types.behaviour.as_ref().is_none_or(|it| it.depends_on_group_size)) {
            return Err(MissingFeature::WorkGroupSize(cause).into());
        }
        self.adaptations.push(Adaptation::WorkGroupSize(cause));
        let mut without_size = call.clone();
        without_size.put(Key::local_work_size, Value::Null);
        self.submit(&without_size, wait)
    }

    /// Where SVM replaces USM, tells the driver that a kernel which follows stored pointers may reach any allocation
    /// of its context.
    fn declare_allocations(&self, launch: &Call) -> Result<()> {
        let follows =
            self.state.kernel_of(launch).is_some_and(|it| it.settings().any(|it| USM_EXEC_INFO.contains(&it)));
        let kernel = launch.handle(Kind::Kernel).filter(|_| follows && !self.target.offers(&f::clMemFreeINTEL));
        let Some(kernel) = kernel else { return Ok(()) };
        let in_context = self.objects.iter().filter(|(id, _)| self.context_of(**id) == self.context_of(kernel));
        let allocations = in_context.map(|(_, object)| &object.handle).filter(|it| it.kind() == Kind::Allocation);
        let pointers: Vec<_> = allocations.map(|allocation| allocation.word()).collect();
        let (name, size) = (cl::CL_KERNEL_EXEC_INFO_SVM_PTRS.into(), size_of_val(&pointers[..]) as u64);
        let words = [self.word(Some(Kind::Kernel), kernel)?, name, size, input(&pointers[..])];
        if pointers.is_empty() {
            return Ok(());
        }
        // SAFETY: the kernel and the allocations are valid, and the list has the size given.
        let set = unsafe { self.driver.run(&f::clSetKernelExecInfo, &words) };
        Ok(set.map_err(|status| Unplayable::OwnCallFailed("clSetKernelExecInfo", status))?)
    }
}
