//! The `clreplay` command, which runs a subcommand.

mod batch;
mod bisect;
mod capture;
mod capture_updates;
mod check;
mod debug;
mod debug_values;
mod device_choice;
mod devices;
mod diff;
mod doctor;
mod double_click;
mod dump;
mod exit;
mod explain;
mod export;
mod extract;
mod finding;
mod history;
mod host_server;
mod hosts;
mod info;
mod junit;
mod kernel_table;
mod machines;
mod majority;
mod manual;
mod matrix;
mod matrix_devices;
mod matrix_text;
mod message;
mod next_step;
mod open;
mod output;
mod platform;
mod profile;
mod profile_text;
mod progress;
mod range;
mod reduce;
mod replay;
mod report;
mod repro_commands;
mod run_flags;
mod save;
mod shard;
mod sources;
mod suggested_flags;
mod suppressions;
mod trim;
mod verdict;
mod view;
mod view_job;
mod when;

use clap::{CommandFactory, Parser};
use exit::Exit;

/// Record and replay for OpenCL: find the first call that goes wrong on another device.
///
/// Exit status: 0 if nothing was found, 1 for a finding, 2 if the job could not be done.
#[derive(Parser)]
#[command(name = "clreplay", version)]
enum Subcommand {
    /// Run an app and record its OpenCL calls
    Capture(capture::Args),
    /// List the OpenCL devices
    Devices(devices::Args),
    /// Check this machine's loaders, drivers and sandbox, with a small capture and replay on each device
    Doctor(doctor::Args),
    /// Show where a trace comes from and what it holds
    Info(info::Args),
    /// Open a trace in the browser: its calls, timeline, memory and sources
    View(view::Args),
    /// Print a trace's calls
    Dump(dump::Args),
    /// Run a trace at full speed, and check statuses and what the app read back
    Replay(replay::Args),
    /// Find the first call that fails or gives different output
    Bisect(bisect::Args),
    /// Bisect on many devices, and say which disagree with the majority
    Matrix(matrix::Args),
    /// Time each kernel on a device, and name what got slower
    Profile(profile::Args),
    /// Show where two captures of one app differ
    Diff(diff::Args),
    /// Print or save memory at a launch, or the programs' sources
    Extract(extract::Args),
    /// List the commands that changed one value, with the work-item and the line
    History(history::Args),
    /// Cut a trace down to one launch or a range of calls
    Trim(trim::Args),
    /// Find API misuse, without a device
    Check(check::Args),
    /// Find out why a call goes wrong
    Explain(explain::Args),
    /// Step through a kernel
    Debug(debug::Args),
    /// Find the smallest trace and source that fail the same way
    Reduce(reduce::Args),
    /// Write a standalone C program that does what a trace does
    Export(export::Args),
    /// Write a bug report
    Report(report::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manual(manual::Args),
    /// Run a driver for another clreplay process
    #[command(hide = true)]
    Worker { files: Vec<i32> },
    /// Run workers for a clreplay on another machine
    #[command(hide = true)]
    HostServer(host_server::Args),
    /// Do one job for `view`
    #[command(hide = true, subcommand)]
    ViewJob(view_job::Job),
    /// Run one kernel for `doctor`, on the device at this place among the loader's
    #[command(hide = true)]
    TestApp { slot: usize },
    /// Print a loader's version for `doctor`
    #[command(hide = true)]
    LoaderVersion { loader: std::path::PathBuf },
}

fn main() {
    if let Some(files) = double_click::dropped_files() {
        _ = double_click::show(&files, |words| run_words(words) == Exit::CLEAN);
        return;
    }
    std::process::exit(run(Subcommand::parse()).0 as i32)
}

fn run_words(words: &[std::ffi::OsString]) -> Exit {
    run(Subcommand::parse_from([&["clreplay".into()], words].concat()))
}

fn run(subcommand: Subcommand) -> Exit {
    let result = match subcommand {
        Subcommand::Capture(args) => capture::run(args),
        Subcommand::Devices(args) => devices::run(args),
        Subcommand::Doctor(args) => doctor::run(args),
        Subcommand::Info(args) => info::run(args),
        Subcommand::View(args) => view::run(args),
        Subcommand::ViewJob(job) => view_job::run(job, run_words),
        Subcommand::Dump(args) => dump::run(args),
        Subcommand::Replay(args) => replay::run(args),
        Subcommand::Bisect(args) => bisect::run(args),
        Subcommand::Matrix(args) => matrix::run(args),
        Subcommand::Profile(args) => profile::run(args),
        Subcommand::Diff(args) => diff::run(args),
        Subcommand::Extract(args) => extract::run(args),
        Subcommand::History(args) => history::run(args),
        Subcommand::Trim(args) => trim::run(args),
        Subcommand::Check(args) => check::run(args),
        Subcommand::Explain(args) => explain::run(args),
        Subcommand::Debug(args) => debug::run(args),
        Subcommand::Reduce(args) => reduce::run(args),
        Subcommand::Export(args) => export::run(args),
        Subcommand::Report(args) => report::run(args),
        Subcommand::Manual(args) => manual::run(args, Subcommand::command()),
        Subcommand::HostServer(args) => host_server::run(args),
        Subcommand::TestApp { slot } => doctor::run_test_app(slot),
        Subcommand::LoaderVersion { loader } => doctor::print_loader_version(&loader),
        Subcommand::Worker { files } => clreplay_replay::serve(&files).map(|never| match never {}).map_err(Into::into),
    };
    // Whatever a command made of it, a lost connection is never a finding, nor the lack of one.
    let result = result.and_then(|exit| if exit == Exit::TROUBLE { Ok(exit) } else { hosts::check().map(|()| exit) });
    result.unwrap_or_else(|error| {
        if !output::reader_left(&error) {
            message::say(format_args!("{error:#}"));
        }
        Exit::TROUBLE
    })
}
