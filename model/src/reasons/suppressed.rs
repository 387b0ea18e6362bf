//! Reasons that say what an entry of the user's suppressions file kept from being a finding.

use super::Reason;

clreplay_format::coded_enum! {
    /// What was suppressed. Each variant ends with the line of its entry.
    Suppressed {
        "values-ignored" Values(values: String, line: usize) =>
            "{values} differs; line {line} of the suppressions ignores it";
        "values-within-tolerance" WithinTolerance(values: String, line: usize) =>
            "{values} differs, but within the tolerance that line {line} of the suppressions gives";
        "finding-ignored" Finding(subject: String, verdict: String, line: usize) =>
            "{subject}: {verdict}; line {line} of the suppressions ignores it";
        "divergence-ignored" Divergence(what: String, line: usize) => "{what}; line {line} of the suppressions ignores it";
        "unplayable-call-ignored" CallNotMade(why: Reason, line: usize) =>
            "this call was not replayed: {why}; line {line} of the suppressions ignores it";
        "kernel-not-relaunched" NotLaunchedAgain(kernel: String, verdict: String, line: usize) =>
            "kernel `{}` is not launched again after its {verdict}; line {line} of the suppressions ignores it",
            crate::readable_kernel_name(kernel);
    }
}
