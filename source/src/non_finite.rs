//! Finds out whether a kernel's source spells out an infinity or a NaN, which it may then store on purpose.

use crate::program::ParsedProgram;

/// The tokens that spell each, in lower case. `as_float` takes the hexadecimal ones.
const INFINITIES: [&str; 8] = [
    "infinity",
    "huge_val",
    "huge_valf",
    "__builtin_inf",
    "__builtin_inff",
    "0x7f800000",
    "0xff800000",
    "0x7ff0000000000000",
];
const NANS: [&str; 6] = ["nan", "__builtin_nan", "0x7fc00000", "0xffc00000", "0x7ff8000000000000", "__builtin_nanf"];

/// Tokens beside which a constant is only compared or used as a mask.
const TESTS: [&[u8]; 7] = [b"==", b"!=", b"<", b">", b"<=", b">=", b"&"];

impl ParsedProgram {
    /// Whether `kernel`, or anything that it uses, has an infinity and whether it has a NaN as a constant.
    pub fn non_finite_constants(&self, kernel: &[u8]) -> (bool, bool) {
        let needed = self.needed(self.names.find(kernel).into_iter());
        let items = self.tree.items.iter().zip(needed).filter(|(_, is_needed)| *is_needed);
        let (mut has_infinity, mut has_nan) = (false, false);
        for at in items.flat_map(|(item, _)| item.tokens.clone()).filter(|at| !self.is_only_tested(*at)) {
            let word = String::from_utf8_lossy(self.text(at)).to_lowercase();
            let word = if word.starts_with("0x") { word.trim_end_matches(['u', 'l']) } else { &word };
            let divides_by_zero = self.text(at + 1) == b"/" && self.literal(at + 2) == Some(0.0);
            let dividend = self.literal(at).filter(|_| divides_by_zero);
            has_infinity |= INFINITIES.contains(&word) || dividend.is_some_and(|it| it != 0.0);
            has_nan |= NANS.contains(&word) || dividend == Some(0.0);
        }
        (has_infinity, has_nan)
    }

    fn is_only_tested(&self, at: usize) -> bool {
        let before = (0..at).rev().map(|at| self.text(at)).find(|text| *text != b"-").unwrap_or_default();
        TESTS.contains(&before) || TESTS.contains(&self.text(at + 1))
    }

    /// The value of a token that is a decimal number.
    fn literal(&self, at: usize) -> Option<f64> {
        let text = self.text(at);
        text.first().filter(|first| first.is_ascii_digit() || **first == b'.')?;
        str::from_utf8(text).ok()?.trim_end_matches(['f', 'F', 'h', 'H']).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use crate::{BuildOptions, ParsedProgram};

    #[test]
    fn only_constants_that_the_kernel_can_store_count() {
        for (value, expected) in [
            ("a[1] / 0.0f", (false, false)),
            ("a[1] == -INFINITY || INFINITY > a[2]", (false, false)),
            ("-INFINITY", (true, false)),
            ("1.0f / 0.0f", (true, false)),
            ("as_float(0x7F800000u)", (true, false)),
            ("0.f / 0.f", (false, true)),
            ("missing()", (false, true)),
        ] {
            let text = format!("float missing() {{ return NAN; }} kernel void k(global float *a) {{ *a = {value}; }}");
            let program = ParsedProgram::parse(text.as_bytes(), &BuildOptions::default()).unwrap();
            assert_eq!(program.non_finite_constants(b"k"), expected, "{value}");
        }
    }
}
