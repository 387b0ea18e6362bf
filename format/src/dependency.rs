//! States OpenCL's rule for what a call waits for.
//!
//! A command starts after its wait list, and after each earlier command of its queue that
//! [blocks later ones](Action::blocks_later_commands). Some [wait for the whole queue](Action::waits_for_whole_queue).
//! The host waits for a [queue](Call::blocks_on_queue) or for [events](Call::completed_events).

use crate::{Action, Attribute, Call, Fact, Key, Kind, ObjectId, Role};

impl Action {
    /// Whether it waits for all earlier commands of its queue, even if that is out of order.
    pub fn waits_for_whole_queue(self, has_wait_list: bool) -> bool {
        self == Self::Finish || (matches!(self, Self::Marker | Self::Barrier) && !has_wait_list)
    }

    /// Whether all later commands of its queue wait for this command.
    pub fn blocks_later_commands(self, queue_is_in_order: bool) -> bool {
        queue_is_in_order || self == Self::Barrier
    }
}

impl Call {
    /// The events that it waits for: a command's wait list, or else its [`Self::completed_events`].
    pub fn wait_list(&self) -> &[ObjectId] {
        if self.function.enqueues { self.handles(Kind::Event) } else { self.completed_events() }
    }

    /// Whether it is a blocking command or `clFinish`.
    pub fn blocks_on_queue(&self) -> bool {
        self.function.action == Action::Finish || self.is_blocking()
    }

    /// Whether it is a command that returns only once it is complete.
    pub fn is_blocking(&self) -> bool {
        self.by_role(|role| role == Role::Blocking).number() != 0
    }

    /// The events that the app learnt through it to be complete: by a wait, a query or a callback.
    pub fn completed_events(&self) -> &[ObjectId] {
        let is_over = |status: &[u8]| status.try_into().is_ok_and(|status| i32::from_le_bytes(status) <= 0);
        let learnt = match self.function.action {
            Action::Wait => return self.handles(Kind::Event),
            Action::Subscribe => self.facts().any(|fact| matches!(fact, Fact::CalledBack(status) if status.0 <= 0)),
            Action::Query if self.function.has(Attribute::AnswersStatus) => {
                self.get(Key::param_name).number() == u64::from(opencl_sys::CL_EVENT_COMMAND_EXECUTION_STATUS)
                    && is_over(self.get(Key::param_value).bytes())
            }
            _ => self.function.has(Attribute::NeedsCompletion) && self.succeeded(),
        };
        if learnt { self.by_role(|role| role == Role::Handle(Kind::Event)).objects() } else { &[] }
    }
}
