//! Reads Oclgrind's messages, leaving out those that it gives for correct kernels.

use crate::explain::Cause;
use crate::isolated::IsolatedLaunch;
use clreplay_replay::SourceLine;
use std::fmt;

/// Something that Oclgrind saw a kernel do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    /// What it points to.
    pub cause: Cause,
    /// What it is, in words that hold no address: "invalid write to global memory".
    pub message: String,
    /// Where in the source.
    pub line: Option<SourceLine>,
    /// The global id of the first work-item that did it.
    pub item: Option<[u64; 3]>,
    /// Whether it concerns local memory.
    pub is_local: bool,
    /// Whether it concerns one number, which has no padding and no unused lanes.
    pub(super) is_scalar: bool,
    /// More words, to follow the rest.
    pub(super) detail: String,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.message, place(self.item, self.line.as_ref().map(|it| it.line)), self.detail)
    }
}

fn place(item: Option<[u64; 3]>, line: Option<u32>) -> String {
    let item = item.map(|[x, y, z]| format!(" by work-item ({x},{y},{z})"));
    item.into_iter().chain(line.map(|line| format!(" at line {line}"))).collect()
}

pub(super) enum Message {
    Report(Report),
    /// An objection that is none of the causes.
    Remark(String),
    /// It met something that it does not simulate.
    GaveUp(String),
}

/// One work-item's part in a message.
#[derive(Default)]
struct Party<'a> {
    item: Option<[u64; 3]>,
    group: Option<&'a str>,
    instruction: &'a str,
    line: Option<(&'a str, u32)>,
}

/// The messages in Oclgrind's standard error. Each is a headline with indented lines below it.
pub(super) fn messages(lines: &[String], specimen: &IsolatedLaunch) -> Vec<Message> {
    let is_below = |line: &String| line.is_empty() || line.starts_with('\t');
    let blocks =
        lines.chunk_by(|_, next| is_below(next) || next.starts_with("Unsupported") || next.starts_with("Undefined"));
    let mut messages = Vec::new();
    let mut seen = rustc_hash::FxHashSet::default();
    for block in blocks.filter(|block| !is_below(&block[0])) {
        let (headline, parties) = (&block[0], parties(&block[1..]));
        if headline.contains("FATAL ERROR") {
            messages.push(Message::GaveUp(block.get(1).unwrap_or(headline).trim().into()));
        }
        // Finding a line's text takes a pass over the source, and one fault is reported by thousands of work-items.
        let kind = headline.split(" address ").next().unwrap_or_default();
        if !parties.is_empty() && seen.insert((kind, parties.iter().map(|party| party.line).collect::<Vec<_>>())) {
            messages.extend(weigh(kind, &parties, specimen));
        }
    }
    messages
}

fn parties(lines: &[String]) -> Vec<Party<'_>> {
    let mut parties = Vec::<Party>::new();
    for line in lines.iter().map(|line| line.trim()) {
        let label = line.split_once(':').map_or("", |(label, _)| label);
        if ["Entity", "First entity", "Second entity", "Work-item", "Work-group"].contains(&label) {
            let ids = line.split_once("Global(").and_then(|(_, rest)| rest.split_once(')')).map_or("", |(ids, _)| ids);
            let item = ids.split(',').map(|id| id.parse().ok()).collect::<Option<Vec<_>>>();
            parties.push(Party {
                item: item.and_then(|item| item.try_into().ok()),
                group: line.split_once("Group").map(|(_, group)| group),
                ..Party::default()
            });
        } else if let Some(party) = parties.last_mut().filter(|party| party.line.is_none()) {
            match line
                .strip_prefix("At line ")
                .and_then(|rest| Some((rest.split_once(' ')?.0, rest.split_once(" of ")?.1)))
            {
                Some((number, file)) => party.line = number.parse().ok().map(|it| (file.trim_end_matches(':'), it)),
                None if party.instruction.is_empty() => party.instruction = line,
                None => {}
            }
        }
    }
    parties
}

fn weigh(headline: &str, parties: &[Party], specimen: &IsolatedLaunch) -> Option<Message> {
    let first = parties.first()?;
    let line = first.line.and_then(|(file, line)| specimen.unit.as_ref()?.line(file, line));
    let space = ["global", "local", "private", "constant"].into_iter().find(|space| headline.contains(space));
    let (words, mut detail) = (headline.to_lowercase(), String::new());
    let (cause, message) = match (&*words, space) {
        (words, Some(space)) if words.contains(" of size ") => {
            let writes = words.starts_with("invalid write");
            let access = if writes { "write outside" } else { "read outside" };
            let object = match space {
                _ if first.instruction.contains("_image") => "an image",
                "global" | "constant" => "a buffer",
                "local" => "local memory",
                _ => "a private variable",
            };
            (Cause::OutOfBounds, format!("a {access} {object}"))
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
            let is_atomic = |party: &Party| party.instruction.contains("atom");
            if words.starts_with("read-write") && parties.iter().any(is_atomic) && parties.iter().any(is_load) {
                return None;
            }
            let other = parties.get(1).map(|it| place(it.item, it.line.map(|line| line.1))).unwrap_or_default();
            detail = format!(", against an access{other}");
            if space == "global" && parties.get(1).is_some_and(|other| other.group == first.group) {
                detail += "; within a work-group, only a barrier with CLK_GLOBAL_MEM_FENCE orders them";
            }
            (Cause::Race, format!("a {} race in {space} memory", words.split(' ').next()?))
        }
        (words, _) if words.contains("divergence") => {
            (Cause::Race, "a barrier that not all of a work-group reaches".into())
        }
        (words, _) if words.contains("uninitialized") => {
            let what = match words.split(' ').nth(1) {
                Some("value") => "a store of an uninitialised value",
                Some("address") => "an access through an uninitialised address",
                _ => "a choice that depends on an uninitialised value",
            };
            (Cause::Uninitialised, what.into())
        }
        _ => return Some(Message::Remark(format!("{words}{}", place(None, first.line.map(|line| line.1))))),
    };
    let is_scalar = ["<", "memcpy", "memmove"].iter().all(|sign| !first.instruction.contains(sign));
    let (item, is_local) = (first.item, space == Some("local"));
    Some(Message::Report(Report { cause, message, line, item, is_local, is_scalar, detail }))
}

fn is_load(party: &Party) -> bool {
    party.instruction.contains("= load ")
}

/// Puts writes outside an object first, and drops the races on lines that make them, which follow from them.
pub(super) fn drop_consequences(reports: &mut Vec<Report>) {
    let is_stray = |report: &Report| report.cause == Cause::OutOfBounds && report.message.contains("write");
    let strays: Vec<_> = reports.iter().filter(|report| is_stray(report)).map(|report| report.line.clone()).collect();
    reports.retain(|report| report.cause != Cause::Race || !strays.contains(&report.line));
    reports.sort_by_key(|report| !is_stray(report));
}
