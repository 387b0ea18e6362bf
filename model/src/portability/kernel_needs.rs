//! Finds, in a program's source, what a device lacks although its compiler may accept that source.

use super::built_ins;
use crate::device_features::{self, claims};
use crate::reasons::MissingFeature;
use crate::translation_unit::TranslationUnit;
use clreplay_format::{Device, Text};
use clreplay_source::{Requirements, Signature, lex};
use rustc_hash::{FxHashMap, FxHashSet};

const REQUIRED_SIZE: &str = "cl_intel_required_subgroup_size";

fn words(text: &[u8]) -> FxHashSet<&[u8]> {
    lex(text).map(|token| &text[token.span]).collect()
}

/// The inline assembly in a program that a device cannot run. A compiler may crash on it, or make something else of it.
pub fn foreign_assembly(unit: &TranslationUnit, device: &Device) -> Option<MissingFeature> {
    unit.text.windows(3).find(|word| word == b"asm")?;
    let program = unit.read(device, "").ok()?;
    let assembly = program.requirements(&program.kernels()).assembly;
    assembly.iter().find_map(|instructions| built_ins::missing_instructions(instructions, device))
}

/// The first built-in function that a kernel calls and a device lacks.
pub fn missing_built_in(
    unit: &TranslationUnit,
    kernel: &[u8],
    device: &Device,
    recorded: &Device,
) -> Option<MissingFeature> {
    let needs = unit.read(device, "").ok()?.requirements(&[kernel]);
    needs
        .built_ins
        .iter()
        .filter(|name| !name.contains("reqd"))
        .find_map(|name| built_ins::missing(name, device, recorded))
}

/// The kernels of a program whose results on `device` say nothing about that device, each with what it lacks.
pub fn unsupported_kernels(unit: &TranslationUnit, device: &Device, recorded: &Device) -> Vec<(Text, MissingFeature)> {
    let options = unit.options.to_bytes();
    let words = words(&unit.text);
    let mentions = |name: &str| words.contains(name.as_bytes()) || String::from_utf8_lossy(&options).contains(name);
    let [here, then] = [device, recorded].map(|device| device_features::macros(device, &unit.options));
    let only_in = |own: &[String], other: &[String], without: &Device| -> Vec<String> {
        own.iter().filter(|name| !other.contains(name) && mentions(name) && !claims(without, name)).cloned().collect()
    };
    let (lost, gained) = (only_in(&then, &here, device), only_in(&here, &then, recorded));
    // Most programs need not be parsed.
    let is_unclaimed = |word: &&[u8]| built_ins::unclaimed(&String::from_utf8_lossy(word), device, recorded).is_some();
    if lost.is_empty() && gained.is_empty() && !words.iter().any(is_unclaimed) && !mentions("intel_reqd_sub_group_size")
    {
        return Vec::new();
    }
    let Ok(program) = unit.read(device, "") else { return Vec::new() };
    let (by_lost, by_gained) = (retyped_kernels(unit, device, &lost), retyped_kernels(unit, recorded, &gained));
    let lack_of = |kernel: &[u8]| {
        let lost = by_lost.get(kernel).cloned().map(MissingFeature::ParameterTypes);
        let by_types = lost.or_else(|| by_gained.get(kernel).cloned().map(MissingFeature::OtherParameterTypes));
        by_types.or_else(|| unclaimed_built_in(&program.requirements(&[kernel]), device, recorded))
    };
    program.kernels().into_iter().filter_map(|kernel| Some((kernel.into(), lack_of(kernel)?))).collect()
}

/// The kernels whose parameters change in size if a device defines one of these macros too, each with that macro.
fn retyped_kernels(unit: &TranslationUnit, device: &Device, macros: &[String]) -> FxHashMap<Vec<u8>, String> {
    let mut retyped = FxHashMap::default();
    let Some(without) = macros.first().and_then(|_| unit.read(device, "").ok()) else { return retyped };
    let sizes = |signature: Signature| signature.parameters.into_iter().map(|it| it.layout.map(|it| it.size()));
    for name in macros {
        let Ok(with) = unit.read(device, &format!(" {name}")) else { continue };
        for kernel in without.kernels() {
            if without.signature(kernel).zip(with.signature(kernel)).is_some_and(|(a, b)| !sizes(a).eq(sizes(b))) {
                retyped.entry(kernel.to_vec()).or_insert_with(|| name.clone());
            }
        }
    }
    retyped
}

fn unclaimed_built_in(needs: &Requirements, device: &Device, recorded: &Device) -> Option<MissingFeature> {
    // A compiler that does not know the attribute ignores it, and chooses a size of its own.
    let is_size_ignored = recorded.has_extension(REQUIRED_SIZE) && !device.has_extension(REQUIRED_SIZE);
    let uses_sub_groups = needs.built_ins.iter().any(|it| it.contains("sub_group") && !it.starts_with("intel_reqd"));
    let size = needs.sub_group_sizes.first().filter(|_| is_size_ignored && uses_sub_groups);
    let function = needs.built_ins.iter().find_map(|name| built_ins::unclaimed(name, device, recorded));
    function.or(size.map(|size| MissingFeature::SubGroupSize(*size)))
}
