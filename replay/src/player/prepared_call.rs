//! Keeps the words of a call, so that it can be made again at the cost of the driver's work alone.

use super::Player;
use super::arguments::DriverArguments;
use clreplay_format::{Action, Call, CallIndex, Function, Key, Returns};

/// A call that the driver has accepted. It holds no reference to its objects.
pub(crate) struct PreparedCall {
    index: CallIndex,
    function: &'static Function,
    arguments: DriverArguments,
    /// How many objects the player had released by then.
    releases: u64,
}

impl Player<'_> {
    /// Keeps a launch or a kernel argument that the driver has just accepted, if it needed no adaptation.
    pub(super) fn keep_prepared(&mut self, call: &Call, arguments: DriverArguments) {
        let (index, function) = (call.index, call.function);
        let is_wanted =
            matches!(function.action, Action::Launch | Action::SetArg) && function.returns == Returns::Status;
        if is_wanted && self.adaptations.is_empty() {
            self.prepared = Some(PreparedCall { index, function, arguments, releases: self.releases });
        }
    }

    /// The words with which this call, the last that was played, reached the driver. There are none if what a later
    /// launch needs can depend on its arguments.
    pub(crate) fn take_prepared(&mut self, call: &Call) -> Option<PreparedCall> {
        let prepared = self.prepared.take().filter(|it| it.index == call.index && it.function == call.function)?;
        let is_emulated = call.get(Key::arg_value).object().is_some_and(|id| self.is_emulated_sub_buffer(id));
        let has_wider_images = self.kernel_uses.is_some();
        (!is_emulated && !has_wider_images).then_some(prepared)
    }

    /// Makes a call again, where a kernel argument gets these bytes. Tells whether the driver accepted it.
    ///
    /// If not, the same call must be played next. That takes over any answer of the driver's, since asking again could hide
    /// a failure that shows only once.
    pub(crate) fn repeat(&mut self, call: &mut PreparedCall, value: &[u8]) -> bool {
        if call.releases != self.releases {
            return false;
        }
        if !value.is_empty() {
            let bytes = call.arguments.last_bytes_mut(value.len());
            bytes.copy_from_slice(value);
            if !self.relocations.to_replay.is_empty() {
                self.relocations.to_replay.apply(bytes, 0);
            }
        }
        // SAFETY: the driver has taken these words before, their memory is in `call`, and no object has ended since.
        let returned = unsafe { self.driver.call(call.function, &call.arguments.words) };
        self.refusal = Some(returned).filter(|returned| !returned.is_ok_and(|status| status as i32 == 0));
        self.refusal.is_none()
    }
}
