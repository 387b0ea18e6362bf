//! Recognises the line that compilers write to standard error for each build, whatever becomes of it.

/// Whether a line is Clang's count of its diagnostics, such as "2 warnings and 1 error generated.". The diagnostics
/// themselves are in the build log, so it tells nothing, not even after a failure.
pub(super) fn is_diagnostics_count(line: &[u8]) -> bool {
    let is_count = |count: &str| {
        count.split_once(' ').is_some_and(|(number, noun)| {
            number.parse::<u32>().is_ok() && matches!(noun, "warning" | "warnings" | "error" | "errors")
        })
    };
    let counts = str::from_utf8(line).ok().and_then(|line| line.strip_suffix(" generated."));
    counts.is_some_and(|counts| counts.split(" and ").all(is_count))
}

#[cfg(test)]
mod tests {
    use super::is_diagnostics_count;

    #[test]
    fn only_a_line_that_says_nothing_else_is_a_count() {
        for line in ["1 warning generated.", "7 warnings generated.", "2 warnings and 1 error generated."] {
            assert!(is_diagnostics_count(line.as_bytes()), "{line}");
        }
        for line in ["", "3 kernels generated.", "assertion failed: 1 error generated.", "1 error generated. Aborting"]
        {
            assert!(!is_diagnostics_count(line.as_bytes()), "{line}");
        }
    }
}
