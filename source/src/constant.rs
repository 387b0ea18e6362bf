//! Evaluates integer constant expressions in which some values may be unknown.

use crate::lexer::TokenKind;
use crate::limits::NESTING;

/// An integer as the preprocessor has them: 64 bits, signed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Integer {
    pub value: i64,
    unsigned: bool,
}

impl<T: Into<i64>> From<T> for Integer {
    fn from(value: T) -> Self {
        Self { value: value.into(), unsigned: false }
    }
}

/// A token of an expression whose names the caller has already looked up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Term<'a> {
    Value(Option<Integer>),
    Operator(&'a [u8]),
}

impl<'a> Term<'a> {
    /// The term for a literal or an operator. A name is an unknown value.
    pub fn new(kind: TokenKind, text: &'a [u8]) -> Self {
        match (kind, text) {
            (TokenKind::Punctuator, _) => Self::Operator(text),
            (TokenKind::Number, _) => Self::Value(literal(text)),
            (TokenKind::Quoted, [b'\'', byte, b'\'']) => Self::Value(Some(i64::from(*byte).into())),
            _ => Self::Value(None),
        }
    }
}

/// The value of an integer literal.
pub(crate) fn literal(text: &[u8]) -> Option<Integer> {
    let text = std::str::from_utf8(text).ok()?;
    let (digits, radix) = match text.trim_end_matches(['u', 'U', 'l', 'L']) {
        digits if digits.starts_with("0x") || digits.starts_with("0X") => (&digits[2..], 16),
        digits if digits.starts_with("0b") || digits.starts_with("0B") => (&digits[2..], 2),
        digits if digits.starts_with('0') => (digits, 8),
        digits => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()? as i64;
    Some(Integer { value, unsigned: value < 0 || text.contains(['u', 'U']) })
}

/// How tightly a binary operator binds, from 1 for `||`.
pub(crate) fn precedence(operator: &[u8]) -> Option<u8> {
    Some(match operator {
        b"||" => 1,
        b"&&" => 2,
        b"|" => 3,
        b"^" => 4,
        b"&" => 5,
        b"==" | b"!=" => 6,
        b"<" | b">" | b"<=" | b">=" => 7,
        b"<<" | b">>" => 8,
        b"+" | b"-" => 9,
        b"*" | b"/" | b"%" => 10,
        _ => return None,
    })
}

/// The expression's value, or `None` if it is malformed or depends on an unknown value.
pub(crate) fn evaluate(terms: &[Term]) -> Option<Integer> {
    let mut rest = Terms(terms);
    rest.conditional(0).ok().filter(|_| rest.0.is_empty())?
}

struct Malformed;
type Evaluated = Result<Option<Integer>, Malformed>;

/// What is left of an expression.
struct Terms<'a>(&'a [Term<'a>]);

impl<'a> Terms<'a> {
    fn operator(&self) -> &'a [u8] {
        if let [Term::Operator(operator), ..] = self.0 { operator } else { b"" }
    }

    fn expect(&mut self, operator: &[u8]) -> Result<(), Malformed> {
        self.0 = (self.operator() == operator).then(|| &self.0[1..]).ok_or(Malformed)?;
        Ok(())
    }

    fn conditional(&mut self, depth: usize) -> Evaluated {
        let condition = self.binary(1, depth)?;
        if self.expect(b"?").is_err() {
            return Ok(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.expect(b":")?;
        let no = self.conditional(depth + 1)?;
        Ok(condition.and_then(|condition| if condition.value != 0 { yes } else { no }))
    }

    fn binary(&mut self, weakest: u8, depth: usize) -> Evaluated {
        let mut left = self.unary(depth)?;
        while let Some(strength) = precedence(self.operator()).filter(|&strength| strength >= weakest) {
            let operator = self.operator();
            self.expect(operator)?;
            left = apply(operator, left, self.binary(strength + 1, depth + 1)?);
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Evaluated {
        let (first, rest) = self.0.split_first().filter(|_| depth < NESTING).ok_or(Malformed)?;
        self.0 = rest;
        Ok(match *first {
            Term::Value(value) => value,
            Term::Operator(b"(") => {
                let value = self.conditional(depth + 1)?;
                self.expect(b")")?;
                value
            }
            Term::Operator(b"+") => self.unary(depth + 1)?,
            Term::Operator(b"-") => self.unary(depth + 1)?.map(|n| Integer { value: n.value.wrapping_neg(), ..n }),
            Term::Operator(b"~") => self.unary(depth + 1)?.map(|n| Integer { value: !n.value, ..n }),
            Term::Operator(b"!") => self.unary(depth + 1)?.map(|n| (n.value == 0).into()),
            Term::Operator(_) => return Err(Malformed),
        })
    }
}

fn apply(operator: &[u8], left: Option<Integer>, right: Option<Integer>) -> Option<Integer> {
    if let b"&&" | b"||" = operator {
        // One known side can settle these.
        let settles = operator == b"||";
        let settled = [left, right].iter().flatten().any(|side| (side.value != 0) == settles);
        return if settled { Some(settles.into()) } else { left.and(right).map(|_| (!settles).into()) };
    }
    let (left, right) = (left?, right?);
    let unsigned = left.unsigned || (right.unsigned && !matches!(operator, b"<<" | b">>"));
    let widen = |n: Integer| if unsigned { i128::from(n.value as u64) } else { i128::from(n.value) };
    let (a, b) = (widen(left), widen(right));
    let value = match operator {
        b"==" => return Some((a == b).into()),
        b"!=" => return Some((a != b).into()),
        b"<" => return Some((a < b).into()),
        b">" => return Some((a > b).into()),
        b"<=" => return Some((a <= b).into()),
        b">=" => return Some((a >= b).into()),
        b"|" => a | b,
        b"^" => a ^ b,
        b"&" => a & b,
        b"<<" => a << (b & 63),
        b">>" => a >> (b & 63),
        b"+" => a + b,
        b"-" => a - b,
        b"*" => a.wrapping_mul(b),
        b"/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    Some(Integer { value: value as i64, unsigned })
}
