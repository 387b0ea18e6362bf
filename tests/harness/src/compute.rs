//! One launch of a kernel that a test writes, through `tests/programs/compute.c`.

use crate::{Lab, Run, program};

/// The kernel `k` with this type of first parameter and this body. It sees `out`, `in`, `count` and its id `i`.
pub fn kernel_source(out: &str, body: &str) -> String {
    let parameters = "global const float *in, global int *count";
    format!("kernel void k({out} out, {parameters}) {{ int i = get_global_id(0); {body}; }}")
}

/// Captures one launch of that kernel on PoCL. `more` goes to the program.
#[track_caller]
pub fn capture_kernel(out: &str, body: &str, more: &[&str]) -> Lab {
    let lab = Lab::new();
    more.iter().fold(lab.capture(program("compute")).arg(kernel_source(out, body)), Run::arg).succeeds();
    lab
}
