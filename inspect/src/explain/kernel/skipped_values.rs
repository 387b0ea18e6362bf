//! Tells output that a kernel should have written from output that is left out by design.
//!
//! Values are skipped when some work-items store nothing where their neighbours do. Rows with a pitch, elements with a
//! stride, triangles, a halo, spare room at the end and lists with a count are all unwritten by design.

use clreplay_format::Ranges;
use std::collections::BTreeSet;
use std::ops::Range;

/// The most by which a range is taken to be rounded to whole work-groups.
const MAX_GROUP: u64 = 256;

/// One output of a launch, counted in elements.
pub(in crate::explain) struct Output {
    pub len: u64,
    pub written: Ranges,
    /// The launch's global size.
    pub range: Vec<u64>,
    /// Its number of work-groups, if the app chose their size.
    pub groups: Option<u64>,
    /// Its integer arguments, as they are and divided by the size of an element.
    pub scalars: Vec<u64>,
}

impl Output {
    pub fn items(&self) -> u64 {
        self.range.iter().fold(1, |product, size| size.saturating_mul(product)).max(1)
    }

    /// The elements that the kernel has skipped.
    pub fn skipped(&self) -> Ranges {
        let runs: Vec<_> = self.written.iter().collect();
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return Ranges::default() };
        let (start, end, count) = (first.start, last.end, self.written.size());
        let lengths = BTreeSet::from_iter(runs.iter().map(|run| run.end - run.start));
        let gaps = BTreeSet::from_iter(runs.windows(2).map(|pair| pair[1].start - pair[0].end));
        let is_regular = lengths.len() == 1 && gaps.len() <= 2;
        let checked = match () {
            _ if runs.len() == 1 && start == 0 => self.end_of_short_range(end),
            _ if is_triangular(&runs) => 0,
            // Every work-item has its share, or every work-group.
            _ if count.is_multiple_of(self.items()) || self.groups == Some(runs.len() as u64) && is_regular => 0,
            _ if is_regular && !self.has_idle_items(start..end, first.end - start, gaps.first().copied()) => 0,
            // A range that fills the array goes on past the last store.
            _ if self.items() == self.len && !self.scalars.contains(&end) => self.len,
            // A border goes all round.
            _ if is_regular && start + end == self.len => self.len,
            _ => end,
        };
        let mut skipped = Ranges::from(0..checked);
        runs.into_iter().for_each(|run| skipped.remove(run));
        skipped
    }

    /// For values that are all written up to `end`: the array's length, if the range was rounded down from that.
    fn end_of_short_range(&self, end: u64) -> u64 {
        let is_rounded_down = self.items() == end && end.is_multiple_of(16) && self.len - end < MAX_GROUP.min(end);
        if is_rounded_down && self.scalars.contains(&self.len) && !self.scalars.contains(&end) { self.len } else { 0 }
    }

    /// For runs of one length: whether the gaps belong to work-items, as the border of a stencil does, and are no pitch.
    fn has_idle_items(&self, span: Range<u64>, run: u64, gap: Option<u64>) -> bool {
        let is_given = |number| self.scalars.contains(&number);
        let has_rows = self.range.iter().skip(1).any(|size| *size > 1);
        let is_by_design = match (span.start, gap) {
            (0, Some(gap)) => has_rows || is_given(run) || is_given(run + gap),
            // A part of a larger array, or the inside of a halo, whose size the app has given.
            (start, gap) => is_given(run) && (is_given(start) || gap.is_none() || has_rows),
        };
        let per_item = [run, gap.unwrap_or(0), span.start].into_iter().fold(0, greatest_common_divisor);
        let covers = |each: u64| (span.end..2 * self.len + MAX_GROUP).contains(&self.items().saturating_mul(each));
        !is_by_design && (covers(1) || (covers(per_item) && self.items().saturating_mul(per_item) == self.len))
    }

    /// Whether another output's integers tell the app which values are there: as counts, or as flags.
    pub fn is_indexed_by(&self, integers: &[i64]) -> bool {
        let (count, sum) = (self.written.size(), integers.iter().fold(0i64, |sum, it| sum.saturating_add(*it)));
        if sum > 0 && count.is_multiple_of(sum as u64) && count / sum as u64 <= 4 {
            return true;
        }
        let each = self.len / integers.len().max(1) as u64;
        let is_written = |at: u64| self.written.overlaps(at * each..(at + 1) * each);
        let (present, absent): (Vec<_>, Vec<_>) = (0..).zip(integers).partition(|(at, _)| is_written(*at));
        let mark = absent.first().map(|(_, mark)| *mark);
        each > 0
            && mark.is_some()
            && absent.iter().all(|(_, it)| Some(*it) == mark)
            && present.iter().all(|(_, it)| Some(*it) != mark)
    }
}

/// Whether the runs are the rows of triangular matrices: evenly spaced, and longer or shorter by one step each time. The
/// pattern breaks only where the next matrix begins.
fn is_triangular(runs: &[Range<u64>]) -> bool {
    let step = |from: &Range<u64>, to: &Range<u64>| (to.start - from.start, to.end - from.end);
    let is_steady = |rows: &&[Range<u64>]| {
        let (of_start, of_end) = step(&rows[0], &rows[1]);
        of_start != of_end && step(&rows[1], &rows[2]) == (of_start, of_end)
    };
    2 * runs.windows(3).filter(is_steady).count() > runs.windows(3).len()
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(len: u64, range: &[u64], scalars: &[u64], is_written: impl Fn(u64) -> bool) -> Output {
        let written = (0..len).filter(|at| is_written(*at)).map(|at| at..at + 1).collect();
        Output { len, written, range: range.into(), groups: None, scalars: scalars.into() }
    }

    fn is_interior(at: u64) -> bool {
        (1..31).contains(&(at % 32)) && (1..31).contains(&(at / 32))
    }

    #[test]
    fn work_items_that_store_nothing_leave_skipped_values() {
        let skipped = |output: Output| output.skipped().size();
        assert_eq!(skipped(output(1000, &[1000], &[1000], |at| at % 5 != 0)), 200);
        assert_eq!(skipped(output(1000, &[1000], &[1000, 4], |at| at % 5 != 0)), 200);
        assert_eq!(skipped(output(1000, &[1024], &[1000], |at| at % 5 != 4)), 199);
        assert_eq!(skipped(output(1024, &[32, 32], &[32, 32], is_interior)), 124);
        assert_eq!(skipped(output(1024, &[48, 32], &[32, 32], is_interior)), 124);
        assert_eq!(skipped(output(100, &[100], &[100], |at| (1..99).contains(&at))), 2);
        assert_eq!(skipped(output(1000, &[64], &[1000], |at| ![3, 70, 71, 500].contains(&at))), 4);
        assert_eq!(skipped(output(400, &[100], &[], |at| at / 4 % 5 != 0)), 80);
        assert_eq!(skipped(output(1000, &[960], &[1000], |at| at < 960)), 40);
    }

    #[test]
    fn gaps_by_design_are_not_skipped() {
        let by_design = [
            output(4000, &[1000], &[], |at| at < 1000),
            output(1024, &[1024], &[900, 1024], |at| at < 900),
            output(1024, &[32, 32], &[30], |at| at % 32 < 30),
            output(1024, &[1024], &[30, 32], |at| at % 32 < 30),
            output(1024, &[30, 30], &[32], is_interior),
            output(400, &[128], &[100], |at| at % 4 != 3),
            output(1000, &[128], &[20, 100], |at| (20..120).contains(&at)),
            output(1024, &[32, 32], &[32], |at| at % 32 <= at / 32),
            output(1024, &[32], &[32], |at| at % 32 > at / 32),
            output(4096, &[32, 32, 4], &[32], |at| at % 32 >= at / 32 % 32),
            output(1024, &[32, 32], &[30], is_interior),
            output(1032, &[1024], &[1000], |at| (16..1016).contains(&at)),
            output(100, &[4], &[], |at| [3, 9, 10, 77].contains(&at)),
        ];
        by_design.iter().enumerate().for_each(|(at, output)| assert!(output.skipped().is_empty(), "{at}"));
    }

    #[test]
    fn counts_and_flags_say_which_values_are_there() {
        let lists = output(12, &[3], &[], |at| [0, 1, 8].contains(&at));
        assert!(lists.is_indexed_by(&[2, 0, 1]) && lists.is_indexed_by(&[7, -1, 9]));
        assert!(!lists.is_indexed_by(&[7, 7, 9]));
    }
}
