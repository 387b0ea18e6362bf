//! Turns what the page asks for into the words of a subcommand.

use crate::commands::{Commands, flag};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ffi::OsString;
use std::path::Path;

/// The names of a job's files, in its folder.
pub const SOURCES: &str = "src";
pub const BUNDLE: &str = "bug.zip";
pub const ACTUAL: &str = "actual.cltrace";
pub const EXPECTED: &str = "expected.cltrace";

/// The page chooses among these, and gives no words of its own. So it cannot name a file or turn the sandbox off.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Work {
    Devices,
    Bisect { all: bool },
    Explain { call: Option<u64> },
    Report { redact: bool },
    History { call: u64, value: ValueName, reruns: u32 },
    Values { call: u64, work_item: Option<[u64; 3]>, value: Option<ValueName> },
    Compute { call: u64 },
    Rerun { call: u64 },
}

/// One value, of an argument or else of an object.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ValueName {
    arg: Option<u32>,
    object: String,
    index: u64,
    #[serde(rename = "type")]
    scalar: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRequest {
    #[serde(flatten)]
    pub work: Work,
    /// As `clreplay devices` numbers them.
    device: Option<u32>,
    reference: Option<u32>,
    /// Whether the user's edits are built.
    #[serde(default)]
    pub edited: bool,
    #[serde(default)]
    build_options: String,
}

/// A flag with a value that is text from the page, joined so that it cannot pass for another flag.
fn joined(name: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') { vec![format!("{name}={value}")] } else { flag(name, Some(value)) }
}

fn switch(name: &str, is_on: bool) -> Vec<String> {
    Vec::from_iter(is_on.then(|| name.into()))
}

impl ValueName {
    fn flags(&self) -> Vec<String> {
        let holder = self.arg.map_or_else(|| joined("--object", &self.object), |arg| flag("--arg", Some(arg)));
        [holder, flag("--index", Some(self.index)), joined("--type", &self.scalar)].concat()
    }
}

impl Work {
    /// The subcommand, with its own flags.
    fn words(&self) -> (&'static str, Vec<String>) {
        let at = |call: &u64| flag("--call", Some(call));
        match self {
            Self::Devices => ("devices", switch("--all", true)),
            Self::Bisect { all } => ("bisect", switch("--all", *all)),
            Self::Explain { call } => ("explain", flag("--call", *call)),
            Self::Report { redact } => ("report", switch("--redact", *redact)),
            Self::History { call, value, reruns } => {
                ("history", [at(call), value.flags(), flag("--reruns", Some(reruns))].concat())
            }
            Self::Values { call, work_item, value } => {
                let work_item = flag("--work-item", work_item.map(|[x, y, z]| format!("{x},{y},{z}")));
                let which = value.as_ref().map_or(work_item, ValueName::flags);
                ("debug", [at(call), which, switch("--values", true)].concat())
            }
            Self::Compute { call } => ("compute", at(call)),
            Self::Rerun { call } => ("rerun", at(call)),
        }
    }
}

impl JobRequest {
    /// The flags that say where and how the trace runs, but for `--sources`.
    fn running(&self) -> Vec<String> {
        let options = Some(&self.build_options).filter(|options| !options.trim().is_empty());
        let options = options.map(|options| joined("--build-options", options)).unwrap_or_default();
        [flag("--device", self.device), flag("--reference", self.reference), options].concat()
    }

    /// The arguments of the process that does it, with its files in `folder`.
    pub fn arguments(&self, trace: &Path, folder: &Path) -> Vec<OsString> {
        let (subcommand, own) = self.work.words();
        let file = |flag: &str, name: &str| vec![flag.into(), folder.join(name).into_os_string()];
        let json = vec![OsString::from("--json")];
        let mut files = match self.work {
            Work::Devices => json,
            Work::Report { .. } => [vec![trace.into()], file("--output", BUNDLE), json].concat(),
            Work::Compute { .. } | Work::Rerun { .. } => {
                [vec![trace.into()], file("--actual", ACTUAL), file("--expected", EXPECTED)].concat()
            }
            _ => [vec![trace.into()], json].concat(),
        };
        if self.edited {
            files.extend(file("--sources", SOURCES));
        }
        let words = ["view-job".into(), subcommand.into()].into_iter().chain(own).chain(self.running());
        words.map(OsString::from).chain(files).collect()
    }

    /// What a user would type for the same answer.
    pub fn commands(&self, commands: &Commands, result: Option<&Value>) -> Vec<String> {
        let (subcommand, own) = self.work.words();
        let running = [self.running(), flag("--sources", self.edited.then_some(SOURCES))].concat();
        let on_trace = |subcommand, output: Option<&str>, running: &[String]| {
            commands.line(subcommand, &[&own[..], &flag("-o", output), running].concat())
        };
        match self.work {
            Work::Devices => vec!["clreplay devices".into()],
            Work::Report { .. } => vec![on_trace(subcommand, Some(BUNDLE), &running)],
            Work::Compute { .. } => vec![on_trace("trim", Some("call.cltrace"), &running)],
            Work::Rerun { .. } if result.is_some_and(|it| it["inputs"] == "whole-trace") => {
                vec![commands.line("bisect", &running)]
            }
            Work::Rerun { .. } => {
                let from_reference = self.reference.filter(|_| result.is_some_and(|it| it["inputs"] == "reference"));
                let flags = String::from_iter(running.iter().map(|word| format!(" {}", commands.quoted(word))));
                vec![
                    on_trace("trim", Some("call.cltrace"), &flag("--device", from_reference)),
                    format!("clreplay bisect call.cltrace{flags}"),
                ]
            }
            _ => vec![on_trace(subcommand, None, &running)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn text_from_the_page_never_becomes_a_flag() {
        let value = json!({"object": "--no-sandbox", "index": 0, "type": "--no-sandbox"});
        let asked = json!({"kind": "history", "call": 1, "reruns": 1, "value": value, "build_options": "--no-sandbox"});
        let words = serde_json::from_value::<JobRequest>(asked).unwrap().arguments(Path::new("/t"), Path::new("/f"));
        let flags = words.iter().filter_map(|word| word.to_str()).filter(|word| word.contains("sandbox"));
        assert!(flags.eq(["--object=--no-sandbox", "--type=--no-sandbox", "--build-options=--no-sandbox"]));
    }
}
