//! Lists what holds a device's memory at one call, in groups of objects that are alike in size and use.

use clreplay_format::{Call, CallIndex, Damage, Object, ObjectId, State, Storage, Trace};
use clreplay_model::{Cursor, KernelCache, argument_label};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt;

/// So many objects of one size and use make a group of their own.
const MIN_OF_ONE_SIZE: usize = 4;

/// The first thing that a command does with an object, where a launch counts for more than a transfer.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    #[default]
    None,
    Transfers,
    /// A kernel's name, and its argument's label.
    Argument(String, String),
}

#[derive(Clone, Default)]
struct LiveObject {
    kind: &'static str,
    size: u64,
    made_by: CallIndex,
    used_as: Use,
    last_use: CallIndex,
    /// Whether the app has released it, and only a view or a map keeps it.
    is_kept_by_view: bool,
    is_released_later: bool,
}

/// Objects of one kind and use, in the order in which they were created. There is at least one.
pub(in crate::explain) struct Group(Vec<LiveObject>);

impl Group {
    pub fn bytes(&self) -> u64 {
        self.0.iter().fold(0, |sum, object| sum.saturating_add(object.size))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// How many are never used again once the next has been created. One that is never used at all, and is released,
    /// belongs to a pool or to a test of how much memory there is.
    pub fn superseded(&self) -> usize {
        let is_spare = |object: &LiveObject| object.used_as == Use::None && object.is_released_later;
        self.0.windows(2).filter(|pair| pair[0].last_use < pair[1].made_by && !is_spare(&pair[0])).count()
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (objects, first, count) = (&self.0, &self.0[0], self.count());
        let sizes = objects.iter().map(|object| object.size);
        let (least, most) = (sizes.clone().min().unwrap_or(0), sizes.max().unwrap_or(0));
        write!(f, "{} in {count} {}", Size(self.bytes()), first.kind)?;
        match count {
            1 => write!(f, " from call {}", first.made_by),
            _ if least == most => write!(f, "s of {}, from call {} on", Size(least), first.made_by),
            _ => write!(f, "s of {} to {}, from call {} on", Size(least), Size(most), first.made_by),
        }?;
        match &first.used_as {
            Use::None => write!(f, ", never used"),
            Use::Transfers => write!(f, ", used only in transfers"),
            Use::Argument(kernel, label) => write!(f, ", used as {label} of `{kernel}`"),
        }?;
        let having = |test: fn(&LiveObject) -> bool| objects.iter().filter(|object| test(object)).count();
        let counts = [
            (
                if first.used_as == Use::None { 0 } else { self.superseded() },
                "never used again once the next is created",
            ),
            (having(|it| !it.is_released_later && !it.is_kept_by_view), "never released"),
            (having(|it| it.is_kept_by_view), "released, but kept alive by a sub-buffer, an image or a map"),
        ];
        counts.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, "; {count} {what}"))
    }
}

/// A number of bytes, in the unit that suits it.
pub(in crate::explain) struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let (shift, unit) = units.into_iter().find(|(shift, _)| self.0 >> shift > 0).unwrap_or((0, "bytes"));
        write!(f, "{} {unit}", (self.0 as f64 / f64::from(1 << shift) * 10.0).round() / 10.0)
    }
}

/// The objects that own bytes on the device that a call uses, in any process that is still running.
fn owners<'a>(trace: &'a Trace, call: &'a Call, state: &'a State) -> impl Iterator<Item = (ObjectId, LiveObject)> {
    let devices = call.uses().find_map(|(_, id)| state.object(id)).map_or(&[][..], |it| state.devices(it.context));
    let shares_device = move |object: &Object| {
        let is_running = || trace.summary().process(object.process).is_some_and(|it| it.last_call > Some(call.index));
        match object.process == call.process {
            true => devices.is_empty() || state.devices(object.context).iter().any(|it| devices.contains(it)),
            false => is_running(),
        }
    };
    state.objects().filter_map(move |(id, object)| {
        let memory = state.memory(id).filter(|memory| memory.owner == id && shares_device(object))?;
        let kind = match memory.storage {
            Storage::Buffer => "buffer",
            Storage::Image(_) => "image",
            Storage::Pipe => "pipe",
            Storage::Allocation(_) => "SVM or USM allocation",
        };
        let (size, made_by, is_kept_by_view) = (memory.size(), object.made_by, object.references == 0);
        Some((id, LiveObject { kind, size, made_by, is_kept_by_view, ..LiveObject::default() }))
    })
}

/// How many bytes the app holds before a call.
pub(in crate::explain) fn total(trace: &Trace, call: &Call, state: &State) -> u64 {
    owners(trace, call, state).fold(0, |sum, (_, object)| sum.saturating_add(object.size))
}

/// What the app holds before a call, the largest group first. This reads the whole trace, to learn each object's use.
pub(in crate::explain) fn groups(trace: &Trace, failed: &Call, state: &State) -> Result<Vec<Group>, Damage> {
    let mut objects: FxHashMap<_, _> = owners(trace, failed, state).collect();
    let (mut cursor, mut kernels) = (Cursor::recorded(trace), KernelCache::recorded(trace));
    while let Some(call) = cursor.next().transpose()? {
        let state = cursor.state();
        for access in if call.function.enqueues { state.accesses(&call) } else { Vec::new() } {
            let Some(object) = objects.get_mut(&access.owner) else { continue };
            object.last_use = call.index;
            if let Use::None | Use::Transfers = object.used_as {
                object.used_as = state.kernel_of(&call).zip(access.arg).map_or(Use::Transfers, |(kernel, index)| {
                    let label = argument_label(index, kernels.name(kernel, index).as_ref());
                    Use::Argument(clreplay_model::shown_kernel_name(&kernel.info.name).to_string(), label)
                });
            }
        }
        for ended in cursor.apply() {
            objects.entry(ended).and_modify(|object| object.is_released_later = true);
        }
    }
    Ok(grouped(objects.into_values().collect()))
}

fn grouped(mut objects: Vec<LiveObject>) -> Vec<Group> {
    objects.sort_by_key(|object| object.made_by);
    let key = |object: &LiveObject| (object.kind, object.used_as.clone(), Some(object.size));
    let mut counts = BTreeMap::<_, usize>::new();
    objects.iter().for_each(|object| *counts.entry(key(object)).or_default() += 1);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        let has_own_group = counts[&key(&object)] >= MIN_OF_ONE_SIZE;
        let (kind, used_as, size) = key(&object);
        groups.entry((kind, used_as, size.filter(|_| has_own_group))).or_default().push(object);
    }
    let mut groups: Vec<_> = groups.into_values().map(Group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.bytes()));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_that_is_released_does_not_pile_up() {
        let pool = |is_released_later| {
            let spare = |at| LiveObject { made_by: CallIndex(at), is_released_later, ..LiveObject::default() };
            Group((1..10).map(spare).collect()).superseded()
        };
        assert_eq!([pool(true), pool(false)], [0, 8]);
    }

    #[test]
    fn a_common_size_makes_a_group_and_rare_ones_share_one() {
        let buffer = |(at, size): (usize, u64)| {
            let (made_by, last_use) =
                (CallIndex(10 * at as u64), CallIndex(if at == 0 { 999 } else { 10 * at as u64 + 1 }));
            LiveObject { kind: "buffer", size, made_by, last_use, used_as: Use::Transfers, ..LiveObject::default() }
        };
        let groups = grouped([1024, 12, 1024, 1024, 1536, 1024].into_iter().enumerate().map(buffer).collect());
        let lines: Vec<_> = groups.iter().map(Group::to_string).collect();
        assert!(lines[0].starts_with("4 KiB in 4 buffers of 1 KiB, from call 0 on"), "{lines:?}");
        assert!(lines[0].ends_with("; 2 never used again once the next is created; 4 never released"), "{lines:?}");
        assert!(lines[1].starts_with("1.5 KiB in 2 buffers of 12 bytes to 1.5 KiB, from call 10 on"), "{lines:?}");
    }
}
