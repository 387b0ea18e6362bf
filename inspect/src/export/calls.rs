//! Walks a trace in run order, and writes a statement for each call.

use super::adapt::adapt;
use super::arguments::Given;
use super::checks::Held;
use super::files::Files;
use super::listing::Listing;
use super::rules::Rules;
use super::variables::Variables;
use super::{Error, syntax};
use crate::synthetic::with_result;
use clreplay_format::functions as f;
use clreplay_format::{
    Action, Call, CallIndex, Code, Contents, Damage, Disposition, Fact, Key, Kind, ObjectId, Returns, Role, RunOrder,
    State, Step, Text, Trace, Value,
};
use clreplay_model::{KernelCache, Lineage, Reason, TranslationUnit, recorded_device};
use clreplay_replay::{NoiseRunner, Note, Settings};
use clreplay_source::{OptionKind, Options, ParameterKind};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// Work-groups of up to this many items fit every device that is in use.
const SAFE_GROUP: u64 = 256;

/// Why a call has no statement.
pub(super) enum Stop {
    /// It cannot be made on any device, for this reason.
    Impossible(&'static str),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Failed(damage.into())
    }
}

pub(super) struct Translator<'a> {
    pub trace: &'a Trace,
    pub settings: &'a Settings,
    pub is_full: bool,
    pub state: State,
    pub kernel_cache: KernelCache<'a>,
    pub lineage: Lineage,
    pub held: Held,
    pub files: Files<'a>,
    pub listing: Listing,
    pub rules: Rules,
    pub variables: Variables,
    pub left_out: Vec<Note>,
    /// Present if rounding can be measured.
    pub noise_runner: Option<NoiseRunner>,
    /// The checks whose allowances are weaker than measured ones, each with the largest error that it allows.
    pub inferred: Vec<(Note, f64)>,
    launches: u64,
    /// The file that each program was last made from.
    sources: FxHashMap<ObjectId, String>,
}

impl<'a> Translator<'a> {
    pub fn new(trace: &'a Trace, settings: &'a Settings, files: Files<'a>, noise_runner: Option<NoiseRunner>) -> Self {
        let mut kernel_cache =
            KernelCache::new(trace, settings, recorded_device(trace.summary()).cloned().unwrap_or_default());
        Self {
            trace,
            settings,
            is_full: trace.summary().origin.contents == Contents::Full,
            state: State::default(),
            variables: Variables::new(trace, &mut kernel_cache),
            kernel_cache,
            lineage: Lineage::default(),
            held: Held::default(),
            files,
            listing: Listing::default(),
            rules: Rules::default(),
            left_out: Vec::new(),
            noise_runner,
            inferred: Vec::new(),
            launches: 0,
            sources: FxHashMap::default(),
        }
    }

    pub fn translate(&mut self) -> Result<(), Error> {
        let summary = self.trace.summary();
        let mut order = RunOrder::new(self.trace.calls(CallIndex(0)), summary.highest_id)
            .with_recorded_binaries(self.settings.recorded_binaries);
        while let Some(step) = order.next(&self.state).transpose()? {
            self.listing.allow_break();
            self.step(&step)?;
        }
        self.check_bystanders()?;
        for Note { call, reason, .. } in clreplay_model::gaps::of(self.trace) {
            self.leave_out(call, &Text::from(reason).to_string());
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), Error> {
        let call = &step.call;
        if matches!(step.fate, Disposition::Cancelled | Disposition::Stuck) {
            let why = "it waited for a user event that the app failed or never set";
            self.listing.add(&format!("/* Call {}, {}, never ran: {why}. */", call.index, call.function.name));
            return Ok(());
        }
        let is_command = call.function.enqueues && !call.returned_error();
        let accesses = if is_command { self.state.accesses(call) } else { Vec::new() };
        let repeats = is_command && self.is_worth_repeating(call);
        if repeats {
            self.listing.paragraph();
            self.listing.add("/* A race may not show at once, so this launch runs many times from the same inputs. */");
            self.listing.open("for (unsigned long round = 0; another_round(round); round++)");
        }
        if is_command {
            self.before(call, &accesses, repeats)?;
        }
        let mut was_made = true;
        for part in step.calls() {
            match self.call(part) {
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Impossible(why)) => {
                    was_made = false;
                    part.created().for_each(|(_, id)| _ = self.variables.end(id));
                    match part.function.fails_harmlessly() || part.returned_error() {
                        true => self.listing.add(&format!("/* Call {} is left out: {why}. */", part.index)),
                        false => self.leave_out(Some(part.index), why),
                    }
                }
                Ok(()) if part.function.enqueues && part.succeeded() => {
                    let own = self.state.accesses(part);
                    self.lineage.note(part, &own, &self.state, &mut self.kernel_cache, self.is_full);
                }
                Ok(()) => {}
            }
            self.state.apply(part).into_iter().for_each(|id| self.release(id));
            self.mark_fresh(part);
        }
        if is_command {
            self.after(call, &accesses, was_made && call.failure().is_none())?;
        }
        if repeats {
            self.listing.close();
        }
        if is_command && !accesses.is_empty() {
            self.listing.paragraph();
        }
        Ok(())
    }

    /// Whether the call is the launch that a trace was cut down to, and each run of it should leave the same.
    fn is_worth_repeating(&mut self, call: &Call) -> bool {
        let summary = self.trace.summary();
        self.launches += u64::from(call.is_launch());
        let is_point = call.is_launch() && self.launches == summary.launches && !summary.origin.derivation.is_empty();
        let has_memory =
            call.snapshots().any(|it| it.moment.is_input()) && call.snapshots().any(|it| !it.moment.is_input());
        // Loading its inputs would hide what overlapping commands left.
        let is_alone = !call.is_overlapped() && self.held.grouped.is_empty();
        let kernel = self.state.kernel_of(call).filter(|_| is_point && is_alone && has_memory && self.is_full);
        kernel.and_then(|kernel| self.kernel_cache.of(kernel)).is_some_and(|types| {
            types.behaviour.as_ref().is_some_and(|it| !it.printf && !it.writes_elsewhere && !it.program_variables)
                && types
                    .signature
                    .parameters
                    .iter()
                    .all(|it| !matches!(it.kind, ParameterKind::Pipe | ParameterKind::Queue))
        })
    }

    fn leave_out(&mut self, call: Option<CallIndex>, reason: &str) {
        let text = call.map_or(reason.into(), |call| format!("call {call}: {reason}"));
        self.listing.add(&format!("left_out({});", syntax::string(text.as_bytes())));
        self.left_out.push(Note::new(call, Reason::todo(reason)));
    }

    fn call(&mut self, recorded: &Call) -> Result<(), Stop> {
        let Some((mut call, mut given)) = adapt(recorded) else { return Ok(()) };
        let is_build = call.is_build();
        match call.function.action {
            // Only its build tells which files a source includes.
            _ if *call.function == f::clCreateProgramWithSource && call.succeeded() => return Ok(()),
            Action::Wait
                if call.succeeded() && call.completed_events().iter().all(|id| self.variables.get(*id).is_none()) =>
            {
                return Ok(());
            }
            _ if is_build => self.prepare_build(&mut call, &mut given)?,
            Action::MakeSubBuffer if call.succeeded() => self.check_alignment(&call),
            Action::Launch => self.loosen_group(&call, &mut given),
            Action::MakeKernels if call.succeeded() && call.result().is_none() => return self.make_each_kernel(&call),
            _ => self.host_side(&call, &mut given)?,
        }
        for id in call.uses().filter(|used| used.0 == Some(Kind::Program)).map(|used| used.1).collect::<Vec<_>>() {
            if self.variables.get(id).is_none() {
                self.make_program(id, None)?;
            }
        }
        self.statement(&call, given)?;
        self.note_made(recorded)?;
        if is_build {
            self.listing.paragraph();
        }
        Ok(())
    }

    fn statement(&mut self, call: &Call, mut given: Given) -> Result<(), Stop> {
        let (function, index) = (call.function, call.index);
        let queue =
            self.state.queue_of(call).filter(|_| function.enqueues).map(|id| self.handle(Some(Kind::Queue), id));
        let queue = queue.transpose()?;
        // Only a command's event tells how it ended.
        let event = function.find(|role| role == Role::OutHandle(Kind::Event)).map(|_| match call.event() {
            Some(id) => format!("&{}", self.variables.make(Kind::Event, id)),
            None => "&done".into(),
        });
        given.extend(event.clone().map(|event| (Key::event, event)));
        let expression = self.expression(call, given)?;
        let statement = match (function.returns, function.action) {
            (Returns::New(kind), action) => {
                let made = match call.result() {
                    Some(id) => self.variables.make(kind, id),
                    None => "unused".into(),
                };
                format!("{}({index}, {made}, {expression});", if action == Action::Link { "LINK" } else { "MAKE" })
            }
            (_, Action::Build | Action::Compile) => {
                let program = self.handle(Some(Kind::Program), call.handle(Kind::Program).unwrap_or_default())?;
                format!("BUILD({index}, {program}, {expression});")
            }
            _ => format!("CALL({index}, {expression});"),
        };
        let is_sourceless =
            function.action == Action::SetArg && call.succeeded() && *call.get(Key::arg_value) == Value::Present;
        if is_sourceless {
            return Err(Stop::Impossible("it points a kernel at the app's own memory, which is not in the trace"));
        }
        match call.failure() {
            Some(status) => self.listing.add(&format!("failed_when_recorded(\"{status}\");")),
            None if call.outcome.is_none() => self.listing.add("/* In the recording, this call never returned. */"),
            None => {}
        }
        let name =
            self.parameter(call).map(|it| format!(" /* {} */", syntax::suffixed("", &it.name).trim_start_matches('_')));
        self.listing.add(&(statement + &name.unwrap_or_default()));
        self.listing.calls += 1;
        queue
            .iter()
            .for_each(|queue| self.listing.add(&format!("finish({queue}, {});", event.as_deref().unwrap_or("NULL"))));
        Ok(())
    }

    /// Drivers list a program's kernels in orders of their own, so each is made by its name.
    fn make_each_kernel(&mut self, call: &Call) -> Result<(), Stop> {
        for fact in call.facts() {
            let Fact::Kernel(kernel) = fact else { continue };
            let mut one = with_result(kernel.id, call.with_function(&f::clCreateKernel));
            one.put(Key::kernel_name, Value::Bytes(kernel.name.clone()));
            self.statement(&one, Given::new())?;
        }
        Ok(())
    }

    fn prepare_build(&mut self, call: &mut Call, given: &mut Given) -> Result<(), Stop> {
        let program = call.handle(Kind::Program).and_then(|id| Some((id, self.state.program(id)?.clone())));
        let mut options = Options::parse(call.get(Key::options).bytes());
        let recorded = options.clone();
        if let Some(((id, program), build)) = program.zip(self.state.new_build(call))
            && let Some(unit) = TranslationUnit::new(self.trace, &program, &build, self.settings)?
        {
            options = unit.options;
            self.make_program(id, Some(unit.text))?;
            for name in [Key::num_input_headers, Key::input_headers, Key::header_include_names] {
                call.put(name, Value::Null);
            }
        }
        // Options that tune one vendor's compiler mean nothing to another's, which rejects them.
        let mut portable = options.clone();
        portable.retain(|option| {
            !matches!(option.kind, OptionKind::Vendor(_)) || !recorded.iter().any(|own| own == option)
        });
        let [all, some] = [&options, &portable].map(|options| syntax::string(&options.to_bytes()));
        if options != recorded || portable != options {
            given.insert(
                Key::options,
                if all == some { all } else { format!("on_recorded_platform() ? {all} : {some}") },
            );
        }
        Ok(())
    }

    /// Makes a program from this text or else from the app's own, unless it stands ready.
    fn make_program(&mut self, id: ObjectId, text: Option<Vec<u8>>) -> Result<(), Stop> {
        let Some((object, program)) = self.state.object(id).zip(self.state.program(id)) else { return Ok(()) };
        let Code::Source(strings) = &program.code else { return Ok(()) };
        let text = text.map_or_else(|| self.trace.read_joined(strings), Ok)?;
        let make = Call::synthetic(
            &f::clCreateProgramWithSource,
            [(Key::context, Value::Object(object.context)), (Key::count, Value::Number(1))],
        );
        let make = with_result(id, Call { index: object.made_by, ..make });
        let file = self.files.source(&self.variables.name(Kind::Program, id), text)?;
        if self.sources.insert(id, file.clone()).is_some_and(|old| old == file) {
            return Ok(());
        }
        self.listing.paragraph();
        self.statement(&make, [(Key::strings, syntax::array("const char *", [format!("read_file({file})")]))].into())
    }

    /// An origin that the recorded device should have refused too may be the bug, and is not checked.
    fn check_alignment(&mut self, call: &Call) {
        let bits =
            recorded_device(self.trace.summary()).and_then(|it| it.info.number(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN));
        let origin = call.get(Key::buffer_create_info).numbers().first().copied().unwrap_or(0);
        if origin > 0 && origin.is_multiple_of((bits.unwrap_or(0) / 8).max(1)) {
            self.listing.add(&format!("check_alignment({});", syntax::unsigned(origin)));
        }
    }

    /// Leaves a large work-group's size to a device that it does not fit, if the kernel cannot tell.
    fn loosen_group(&mut self, call: &Call, given: &mut Given) {
        let local = call.get(Key::local_work_size).numbers();
        if local.iter().fold(1, |items: u64, size| items.saturating_mul(*size)) > SAFE_GROUP
            && call.failure().is_none()
            && call.get(Key::work_dim).number() == local.len() as u64
            && let Some(types) = self.state.kernel_of(call).and_then(|kernel| self.kernel_cache.of(kernel))
            && types.behaviour.as_ref().is_some_and(|behaviour| !behaviour.depends_on_group_size)
            && let Some((_, kernel)) = call.handle(Kind::Kernel).and_then(|id| self.variables.get(id))
        {
            let sizes = syntax::array("size_t", local.iter().copied().map(syntax::unsigned));
            given.insert(Key::local_work_size, format!("if_it_fits({kernel}, {}, {sizes})", local.len()));
        }
    }

    fn note_made(&mut self, call: &Call) -> Result<(), Stop> {
        if let Some(id) = call.result().filter(|_| call.function.action == Action::Allocate) {
            let context = self.handle(Some(Kind::Context), call.handle(Kind::Context).unwrap_or_default())?;
            let (pointer, size) = (self.handle(None, id)?, syntax::unsigned(call.get(Key::size).number()));
            let (address, is_usm) = (call.address(), *call.function != f::clSVMAlloc);
            self.listing.add(&format!("note_allocation({context}, {pointer}, {size}, {address:#x}u, {is_usm});"));
            self.held.has_allocations = true;
        }
        Ok(())
    }

    /// The app's retains and releases move only the state's count, so a wrong one never frees what is in use.
    fn release(&mut self, id: ObjectId) {
        self.lineage.forget(id);
        self.held.forget(id);
        self.sources.remove(&id);
        let Some((kind, name)) = self.variables.end(id) else { return };
        let function = match kind {
            Kind::Context => f::clReleaseContext.name,
            Kind::Queue => f::clReleaseCommandQueue.name,
            Kind::Mem => f::clReleaseMemObject.name,
            Kind::Sampler => f::clReleaseSampler.name,
            Kind::Program => f::clReleaseProgram.name,
            Kind::Kernel => f::clReleaseKernel.name,
            Kind::Event => f::clReleaseEvent.name,
            Kind::Allocation => "free_allocation",
            Kind::Platform | Kind::Device | Kind::CommandBuffer | Kind::Mapping => return,
        };
        self.listing.add(&format!("{function}({name});"));
    }
}
