//! Reasons why `debug` cannot open a launch.

use super::Untried;

clreplay_format::coded_enum! {
    /// What stands in a debugging session's way.
    DebugObstacle {
        "debug-needs-inputs" NoInputs(why: Untried) => "{why}; choose another device with --device";
        "debug-needs-source" NoSource => "{}; if the app has it, capture without --keep-caches", Untried::NoSource;
        "debug-needs-oclgrind" NoOclgrind => "{}, or use --values or, on Linux, --gdb", Untried::OclgrindMissing;
        "debug-needs-gdb" NoGdb => "gdb is not installed; get it with `apt install gdb`";
        "no-such-work-item" NoSuchWorkItem(id: String, first: String, last: String) =>
            "the launch has no work-item {id}: its global ids run from {first} to {last}";
        "value-not-stored" NotStored(arg: String, index: u64) =>
            "no work-item of this launch stores to index {index} of {arg}; `clreplay history` says which command did";
        "kernel-defined-by-macro" DefinedByMacro =>
            "a macro defines this kernel, so gdb can stop only in its first work-item; leave out --gdb or --work-item";
        "pocl-cannot-run" PoclFailed(log: String) => "PoCL cannot run the launch: {log}";
        "oclgrind-cannot-run" OclgrindFailed(log: String) => "Oclgrind cannot run the launch: {log}\nTry --values or, on Linux, --gdb";
        "terminal-failed" Terminal(error: String) => "cannot use the terminal: {error}";
    }
}
