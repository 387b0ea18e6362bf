//! Writes the functions and macros that precede a source with probes.

use crate::layout::Scalar;
use std::collections::BTreeSet;
use std::fmt::Write;

/// The name of the added parameter.
pub(super) const LOG: &str = "clreplay_log";

#[derive(Default)]
pub(super) struct ProbeFunctions {
    /// The types that are logged, each with its number of lanes.
    types: BTreeSet<(&'static str, u8)>,
    /// What logs the macros that the compiler defines.
    macro_tests: String,
    call_macros: String,
}

pub(super) fn type_name(scalar: &str, lanes: u8) -> String {
    if lanes > 1 { format!("{scalar}{lanes}") } else { scalar.into() }
}

impl ProbeFunctions {
    /// The start of a call that logs its last argument for a probe, and returns it.
    pub fn call(&mut self, probe: usize, scalar: Scalar, lanes: u8) -> String {
        self.types.insert((scalar.name(), lanes));
        format!("clreplay_{}({LOG}, {probe}, ", type_name(scalar.name(), lanes))
    }

    /// Makes every call of a function pass the log on.
    pub fn pass_log(&mut self, function: &[u8], has_no_parameters: bool) {
        let (name, to) = (String::from_utf8_lossy(function), &mut self.call_macros);
        _ = match has_no_parameters {
            true => writeln!(to, "#undef {name}\n#define {name}() {name}({LOG})"),
            false => writeln!(to, "#undef {name}\n#define {name}(...) {name}(__VA_ARGS__, {LOG})"),
        };
    }

    pub fn if_defined(&mut self, name: &str, probe: &str) {
        _ = writeln!(self.macro_tests, "\n#ifdef {name}\n{probe};\n#endif");
    }

    pub fn text(&self, inlined: bool) -> String {
        let mut text = String::new();
        for (scalar, extension) in [("double", "cl_khr_fp64"), ("half", "cl_khr_fp16")] {
            if self.types.iter().any(|it| it.0 == scalar) {
                _ = writeln!(text, "#pragma OPENCL EXTENSION {extension} : enable");
            }
        }
        let attribute = if inlined { "" } else { "__attribute__((noinline)) " };
        let functions =
            self.types.iter().map(|(scalar, lanes)| format!("{attribute}{}", logging_function(scalar, *lanes)));
        let fixed = include_str!("probe.cl").replace("CLREPLAY_FUNCTIONS", &String::from_iter(functions));
        text + &fixed.replace("CLREPLAY_MACROS", &self.macro_tests) + &self.call_macros
    }
}

/// A step is the probe's number, then one word for each lane, or two if that has 64 bits.
fn logging_function(scalar: &str, lanes: u8) -> String {
    let lane = |at| if lanes > 1 { format!("clreplay_value.s{at:x}") } else { "clreplay_value".into() };
    let words = (0..lanes).map(lane).flat_map(|lane| match scalar {
        "double" | "long" | "ulong" => vec![format!("as_uint2({lane}).x"), format!("as_uint2({lane}).y")],
        "float" => vec![format!("as_uint({lane})")],
        "half" => vec![format!("as_ushort({lane})")],
        _ => vec![lane],
    });
    let words: Vec<_> = ["clreplay_probe".into()].into_iter().chain(words).collect();
    let stores = String::from_iter(words.iter().map(|word| format!("\n        *clreplay_next++ = {word};")));
    let (name, count) = (type_name(scalar, lanes), words.len());
    format!(
        "{name} clreplay_{name}(global void *{LOG}, uint clreplay_probe, {name} clreplay_value) {{
    global clreplay_part_head *clreplay_head = (global clreplay_part_head *){LOG};
    if (clreplay_head && {count}u + clreplay_head->clreplay_used <= clreplay_head->clreplay_words) {{
        global uint *clreplay_start = (global uint *){LOG};
        global uint *clreplay_next = clreplay_start + clreplay_head->clreplay_used;{stores}
        clreplay_head->clreplay_used = clreplay_next - clreplay_start;
    }} else if (clreplay_head) {{
        clreplay_head->clreplay_words = 0;
    }}
    return clreplay_value;
}}
"
    )
}
