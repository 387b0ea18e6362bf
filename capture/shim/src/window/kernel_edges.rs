//! Finds the kernels that `--start` and `--stop` name, and the command buffers that launch them.

use crate::app_call::AppCall;
use crate::connection;
use crate::objects::objects;
use clreplay_channel::{KernelEdges, SharedWindow};
use clreplay_format::{Action, Key, Kind, Returns};

fn names_kernel(window: &SharedWindow) -> bool {
    window.start.has_kernel() || window.stop.has_kernel()
}

/// The edges that name a launch's kernel.
pub fn of_launch(window: &SharedWindow, launch: &AppCall) -> KernelEdges {
    let handle = || launch.arg(Key::kernel) | launch.arg(Key::command_buffer);
    names_kernel(window).then(|| objects().kernel_edges.get(&handle()).copied()).flatten().unwrap_or_default()
}

/// Follows a call that has succeeded.
pub fn note_call(call: &AppCall) {
    let Some(window) = connection::window().filter(|window| names_kernel(window)) else { return };
    match call.function.action {
        Action::MakeKernels | Action::CloneKernel => {
            for kernel in call.made() {
                let name = kernel.text(opencl_sys::CL_KERNEL_FUNCTION_NAME);
                let edges = KernelEdges { starts: window.start.is_kernel(&name), stops: window.stop.is_kernel(&name) };
                objects().kernel_edges.insert(kernel.word(), edges);
            }
        }
        Action::Launch if call.function.batches => {
            let all = &mut objects().kernel_edges;
            let kernel = all.get(&call.arg(Key::kernel)).copied().unwrap_or_default();
            let buffer = all.entry(call.arg(Key::command_buffer)).or_default();
            *buffer = KernelEdges { starts: buffer.starts || kernel.starts, stops: buffer.stops || kernel.stops };
        }
        _ if matches!(call.function.returns, Returns::New(Kind::CommandBuffer)) => {
            objects().kernel_edges.remove(&call.result());
        }
        _ => {}
    }
}
