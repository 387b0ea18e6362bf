//! The table of kernels that `info` prints.

use clreplay_format::{CallIndex, Text, Trace};
use clreplay_inspect::describe::{DeviceTimes, KernelRow, KernelTable};
use clreplay_model::readable_kernel_name;

/// The table takes a pass over the calls, and `info` is quick on a trace of any length. This many take some 50 ms.
const MAX_CALLS: u64 = 200_000;

/// More kernels than this are only counted, unless all are asked for.
const MAX_ROWS: usize = 20;

/// `None` if the trace is too long, and not `verbose`.
pub fn read(trace: &Trace, verbose: bool) -> Option<Vec<KernelRow>> {
    (verbose || trace.summary().calls <= MAX_CALLS).then(|| {
        let (mut table, device_times) = (KernelTable::default(), DeviceTimes::of(trace));
        trace.calls(CallIndex(0)).map_while(Result::ok).for_each(|call| table.add_with(&call, &device_times));
        table.rows()
    })
}

pub fn lines(rows: Option<&[KernelRow]>, verbose: bool) -> Vec<String> {
    let rows = match rows {
        None => return vec![format!("not listed for more than {MAX_CALLS} calls; --verbose reads them all")],
        Some([]) => return vec!["none".into()],
        Some(rows) => rows,
    };
    let shown = if verbose { rows.len() } else { rows.len().min(MAX_ROWS) };
    let mut lines = vec![format!("{:>8}  {:>12}  name", "launches", "time")];
    lines.extend(rows[..shown].iter().map(|KernelRow { name, launches, failed, timed, seconds, .. }| {
        let time = seconds.map_or("-".into(), |seconds| format!("{:.3} ms", seconds * 1e3));
        let partly = if (1..*launches).contains(timed) { format!(", {timed} timed") } else { String::new() };
        let failed = if *failed > 0 { format!(", {failed} failed") } else { String::new() };
        format!("{launches:>8}  {time:>12}  {}{partly}{failed}", Text::from(&*readable_kernel_name(name)))
    }));
    lines.extend((shown < rows.len()).then(|| format!("and {} more, which --verbose lists", rows.len() - shown)));
    lines
}
