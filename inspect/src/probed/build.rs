//! One way to build and run an isolated launch, which can be applied to its source with or without probes.

use crate::isolated::{Error, Experiment, RunInput, RunResult};
use clreplay_format::Device;
use clreplay_source::{BuildOption, lex};

/// The functions that have a `native_` or a `half_` form, but for `divide` and `recip`.
const APPROXIMATED: &str = "cos exp exp2 exp10 log log2 log10 powr rsqrt sin sqrt tan";

/// These stand before the source, on no line of it.
const DIVISIONS: &[u8] =
    b"#define clreplay_divide(a, b) ((a) / (b))\n#define clreplay_recip(a) (1.0f / (a))\n#line 1\n";

#[derive(Clone, Copy)]
enum SourceEdit {
    None,
    /// Each `native_`, `half_` and `fast_` function becomes its counterpart of full precision.
    PreciseFunctions,
    /// Every kernel requires this size of sub-group.
    SubGroupSize(u32),
}

#[derive(Clone)]
pub(crate) struct Build<'a> {
    pub experiment: Experiment<'a>,
    /// How it differs from the others, in words that follow a value: "with -cl-opt-disable".
    pub how: String,
    edit: SourceEdit,
}

fn precise_name(word: &[u8]) -> Option<String> {
    let word = str::from_utf8(word).ok()?;
    match word.split_once('_')? {
        ("native" | "half", name @ ("divide" | "recip")) => Some(format!("clreplay_{name}")),
        ("native" | "half", name) => APPROXIMATED.split(' ').any(|it| it == name).then(|| name.into()),
        ("fast", name @ ("length" | "distance" | "normalize")) => Some(name.into()),
        _ => None,
    }
}

/// The text with some of its words replaced.
fn replaced(text: &[u8], replacement: impl Fn(&[u8]) -> Option<String>) -> Vec<u8> {
    let (mut edited, mut copied) = (Vec::new(), 0);
    for word in lex(text) {
        if let Some(new) = replacement(&word.spelling(text)) {
            edited.extend([&text[copied..word.span.start], new.as_bytes()].concat());
            copied = word.span.end;
        }
    }
    [&edited, &text[copied..]].concat()
}

fn names_approximate_function(option: &BuildOption) -> bool {
    replaced(&option.text, precise_name) != option.text
}

impl<'a> Build<'a> {
    pub fn new(experiment: Experiment<'a>, how: impl Into<String>) -> Self {
        Self { experiment, how: how.into(), edit: SourceEdit::None }
    }

    /// `usual` with functions of full precision, also where a `-D` option names them.
    pub fn with_precise_functions(usual: &Experiment<'a>) -> Self {
        let mut experiment = Experiment { drops_option: names_approximate_function, ..usual.clone() };
        let options = usual.launch.unit.iter().flat_map(|unit| unit.options.iter());
        for option in options.filter(|option| names_approximate_function(option)) {
            experiment = experiment.with_options(&String::from_utf8_lossy(&replaced(&option.text, precise_name)));
        }
        Self { experiment, how: "with functions of full precision".into(), edit: SourceEdit::PreciseFunctions }
    }

    /// `usual` on a device that has `cl_intel_required_subgroup_size`.
    pub fn with_sub_group_size(usual: &Experiment<'a>, size: u32) -> Self {
        let how = format!("with sub-groups of {size}");
        Self { experiment: usual.clone(), how, edit: SourceEdit::SubGroupSize(size) }
    }

    pub fn sets_sub_group_size(&self) -> bool {
        matches!(self.edit, SourceEdit::SubGroupSize(_))
    }

    pub fn device(&self) -> &Device {
        &self.experiment.runner.target.device
    }

    /// A text of the kernel, as this build gives it to the compiler.
    pub fn edited(&self, text: &[u8]) -> Vec<u8> {
        match self.edit {
            SourceEdit::None => text.to_vec(),
            SourceEdit::PreciseFunctions => {
                [DIVISIONS, &replaced(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text), precise_name)].concat()
            }
            SourceEdit::SubGroupSize(size) => replaced(text, |word| {
                let required = format!("__kernel __attribute__((intel_reqd_sub_group_size({size})))");
                matches!(word, b"kernel" | b"__kernel").then_some(required)
            }),
        }
    }

    /// Runs the launch this many times, with no probes.
    pub fn run(&self, count: usize) -> Result<Vec<RunResult>, Error> {
        let unit = self.experiment.launch.unit.as_ref().filter(|_| !matches!(self.edit, SourceEdit::None));
        let text = unit.map(|unit| self.edited(&unit.text));
        Experiment { source: text.as_deref(), ..self.experiment.clone() }.run(&vec![RunInput::Recorded; count])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_built_in_functions_become_precise() {
        let source =
            "#define R native_rsqrt\nx = half_exp(half_width) + fast_length(v) * native_recip(y); // native_sin";
        let precise = "#define R rsqrt\nx = exp(half_width) + length(v) * clreplay_recip(y); // native_sin";
        assert_eq!(String::from_utf8(replaced(source.as_bytes(), precise_name)).unwrap(), precise);
    }
}
