//! The OpenCL drivers that tests run on.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use crate::compile::{cache, repository};
use crate::platform;

/// A driver that `scripts/test.sh` installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// PoCL, the default.
    Pocl,
    /// Mesa's rusticl, on llvmpipe.
    Rusticl,
    /// The Oclgrind simulator.
    Oclgrind,
    /// Intel's CPU runtime, which alone has SPIR-V, USM, sub-groups, pipes and queues on the device.
    Intel,
}

impl Driver {
    /// What its `.icd` file holds. A missing driver fails the test: a skipped test would look like a pass.
    pub fn library(self) -> String {
        let existing = |library: PathBuf| library.exists().then(|| library.display().to_string());
        let (found, package) = match self {
            Self::Pocl => (fs::read_to_string("/etc/OpenCL/vendors/pocl.icd").ok(), "pocl-opencl-icd"),
            Self::Rusticl => (fs::read_to_string("/etc/OpenCL/vendors/rusticl.icd").ok(), "mesa-opencl-icd"),
            Self::Oclgrind => (existing("/usr/lib/oclgrind/liboclgrind-rt-icd.so".into()), "oclgrind"),
            Self::Intel => (existing(repository().join("target/intel/lib/libintelocl.so")), "intel-opencl-rt"),
        };
        found.unwrap_or_else(|| panic!("{self:?} is missing: install {package}, or run scripts/test.sh"))
    }
}

/// A folder for `OCL_ICD_VENDORS` that lists just these drivers.
pub(crate) fn vendors(drivers: &[Driver]) -> PathBuf {
    let folder = cache(&drivers.iter().fold("vendors".to_owned(), |name, driver| format!("{name}-{driver:?}")));
    for driver in drivers {
        let path = folder.join(format!("{driver:?}.icd").to_lowercase());
        let line = format!("{}\n", driver.library().trim());
        if fs::read_to_string(&path).ok().as_ref() != Some(&line) {
            let mut fresh = tempfile::NamedTempFile::new_in(cache("")).expect("the target folder is writable");
            fresh.write_all(line.as_bytes()).expect("the target folder is writable");
            platform::let_all_read(fresh.as_file());
            fresh.persist(path).expect("the target folder is writable");
        }
    }
    // The loader of the CUDA toolkit needs the trailing slash.
    folder.join("")
}
