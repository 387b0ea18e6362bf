//! What the sources of a trace's kernels say about them, as the recorded device read them.

use clreplay_format::{Kernel, Text, Trace};
use clreplay_replay::compare::KernelTypes;
use clreplay_replay::{Readings, Settings, recorded_device};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

static UNEDITED: LazyLock<Settings> = LazyLock::new(Settings::default);

pub(crate) struct Types<'a>(Readings<'a>);

impl<'a> Types<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self(Readings::new(trace, &UNEDITED, recorded_device(trace.summary()).cloned().unwrap_or_default()))
    }

    pub fn of(&mut self, kernel: &Kernel) -> Option<Arc<KernelTypes>> {
        self.0.of(kernel)
    }

    pub fn name(&mut self, kernel: &Kernel, index: u32) -> Option<Text> {
        parameter_name(kernel, index, || self.of(kernel))
    }
}

/// A parameter's name, from the driver or else from the source, which is read only then.
pub(crate) fn parameter_name<T: Deref<Target = KernelTypes>>(
    kernel: &Kernel,
    index: u32,
    types: impl FnOnce() -> Option<T>,
) -> Option<Text> {
    let declared = || Some(Text(types()?.signature.parameters.get(index as usize)?.name.clone()));
    kernel.param_name(index).or_else(declared).filter(|name| !name.is_empty())
}

/// "arg 1", with its name if it has one.
pub fn argument_label(index: u32, name: Option<&Text>) -> String {
    name.map_or_else(|| format!("arg {index}"), |name| format!("arg {index} `{name}`"))
}
