//! A call, with all the records that name it put together.

use crate::{Action, Blob, CallIndex, Enter, Fact, Function, ImageShape, Key, Kind, ObjectId, Position, ProcessId};
use crate::{Property, Return, Returns, Role, Shape, Snapshot, Status, Text, ThreadId, Time, Value};
use serde::{Deserialize, Serialize};

/// How a call returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Its status.
    pub status: Status,
    /// When, if the function is timed.
    pub time: Option<Time>,
    /// The object or address returned.
    pub result: Value,
    /// The first call that was entered after this return.
    pub before: CallIndex,
}

/// Everything that a trace says of one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its number.
    pub index: CallIndex,
    /// The function.
    pub function: &'static Function,
    /// The calling process.
    pub process: ProcessId,
    /// The calling thread.
    pub thread: ThreadId,
    /// When it was entered, if the function is timed.
    pub time: Option<Time>,
    /// One value for each parameter, outputs filled in.
    pub args: Vec<Value>,
    /// On a launch, the kernel's name.
    pub kernel: Option<Text>,
    /// How it returned, if it did.
    pub outcome: Option<Outcome>,
    /// Its facts in record order, each with the first call that was entered after it.
    pub facts: Vec<(CallIndex, Fact)>,
}

static ABSENT: Value = Value::Null;

impl Call {
    /// A call that has only been entered. `None` if the function is unknown or the arguments do not fit it.
    pub fn entered(index: CallIndex, enter: Enter) -> Option<Self> {
        let Enter { function, process, thread, time, args, kernel } = enter;
        let function = Function::by_id(function).filter(|function| function.params.len() == args.len())?;
        Some(Self { index, function, process, thread, time, args, kernel, outcome: None, facts: Vec::new() })
    }

    /// A successful call that no app made, with the named arguments. The others are zero or null.
    pub fn synthetic(function: &'static Function, args: impl IntoIterator<Item = (Key, Value)>) -> Self {
        let blank = |role: Role| match role {
            Role::Size | Role::Flags(_) => Value::Number(0),
            _ if role.is_narrow() => Value::Number(0),
            _ => Value::Null,
        };
        let mut call = Self {
            index: CallIndex::default(),
            function,
            process: ProcessId::default(),
            thread: ThreadId::default(),
            time: None,
            args: function.params.iter().map(|param| blank(param.role)).collect(),
            kernel: None,
            outcome: Some(Outcome::default()),
            facts: Vec::new(),
        };
        for (name, value) in args {
            call.put(name, value);
        }
        call
    }

    /// The same call to another function, which takes the arguments whose names it shares.
    pub fn with_function(&self, function: &'static Function) -> Self {
        let named = self.function.params.iter().map(|param| param.key).zip(self.args.iter().cloned());
        Self { function, args: Self::synthetic(function, named).args, ..self.clone() }
    }

    /// The same call, with this object as its result.
    pub fn with_result(mut self, id: ObjectId) -> Self {
        self.outcome.iter_mut().for_each(|outcome| outcome.result = Value::Object(id));
        self
    }

    /// Adds the return, which was recorded just before the entry of call `before`.
    pub fn add_return(&mut self, Return { status, time, result, outputs }: Return, before: CallIndex) {
        for (at, value) in outputs {
            if self.function.params.get(usize::from(at)).is_some_and(|param| param.role.is_output()) {
                self.args[usize::from(at)] = value;
            }
        }
        self.outcome = Some(Outcome { status, time, result, before });
    }

    /// The argument at this position.
    pub fn at(&self, at: Position) -> &Value {
        self.args.get(at.index()).unwrap_or(&ABSENT)
    }

    /// The argument of this name; `Null` if the function has none.
    pub fn get(&self, name: Key) -> &Value {
        self.function.position_of(name).map_or(&ABSENT, |at| self.at(at))
    }

    /// The first argument whose role passes `test`; `Null` if the function has none.
    pub fn by_role(&self, test: impl Fn(Role) -> bool) -> &Value {
        self.function.find(test).map_or(&ABSENT, |at| self.at(at))
    }

    /// Replaces the argument of this name, if the function has one.
    pub fn put(&mut self, name: Key, value: Value) {
        if let Some(at) = self.function.position_of(name) {
            self.args[at.index()] = value;
        }
    }

    /// Its status, if it returned.
    pub fn status(&self) -> Option<Status> {
        self.outcome.as_ref().map(|outcome| outcome.status)
    }

    /// Whether it returned `CL_SUCCESS`.
    pub fn succeeded(&self) -> bool {
        self.status() == Some(Status::SUCCESS)
    }

    /// Whether it returned an error.
    pub fn returned_error(&self) -> bool {
        self.status().is_some_and(|status| !status.is_success())
    }

    /// The error that it returned or, after it had returned, that its build or command ended with.
    pub fn failure(&self) -> Option<Status> {
        let later = self.facts().filter_map(|fact| match fact {
            Fact::Completed(status, _) => Some(*status),
            Fact::Built(built) if !built.succeeded => Some(Status(match self.function.action {
                Action::Compile => opencl_sys::CL_COMPILE_PROGRAM_FAILURE,
                Action::Link => opencl_sys::CL_LINK_PROGRAM_FAILURE,
                _ => opencl_sys::CL_BUILD_PROGRAM_FAILURE,
            })),
            _ => None,
        });
        self.status().into_iter().chain(later).find(|status| !status.is_success())
    }

    /// The object that it returned.
    pub fn result(&self) -> Option<ObjectId> {
        self.outcome.as_ref()?.result.object()
    }

    /// Its first argument that is one handle of this kind.
    pub fn handle(&self, kind: Kind) -> Option<ObjectId> {
        self.by_role(|role| role == Role::Handle(kind)).object()
    }

    /// Its first argument that is a list of handles of this kind.
    pub fn handles(&self, kind: Kind) -> &[ObjectId] {
        self.by_role(|role| matches!(role, Role::Handles(of, _) if of == kind)).objects()
    }

    /// The queue that it names, or the first of those that it lists.
    pub fn queue(&self) -> Option<ObjectId> {
        self.handle(Kind::Queue).or_else(|| self.handles(Kind::Queue).first().copied())
    }

    /// For a call that makes a context, its devices.
    pub fn context_devices(&self) -> &[ObjectId] {
        let by_type = self.facts().find_map(|fact| if let Fact::Devices(ids) = fact { Some(&ids[..]) } else { None });
        by_type.unwrap_or(self.handles(Kind::Device))
    }

    /// For a call that makes a queue, the `cl_command_queue_properties` that it asks for.
    pub fn queue_properties(&self) -> u64 {
        let given = self.get(Key::properties);
        given.property(opencl_sys::CL_QUEUE_PROPERTIES.into()).unwrap_or(given.number())
    }

    /// The event that it gave for its command.
    pub fn event(&self) -> Option<ObjectId> {
        self.by_role(|role| role == Role::OutHandle(Kind::Event)).object()
    }

    /// Whether it enqueues a kernel.
    pub fn is_launch(&self) -> bool {
        self.function.enqueues && self.function.action == Action::Launch
    }

    /// Whether it frees SVM or USM. If it is given a function of the app's, that frees by a call of its own.
    pub fn frees_memory(&self) -> bool {
        self.function.action == Action::Free && *self.get(Key::pfn_free_func) == Value::Null
    }

    /// Whether it builds, compiles or links a program.
    pub fn is_build(&self) -> bool {
        matches!(self.function.action, Action::Build | Action::Compile | Action::Link)
    }

    /// Every object among its inputs, with the kind that it should have. A kernel argument has no fixed kind.
    pub fn uses(&self) -> impl Iterator<Item = (Option<Kind>, ObjectId)> {
        let inputs = self.function.params.iter().zip(&self.args).filter(|(param, _)| !param.role.is_output());
        // Most arguments are plain numbers, and it is faster to drop them first.
        let named = inputs.filter(|it| !matches!(it.1, Value::Null | Value::Number(_))).flat_map(|(param, value)| {
            let (kind, inner) = match (param.role, value) {
                (Role::Handle(kind) | Role::Handles(kind, _), _) => (Some(kind), None),
                (Role::ImageDesc, _) => (Some(Kind::Mem), value.numbers().get(9).copied().map(ObjectId)),
                (Role::ArgValue(_), Value::Either(_, id)) => (None, Some(*id)),
                (Role::ArgValue(_), _) => (None, None),
                (_, Value::Pointer(_) | Value::Pointers(_)) if self.takes_device_addresses() => (Some(Kind::Mem), None),
                _ => (Some(Kind::Allocation), None),
            };
            let pointed = value.pointers().iter().map(|pointer| pointer.allocation);
            value.objects().iter().copied().chain(inner).chain(pointed).map(move |id| (kind, id))
        });
        named.filter(|(_, id)| *id != ObjectId::NULL)
    }

    /// Every object that it made. Those that a query merely finds are not among them.
    pub fn created(&self) -> impl Iterator<Item = (Kind, ObjectId)> {
        let result =
            if let Returns::New(kind) = self.function.returns { self.result().map(|id| (kind, id)) } else { None };
        let outputs = self.function.params.iter().zip(&self.args).filter_map(|(param, value)| match param.role {
            Role::OutHandle(kind) | Role::OutHandles(kind, _) if self.function.action != Action::Query => {
                Some(value.objects().iter().map(move |id| (kind, *id)))
            }
            _ => None,
        });
        result.into_iter().chain(outputs.flatten()).filter(|(_, id)| *id != ObjectId::NULL)
    }

    /// Its facts.
    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.iter().map(|(_, fact)| fact)
    }

    /// The app's bytes that it took.
    pub fn upload(&self) -> Option<&Blob> {
        self.facts().find_map(|fact| if let Fact::Upload(blob) = fact { Some(blob) } else { None })
    }

    /// The bytes that it gave the app.
    pub fn download(&self) -> Option<&Blob> {
        self.facts().find_map(|fact| if let Fact::Download(blob) = fact { Some(blob) } else { None })
    }

    /// All that its kernels printed: empty if they printed nothing, and `None` if that was not recorded.
    pub fn printed(&self) -> Option<&Text> {
        self.facts().find_map(|fact| if let Fact::Printed(text) = fact { Some(text) } else { None })
    }

    /// Where the memory that it allocated, or was given to use, lay in the app; 0 if nowhere.
    pub fn address(&self) -> u64 {
        self.facts().find_map(|fact| if let Fact::Address(at) = fact { Some(*at) } else { None }).unwrap_or(0)
    }

    /// The shape of the object that it shares with another API.
    pub fn shared_shape(&self) -> Option<Shape> {
        self.facts().find_map(|fact| if let Fact::Shared(it) | Fact::Imported(it) = fact { Some(*it) } else { None })
    }

    /// Whether it makes an object whose memory can change with no call, or the plain object that stands for one.
    pub fn is_import(&self) -> bool {
        self.facts().any(|fact| matches!(fact, Fact::Imported(_)))
    }

    /// Whether its properties hold a handle of `cl_khr_external_memory`, which means nothing outside the app.
    pub fn has_external_handle(&self) -> bool {
        Property::all(self.get(Key::properties).numbers()).any(|property| property.imports_memory())
    }

    /// When its command was seen to end.
    pub fn completion(&self) -> Option<Time> {
        self.facts().find_map(|fact| if let Fact::Completed(_, at) = fact { Some(*at) } else { None })
    }

    /// Whether other commands used its memory while it ran.
    pub fn is_overlapped(&self) -> bool {
        self.facts().any(|fact| *fact == Fact::Overlapped)
    }

    /// Whether it has [`Fact::DuringExit`].
    pub fn is_during_exit(&self) -> bool {
        self.facts().any(|fact| *fact == Fact::DuringExit)
    }

    /// The code of the exception that came out of it.
    pub fn exception(&self) -> Option<u32> {
        self.facts().find_map(|fact| if let Fact::Unwound(code) = fact { Some(*code) } else { None })
    }

    /// Whether an error from it says nothing of the app's results or of the device.
    pub fn fails_harmlessly(&self) -> bool {
        self.function.fails_harmlessly() || self.is_during_exit()
    }

    /// Its snapshots.
    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.facts().filter_map(|fact| if let Fact::Snapshot(snapshot) = fact { Some(snapshot) } else { None })
    }

    /// For a call that makes an image, the `num_mip_levels` of its descriptor; otherwise 0.
    pub fn num_mip_levels(&self) -> u32 {
        self.get(Key::image_desc).numbers().get(7).map_or(0, |count| *count as u32)
    }

    /// For a call that makes an image, the shape that it asks for.
    pub fn image_shape(&self) -> Option<ImageShape> {
        let format = self.get(Key::image_format).numbers().try_into().ok()?;
        let size = |name| self.get(name).number();
        let desc = match self.function.image_type() {
            Some(image_type) => {
                let [width, height, depth] = [Key::image_width, Key::image_height, Key::image_depth].map(size);
                [image_type.into(), width, height, depth, 0, size(Key::image_row_pitch), size(Key::image_slice_pitch)]
            }
            None => *self.get(Key::image_desc).numbers().first_chunk()?,
        };
        Some(ImageShape::new(format, desc))
    }
}
