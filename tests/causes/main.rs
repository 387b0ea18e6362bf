//! Each cause is found, reduced and reproduced. These tests build several kernels each, so they have a command of their
//! own: `scripts/test.sh --test causes`.

mod explain;
mod host_causes;
mod host_mistakes;
mod kernel_checks;
mod next_steps;
mod redact;
mod reduce;
mod reproducers;
mod statements;
