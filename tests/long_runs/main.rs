//! Captures of long runs: windows, samples, and costs that stay in proportion to the work. These tests have a command of
//! their own: `scripts/test.sh --test long_runs`.

mod build_cache;
mod cancelled;
mod full_disk;
mod growth;
mod large_changes;
mod loops;
mod progress;
mod related_buffers;
mod rerun_faults;
mod sampled;
mod sampled_commands;
mod sampled_memory;
mod small_launches;
mod stray_writes;
mod windows;
