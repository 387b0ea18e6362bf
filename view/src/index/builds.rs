//! Lists a trace's distinct builds.

use clreplay_format::{Blob, Call, CallIndex, Code, Fact, Kind, State, Text};
use clreplay_model::readable_kernel_name;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The most builds that are listed, and the most kernels that are named for each.
const MAX_BUILDS: usize = 2000;
const MAX_KERNELS: usize = 8;

/// The builds of one source with the same options and the same result.
#[derive(Serialize)]
pub struct Build {
    /// The first of them.
    call: CallIndex,
    function: &'static str,
    count: u64,
    failed: bool,
    kernels: Vec<String>,
}

#[derive(Default)]
pub struct Builds {
    pub listed: Vec<Build>,
    /// How many more there are.
    pub unlisted: u64,
    by_source: FxHashMap<(Vec<Blob>, Text, bool), usize>,
    by_call: FxHashMap<CallIndex, usize>,
}

impl Builds {
    /// Takes in the next call, with the state before it.
    pub fn add(&mut self, call: &Call, state: &State) {
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        if let Some(build) = state.new_build(call) {
            let failed = call.outcome.is_none() || call.failure().is_some();
            let source = match program.map(|program| &program.code) {
                Some(Code::Source(strings)) => Some((strings.clone(), build.options, failed)),
                _ => None,
            };
            let place = source.as_ref().and_then(|it| self.by_source.get(it).copied()).unwrap_or(self.listed.len());
            if place == MAX_BUILDS {
                self.unlisted += 1;
                return;
            }
            if place == self.listed.len() {
                let (call, function) = (call.index, call.function.name);
                self.listed.push(Build { call, function, count: 0, failed, kernels: Vec::new() });
                self.by_source.extend(source.map(|source| (source, place)));
            }
            self.listed[place].count += 1;
            self.by_call.insert(call.index, place);
        }
        let Some(&place) = program.and_then(|program| self.by_call.get(&program.build.as_ref()?.call)) else { return };
        let named = &mut self.listed[place].kernels;
        for fact in call.facts() {
            let Fact::Kernel(kernel) = fact else { continue };
            let name = readable_kernel_name(&kernel.name.lossy()).into_owned();
            named.extend((named.len() < MAX_KERNELS && !named.contains(&name)).then_some(name));
        }
    }
}
