//! Finds out what a kernel may do, by following where its pointers and values flow.
//!
//! Values take no notice of order or conditions: a variable holds all that is ever assigned to it. The syntax tree is
//! walked again and again until no variable gains anything, so each answer covers every path.

mod builtin;
mod flow;
mod follow_values;

use crate::layout::{Scalar, TypeLayout};
use crate::program::ParsedProgram;
use flow::Analysis;
use std::sync::Arc;

/// What a kernel and the functions that it calls may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// It handles floating-point values, or others that differ between correct devices: a 3-vector's fourth lane.
    pub floats: bool,
    /// It calls atomic functions.
    pub atomics: bool,
    /// Some of them exchange values, so it may matter which work-item comes first.
    pub exchanges: bool,
    /// It calls `native_` or `half_` functions, whose accuracy is low or unspecified.
    pub approximate: bool,
    /// It uses a sampler that the source gives a linear filter.
    pub linear_filter: bool,
    /// It calls `printf`.
    pub printf: bool,
    /// It gives `printf` an address to print.
    pub prints_addresses: bool,
    /// It uses local or group ids or sizes, barriers, local memory, sub-groups or `reqd_work_group_size`.
    pub depends_on_group_size: bool,
    /// It writes through a pointer that it loaded from memory or made from a number.
    pub writes_elsewhere: bool,
    /// It uses a variable that outlasts the launch, and is not constant.
    pub program_variables: bool,
    /// What it does with the memory behind each parameter.
    pub parameters: Vec<Usage>,
}

/// What a kernel may do with the buffer, image or pipe that one parameter gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// It reads it.
    pub read: bool,
    /// It writes it.
    pub written: bool,
    /// It reads it whatever its scalar arguments and options choose.
    pub surely_read: bool,
    /// It writes it, likewise.
    pub surely_written: bool,
    /// The types that it is read as, after any casts. `None` is a type that was not understood.
    pub loaded_as: Vec<Option<Arc<TypeLayout>>>,
    /// The types that it is written as, likewise.
    pub stored_as: Vec<Option<Arc<TypeLayout>>>,
    /// The least precise floating-point type that stored values were computed in. `None`: integers alone.
    pub precision: Option<Scalar>,
    /// Stored values pass through floating-point arithmetic, and are not just moved, compared or converted.
    pub rounded: bool,
    /// Some stored values are bits that no floating-point arithmetic has touched.
    pub holds_bits: bool,
    /// Stored values come from `native_` or `half_` functions.
    pub approximate: bool,
    /// Stored values pass through a floating-point sum, difference or function that can cancel to near zero.
    pub cancels: bool,
    /// Stored values come from floats that were read through a sampler.
    pub sampled: bool,
    /// It is written at an index that an atomic counter returned.
    pub appended: bool,
    /// Values that an atomic counter returned are stored in it.
    pub holds_tickets: bool,
    /// Atomic functions update it.
    pub atomic: bool,
    /// What it holds may be several fields in one integer.
    pub packed: bool,
    /// Present if what it holds may depend on the order in which work-items reach an atomic function.
    pub order: Option<AtomicOrder>,
    /// The objects whose addresses are stored in it: each a parameter, or `None` for a variable.
    pub addresses: Vec<Option<usize>>,
}

/// How the order of atomic functions can move values about in some memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AtomicOrder {
    /// One bit for each call of an atomic function whose result picks a place in it.
    pub counters: u32,
    /// Each such result may pick several places in a row, as `list[2 * slot + 1]` does.
    pub scaled: bool,
    /// Work-items take work from a counter in a loop, and each writes here at places of its own. So what it holds
    /// follows how the device schedules the work.
    pub follows_schedule: bool,
}

impl ParsedProgram {
    /// What `kernel` may do. It is `None` if the kernel or a function that it calls cannot be followed: one from
    /// another program, assembly, blocks or C++.
    pub fn behaviour(&self, kernel: &[u8]) -> Option<Behaviour> {
        let kernel = self.function(kernel)?;
        let mut analysis = Analysis::new(self, kernel.parameters().len());
        // The limit on steps ends this if nothing else does.
        while analysis.pass(kernel).ok()? {}
        let mut behaviour = analysis.found;
        for usage in behaviour.parameters.iter_mut().filter(|usage| analysis.has_work_queue && !usage.atomic) {
            usage.order.iter_mut().for_each(|order| order.follows_schedule = order.counters == 0);
        }
        behaviour.depends_on_group_size |= self.tree.group_sizes.contains_key(&kernel.declarator.name?);
        Some(behaviour)
    }
}
