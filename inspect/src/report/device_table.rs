//! Builds a report's table of kernels against the devices at hand.

use super::Error;
use crate::matrix::{Matrix, OUTLIER_CAVEAT, Row, column_name};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::Runner;
use serde::Serialize;

#[derive(Clone, Serialize)]
struct Column {
    name: String,
    device: String,
}

#[derive(Clone, Serialize)]
pub(super) struct DeviceTable {
    caption: String,
    columns: Vec<Column>,
    rows: Vec<Row>,
    conclusion: Option<String>,
}

impl DeviceTable {
    /// For the calls up to `until`. One device makes no table.
    pub fn new(trace: &Trace, runners: &[&Runner], until: Option<CallIndex>) -> Result<Option<Self>, Error> {
        if runners.len() < 2 {
            return Ok(None);
        }
        let matrix = Matrix::run_until(trace, runners, until, &|_, _| ())?;
        let (rows, left_out) = matrix.shown_rows();
        let scope = until.map_or("The whole trace".into(), |call| format!("The calls up to {call}"));
        let rest = if left_out == 0 { String::new() } else { format!(" {left_out} more kernels agree everywhere.") };
        let targets = Vec::from_iter(runners.iter().map(|runner| &runner.target));
        let column = |at: usize| {
            let failure = if matrix.outcomes[at].is_err() { ", on which the trace could not be run" } else { "" };
            Column { name: column_name(at), device: format!("{}{failure}", targets[at].device) }
        };
        // The report has more evidence than these devices, such as the simulator's and that of other builds.
        let has_majority = matrix.preferred().is_some_and(|it| it.has_majority());
        let conclusion = matrix.conclusion(&targets).filter(|_| has_majority);
        Ok((!rows.is_empty()).then(|| Self {
            caption: format!("{scope}, as `clreplay matrix` shows them.{rest}"),
            columns: (0..runners.len()).map(column).collect(),
            rows: rows.into_iter().cloned().collect(),
            conclusion: conclusion.map(|it| format!("Among these, the {it}. {OUTLIER_CAVEAT}.")),
        }))
    }
}
