//! Finds the bytes of the value that `--arg` and `--index` name.

use super::{Error, IsolatedLaunch, MemoryArg};
use clreplay_format::{Kernel, State, Text};
use clreplay_model::{argument_label, parameter_name};
use clreplay_replay::compare::{BufferType, KernelTypes};
use clreplay_source::{ParameterKind, Scalar, ScalarPlace, TypeLayout};
use std::ops::Range;

/// One value of a launch's argument, as a user names it.
#[derive(Clone, Copy, Debug)]
pub struct ValueIndex<'a> {
    /// The argument's index or name.
    pub arg: &'a str,
    /// As a finding's `first_index`: it counts scalars of the value's type, from the start of the object.
    pub index: u64,
    /// The value's type, if it is not the one that the kernel gives it.
    pub scalar: Option<Scalar>,
}

/// Where that value lies.
pub(crate) struct FoundValue {
    pub arg: u32,
    /// "arg 1 `dst`".
    pub label: String,
    pub scalar: Scalar,
    /// From the start of the argument's object.
    pub bytes: Range<u64>,
}

impl ValueIndex<'_> {
    /// The error is a sentence that is safe to print.
    pub(crate) fn find(
        &self,
        kernel: &Kernel,
        types: Option<&KernelTypes>,
        state: &State,
    ) -> Result<FoundValue, Error> {
        let (name, unfit) = (|index| parameter_name(kernel, index, types), Error::Unfit);
        let label = |index| argument_label(index, name(index).as_ref());
        let is_wanted = |index| self.arg.parse() == Ok(index) || name(index).as_deref() == Some(self.arg.as_bytes());
        let Some((arg, argument)) = kernel.arguments().find(|(index, _)| is_wanted(*index)) else {
            let all = Vec::from_iter(kernel.arguments().map(|(index, _)| label(index))).join(", ");
            let all = if all.is_empty() { "none" } else { &all };
            return Err(unfit(format!("there is no argument `{}`; the kernel has {all}", Text::from(self.arg))));
        };
        let (label, index) = (label(arg), self.index);
        let parameter = types.and_then(|types| types.signature.parameters.get(arg as usize));
        let object = argument.object().filter(|_| parameter.is_none_or(|it| it.kind != ParameterKind::Value));
        let Some((memory, whole)) = object.and_then(|id| state.memory(id).zip(state.whole(id, false))) else {
            return Err(unfit(format!("{label} is not a buffer, an image or shared memory")));
        };
        let element = BufferType::argument(types, arg as usize, memory.image().as_ref()).element().clone();
        let origin = argument.value.pointers().first().map_or(0, |pointer| pointer.offset);
        let scalar = match (self.scalar.or(element.uniform()), &scalars_at(&element, origin, index)[..]) {
            (Some(scalar), _) | (None, &[scalar]) => scalar,
            (None, _) => {
                let why = "holds values of several sizes; give the type from the finding with --type";
                return Err(unfit(format!("{label} {why}")));
            }
        };
        Ok(FoundValue { bytes: value_bytes(&label, whole.layout.size(), index, scalar)?, arg, label, scalar })
    }
}

/// Where the scalar with this index lies in an object of `size` bytes, which `label` names.
pub(crate) fn value_bytes(label: &str, size: u64, index: u64, scalar: Scalar) -> Result<Range<u64>, Error> {
    let stride = scalar.size() as u64;
    if index >= size / stride {
        let holds = format!("{} values of type {}, numbered from 0", size / stride, scalar.name());
        return Err(Error::Unfit(format!("index {index} is out of range: {label} holds {holds}")));
    }
    Ok(index * stride..(index + 1) * stride)
}

/// The types of the scalars that have this index among those of their size, in an array that begins at byte `origin`.
fn scalars_at(element: &TypeLayout, origin: u64, index: u64) -> Vec<Scalar> {
    let of_size = |size: u64| {
        let start = index.checked_mul(size)?.checked_sub(origin)?;
        let ScalarPlace { scalar, offset } = element.scalar_at(start)?;
        (offset == start && scalar.size() as u64 == size).then_some(scalar)
    };
    [1, 2, 4, 8].into_iter().filter_map(of_size).collect()
}

impl IsolatedLaunch<'_> {
    /// The argument that holds a value, and the value's bytes as [`super::Experiment::writer_of`] takes them.
    pub fn value_at(&self, value: ValueIndex) -> Result<(&MemoryArg, Range<usize>), Error> {
        let FoundValue { arg, label, bytes, .. } = value.find(&self.kernel, self.types.as_deref(), &self.state)?;
        let arg = self.args.iter().find(|it| it.index == Some(arg));
        Ok((arg.ok_or(Error::Unfit(format!("{label} has no contents")))?, bytes.start as usize..bytes.end as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_source::{BuildOptions, ParsedProgram};

    #[test]
    fn an_index_into_structs_counts_scalars_of_the_values_size() {
        let source = b"struct s { float x; int id; double mass; }; kernel void k(global struct s *p) {}";
        let signature = ParsedProgram::parse(source, &BuildOptions::default()).unwrap().signature(b"k").unwrap();
        let element = signature.parameters[0].layout.as_ref().unwrap();
        assert_eq!(scalars_at(element, 0, 4), [Scalar::Float]);
        assert_eq!(scalars_at(element, 0, 3), [Scalar::Double]);
        assert_eq!(scalars_at(element, 0, 5), [Scalar::Int, Scalar::Double]);
        assert_eq!(scalars_at(element, 8, 2), [Scalar::Float, Scalar::Double]);
        assert_eq!(scalars_at(element, 0, u64::MAX), []);
    }
}
