//! The released names that the rest of the crate no longer uses.

use crate::{Error, Event, ExtraWorkers, Job, JobEnd, ReadBackRunner};
use clreplay_format::{Call, Device, Summary, Trace};
use clreplay_model as model;
use std::ops::ControlFlow;

impl crate::Finding {
    /// The same, with a reason that has no code.
    #[deprecated = "use `with_reason`"]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), reason_code: None, ..self }
    }
}

/// Where the bytes of each owner come from.
#[deprecated = "moved to `clreplay_model`"]
pub type Lineage = model::Lineage;

/// Reads the sources of a trace's kernels.
#[deprecated = "moved to `clreplay_model::KernelCache`"]
pub type Readings<'a> = model::KernelCache<'a>;

/// A source with its includes in place.
#[deprecated = "moved to `clreplay_model::TranslationUnit`"]
pub type Unit = model::TranslationUnit;

/// Bytes of an owner, with what was last written there.
#[deprecated = "moved to `clreplay_model::WrittenRange`"]
pub type Write = model::WrittenRange;

/// A device, with all that a worker needs to run on it.
#[deprecated = "renamed to `Runner`"]
pub type Rig = crate::Runner;

/// Bytes that a command found, left or gave the app.
#[deprecated = "renamed to `ObservedBytes`"]
pub type Seen = crate::ObservedBytes;

/// How much a worker has done.
#[deprecated = "renamed to `JobCounts`"]
pub type Tally = crate::JobCounts;

/// How a job ended.
#[deprecated = "renamed to `JobEnd`"]
pub type Ran = crate::JobEnd;

/// The device on which a trace was recorded.
#[deprecated = "moved to `clreplay_model`"]
pub fn recorded_device(summary: &Summary) -> Option<&Device> {
    model::recorded_device(summary)
}

/// Whether the trace ends before the call does.
#[deprecated = "moved to `clreplay_model::gaps`"]
pub fn is_unfinished(call: &Call, summary: &Summary) -> bool {
    model::gaps::is_unfinished(call, summary)
}

#[allow(deprecated)]
pub(crate) mod compare {
    pub use clreplay_compare::Rule;
    use clreplay_compare::{Allowance, Array, BufferType, Comparison, Pair, Tolerance};
    use clreplay_format::Ranges;

    /// What memory holds, and how it was computed.
    #[deprecated = "renamed to `BufferType`"]
    pub type Subject = BufferType;

    /// Two versions of a part of a memory object. An image's rows are packed.
    #[deprecated = "use `clreplay_compare::Pair`"]
    #[derive(Clone, Copy)]
    pub struct Compared<'a> {
        /// What the recording, or the reference device, left.
        pub expected: &'a [u8],
        /// What this run left, of the same length.
        pub actual: &'a [u8],
        /// Not used: no rule looks at a launch's inputs.
        pub before: Option<&'a [u8]>,
        /// Where they start in the object.
        pub offset: u64,
        /// Bytes of the object that do not count.
        pub ignored: Option<&'a Ranges>,
        /// Not used, likewise.
        pub input_magnitude: Option<&'a dyn Fn() -> f64>,
    }

    impl<'a> Compared<'a> {
        /// All of an object.
        pub fn whole(expected: &'a [u8], actual: &'a [u8]) -> Self {
            Self { expected, actual, before: None, offset: 0, ignored: None, input_magnitude: None }
        }
    }

    /// Compares memory that holds `buffer_type` by the static rule, which needs no device. Equal memory costs one `memcmp`.
    #[deprecated = "use `clreplay_compare::compare`"]
    pub fn compare(memory: &Compared, buffer_type: &BufferType, tolerance: &Tolerance) -> Comparison {
        let len = memory.expected.len().min(memory.actual.len());
        let (expected, actual) = (&memory.expected[..len], &memory.actual[..len]);
        if expected == actual {
            return Comparison::Equal;
        }
        let array = &Array { buffer_type: buffer_type.clone(), offset: memory.offset, len }.under(tolerance);
        let nothing = Ranges::default();
        let pair = Pair { array, expected, actual, ignored: memory.ignored.unwrap_or(&nothing), tolerance };
        clreplay_compare::compare(pair, &Allowance::estimated(array, expected, "nothing is run on a device"))
    }
}

impl crate::Runner {
    /// Runs a job, and hands each event to `on_event`, which may end the job early.
    #[deprecated = "use `run_job`"]
    pub fn run(
        &self,
        trace: &Trace,
        job: &Job,
        on_event: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Result<JobEnd, Error> {
        let mut unoptimised = self.clone();
        unoptimised.settings.build_options.0.extend(b" -cl-opt-disable");
        let extra = ExtraWorkers {
            repeated: ReadBackRunner::new(self.clone(), job.clone()),
            zero_filled: ReadBackRunner::new(self.clone(), Job { fill: 0, ..job.clone() }),
            unoptimised: ReadBackRunner::new(unoptimised, job.clone()),
            noise: self.noise_runner(),
        };
        self.run_job(trace, job, Some(extra), on_event)
    }
}
