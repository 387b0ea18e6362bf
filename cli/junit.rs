//! Writes results as JUnit XML.

use crate::finding::shown;
use crate::save;
use anyhow::Context;
use clreplay_format::Trace;
use clreplay_inspect::run::RunOutcome;
use clreplay_replay::{Finding, Verdict};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

const FAILURE: &str = "failure";
const ERROR: &str = "error";

/// The result of one trace, or of one device.
pub struct TestCase {
    name: String,
    time: Duration,
    /// The element that says what is wrong, with its type.
    problem: Option<(&'static str, String)>,
    message: String,
    text: String,
}

impl TestCase {
    /// A finding is a failure. Whatever gives exit status 2 is an error, so that no CI counts it as passed.
    pub fn new(name: &str, result: Result<(&RunOutcome, &str), &str>, time: Duration) -> Self {
        let (verdict, text) = match result {
            Ok((outcome, text)) => (Some(after_handled(outcome).map_or(outcome.verdict, |it| it.verdict)), text),
            Err(error) => (None, error),
        };
        let is_headline = |line: &&str| !line.is_empty() && !line.starts_with(' ') && !line.ends_with("printed:");
        let is_second = result.is_ok_and(|(outcome, _)| after_handled(outcome).is_some());
        let message = text.lines().filter(is_headline).nth(is_second.into()).unwrap_or_default();
        Self::with_verdict(name, verdict, message, text, time)
    }

    /// Without a verdict, it was not run.
    pub fn with_verdict(name: &str, verdict: Option<Verdict>, message: &str, text: &str, time: Duration) -> Self {
        let problem = match verdict {
            Some(Verdict::Same) => None,
            Some(verdict) => Some((if verdict.is_finding() { FAILURE } else { ERROR }, verdict.to_string())),
            None => Some((ERROR, "not-run".into())),
        };
        let (name, message) = (xml_safe(name), xml_safe(message));
        Self { name, time, problem, message, text: text.lines().map(|line| xml_safe(line) + "\n").collect() }
    }
}

/// The file that `--junit` names, which is written whole or not at all.
pub struct JunitFile<'a> {
    file: save::OutputFile,
    path: &'a Path,
}

impl<'a> JunitFile<'a> {
    pub fn create(path: &'a Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        let file = save::OutputFile::beside(path, inputs)?;
        // `--junit *.cltrace` takes the first trace for the file to write.
        let is_trace = path.is_file() && Trace::open(path).is_ok();
        anyhow::ensure!(!is_trace, "{}: it is a trace; give --junit a file of its own", save::cannot_write(path));
        Ok(Self { file, path })
    }

    pub fn write(self, command: &str, cases: &[TestCase]) -> anyhow::Result<()> {
        write(self.file.file()?, command, cases).with_context(|| save::cannot_write(self.path))?;
        self.file.commit()
    }
}

/// The fault that follows a failure which the app handled. It says more about a test case than that failure does.
fn after_handled(outcome: &RunOutcome) -> Option<&Finding> {
    outcome.unhandled().filter(|next| next.verdict.is_finding() && outcome.first() != Some(next))
}

/// XML has no way to write most control characters, nor the last two of the first plane.
fn xml_safe(line: &str) -> String {
    shown(line).to_string().replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

fn write(file: impl Write, command: &str, cases: &[TestCase]) -> io::Result<()> {
    let seconds = |time: Duration| format!("{:.3}", time.as_secs_f64());
    let count = |element| cases.iter().filter(|case| case.problem.as_ref().is_some_and(|it| it.0 == element)).count();
    let suite = format!("clreplay.{command}");
    let totals = [
        ("name", suite.clone()),
        ("tests", cases.len().to_string()),
        ("failures", count(FAILURE).to_string()),
        ("errors", count(ERROR).to_string()),
        ("time", seconds(cases.iter().map(|case| case.time).sum())),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let write_case = |xml: &mut Writer<_>, case: &TestCase| {
        let attributes = [("classname", &*suite), ("name", &case.name), ("time", &seconds(case.time))];
        let element = xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
            let inner = match &case.problem {
                Some((name, kind)) => {
                    xml.create_element(*name).with_attributes([("type", &**kind), ("message", &case.message)])
                }
                None => xml.create_element("system-out"),
            };
            inner.write_text_content(BytesText::new(&case.text)).map(drop)
        });
        element.map(drop)
    };
    let mut xml = Writer::new_with_indent(BufWriter::new(file), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals());
        suite.write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case))).map(drop)
    })?;
    writeln!(xml.get_mut())?;
    xml.get_mut().flush()
}
