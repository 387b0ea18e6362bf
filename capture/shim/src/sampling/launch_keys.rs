//! Tells which kernel and shape a launch has, whichever kernel object it uses.

use super::schedule::LaunchKey;
use crate::app_call::AppCall;
use clreplay_format::{Action, Key};
use rustc_hash::FxHashMap;
use std::hash::{DefaultHasher, Hasher};

/// What a kernel object or a command buffer runs.
#[derive(Clone, Copy, Default)]
struct Code {
    /// A hash of the kernel's name. Command buffers share one.
    name: u64,
    /// A hash of that and of the number of its build, or of its command buffer.
    build: u64,
}

/// By handle. An entry lasts until another object gets its address.
#[derive(Default)]
pub struct LaunchKeys {
    builds: FxHashMap<u64, u64>,
    code: FxHashMap<u64, Code>,
    last_number: u64,
}

fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write_u64(seed);
    hasher.write(bytes);
    hasher.finish()
}

impl LaunchKeys {
    pub fn add_build(&mut self, program: u64) {
        self.last_number += 1;
        self.builds.insert(program, self.last_number);
    }

    pub fn add_kernel(&mut self, kernel: u64, program: u64, name: &[u8]) {
        let build = hash(self.builds.get(&program).copied().unwrap_or(0), name);
        self.code.insert(kernel, Code { name: hash(0, name), build });
    }

    pub fn add_clone(&mut self, copy: u64, original: u64) {
        self.code.insert(copy, self.code.get(&original).copied().unwrap_or_default());
    }

    pub fn add_command_buffer(&mut self, buffer: u64) {
        self.last_number += 1;
        self.code.insert(buffer, Code { name: hash(0, &[]), build: hash(self.last_number, &[]) });
    }

    /// `sizes` comes from [`sizes_of`].
    #[inline]
    pub fn of(&self, launch: &AppCall, sizes: u64) -> LaunchKey {
        let runs = if launch.function.action == Action::Launch { Key::kernel } else { Key::command_buffer };
        let code = self.code.get(&launch.arg(runs)).copied().unwrap_or_default();
        LaunchKey { kernel: code.name, shape: code.build ^ sizes }
    }
}

/// A hash of a launch's global and local sizes.
#[inline]
pub fn sizes_of(launch: &AppCall) -> u64 {
    let size = 8 * launch.arg(Key::work_dim).min(3);
    let [global, local] = [Key::global_work_size, Key::local_work_size]
        .map(|key| Some(launch.arg(key)).filter(|at| *at != 0).and_then(|at| launch.memory.bytes(at, size)));
    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (global, local))
}
