//! How far OpenCL lets each built-in function be off: the tables of the OpenCL C specification's chapter 7.
//!
//! A bound is OpenCL C, in terms of the operands `a`, `b` and `c`, the result `r`, and its type's `EPSILON`.

use super::generated_functions::Perturbation;
use super::{MathOptions, Sampling};
use crate::interned_tokens::is_among;
use crate::layout::Scalar;

/// A sampler that filters or scales may keep 8 bits of a position's fraction, as GPUs do. This is in pixels.
pub(super) const POSITION: &str = "0x1p-8f";

/// OpenCL sets no bound for `native_` functions. This is that of Intel's CPU runtime, the coarsest that is tested.
const NATIVE: &str = "0x1p-12f";

/// Functions with a bound in ULP, for `float` and `double`.
const ULPS: [(f32, &str); 7] = [
    (2.0, "cbrt log1p rsqrt degrees radians"),
    (3.0, "exp exp2 exp10 expm1 log log2 log10 sqrt"),
    (4.0, "acos asin acosh asinh cos cosh cospi hypot sin sinh sinpi sincos"),
    (5.0, "acospi asinpi atan atanpi atanh tan tanh"),
    (6.0, "atan2 atan2pi tanpi"),
    (16.0, "erf erfc pow pown powr rootn tgamma"),
    (8192.0, "fast_length fast_distance fast_normalize"),
];

/// The bounds in ULP that take their place for `float` under `-cl-unsafe-math-optimizations`.
const RELAXED_ULPS: [(f32, &str); 2] = [
    (4096.0, "acos asin acospi asinpi atan atanpi atan2 atan2pi acosh asinh"),
    (8192.0, "pow pown powr rootn cbrt cosh"),
];

fn listed(table: &[(f32, &str)], name: &str) -> Option<Perturbation> {
    table.iter().find(|(_, names)| is_among(names, name)).map(|(count, _)| ulps(*count))
}

pub(super) fn ulps(count: f32) -> Perturbation {
    Perturbation::Error(format!("NOISE_scale(r) * (SCALAR)({count:?}f * EPSILON)"))
}

fn error(bound: impl Into<String>) -> Option<Perturbation> {
    Some(Perturbation::Error(bound.into()))
}

pub(crate) fn is_approximate(name: &str) -> bool {
    ["native_", "half_", "fast_"].iter().any(|start| name.starts_with(start))
}

/// Whether a function passes on the bits that it is given.
pub(super) fn only_moves(name: &str) -> bool {
    let starts = ["vload", "vstore", "as_", "shuffle", "select", "bitselect", "printf", "atom", "read_", "write_"];
    starts.iter().any(|start| name.starts_with(start)) || name.contains("group")
}

pub(super) fn division(scalar: Scalar, relaxed: MathOptions) -> Perturbation {
    match scalar {
        Scalar::Double if !relaxed.unsafe_math => Perturbation::None,
        Scalar::Float if relaxed.exact_division => Perturbation::None,
        // Any way of dividing by a power of two is exact.
        _ => Perturbation::Error(
            "(AS_BITS(b) & FRACTION) == ZERO ? (TYPE)0 : NOISE_scale(r) * (SCALAR)(2.5f * EPSILON)".into(),
        ),
    }
}

/// What one level of a normalised channel is worth.
fn level(image: Sampling) -> Option<String> {
    let levels = image.levels?;
    Some(if image.srgb { "NOISE_srgb_level(r)".into() } else { format!("(TYPE)(1.0f / {levels})") })
}

/// A normalised channel is read within 1.5 ULP, and an sRGB one within half a level. 0 and 1 are exact. A linear filter
/// may work in the channel's own precision.
pub(super) fn read_pixel(image: Sampling, is_linear: bool) -> Perturbation {
    match level(image) {
        Some(level) if is_linear => Perturbation::Error(level),
        None if is_linear => ulps(if image.half { 8192.0 } else { 4.0 }),
        Some(level) => {
            let bound = if image.srgb { level + " / 2" } else { "fabs(r) * (SCALAR)(1.5f * EPSILON)".into() };
            Perturbation::Error(format!("fabs(r) == (TYPE)1 | r == (TYPE)0 ? (TYPE)0 : {bound}"))
        }
        None => Perturbation::None,
    }
}

/// A normalised channel is written within 0.6 of a level, which is 0.1 more than rounding takes.
pub(super) fn written_pixel(image: Sampling) -> Perturbation {
    match level(image) {
        _ if image.half => Perturbation::ToHalf,
        Some(level) => Perturbation::Error(level + " / 10"),
        None => Perturbation::None,
    }
}

/// How a function's result may be off; `None` if it is correctly rounded.
pub(super) fn of(name: &str, scalar: Scalar, relaxed: MathOptions) -> Option<Perturbation> {
    if let Some(plain) = name.strip_prefix("native_") {
        return approximate(plain, NATIVE);
    }
    if let Some(plain) = name.strip_prefix("half_") {
        return approximate(plain, "0x1p-10f");
    }
    let is_computed = listed(&ULPS, name).is_some() || name.starts_with("lgamma");
    match standard(name, scalar, relaxed)? {
        // OpenCL C 1.2 sets no bound under this option, and Intel's runtime then calls its `native_` functions.
        Perturbation::Error(bound) if relaxed.fast && scalar == Scalar::Float && is_computed => {
            error(format!("fmax((TYPE)({bound}), NOISE_scale(r) * {NATIVE})"))
        }
        other => Some(other),
    }
}

/// The same for a function that is neither `native_` nor `half_`.
fn standard(name: &str, scalar: Scalar, relaxed: MathOptions) -> Option<Perturbation> {
    let is_relaxed = relaxed.unsafe_math && scalar == Scalar::Float;
    is_relaxed.then(|| relaxed_math(name)).flatten().or_else(|| match name {
        "sqrt" if scalar == Scalar::Double || relaxed.exact_division => None,
        "mad" => Some(Perturbation::Mad),
        // These are sums of products, whose errors follow the terms rather than the result.
        "dot" => error("dot(fabs(a), fabs(b)) * (SCALAR)(2 * EPSILON)"),
        "cross" => error("NOISE_cross_terms(fabs(a), fabs(b)) * EPSILON"),
        "mix" => error("(fabs((TYPE)a) + fabs((TYPE)b)) * fabs((TYPE)c) * EPSILON + fabs(r) * EPSILON"),
        "smoothstep" => error("(r == (TYPE)0 | r == (TYPE)1) ? (TYPE)0 : r * (SCALAR)(16 * EPSILON)"),
        "length" | "distance" | "normalize" => Some(ulps(4.0)),
        // OpenCL sets no bound, and its value crosses zero.
        "lgamma" | "lgamma_r" => error("(fabs(r) + (SCALAR)1) * (SCALAR)(16 * EPSILON)"),
        // The order in which a work-group or sub-group adds or multiplies is open.
        _ if name.contains("group_") && name.ends_with("_add") => {
            error(format!("{name}(fabs(a)) * (SCALAR)(4 * EPSILON)"))
        }
        _ if name.contains("group_") && name.ends_with("_mul") => Some(ulps(16.0)),
        _ => listed(&ULPS, name),
    })
}

/// A function that is computed to this relative precision. Near a zero of it, the error is an absolute one.
fn approximate(name: &str, precision: &str) -> Option<Perturbation> {
    match name {
        "sin" | "cos" | "sincos" => error(format!("{precision} + fabs(a) * EPSILON")),
        "tan" => error(format!("({precision} + fabs(a) * EPSILON) * (1.0f + r * r)")),
        "log" | "log2" | "log10" => error(format!("fabs(r) * {precision} + 0x1p-21f")),
        _ => error(format!("NOISE_scale(r) * {precision}")),
    }
}

/// The specification's table for relaxed math, where it differs from the usual one.
fn relaxed_math(name: &str) -> Option<Perturbation> {
    match name {
        "sin" | "cos" | "sincos" | "tan" => approximate(name, "0x1p-11f"),
        "sinpi" | "cospi" | "tanpi" => approximate(name.strip_suffix("pi")?, "0x1p-11f"),
        "exp" | "exp2" => error("fabs(r) * (3.0f + 2.0f * fabs(a)) * EPSILON"),
        "exp10" => error("fabs(r) * (3.0f + 7.0f * fabs(a)) * EPSILON"),
        "expm1" => error("(r + 1.0f) * (3.0f + 2.0f * fabs(a)) * EPSILON + EPSILON"),
        "log" | "log2" | "log10" | "log1p" | "atanh" => error("fabs(r) * (3.0f * EPSILON) + 0x1p-21f"),
        "sinh" | "tanh" => error("fabs(r) * (8192.0f * EPSILON) + 4.0f * EPSILON"),
        _ => listed(&RELAXED_ULPS, name),
    }
}
