//! How a process ended, in words that are the same on every platform.
//!
//! A Windows exception counts as a signal whose number is the exception's code. Every such number is negative.

use serde::{Deserialize, Serialize};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With this exit status.
    Exit(i32),
    /// By this Linux signal or, if the number is negative, by the Windows exception with this code.
    Signal(i32),
}

/// Linux's signals from 1 on, which have the same numbers on x86-64 and Arm.
const SIGNALS: [(&str, &str); 31] = [
    ("SIGHUP", "Hangup"),
    ("SIGINT", "Interrupt"),
    ("SIGQUIT", "Quit"),
    ("SIGILL", "Illegal instruction"),
    ("SIGTRAP", "Trace/breakpoint trap"),
    ("SIGABRT", "Aborted"),
    ("SIGBUS", "Bus error"),
    ("SIGFPE", "Floating point exception"),
    ("SIGKILL", "Killed"),
    ("SIGUSR1", "User defined signal 1"),
    ("SIGSEGV", "Segmentation fault"),
    ("SIGUSR2", "User defined signal 2"),
    ("SIGPIPE", "Broken pipe"),
    ("SIGALRM", "Alarm clock"),
    ("SIGTERM", "Terminated"),
    ("SIGSTKFLT", "Stack fault"),
    ("SIGCHLD", "Child exited"),
    ("SIGCONT", "Continued"),
    ("SIGSTOP", "Stopped (signal)"),
    ("SIGTSTP", "Stopped"),
    ("SIGTTIN", "Stopped (tty input)"),
    ("SIGTTOU", "Stopped (tty output)"),
    ("SIGURG", "Urgent I/O condition"),
    ("SIGXCPU", "CPU time limit exceeded"),
    ("SIGXFSZ", "File size limit exceeded"),
    ("SIGVTALRM", "Virtual timer expired"),
    ("SIGPROF", "Profiling timer expired"),
    ("SIGWINCH", "Window changed"),
    ("SIGIO", "I/O possible"),
    ("SIGPWR", "Power failure"),
    ("SIGSYS", "Bad system call"),
];

const FAULT_SIGNALS: [&str; 7] = ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"];

const CONTROL_C_EXIT: u32 = 0xC000_013A;

const EXCEPTIONS: [(u32, &str); 34] = [
    (0x8000_0001, "EXCEPTION_GUARD_PAGE"),
    (0x8000_0002, "EXCEPTION_DATATYPE_MISALIGNMENT"),
    (0x8000_0003, "EXCEPTION_BREAKPOINT"),
    (0x8000_0004, "EXCEPTION_SINGLE_STEP"),
    (0xC000_0005, "EXCEPTION_ACCESS_VIOLATION"),
    (0xC000_0006, "EXCEPTION_IN_PAGE_ERROR"),
    (0xC000_0008, "EXCEPTION_INVALID_HANDLE"),
    (0xC000_000D, "STATUS_INVALID_PARAMETER"),
    (0xC000_0017, "STATUS_NO_MEMORY"),
    (0xC000_001D, "EXCEPTION_ILLEGAL_INSTRUCTION"),
    (0xC000_0025, "EXCEPTION_NONCONTINUABLE_EXCEPTION"),
    (0xC000_007B, "STATUS_INVALID_IMAGE_FORMAT"),
    (0xC000_008C, "EXCEPTION_ARRAY_BOUNDS_EXCEEDED"),
    (0xC000_008D, "EXCEPTION_FLT_DENORMAL_OPERAND"),
    (0xC000_008E, "EXCEPTION_FLT_DIVIDE_BY_ZERO"),
    (0xC000_008F, "EXCEPTION_FLT_INEXACT_RESULT"),
    (0xC000_0090, "EXCEPTION_FLT_INVALID_OPERATION"),
    (0xC000_0091, "EXCEPTION_FLT_OVERFLOW"),
    (0xC000_0093, "EXCEPTION_FLT_UNDERFLOW"),
    (0xC000_0094, "EXCEPTION_INT_DIVIDE_BY_ZERO"),
    (0xC000_0095, "EXCEPTION_INT_OVERFLOW"),
    (0xC000_0096, "EXCEPTION_PRIV_INSTRUCTION"),
    (0xC000_00FD, "EXCEPTION_STACK_OVERFLOW"),
    (0xC000_0135, "STATUS_DLL_NOT_FOUND"),
    (0xC000_0139, "STATUS_ENTRYPOINT_NOT_FOUND"),
    (CONTROL_C_EXIT, "STATUS_CONTROL_C_EXIT"),
    (0xC000_0142, "STATUS_DLL_INIT_FAILED"),
    (0xC000_0374, "STATUS_HEAP_CORRUPTION"),
    (0xC000_0409, "STATUS_STACK_BUFFER_OVERRUN"),
    (0xC000_0417, "STATUS_INVALID_CRUNTIME_PARAMETER"),
    (0xC000_041D, "STATUS_FATAL_USER_CALLBACK_EXCEPTION"),
    (0xC000_0602, "STATUS_FAIL_FAST_EXCEPTION"),
    (0xE043_4352, "unhandled .NET exception"),
    (0xE06D_7363, "unhandled C++ exception"),
];

fn linux_signal(signal: i32) -> Option<(&'static str, &'static str)> {
    SIGNALS.get(usize::try_from(signal).ok()?.checked_sub(1)?).copied()
}

fn exception_name(code: u32) -> Option<&'static str> {
    EXCEPTIONS.iter().find(|it| it.0 == code).map(|it| it.1)
}

impl Ending {
    /// The meaning of a Windows process's exit code. An unhandled exception leaves its own code there, while a program
    /// that fails by itself leaves a small number, a negated one or an `HRESULT`.
    pub fn of_windows_status(code: u32) -> Self {
        let is_exception = code >> 16 == 0xC000 || exception_name(code).is_some();
        if is_exception { Self::Signal(code as i32) } else { Self::Exit(code as i32) }
    }

    /// Whether the process crashed, as opposed to exiting or being ended from outside.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Signal(signal) if is_fault(signal))
    }

    /// The name of its signal or exception, such as `SIGSEGV` or `EXCEPTION_ACCESS_VIOLATION`.
    pub fn name(self) -> Option<&'static str> {
        let Self::Signal(signal) = self else { return None };
        linux_signal(signal).map(|it| it.0).or_else(|| exception_name(signal as u32))
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exit(status) => write!(f, "exit status {status}"),
            Self::Signal(code @ ..0) => write!(f, "exception {code:#010X}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

/// Whether a process causes this signal or exception itself, as opposed to being ended from outside.
pub fn is_fault(signal: i32) -> bool {
    let is_exception = signal < 0 && signal as u32 != CONTROL_C_EXIT;
    is_exception || linux_signal(signal).is_some_and(|(name, _)| FAULT_SIGNALS.contains(&name))
}

/// A signal or exception in words, such as "signal 11 (Segmentation fault)".
pub fn signal_name(signal: i32) -> String {
    let (ending, words) = (Ending::Signal(signal), linux_signal(signal).map(|it| it.1));
    words.or(ending.name()).map_or(ending.to_string(), |words| format!("{ending} ({words})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_is_told_from_an_exit_code() {
        let violation = Ending::of_windows_status(0xC000_0005);
        assert!(violation.is_fault() && Ending::of_windows_status(0xE06D_7363).is_fault());
        assert_eq!(violation.to_string(), "exception 0xC0000005");
        for code in [0, 3, 259, u32::MAX, -52i32 as u32, 0x8000_4005, 0x8007_0005] {
            assert_eq!(Ending::of_windows_status(code), Ending::Exit(code as i32));
        }
        assert!(matches!(Ending::of_windows_status(CONTROL_C_EXIT), it @ Ending::Signal(_) if !it.is_fault()));
    }

    #[test]
    fn both_systems_codes_have_names() {
        assert_eq!(signal_name(11), "signal 11 (Segmentation fault)");
        assert_eq!(signal_name(0xC000_0005u32 as i32), "exception 0xC0000005 (EXCEPTION_ACCESS_VIOLATION)");
        assert_eq!([0, 40, 0xC000_1234u32 as i32].map(signal_name), ["signal 0", "signal 40", "exception 0xC0001234"]);
        assert_eq!([4, 6, 9, 11, 15].map(is_fault), [true, true, false, true, false]);
    }
}
