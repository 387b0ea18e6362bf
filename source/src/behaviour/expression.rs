//! Follows values through the expressions of a function.

use super::flow::{Analysis, Flow, Operand, mark};
use crate::constant::{literal, precedence};
use crate::layout::Scalar;
use crate::lexer::TokenKind;
use crate::syntax::{LINEAR_FILTER, Parsed, Type, TypeId, Unreadable};
use crate::tokens::Symbol;

impl Analysis<'_> {
    /// The value of an expression, which may be empty, and the token `end` after it.
    pub fn expression_until(&mut self, end: &[u8]) -> Parsed<Operand> {
        let operand = if self.parser.peek() == end { Operand::default() } else { self.sequence()? };
        self.parser.expect(end)?;
        self.load(operand)
    }

    pub fn assignment(&mut self) -> Parsed<Operand> {
        self.parser.descend()?;
        let left = self.binary(1)?;
        let result = match self.parser.peek() {
            b"?" => self.choice(left)?,
            [operator @ .., b'='] if precedence(self.parser.peek()).is_none() => self.assign(left, operator)?,
            _ => left,
        };
        self.parser.ascend();
        Ok(result)
    }

    /// Expressions joined by commas.
    fn sequence(&mut self) -> Parsed<Operand> {
        let mut last = self.assignment()?;
        while self.parser.eat(b",") {
            last = self.assignment()?;
        }
        Ok(last)
    }

    fn assign(&mut self, place: Operand, operator: &[u8]) -> Parsed<Operand> {
        self.parser.advance()?;
        let right = self.assignment()?;
        let value = if operator.is_empty() { self.load(right)? } else { self.combine(place.clone(), operator, right)? };
        self.store(&place, &value.flow)?;
        Ok(self.typed(value.flow, place.of))
    }

    fn choice(&mut self, condition: Operand) -> Parsed<Operand> {
        self.parser.advance()?;
        let condition = self.load(condition)?;
        let outside = self.is_optional;
        self.branch_on(&condition);
        let yes = self.expression_until(b":")?;
        let no = self.assignment()?;
        let no = self.load(no)?;
        self.is_optional = outside;
        let mut result = self.either(yes, no);
        result.flow.marks |= condition.flow.marks & !(mark::TICKET | mark::BITS);
        Ok(result)
    }

    /// A value that comes from both, with the type that C's conversions would favour.
    fn either(&self, mut a: Operand, b: Operand) -> Operand {
        let rank = |of| match self.parser.types.get(of) {
            Type::Pointer(_) => 100,
            Type::Number(scalar, _) if scalar.is_float() => scalar.size(),
            Type::Number(..) => 0,
            _ => 1,
        };
        a.flow.join(&b.flow);
        Operand::value(a.flow, if rank(b.of) > rank(a.of) { b.of } else { a.of })
    }

    fn binary(&mut self, weakest: u8) -> Parsed<Operand> {
        let mut left = self.unary()?;
        while let Some(strength) = precedence(self.parser.peek()).filter(|&strength| strength >= weakest) {
            let operator = self.parser.peek();
            self.parser.advance()?;
            self.parser.descend()?;
            let right = self.binary(strength + 1)?;
            self.parser.ascend();
            left = self.combine(left, operator, right)?;
        }
        Ok(left)
    }

    fn is_pointer(&self, operand: &Operand) -> bool {
        matches!(self.parser.types.get(operand.of), Type::Pointer(_))
    }

    fn combine(&mut self, left: Operand, operator: &[u8], right: Operand) -> Parsed<Operand> {
        let (left, right) = (self.load(left)?, self.load(right)?);
        self.parser.spend(left.flow.targets.len() + right.flow.targets.len())?;
        let marks = left.flow.marks | right.flow.marks;
        let int = self.parser.types.id(Type::Number(Scalar::Int, 1));
        let number = |marks| Operand::value(Flow { targets: Vec::new(), marks }, int);
        if matches!(operator, b"==" | b"!=" | b"<" | b">" | b"<=" | b">=" | b"&&" | b"||") {
            return Ok(number(marks & !(mark::TICKET | mark::BITS)));
        }
        let mut result = match (self.is_pointer(&left), self.is_pointer(&right)) {
            (true, true) => number(0),
            (true, false) => left,
            (false, true) => right,
            (false, false) => self.either(left, right),
        };
        result.flow.marks |= marks;
        if !matches!(self.parser.types.get(result.of), Type::Number(scalar, _) if !scalar.is_float()) {
            self.note_arithmetic(&mut result, matches!(operator, b"+" | b"-"));
        }
        Ok(result)
    }

    /// Marks the result of an operation, which `cancels` if it can give a small result from large operands.
    pub fn note_arithmetic(&self, result: &mut Operand, cancels: bool) {
        if result.flow.marks & mark::FLOAT != 0 {
            result.flow.marks &= !mark::BITS;
            result.flow.marks |= if cancels { mark::ROUNDED | mark::CANCELS } else { mark::ROUNDED };
        }
        if let Type::Number(Scalar::Half, _) = self.parser.types.get(result.of) {
            result.flow.marks |= mark::HALF;
        }
    }

    fn unary(&mut self) -> Parsed<Operand> {
        let operator = self.parser.peek();
        let cast = operator == b"(" && self.starts_type(1);
        let measures = matches!(operator, b"sizeof" | b"vec_step" | b"__alignof__" | b"_Alignof");
        if !cast && !measures && !matches!(operator, b"*" | b"&" | b"+" | b"-" | b"!" | b"~" | b"++" | b"--") {
            let operand = self.primary()?;
            return self.postfix(operand);
        }
        self.parser.descend()?;
        let result = if cast { self.cast()? } else { self.prefixed(operator, measures)? };
        self.parser.ascend();
        Ok(result)
    }

    fn prefixed(&mut self, operator: &[u8], measures: bool) -> Parsed<Operand> {
        self.parser.advance()?;
        if measures && self.parser.peek() == b"(" {
            return self.parser.skip().map(|()| Operand::default());
        }
        let operand = self.unary()?;
        match operator {
            _ if measures => Ok(Operand::default()),
            b"&" => Ok(Operand { of: self.parser.types.pointer_to(operand.of), place: false, ..operand }),
            b"*" => self.load(operand).map(|pointer| self.dereference(pointer)),
            b"++" | b"--" => self.step(operand),
            _ => self.load(operand),
        }
    }

    fn step(&mut self, place: Operand) -> Parsed<Operand> {
        let value = self.load(place.clone())?;
        self.store(&place, &value.flow)?;
        Ok(value)
    }

    fn cast(&mut self) -> Parsed<Operand> {
        let of = self.parser.bracketed_type()?;
        let flow = match (self.parser.peek(), self.parser.types.get(of)) {
            (b"{", _) => self.initializer()?,
            (b"(", Type::Number(_, 2..)) if !self.starts_type(1) => {
                let mut lanes = Flow::default();
                for lane in self.arguments()? {
                    lanes.join(&lane.flow);
                }
                lanes
            }
            _ => {
                let operand = self.unary()?;
                let flow = self.load(operand)?.flow;
                return Ok(self.typed(flow, of));
            }
        };
        let value = self.typed(flow, of);
        self.postfix(value)
    }

    fn postfix(&mut self, mut operand: Operand) -> Parsed<Operand> {
        loop {
            let operator = self.parser.peek();
            if !matches!(operator, b"[" | b"." | b"->" | b"++" | b"--") {
                return Ok(operand);
            }
            self.parser.advance()?;
            operand = match operator {
                b"[" => {
                    let index = self.expression_until(b"]")?;
                    self.element(operand, index)?
                }
                b"." => self.member(operand)?,
                b"->" => {
                    let pointer = self.load(operand)?;
                    self.member(self.dereference(pointer))?
                }
                _ => self.step(operand)?,
            };
        }
    }

    fn element(&mut self, base: Operand, index: Operand) -> Parsed<Operand> {
        if let Type::Number(_, 2..) = self.parser.types.get(base.of) {
            return Ok(base);
        }
        // An array of a struct that is a value has no address to go through.
        if !base.place && matches!(self.parser.types.get(base.of), Type::Array(..)) {
            return Ok(Operand { of: TypeId::UNKNOWN, ..base });
        }
        let pointer = self.combine(base, b"[", index)?;
        Ok(self.dereference(pointer))
    }

    fn member(&mut self, whole: Operand) -> Parsed<Operand> {
        let name = self.parser.eat_name().ok_or(Unreadable)?;
        let of = match self.parser.types.get(whole.of) {
            Type::Number(..) => whole.of,
            _ => self.parser.types.fields.get(&(whole.of, name)).copied().unwrap_or_default(),
        };
        Ok(if whole.place { Operand { of, ..whole } } else { self.typed(whole.flow, of) })
    }

    fn primary(&mut self) -> Parsed<Operand> {
        let (text, token) = (self.parser.peek(), self.parser.advance()?);
        match token.kind {
            TokenKind::Identifier if self.parser.peek() == b"(" => self.invoke(token.symbol),
            TokenKind::Identifier => Ok(self.variable(token.symbol)),
            TokenKind::Number if literal(text).is_none() => {
                // A literal leaves the precision to the values that it meets.
                self.found.floats = true;
                Ok(Operand::value(Flow { targets: Vec::new(), marks: mark::FLOAT }, TypeId::UNKNOWN))
            }
            TokenKind::Number => {
                Ok(Operand::value(Flow::default(), self.parser.types.id(Type::Number(Scalar::Int, 1))))
            }
            TokenKind::Quoted => {
                while self.parser.peek().starts_with(b"\"") {
                    self.parser.advance()?;
                }
                Ok(Operand::default())
            }
            // GNU's statement in brackets has the value of its last expression.
            TokenKind::Punctuator if text == b"(" && self.parser.peek() == b"{" => {
                self.statement()?;
                self.parser.expect(b")").map(|()| std::mem::take(&mut self.frame.last))
            }
            TokenKind::Punctuator if text == b"(" => {
                let operand = self.sequence()?;
                self.parser.expect(b")").map(|()| operand)
            }
            TokenKind::Punctuator => Err(Unreadable),
        }
    }

    fn variable(&mut self, name: Symbol) -> Operand {
        if let Some(&(object, of)) = self.frame.variables.get(&name).and_then(|all| all.last()) {
            return Operand::variable(object, of);
        }
        self.found.linear_filter |=
            self.unit.linear_samplers.contains(&name) || self.parser.names.text(name) == LINEAR_FILTER;
        match self.unit.variables.get(&name) {
            Some(&(of, position)) => {
                self.found.program_variables |= !of.is_constant() && self.parser.types.get(of.id) != Type::Sampler;
                Operand::variable(self.object(0, position), of.id)
            }
            None => Operand::default(),
        }
    }

    fn arguments(&mut self) -> Parsed<Vec<Operand>> {
        self.parser.expect(b"(")?;
        let (mut arguments, mut targets) = (Vec::new(), 0);
        while !self.parser.eat(b")") {
            let argument = self.assignment()?;
            let argument = self.load(argument)?;
            // Paid here for the callers, which join the arguments one by one.
            targets += argument.flow.targets.len();
            self.parser.spend(targets)?;
            arguments.push(argument);
            if self.parser.peek() != b")" {
                self.parser.expect(b",")?;
            }
        }
        Ok(arguments)
    }

    fn invoke(&mut self, name: Symbol) -> Parsed<Operand> {
        let site = self.parser.at;
        let arguments = self.arguments()?;
        let Some(definitions) = self.unit.functions.get(&name) else {
            return self.built_in(self.parser.names.text(name), &arguments);
        };
        self.parser.spend(definitions.len())?;
        let mut result: Option<Operand> = None;
        for function in definitions.iter().filter(|function| function.parameters().len() == arguments.len()) {
            let value = self.call(function, &arguments, site)?;
            result = Some(if let Some(other) = result { self.either(other, value) } else { value });
        }
        result.ok_or(Unreadable)
    }
}
