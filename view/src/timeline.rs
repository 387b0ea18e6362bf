//! Answers what lies on the timeline between two times, with no more detail than its pixels can show.

use crate::index::{Index, Lane, Slice, Track, kernel_label};
use crate::request::{Answer, Request, json};
use crate::viewer::Viewer;
use serde::Deserialize;
use serde_json::{Value, json};

/// The most lanes, pixels across, and waits in one answer.
const MAX_LANES: usize = 100;
const MAX_PIXELS: u32 = 8192;
const MAX_WAITS: usize = 300;

#[derive(Deserialize)]
struct Window {
    /// In microseconds. By default, all that there is.
    from: Option<f64>,
    to: Option<f64>,
    pixels: u32,
    #[serde(default)]
    first_lane: usize,
    /// A call whose place is wanted.
    call: Option<u32>,
    /// The lane in which the calls before and after that one are wanted.
    #[serde(default)]
    in_lane: usize,
}

pub fn timeline(viewer: &Viewer, request: &Request) -> Answer {
    let (window, index): (Window, _) = (request.parameters()?, viewer.index.read());
    let tracks = index.tracks.lanes.iter();
    let lanes = Vec::from_iter(tracks.flat_map(|(track, lanes)| lanes.iter().map(move |lane| (track, lane))));
    let start = lanes.iter().filter_map(|(_, lane)| lane.first()).map(|slice| slice.start).min().unwrap_or(0);
    let end = lanes.iter().filter_map(|(_, lane)| lane.last()).map(Slice::end).max().unwrap_or(0);
    let (from, to) = (window.from.unwrap_or(start as f64), window.to.unwrap_or(end as f64));
    let per_pixel = (to - from) / f64::from(window.pixels.clamp(1, MAX_PIXELS));

    let (mut shown, mut waits) = (Vec::new(), Vec::new());
    for (place, (track, lane)) in lanes.iter().enumerate().skip(window.first_lane).take(MAX_LANES) {
        let groups = groups(lane, from, to, per_pixel);
        for single in groups.iter().filter(|group| group.len() == 1) {
            add_waits(&mut waits, &index, &lanes, place, single[0]);
        }
        let slices = Vec::from_iter(groups.into_iter().map(|group| describe(&index, track, group)));
        shown.push(json!({"track": track.to_string(), "is_queue": matches!(track, Track::Queue(_)), "slices": slices}));
    }
    let found = window.call.and_then(|call| locate(&lanes, call));
    let neighbours = lanes.get(window.in_lane).map(|(track, lane)| {
        let before = lane[..window.call.map_or(0, |call| lane.partition_point(|slice| slice.call < call))].last();
        let after = lane.get(window.call.map_or(0, |call| lane.partition_point(|slice| slice.call <= call)));
        [before, after].map(|slice| slice.map(|slice| describe(&index, track, &[*slice])))
    });
    json(json!({
        "neighbours": neighbours,
        "start": start, "end": end, "lane_count": lanes.len(), "lanes": shown, "waits": waits,
        "found": found.map(|(lane, slice)| json!({"lane": lane, "start": slice.start, "end": slice.end()})),
        "untimed": index.tracks.untimed,
        "has_device_times": !index.tracks.device_times.is_empty(),
        "is_indexed": index.is_done,
        "commands": [viewer.commands.line("dump", &["--timeline".into(), "timeline.json".into()])],
    }))
}

/// The slices between two times. Those that lie within one pixel form a group.
fn groups(lane: &[Slice], from: f64, to: f64, per_pixel: f64) -> Vec<&[Slice]> {
    let rest = &lane[lane.partition_point(|slice| (slice.end() as f64) < from)..];
    let (mut rest, mut groups) = (&rest[..rest.partition_point(|slice| slice.start as f64 <= to)], Vec::new());
    while let Some(first) = rest.first() {
        let count = rest.partition_point(|slice| slice.end() as f64 <= first.start as f64 + per_pixel);
        let group;
        (group, rest) = rest.split_at(count.max(1));
        groups.push(group);
    }
    groups
}

fn describe(index: &Index, track: &Track, group: &[Slice]) -> Value {
    let device_time = matches!(track, Track::Queue(_)).then(|| index.tracks.device_time(group[0].call)).flatten();
    let kind = index.kind_of(group[0].call);
    json!({
        "start": group[0].start,
        "end": group[group.len() - 1].end(),
        "call": group[0].call,
        "count": group.len(),
        "name": kind.kernel.as_ref().map_or(kind.function.into(), kernel_label),
        "is_launch": kind.kernel.is_some(),
        "device_nanoseconds": device_time,
        "has_error": index.tracks.has_error_among(group),
    })
}

/// A call's command, or else the call itself, with its lane.
fn locate(lanes: &[(&Track, &Lane)], call: u32) -> Option<(usize, Slice)> {
    let find = |lane: &Lane| lane.binary_search_by_key(&call, |slice| slice.call).ok().map(|at| lane[at]);
    lanes.iter().enumerate().rev().find_map(|(place, (_, lane))| Some((place, find(lane)?)))
}

/// A command's waits end at its start. Those of a call that blocks end at its return.
fn add_waits(waits: &mut Vec<Value>, index: &Index, lanes: &[(&Track, &Lane)], place: usize, slice: Slice) {
    let all = &index.tracks.waits;
    let own = all[all.partition_point(|wait| wait.0 < slice.call)..].iter().take_while(|wait| wait.0 == slice.call);
    let own = own.take(MAX_WAITS - waits.len()).filter(|_| locate(lanes, slice.call).is_some_and(|it| it.0 == place));
    let time = if matches!(lanes[place].0, Track::Queue(_)) { slice.start } else { slice.end() };
    waits.extend(own.filter_map(|(_, awaited)| locate(lanes, *awaited)).map(|(lane, awaited)| {
        json!({
            "from": {"call": awaited.call, "lane": lane, "time": awaited.end()},
            "to": {"call": slice.call, "lane": place, "time": time},
        })
    }));
}
