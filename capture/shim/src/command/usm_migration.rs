//! Looks for stored pointers in shared USM before a command takes it to the device.
//!
//! A later launch may follow them, and the shim cannot then read them without waiting. Which commands take which
//! allocations is learnt by watching, so a driver that never moves any costs one scan for each kind of command.

use super::transfer_plan::{CommandPlan, scan_for_pointers};
use crate::app_call::AppCall;
use crate::device_memory::{Extent, MemoryOwner};
use crate::objects::{UsmReach, objects};
use crate::shared_usm::{self, is_on_host};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The shared USM of a context that a command may take to the device, wherever it is now.
fn may_take(call: &AppCall, context: u64, plan: &CommandPlan) -> Vec<(UsmReach, Arc<MemoryOwner>)> {
    let objects = objects();
    let Some(known) = objects.contexts.get(&context).map(|context| &context.takes_shared_usm) else {
        return Vec::new();
    };
    let (by_name, unnamed) = (UsmReach::Named(call.function.id), UsmReach::Unnamed(plan.reaches_shared_usm));
    let is_possible = |reach| known.get(&reach) != Some(&false);
    let mut found = FxHashMap::default();
    if call.is_launch() && is_possible(unnamed) {
        found.extend(objects.allocations().map(|owner| (owner.handle, (unnamed, owner))));
    }
    found.extend(plan.extents().map(|extent| (extent.owner.handle, (by_name, &extent.owner))));
    let shared = found.into_values().filter(|(_, owner)| owner.migrates && owner.context == context);
    shared.filter(|(reach, _)| is_possible(*reach)).map(|(reach, owner)| (reach, owner.clone())).collect()
}

/// A command is about to be enqueued.
pub fn before(call: &mut AppCall, context: u64, plan: &CommandPlan) {
    if !shared_usm::was_used() {
        return;
    }
    call.usm_on_host = may_take(call, context, plan);
    call.usm_on_host.retain(|(_, owner)| is_on_host(owner.handle));
    for (reach, owner) in &call.usm_on_host {
        owner.state().migrations += 1;
        // What a launch names is scanned when its pointers are followed.
        if !call.is_launch() || matches!(reach, UsmReach::Unnamed(_)) {
            scan_for_pointers(&Extent::whole(owner.clone()));
        }
    }
}

/// Learns from a command that has been enqueued. Another thread may have touched the memory since, so one allocation
/// that was taken outweighs any that were not.
#[inline]
pub fn after(call: &AppCall) {
    for (reach, owner) in call.usm_on_host.iter().filter(|_| call.succeeded()) {
        let was_taken = !is_on_host(owner.handle);
        if let Some(context) = objects().contexts.get_mut(&owner.context) {
            *context.takes_shared_usm.entry(*reach).or_default() |= was_taken;
        }
    }
}
