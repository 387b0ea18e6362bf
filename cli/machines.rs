//! Asks each machine that a command uses for its devices, once, however many threads want them.

use crate::device_choice::DeviceChoice;
use crate::hosts;
use std::path::PathBuf;
use std::sync::OnceLock;

/// A list that only grows, so that what it has lent stays in place.
#[derive(Default)]
pub struct Machines(OnceLock<Box<Machine>>);

struct Machine {
    /// `None` for this one.
    host: Option<String>,
    /// A failure is kept too, so that many traces cost no more than one attempt to log in.
    choice: OnceLock<Result<DeviceChoice, String>>,
    later: Machines,
}

impl Machines {
    fn machine(&self, host: Option<&str>) -> &Machine {
        let host = host.map(hosts::without_brackets);
        let new = || Box::new(Machine { host: host.clone(), choice: OnceLock::new(), later: Self::default() });
        let first = self.0.get_or_init(new);
        if first.host == host { first } else { first.later.machine(host.as_deref()) }
    }

    /// The drivers of a host, or of this machine. `paths` are those of `--driver`, and count only the first time.
    pub fn ask(&self, host: Option<&str>, sandbox: bool, paths: &[PathBuf]) -> anyhow::Result<&DeviceChoice> {
        let find = || DeviceChoice::new(host.map(hosts::connect).transpose()?.as_ref(), sandbox, paths);
        let choice = self.machine(host).choice.get_or_init(|| find().map_err(|error| format!("{error:#}")));
        choice.as_ref().map_err(|why| anyhow::anyhow!("{why}"))
    }

    /// The same, if they have been found already.
    pub fn known(&self, host: Option<&str>) -> Option<&DeviceChoice> {
        self.machine(host).choice.get()?.as_ref().ok()
    }
}
