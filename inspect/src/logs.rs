//! Picks what is worth showing from a compiler's log.

/// The lines that report an error.
pub(crate) fn errors(log: &str) -> impl Iterator<Item = &str> {
    log.lines().filter(|line| is_error(line))
}

/// Up to `max` lines. Those of a longer log begin at its first error, since warnings can fill pages before it.
pub fn excerpt(log: &str, max: usize) -> impl Iterator<Item = &str> {
    let start = log.lines().position(is_error).filter(|_| log.lines().nth(max).is_some());
    log.lines().skip(start.unwrap_or(0)).take(max)
}

/// A line of a log or of its source, cut to `max` characters. Some apps put a whole program on one.
pub fn clipped(line: &str, max: usize) -> String {
    line.char_indices().nth(max).map_or(line.into(), |(end, _)| format!("{}…", &line[..end]))
}

fn is_error(line: &str) -> bool {
    line.contains("error") || line.contains("Error:")
}
