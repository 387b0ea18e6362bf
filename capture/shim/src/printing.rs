//! Decides which launch a driver's output belongs to.
//!
//! A driver does not say which launch printed what. So a launch gets the output only if, from its entry until its end,
//! it was the only unfinished one that can print. In any doubt it gets no fact, which a reader takes as "not recorded".

use crate::call::Call;
use crate::driver::{Driver, Event, word};
use crate::link::{self, Mode, Name};
use crate::linux;
use crate::objects::{Queue, state};
use clreplay_channel::Printf;
use clreplay_format::functions::{clGetDeviceInfo, clGetPlatformInfo, clWaitForEvents};
use clreplay_format::{Action, Fact, Kind, Role, Status, Text};
use opencl_sys as cl;
use std::sync::{Mutex, MutexGuard};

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

/// What drivers have printed in this process.
pub struct Output {
    /// The number of unfinished launches that can print.
    launches: usize,
    /// The output of the only one of them. `None` once it is in doubt.
    text: Option<Vec<u8>>,
    /// Whether a driver has printed while there was none, so that it may print later than it should.
    came_late: bool,
    /// The devices whose output has been seen.
    proven: Vec<u64>,
}

/// The lock is never held across a call to the driver.
pub fn output() -> MutexGuard<'static, Output> {
    static OUTPUT: Mutex<Output> = Mutex::new(Output { launches: 0, text: None, came_late: false, proven: Vec::new() });
    link::lock(&OUTPUT)
}

/// Takes what a driver wrote to standard output. `None` if it wrote something that could not be copied.
pub fn note_output(bytes: Option<&[u8]>) {
    let mut output = output();
    output.came_late |= output.launches == 0;
    match (&mut output.text, bytes) {
        (Some(text), Some(bytes)) if text.len() + bytes.len() < Fact::PRINTED_LIMIT => text.extend(bytes),
        (text, _) => *text = None,
    }
}

/// Whether a program can print. The recorder knows its source, and is asked once for each build.
pub fn of_program(program: u64) -> Printf {
    let known = state().programs.get(&program).copied();
    known.unwrap_or_else(|| {
        let answer = link::with_sender(|sender| sender.ask_printf(program)).unwrap_or_default();
        state().programs.insert(program, answer);
        answer
    })
}

/// Whether the kernel or command buffer that a call launches can print.
pub fn of_launch(call: &Call) -> Printf {
    let handle = |kind| call.by_role(Role::Handle(kind));
    let known = match call.function.action {
        Action::Launch => state().kernels.get(&handle(Kind::Kernel)).map(|kernel| kernel.printf),
        Action::RunCommands => state().command_buffers.get(&handle(Kind::CommandBuffer)).map(|buffer| buffer.printf),
        _ => None,
    };
    known.unwrap_or_default()
}

/// A launch that can print. It counts as unfinished until this is dropped.
pub struct Printing {
    device: u64,
    is_copied: bool,
    is_tested: bool,
}

impl Printing {
    /// Prepares for a command that the driver has not seen yet. `None` if it cannot print.
    pub fn begin(call: &Call, queue: &Queue) -> Option<Self> {
        let printf = Some(of_launch(call)).filter(|printf| *printf != Printf::Absent)?;
        // An unknown extension function may have launched a kernel that is still printing.
        let is_certain = printf == Printf::Present && !state().distrusted;
        let is_copied = is_certain && linux::copy_driver_output();
        let is_tested = is_copied && is_tested(call.driver, queue);
        let mut output = output();
        output.launches += 1;
        output.text = (is_copied && output.launches == 1).then(Vec::new);
        Some(Self { device: queue.device, is_copied, is_tested })
    }

    /// Records what the launch printed, if that is certain, now that it has ended with this status.
    pub fn finish(self, call: &Name, event: &Event, status: Status) {
        // An untested driver may print only once the host waits, which it must not do in a callback.
        if !self.is_copied || !status.is_success() || !self.is_tested && Mode::current().in_callback {
            return;
        }
        if !self.is_tested {
            // SAFETY: the list of one event outlives the call, which cannot block since the event is complete.
            unsafe { Driver::inject(event.driver.entry(&clWaitForEvents), &[&[1, word(&raw const event.handle)]]) };
        }
        if let Some(text) = self.take_text() {
            call.fact(Fact::Printed(Text(text)));
        }
    }

    fn take_text(&self) -> Option<Vec<u8>> {
        let mut output = output();
        let text = output.text.take()?;
        if !text.is_empty() && !output.proven.contains(&self.device) {
            output.proven.push(self.device);
        }
        (self.is_tested || !output.came_late && output.proven.contains(&self.device)).then_some(text)
    }
}

impl Drop for Printing {
    fn drop(&mut self) {
        let mut output = output();
        output.launches -= 1;
        output.text = None;
    }
}

fn is_tested(driver: &Driver, queue: &Queue) -> bool {
    let platform = driver.number(&clGetDeviceInfo, &[queue.device], cl::CL_DEVICE_PLATFORM);
    let name = platform.and_then(|platform| driver.info(&clGetPlatformInfo, &[platform], cl::CL_PLATFORM_NAME));
    let name = Text::until_zero(&name.unwrap_or_default());
    let version = driver.info(&clGetDeviceInfo, &[queue.device], cl::CL_DRIVER_VERSION).unwrap_or_default();
    let is_this = |(platform, library, versions): &(&str, &str, &[&str])| {
        *platform.as_bytes() == *name
            && versions.iter().any(|start| version.starts_with(start.as_bytes()))
            && linux::copies_output_of(library)
    };
    queue.device_type & cl::CL_DEVICE_TYPE_CPU != 0 && TESTED_DRIVERS.iter().any(is_this)
}
