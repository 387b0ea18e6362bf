//! Works on several devices at once, but on those that share hardware one after another.

use clreplay_replay::{Runner, Target};
use opencl_sys as cl;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// As much stack as the main thread has, since sources are parsed by recursion.
const STACK_SIZE: usize = 8 << 20;

/// The hardware of one machine on which a device runs its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Hardware {
    Cpu,
    /// A vendor's id, with the GPU's place among that vendor's. Two drivers are taken to list them in one order.
    Gpu(u64, usize),
}

fn hardware(target: &Target, all: &[&Target]) -> Hardware {
    let vendor = |it: &Target| it.device.info.number(cl::CL_DEVICE_VENDOR_ID).unwrap_or_default();
    let driver = |it: &Target| (it.device.platform_name(), it.device.driver(), it.driver_path().map(Path::to_owned));
    let is_earlier = |it: &&&Target| {
        it.host() == target.host()
            && it.index < target.index
            && it.is_gpu()
            && vendor(it) == vendor(target)
            && driver(it) == driver(target)
    };
    match target.is_gpu() && !target.is_oclgrind() {
        true => Hardware::Gpu(vendor(target), all.iter().filter(is_earlier).count()),
        false => Hardware::Cpu,
    }
}

/// What `work` gives for the position of each runner.
pub(super) fn each<T: Send>(runners: &[&Runner], work: impl Fn(usize) -> T + Sync) -> io::Result<Vec<T>> {
    let targets = Vec::from_iter(runners.iter().map(|runner| &runner.target));
    let mut queues = BTreeMap::<_, Vec<usize>>::new();
    for (at, target) in targets.iter().enumerate() {
        queues.entry((target.host().map(|host| host.name()), hardware(target, &targets))).or_default().push(at);
    }
    let work = &work;
    std::thread::scope(|scope| {
        let start = |queue: Vec<usize>| {
            let run = move || Vec::from_iter(queue.into_iter().map(|at| (at, work(at))));
            std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, run)
        };
        let threads = queues.into_values().map(start).collect::<io::Result<Vec<_>>>()?;
        let done =
            threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(BTreeMap::from_iter(done).into_values().collect())
    })
}
