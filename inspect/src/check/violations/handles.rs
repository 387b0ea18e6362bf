//! The rules that every call's handles, lists and pointers obey.

use super::Validator;
use crate::describe::Printable;
use clreplay_format::{Action, CallbackKind, Key, Kind, ObjectId, Role, Value};
use opencl_sys as cl;

/// The status for a bad handle of this kind. Platforms and root devices are not objects that a trace follows.
fn status(kind: Kind) -> Option<i32> {
    (!matches!(kind, Kind::Platform | Kind::Device)).then(|| kind.invalid_status())
}

/// Whether a pointer with this role must not be null.
fn is_required(role: Role, action: Action) -> bool {
    use Role::{Binaries, Bulk, Callback, Color, Data, Name, Region, Sources, Triple};
    let needs_name =
        matches!(action, Action::Subscribe | Action::RunNative | Action::MakeKernels | Action::MakeProgram);
    let is_data = matches!(role, Data(_) | Color | Triple | Sources(..) | Binaries(..) | Bulk(_) | Region);
    (is_data && action != Action::Query) || (matches!(role, Name | Callback(_)) && needs_name)
}

impl Validator<'_> {
    pub(super) fn handles(&mut self) {
        let call = self.call;
        for (param, value) in call.function.params.iter().zip(&call.args) {
            match param.role {
                Role::Handle(Kind::Queue) if call.function.batches => {}
                Role::Handle(kind) => self.handle(param.name, kind, value.object().unwrap_or_default(), status(kind)),
                Role::Handles(kind, count) => {
                    let is_waits = param.key == Key::event_wait_list;
                    let bad = if is_waits { Some(cl::CL_INVALID_EVENT_WAIT_LIST) } else { status(kind) };
                    let (counter, count) = (call.function.params[count.index()].name, call.at(count).number());
                    if (*value == Value::Null) != (count == 0) {
                        let list = if count == 0 { "is not null" } else { "is null" };
                        let status = if is_waits { cl::CL_INVALID_EVENT_WAIT_LIST } else { cl::CL_INVALID_VALUE };
                        self.add(status, format!("`{counter}` is {count}, but `{}` {list}", param.name));
                    }
                    let is_optional = match call.function.action {
                        Action::Link => kind == Kind::Device,
                        Action::Build | Action::Compile | Action::RunNative | Action::RunCommands => true,
                        Action::Acquire | Action::Relinquish => true,
                        _ => is_waits,
                    };
                    if count == 0 && *value == Value::Null && !is_optional {
                        self.invalid_value(format!("`{}` is empty", param.name));
                    }
                    let is_given = |id: &ObjectId| *id != ObjectId::NULL || param.key != Key::mem_list;
                    for (at, id) in value.objects().iter().enumerate().filter(|(_, id)| is_given(id)) {
                        self.handle(&format!("{}[{at}]", param.name), kind, *id, bad);
                    }
                }
                role if *value == Value::Null && is_required(role, call.function.action) => {
                    self.invalid_value(format!("`{}` is null", param.name));
                }
                Role::Sources(..) | Role::Binaries(..) => {
                    let Value::Blobs(blobs) = value else { continue };
                    if let Some(at) = blobs.iter().position(Option::is_none) {
                        self.invalid_value(format!("`{}[{at}]` is null", param.name));
                    }
                }
                Role::Callback(CallbackKind::SvmFree) => {}
                Role::Callback(_) if *value == Value::Null && *call.get(Key::user_data) != Value::Null => {
                    self.invalid_value(format!("`user_data` is given, but `{}` is null", param.name));
                }
                _ => {}
            }
        }
        self.one_context();
    }

    fn handle(&mut self, name: &str, kind: Kind, id: ObjectId, status: Option<i32>) {
        let Some(status) = status else { return };
        let problem = match self.state.object(id) {
            Some(object) if object.kind == kind => return,
            Some(object) => format!("{}, which is not a {}", Printable::object(object.kind, id), kind.name()),
            None if id == ObjectId::NULL => "null".into(),
            None => format!("{}, which was released or never created", Printable::object(kind, id)),
        };
        self.add(status, format!("`{name}` is {problem}"));
    }

    fn one_context(&mut self) {
        let objects = self.call.uses().filter_map(|(_, id)| Some((id, self.state.object(id)?)));
        let mut placed = objects.filter(|(_, object)| object.context != ObjectId::NULL);
        let Some(first) = placed.next() else { return };
        if let Some(other) = placed.find(|(_, object)| object.context != first.1.context) {
            let [first, other] = [first, other].map(|(id, object)| {
                let context = Printable::object(Kind::Context, object.context);
                format!("{} belongs to {context}", Printable::object(object.kind, id))
            });
            self.add(cl::CL_INVALID_CONTEXT, format!("{first}, but {other}"));
        }
    }
}
