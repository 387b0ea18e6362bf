//! Finds, in a program's source, what a device lacks although its compiler may accept that source.

use super::built_ins;
use crate::device_features::{self, claims};
use crate::reasons::MissingFeature;
use crate::translation_unit::TranslationUnit;
use clreplay_format::{Device, Text};
use clreplay_source::{Requirements, Signature, lex};
use rustc_hash::FxHashSet;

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
    let lost_macros: Vec<_> = then.iter().filter(|name| !here.contains(name) && mentions(name)).collect();
    // Most programs need not be parsed.
    let is_unclaimed = |word: &&[u8]| built_ins::unclaimed(&String::from_utf8_lossy(word), device, recorded).is_some();
    if lost_macros.is_empty() && !words.iter().any(is_unclaimed) && !mentions("intel_reqd_sub_group_size") {
        return Vec::new();
    }
    let Ok(program) = unit.read(device, "") else { return Vec::new() };
    let with_macro = |name: &&String| Some((name.to_string(), unit.read(device, &format!(" {name}")).ok()?));
    let with_lost_macros: Vec<_> =
        lost_macros.iter().filter(|name| !claims(device, name)).filter_map(with_macro).collect();
    let lack_of = |kernel: &[u8]| {
        let layouts = |signature: Signature| signature.parameters.into_iter().map(|it| it.layout.map(|it| it.size()));
        let changes_types = |other: &clreplay_source::ParsedProgram| {
            let signatures = program.signature(kernel).zip(other.signature(kernel));
            signatures.is_some_and(|(here, then)| !layouts(here).eq(layouts(then)))
        };
        let by_types = with_lost_macros.iter().find(|(_, other)| changes_types(other));
        let by_types = by_types.map(|(name, _)| MissingFeature::ParameterTypes(name.clone()));
        by_types.or_else(|| unclaimed_built_in(&program.requirements(&[kernel]), device, recorded))
    };
    program.kernels().into_iter().filter_map(|kernel| Some((kernel.into(), lack_of(kernel)?))).collect()
}

fn unclaimed_built_in(needs: &Requirements, device: &Device, recorded: &Device) -> Option<MissingFeature> {
    // A compiler that does not know the attribute ignores it, and chooses a size of its own.
    let is_size_ignored = recorded.has_extension(REQUIRED_SIZE) && !device.has_extension(REQUIRED_SIZE);
    let uses_sub_groups = needs.built_ins.iter().any(|it| it.contains("sub_group") && !it.starts_with("intel_reqd"));
    let size = needs.sub_group_sizes.first().filter(|_| is_size_ignored && uses_sub_groups);
    let function = needs.built_ins.iter().find_map(|name| built_ins::unclaimed(name, device, recorded));
    function.or(size.map(|size| MissingFeature::SubGroupSize(*size)))
}
