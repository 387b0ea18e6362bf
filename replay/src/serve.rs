//! The worker's side: takes an order from its parent, and carries it out.

use crate::driver::Driver;
use crate::heartbeat::Heartbeat;
use crate::job::{Message, Order};
use crate::platform::{self, Channel};
use crate::player::Player;
use crate::rerun::{Reply, Request, RerunTarget};
use crate::verifier::Pass;
use crate::{Event, wire};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::{CallIndex, Trace};
use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// The way to the parent. Context callbacks use it from the driver's threads.
static PARENT: OnceLock<Mutex<BufReader<Channel>>> = OnceLock::new();

fn parent() -> MutexGuard<'static, BufReader<Channel>> {
    PARENT.get().expect("only a worker has a parent").lock().unwrap_or_else(PoisonError::into_inner)
}

/// With its parent gone, a worker has no purpose.
fn or_leave<T>(result: std::io::Result<T>) -> T {
    result.unwrap_or_else(|_| platform::leave())
}

pub(crate) fn tell(event: Event) {
    or_leave(wire::send_event(parent().get_ref(), event));
}

/// What `call` reads back in another run of this job, whose fresh memory holds `fill`.
pub(crate) fn second_opinion(call: CallIndex, fill: u8) -> Vec<u8> {
    ask(&Message::SecondOpinion(call, fill))
}

/// What `call` reads back in another run of this job, whose programs are built with `-cl-opt-disable`.
pub(crate) fn unoptimised_opinion(call: CallIndex) -> Vec<u8> {
    ask(&Message::Unoptimised(call))
}

/// What a command gives in a rerun with noise, which another worker makes.
pub(crate) fn rerun(results: RerunTarget, variation: Variation) -> Result<Rerun, Unmeasured> {
    let mut parent = parent();
    or_leave(wire::send(parent.get_ref(), &Message::Rerun(results, variation), &[]));
    or_leave(wire::receive_rerun(&mut *parent))
}

fn next_request(reply: Option<Reply>) -> Request {
    let mut parent = parent();
    reply.into_iter().for_each(|reply| or_leave(wire::send(parent.get_ref(), &Message::Reran(reply), &[])));
    or_leave(wire::receive(&mut *parent))
}

fn ask(question: &Message) -> Vec<u8> {
    let mut parent = parent();
    or_leave(wire::send(parent.get_ref(), question, &[]));
    let len = or_leave(wire::receive(&mut *parent));
    or_leave(wire::receive_bytes(&mut *parent, len))
}

fn close(message: &Message) -> ! {
    _ = wire::send(parent().get_ref(), message, &[]);
    platform::leave()
}

/// Turns this process into a worker, given the numbers on its command line. It returns only if they are wrong.
///
/// [`Runner`](crate::Runner) starts the running executable with the argument `worker`, which must lead here before any
/// thread is started.
pub fn serve(files: &[i32]) -> Result<std::convert::Infallible, crate::Error> {
    let [channel, page, trace @ ..] = files else {
        return Err(crate::Error::Worker("only clreplay starts workers".into()));
    };
    _ = PARENT.set(Mutex::new(BufReader::new(platform::inherited(*channel)?)));
    let heartbeat = Heartbeat::on(&platform::inherited(*page)?)?;
    let trace = trace.first().map(|trace| platform::inherited(*trace)).transpose()?;
    // A fault of ours must never pass for a crash of the driver's.
    std::panic::set_hook(Box::new(|panic| close(&Message::Failed(format!("this is a bug in clreplay: {panic}")))));
    close(&work(heartbeat, trace).map_or_else(|error| Message::Failed(error.to_string()), |()| Message::Done))
}

fn work(heartbeat: Heartbeat, trace: Option<File>) -> Result<(), Box<dyn Error>> {
    let order: Order = wire::receive(&mut *parent())?;
    if order.settings.sandbox {
        let readable: Vec<_> = order.readable.iter().map(|path| platform::path(path)).collect();
        let home = order.home.as_deref().map(platform::path);
        platform::confine(&readable, platform::path(&order.scratch), home, order.on_terminal)
            .map_err(|error| format!("cannot confine the worker ({error}); --no-sandbox runs it unconfined"))?;
    }
    let layers: Vec<_> = order.layers.iter().map(|layer| platform::path(layer)).collect();
    let mut driver = Driver::load(&layers, heartbeat)?;
    let devices = driver.devices();
    let Some(((slot, job), trace)) = order.job.zip(trace) else {
        let devices = devices.into_iter().map(|device| driver.choose(device)).collect();
        return Ok(wire::send(parent().get_ref(), &Message::Devices(devices), &[])?);
    };
    let device = driver.choose(*devices.get(slot).ok_or("the device is gone")?);
    let mut trace = Trace::from_file(trace)?;
    trace.verify();
    let player = Player::new(driver, device, &trace, &order.settings, |message| tell(Event::Said(message.into())));
    if let Some(judged) = &order.reruns_for {
        crate::rerun::serve(player, judged, next_request);
    }
    Ok(Pass::new(player, &job, order.suppressions, !order.on_terminal).run()?)
}
