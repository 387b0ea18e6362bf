//! Says which entry of the user's suppressions file applies to a call or an argument. docs/ci.md states the rules.

mod file;
#[cfg(test)]
mod tests;

use crate::Finding;
use clreplay_compare::{BufferType, Comparison, Tolerance};
use clreplay_format::{Call, CallIndex};
use clreplay_model::{Note, reasons::Suppressed};
use clreplay_source::Scalar;
pub use file::BadFile;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The entries of a suppressions file. The default has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suppressions {
    entries: Vec<SuppressionEntry>,
}

/// A call, or one argument of a launch.
#[derive(Clone, Copy, Debug)]
pub struct CallOrArgument<'a> {
    /// The call.
    pub call: CallIndex,
    /// Its function.
    pub function: &'a str,
    /// Its kernel's name.
    pub kernel: Option<&'a [u8]>,
    /// The argument's index and name; `None` for the call as a whole.
    pub arg: Option<(u32, Option<&'a [u8]>)>,
}

/// What one entry does with the places that it matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    /// The line of its `[[suppress]]`, from 1.
    pub line: usize,
    /// Nothing there is a finding.
    pub ignore: bool,
    /// How far values may differ there, in place of the run's tolerance.
    pub tolerance: Option<Tolerance>,
    /// The type as which they are compared, in place of the declared one.
    #[serde(with = "scalar_by_name")]
    pub scalar: Option<Scalar>,
}

/// One `[[suppress]]`. It matches where all of its selectors do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct SuppressionEntry {
    kernel: Option<Glob>,
    arg: Option<ArgumentSelector>,
    function: Option<String>,
    /// A file gives one call, for which several may stand in a trimmed trace.
    calls: Option<Vec<CallIndex>>,
    action: Suppression,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum ArgumentSelector {
    Index(u32),
    Name(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Glob(glob::Pattern);

impl Suppressions {
    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The line of each entry.
    pub fn lines(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|entry| entry.action.line)
    }

    /// Every entry that matches a place, in the file's order. One without `arg` matches each argument of its calls.
    pub fn matching(&self, place: CallOrArgument) -> impl Iterator<Item = Suppression> {
        let matches = move |entry: &&SuppressionEntry| entry.matches_call(place) && entry.matches_argument(place);
        self.entries.iter().filter(matches).map(|entry| entry.action)
    }

    /// The entry that applies to a place: the first that ignores it, or else the first that matches.
    pub fn find(&self, place: CallOrArgument) -> Option<Suppression> {
        self.matching(place).min_by_key(|it| !it.ignore)
    }

    /// The entry that ignores all of a place.
    pub fn ignoring(&self, place: CallOrArgument) -> Option<Suppression> {
        self.matching(place).find(|it| it.ignore)
    }

    /// Whether an entry may match the call or one of its arguments. It saves finding the arguments' names.
    pub fn may_match(&self, place: CallOrArgument) -> bool {
        self.entries.iter().any(|entry| entry.matches_call(place))
    }

    /// The same entries for a derived trace, whose calls had these numbers in the original.
    pub fn renumbered(&self, originals: impl Iterator<Item = CallIndex> + Clone) -> Self {
        let mut renumbered = self.clone();
        for calls in renumbered.entries.iter_mut().filter_map(|entry| entry.calls.as_mut()) {
            let kept = originals.clone().zip(0..).filter(|(original, _)| calls.contains(original));
            *calls = kept.map(|(_, now)| CallIndex(now)).collect();
        }
        renumbered
    }

    /// Whether an entry selects by `call`, and so suits only one trace.
    pub fn has_call_numbers(&self) -> bool {
        self.entries.iter().any(|entry| entry.calls.is_some())
    }

    pub(crate) fn ignores_anything(&self) -> bool {
        self.entries.iter().any(|entry| entry.action.ignore)
    }
}

impl SuppressionEntry {
    fn matches_call(&self, place: CallOrArgument) -> bool {
        let is_kernel = |glob: &Glob| place.kernel.is_some_and(|name| glob.0.matches(&String::from_utf8_lossy(name)));
        self.calls.as_ref().is_none_or(|calls| calls.contains(&place.call))
            && self.function.as_ref().is_none_or(|function| function == place.function)
            && self.kernel.as_ref().is_none_or(is_kernel)
    }

    fn matches_argument(&self, place: CallOrArgument) -> bool {
        match (&self.arg, place.arg) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(ArgumentSelector::Index(wanted)), Some((index, _))) => *wanted == index,
            (Some(ArgumentSelector::Name(wanted)), Some((_, name))) => name == Some(wanted.as_bytes()),
        }
    }
}

impl Suppression {
    /// Compares values under this entry, given the type and tolerance that hold without it.
    ///
    /// Gives `None` if the entry suppresses what would be a difference. A tolerance may also be the stricter one.
    pub fn compare<E>(
        &self,
        buffer_type: &BufferType,
        tolerance: &Tolerance,
        compare: impl Fn(&BufferType, &Tolerance) -> Result<Comparison, E>,
    ) -> Result<Option<Comparison>, E> {
        if !self.ignore {
            let own = compare(&self.buffer_type(buffer_type), self.tolerance.as_ref().unwrap_or(tolerance))?;
            if matches!(own, Comparison::Differs(_)) {
                return Ok(Some(own));
            }
        }
        Ok(Some(compare(buffer_type, tolerance)?).filter(|usual| !matches!(usual, Comparison::Differs(_))))
    }

    /// What memory holds under this entry.
    pub fn buffer_type<'a>(&self, declared: &'a BufferType) -> Cow<'a, BufferType> {
        match (self.scalar, self.tolerance) {
            (None, None) => Cow::Borrowed(declared),
            (scalar, _) => Cow::Owned(declared.selected_by_user(scalar)),
        }
    }

    /// The reason for having suppressed a difference in a place's values.
    pub fn of_values(&self, place: CallOrArgument) -> Suppressed {
        let call = place.label();
        let values = match place.arg {
            Some((index, Some(name))) => format!("arg {index} `{}` of {call}", String::from_utf8_lossy(name)),
            Some((index, None)) => format!("arg {index} of {call}"),
            None => format!("the memory of {call}"),
        };
        if self.ignore { Suppressed::Values(values, self.line) } else { Suppressed::WithinTolerance(values, self.line) }
    }

    /// The note on having ignored a finding.
    pub fn of_finding(&self, finding: &Finding) -> Note {
        let status = finding.status.as_ref().map(|status| format!(" {status}")).unwrap_or_default();
        let (label, verdict) = (CallOrArgument::from(finding).label(), format!("{}{status}", finding.verdict));
        Note::new(finding.call, Suppressed::Finding(label, verdict, self.line))
    }
}

impl<'a> CallOrArgument<'a> {
    /// One argument of this call.
    pub fn argument(self, index: u32, name: Option<&'a [u8]>) -> Self {
        Self { arg: Some((index, name)), ..self }
    }

    fn label(&self) -> String {
        self.kernel.map_or_else(
            || self.function.into(),
            |name| format!("kernel `{}`", clreplay_model::readable_kernel_name(&String::from_utf8_lossy(name))),
        )
    }
}

impl<'a> From<&'a Call> for CallOrArgument<'a> {
    fn from(call: &'a Call) -> Self {
        Self { call: call.index, function: call.function.name, kernel: call.kernel.as_deref(), arg: None }
    }
}

impl<'a> From<&'a Finding> for CallOrArgument<'a> {
    fn from(finding: &'a Finding) -> Self {
        let kernel = finding.kernel.as_deref().map(str::as_bytes);
        Self { call: finding.call, function: &finding.function, kernel, arg: None }
    }
}

impl TryFrom<String> for Glob {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        glob::Pattern::new(&text).map(Self)
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.as_str().into()
    }
}

mod scalar_by_name {
    use clreplay_source::Scalar;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(scalar: &Option<Scalar>, out: S) -> Result<S::Ok, S::Error> {
        scalar.map(Scalar::name).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Scalar>, D::Error> {
        let name = Option::<String>::deserialize(input)?;
        Ok(name.and_then(|name| Scalar::parse_vector(name.as_bytes())).map(|(scalar, _)| scalar))
    }
}
