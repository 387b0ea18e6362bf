//! Makes the probes that say whether a statement does something for which OpenCL defines no result.
//!
//! Two correct drivers may then disagree, so neither can be blamed.

use super::expressions::{INT, unbracketed};
use super::generated_functions::type_name;
use super::operands::Details;
use super::{ProbeRole, Prober};
use crate::layout::Scalar;
use crate::syntax::{BinaryOp, Expr, ExprKind, Type, TypeId};
use std::ops::Range;

fn is_signed(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::Char | Scalar::Short | Scalar::Int | Scalar::Long)
}

/// The least value of a type whose arithmetic can overflow. Narrower types are promoted first.
fn least_value(scalar: Scalar) -> Option<&'static str> {
    match scalar {
        Scalar::Int => Some("INT_MIN"),
        Scalar::Long => Some("LONG_MIN"),
        _ => None,
    }
}

impl Prober<'_> {
    fn number(&self, of: TypeId) -> Option<(Scalar, u8)> {
        if let Type::Number(scalar, lanes) = self.program.types.get(of) { Some((scalar, lanes)) } else { None }
    }

    fn bracketed(&self, tokens: &Range<usize>) -> String {
        format!("({})", self.text.code(tokens))
    }

    /// Adds a probe that holds if `test` does in any of its lanes.
    fn test(&mut self, what: String, test: String, lanes: u8, details: &mut Details) {
        let code = if lanes > 1 { format!("any({test})") } else { test };
        self.add_detail(ProbeRole::Undefined, INT, [&what, &code], details);
    }

    /// For a binary operator, whose operands can be copied.
    pub(super) fn undefined_operation(
        &mut self,
        left: (&Range<usize>, TypeId),
        link: &BinaryOp,
        details: &mut Details,
    ) {
        let result = self.number(link.of).filter(|it| !it.0.is_float());
        let (Some((scalar, lanes)), Some(right), Some(_)) = (result, self.number(link.right.of), self.number(left.1))
        else {
            return;
        };
        let text = self.text.shown(&(left.0.start..link.right.tokens.end));
        let [a, b] = [left.0, &link.right.tokens].map(|it| self.bracketed(it));
        let [signed, unsigned] = ["", "u"].map(|prefix| type_name(&format!("{prefix}{}", scalar.name()), lanes));
        let [x, y] = [&a, &b].map(|it| format!("(({signed}){it})"));
        let wrapped = |sign| format!("as_{signed}(as_{unsigned}({x}) {sign} as_{unsigned}({y}))");
        let overflows = match self.program.text(link.at).first() {
            Some(b'/' | b'%') if !self.is_constant(&link.right) => {
                let zero = format!("({})0", type_name(right.0.name(), right.1));
                self.test(format!("`{text}` divides by zero"), format!("{b} == {zero}"), right.1, details);
                let Some(least) = least_value(scalar) else { return };
                format!("({x} == ({signed}){least}) & ({y} == ({signed})-1)")
            }
            _ if !matches!(scalar, Scalar::Int | Scalar::Long) => return,
            Some(b'+') => format!("add_sat({x}, {y}) != {}", wrapped('+')),
            Some(b'-') => format!("sub_sat({x}, {y}) != {}", wrapped('-')),
            Some(b'*') => format!("mul_hi({x}, {y}) != {} >> {}", wrapped('*'), 8 * scalar.size() - 1),
            _ => return,
        };
        self.test(format!("`{text}` overflows the signed type `{signed}`"), overflows, lanes, details);
    }

    /// For a float that becomes an integer of type `to`.
    fn undefined_conversion(&mut self, value: &Expr, to: TypeId, details: &mut Details) {
        let (from, to) = (self.program.types.float(value.of), self.number(to).filter(|it| !it.0.is_float()));
        let (Some((from, lanes)), Some((to, _)), true) = (from, to, self.can_copy(value, details)) else { return };
        let bits = 8 * to.size() - usize::from(is_signed(to));
        let value_code = format!("trunc{}", self.bracketed(&value.tokens));
        let bound = |text: String| format!("({})({text})", type_name(from.name(), lanes));
        let lowest = bound(if is_signed(to) { format!("-0x1p{bits}f") } else { "0.0f".into() });
        let test = format!("!({value_code} >= {lowest} && {value_code} < {})", bound(format!("0x1p{bits}f")));
        let what = format!("`{}` does not fit the type `{}`", self.text.shown(&value.tokens), to.name());
        self.test(what, test, lanes, details);
    }

    /// For `-x`, `++x` or `--x`.
    fn undefined_sign_or_step(&mut self, whole: &Expr, operand: &Expr, details: &mut Details) {
        let Some((scalar, lanes)) = self.number(operand.of) else { return };
        let Some(least) = least_value(scalar) else { return };
        let is_prefix = whole.tokens.start < operand.tokens.start;
        let limit = match self.program.text(if is_prefix { whole.tokens.start } else { whole.tokens.end - 1 }) {
            b"-" | b"--" => least.into(),
            b"++" => format!("~{least}"),
            _ => return,
        };
        let (text, signed) = (self.text.shown(&whole.tokens), type_name(scalar.name(), lanes));
        let test = format!("{} == ({signed}){limit}", self.bracketed(&operand.tokens));
        self.test(format!("`{text}` overflows the signed type `{signed}`"), test, lanes, details);
    }

    /// For the built-ins that leave their result open for some floats.
    fn undefined_for_floats(&mut self, name: &str, text: &str, operands: &[&Expr], details: &mut Details) {
        let floats = Vec::from_iter(operands.iter().filter_map(|it| Some((*it, self.program.types.float(it.of)?))));
        if matches!(name, "min" | "max" | "smoothstep") {
            for (operand, (_, lanes)) in &floats {
                let test = format!("isnan{}", self.bracketed(&operand.tokens));
                self.test(format!("an operand of `{text}` is NaN"), test, *lanes, details);
            }
        }
        let [(a, (scalar, lanes)), (b, _), ..] = floats[..] else { return };
        let of = type_name(scalar.name(), lanes);
        let [a, b] = [a, b].map(|it| format!("(({of}){})", self.bracketed(&it.tokens)));
        if name == "smoothstep" {
            self.test(
                format!("the edges of `{text}` are not in rising order"),
                format!("!({a} < {b})"),
                lanes,
                details,
            );
        } else {
            let test = format!("({a} == {b}) & (signbit{a} ^ signbit{b})");
            self.test(format!("`{text}` chooses between zeros of both signs"), test, lanes, details);
        }
    }

    /// For what a statement's own assignment or declaration converts.
    pub(super) fn undefined_assignment(&mut self, whole: &Expr, details: &mut Details) {
        if let ExprKind::Assign(place, value) = &whole.kind {
            self.undefined_conversion(value, place.of, details);
        } else if let Some(variable) = self.initialised_by(whole) {
            self.undefined_conversion(whole, variable, details);
        } else if self.program.text(whole.tokens.start.saturating_sub(1)) == b"return" {
            self.undefined_conversion(whole, self.function.declarator.of.id, details);
        }
    }

    /// The type of the variable whose initial value an expression is.
    fn initialised_by(&self, value: &Expr) -> Option<TypeId> {
        let variables = &self.program.tree.variables;
        let latest = variables[..variables.partition_point(|it| it.position < value.tokens.start)].last()?;
        latest.initial.contains(&value.tokens.start).then_some(latest.of.id)
    }

    /// For a cast, a call, a compound assignment or an operator with one operand.
    pub(super) fn undefined(&mut self, expression: &Expr, details: &mut Details) {
        let (operands, text) = (expression.operands(), self.text.shown(&expression.tokens));
        if !operands.iter().all(|operand| self.can_copy(operand, details)) {
            return;
        }
        let lanes = self.number(expression.of).map_or(1, |it| it.1);
        match (&expression.kind, self.built_in(expression).unwrap_or_default(), &operands[..]) {
            (ExprKind::Cast(inner), ..) => self.undefined_conversion(inner, expression.of, details),
            (ExprKind::Unary(inner) | ExprKind::Increment(inner), ..) => {
                self.undefined_sign_or_step(expression, inner, details)
            }
            (_, name @ ("min" | "max" | "fmin" | "fmax" | "smoothstep"), _) => {
                self.undefined_for_floats(name, &text, &operands, details)
            }
            (ExprKind::CompoundAssign(place, link), ..) => {
                self.undefined_operation((&place.tokens, place.of), link, details)
            }
            (_, name, [value]) if name.starts_with("convert_") && !name.contains("_sat") => {
                self.undefined_conversion(value, expression.of, details)
            }
            (_, "mul24" | "mad24", [a, b, ..]) => {
                let is_signed = self.number(a.of).is_some_and(|it| is_signed(it.0));
                let [a, b] = [a, b].map(|it| self.bracketed(&it.tokens));
                let too_wide =
                    |it| if is_signed { format!("({it} >> 23) != ({it} >> 31)") } else { format!("({it} >> 24) != 0") };
                let test = format!("({}) | ({})", too_wide(a), too_wide(b));
                self.test(format!("a factor of `{text}` has more than 24 bits"), test, lanes, details);
            }
            (_, "clamp", [_, low, high]) if low.of == high.of => {
                let test = format!("{} > {}", self.bracketed(&low.tokens), self.bracketed(&high.tokens));
                let lanes = self.number(low.of).map_or(1, |it| it.1);
                self.test(format!("the bounds of `{text}` are in the wrong order"), test, lanes, details);
            }
            (_, name, [image, sampler @ .., place]) if name.starts_with("read_image") => {
                let is_flat = matches!(self.program.types.get(image.of), Type::Image(it) if it.sides == 2);
                if is_flat
                    && self.number(place.of).is_some_and(|it| it.1 == 2)
                    && !self.clamps(sampler.first().copied())
                {
                    let [image, place] = [image, place].map(|it| self.bracketed(&it.tokens));
                    let place = format!("convert_int2_sat_rtn{place}");
                    let test = format!("{place} < (int2)0 || {place} >= get_image_dim{image}");
                    let what = format!("`{text}` reads outside the image, and its sampler may have no addressing mode");
                    self.test(what, test, 2, details);
                }
            }
            _ => {}
        }
    }

    /// Whether a sampler is known to define what lies outside an image.
    fn clamps(&self, sampler: Option<&Expr>) -> bool {
        let Some(sampler) = sampler.map(|it| unbracketed(self.program, it)) else { return false };
        let mut tokens = match sampler.kind {
            ExprKind::Variable(id) => self.program.variable(id).initial.clone(),
            _ => sampler.tokens.clone(),
        };
        tokens.any(|at| self.program.text(at).strip_prefix(b"CLK_ADDRESS_").is_some_and(|mode| mode != b"NONE"))
    }
}
