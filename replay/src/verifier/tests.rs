//! Runs each mode on a small trace, with a simulated device in place of a driver.

use crate::executor::Executor;
use crate::heartbeat::Heartbeat;
use crate::job::OtherRun;
use crate::pass::Pass;
use crate::player::{PlayError, PlayOutcome, PreparedCall};
use crate::sink::Sink;
use crate::suppress::Suppressions;
use crate::{Event, Finding, Job, Mode, RerunTarget, SeenIn, Settings, Verdict, modes};
use clreplay_compare::{Rerun, Unmeasured, Variation};
use clreplay_format::functions as f;
use clreplay_format::{Access, Blob, Call, CallIndex, Contents, End, Fact, Function, Key, Moment, ObjectId, Origin};
use clreplay_format::{Outcome, ProcessId, Ranges, Record, Snapshot, State, Status, Time, Trace, Value, Writer};
use clreplay_model::KernelCache;
use clreplay_model::reasons::Adaptation;
use opencl_sys as cl;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

const SOURCE: &str = "kernel void twice(global const uchar *in, global uchar *out) { out[0] = 2 * in[0]; }";
const IN: ObjectId = ObjectId(5);
const OUT: ObjectId = ObjectId(6);
/// A buffer that is no argument of the kernel.
const OTHER: ObjectId = ObjectId(7);
const WRITE: CallIndex = CallIndex(8);
const SET_ARG: CallIndex = CallIndex(11);
const LAUNCH: CallIndex = CallIndex(12);
const READ: CallIndex = CallIndex(13);
const INPUT: [u8; 4] = [1, 2, 3, 4];
const OUTPUT: [u8; 4] = [2, 4, 6, 8];

/// An app that writes two buffers, doubles one into a third, and reads that back. `SET_ARG` returns `status`.
fn trace(contents: Contents, status: i32) -> Trace {
    let file = tempfile::tempfile().unwrap();
    let mut writer = Writer::new(file.try_clone().unwrap()).unwrap();
    writer.record(&Record::Origin(Origin { contents, ..Origin::default() })).unwrap();
    let [source, input, output, zeros] =
        [SOURCE.as_bytes(), &INPUT, &OUTPUT, &[0; 4]].map(|bytes| writer.blob(bytes).unwrap());
    let mut calls = 0;
    let mut add = |function: &'static Function, args: &[(Key, Value)], created: u64, facts: Vec<Fact>| {
        let (index, before) = (CallIndex(calls), CallIndex(calls + 1));
        let result = if created == 0 { Value::Null } else { Value::Object(ObjectId(created)) };
        let outcome = Outcome { status: Status(if index == SET_ARG { status } else { 0 }), result, before, time: None };
        let facts = facts.into_iter().map(|fact| (before, fact)).collect();
        let kernel = (index == LAUNCH).then(|| "twice".into());
        let call = Call { index, outcome: Some(outcome), facts, kernel, ..Call::synthetic(function, args.to_vec()) };
        calls = writer.call(&call).unwrap().0 + 1;
    };
    let (object, number) = (|key, id| (key, Value::Object(ObjectId(id))), |key, value| (key, Value::Number(value)));
    let (context, queue, kernel) = (object(Key::context, 1), object(Key::command_queue, 2), object(Key::kernel, 4));
    add(&f::clCreateContext, &[], 1, vec![]);
    add(&f::clCreateCommandQueue, std::slice::from_ref(&context), 2, vec![]);
    add(&f::clCreateProgramWithSource, &[context.clone(), (Key::strings, Value::Blobs(vec![Some(source)]))], 3, vec![]);
    add(&f::clBuildProgram, &[object(Key::program, 3)], 0, vec![]);
    add(&f::clCreateKernel, &[object(Key::program, 3), (Key::kernel_name, Value::Bytes("twice".into()))], 4, vec![]);
    for id in [IN, OUT, OTHER] {
        add(&f::clCreateBuffer, &[context.clone(), number(Key::size, 4)], id.0, vec![]);
    }
    let transfer =
        |id: ObjectId| [queue.clone(), object(Key::buffer, id.0), number(Key::size, 4), (Key::ptr, Value::Present)];
    for id in [IN, OTHER] {
        add(&f::clEnqueueWriteBuffer, &transfer(id), 0, vec![Fact::Upload(input.clone())]);
    }
    for (index, id) in [(1, OUT), (0, IN)] {
        let args =
            [kernel.clone(), number(Key::arg_index, index), number(Key::arg_size, 8), object(Key::arg_value, id.0)];
        add(&f::clSetKernelArg, &args, 0, vec![]);
    }
    let snapshots = [(IN, Moment::Before, &input), (OUT, Moment::Before, &zeros), (OUT, Moment::After, &output)]
        .map(|(object, moment, data)| Fact::Snapshot(Snapshot { object, offset: 0, moment, data: data.clone() }));
    let facts = snapshots.into_iter().filter(|_| contents == Contents::Full);
    let completed = Fact::Completed(Status::SUCCESS, Time(0));
    add(&f::clEnqueueTask, &[queue.clone(), kernel], 0, facts.chain([completed]).collect());
    add(&f::clEnqueueReadBuffer, &transfer(OUT), 0, vec![Fact::Download(output)]);
    writer.finish(End { ending: None, complete: true, time: Time(0) }).unwrap();
    Trace::from_file(file).unwrap()
}

/// What the simulated device does wrong in one call.
#[derive(Clone, Copy)]
enum Fault {
    None,
    /// It changes the second byte of a buffer.
    Corrupts(CallIndex, ObjectId),
    Fails(CallIndex, i32),
}

struct SimulatedDevice<'t> {
    inputs: (&'t Trace, &'t Settings, &'t Heartbeat),
    state: State,
    kernels: KernelCache<'t>,
    memory: HashMap<ObjectId, Vec<u8>>,
    last_read: Option<Access>,
    fault: Fault,
}

impl<'t> Executor<'t> for SimulatedDevice<'t> {
    fn play(&mut self, call: &Call, _: bool) -> Result<PlayOutcome, PlayError> {
        let access = self.state.accesses(call).first().copied();
        self.last_read = access.filter(|_| call.download().is_some());
        if let Some((upload, access)) = call.upload().zip(access) {
            self.memory.insert(access.owner, self.inputs.0.read(upload)?);
        } else if call.is_launch() {
            self.memory.insert(OUT, self.memory[&IN].iter().map(|byte| byte.wrapping_mul(2)).collect());
        }
        self.memory.extend(call.result().map(|id| (id, vec![0; 4])));
        match self.fault {
            Fault::Corrupts(at, id) if at == call.index => self.memory.get_mut(&id).unwrap()[1] = 99,
            Fault::Fails(at, status) if at == call.index => return Err(Status(status).into()),
            _ => {}
        }
        Ok(PlayOutcome::Accepted)
    }
    fn take_prepared(&mut self, _: &Call) -> Option<PreparedCall> {
        None
    }
    fn repeat(&mut self, _: &mut PreparedCall, _: &[u8]) -> bool {
        false
    }
    fn bytes_read<'r>(&self, _: &'r PlayOutcome) -> Option<(Access, Cow<'r, [u8]>)> {
        self.last_read.map(|access| (access, self.memory[&access.owner].clone().into()))
    }
    fn read_raw(&mut self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<(), PlayError> {
        *bytes = self.memory[&owner][range.start as usize..range.end as usize].to_vec();
        Ok(())
    }
    fn write_raw(&mut self, owner: ObjectId, offset: u64, bytes: &[u8]) -> Result<(), PlayError> {
        self.memory.get_mut(&owner).unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
    fn restore(&mut self, owner: ObjectId, offset: u64, data: &Blob, parts: &Ranges) -> Result<(), PlayError> {
        let trace = self.inputs.0;
        parts.iter().try_for_each(|it| {
            self.write_raw(owner, it.start, &trace.read_part(data, it.start - offset..it.end - offset)?)
        })
    }
    fn memory_equals(&mut self, owner: ObjectId, offset: u64, data: &Blob) -> Result<bool, PlayError> {
        Ok(self.memory[&owner][offset as usize..].starts_with(&self.inputs.0.read(data)?))
    }
    fn read(&mut self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<(), PlayError> {
        self.read_raw(owner, range, bytes)
    }
    fn write(&mut self, owner: ObjectId, offset: u64, bytes: &mut [u8]) -> Result<(), PlayError> {
        self.write_raw(owner, offset, bytes)
    }
    fn fill(&mut self, owner: ObjectId, range: Range<u64>, byte: u8) -> Result<(), PlayError> {
        self.write_raw(owner, range.start, &vec![byte; range.count()])
    }
    fn fix_stale_pointers<'b>(&self, _: ObjectId, _: u64, _: &[u8], actual: &'b [u8]) -> Cow<'b, [u8]> {
        actual.into()
    }
    fn inputs(&self) -> (&'t Trace, &'t Settings, &'t Heartbeat) {
        self.inputs
    }
    fn is_context_lost(&self, _: &Call) -> bool {
        false
    }
    fn state(&self) -> &State {
        &self.state
    }
    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }
    fn kernels(&mut self) -> (&State, &mut KernelCache<'t>) {
        (&self.state, &mut self.kernels)
    }
    fn apply(&mut self, call: &Call) -> Vec<ObjectId> {
        self.state.apply(call)
    }
    fn end_process(&mut self, process: ProcessId) -> Vec<ObjectId> {
        self.state.end_process(process)
    }
    fn finish_all(&mut self) -> Result<(), Status> {
        Ok(())
    }
    fn exists(&self, id: ObjectId) -> bool {
        self.memory.contains_key(&id)
    }
    fn release_object(&mut self, _: ObjectId) {}
    fn prints(&self, _: ObjectId) -> bool {
        false
    }
    fn keeps_state(&self, _: &Call) -> bool {
        false
    }
    fn keeps_own_rounding(&self) -> bool {
        false
    }
    fn is_recorded_setup(&self) -> bool {
        false
    }
    fn runs_as_recorded(&self) -> bool {
        false
    }
    fn take_adaptations(&mut self) -> Vec<Adaptation> {
        Vec::new()
    }
    fn take_printed(&mut self, _: usize) -> Vec<u8> {
        Vec::new()
    }
    fn pointees(&self, _: &[u8]) -> Vec<ObjectId> {
        Vec::new()
    }

    fn needs_maps(&mut self, _: ObjectId, _: Range<u64>) -> Result<bool, PlayError> {
        Ok(false)
    }
    fn has_wrong_copies(&mut self) -> bool {
        false
    }
}

/// Keeps the events. Every other run reads back `other_runs`.
#[derive(Default)]
struct EventLog {
    events: RefCell<Vec<Event>>,
    other_runs: Option<Vec<u8>>,
}

impl Sink for EventLog {
    fn send(&self, event: Event) {
        self.events.borrow_mut().push(event);
    }
    fn read_back(&self, _: CallIndex, _: OtherRun) -> Option<Vec<u8>> {
        self.other_runs.clone()
    }
    fn rerun(&self, _: RerunTarget, _: Variation) -> Result<Rerun, Unmeasured> {
        Err(Unmeasured::NoNoise)
    }
}

/// The events of a pass, and how many commands it verified.
fn run_with(trace: &Trace, job: &Job, fault: Fault, suppressions: &str, sink: EventLog) -> (Vec<Event>, u64) {
    let (settings, heartbeat) = (Settings::default(), Heartbeat::on(&tempfile::tempfile().unwrap()).unwrap());
    let (inputs, kernels) = ((trace, &settings, &heartbeat), KernelCache::recorded(trace));
    let mut device =
        SimulatedDevice { inputs, state: State::default(), kernels, memory: HashMap::new(), last_read: None, fault };
    modes::run(Pass::new(&mut device, &sink, job, Suppressions::parse(suppressions.as_bytes()).unwrap()), 0).unwrap();
    (sink.events.into_inner(), heartbeat.counts().judged)
}

fn run(trace: &Trace, mode: Mode, fault: Fault) -> Vec<Event> {
    run_with(trace, &Job::new(mode), fault, "", EventLog::default()).0
}

fn findings(events: &[Event]) -> Vec<&Finding> {
    events
        .iter()
        .filter_map(|event| if let Event::Finding(finding) = event { Some(&**finding) } else { None })
        .collect()
}

fn only_finding(events: &[Event]) -> &Finding {
    let [finding] = findings(events)[..] else { panic!("{events:?}") };
    finding
}

#[test]
fn the_recorded_bytes_give_no_finding() {
    use {Contents::*, Mode::*};
    for (contents, mode, commands) in [(Full, Judge, 2), (Full, Free, 1), (Host, Judge, 1), (Host, Free, 1)] {
        let (events, verified) = run_with(&trace(contents, 0), &Job::new(mode), Fault::None, "", EventLog::default());
        assert!(matches!(events[..], [Event::ComparedMemory]), "{events:?}");
        assert_eq!(verified, commands);
    }
}

#[test]
fn a_wrong_output_is_found_at_its_launch_and_reaches_no_later_call() {
    let job = Job { all: true, ..Job::new(Mode::Judge) };
    let (events, _) = run_with(&trace(Contents::Full, 0), &job, Fault::Corrupts(LAUNCH, OUT), "", EventLog::default());
    let finding = only_finding(&events);
    assert_eq!((finding.verdict, finding.call, finding.launch), (Verdict::Differs, LAUNCH, Some(1)));
    assert_eq!((finding.kernel.as_deref(), finding.varies), (Some("twice"), Some(false)));
    let [difference] = &finding.differences[..] else { panic!("{finding:?}") };
    assert_eq!((difference.arg, difference.name.as_deref()), (Some(1), Some("out")));
    assert_eq!((difference.count, difference.first_index), (1, 1));
}

#[test]
fn without_isolation_a_wrong_output_is_found_at_the_read() {
    for (contents, mode) in [(Contents::Full, Mode::Free), (Contents::Host, Mode::Free), (Contents::Host, Mode::Judge)]
    {
        for (again, varies) in [([2, 99, 6, 8], false), (OUTPUT, true)] {
            let sink = EventLog { other_runs: Some(again.into()), ..EventLog::default() };
            let (events, _) = run_with(&trace(contents, 0), &Job::new(mode), Fault::Corrupts(LAUNCH, OUT), "", sink);
            let finding = only_finding(&events);
            assert_eq!((finding.verdict, finding.call, finding.varies), (Verdict::Differs, READ, Some(varies)));
        }
    }
}

#[test]
fn a_wrong_input_is_not_held_against_the_kernel() {
    let events = run(&trace(Contents::Full, 0), Mode::Judge, Fault::Corrupts(SET_ARG, IN));
    let [Event::WrongInput(noticed, IN, WRITE)] = &events[..] else { panic!("{events:?}") };
    assert_eq!((noticed.call, &noticed.kernel), (LAUNCH, &None));
}

#[test]
fn a_wrong_upload_is_found_at_the_write() {
    let events = run(&trace(Contents::Full, 0), Mode::Judge, Fault::Corrupts(WRITE, IN));
    let finding = only_finding(&events);
    assert_eq!((finding.call, finding.reason_code.as_deref()), (WRITE, Some("upload-wrong")));
}

#[test]
fn a_stray_write_is_found_in_a_watched_object_only() {
    let (trace, fault) = (trace(Contents::Full, 0), Fault::Corrupts(LAUNCH, OTHER));
    let events = run(&trace, Mode::Judge, fault);
    let finding = only_finding(&events);
    assert_eq!((finding.call, finding.damaged), (LAUNCH, Some(OTHER)));
    assert_eq!(finding.reason_code.as_deref(), Some("stray-write"));

    let job = Job { watch: Some(IN), ..Job::new(Mode::Judge) };
    assert!(findings(&run_with(&trace, &job, fault, "", EventLog::default()).0).is_empty());
}

#[test]
fn an_error_on_this_device_alone_is_a_finding() {
    for mode in [Mode::Free, Mode::Judge, Mode::Observe] {
        let events = run(&trace(Contents::Full, 0), mode, Fault::Fails(LAUNCH, cl::CL_OUT_OF_RESOURCES));
        let finding = only_finding(&events);
        assert_eq!((finding.verdict, finding.call), (Verdict::Error, LAUNCH));
        assert_eq!((finding.code, finding.seen_in), (Some(cl::CL_OUT_OF_RESOURCES), Some(SeenIn::Replay)));
    }
}

#[test]
fn a_recorded_error_is_reported_by_bisect_and_expected_by_replay() {
    let trace = trace(Contents::Host, cl::CL_INVALID_VALUE);
    let (again, other) = (Fault::Fails(SET_ARG, cl::CL_INVALID_VALUE), Fault::Fails(SET_ARG, cl::CL_INVALID_KERNEL));
    for (mode, fault, seen_in, code) in [
        (Mode::Judge, again, SeenIn::Both, None),
        (Mode::Judge, Fault::None, SeenIn::Recording, None),
        (Mode::Free, Fault::None, SeenIn::Recording, Some("accepted-on-replay")),
    ] {
        let events = run(&trace, mode, fault);
        let finding = only_finding(&events);
        assert_eq!((finding.call, finding.seen_in, finding.handled), (SET_ARG, Some(seen_in), true));
        assert_eq!(finding.reason_code.as_deref(), code);
    }
    assert!(matches!(run(&trace, Mode::Free, again)[..], [Event::ComparedMemory]));
    let events = run(&trace, Mode::Free, other);
    assert!(matches!(&events[..], [Event::Excused(note), Event::ComparedMemory] if note.code == "other-error"));
    assert!(matches!(run(&trace, Mode::Observe, Fault::None)[0], Event::Returned(SET_ARG, Status::SUCCESS)));
}

#[test]
fn a_suppression_covers_its_own_argument_only() {
    let (trace, fault) = (trace(Contents::Full, 0), Fault::Corrupts(LAUNCH, OUT));
    for mode in [Mode::Judge, Mode::Free] {
        let run = |arg| {
            let file = format!("[[suppress]]\nkernel = 'twice'\narg = '{arg}'\nignore = true");
            run_with(&trace, &Job::new(mode), fault, &file, EventLog::default()).0
        };
        let events = run("out");
        assert!(findings(&events).is_empty(), "{events:?}");
        let is_listed =
            |it: &Event| matches!(it, Event::Suppressed(it) if it.call == Some(LAUNCH) && it.code == "values-ignored");
        assert!(events.iter().any(is_listed), "{events:?}");
        assert_eq!(only_finding(&run("in")).verdict, Verdict::Differs);
    }
}

#[test]
fn the_modes_that_compare_nothing_send_the_devices_bytes() {
    let sent = |mode| {
        let each = |event| match event {
            Event::Memory(it) => (it.call, it.place.map(|(owner, _, moment)| (owner, moment)), it.bytes),
            event => panic!("{event:?}"),
        };
        run(&trace(Contents::Host, 0), mode, Fault::Corrupts(LAUNCH, OUT)).into_iter().map(each).collect::<Vec<_>>()
    };
    let (at_launch, wrong) =
        (|owner, moment, bytes: [u8; 4]| (LAUNCH, Some((owner, moment)), bytes.to_vec()), [2, 99, 6, 8]);
    let expected = [
        at_launch(IN, Moment::Before, INPUT),
        at_launch(OUT, Moment::Before, [Job::new(Mode::Observe).fill; 4]),
        at_launch(IN, Moment::After, INPUT),
        at_launch(OUT, Moment::After, wrong),
        (READ, None, wrong.to_vec()),
    ];
    assert_eq!(sent(Mode::Observe), expected);
    assert_eq!(sent(Mode::ReadBack), expected[4..]);
}
