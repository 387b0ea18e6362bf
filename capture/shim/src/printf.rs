//! Decides which launch a driver's `printf` output belongs to.
//!
//! A driver does not say which launch printed what. So a launch gets the output only if, from its entry until its end,
//! it was the only unfinished one that can print. In any doubt it gets no fact, which a reader takes as "not recorded".

use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::connection::{self, OwnedToken, ThreadMode, lock};
use crate::objects::{self, objects};
use crate::platform::driver_output;
use crate::printed_output::OUTPUT;
use crate::recording::Recording;
use crate::typed_handles::{AppHandle, OwnedEvent};
use clreplay_channel::Printf;
use clreplay_format::{Action, Fact, Kind, Status, Text};
use opencl_sys as cl;

/// The drivers whose CPU devices are known to print through the functions that are copied, and before the launch's
/// event completes. Only for these does silence prove from the start that a launch printed nothing.
///
/// Each has its platform's name, how its library's name begins, and how its tested versions begin. Another version may
/// print by another route.
const TESTED_DRIVERS: [(&str, &str, &[&str]); 3] = [
    ("Portable Computing Language", "libpocl", &["3.1", "5.0", "6.0", "7.1"]),
    ("Intel(R) OpenCL", "libintelocl", &["2026."]),
    ("rusticl", "libRusticlOpenCL", &["22.3."]),
];

/// Whether a program can print. The recorder knows its source, and is asked once for each build.
pub fn of_program(program: u64) -> Printf {
    let known = objects().programs.get(&program).copied();
    known.unwrap_or_else(|| {
        let answer = connection::with_sender(|sender| sender.ask_printf(program)).unwrap_or_default();
        objects().programs.insert(program, answer);
        answer
    })
}

/// Whether the kernel or command buffer that a call launches can print.
pub fn of_launch(call: &AppCall) -> Printf {
    let handle = |kind| call.handle_word(kind);
    let known = match call.function.action {
        Action::Launch => objects().kernels.get(&handle(Kind::Kernel)).map(|kernel| kernel.printf),
        Action::RunCommands => objects().command_buffers.get(&handle(Kind::CommandBuffer)).map(|buffer| buffer.printf),
        _ => None,
    };
    known.unwrap_or_default()
}

/// A launch that can print. It counts as unfinished until this is dropped.
pub struct PrintfLaunch {
    device: u64,
    is_copied: bool,
    is_tested: bool,
}

impl PrintfLaunch {
    /// Prepares for a command that the driver has not seen yet. `None` if it cannot print.
    pub fn begin(call: &AppCall, queue: &AppQueue) -> Option<Self> {
        let printf =
            (call.recording == Recording::Full).then(|| of_launch(call)).filter(|printf| *printf != Printf::Absent)?;
        // An unknown extension function may have launched a kernel that is still printing.
        let is_certain = printf == Printf::Present && !objects::has_unknown_calls();
        let is_copied = is_certain && driver_output::start_copying();
        let is_tested = is_copied && queue.is_on_cpu() && is_tested(queue.device);
        let mut output = lock(&OUTPUT);
        output.launches += 1;
        output.text = (is_copied && output.launches == 1).then(Vec::new);
        Some(Self { device: queue.device.word(), is_copied, is_tested })
    }

    /// Records what the launch printed, if that is certain, now that it has ended with this status.
    pub fn finish(self, call: &OwnedToken, event: &OwnedEvent, status: Status) {
        // An untested driver may print only once the host waits, which it must not do in a callback.
        if !self.is_copied || !status.is_success() || !self.is_tested && ThreadMode::current().in_callback {
            return;
        }
        if !self.is_tested {
            // This cannot block, since the event is complete.
            _ = event.wait();
        }
        if let Some(text) = self.take_text() {
            call.fact(Fact::Printed(Text(text)));
        }
    }

    fn take_text(&self) -> Option<Vec<u8>> {
        let mut output = lock(&OUTPUT);
        let text = output.text.take()?;
        if !text.is_empty() && !output.proven.contains(&self.device) {
            output.proven.push(self.device);
        }
        (self.is_tested || !output.came_late && output.proven.contains(&self.device)).then_some(text)
    }
}

impl Drop for PrintfLaunch {
    fn drop(&mut self) {
        let mut output = lock(&OUTPUT);
        output.launches -= 1;
        output.text = None;
    }
}

fn is_tested(device: AppHandle) -> bool {
    let name =
        device.parent(cl::CL_DEVICE_PLATFORM).map(|platform| platform.text(cl::CL_PLATFORM_NAME)).unwrap_or_default();
    let version = device.text(cl::CL_DRIVER_VERSION);
    TESTED_DRIVERS.iter().any(|(platform, library, versions)| {
        *platform.as_bytes() == *name
            && versions.iter().any(|start| version.starts_with(start.as_bytes()))
            && driver_output::is_copying(library)
    })
}
