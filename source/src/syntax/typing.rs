//! The types that OpenCL C gives to literals and operators.

use super::tree::{Expr, Operator};
use super::types::{Qualified, Type, TypeId, TypeTable};
use crate::constant::literal;
use crate::interned_tokens::Symbol;
use crate::layout::Scalar;

impl TypeTable {
    pub fn number(&mut self, scalar: Scalar, lanes: u8) -> TypeId {
        self.id(Type::Number(scalar, lanes))
    }

    /// The scalar and the number of lanes, if it is a floating-point type.
    pub fn float(&self, id: TypeId) -> Option<(Scalar, u8)> {
        match self.get(id) {
            Type::Number(scalar, lanes) if scalar.is_float() => Some((scalar, lanes)),
            _ => None,
        }
    }

    /// The scalar and the lanes of `result`, if `.hi`, `.odd` or `as_` gives it the fourth lane of a vector that has three.
    /// OpenCL leaves that lane undefined.
    pub fn with_undefined_lane(&self, vector: TypeId, result: TypeId) -> Option<(Scalar, u8)> {
        match (self.get(vector), self.get(result)) {
            (Type::Number(from, 3), Type::Number(to, lanes @ (2 | 4))) if from.size() == to.size() => Some((to, lanes)),
            _ => None,
        }
    }

    pub fn literal(&mut self, text: &[u8]) -> TypeId {
        let has = |letter: u8| text.iter().any(|byte| byte.to_ascii_lowercase() == letter);
        let scalar = match (literal(text).map(|integer| integer.value as u64), text.last().map(u8::to_ascii_lowercase))
        {
            (Some(value), _) => {
                let is_decimal = !text.starts_with(b"0");
                let fitting = [
                    (Scalar::Int, !has(b'u') && !has(b'l') && value <= i32::MAX as u64),
                    (Scalar::UInt, (has(b'u') || !is_decimal) && !has(b'l') && value <= u32::MAX.into()),
                    (Scalar::Long, !has(b'u') && value <= i64::MAX as u64),
                ];
                fitting.iter().find(|it| it.1).map_or(Scalar::ULong, |it| it.0)
            }
            (None, Some(b'f')) => Scalar::Float,
            (None, Some(b'h')) => Scalar::Half,
            (None, _) => self.unsuffixed,
        };
        self.number(scalar, 1)
    }

    /// The type of a name that the source does not declare.
    pub fn predefined(&mut self, name: &[u8]) -> TypeId {
        let is_count = [&b"_DIG"[..], b"_EXP", b"_RADIX"].iter().any(|end| name.ends_with(end));
        let scalar = match name {
            b"INFINITY" | b"NAN" | b"MAXFLOAT" | b"HUGE_VALF" | [b'M', b'_', .., b'_', b'F'] => Scalar::Float,
            [b'M', b'_', .., b'_', b'H'] => Scalar::Half,
            b"HUGE_VAL" | [b'M', b'_', ..] => self.unsuffixed,
            _ if name.starts_with(b"FLT_") && !is_count => Scalar::Float,
            _ if name.starts_with(b"DBL_") && !is_count => Scalar::Double,
            _ if name.starts_with(b"HALF_") && !is_count => Scalar::Half,
            b"UINT_MAX" => Scalar::UInt,
            b"LONG_MAX" | b"LONG_MIN" => Scalar::Long,
            b"ULONG_MAX" => Scalar::ULong,
            _ => Scalar::Int,
        };
        self.number(scalar, 1)
    }

    /// What a pointer points to, or what an array holds.
    pub fn element(&self, whole: &Expr) -> Qualified {
        match self.get(whole.of) {
            Type::Pointer(to) => to,
            Type::Array(id, _) => Qualified { id, space: whole.space, ..Qualified::default() },
            _ => Qualified::default(),
        }
    }

    /// A struct's field, or some lanes of a vector.
    pub fn member(&mut self, whole: TypeId, name: Symbol, text: &[u8]) -> TypeId {
        let Type::Number(scalar, lanes) = self.get(whole) else {
            return self.fields.get(&(whole, name)).copied().unwrap_or_default();
        };
        let count = match text {
            b"lo" | b"hi" | b"even" | b"odd" => usize::from(lanes.div_ceil(2)),
            [b's' | b'S', digits @ ..] => digits.len(),
            letters => letters.len(),
        };
        if matches!(count, 1..=4 | 8 | 16) { self.number(scalar, count as u8) } else { TypeId::UNKNOWN }
    }

    /// The type to which both operands of an operator are converted.
    pub fn common(&mut self, left: TypeId, right: TypeId) -> TypeId {
        match (self.get(left), self.get(right)) {
            (Type::Number(_, 2..), _) => left,
            (_, Type::Number(_, 2..)) => right,
            (Type::Number(a, _), Type::Number(b, _)) => {
                // `Scalar` lists its types by rising rank.
                let widest = [a, b, Scalar::Int].into_iter().max_by_key(|scalar| *scalar as u8);
                self.number(widest.unwrap_or(a), 1)
            }
            _ => TypeId::UNKNOWN,
        }
    }

    /// The result of comparing values of this type.
    pub fn comparison_type(&mut self, compared: TypeId) -> TypeId {
        match self.get(compared) {
            Type::Number(scalar, lanes @ 2..) => {
                let signed = [Scalar::Char, Scalar::Short, Scalar::Int, Scalar::Long];
                self.number(signed[scalar.size().ilog2() as usize], lanes)
            }
            _ => self.number(Scalar::Int, 1),
        }
    }

    pub fn is_address(&self, id: TypeId) -> bool {
        matches!(self.get(id), Type::Pointer(_) | Type::Array(..))
    }

    /// Whether an argument of one type may be given for a parameter of another.
    pub fn may_convert(&self, from: TypeId, to: TypeId) -> bool {
        match (self.get(from), self.get(to)) {
            (Type::Unknown, _) | (_, Type::Unknown) => true,
            (Type::Record(_), _) | (_, Type::Record(_)) => from == to,
            (Type::Number(_, from @ 2..), Type::Number(_, to)) => from == to,
            (Type::Number(scalar, lanes), Type::Pointer(_) | Type::Array(..)) => lanes == 1 && !scalar.is_float(),
            _ => true,
        }
    }

    pub fn result(&mut self, left: TypeId, operator: Operator, right: TypeId) -> TypeId {
        let common = self.common(left, right);
        match (operator, self.is_address(left), self.is_address(right)) {
            (Operator::Comma, ..) => right,
            (Operator::Compare | Operator::Logical, ..) => self.comparison_type(common),
            (Operator::Shift, ..) => self.common(left, left),
            (_, true, true) => self.number(Scalar::Long, 1),
            (_, true, false) => left,
            (_, false, true) => right,
            _ => common,
        }
    }

    pub fn ternary_type(&mut self, condition: &Expr, yes: &Expr, no: &Expr) -> TypeId {
        let common = self.common(yes.of, no.of);
        match (self.get(condition.of), self.get(common), self.get(yes.of)) {
            (Type::Number(_, lanes @ 2..), Type::Number(scalar, _), _) => self.number(scalar, lanes),
            (_, Type::Number(..), _) => common,
            (_, _, Type::Number(..)) => no.of,
            _ => yes.of,
        }
    }
}
