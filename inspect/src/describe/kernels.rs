//! Finds the names and types of a kernel's parameters, without reading all that came before.

use clreplay_format::{Action, Call, CallIndex, Fact, KernelInfo, Kind, ObjectId, Text, Trace};
use opencl_sys as cl;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

/// More than any driver allows.
const MOST_PARAMETERS: usize = 4096;

/// A kernel's parameter. Each part is empty where the recorded driver did not give it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Parameter {
    pub name: Text,
    pub type_name: Text,
}

/// The parameters of the kernels met so far.
pub struct Kernels<'a> {
    trace: &'a Trace,
    /// Apps make the same kernel over and over, so equal lists are shared.
    lists: BTreeSet<Rc<[Parameter]>>,
    known: BTreeMap<ObjectId, Rc<[Parameter]>>,
    unread: Vec<(RangeInclusive<ObjectId>, Range<CallIndex>)>,
}

impl<'a> Kernels<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let unread = trace.summary().kernel_makers().collect();
        Self { trace, lists: BTreeSet::new(), known: BTreeMap::new(), unread }
    }

    /// Learns the kernels that a call made.
    pub fn note(&mut self, call: &Call) {
        for fact in call.facts().filter(|_| matches!(call.function.action, Action::MakeKernels | Action::CloneKernel)) {
            if let Fact::Kernel(kernel) = fact {
                let list = parameters(kernel);
                let list = self.lists.get(&list).cloned().unwrap_or(list);
                self.lists.insert(Rc::clone(&list));
                self.known.insert(kernel.id, list);
            }
        }
    }

    /// The parameter that a call sets.
    pub fn parameter(&mut self, call: &Call) -> Option<&Parameter> {
        let id = call.handle(Kind::Kernel)?;
        while !self.known.contains_key(&id) {
            let Some(at) = self.unread.iter().position(|(ids, _)| ids.contains(&id)) else {
                self.known.insert(id, Rc::new([]));
                break;
            };
            let (_, makers) = self.unread.swap_remove(at);
            for maker in self.trace.calls(makers.start).flatten().take_while(|maker| makers.contains(&maker.index)) {
                self.note(&maker);
            }
        }
        self.known.get(&id)?.get(usize::try_from(call.arg("arg_index").number()).ok()?)
    }
}

fn parameters(kernel: &KernelInfo) -> Rc<[Parameter]> {
    let parameter = |info: &clreplay_format::Info| Parameter {
        name: info.text(cl::CL_KERNEL_ARG_NAME),
        type_name: info.text(cl::CL_KERNEL_ARG_TYPE_NAME),
    };
    kernel.params.iter().take(MOST_PARAMETERS).map(parameter).collect()
}
