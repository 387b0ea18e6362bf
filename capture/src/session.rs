//! Runs one capture, from starting the app to closing the trace.

use crate::environment;
use crate::lost_processes::LostProcesses;
use crate::options::{CaptureOptions, CaptureReport};
use crate::plan::CapturePlan;
use crate::platform::{self, AppProcesses, descendants, inherited};
use crate::progress::GrowthWatch;
use crate::recorder::{Recorder, WindowProgress};
use crate::trace_file::TraceFile;
use crate::update::{Notice, Update};
use crate::window::triggers;
use clreplay_channel::{Channel, ChannelSettings, Delivery, Received, Receiver, Server, now};
use clreplay_format::{Contents, Ending, Origin, Text};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// The longest that a record stays out of the file.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
/// How often the recorder looks for processes that have ended.
const POLL_EVERY: Duration = Duration::from_millis(20);
/// How long processes that outlive the command may go without a call before the capture ends without them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// Why there is no whole trace.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The output could not be opened. The app was not run.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, io::Error),
    /// Shared memory or the shim could not be set up. The app was not run.
    #[error("cannot set up the memory that the app and the recorder share: {0}")]
    Setup(io::Error),
    /// The app could not be started.
    #[error("cannot run {}: {}", .0.display(), .1)]
    Start(PathBuf, io::Error),
    /// Writing failed, or stopped because the disk was nearly full. The app has run to its end, and the file holds the
    /// calls up to there.
    #[error("cannot write all of {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
}

/// Removes a folder, if it came to exist.
struct TempFolder(PathBuf);

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// Runs an app to its end and records it. It takes over this process's children and signals.
pub fn capture(options: &CaptureOptions, notify: impl Fn(Notice)) -> Result<CaptureReport, Error> {
    run(options, &CapturePlan::default(), |update| update.if_notice(&notify), |_| ())
}

/// The same in a process that only stands in for the app: of the descriptors that both have, it keeps standard error.
pub fn capture_as_wrapper(options: &CaptureOptions, notify: impl Fn(Notice)) -> Result<CaptureReport, Error> {
    capture_part(options, &CapturePlan::default(), |update| update.if_notice(&notify))
}

/// As [`capture_as_wrapper`], for the part of the run that `plan` selects.
pub fn capture_part(
    options: &CaptureOptions,
    plan: &CapturePlan,
    notify: impl Fn(Update),
) -> Result<CaptureReport, Error> {
    run(options, plan, notify, inherited::release_descriptors)
}

/// `started` is called with the trace's path once the app runs.
fn run(
    options: &CaptureOptions,
    plan: &CapturePlan,
    notify: impl Fn(Update),
    started: fn(&Path),
) -> Result<CaptureReport, Error> {
    let app = PathBuf::from(&options.command[0]);
    let CaptureOptions { sync, keep_caches, .. } = *options;
    let settings = ChannelSettings { full: options.contents == Contents::Full, sync };
    let mut server = Server::new(settings).map_err(Error::Setup)?;
    let channel = server.channel;
    channel.selection().set_sampled(plan.is_sampled);
    channel.selection().set_takes_device_times(plan.takes_device_times);
    let scratch = std::env::temp_dir().join(format!("clreplay-caches-{:032x}", fastrand::u128(..)));
    let scratch = TempFolder(std::path::absolute(scratch).map_err(Error::Setup)?);
    let empty_folder = (!keep_caches).then(|| scratch.0.as_os_str().as_encoded_bytes().to_vec());
    let mut processes = AppProcesses::prepare(&mut server, empty_folder).map_err(Error::Setup)?;
    let (requests, lost) = (server.start(descendants::admits).map_err(Error::Setup)?, LostProcesses::new(&processes));

    let output = TraceFile::open(&options.destination, &app).map_err(|(path, error)| Error::Output(path, error))?;
    let (path, origin, began) = (output.path.clone(), origin(options), now());
    triggers::arm(&channel.selection().window, plan).map_err(Error::Setup)?;
    let (command, foreseen) = match processes.start(options) {
        Ok(started) => started,
        Err(error) => {
            output.discard();
            return Err(Error::Start(app, error));
        }
    };
    started(&path);

    let receiver = Receiver::new(channel);
    let growth = (options.contents == Contents::Full && plan.last.is_none()).then(GrowthWatch::new);
    let mut session = CaptureSession { channel, receiver, processes, lost, growth, command, ending: None };
    let recorded = output.take().and_then(|file| {
        let mut recorder = Recorder::new((file, &path), channel, requests, origin, began, options, plan)?;
        foreseen.into_iter().try_for_each(|request| session.lost.take(command, request, &mut recorder))?;
        session.record(&mut recorder, plan.start.is_some(), &notify)?;
        Ok(recorder)
    });
    channel.close();
    session.receiver.release_senders();
    recorded.as_ref().inspect_err(|error| notify(Update::Notice(Notice::WriteFailed(error)))).ok();
    let finished = recorded.and_then(|mut recorder| {
        let (lack_of_disk, window) = (recorder.lack_of_disk(), recorder.window_progress());
        // A trace whose window has ended can be used while the app runs on.
        let report = recorder.finish(path.clone(), (!window.has_ended).then(|| session.wait()))?;
        if window.has_ended && window.first_launch.is_some() {
            notify(Update::Stopped(window.failure));
        }
        lack_of_disk.map_or(Ok(report), Err)
    });
    let ending = session.wait();
    finished.map(|report| report(ending)).map_err(|error| Error::Write(path, error))
}

fn origin(options: &CaptureOptions) -> Origin {
    Origin {
        tool: env!("CARGO_PKG_VERSION").into(),
        contents: options.contents,
        command: options.command.iter().map(|word| Text::from(word.as_encoded_bytes())).collect(),
        system: platform::system(),
        started: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
        environment: environment::opencl_variables(),
        derivation: Vec::new(),
    }
}

struct CaptureSession {
    channel: Channel,
    receiver: Receiver,
    processes: AppProcesses,
    lost: LostProcesses,
    /// Where another option would give a smaller trace.
    growth: Option<GrowthWatch>,
    /// The process that was started.
    command: u32,
    ending: Option<Ending>,
}

impl CaptureSession {
    /// Looks after children and signals. Gives the children that ended, whether any are left, and whether a signal came.
    fn poll(&mut self) -> (Vec<(u32, Ending)>, bool, bool) {
        let signalled = self.processes.forward_signals(Some(self.command).filter(|_| self.ending.is_none()));
        let mut reaped = Vec::new();
        let any_left = self.processes.reap(|pid, ending| reaped.push((pid, ending)));
        self.ending = self.ending.or(reaped.iter().find(|child| child.0 == self.command).map(|child| child.1));
        (reaped, any_left, signalled)
    }

    fn drain(&mut self, recorder: &mut Recorder) -> io::Result<bool> {
        let latest = recorder.latest_call();
        let any = self.receiver.deliver(|ring, delivery| match delivery {
            Delivery::Common(Received::Message(message)) => recorder.take(ring, message),
            Delivery::Common(Received::Blocks(blocks)) => recorder.take_blocks(blocks),
            Delivery::Common(Received::SetArgs(run)) => recorder.take_set_args(ring, run),
            Delivery::CommandTime(time) => recorder.take_command_time(ring, time),
            _ => Ok(()),
        })?;
        recorder.take_requests().into_iter().try_for_each(|(pid, request)| self.lost.take(pid, request, recorder))?;
        if self.channel.has_lost() {
            recorder.lose_since(latest, "some OpenCL calls are not in the trace: the app has too many threads or too little address space, or clreplay failed")?;
        }
        Ok(any)
    }

    /// Records until there is nothing more to record, or no room for it.
    fn record(&mut self, recorder: &mut Recorder, mut awaits_start: bool, notify: &impl Fn(Update)) -> io::Result<()> {
        let [mut flushed, mut polled, mut active] = [Instant::now(); 3];
        let (mut interrupted, mut has_notified) = (false, false);
        loop {
            let was_running = self.ending.is_none();
            let (reaped, any_left, signalled) = self.poll();
            interrupted |= signalled;
            let mut ended = Vec::new();
            if !reaped.is_empty() || !any_left || polled.elapsed() >= POLL_EVERY {
                (ended, polled) = (recorder.ended_processes(&reaped), Instant::now());
            }
            // All that those processes sent comes before their ends.
            let busy = self.drain(recorder)?;
            for (process, ending) in ended {
                recorder.end_process(process, ending)?;
                self.receiver.forget(process);
            }
            if recorder.is_full() {
                notify(Update::Notice(recorder.lack_of_disk().as_ref().map_or(Notice::Full, Notice::WriteFailed)));
                return Ok(());
            }
            let WindowProgress { first_launch, has_ended, .. } = recorder.window_progress();
            if let Some(first_launch) = first_launch.filter(|_| std::mem::take(&mut awaits_start)) {
                notify(Update::Started(first_launch));
            }
            if has_ended {
                return Ok(());
            }
            let calling = busy || recorder.has_open_calls();
            if was_running || calling && !interrupted {
                active = Instant::now();
            }
            if self.ending.is_some() {
                if !any_left || active.elapsed() >= if interrupted { IDLE_TIMEOUT / 6 } else { IDLE_TIMEOUT } {
                    return self.conclude(recorder, any_left);
                }
                if calling && !was_running && !interrupted && !std::mem::replace(&mut has_notified, true) {
                    notify(Update::Notice(Notice::Outlived));
                }
            }
            let until_search = self.lost.search(recorder)?;
            if flushed.elapsed() >= FLUSH_EVERY {
                recorder.flush()?;
                recorder.watch_disk()?;
                self.report_progress(recorder, notify);
                flushed = Instant::now();
            }
            self.receiver.sleep(POLL_EVERY.min(until_search));
        }
    }

    fn report_progress(&mut self, recorder: &Recorder, notify: &impl Fn(Update)) {
        let progress = recorder.progress();
        notify(Update::Progress(progress));
        if let Some(growth) = self.growth.as_mut().and_then(|watch| watch.observe(progress)) {
            notify(Update::FastGrowth(growth));
        }
    }

    fn conclude(&mut self, recorder: &mut Recorder, any_left: bool) -> io::Result<()> {
        self.channel.close();
        self.drain(recorder)?;
        self.lost.conclude(recorder)?;
        if any_left { recorder.note_running_processes() } else { Ok(()) }
    }

    /// Waits for the command to end.
    fn wait(&mut self) -> Ending {
        loop {
            self.poll();
            match self.ending {
                Some(ending) => return ending,
                None => self.receiver.sleep(POLL_EVERY),
            }
        }
    }
}
