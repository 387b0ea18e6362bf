//! Turns each operation on a `double` into a call of a function in arithmetic.cl.

use super::{DOUBLE, Emulator};
use crate::layout::Scalar;
use crate::program::ParsedProgram;
use crate::rewrite::{Rewrite, RewriteError};
use crate::syntax::{BinaryOp, Expr, ExprKind, Operator, Stmt, StmtKind, Type};
use std::ops::Range;

/// The value of a floating-point literal that has no suffix. A hexadecimal one must need no rounding.
fn literal(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let Some(hexadecimal) = text.strip_prefix("0x") else { return text.parse().ok() };
    let (digits, exponent) = hexadecimal.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significand = u64::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|it| *it < 1 << 53)?;
    let biased = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64 + 1023;
    (1..2047).contains(&biased).then(|| significand as f64 * f64::from_bits((biased as u64) << 52))
}

impl Emulator<'_> {
    pub(super) fn statement(&mut self, statement: &Stmt) -> Rewrite {
        statement.expressions().into_iter().try_for_each(|it| self.expression(it))?;
        match &statement.kind {
            StmtKind::Unreadable => return Err(RewriteError::Unreadable(self.program.line(statement.tokens.start))),
            StmtKind::Declaration(all) => {
                for (id, value) in all.iter().filter_map(|(id, value)| Some((id, value.as_ref()?))) {
                    self.convert(value, self.get(self.program.variable(*id).of.id))?;
                }
            }
            StmtKind::Return(Some(value)) => self.convert(value, self.result)?,
            StmtKind::If(branches, _) => branches.iter().for_each(|(condition, _)| self.as_condition(condition)),
            StmtKind::Loop { start, condition, .. } => {
                condition.iter().for_each(|condition| self.as_condition(condition));
                start.iter().try_for_each(|start| self.statement(start))?;
            }
            _ => {}
        }
        statement.children().into_iter().try_for_each(|child| self.statement(child))
    }

    fn is_double(&self, expression: &Expr) -> bool {
        self.get(expression.of) == DOUBLE
    }

    /// Afterwards an expression of type `double` gives its bits. Operands come first, since each edit goes around the
    /// earlier ones.
    fn expression(&mut self, expression: &Expr) -> Rewrite {
        let (program, at, of) = (self.program, expression.tokens.start, self.get(expression.of));
        let operands = expression.operands();
        operands.iter().try_for_each(|operand| self.expression(operand))?;
        self.require(of == DOUBLE || !matches!(self.innermost(expression.of), Type::Number(Scalar::Double, _)), at)?;
        let meets_double = of == DOUBLE || operands.iter().any(|operand| self.is_double(operand));
        match &expression.kind {
            ExprKind::Block(block) => self.statement(block)?,
            ExprKind::Chain(first, links) => self.chain(first, links)?,
            ExprKind::Call(_, arguments) if program.tree.callees(expression).is_some() => {
                let Some([function]) = program.tree.callees(expression) else { return Err(self.refusal(at)) };
                let parameters = function.parameters();
                self.require(parameters.len() == arguments.len(), at)?;
                arguments.iter().zip(parameters).try_for_each(|(it, to)| self.convert(it, self.get(to.of.id)))?;
            }
            _ if !meets_double => {}
            ExprKind::Variable(_) => {}
            ExprKind::Constant => {
                let value = literal(program.text(at)).ok_or(self.refusal(at))?;
                self.edits.replace(at, format!("{:#x}ul", value.to_bits()));
            }
            ExprKind::Unary(inner) => match program.text(at) {
                b"!" => self.as_condition(inner),
                b"-" => {
                    self.edits.replace(at, "");
                    self.edits.wrap(expression.tokens.clone(), "(", " ^ 0x8000000000000000ul)");
                }
                _ => {}
            },
            ExprKind::Cast(value) => {
                self.after_type.insert(value.tokens.start - 1);
                self.convert(value, of)?;
            }
            ExprKind::Assign(_, value) => self.convert(value, of)?,
            ExprKind::CompoundAssign(place, link) => self.update(place, link)?,
            ExprKind::Ternary(parts) => {
                self.as_condition(&parts[0]);
                parts[1..].iter().try_for_each(|part| self.convert(part, of))?;
            }
            ExprKind::List(lanes) if matches!(of, Type::Number(_, 2..)) => {
                lanes.iter().try_for_each(|lane| self.convert(lane, of))?;
            }
            ExprKind::Call(..) if program.text(at) == b"as_double" => self.edits.replace(at, "as_ulong"),
            ExprKind::Call(..) if program.text(at).starts_with(b"as_") => {}
            _ => return Err(self.refusal(at)),
        }
        Ok(())
    }

    /// What goes before and after a value to convert it. A vector takes a scalar of the type of its lanes.
    fn conversion(&self, from: Type, to: Type, at: usize) -> Rewrite<(String, &'static str)> {
        let function = match (from, to) {
            _ if (from == DOUBLE) == (to == DOUBLE) || to == Type::Void => return Ok((String::new(), "")),
            (Type::Number(Scalar::Half, _), _) | (_, Type::Number(Scalar::Half, _)) => return Err(self.refusal(at)),
            (_, Type::Number(Scalar::UChar, 1)) if self.has_bool => return Err(self.refusal(at)),
            (Type::Number(_, 1), DOUBLE) => "clreplay_f64_from".into(),
            (DOUBLE, Type::Number(Scalar::Float, _)) => "clreplay_f64_to_float".into(),
            (DOUBLE, Type::Number(integer, _)) => format!("({})clreplay_f64_to_integer", integer.name()),
            _ => return Err(self.refusal(at)),
        };
        // The value may have a comma operator.
        Ok((function + "((", "))"))
    }

    fn convert_tokens(&mut self, tokens: Range<usize>, from: Type, to: Type) -> Rewrite {
        self.conversion(from, to, tokens.start).map(|(before, after)| self.edits.wrap(tokens, before, after))
    }

    fn convert(&mut self, value: &Expr, to: Type) -> Rewrite {
        self.convert_tokens(value.tokens.clone(), self.get(value.of), to)
    }

    /// Makes a `double` fit to be a condition. Both zeros are false.
    fn tokens_as_condition(&mut self, tokens: Range<usize>, of: Type) {
        if of == DOUBLE {
            self.edits.wrap(tokens, "((", ") << 1 != 0)");
        }
    }

    fn as_condition(&mut self, condition: &Expr) {
        self.tokens_as_condition(condition.tokens.clone(), self.get(condition.of));
    }

    /// The start of the call that stands for an operator, up to its left operand.
    fn call_prefix(&mut self, link: &BinaryOp) -> Rewrite<&'static str> {
        self.operations.push((link.operator, link.at));
        Ok(match (link.operator, self.program.text(link.at)) {
            (Operator::Add, _) => "clreplay_f64_add(",
            (Operator::Subtract, _) => "clreplay_f64_subtract(",
            (Operator::Multiply, _) => "clreplay_f64_multiply(",
            (Operator::Divide, _) => "clreplay_f64_divide(",
            (_, b"<") => "clreplay_f64_compare(1, ",
            (_, b"==") => "clreplay_f64_compare(2, ",
            (_, b"<=") => "clreplay_f64_compare(3, ",
            (_, b">") => "clreplay_f64_compare(4, ",
            (_, b">=") => "clreplay_f64_compare(6, ",
            (_, b"!=") => "clreplay_f64_compare(13, ",
            _ => return Err(self.refusal(link.at)),
        })
    }

    fn chain(&mut self, first: &Expr, links: &[BinaryOp]) -> Rewrite {
        let (start, mut left) = (first.tokens.start, self.get(first.of));
        for link in links {
            if link.operator == Operator::Logical {
                self.tokens_as_condition(start..link.at, left);
                self.as_condition(&link.right);
            } else if link.operator != Operator::Comma && (left == DOUBLE || self.is_double(&link.right)) {
                self.convert_tokens(start..link.at, left, DOUBLE)?;
                self.convert(&link.right, DOUBLE)?;
                let prefix = self.call_prefix(link)?;
                self.edits.wrap(start..link.right.tokens.end, prefix, ")");
                self.edits.replace(link.at, ",");
            }
            left = self.get(link.of);
        }
        Ok(())
    }

    /// `x *= y` becomes `x = multiply(x, y)`, which evaluates `x` twice.
    fn update(&mut self, place: &Expr, link: &BinaryOp) -> Rewrite {
        let ParsedProgram { tree, names, .. } = self.program;
        let is_impure = |_: &Expr, name| tree.functions.contains_key(&name) || !names.text(name).starts_with(b"get_");
        self.require(!place.has_effect(&is_impure), link.at)?;
        let (of, right) = (self.get(place.of), &link.right);
        let (before, after) = self.conversion(of, DOUBLE, link.at)?;
        let place = self.edits.text(place.tokens.clone());
        let prefix = [self.call_prefix(link)?.as_bytes(), before.as_bytes(), &place, after.as_bytes(), b", "].concat();
        self.convert(right, DOUBLE)?;
        self.edits.wrap(right.tokens.clone(), prefix, ")");
        self.edits.replace(link.at, "=");
        self.convert_tokens(right.tokens.clone(), DOUBLE, of)
    }
}
