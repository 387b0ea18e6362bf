//! Plays the launches and kernel arguments that a loop repeats, at about the cost that they had in the app.
//!
//! A tiny launch costs a driver less than decoding it and following its objects costs a pass. So once a step has come
//! to exactly one call into the driver, each later call that fits its [`CallPattern`] is made with the same words,
//! undecoded. Any other kind of step may change what such a call needs, and ends that.
//!
//! The state is brought up to date before anything else can look at it. Repeats that leave no trace in it, since a
//! later one overwrites all that they change, are left out.

use super::Pass;
use crate::heartbeat::{Counter, Heartbeat};
use crate::player::PreparedCall;
use clreplay_format::{Call, CallIndex, CallPattern, Calls, Disposition, Key, Kind, RunOrder, State, Step, Value};

/// How many different calls are kept. A call that fits none is compared with them all.
const MAX_KNOWN: usize = 128;

/// How many like launches in a row change more than which launch wrote last. It takes them this many to pass what is
/// known of each argument's rounding on to all the others.
const LAUNCHES_TO_SETTLE: u32 = 3;

/// What repeats need of the code that plays steps.
pub(super) trait Follower {
    fn state(&self) -> &State;
    /// Makes a call again, and tells whether the driver accepted it.
    fn repeat(&mut self, call: &mut PreparedCall, value: &[u8]) -> bool;
    /// Takes in what a call that the driver has accepted does to objects and memory.
    fn follow(&mut self, call: &Call);
}

struct KnownCall {
    pattern: CallPattern,
    prepared: PreparedCall,
    /// As it was last made.
    call: Call,
    /// Whether it has been made since it was last followed.
    is_ahead: bool,
    /// For a kernel argument: whether the state's is known to lead to the same memory.
    keeps_memory: bool,
}

impl KnownCall {
    fn catch_up(&mut self, follower: &mut impl Follower) {
        if std::mem::take(&mut self.is_ahead) {
            follower.follow(&self.call);
        }
    }
}

#[derive(Default)]
pub(super) struct Repeats {
    known: Vec<KnownCall>,
    /// Where the search for the next call starts, since a loop keeps its order.
    expected: usize,
    /// The kernel arguments among the known calls that are ahead of the state.
    arguments_ahead: Vec<usize>,
    /// The last launch, and how often in a row it has been made on the same memory.
    streak: Option<(usize, u32)>,
    /// The count of entries into the driver and returns from it, before the current step.
    transitions: u64,
}

/// Whether a call gives a kernel's argument the memory that it has already, or none as before.
fn keeps_memory(call: &Call, state: &State) -> bool {
    let (index, value) = (call.get(Key::arg_index).number(), call.get(Key::arg_value));
    let mut arguments =
        call.handle(Kind::Kernel).and_then(|id| state.kernel(id)).into_iter().flat_map(|it| it.arguments());
    arguments.find(|(at, _)| u64::from(*at) == index).is_some_and(|(_, current)| {
        current.value == *value || matches!((&current.value, value), (Value::Bytes(_), Value::Bytes(_)))
    })
}

impl Repeats {
    /// Takes note of a step that has just been played, with all that followed from it.
    pub fn learn(&mut self, pass: &mut Pass, step: &Step) {
        let (call, transitions) = (&step.call, pass.heartbeat.get(Counter::DriverTransitions));
        let was_one_call = transitions.wrapping_sub(std::mem::replace(&mut self.transitions, transitions)) == 2;
        let is_plain = was_one_call && step.fate == Disposition::Run && call.succeeded() && call.facts.is_empty();
        let is_repeatable = is_plain && call.event().is_none();
        let Some(prepared) = is_repeatable.then(|| pass.player.take_prepared(call)).flatten() else {
            return self.known.clear();
        };
        self.known.iter_mut().for_each(|known| known.keeps_memory = false);
        if self.known.len() < MAX_KNOWN {
            let (pattern, call) = (CallPattern::of(call), call.clone());
            self.known.push(KnownCall { pattern, prepared, call, is_ahead: false, keeps_memory: false });
        }
    }

    /// Plays calls for as long as they are known ones and come before `end`. Gives the last launch among them.
    pub fn play(
        &mut self,
        order: &mut RunOrder<Calls>,
        end: CallIndex,
        heartbeat: &Heartbeat,
        follower: &mut impl Follower,
    ) -> Option<Call> {
        let mut last_launch = None;
        while let Some(next) = order.peek_encoded().filter(|next| next.index < end) {
            let mut places = (self.expected..self.known.len()).chain(0..self.expected.min(self.known.len()));
            let Some((at, value)) = places.find_map(|at| Some((at, self.known[at].pattern.fit(next)?))) else { break };
            let known = &mut self.known[at];
            heartbeat.set_call(next.index);
            let is_launch = known.call.is_launch();
            if is_launch {
                heartbeat.count(Counter::Launches);
            }
            if !follower.repeat(&mut known.prepared, value) {
                // The step that reports the failure counts the launch.
                if is_launch {
                    heartbeat.uncount(Counter::Launches);
                }
                break;
            }
            if is_launch {
                self.note_launch(at, next.index, follower);
                last_launch = Some(at);
            } else {
                self.note_argument(at, next.index, value, follower);
            }
            self.expected = at + 1;
            order.skip_encoded();
        }
        self.catch_up(follower);
        self.transitions = heartbeat.get(Counter::DriverTransitions);
        last_launch.map(|at| self.known[at].call.clone())
    }

    fn note_launch(&mut self, at: usize, index: CallIndex, follower: &mut impl Follower) {
        let count = match self.streak {
            Some((last, count)) if last == at => count.saturating_add(1),
            _ => {
                self.end_streak(follower);
                1
            }
        };
        self.streak = Some((at, count));
        let launch = &mut self.known[at];
        (launch.call.index, launch.is_ahead) = (index, true);
        if count <= LAUNCHES_TO_SETTLE {
            launch.catch_up(follower);
        }
    }

    /// An argument that leads to other memory is followed at once, since the next launch's accesses depend on it.
    fn note_argument(&mut self, at: usize, index: CallIndex, value: &[u8], follower: &mut impl Follower) {
        let known = &mut self.known[at];
        known.keeps_memory = known.keeps_memory || keeps_memory(&known.call, follower.state());
        let changes_memory = !known.keeps_memory;
        if changes_memory {
            self.catch_up(follower);
            self.known.iter_mut().for_each(|known| known.keeps_memory = false);
        }
        let known = &mut self.known[at];
        known.call.index = index;
        if let Some(Value::Bytes(bytes)) = known.call.args.last_mut() {
            bytes.0.copy_from_slice(value);
        }
        if changes_memory {
            follower.follow(&known.call);
        } else if !std::mem::replace(&mut known.is_ahead, true) {
            self.arguments_ahead.push(at);
        }
    }

    fn end_streak(&mut self, follower: &mut impl Follower) {
        if let Some((launch, _)) = self.streak.take() {
            self.known[launch].catch_up(follower);
        }
    }

    fn catch_up(&mut self, follower: &mut impl Follower) {
        self.end_streak(follower);
        // Two threads' calls, or calls with two sizes, can set the same argument.
        self.arguments_ahead.sort_unstable_by_key(|at| self.known[*at].call.index);
        self.arguments_ahead.drain(..).for_each(|at| self.known[at].catch_up(follower));
    }
}
