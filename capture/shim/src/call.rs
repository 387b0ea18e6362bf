//! One call of the app's, on its way through the shim.

use crate::app_memory;
use crate::callback::Registered;
use crate::driver::{self, Driver, Words};
use crate::link::Name;
use crate::memory::Owner;
use crate::objects::State;
use crate::route::{Callee, Route};
use clreplay_format::{Action, Function, Key, Kind, Place, Position, Returns, Role, Status};
use std::cell::OnceCell;
use std::sync::Arc;

/// Where `properties` stands in a command-buffer function that has it.
const PROPERTIES: usize = 2;

/// It must not move once `prepare_outputs` has pointed arguments at its fields.
pub struct Call<'a> {
    route: &'a Route,
    pub function: &'static Function,
    pub driver: &'static Driver,
    /// The arguments that the driver gets: the app's own until the entry is recorded.
    pub args: Words,
    /// The word that the app gets back.
    pub result: u64,
    pub status: Status,
    /// What stands for the mapping that it makes or ends.
    pub mapping: u64,
    /// The allocations that it frees, until the driver has agreed.
    pub freed: Vec<Arc<Owner>>,
    /// For a call that waits for a queue: commands of the backlog numbered below this were enqueued before it.
    pub mark: u64,
    /// The callback that it registers, if that is for the shim to run.
    pub overdue: Option<Box<Registered>>,
    /// A bit for each output that the shim asked for, and the app did not.
    borrowed: u16,
    spare_status: i32,
    spare_count: u64,
    spare_event: u64,
    name: OnceCell<Arc<Name>>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(route: &'a Route, function: &'static Function, words: &Words) -> Self {
        let mut args = *words;
        if let Callee::WithoutProperties(_) = route.callee {
            args[PROPERTIES..].rotate_right(1);
            args[PROPERTIES] = 0;
        }
        Self {
            route,
            function,
            driver: route.driver,
            args,
            result: 0,
            status: Status::SUCCESS,
            mapping: 0,
            freed: Vec::new(),
            mark: 0,
            overdue: None,
            borrowed: 0,
            spare_status: 0,
            spare_count: 0,
            spare_event: 0,
            name: OnceCell::new(),
        }
    }

    #[inline]
    pub fn at(&self, at: Position) -> u64 {
        let word = self.args[at.index()];
        if self.function.params[at.index()].role.is_narrow() { u64::from(word as u32) } else { word }
    }

    /// The argument of this name, or 0.
    pub fn arg(&self, name: Key) -> u64 {
        self.function.position_of(name).map_or(0, |at| self.at(at))
    }

    /// The first argument of this role, or 0.
    pub fn by_role(&self, role: Role) -> u64 {
        self.function.find(|has| has == role).map_or(0, |at| self.at(at))
    }

    /// Where its list of handles of this kind stands, and where that list's length.
    pub fn list(&self, kind: Kind) -> Option<(Position, Position)> {
        self.function.params.iter().enumerate().find_map(|(at, param)| match param.role {
            Role::Handles(of, count) if of == kind => Some((Position(at as u8), count)),
            _ => None,
        })
    }

    /// Its list of handles of this kind. `None` if the pointer and the length disagree.
    pub fn handles(&self, kind: Kind) -> Option<Vec<u64>> {
        let Some((list, count)) = self.list(kind) else { return Some(Vec::new()) };
        let (list, count) = (self.at(list), self.at(count));
        app_memory::words(list, count).filter(|_| (list == 0) == (count == 0))
    }

    /// How many elements the origin or region at this position has. A fourth is a mipmap level, left out if it is 0.
    pub fn triple_length(&self, at: Position, state: &State) -> u64 {
        let Action::Transfer(transfer) = self.function.action else { return 3 };
        let has_fourth = [transfer.from, transfer.to].into_iter().any(|end| match end {
            Place::Pixels(image, origin) if origin == at => {
                state.mems.get(&self.at(image)).is_some_and(|image| image.has_long_origins)
            }
            _ => false,
        });
        3 + u64::from(has_fourth && app_memory::word(self.at(at).wrapping_add(24)).is_some_and(|level| level != 0))
    }

    /// The recorder's name for it. The first use must come before the return is recorded.
    pub fn name(&self) -> &Arc<Name> {
        self.name.get_or_init(|| Arc::new(Name::of_call()))
    }

    pub fn succeeded(&self) -> bool {
        self.status.is_success()
    }

    /// Whether the app passed a pointer for this output.
    #[inline]
    pub fn app_wants(&self, at: usize) -> bool {
        self.args[at] != 0 && self.borrowed & 1 << at == 0
    }

    fn borrow(&mut self, at: usize, spare: u64) {
        if self.args[at] == 0 {
            self.args[at] = spare;
            self.borrowed |= 1 << at;
        }
    }

    /// Asks for the status and for the lengths of answers, where the app did not.
    #[inline]
    pub fn prepare_outputs(&mut self) {
        for (at, param) in self.function.params.iter().enumerate() {
            let (spare_status, spare_count) = (word_of(&mut self.spare_status), word_of(&mut self.spare_count));
            match param.role {
                Role::OutStatus => self.borrow(at, spare_status),
                // An answer's length is always the next parameter.
                Role::OutHandles(_, room) | Role::OutInfo(room) | Role::OutFormats(room) if self.args[at] != 0 => {
                    self.spare_count = self.at(room);
                    self.borrow(at + 1, spare_count);
                }
                _ => {}
            }
        }
    }

    /// Asks for the command's event, where the app did not.
    pub fn prepare_event(&mut self) {
        if let Some(at) = self.function.find(|role| role == Role::OutHandle(Kind::Event)) {
            let spare = word_of(&mut self.spare_event);
            self.borrow(at.index(), spare);
        }
    }

    /// The command's event, and whether the app has it too.
    pub fn event(&self) -> Option<(u64, bool)> {
        let at = self.function.find(|role| role == Role::OutHandle(Kind::Event))?;
        let is_apps = self.app_wants(at.index());
        // An acquire or release of no objects may leave the app's variable as it was.
        let is_idle =
            matches!(self.function.action, Action::Acquire | Action::Relinquish) && self.arg(Key::num_objects) == 0;
        Some((app_memory::word(self.at(at)).filter(|event| *event != 0 && !(is_apps && is_idle))?, is_apps))
    }

    /// How many items the driver wrote to the array at this position.
    pub fn written(&self, at: usize, room: Position) -> u64 {
        let count = match self.function.params[at + 1].role {
            Role::OutSize => app_memory::word(self.args[at + 1]),
            _ => app_memory::int(self.args[at + 1]).map(|count| u64::from(count as u32)),
        };
        count.unwrap_or(0).min(self.at(room))
    }

    /// The handles that the driver wrote to its output array.
    pub fn made(&self) -> Vec<u64> {
        let arrays = self.function.params.iter().enumerate().filter(|(at, _)| self.args[*at] != 0);
        let mut made = arrays.filter_map(|(at, param)| match param.role {
            Role::OutHandles(_, room) => app_memory::words(self.args[at], self.written(at, room)),
            _ => None,
        });
        made.next().unwrap_or_default()
    }

    /// Lets the driver run it.
    #[inline]
    pub fn forward(&mut self) {
        if let Callee::WithoutProperties(_) = self.route.callee {
            let mut words = self.args;
            words[PROPERTIES..].rotate_left(1);
            // SAFETY: these are the app's own arguments.
            self.result = unsafe { driver::invoke(self.route.target, &words) };
        } else {
            // SAFETY: these are the app's own arguments, but for outputs, lists and callbacks that outlive the call.
            self.result = unsafe { driver::invoke(self.route.target, &self.args) };
        }
        self.status = Status(match self.function.returns {
            Returns::Status => self.result as i32,
            // A driver that succeeds need not be trusted to say so.
            Returns::New(kind) if self.result != 0 && kind != Kind::Program => 0,
            Returns::New(_) => {
                app_memory::int(self.by_role(Role::OutStatus)).unwrap_or(opencl_sys::CL_OUT_OF_RESOURCES)
            }
            Returns::Address | Returns::Nothing => 0,
        });
    }
}

fn word_of<T>(field: &mut T) -> u64 {
    driver::word(std::ptr::from_mut(field))
}
