//! Notes the values that a launch is known to have written, because it changed them.

use crate::changes::changed;
use crate::kernel_types::Types;
use clreplay_format::{Access, Action, Call, Damage, ObjectId, State, Trace};
use clreplay_replay::compare::Subject;
use rustc_hash::FxHashSet;

/// The size of the values of a kernel whose source is not known.
const USUAL_SIZE: u64 = 4;

/// Confirms what the call changed in the `watched` owners. Copies are left to the state, which knows their sources.
pub(super) fn changed_values(
    trace: &Trace,
    call: &Call,
    state: &mut State,
    watched: &FxHashSet<ObjectId>,
    types: &mut Types,
) -> Result<(), Damage> {
    if !matches!(call.function.action, Action::Launch | Action::RunCommands) {
        return Ok(());
    }
    for access in state.accesses(call).iter().filter(|access| access.writes && watched.contains(&access.owner)) {
        let Some(memory) = state.memory(access.owner).filter(|memory| !memory.unconfirmed.is_empty()) else { continue };
        let values = changed(trace, call, access.owner, value_size(call, access, state, types), &memory.unconfirmed)?;
        values.iter().for_each(|range| state.confirm(access.owner, range));
    }
    Ok(())
}

/// How many bytes the kernel stores at once. A value that is written may change in only some of its bytes.
fn value_size(call: &Call, access: &Access, state: &State, types: &mut Types) -> u64 {
    let of_pixel = state.memory(access.object).and_then(|memory| memory.image()?.pixel_size());
    let of_element = || {
        let subject = Subject::argument(Some(&*types.of(state.kernel_of(call)?)?), access.arg? as usize, None);
        let is_vector = matches!(subject.element().shape(), clreplay_source::Shape::Vector(..));
        is_vector.then(|| subject.element().size())
    };
    of_pixel.or_else(of_element).unwrap_or(USUAL_SIZE)
}
