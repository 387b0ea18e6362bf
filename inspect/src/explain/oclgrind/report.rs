//! Reads Oclgrind's messages, leaving out those that it gives for correct kernels.

use crate::explain::Cause;
use crate::isolated::IsolatedLaunch;
use clreplay_replay::SourceLine;
use std::fmt;

/// Something that Oclgrind saw a kernel do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OclgrindReport {
    pub cause: Cause,
    /// What it is, in words that hold no address: "a write outside a buffer".
    pub message: String,
    pub line: Option<SourceLine>,
    /// The global id of the first work-item that did it.
    pub item: Option<[u64; 3]>,
    pub is_local: bool,
    pub(super) is_write: bool,
    /// Whether it concerns one number, which has no padding and no unused lanes.
    pub(super) is_scalar: bool,
    /// More words, to follow the work-item and line.
    pub(super) detail: String,
}

impl fmt::Display for OclgrindReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.message, place(self.item, self.line.as_ref().map(|it| it.line)), self.detail)
    }
}

fn place(item: Option<[u64; 3]>, line: Option<u32>) -> String {
    let item = item.map(|[x, y, z]| format!(" by work-item ({x},{y},{z})"));
    item.into_iter().chain(line.map(|line| format!(" at line {line}"))).collect()
}

pub(super) enum OclgrindMessage {
    Report(OclgrindReport),
    /// A complaint that points to none of the causes.
    Warning(String),
    /// It met something that it does not simulate.
    Fatal(String),
}

/// A work-item or work-group that a message names, with the instruction that it ran.
#[derive(Default)]
struct Entity<'a> {
    item: Option<[u64; 3]>,
    group: Option<&'a str>,
    instruction: &'a str,
    line: Option<(&'a str, u32)>,
}

/// The messages in Oclgrind's standard error. Each is a headline with indented lines below it.
pub(super) fn messages(lines: &[String], launch: &IsolatedLaunch) -> Vec<OclgrindMessage> {
    let is_below = |line: &String| line.is_empty() || line.starts_with('\t');
    let blocks =
        lines.chunk_by(|_, next| is_below(next) || next.starts_with("Unsupported") || next.starts_with("Undefined"));
    let mut messages = Vec::new();
    let mut seen = rustc_hash::FxHashSet::default();
    for block in blocks.filter(|block| !is_below(&block[0])) {
        let (headline, entities) = (&block[0], entities(&block[1..]));
        if headline.contains("FATAL ERROR") {
            messages.push(OclgrindMessage::Fatal(block.get(1).unwrap_or(headline).trim().into()));
        }
        // Finding a line's text takes a pass over the source, and one fault is reported by thousands of work-items.
        let kind = headline.split(" address ").next().unwrap_or_default();
        if !entities.is_empty() && seen.insert((kind, entities.iter().map(|entity| entity.line).collect::<Vec<_>>())) {
            messages.extend(classify(kind, &entities, launch));
        }
    }
    messages
}

fn entities(lines: &[String]) -> Vec<Entity<'_>> {
    let mut entities = Vec::<Entity>::new();
    for line in lines.iter().map(|line| line.trim()) {
        let label = line.split_once(':').map_or("", |(label, _)| label);
        if ["Entity", "First entity", "Second entity", "Work-item", "Work-group"].contains(&label) {
            let ids = line.split_once("Global(").and_then(|(_, rest)| rest.split_once(')')).map_or("", |(ids, _)| ids);
            let item = ids.split(',').map(|id| id.parse().ok()).collect::<Option<Vec<_>>>();
            let group = line.split_once("Group").map(|(_, group)| group);
            entities.push(Entity { item: item.and_then(|item| item.try_into().ok()), group, ..Entity::default() });
        } else if let Some(entity) = entities.last_mut().filter(|entity| entity.line.is_none()) {
            let place = line.strip_prefix("At line ");
            match place.and_then(|rest| Some((rest.split_once(' ')?.0, rest.split_once(" of ")?.1))) {
                Some((number, file)) => entity.line = number.parse().ok().map(|it| (file.trim_end_matches(':'), it)),
                None if entity.instruction.is_empty() => entity.instruction = line,
                None => {}
            }
        }
    }
    entities
}

fn classify(headline: &str, entities: &[Entity], launch: &IsolatedLaunch) -> Option<OclgrindMessage> {
    let first = entities.first()?;
    let line = first.line.and_then(|(file, line)| launch.unit.as_ref()?.line(file, line));
    let space = ["global", "local", "private", "constant"].into_iter().find(|space| headline.contains(space));
    let (words, mut detail) = (headline.to_lowercase(), String::new());
    let is_write = words.starts_with("invalid write") && words.contains(" of size ");
    let (cause, message) = match (&*words, space) {
        (words, Some(space)) if words.contains(" of size ") => {
            let object = match space {
                _ if first.instruction.contains("_image") => "an image",
                "global" | "constant" => "a buffer",
                "local" => "local memory",
                _ => "a private variable",
            };
            (Cause::OutOfBounds, format!("a {} outside {object}", if is_write { "write" } else { "read" }))
        }
        // An array of one element at a structure's end is the old way to write one of any length.
        (words, _) if words.ends_with("static array size (1)") || words.ends_with("static array size (0)") => {
            return None;
        }
        (words, _) if words.contains("static array size") => {
            detail = format!(": {words}");
            (Cause::OutOfBounds, "an index outside an array".into())
        }
        (words, Some(space)) if words.contains("data race") => {
            // A loop of compare-and-swap starts from a plain load, and is right whatever that gives.
            let is_atomic = |entity: &Entity| entity.instruction.contains("atom");
            let is_load = |entity: &Entity| entity.instruction.contains("= load ");
            if words.starts_with("read-write") && entities.iter().any(is_atomic) && entities.iter().any(is_load) {
                return None;
            }
            let other = entities.get(1).map(|it| place(it.item, it.line.map(|line| line.1))).unwrap_or_default();
            detail = format!(", with an access{other}");
            if space == "global" && entities.get(1).is_some_and(|other| other.group == first.group) {
                detail += "; within a work-group, only a barrier with CLK_GLOBAL_MEM_FENCE orders them";
            }
            (Cause::Race, format!("a {} race in {space} memory", words.split(' ').next()?))
        }
        (words, _) if words.contains("divergence") => {
            (Cause::Race, "a barrier that only some work-items of a work-group reach".into())
        }
        (words, _) if words.contains("uninitialized") => {
            let what = match words.split(' ').nth(1) {
                Some("value") => "a store of an uninitialised value",
                Some("address") => "an access through an uninitialised address",
                _ => "a branch or selection that depends on an uninitialised value",
            };
            (Cause::Uninitialised, what.into())
        }
        _ => return Some(OclgrindMessage::Warning(format!("{words}{}", place(None, first.line.map(|line| line.1))))),
    };
    let is_scalar = ["<", "memcpy", "memmove"].iter().all(|sign| !first.instruction.contains(sign));
    let (item, is_local) = (first.item, space == Some("local"));
    Some(OclgrindMessage::Report(OclgrindReport { cause, message, line, item, is_local, is_write, is_scalar, detail }))
}

/// Puts out-of-bounds writes first. Drops the races on the same lines, which those writes cause.
pub(super) fn drop_consequences(reports: &mut Vec<OclgrindReport>) {
    let writes: Vec<_> = reports.iter().filter(|report| report.is_write).map(|report| report.line.clone()).collect();
    reports.retain(|report| report.cause != Cause::Race || !writes.contains(&report.line));
    reports.sort_by_key(|report| !report.is_write);
}
