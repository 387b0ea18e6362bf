//! Leaves out of a report what its sender may not share. docs/report.md says what goes and what remains.
//!
//! The trace is redacted before anything else looks at it, so that no log, excerpt or program can quote what is gone.
//! Only what a replay needs is copied. A last search of every file refuses to write one that still holds a name.

mod binaries;
mod data;
mod names;
mod records;
mod source;
mod survival;

pub(super) use names::PrivateNames;

use super::smaller::without_edits;
use super::{Disclosed, Error, FailureAnalysis};
use crate::copy;
use clreplay_format::{CallIndex, Fact, Text, Trace, try_for_each_blob};
use clreplay_model::reasons::ReportNote;
use clreplay_replay::{Runner, Settings};

const REPORT_FILES: [&str; 3] =
    [include_str!("../report.md.jinja"), include_str!("../page.html.jinja"), include_str!("../page.css")];

/// A trace without paths, names, command lines, variables or comments, to make a report from.
pub struct Redacted {
    /// The trace. It has the user's edits in it, so it is run without them.
    pub trace: Trace,
    /// What a report of it cannot show, each a sentence.
    pub notes: Vec<String>,
    pub(super) names: PrivateNames,
    keeps_strings: bool,
}

/// A bundle's trace once its data and binaries are redacted too.
pub(super) struct RedactedBundle {
    pub trace: Trace,
    /// Whether all of its programs can still be built.
    pub can_run: bool,
    /// What is left of the app's data, in words.
    pub data: String,
    pub notes: Vec<ReportNote>,
}

impl Redacted {
    /// `identity` holds this machine's home folder and names. With a `runner`, the failure must survive.
    pub fn new(
        trace: &Trace,
        settings: &Settings,
        [runner, reference]: [Option<&Runner>; 2],
        identity: &[Text],
    ) -> Result<Self, Error> {
        let own_text: Vec<_> = REPORT_FILES.into_iter().chain(crate::export::fixed_text()).collect();
        let names = PrivateNames::new(identity, trace, &own_text);
        let edited = copy::with_edits(trace, settings)?;
        let (trace, mut has_printed) = (edited.as_ref().unwrap_or(trace), false);
        // What a kernel prints changes with its strings, so that cannot be the failure to keep.
        let trace = &copy::changed(trace, trace.summary(), |call| {
            has_printed |= call.printed().is_some_and(|text| !text.is_empty());
            call.facts.retain(|(_, fact)| !matches!(fact, Fact::Printed(_)));
            Ok(())
        })?;
        let notes = Vec::from_iter(has_printed.then(|| ReportNote::PrintfLeftOut.to_string()));
        let (runner, reference) = (runner.map(without_edits), reference.map(without_edits));
        for keeps_strings in [false, true] {
            let redacted = records::redacted(trace, &names, keeps_strings)?;
            let survives =
                |runner| survival::fail_alike([trace, &redacted], runner, reference.as_ref(), !keeps_strings);
            if runner.as_ref().map_or(Ok(true), survives)? {
                return Ok(Self { trace: redacted, notes, names, keeps_strings });
            }
        }
        Err(Error::LostByRedacting)
    }

    /// What any report that is made from it discloses, whether or not it is in a bundle.
    pub fn disclosed(&self) -> Vec<Disclosed> {
        let strings = if self.keeps_strings { "and its strings, which the failure needs" } else { "without strings" };
        let common = match self.names.too_common {
            0 => String::new(),
            count => format!("; {count} of the names are too short or too common to look for"),
        };
        let items = [
            ("the report", "lines of source, the call's arguments, and the first values that differ".into()),
            ("source", format!("its code, identifiers and line numbers, {strings}; the build options that it uses")),
            ("machines", "the system, device and driver on which it was recorded and replayed".into()),
            ("left out", "paths, command lines, variables, comments, recorded logs and messages, printf output, binaries and pictures".into()),
            ("names", format!("none of this machine's user, home folder or host, nor of a home folder in the trace's paths{common}")),
        ];
        items.into_iter().map(|(what, detail)| Disclosed { what, detail }).collect()
    }

    /// `trace` is the one for the bundle. Only a trace that `is_cut` down to the failure is tried with other data.
    pub(super) fn for_bundle(
        &self,
        analysis: &FailureAnalysis,
        trace: &Trace,
        is_cut: bool,
    ) -> Result<RedactedBundle, Error> {
        let test = is_cut.then(|| survival::FailureTest::new(analysis, trace)).flatten();
        let data = data::replaced(trace, &self.names, test.as_ref())?;
        // Recording it again has added this machine's devices and logs.
        let trace = records::redacted(&data.trace, &self.names, self.keeps_strings)?;
        let (trace, lacks_program) = binaries::left_out(&trace, &self.names)?;
        let can_run = !lacks_program && !analysis.settings.recorded_binaries;
        let notes =
            [(!can_run).then_some(ReportNote::BinaryLeftOut), data.may_be_stale.then_some(ReportNote::TextOverwritten)];
        let why = if test.is_some() { "the failure needs them" } else { "other data could not be tried here" };
        let data = match (data.remaining, data.replaced) {
            (0, replaced) => format!("none of the app's buffers or images; {replaced} bytes are made up"),
            (remaining, _) => {
                format!("{remaining} bytes of the app's buffers and images and what they compute, since {why}")
            }
        };
        Ok(RedactedBundle { trace, can_run, data, notes: notes.into_iter().flatten().collect() })
    }
}

impl PrivateNames {
    /// Refuses a file that holds a name.
    pub(in crate::report) fn search_file(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let is_data = name.contains("/data/");
        let is_found = if is_data { self.are_in_data(bytes) } else { self.are_in_text(bytes) };
        match is_found || self.are_in_text(name.as_bytes()) {
            true => Err(Error::WouldDisclose(self.removed_from_str(name))),
            false => Ok(()),
        }
    }

    /// The same for a trace, all of whose records and blobs are searched unpacked.
    pub(in crate::report) fn search_trace(&self, name: &str, trace: &Trace) -> Result<(), Error> {
        let search =
            |bytes: &[u8]| if self.are_in_data(bytes) { Err(Error::WouldDisclose(name.into())) } else { Ok(()) };
        let encoding = bincode::config::standard();
        search(&bincode::serde::encode_to_vec(trace.summary(), encoding).map_err(std::io::Error::other)?)?;
        for call in trace.calls(CallIndex(0)) {
            let mut call = call?;
            search(&bincode::serde::encode_to_vec(&call, encoding).map_err(std::io::Error::other)?)?;
            try_for_each_blob(&mut call, |blob, _| search(&trace.read(blob)?))?;
        }
        Ok(())
    }
}
