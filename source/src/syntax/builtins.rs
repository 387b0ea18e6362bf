//! The types that OpenCL's built-in functions return.

use super::tree::Expr;
use super::types::{Type, TypeId, TypeTable};
use crate::interned_tokens::is_among;
use crate::layout::Scalar;

/// Functions that return the type to which their arguments are converted.
const LIKE_ALL: &str = "acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos \
    cosh cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod hypot lgamma log log2 log10 log1p logb \
    mad maxmag minmag nextafter pow powr remainder rint round rsqrt sin sinh sinpi sqrt tan tanh tanpi tgamma trunc \
    divide recip clamp degrees max min mix radians step smoothstep sign cross normalize fast_normalize bitselect";

/// Functions that return the type of their first argument.
const LIKE_FIRST: &str = "fract frexp ldexp lgamma_r modf pown remquo rootn sincos abs abs_diff add_sat hadd rhadd \
    clz ctz mad_hi mad_sat mul_hi rotate sub_sat popcount mad24 mul24 to_global to_local to_private";

impl TypeTable {
    /// What a function that the source does not declare returns. It is unknown for most vendors' functions.
    pub fn built_in_result(&mut self, name: &[u8], arguments: &[Expr]) -> TypeId {
        let name = str::from_utf8(name).unwrap_or_default();
        let plain = name.strip_prefix("native_").or(name.strip_prefix("half_")).unwrap_or(name);
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let of = |at: usize| arguments.get(at).map_or(TypeId::UNKNOWN, |argument| argument.of);
        let number = |id| if let Type::Number(scalar, lanes) = self.get(id) { Some((scalar, lanes)) } else { None };
        let lanes_in_name = name.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(1);
        let pointed_to = |at: usize| arguments.get(at).map(|it| self.element(it).id).unwrap_or_default();
        let named = name.strip_prefix("convert_").or(name.strip_prefix("as_"));
        let result = match name {
            _ if named.is_some() => named.and_then(|rest| Scalar::parse_vector(rest.split('_').next()?.as_bytes())),
            "get_image_dim" => None,
            _ if name.starts_with("get_image_") => Some((Scalar::Int, 1)),
            _ if name.starts_with("get_") && has(&["sub_group", "work_dim"]) => Some((Scalar::UInt, 1)),
            _ if name.starts_with("get_") => Some((self.address, 1)),
            _ if name.starts_with("vload") && has(&["_half"]) => Some((Scalar::Float, lanes_in_name)),
            _ if name.starts_with("vload") => number(pointed_to(1)).map(|(scalar, _)| (scalar, lanes_in_name)),
            "read_imagef" if matches!(self.get(of(0)), Type::Image(image) if image.depth) => Some((Scalar::Float, 1)),
            "read_imagef" => Some((Scalar::Float, 4)),
            "read_imageh" => Some((Scalar::Half, 4)),
            "read_imagei" => Some((Scalar::Int, 4)),
            "read_imageui" => Some((Scalar::UInt, 4)),
            "any" | "all" | "printf" => Some((Scalar::Int, 1)),
            "ilogb" => number(of(0)).map(|(_, lanes)| (Scalar::Int, lanes)),
            "nan" => number(of(0)).map(|(scalar, lanes)| match scalar.size() {
                8 => (Scalar::Double, lanes),
                4 => (Scalar::Float, lanes),
                _ => (Scalar::Half, lanes),
            }),
            "upsample" => number(of(0)).map(|(scalar, lanes)| {
                // `Scalar` lists its integers by rising size, the signed one first.
                let wider = [Scalar::Short, Scalar::UShort, Scalar::Int, Scalar::UInt, Scalar::Long];
                (wider.get(scalar as usize).copied().unwrap_or(Scalar::ULong), lanes)
            }),
            "shuffle" | "shuffle2" => {
                number(of(0)).zip(number(of(arguments.len().max(1) - 1))).map(|(from, mask)| (from.0, mask.1))
            }
            "dot" | "length" | "distance" | "fast_length" | "fast_distance" => number(of(0)).map(|it| (it.0, 1)),
            "select" => return self.widest(&arguments[..arguments.len().min(2)]),
            _ if name.starts_with("is") || name == "signbit" => return self.comparison_type(of(0)),
            _ if name.starts_with("atom") => return pointed_to(0),
            _ if has(&["group_all", "group_any"]) => Some((Scalar::Int, 1)),
            _ if has(&["_shuffle", "_broadcast", "_reduce_", "_scan_"]) || is_among(LIKE_FIRST, name) => return of(0),
            _ if is_among(LIKE_ALL, plain) => return self.widest(arguments),
            _ => None,
        };
        result.filter(|(_, lanes)| (1..=16).contains(lanes)).map_or(TypeId::UNKNOWN, |it| self.number(it.0, it.1))
    }

    fn widest(&mut self, arguments: &[Expr]) -> TypeId {
        let types = arguments.iter().map(|argument| argument.of);
        types.reduce(|a, b| if a == b { a } else { self.common(a, b) }).unwrap_or_default()
    }
}
