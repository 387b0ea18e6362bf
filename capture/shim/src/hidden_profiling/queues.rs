//! Gives the app queues that have profiling, and keeps that out of their properties.

use super::refusals::{self, UNWRITTEN};
use super::tables::{ReplacedQueue, tables};
use crate::app_memory::AppMemory;
use crate::app_queue::AppQueue;
use crate::call_encoding;
use crate::connection::ThreadMode;
use crate::driver::{self, ArgWords, Route, word};
use crate::typed_handles::{AppHandle, InfoQuery, OwnedObject};
use clreplay_channel::words_in;
use clreplay_format::functions::{clCreateCommandQueue, clGetCommandQueueInfo, clSetCommandQueueProperty};
use clreplay_format::{Function, Kind, Property};
use opencl_sys as cl;

const PROFILING: u64 = cl::CL_QUEUE_PROFILING_ENABLE;

/// Gives a queue with profiling in place of the one that the driver has just made, or else that one.
///
/// The driver has the app's own call first, so it alone decides whether that is valid, and what its property list is.
///
/// # Safety
/// The words must be the arguments from which the route's function made that queue. Likewise below.
pub unsafe fn replace(route: &Route, function: &Function, words: &ArgWords, made: u64) -> u64 {
    // SAFETY: the caller's promise.
    let Some(own) = (unsafe { AppHandle::new(route.driver, Kind::Queue, made) }) else { return made };
    tables().queues.remove(&made);
    let _quiet = ThreadMode::expecting_errors();
    let is_wanted = |properties| properties & (PROFILING | cl::CL_QUEUE_ON_DEVICE) == 0;
    let queue = own.number(cl::CL_QUEUE_PROPERTIES).is_some_and(is_wanted).then(|| AppQueue::new(own)).flatten();
    let Some(queue) = queue.filter(refusals::can_hide) else { return made };
    // SAFETY: the caller's promise.
    let Some(profiled) = (unsafe { make_with_profiling(route, function, words) }) else { return made };
    let property_list = own.info(InfoQuery::Object, cl::CL_QUEUE_PROPERTIES_ARRAY);
    tables().queues.insert(profiled, ReplacedQueue { device: queue.device.word(), is_hidden: true, property_list });
    drop(OwnedObject(own));
    profiled
}

unsafe fn make_with_profiling(route: &Route, function: &Function, words: &ArgWords) -> Option<u64> {
    let [context, device, given, ..] = *words;
    let list;
    let properties = if function.id == clCreateCommandQueue.id {
        given | PROFILING
    } else {
        let memory = AppMemory::default();
        let bytes = if given == 0 { &[] } else { call_encoding::properties(&memory, given)? };
        list = with_profiling(&Vec::from_iter(words_in(bytes)));
        word(list.as_ptr())
    };
    // SAFETY: the driver has just accepted these arguments but for the flag, and the list outlives the call.
    unsafe { driver::inject(Some(route.target), [&[context, device, properties]]) }.filter(|queue| *queue != 0)
}

/// A property list with the flag added.
fn with_profiling(list: &[u64]) -> Vec<u64> {
    let key = u64::from(cl::CL_QUEUE_PROPERTIES);
    let flags = Property::all(list).filter(|it| it.key == key).last().map_or(0, |it| it.values[0]);
    let others = Property::all(list).filter(|it| it.key != key).flat_map(|it| {
        let terminator = Property::takes_list(it.key).then_some(0);
        [it.key].into_iter().chain(it.values.iter().copied()).chain(terminator)
    });
    [key, flags | PROFILING].into_iter().chain(others).chain([0]).collect()
}

/// Answers a query for `CL_QUEUE_PROPERTIES_ARRAY` of a queue that was replaced.
pub unsafe fn answer_property_list(route: &Route, function: &Function, words: &ArgWords) -> Option<u64> {
    let [queue, name, room, value, size_ret, ..] = *words;
    if function.id != clGetCommandQueueInfo.id || name as u32 != cl::CL_QUEUE_PROPERTIES_ARRAY {
        return None;
    }
    let list = tables().queues.get(&queue)?.property_list.clone()?;
    let (mut status, mut size) = (0, 0);
    // SAFETY: the app gives `room` bytes at `value`, and one size, or null pointers.
    unsafe {
        if value != 0 && room < list.len() as u64 {
            // Given too little room for any list, the driver refuses in its own way.
            size = UNWRITTEN;
            let _once = ThreadMode { inside: true, ..ThreadMode::current() }.enter();
            status = driver::invoke(route.target, &[queue, name, room.min(1), value, word(&raw mut size)]);
        } else if value != 0 {
            (value as *mut u8).copy_from(list.as_ptr(), list.len());
        }
        if size_ret != 0 && size != UNWRITTEN {
            (size_ret as *mut usize).write_unaligned(list.len());
        }
    }
    Some(status)
}

/// Takes the flag out of the properties that a successful call has given the app.
pub unsafe fn hide_flag(function: &Function, words: &ArgWords) {
    let [queue, second, third, properties, ..] = *words;
    let sets = function.id == clSetCommandQueueProperty.id;
    if !sets && (function.id != clGetCommandQueueInfo.id || second as u32 != cl::CL_QUEUE_PROPERTIES) {
        return;
    }
    let mut tables = tables();
    let Some(queue) = tables.queues.get_mut(&queue).filter(|queue| queue.is_hidden) else { return };
    queue.is_hidden = !(sets && second & PROFILING != 0 && third as u32 != cl::CL_FALSE);
    let properties = properties as *mut u64;
    if !properties.is_null() {
        // SAFETY: the driver has just written the properties there.
        unsafe { properties.write_unaligned(properties.read_unaligned() & !PROFILING) };
    }
}

#[test]
fn the_flag_joins_any_property_list() {
    let (key, priority) = (cl::CL_QUEUE_PROPERTIES.into(), cl::CL_QUEUE_PRIORITY_KHR);
    assert_eq!(with_profiling(&[]), [key, 2, 0]);
    assert_eq!(with_profiling(&[0]), [key, 2, 0]);
    assert_eq!(with_profiling(&[priority, 4, 0]), [key, 2, priority, 4, 0]);
    assert_eq!(with_profiling(&[priority, key, key, 1, 0]), [key, 3, priority, key, 0]);
}
