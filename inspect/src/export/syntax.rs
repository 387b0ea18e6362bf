//! Writes values in C, so that nothing from a trace can become code.

use clreplay_compare::Number;
use clreplay_source::{Scalar, TypeLayout, TypeShape};

const MAX_NAME_LENGTH: usize = 40;
const MAX_COMMENT_LENGTH: usize = 200;

/// A string literal. Question marks are escaped because C99 has trigraphs.
pub(super) fn string(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Text for one line of a comment, without the characters that could end it, nest another or splice a line.
pub(super) fn comment(text: &str) -> String {
    let is_safe = |c: char| (c == ' ' || c.is_ascii_graphic()) && !"*\\?".contains(c);
    text.chars().take(MAX_COMMENT_LENGTH).map(|c| if is_safe(c) { c } else { '_' }).collect()
}

/// `stem`, followed by as much of `name` as is fit for an identifier or a file's name.
pub(super) fn suffixed(stem: &str, name: &[u8]) -> String {
    let kept = name.iter().take(MAX_NAME_LENGTH).filter(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
    let kept: String = kept.map(|&byte| char::from(byte)).collect();
    if kept.is_empty() { stem.into() } else { format!("{stem}_{kept}") }
}

pub(super) fn unsigned(number: u64) -> String {
    if number > u32::MAX.into() { format!("{number:#x}u") } else { number.to_string() }
}

/// A compound literal. C99 has no empty one.
pub(super) fn array(of: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    format!("({of}[]){{{}}}", if items.is_empty() { "0".into() } else { items.join(", ") })
}

pub(super) fn numbers(of: &str, numbers: &[u64]) -> String {
    array(of, numbers.iter().copied().map(unsigned))
}

pub(super) fn bytes(bytes: &[u8]) -> String {
    array("cl_uchar", bytes.iter().map(|byte| format!("{byte:#04x}")))
}

/// A pointer to these bytes as a scalar or vector of this type, if literals can express them exactly.
pub(super) fn typed(bytes: &[u8], layout: &TypeLayout) -> Option<String> {
    let &TypeShape::Vector(scalar, lanes) = layout.shape() else { return None };
    let literal = |bytes: &[u8]| {
        let real = Number::real(scalar, bytes);
        match scalar {
            Scalar::Float if real.is_finite() => Some(format!("{:?}f", real as f32)),
            Scalar::Double if real.is_finite() => Some(format!("{real:?}")),
            Scalar::ULong => Some(unsigned(u64::from_le_bytes(bytes.try_into().ok()?))),
            Scalar::Long => {
                Some(i64::from_le_bytes(bytes.try_into().ok()?)).filter(|it| *it != i64::MIN).map(|it| it.to_string())
            }
            _ => (!scalar.is_float()).then(|| real.to_string()),
        }
    };
    let values = Some(bytes).filter(|bytes| bytes.len() as u64 == layout.size())?.chunks(scalar.size()).map(literal);
    let (values, name) = (values.collect::<Option<Vec<_>>>()?, format!("cl_{}", scalar.name()));
    Some(if lanes == 1 { format!("&({name}){{{}}}", values.concat()) } else { array(&name, values) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(string(b"\"); ??/\x001\n"), r#""\"); \?\?/\0001\n""#);
        assert_eq!(comment("*/ x ??/\n\\"), "_/ x __/__");
        assert_eq!(suffixed("mem1", b"../$(x) y"), "mem1_xy");
    }

    #[test]
    fn values_keep_their_bits() {
        let literal = |bytes: &[u8], scalar, lanes| typed(bytes, &TypeLayout::vector(scalar, lanes));
        assert_eq!(literal(&0.1f32.to_le_bytes(), Scalar::Float, 1).unwrap(), "&(cl_float){0.1f}");
        assert_eq!(literal(&[0xFF, 2], Scalar::Char, 2).unwrap(), "(cl_char[]){-1, 2}");
        assert_eq!(literal(&f32::NAN.to_le_bytes(), Scalar::Float, 1), None);
    }
}
