//! One call of the app's, on its way through the shim.

use crate::app_memory::AppMemory;
use crate::connection::OwnedToken;
use crate::device_memory::{Extent, MemoryOwner};
use crate::driver::{ArgWords, Callee, LoaderTable, Route, word};
use crate::objects::{AppMapping, AppObjects, UsmReach};
use crate::recording::Recording;
use crate::sample::Sample;
use crate::typed_handles::{AppHandle, OwnedEvent, SharedEvent};
use clreplay_channel::ShimNote;
use clreplay_format::{Action, Function, Key, Kind, Place, Position, Returns, Role, Status};
use opencl_sys::CL_OUT_OF_RESOURCES;
use std::cell::OnceCell;
use std::sync::Arc;

/// Where `properties` stands in a command-buffer function that has it.
const PROPERTIES: usize = 2;

/// The kind of a function's first parameter, if that is a handle.
#[inline]
pub fn first_kind(function: &Function) -> Option<Kind> {
    if let Role::Handle(kind) = function.params.first()?.role { Some(kind) } else { None }
}

pub struct AppCall<'a> {
    route: &'a Route,
    pub function: &'static Function,
    pub memory: &'a AppMemory,
    pub recording: Recording,
    /// Present from when a launch is chosen as a sample until its command takes it over.
    pub sample: Option<Sample>,
    /// Whether its command must be followed to its end, since it may run beside a sample.
    pub is_followed: bool,
    /// The arguments that the driver gets: the app's own until the entry is recorded.
    args: ArgWords,
    result: u64,
    pub status: Status,
    /// What stands for the mapping that it makes or ends.
    pub mapping: u64,
    /// The allocations that it frees, until the driver has agreed.
    pub freed: Vec<Arc<MemoryOwner>>,
    /// The memory objects that its command uses.
    pub used: Vec<Arc<MemoryOwner>>,
    /// The memory whose `Given` snapshots are its initial contents in the window.
    pub initial: Vec<Extent>,
    /// The shared USM that the host had as it began, and that its command may take to the device.
    pub usm_on_host: Vec<(UsmReach, Arc<MemoryOwner>)>,
    /// For a call that waits for a queue: pending commands numbered below this were enqueued before it.
    pub sequence: u64,
    /// A bit for each output that the shim asked for, and the app did not.
    added_outputs: u16,
    token: OnceCell<Arc<OwnedToken>>,
    /// The one reference to its command's event, where the shim has more than one use for that.
    shared_event: Option<SharedEvent>,
}

impl<'a> AppCall<'a> {
    /// # Safety
    /// The arguments must be the app's to the route's function, which must be `function`.
    #[inline]
    pub unsafe fn new(
        route: &'a Route,
        function: &'static Function,
        mut args: ArgWords,
        memory: &'a AppMemory,
    ) -> Self {
        if let Callee::WithoutProperties(_) = route.callee {
            args[PROPERTIES..].rotate_right(1);
            args[PROPERTIES] = 0;
        }
        let (status, (result, mapping, freed, sequence, added_outputs, token)) = (Status::SUCCESS, Default::default());
        let (used, initial, usm_on_host) = Default::default();
        Self {
            route,
            function,
            memory,
            recording: Recording::of_capture(),
            sample: None,
            is_followed: false,
            args,
            result,
            status,
            mapping,
            freed,
            used,
            initial,
            usm_on_host,
            sequence,
            added_outputs,
            token,
            shared_event: None,
        }
    }

    pub fn driver(&self) -> &'static LoaderTable {
        self.route.driver
    }

    pub fn args(&self) -> &ArgWords {
        &self.args
    }

    /// The word that the driver returned.
    pub fn result(&self) -> u64 {
        self.result
    }

    #[inline]
    pub fn at(&self, at: Position) -> u64 {
        let word = self.args[at.index()];
        if self.function.params[at.index()].role.is_narrow() { u64::from(word as u32) } else { word }
    }

    /// The argument of this name, or 0.
    #[inline]
    pub fn arg(&self, name: Key) -> u64 {
        self.function.position_of(name).map_or(0, |at| self.at(at))
    }

    /// The first handle of this kind among its arguments, or 0.
    #[inline]
    pub fn handle_word(&self, kind: Kind) -> u64 {
        self.function.find(|role| matches!(role, Role::Handle(of) if of == kind)).map_or(0, |at| self.at(at))
    }

    /// The first argument of this role, or 0.
    pub fn by_role(&self, role: Role) -> u64 {
        self.function.find(|has| has == role).map_or(0, |at| self.at(at))
    }

    /// Whether it asks to block until its command is complete.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        self.function.find(|role| matches!(role, Role::Blocking)).is_some_and(|at| self.at(at) != 0)
    }

    /// Gives the driver another argument than the app's.
    ///
    /// # Safety
    /// It must suit the parameter, and stay valid for as long as the driver may use it.
    pub unsafe fn replace(&mut self, at: usize, word: u64) {
        self.args[at] = word;
    }

    #[inline]
    pub fn first_kind(&self) -> Option<Kind> {
        first_kind(self.function)
    }

    /// Whether it asks an object of this kind for the info of this name.
    #[inline]
    pub fn asks(&self, kind: Kind, name: u32) -> bool {
        matches!(self.function.action, Action::Query)
            && self.first_kind() == Some(kind)
            && self.arg(Key::param_name) == name.into()
    }

    /// Whether it enqueues a kernel or a command buffer.
    #[inline]
    pub fn is_launch(&self) -> bool {
        self.function.enqueues && matches!(self.function.action, Action::Launch | Action::RunCommands)
    }

    fn typed(&self, kind: Kind, words: impl IntoIterator<Item = u64>) -> impl Iterator<Item = AppHandle> {
        // SAFETY: callers take the words from a parameter or result of this kind, which the app passes or gets.
        words.into_iter().filter_map(move |word| unsafe { AppHandle::new(self.driver(), kind, word) })
    }

    /// Its first argument that is a handle of this kind.
    pub fn handle(&self, kind: Kind) -> Option<AppHandle> {
        self.typed(kind, [self.handle_word(kind)]).next()
    }

    /// Where its list of handles of this kind stands, and where that list's length.
    pub fn list(&self, kind: Kind) -> Option<(Position, Position)> {
        self.function.params.iter().zip(0..).find_map(|(param, at)| match param.role {
            Role::Handles(of, count) if of == kind => Some((Position(at), count)),
            _ => None,
        })
    }

    /// Its list of handles of this kind. `None` if the pointer and the length disagree, or an event or queue is null.
    /// Other null handles are left out.
    pub fn handles(&self, kind: Kind) -> Option<Vec<AppHandle>> {
        let Some((list, count)) = self.list(kind) else { return Some(Vec::new()) };
        let (list, count) = (self.at(list), self.at(count));
        if list == 0 {
            return (count == 0).then(Vec::new);
        }
        let is_valid = |words: &Vec<u64>| !matches!(kind, Kind::Event | Kind::Queue) || !words.contains(&0);
        let words = self.memory.words(list, count).filter(|words| count > 0 && is_valid(words))?;
        Some(self.typed(kind, words).collect())
    }

    /// The handles that the driver gave, as its result or in an output array.
    pub fn made(&self) -> Vec<AppHandle> {
        if let Returns::New(kind) = self.function.returns {
            return self.typed(kind, [self.result]).collect();
        }
        let array = self.function.params.iter().enumerate().find_map(|(at, param)| match param.role {
            Role::OutHandles(kind, room) if self.args[at] != 0 && self.succeeded() => Some((at, kind, room)),
            _ => None,
        });
        let Some((at, kind, room)) = array else { return Vec::new() };
        self.typed(kind, self.memory.words(self.args[at], self.written(at, room)).unwrap_or_default()).collect()
    }

    /// The SVM or USM pointers that a free or a migration names.
    pub fn pointers(&self) -> impl Iterator<Item = u64> + use<> {
        let listed = self.memory.words(self.arg(Key::svm_pointers), self.arg(Key::num_svm_pointers));
        listed.unwrap_or_default().into_iter().chain([self.by_role(Role::Pointer)])
    }

    pub fn unmapped_address(&self) -> u64 {
        self.handle_word(Kind::Mapping) | self.by_role(Role::Pointer)
    }

    /// The map that an unmap ends. The widest write map goes last, since the app may still be using it.
    pub fn mapping_to_end<'o>(&self, objects: &'o AppObjects) -> Option<&'o AppMapping> {
        let mem = self.handle_word(Kind::Mem);
        let open = objects.mappings.get(&self.unmapped_address())?.iter().filter(|mapping| mapping.mem == mem);
        open.min_by_key(|mapping| (mapping.writable, mapping.host.layout().size()))
    }

    /// How many elements the origin or region at this position has. A fourth is a mipmap level, left out if it is 0.
    pub fn triple_length(&self, at: Position, objects: &AppObjects) -> u64 {
        let Action::Transfer(transfer) = self.function.action else { return 3 };
        let is_long = |image| objects.mems.get(&self.at(image)).is_some_and(|image| image.has_long_origins);
        let has_fourth = |end| matches!(end, Place::Pixels(image, origin) if origin == at && is_long(image));
        let level = || self.memory.word(self.at(at).wrapping_add(24)).unwrap_or(0);
        3 + u64::from((has_fourth(transfer.from) || has_fourth(transfer.to)) && level() != 0)
    }

    /// The token by which notes refer to it. The first use must come before the return is recorded.
    pub fn token(&self) -> &Arc<OwnedToken> {
        self.token.get_or_init(|| Arc::new(OwnedToken::new(ShimNote::NameCall)))
    }

    pub fn succeeded(&self) -> bool {
        self.status.is_success()
    }

    /// Whether the app passed a pointer for this output.
    #[inline]
    pub fn app_wants(&self, at: usize) -> bool {
        self.args[at] != 0 && self.added_outputs & 1 << at == 0
    }

    fn add_output(&mut self, at: usize, spare: usize, initial: u64) {
        if self.args[at] == 0 {
            self.memory.spare[spare].set(initial);
            self.args[at] = word(self.memory.spare[spare].as_ptr());
            self.added_outputs |= 1 << at;
        }
    }

    /// Asks for the status and for the lengths of answers, where the app did not.
    #[inline]
    pub fn prepare_outputs(&mut self) {
        for (at, param) in self.function.params.iter().enumerate() {
            match param.role {
                Role::OutStatus => self.add_output(at, 0, 0),
                // An answer's length is always the next parameter.
                Role::OutHandles(_, room) | Role::OutInfo(room) | Role::OutFormats(room) if self.args[at] != 0 => {
                    self.add_output(at + 1, 1, self.at(room));
                }
                _ => {}
            }
        }
    }

    /// Where the driver puts the command's event. An acquire or release of no objects may leave the app's variable alone.
    fn event_position(&self) -> Option<usize> {
        let is_idle = matches!(self.function.action, Action::Acquire | Action::Relinquish)
            && self.function.takes(Key::num_objects)
            && self.arg(Key::num_objects) == 0;
        self.event_output().filter(|at| !is_idle || !self.app_wants(*at))
    }

    fn event_output(&self) -> Option<usize> {
        self.function.params.iter().rposition(|param| matches!(param.role, Role::OutHandle(Kind::Event)))
    }

    /// The event of its command, if the app asked for that.
    pub fn app_event(&self) -> Option<u64> {
        self.memory.word(self.args[self.event_output().filter(|at| self.app_wants(*at))?])
    }

    /// Asks for the command's event, where the app did not.
    pub fn prepare_event(&mut self) {
        self.event_position().into_iter().for_each(|at| self.add_output(at, 2, 0));
    }

    /// A reference to the event of a command that succeeded.
    pub fn take_event(&self) -> Option<SharedEvent> {
        if self.shared_event.is_some() {
            return self.shared_event.clone();
        }
        let at = self.event_position().filter(|_| self.succeeded())?;
        if self.app_wants(at) {
            return self.typed(Kind::Event, self.memory.word(self.args[at])).next().map(OwnedEvent::retain);
        }
        let event = self.memory.spare[2].take();
        // SAFETY: the driver gave this reference to the shim, and it is taken only once.
        (event != 0).then(|| unsafe { OwnedEvent::adopt(self.driver(), event) })
    }

    /// The same, but [`Self::take_event`] can still give it.
    pub fn share_event(&mut self) -> Option<SharedEvent> {
        self.shared_event = self.take_event();
        self.shared_event.clone()
    }

    /// How many items the driver wrote to the array at this position.
    pub fn written(&self, at: usize, room: Position) -> u64 {
        let count = match self.function.params[at + 1].role {
            Role::OutSize => self.memory.word(self.args[at + 1]),
            _ => self.memory.int(self.args[at + 1]).map(|count| u64::from(count as u32)),
        };
        count.unwrap_or(0).min(self.at(room))
    }

    /// Lets the driver run it, through `invoke`, and gives the word that the app gets back.
    ///
    /// # Safety
    /// It must be done only once.
    #[inline]
    pub unsafe fn forward(&mut self, invoke: impl FnOnce(&Route, &ArgWords) -> u64) -> u64 {
        let mut words = self.args;
        if let Callee::WithoutProperties(_) = self.route.callee {
            words[PROPERTIES..].rotate_left(1);
        }
        // These are the app's own arguments, but for outputs that outlive the call, and what `replace` put in.
        self.result = invoke(self.route, &words);
        self.result
    }

    #[inline]
    pub fn read_status(&mut self) {
        self.status = Status(match self.function.returns {
            Returns::Status => self.result as i32,
            // A driver that succeeds need not be trusted to say so.
            Returns::New(kind) if self.result != 0 && kind != Kind::Program => 0,
            Returns::New(_) => self.memory.int(self.by_role(Role::OutStatus)).unwrap_or(CL_OUT_OF_RESOURCES),
            Returns::Address | Returns::Nothing => 0,
        });
        if let Some(at) = (self.function.enqueues && self.succeeded()).then(|| self.event_position()).flatten() {
            // SAFETY: the driver has just written the event there, unless the pointer is null, which stays unreadable.
            unsafe { self.memory.assume_readable(self.args[at]) };
        }
    }
}
