//! Capture and replay on other vendors' drivers, which layers stand in for, and inside sandboxes. These tests have a
//! command of their own: `scripts/test.sh --test machines`.

mod direct3d;
mod doctor;
mod driver_installs;
mod driver_paths;
mod driver_versions;
mod fake_install;
mod flatpak;
mod host_losses;
mod host_memory;
mod host_transfers;
mod hosts;
mod image_formats;
mod inheritance;
mod intel_traits;
mod interop;
mod lost_processes;
mod matrix;
mod mipmaps;
mod missing_drivers;
mod own_transfers;
mod portability;
mod reference_counts;
mod sandboxes;
mod signals;
mod vendor_buffers;
