//! `clreplay.exe` and Windows programs on Intel's Windows driver. These tests have a command of their own:
//! `scripts/test-windows.sh`.
//!
//! On Linux, the programs run under Wine. On Windows itself, tests with `linux` or `wine` in their names are left out.

mod capture;
mod capture_files;
mod capture_processes;
mod commands;
mod direct3d;
mod drivers;
mod export;
mod real_apps;
mod replay;
mod replay_watchdog;
mod set_up;
mod viewer;
