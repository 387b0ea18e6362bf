//! Leaves out of a build the options that only some compilers take.

use super::{Capabilities, vendors};
use crate::reasons::Adaptation;
use crate::translation_unit::TranslationUnit;
use clreplay_source::{BuildOption, BuildOptions, OptionKind};

impl Capabilities {
    /// Whether an option's name shows it to be for another vendor's compiler than this device's.
    pub fn is_other_vendors(&self, option: &BuildOption) -> bool {
        matches!(option.kind, OptionKind::Vendor(vendor) if !vendors::has_platform_of(&self.device, vendor))
    }
}

/// Removes the app's options that tune one vendor's compiler, since another vendor's rejects them. Options that the
/// user added are not among the `recorded` ones, and stay.
pub fn drop_vendor_options(options: &mut BuildOptions, recorded: &BuildOptions, changes: &mut Vec<Adaptation>) {
    let is_tuning = |option: &BuildOption| option.is_nonstandard() && !matches!(option.kind, OptionKind::Undefine(_));
    drop_options(options, |option| is_tuning(option) && recorded.iter().any(|own| own == option), changes);
}

/// Removes the chosen options. A source must have gone through [`undefine_in_source`] before a `-U` is chosen.
pub fn drop_options(
    options: &mut BuildOptions,
    is_chosen: impl Fn(&BuildOption) -> bool,
    changes: &mut Vec<Adaptation>,
) {
    for option in options.iter().filter(|option| is_chosen(option)) {
        let adaptation = if option.is_hint() { Adaptation::HintOption } else { Adaptation::VendorOption };
        changes.push(adaptation(option.text[..].into()));
    }
    options.retain(|option| !is_chosen(option));
}

/// Replaces each chosen `-U`, which OpenCL does not define and most compilers refuse, with an `#undef`.
pub fn undefine_in_source(
    unit: &mut TranslationUnit,
    is_chosen: impl Fn(&BuildOption) -> bool,
    changes: &mut Vec<Adaptation>,
) {
    let all: Vec<_> = unit.options.iter().cloned().collect();
    let (mut is_kept, mut directives) = (vec![true; all.len()], Vec::new());
    for (at, option) in all.iter().enumerate().filter(|(_, option)| is_chosen(option)) {
        let OptionKind::Undefine(name) = &option.kind else { continue };
        // A directive comes after every option. So it must not undo a later `-D`, which must not meet an earlier one.
        (0..at).filter(|earlier| defines(&all[*earlier], name)).chain([at]).for_each(|at| is_kept[at] = false);
        if !all[at..].iter().any(|later| defines(later, name)) {
            directives.extend([b"#undef ", &name[..], b"\n"].concat());
        }
        changes.push(Adaptation::UndefinedInSource(option.text[..].into()));
    }
    let mut is_kept = is_kept.into_iter();
    unit.options.retain(|_| is_kept.next().unwrap_or(true));
    if !directives.is_empty() {
        let text = unit.text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&unit.text);
        (unit.text, unit.is_original) = ([&directives, &b"#line 1\n"[..], text].concat(), false);
    }
}

fn defines(option: &BuildOption, name: &[u8]) -> bool {
    let OptionKind::Define(definition) = &option.kind else { return false };
    definition.split(|byte| matches!(byte, b'=' | b'(')).next() == Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn portable(text: &str) -> (String, usize) {
        let (recorded, mut changes) = (BuildOptions::parse(text.as_bytes()), Vec::new());
        let mut options = recorded.clone();
        drop_vendor_options(&mut options, &recorded, &mut changes);
        (String::from_utf8(options.to_bytes()).unwrap(), changes.len())
    }

    #[test]
    fn an_option_goes_with_its_arguments() {
        for option in [
            "-O3",
            "-legacy",
            "-Wf,-a,-b",
            "-save-temps=\"/a b\"",
            "-mllvm -amdgpu-early-inline-all",
            "-Xclang -w",
            "-x clc++",
            "-cl-nv-maxrregcount 64",
            "-igc_opts 'A=1, -B'",
            "-igc_opts='A=1 -w'",
            "-never-heard-of 1 two",
        ] {
            assert_eq!(portable(&format!("-D A {option} -w")), ("-D A -w".into(), 1), "{option}");
        }
    }

    #[test]
    fn what_changes_the_meaning_stays() {
        let options = "-D A=1 -DB='x -y' -DC=a b -U D -I inc -include k.h -cl-std=CL2.0 -cl-single-precision-constant \
            -cl-denorms-are-zero -cl-fast-relaxed-math -create-library";
        assert_eq!(portable(options), (options.into(), 0));
    }

    #[test]
    fn the_last_word_on_a_macro_holds() {
        let options = BuildOptions::parse(b"-DA=1 -DAB -UA -DB=1 -U B -DB=2");
        let mut unit = TranslationUnit { text: "\u{FEFF}text".into(), options, is_original: true };
        undefine_in_source(&mut unit, |_| true, &mut Vec::new());
        assert_eq!(unit.options.to_bytes(), b"-DAB -DB=2");
        assert_eq!((&unit.text[..], unit.is_original), (&b"#undef A\n#line 1\ntext"[..], false));
    }
}
