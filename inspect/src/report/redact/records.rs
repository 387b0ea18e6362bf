//! Copies a trace with only those of its texts that a replay needs.
//!
//! The matches here name every variant, so that a new kind of record cannot get through unexamined.

use super::data;
use super::names::PrivateNames;
use super::source::SourceRedactor;
use crate::copy;
use crate::report::Error;
use crate::synthetic::set_source;
use clreplay_format::{Blob, Call, CallIndex, Damage, Fact, Info, Key, Kind, ObjectId, Origin, Process, Role};
use clreplay_format::{Summary, Text, Trace, Value};
use clreplay_model::{Cursor, TranslationUnit, portability};
use clreplay_source::BuildOptions;
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// An answer to a query is kept if it is no longer than a number.
const MAX_ANSWER_LENGTH: usize = 8;

/// Whether an answer about a platform or device describes its model, and not this very one.
fn describes_model(query: u32) -> bool {
    let identifiers = cl::CL_DEVICE_UUID_KHR..=cl::CL_DEVICE_NODE_MASK_KHR;
    let usm = cl::CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL..=cl::CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL;
    let is_core = query < cl::CL_CONTEXT_REFERENCE_COUNT && !identifiers.contains(&query);
    is_core || usm.contains(&query) || query == cl::CL_DEVICE_SUB_GROUP_SIZES_INTEL
}

/// The trace without its paths, names, comments and messages. Its data and binaries are as they were.
pub(super) fn redacted(trace: &Trace, names: &PrivateNames, keeps_strings: bool) -> Result<Trace, Error> {
    let sources = SourceRedactor::new(names, keeps_strings);
    let mut redactor =
        CallRedactor { trace, names, keeps_strings, sources, texts: Default::default(), options: Default::default() };
    redactor.read_builds()?;
    Ok(copy::changed(trace, &summary(trace.summary(), names), |call| redactor.redact(call))?)
}

fn summary(summary: &Summary, names: &PrivateNames) -> Summary {
    let (mut summary, cleaned) = (summary.clone(), |text: &Text| Text(names.removed_from(text)));
    let Origin { tool, contents, system, derivation, .. } = &summary.origin;
    let (tool, system, derivation) = (cleaned(tool), cleaned(system), derivation.iter().map(cleaned).collect());
    summary.origin = Origin { tool, contents: *contents, system, derivation, ..Origin::default() };
    for process in summary.processes.iter_mut().map(|it| &mut it.process) {
        *process = Process { id: process.id, forked_from: process.forked_from, ..Process::default() };
    }
    for Info(answers) in summary.devices.iter_mut().flat_map(|device| [&mut device.platform, &mut device.info]) {
        answers.retain(|(query, _)| describes_model(*query));
        answers.iter_mut().for_each(|(_, answer)| names.overwrite_in_text(&mut answer.0));
    }
    summary.limitations.iter_mut().for_each(|limitation| limitation.message = cleaned(&limitation.message));
    summary
}

struct CallRedactor<'a> {
    trace: &'a Trace,
    names: &'a PrivateNames,
    keeps_strings: bool,
    sources: SourceRedactor<'a>,
    /// The text of each program that is built, with its includes in place.
    texts: FxHashMap<ObjectId, Vec<u8>>,
    /// The options of each build of such a program.
    options: FxHashMap<CallIndex, Text>,
}

impl CallRedactor<'_> {
    /// Only a program's build tells which files its source includes.
    fn read_builds(&mut self) -> Result<(), Damage> {
        let mut cursor = Cursor::recorded(self.trace);
        while let Some(Ok(call)) = cursor.next() {
            let unit = TranslationUnit::of_call(self.trace, &call, cursor.state(), &())?;
            let Some((program, unit)) = call.handle(Kind::Program).zip(unit) else { continue };
            let (text, mut options) =
                (self.sources.source(&unit.text), BuildOptions::parse(call.get(Key::options).bytes()));
            options.retain(|it| !it.text.starts_with(b"-include") || unit.options.iter().any(|kept| kept == it));
            self.options.insert(call.index, self.sources.options(&options, Some(&text)));
            self.texts.insert(program, text);
        }
        Ok(())
    }

    fn redact(&mut self, call: &mut Call) -> Result<(), Damage> {
        let (names, index) = (self.names, call.index);
        if self.options.contains_key(&index) {
            portability::drop_headers(call);
        }
        for (param, value) in call.function.params.iter().zip(&mut call.args) {
            match value {
                Value::Bytes(text) if param.key == Key::options => {
                    let built = self.options.remove(&index);
                    *text = built.unwrap_or_else(|| self.sources.options(&BuildOptions::parse(text), None));
                }
                Value::Bytes(bytes) if param.role.is_output() && bytes.len() > MAX_ANSWER_LENGTH => {
                    *value = Value::Present
                }
                Value::Bytes(text) if param.role == Role::Name => text.0 = names.removed_from(text),
                Value::Bytes(bytes) => {
                    // A struct may hold a C string. Numbers that only look like text seldom come with its closing zero.
                    let may_hold_text = param.key == Key::arg_value && bytes.len() > size_of::<u64>();
                    let text_end = bytes.iter().rposition(|byte| *byte == 0).filter(|_| may_hold_text).unwrap_or(0);
                    data::overwrite(&mut bytes.0[..text_end], names, !self.keeps_strings);
                    names.overwrite_in_data(&mut bytes.0);
                }
                Value::Texts(texts) => texts.iter_mut().flatten().for_each(|text| *text = "left out".into()),
                // Sources follow, and `binaries` sees to the other blobs.
                Value::Blobs(_) | Value::Null | Value::Present | Value::Number(_) | Value::Numbers(_) => {}
                Value::Object(_) | Value::Objects(_) | Value::Pointer(_) | Value::Pointers(_) | Value::Either(..) => {}
            }
        }
        let strings: Vec<Blob> = call.get(Key::strings).blobs().cloned().collect();
        if !strings.is_empty() {
            let text = match call.result().and_then(|program| self.texts.remove(&program)) {
                Some(built) => built,
                None => self.sources.source(&self.trace.read_joined(&strings)?),
            };
            set_source(call, &text);
        }
        call.kernel.iter_mut().for_each(|name| names.overwrite_in_text(&mut name.0));
        call.facts.retain_mut(|(_, fact)| self.redact_fact(fact));
        Ok(())
    }

    /// Gives whether the fact stays.
    fn redact_fact(&self, fact: &mut Fact) -> bool {
        match fact {
            Fact::Includes(_) | Fact::Message(_) | Fact::Printed(_) => return false,
            Fact::Built(built) => built.log = self.sources.log(&built.log),
            Fact::Kernel(kernel) => {
                self.names.overwrite_in_text(&mut kernel.name.0);
                // The name of a type may say in which file it is declared.
                let texts = kernel.params.iter_mut().flat_map(|info| &mut info.0);
                let texts =
                    texts.filter(|(query, _)| [cl::CL_KERNEL_ARG_NAME, cl::CL_KERNEL_ARG_TYPE_NAME].contains(query));
                texts.for_each(|(_, text)| text.0 = self.names.removed_from(text));
            }
            // `data` sees to these.
            Fact::Upload(_) | Fact::Download(_) | Fact::Snapshot(_) => {}
            Fact::Overlapped | Fact::Unwritten(_) | Fact::Completed(..) | Fact::Devices(_) => {}
            Fact::Address(_) | Fact::DeviceAddress(_) | Fact::Shared(_) | Fact::CalledBack(_) | Fact::Reused(_) => {}
            Fact::Imported(_) | Fact::Waiting | Fact::DuringExit | Fact::Unwound(_) => {}
        }
        true
    }
}
