//! Writes the OpenCL C functions that a kernel with noise calls. Only those that it needs are written, since each one
//! adds to the time of the build.

use crate::layout::{Scalar, TypeLayout};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

/// Functions for any floating-point type, each after a line of `//:` and its name.
const TEMPLATES: &str = concat!(include_str!("noise.cl"), include_str!("image.cl"));

/// A placeholder before each operation's function, until it is known whether to inline them.
const INLINING: &str = "CLREPLAY_CALLED";

/// With more operations than this, inlining them all would take longer than the runs that it speeds up.
const MAX_INLINED: usize = 16;

const ORDER: &str = include_str!("order.cl");

/// A floating-point scalar or vector type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Float {
    pub scalar: Scalar,
    pub lanes: u8,
}

impl Float {
    pub fn name(self) -> String {
        self.of(self.scalar)
    }

    /// The vector of another scalar with as many lanes.
    fn of(self, scalar: Scalar) -> String {
        TypeLayout::vector(scalar, self.lanes).name().into()
    }

    /// The text with this type's words in place of the capitals that noise.cl explains.
    fn fill_in(self, text: &str) -> String {
        let (bits, fraction, epsilon) = match self.scalar {
            Scalar::Half => (Scalar::UShort, 10, "((half)0x1p-10f)"),
            Scalar::Double => (Scalar::ULong, 52, "0x1p-52"),
            _ => (Scalar::UInt, 23, "0x1p-23f"),
        };
        let constant = |value: u64| format!("(({}){value:#x}{})", bits.name(), if fraction > 32 { "ul" } else { "u" });
        let (one, sign) = (1u64 << fraction, 1u64 << (8 * bits.size() - 1));
        let word = |word: &str| {
            Some(match word {
                "TYPE" => self.name(),
                "SCALAR" => self.scalar.name().into(),
                "BITS" => self.of(bits),
                "WORDS" => self.of(Scalar::UInt),
                "AS_TYPE" => format!("as_{}", self.name()),
                "AS_BITS" => format!("as_{}", self.of(bits)),
                "AS_INTS" => format!("as_{}", self.of(Scalar::Int)),
                "TO_TYPE" => format!("convert_{}", self.name()),
                "TO_BITS" => format!("convert_{}", self.of(bits)),
                "TO_WORDS" => format!("convert_{}", self.of(Scalar::UInt)),
                "EPSILON" => epsilon.into(),
                "ZERO" => constant(0),
                "ONE" => constant(one),
                "FRACTION" => constant(one - 1),
                "EXPONENT" => constant(sign - one),
                "MAGNITUDE" => constant(sign - 1),
                "LOW_HALF" => constant((1 << (fraction / 2 + 1)) - 1),
                "SHIFT" => (fraction / 2).to_string(),
                _ => self.function(word.strip_prefix("NOISE_")?),
            })
        };
        let pieces = text.split_inclusive(|c: char| !is_in_name(c)).map(|piece| {
            let name = piece.trim_end_matches(|c: char| !is_in_name(c));
            word(name).map_or_else(|| piece.into(), |word| word + &piece[name.len()..])
        });
        pieces.collect()
    }

    fn function(self, template: &str) -> String {
        format!("clreplay_{template}_{}", self.name())
    }
}

fn without_comments(text: &str) -> String {
    text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// How an operation's result may differ between devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Perturbation {
    None,
    /// By up to this bound, in the terms of accuracy.rs.
    Error(String),
    /// It is a product, which may be fused with what follows.
    Unrounded {
        may_truncate: bool,
    },
    /// It is `a * b + c`, whose product may be rounded in any way.
    Mad,
    /// It is a sum or difference, which may be regrouped with others.
    Reordered,
    /// It is written to an image of `half`s.
    ToHalf,
}

/// An operator or a built-in function, for operands of certain types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Operation {
    pub result: Float,
    /// The types of the operands `a`, `b` and `c`.
    pub operands: Vec<String>,
    /// Whether a call gives `b` before `a`.
    pub takes_b_first: bool,
    /// What the original computes from them.
    pub formula: String,
    pub perturbation: Perturbation,
    /// Subnormal operands and results may be taken for zero.
    pub flushes: bool,
    /// A zero may have either sign.
    pub loses_sign: bool,
}

impl Operation {
    pub fn new(result: Float, operands: Vec<String>, formula: String) -> Self {
        let perturbation = Perturbation::None;
        Self { result, operands, takes_b_first: false, formula, perturbation, flushes: false, loses_sign: false }
    }

    pub fn identity(float: Float, perturbation: Perturbation) -> Self {
        Self { perturbation, ..Self::new(float, vec![float.name()], "a".into()) }
    }

    pub fn is_exact(&self) -> bool {
        self.perturbation == Perturbation::None && !self.flushes && !self.loses_sign
    }

    /// The statements that leave its value in `r`.
    fn body(&self) -> String {
        let Self { formula, .. } = self;
        let second = if formula == "a - b" { "-b" } else { "b" };
        let mut body = String::new();
        let own_type = ["a", "b", "c"].into_iter().zip(&self.operands).filter(|it| *it.1 == self.result.name());
        for (operand, _) in own_type.clone().filter(|_| self.flushes) {
            _ = write!(body, "{operand} = NOISE_flushed(run, site, {operand}); ");
        }
        _ = write!(body, "TYPE r = {formula}; ");
        _ = match &self.perturbation {
            Perturbation::None => Ok(()),
            Perturbation::Error(bound) if formula.starts_with("sincos") => {
                let other = bound.replace("(r)", "(*b)");
                write!(body, "*b = NOISE_off(run, ~site | 1, *b, {other}); r = NOISE_off(run, site, r, {bound}); ")
            }
            Perturbation::Error(bound) => write!(body, "r = NOISE_off(run, site, r, {bound}); "),
            Perturbation::Unrounded { may_truncate } => {
                let mask = if *may_truncate { "run.y" } else { "~0u" };
                write!(body, "r = NOISE_product(run, site, {mask}, a, b, r); ")
            }
            Perturbation::Mad => {
                write!(body, "r = run.x ? NOISE_product(run, site, run.y, a, b, (TYPE)a * b) + c : r; ")
            }
            Perturbation::ToHalf => write!(body, "r = NOISE_to_half(run, site, r); "),
            Perturbation::Reordered => write!(body, "r = NOISE_sum(run.x * site, a, {second}, r); "),
        };
        if self.flushes && formula != "a" {
            // Where the result is zero, these tell one that a device may have flushed from one that is exact.
            let is_inexact = match (formula.as_str(), own_type.count()) {
                ("a + b" | "a - b", _) => format!("AS_BITS(-a) != AS_BITS({second}) & a != (TYPE)0"),
                ("a * b", _) => "a != (TYPE)0 & b != (TYPE)0".into(),
                (_, count) if count == self.operands.len() => "a != (TYPE)0".into(),
                _ => "r != r".into(),
            };
            _ = write!(
                body,
                "r = NOISE_flushed(run, site, ({is_inexact}) & r == (TYPE)0 ? NOISE_subnormal(run, r) : r); "
            );
        }
        if self.loses_sign {
            body.push_str("r = NOISE_signless(run, site, r); ");
        }
        body
    }
}

/// The functions that have been asked for.
#[derive(Default)]
pub(super) struct NoiseFunctions {
    /// Each stands after those that it calls.
    text: String,
    operations: FxHashMap<Operation, String>,
    written: FxHashSet<String>,
    scalars: FxHashSet<Scalar>,
}

impl NoiseFunctions {
    /// The name of a function that takes the settings, a number for the place of its call, and the operands.
    pub fn operation(&mut self, operation: &Operation) -> String {
        if let Some(name) = self.operations.get(operation) {
            return name.clone();
        }
        let name = format!("clreplay_{}", self.operations.len());
        let names = if operation.takes_b_first { "ba" } else { "abc" };
        let operands: String =
            operation.operands.iter().zip(names.chars()).map(|(of, it)| format!(", {of} {it}")).collect();
        let text =
            format!("{INLINING} TYPE {name}(uint4 run, uint site{operands}) {{ {}return r; }}\n", operation.body());
        self.define(&text, operation.result);
        self.operations.entry(operation.clone()).or_insert(name).clone()
    }

    /// Likewise for one that fills the last lane of a vector with bits that mean nothing.
    pub fn undefined_lane(&mut self, scalar: Scalar, lanes: u8) -> String {
        let (of, element) = (TypeLayout::vector(scalar, lanes), scalar.name());
        let (of, lane) = (of.name(), lanes - 1);
        let name = format!("clreplay_undefined_{of}");
        if self.written.insert(name.clone()) {
            self.scalars.insert(scalar);
            let sign = 1u64 << (8 * scalar.size() - 1);
            let largest = match scalar {
                Scalar::Half => 0x7BFF,
                Scalar::Float => f32::MAX.to_bits().into(),
                Scalar::Double => f64::MAX.to_bits(),
                _ => sign - 1,
            };
            let least = if scalar.is_float() { sign | largest } else { sign };
            // The spread must cover every value. All ones is a NaN, or the largest unsigned number.
            let any = "run.x * 0x9E3779B97F4A7C15ul * site";
            let ends = format!("run.y == ~1u ? {largest:#x}ul : run.y == ~2u ? {least:#x}ul : run.y ? {any} : ~0ul");
            let body = format!(
                "if (run.x) v.s{lane} = ((union {{ ulong bits; {element} value; }}){{{ends}}}).value; return v;"
            );
            _ = writeln!(self.text, "{of} {name}(uint4 run, uint site, {of} v) {{ {body} }}");
        }
        name
    }

    /// Adds order.cl.
    pub fn order(&mut self, in_groups: bool, has_sub_groups: impl FnOnce() -> bool) {
        if self.written.insert("order".into()) {
            let (groups, items) = (u8::from(in_groups), u8::from(!has_sub_groups()));
            self.text += &without_comments(ORDER)
                .replace("IN_GROUPS", &groups.to_string())
                .replace("MOVES_ITEMS", &items.to_string());
        }
    }

    /// Adds delay.cl.
    pub fn delay(&mut self) {
        self.text += &without_comments(include_str!("delay.cl"));
    }

    /// The source of them all, for a kernel that calls them in this many places.
    pub fn text(&self, calls: usize) -> String {
        let text = self.text.replace(INLINING, if calls > MAX_INLINED { "__attribute__((noinline))" } else { "" });
        let extensions = [(Scalar::Half, "cl_khr_fp16"), (Scalar::Double, "cl_khr_fp64")];
        let used = extensions.iter().filter(|(scalar, _)| self.scalars.contains(scalar));
        used.map(|(_, name)| format!("#pragma OPENCL EXTENSION {name} : enable\n")).collect::<String>() + &text
    }

    fn template(&mut self, name: &str, float: Float) {
        let text = TEMPLATES.split("//: ").find_map(|part| part.strip_prefix(name)?.strip_prefix('\n'));
        if let Some(text) = text.filter(|_| self.written.insert(float.function(name))) {
            self.define(text, float);
        }
    }

    fn define(&mut self, text: &str, float: Float) {
        let code = without_comments(text);
        for name in code.split(|c: char| !is_in_name(c)).filter_map(|word| word.strip_prefix("NOISE_")) {
            self.template(name, float);
        }
        self.scalars.insert(float.scalar);
        self.text += &float.fill_in(&code);
    }
}
