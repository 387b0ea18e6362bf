//! The main function of a worker process: it loads the driver, and does the job that its parent sends.

use crate::driver::Driver;
use crate::heartbeat::Heartbeat;
use crate::job::{Event, OtherRun, RerunTarget};
use crate::pass::{Pass, timed};
use crate::platform::{self, Channel};
use crate::player::{Player, Timer};
use crate::protocol::{self, WorkerConfig, WorkerMessage};
use crate::sink::Sink;
use crate::suppress::Suppressions;
use crate::timing::{Report, Timing};
use crate::{Job, load, modes, noise_worker::NoiseWorker};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::{CallIndex, Damage, Trace};
use opencl_sys as cl;
use std::cell::RefCell;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader};
use std::process::Command;
use std::rc::Rc;
use std::sync::{Mutex, OnceLock, PoisonError};

/// It is static because context callbacks use it, from the driver's threads.
static CHANNEL: OnceLock<Mutex<BufReader<Channel>>> = OnceLock::new();

/// Uses the channel to the parent. With its parent gone, a worker has no purpose, and exits.
fn with_parent<T>(exchange: impl FnOnce(&mut BufReader<Channel>) -> io::Result<T>) -> T {
    let channel = CHANNEL.get().expect("only a worker has a parent");
    exchange(&mut channel.lock().unwrap_or_else(PoisonError::into_inner)).unwrap_or_else(|_| platform::exit_now())
}

fn send(message: &WorkerMessage) {
    with_parent(|channel| protocol::send(channel.get_ref(), message));
}

fn request(message: &WorkerMessage) -> Result<Rerun, Unmeasured> {
    with_parent(|channel| protocol::send(channel.get_ref(), message).and_then(|()| protocol::receive_answer(channel)))
}

fn exit(message: &WorkerMessage) -> ! {
    send(message);
    platform::exit_now()
}

struct ParentSink;

impl Sink for ParentSink {
    fn send(&self, event: Event) {
        with_parent(|channel| protocol::send_event(channel.get_ref(), event));
    }

    fn read_back(&self, call: CallIndex, run: OtherRun) -> Option<Vec<u8>> {
        request(&WorkerMessage::ReadBack(call, run)).ok()?.arrays.pop()
    }

    fn rerun(&self, target: RerunTarget, variation: Variation) -> Result<Rerun, Unmeasured> {
        request(&WorkerMessage::Rerun(target, variation))
    }
}

/// Turns this process into a worker, given the numbers on its command line. It returns only if they are wrong.
///
/// [`Runner`](crate::Runner) starts the running executable with the argument `worker`, which must lead here before any
/// thread is started.
pub fn serve(files: &[i32]) -> Result<std::convert::Infallible, crate::Error> {
    platform::prepare_worker();
    let mut files =
        files.iter().map(|number| platform::inherited(*number)).collect::<io::Result<Vec<_>>>()?.into_iter();
    let (Some(channel), Some(page), trace) = (Channel::of_worker(&mut files), files.next(), files.next()) else {
        return Err(crate::Error::Worker("only clreplay starts workers".into()));
    };
    _ = CHANNEL.set(Mutex::new(BufReader::new(channel)));
    let heartbeat = Heartbeat::on(&page)?;
    drop(page);
    // A fault of ours must never pass for a crash of the driver's.
    std::panic::set_hook(Box::new(|panic| exit(&WorkerMessage::Failed(format!("this is a bug in clreplay: {panic}")))));
    let failed = |error: Box<dyn Error>| WorkerMessage::Failed(error.to_string());
    exit(&work(heartbeat, trace).map_or_else(failed, |()| WorkerMessage::Done))
}

fn work(heartbeat: Heartbeat, trace: Option<File>) -> Result<(), Box<dyn Error>> {
    let config: WorkerConfig = with_parent(protocol::receive);
    if config.settings.sandbox {
        let [readable, writable] =
            [&config.readable, &config.writable].map(|paths| Vec::from_iter(paths.iter().map(|it| platform::path(it))));
        let home = config.home.as_deref().map(platform::path);
        platform::confine(&readable, &writable, home, config.on_terminal)
            .map_err(|error| format!("cannot confine the worker ({error}); --no-sandbox runs it unconfined"))?;
    }
    if let Some((program, slot)) = &config.program {
        return Err(platform::replace_process(Command::new(platform::path(program)).arg(slot.to_string())).into());
    }
    let layers: Vec<_> = config.layers.iter().map(|layer| platform::path(layer)).collect();
    let library = config.driver.as_deref().map(platform::path);
    let mut driver = Driver::load(library, &layers, heartbeat)?;
    let devices = driver.devices();
    let Some(((slot, job), trace)) = config.job.zip(trace) else {
        send(&match devices.is_empty() {
            true => WorkerMessage::NoDevices(driver.why_no_devices(library)),
            false => WorkerMessage::Devices(devices.into_iter().map(|device| driver.choose(device)).collect()),
        });
        return Ok(());
    };
    let device = driver.choose(*devices.get(slot).ok_or("the driver no longer lists the device")?);
    let is_cpu = device.info.number(cl::CL_DEVICE_TYPE).is_some_and(|kind| kind & cl::CL_DEVICE_TYPE_CPU != 0);
    let mut trace = Trace::from_file(trace)?;
    trace.verify();
    let mut player =
        Player::new(driver, device, &trace, &config.settings, |text| ParentSink.send(Event::Said(text.into())));
    player.keeps_own_rounding = config.keeps_own_rounding;
    if let Some(timing) = config.timing {
        return Ok(time(player, &job, timing, is_cpu)?);
    }
    if let Some(verified) = &config.reruns_for {
        let mut worker = NoiseWorker::new(player, verified);
        loop {
            send(&WorkerMessage::RerunEnded(worker.rerun(with_parent(protocol::receive), &ParentSink)));
        }
    }
    (player.by_maps, player.skips_launches) = (job.by_maps, config.skips_launches);
    let mut pass = Pass::new(&mut player, &ParentSink, &job, config.suppressions);
    pass.reports_from.take_if(|_| config.skips_launches);
    pass.collects_printed = !config.on_terminal;
    Ok(modes::run(pass, 0)?)
}

fn time(mut player: Player, job: &Job, mut timing: Timing, is_cpu: bool) -> Result<(), Damage> {
    let report = |report| send(&WorkerMessage::Timed(report));
    timing.waits |= is_cpu || timing.by_host_clock;
    let timer = Rc::new(RefCell::new(Timer::new(timing, report)));
    player.timer = Some(timer.clone());
    // No suppression applies, since a launch whose failure was ignored would look fast.
    timed::run(Pass::new(&mut player, &ParentSink, job, Suppressions::default()), &timer)?;
    if timing.measures_load && is_cpu {
        report(Report::FreeShare(load::free_share()));
    }
    Ok(())
}
