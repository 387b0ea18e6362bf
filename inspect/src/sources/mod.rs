//! The distinct texts that a trace's programs are built from.

mod folder;

pub use folder::{Edits, Error, edits};

use clreplay_format::{Action, Blob, CallIndex, Code, Damage, Key, Kind, Text, Trace, block_hash};
use clreplay_model::Cursor;
use clreplay_source::SpirvModule;
use std::collections::{BTreeMap, BTreeSet};

/// One distinct text that a compiler was given.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// The text: a program's strings joined, an included file or a header.
    pub text: Text,
    /// The first call that gave it.
    pub call: CallIndex,
    /// The paths by which it is included; none for a program.
    pub included_as: BTreeSet<Text>,
    /// The kernels that were made of it, in order.
    pub kernels: Vec<Text>,
    /// The options that it was built with.
    pub options: BTreeSet<Text>,
}

/// The texts of a trace.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Each distinct one, in the order of their first calls.
    pub texts: Vec<Source>,
    /// The calls that made a program whose source the trace lacks.
    pub without_source: Vec<CallIndex>,
}

/// Gathers each text once, and reads each blob once.
#[derive(Default)]
struct Collector {
    sources: Sources,
    by_blobs: std::collections::HashMap<Vec<Blob>, usize>,
    by_hash: BTreeMap<u128, usize>,
}

impl Collector {
    fn source(&mut self, trace: &Trace, strings: &[Blob], call: CallIndex) -> Result<&mut Source, Damage> {
        let texts = &mut self.sources.texts;
        if !self.by_blobs.contains_key(strings) {
            let text = Text(trace.read_joined(strings)?);
            let at = *self.by_hash.entry(block_hash(&text)).or_insert(texts.len());
            if at == texts.len() {
                texts.push(Source { text, call, ..Source::default() });
            }
            self.by_blobs.insert(strings.to_vec(), at);
        }
        Ok(&mut texts[self.by_blobs[strings]])
    }
}

/// Every text that the trace's programs are built from.
pub fn gather(trace: &Trace) -> Result<Sources, Damage> {
    let (mut cursor, mut collector) = (Cursor::recorded(trace), Collector::default());
    while let Some(call) = cursor.next().transpose()? {
        let state = cursor.state();
        if call.function.action == Action::MakeProgram && call.succeeded() {
            let program = state.new_program(&call);
            match &program.code {
                Code::Source(strings) => drop(collector.source(trace, strings, call.index)?),
                _ if program.sources().is_empty() => collector.sources.without_source.push(call.index),
                _ => {}
            }
        }
        let build = state.new_build(&call);
        for (name, strings) in build.iter().flat_map(|build| &build.headers) {
            collector.source(trace, strings, call.index)?.included_as.insert(name.clone());
        }
        for (path, blob) in build.iter().flat_map(|build| &build.includes.files) {
            collector.source(trace, std::slice::from_ref(blob), call.index)?.included_as.insert(path.clone());
        }
        cursor.apply();
        let state = cursor.state();
        let kernels: Vec<_> = call.created().filter_map(|(_, id)| Some(&state.kernel(id)?.info.name)).collect();
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        for part in program.filter(|_| build.is_some() || !kernels.is_empty()).iter().flat_map(|it| it.sources()) {
            let Code::Source(strings) = &part.code else { continue };
            let source = collector.source(trace, strings, call.index)?;
            source.options.extend(part.build.as_ref().map(|build| build.options.clone()));
            for &name in &kernels {
                if !source.kernels.contains(name) {
                    source.kernels.push(name.clone());
                }
            }
        }
    }
    Ok(collector.sources)
}

/// Each distinct SPIR-V module that the trace's programs are made from, as a source whose text is its bytes.
pub fn modules(trace: &Trace) -> Result<Vec<Source>, Damage> {
    let (mut cursor, mut collector) = (Cursor::recorded(trace), Collector::default());
    while let Some(call) = cursor.next().transpose()? {
        let state = cursor.state();
        if let Some(module) = call.get(Key::il).blobs().next() {
            collector.source(trace, std::slice::from_ref(module), call.index)?;
        }
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        if let Some((Code::Il(module), build)) = program.map(|it| &it.code).zip(state.new_build(&call)) {
            collector.source(trace, std::slice::from_ref(module), call.index)?.options.insert(build.options);
        }
    }
    let with_kernels = |source: Source| {
        let kernels = SpirvModule::parse(&source.text)?.kernels().map(Text::from).collect();
        Some(Source { kernels, ..source })
    };
    Ok(collector.sources.texts.into_iter().filter_map(with_kernels).collect())
}
