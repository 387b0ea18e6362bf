//! Parses the `A-B` that names a range on the command line.

use clreplay_format::CallIndex;
use std::ops::RangeInclusive;

/// Parses `A-B`, `A-`, `-B` or `A`, for clap's `value_parser`. Both ends are included.
pub fn numbers(text: &str) -> Result<RangeInclusive<u64>, String> {
    let wrong = || "expected a number or a range of them, such as 12, 10-20 or 10-".to_owned();
    let end = |end: &str, open| if end.is_empty() { Ok(open) } else { end.parse().map_err(|_| wrong()) };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (end(first.trim(), 0)?, end(last.trim(), u64::MAX)?) {
        _ if first.is_empty() && last.is_empty() => Err(wrong()),
        (first, last) if first > last => Err(format!("the range runs backwards; did you mean {last}-{first}?")),
        (first, last) => Ok(first..=last),
    }
}

/// The same for calls.
pub fn calls(text: &str) -> Result<RangeInclusive<CallIndex>, String> {
    numbers(text).map(|range| CallIndex(*range.start())..=CallIndex(*range.end()))
}
