//! Walks a trace in run order, and writes a statement for each call.

use super::arguments::Overrides;
use super::{Error, TranslateError, Translator, hints, syntax};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, CallIndex, Code, Disposition, Fact, Family, Function, Key, Kind, ObjectId};
use clreplay_format::{Returns, Role, RunOrder, Step, Text, Value};
use clreplay_model::{Note, TranslationUnit, limits, portability, recorded_device};
use clreplay_source::{BuildOptions, Parameter, ParameterKind};
use opencl_sys as cl;
use std::borrow::Cow;

/// Work-groups of up to this many items fit every device that is in use.
const SAFE_GROUP_SIZE: u64 = 256;

/// Whether a call failed because of the devices that it named. The program has one device, so it cannot fail that way.
fn named_wrong_device(call: &Call) -> bool {
    let names_device =
        |role| matches!(role, Role::Handle(Kind::Device | Kind::Platform) | Role::Handles(Kind::Device, _));
    let statuses = [cl::CL_INVALID_DEVICE, cl::CL_INVALID_PLATFORM, cl::CL_DEVICE_NOT_FOUND];
    let action = call.function.action;
    statuses.contains(&call.status().unwrap_or_default().0)
        && (action == Action::MakeContext
            || (action != Action::SplitDevice && call.function.find(names_device).is_some()))
}

impl Translator<'_> {
    pub(super) fn translate(&mut self) -> Result<(), Error> {
        let mut order = RunOrder::new(self.trace.calls(CallIndex(0)), self.trace.summary().highest_id)
            .with_recorded_binaries(self.settings.recorded_binaries);
        while let Some(step) = order.next(&self.state).transpose()? {
            self.listing.allow_break();
            self.step(&step)?;
        }
        self.check_stray_writes()?;
        for gap in clreplay_model::gaps::of(self.trace) {
            self.leave_out(Note { reason: Text::from(gap.reason).to_string(), ..gap });
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), Error> {
        let call = &step.call;
        if matches!(step.fate, Disposition::Cancelled | Disposition::Stuck) {
            let why = "it waited for a user event that the app failed or never set, or for a semaphore";
            self.listing.add(&format!("/* Call {}, {}, never ran: {why}. */", call.index, call.function.name));
            return Ok(());
        }
        if !call.function.enqueues || call.returned_error() {
            return self.calls_of(step).map(drop);
        }
        let (accesses, repeats) = (self.state.accesses(call), self.is_worth_repeating(call));
        if repeats {
            self.listing.paragraph();
            self.listing.add("/* A race may not show at once, so this launch runs many times from the same inputs. */");
            self.listing.open("for (unsigned long round = 0; another_round(round); round++)");
        }
        self.prepare_inputs(call, &accesses, repeats)?;
        let has_results = self.calls_of(step)? && call.failure().is_none();
        self.check_outputs(call, &accesses, has_results)?;
        if repeats {
            self.listing.close();
        }
        if !accesses.is_empty() {
            self.listing.paragraph();
        }
        Ok(())
    }

    /// Writes the calls that a step consists of, and says whether none was left out.
    fn calls_of(&mut self, step: &Step) -> Result<bool, Error> {
        let mut is_whole = true;
        for call in step.calls() {
            match self.call(call) {
                Err(TranslateError::Fatal(error)) => return Err(error),
                Err(TranslateError::Unplayable(why)) => {
                    is_whole = false;
                    call.created().for_each(|(_, id)| _ = self.variables.live.remove(&id));
                    match call.fails_harmlessly() || call.returned_error() {
                        true => self.listing.add(&format!("/* Call {} is left out: {why}. */", call.index)),
                        false => self.leave_out(Note::new(call.index, why)),
                    }
                }
                Ok(()) if call.function.enqueues && call.succeeded() => {
                    let accesses = self.state.accesses(call);
                    self.lineage.note(
                        call,
                        &accesses,
                        &self.state,
                        &mut self.kernel_cache,
                        self.is_full
                            || (clreplay_model::samples::is_sample(call)
                                && self.memory.unrestored_sample != Some(call.index)),
                    );
                }
                Ok(()) => {}
            }
            self.state.apply(call).into_iter().for_each(|id| self.release(id));
            self.fill_uninitialized(call);
        }
        Ok(is_whole)
    }

    /// Whether the call is the launch that a trace was cut down to, and each run of it should leave the same.
    fn is_worth_repeating(&mut self, call: &Call) -> bool {
        let summary = self.trace.summary();
        self.launches += u64::from(call.is_launch());
        let is_chosen = call.is_launch() && self.launches == summary.launches && !summary.origin.derivation.is_empty();
        let has_memory = [true, false].iter().all(|input| call.snapshots().any(|it| it.moment.is_input() == *input));
        // Loading its inputs would hide what overlapping commands left.
        let is_alone = !call.is_overlapped() && self.memory.overlapped.is_empty();
        // Memory is new only once.
        let can_reload = has_memory && self.is_full && !self.leaves_unwritten;
        let kernel = self.state.kernel_of(call).filter(|_| is_chosen && is_alone && can_reload);
        let Some(types) = kernel.and_then(|kernel| self.kernel_cache.of(kernel)) else { return false };
        let keeps_state = |it: &Parameter| matches!(it.kind, ParameterKind::Pipe | ParameterKind::Queue);
        types.behaviour.as_ref().is_some_and(|it| !it.printf && !it.writes_elsewhere && !it.program_variables)
            && !types.signature.parameters.iter().any(keeps_state)
    }

    fn leave_out(&mut self, note: Note) {
        let text = note.call.map_or(note.reason.clone(), |call| format!("call {call}: {}", note.reason));
        self.listing.add(&format!("left_out({});", syntax::string(text.as_bytes())));
        self.left_out.push(note);
    }

    pub(super) fn call(&mut self, recorded: &Call) -> Result<(), TranslateError> {
        if self.device_address_call(recorded)? {
            return Ok(());
        }
        portability::check_replayable(recorded)?;
        let portable = portability::rewrite(recorded, None, &mut Vec::new()).expect("only a target can lack a feature");
        let Some(mut call) = portable.filter(|_| !named_wrong_device(recorded)).map(Cow::into_owned) else {
            return Ok(());
        };
        self.prepare_for_images(&mut call);
        let (mut overrides, is_known) = (Overrides::new(), |id: &ObjectId| self.variables.get(*id).is_some());
        overrides.extend(hints::memory_flags(recorded, &call).map(|text| (Key::flags, text)));
        match call.function.action {
            // Only its build tells which files a source includes.
            Action::MakeProgram if call.function.takes(Key::strings) && call.succeeded() => return Ok(()),
            Action::MakeProgram if call.function.takes(Key::binaries) && call.succeeded() => {
                self.listing.add("require_recorded_platform();")
            }
            Action::Allocate if call.succeeded() && !call.function.is_usm() => self.listing.add("require_svm();"),
            Action::Wait if call.succeeded() && !call.completed_events().iter().any(is_known) => return Ok(()),
            Action::Build | Action::Compile | Action::Link => self.prepare_build(&mut call, &mut overrides)?,
            Action::MakeQueue if !call.returned_error() => {
                let wanted = Some(call.queue_properties()).filter(|it| *it != 0 && it & cl::CL_QUEUE_ON_DEVICE == 0);
                overrides.extend(
                    wanted.map(|it| (Key::properties, format!("supported({})", Family::QueueProperties.name_of(it)))),
                );
            }
            Action::MakeSubBuffer if call.succeeded() => self.check_alignment(&call),
            Action::Launch => overrides.extend(self.optional_local_size(&call).map(|it| (Key::local_work_size, it))),
            Action::MakeKernels if call.succeeded() && call.result().is_none() => {
                return self.create_each_kernel(&call);
            }
            _ => self.host_side(&call, &mut overrides)?,
        }
        for (kind, id) in call.uses() {
            if kind == Some(Kind::Program) && self.variables.get(id).is_none() {
                self.create_program(id, None)?;
            }
        }
        self.statement(&call, overrides)?;
        if let Some(id) = call.result().filter(|_| call.function.action == Action::Allocate) {
            let context = self.handle(Some(Kind::Context), call.handle(Kind::Context).unwrap_or_default())?;
            let (pointer, size) = (self.handle(None, id)?, syntax::unsigned(call.get(Key::size).number()));
            let (address, is_usm) = (call.address(), call.function.is_usm());
            self.listing.add(&format!("note_allocation({context}, {pointer}, {size}, {address:#x}u, {is_usm});"));
            let end = address.saturating_add(call.get(Key::size).number()).saturating_add(1);
            self.recorded_addresses.insert(address..end);
        }
        if call.is_build() {
            self.listing.paragraph();
        }
        Ok(())
    }

    fn statement(&mut self, call: &Call, mut overrides: Overrides) -> Result<(), TranslateError> {
        let (function, index) = (call.function, call.index);
        let queue = self.state.queue_of(call).filter(|_| function.enqueues);
        let queue = queue.map(|id| self.handle(Some(Kind::Queue), id)).transpose()?;
        // Only a command's event tells how it ended.
        let event = function.find(|role| role == Role::OutHandle(Kind::Event)).map(|_| match call.event() {
            Some(id) => format!("&{}", self.variables.create(Kind::Event, id)),
            None => "&done".into(),
        });
        overrides.extend(event.clone().map(|event| (Key::event, event)));
        let mut expression = self.expression(call, overrides)?;
        if let Some((queue, event)) = queue.as_ref().zip(event.as_ref()).filter(|_| portability::is_empty_launch(call))
        {
            expression = format!("or_marker({expression}, {queue}, {event})");
        }
        let statement = match (function.returns, function.action) {
            (Returns::New(kind), action) => {
                let result = call.result().map_or("unused".into(), |id| self.variables.create(kind, id));
                format!("{}({index}, {result}, {expression});", if action == Action::Link { "LINK" } else { "MAKE" })
            }
            (_, Action::Build | Action::Compile) => {
                let program = self.handle(Some(Kind::Program), call.handle(Kind::Program).unwrap_or_default())?;
                format!("BUILD({index}, {program}, {expression});")
            }
            _ => format!("CALL({index}, {expression});"),
        };
        match call.failure() {
            Some(status) => self.listing.add(&format!("failed_when_recorded(\"{status}\");")),
            None if call.outcome.is_none() => self.listing.add("/* In the recording, this call never returned. */"),
            None => {}
        }
        let reused = self.reused_span(call).zip(queue.as_ref());
        if let Some((_, queue)) = &reused {
            self.listing
                .add("/* The app changes the source of this write before it waits for it, and so does this. */");
            self.listing.add(&format!("hold_queue({queue});"));
        }
        let name = self.parameter(call).map(|it| syntax::suffixed("", &it.name));
        self.listing
            .add(&(statement + &name.map(|it| format!(" /* {} */", it.trim_start_matches('_'))).unwrap_or_default()));
        self.listing.calls += 1;
        if let Some((span, _)) = reused {
            let [start, end] = [span.start, span.end].map(syntax::unsigned);
            self.listing.add(&format!("change_and_release(host, {start}, {end});"));
        }
        if let Some(queue) = queue {
            self.listing.add(&format!("finish({queue}, {});", event.as_deref().unwrap_or("NULL")));
        }
        Ok(())
    }

    /// Drivers list a program's kernels in different orders, so each is created by its name.
    fn create_each_kernel(&mut self, call: &Call) -> Result<(), TranslateError> {
        for kernel in call.facts().filter_map(|fact| if let Fact::Kernel(kernel) = fact { Some(kernel) } else { None })
        {
            let mut one = call.with_function(&f::clCreateKernel).with_result(kernel.id);
            one.put(Key::kernel_name, Value::Bytes(kernel.name.clone()));
            self.statement(&one, Overrides::new())?;
        }
        Ok(())
    }

    fn prepare_build(&mut self, call: &mut Call, overrides: &mut Overrides) -> Result<(), TranslateError> {
        let recorded = BuildOptions::parse(call.get(Key::options).bytes());
        let mut options = recorded.clone();
        if let Some(mut unit) = TranslationUnit::of_call(self.trace, call, &self.state, self.settings)? {
            self.keep_include_folders(call, &mut unit)?;
            portability::undefine_in_source(&mut unit, |_| call.succeeded(), &mut Vec::new());
            options = unit.options;
            self.create_program(call.handle(Kind::Program).unwrap_or_default(), Some(unit.text))?;
            portability::drop_headers(call);
        }
        overrides.extend(hints::build_options(call, &recorded, &options).map(|text| (Key::options, text)));
        Ok(())
    }

    /// Creates a program from this text or else from the app's own, unless it already has that text.
    fn create_program(&mut self, id: ObjectId, text: Option<Vec<u8>>) -> Result<(), TranslateError> {
        let Some((object, program)) = self.state.object(id).zip(self.state.program(id)) else { return Ok(()) };
        let Code::Source(strings) = &program.code else { return Ok(()) };
        let text = text.map_or_else(|| self.trace.read_joined(strings), Ok)?;
        let args = [(Key::context, Value::Object(object.context)), (Key::count, Value::Number(1))];
        let create =
            Call { index: object.made_by, ..Call::synthetic(&f::clCreateProgramWithSource, args) }.with_result(id);
        let file = self.files.source(&self.variables.name(Kind::Program, id), text)?;
        if self.source_files.insert(id, file.clone()).is_some_and(|old| old == file) {
            return Ok(());
        }
        self.listing.paragraph();
        self.statement(&create, [(Key::strings, syntax::array("const char *", [format!("read_file({file})")]))].into())
    }

    /// An origin that the recorded device should have refused too may be the bug, and is not checked.
    fn check_alignment(&mut self, call: &Call) {
        let was_misaligned = recorded_device(self.trace.summary()).is_some_and(|it| limits::is_misaligned(call, it));
        if let (&[origin @ (1..), ..], false) = (call.get(Key::buffer_create_info).numbers(), was_misaligned) {
            self.listing.add(&format!("check_alignment({});", syntax::unsigned(origin)));
        }
    }

    /// A large work-group size that the kernel does not depend on, as an expression that is null where it does not fit.
    fn optional_local_size(&mut self, call: &Call) -> Option<String> {
        let local = call.get(Key::local_work_size).numbers();
        let is_valid = call.failure().is_none() && call.get(Key::work_dim).number() == local.len() as u64;
        let kernel = self.state.kernel_of(call).filter(|_| is_valid && limits::work_items(local) > SAFE_GROUP_SIZE)?;
        let depends_on_size = self.kernel_cache.of(kernel)?.behaviour.as_ref()?.depends_on_group_size;
        let (_, name) = self.variables.get(call.handle(Kind::Kernel)?).filter(|_| !depends_on_size)?;
        Some(format!("size_if_supported({name}, {}, {})", local.len(), syntax::numbers("size_t", local)))
    }

    /// The app's retains and releases change only the state's count, so a wrong one never frees what is in use.
    fn release(&mut self, id: ObjectId) {
        self.lineage.forget(id);
        self.memory.forget(id);
        self.source_files.remove(&id);
        self.map_rows.remove(&id);
        let Some((kind, name)) = self.variables.live.remove(&id) else { return };
        if self.has_device_address(id) {
            self.listing.add(&format!("release_addressed_buffer({name});"));
        } else if let Some([_, release]) = Function::retain_and_release(kind) {
            self.listing.add(&format!("{}({name});", release.name));
        } else if kind == Kind::Allocation {
            self.listing.add(&format!("free_allocation({name});"));
        }
    }
}
