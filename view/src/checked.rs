//! Groups what `check` finds.

use clreplay_format::Trace;
use clreplay_inspect::check::{self, Remark};
use serde::Serialize;
use std::collections::HashMap;

/// The most kinds of finding, and of note, that are listed.
const MAX_LISTED: usize = 500;

/// What `check` finds.
#[derive(Serialize)]
pub struct Checked {
    findings: Vec<Similar>,
    notes: Vec<Similar>,
}

/// The remarks of one rule on one function or kernel.
#[derive(Serialize)]
struct Similar {
    #[serde(flatten)]
    first: Remark,
    count: u64,
}

impl Checked {
    pub fn new(trace: &Trace) -> Self {
        let check::CheckReport { findings, notes } = check::check(trace);
        Self { findings: grouped(findings), notes: grouped(notes) }
    }
}

fn grouped(remarks: Vec<Remark>) -> Vec<Similar> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for remark in remarks {
        let place = *places.entry((remark.rule, remark.function, remark.kernel.clone())).or_insert(groups.len());
        groups.extend((place == groups.len()).then_some(Similar { first: remark, count: 0 }));
        groups[place].count += 1;
    }
    groups.truncate(MAX_LISTED);
    groups
}
