//! Capture and replay on other vendors' drivers, which layers stand in for, and inside sandboxes. These tests have a
//! command of their own: `scripts/test.sh --test machines`.
mod doctor;
mod driver_installs;
mod fake_install;
mod missing_drivers;
mod image_formats;
mod mipmaps;
mod own_transfers;

mod flatpak;
mod lost_processes;
mod sandboxes;
mod signals;
mod vendor_buffers;
mod interop;
