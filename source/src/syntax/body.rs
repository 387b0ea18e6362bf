//! Parses a function's body. Statements and expressions nest in each other, through GNU's `({ … })`.

use super::parser::{Parsed, Parser, Unreadable};
use super::tree::{BinaryOp, Declarator, Expr, ExprKind, Operator, Stmt, StmtKind, VariableId, VariableScope};
use super::types::{AddressSpace, Qualified, Type, TypeId};
use crate::constant::precedence;
use crate::interned_tokens::Symbol;
use crate::layout::Scalar;
use crate::lexer::TokenKind;

fn operator(text: &[u8]) -> Operator {
    match text {
        b"+" => Operator::Add,
        b"-" => Operator::Subtract,
        b"*" => Operator::Multiply,
        b"/" => Operator::Divide,
        b"<<" | b">>" => Operator::Shift,
        b"%" | b"&" | b"|" | b"^" => Operator::Integer,
        b"&&" | b"||" => Operator::Logical,
        b"," => Operator::Comma,
        _ => Operator::Compare,
    }
}

impl Parser<'_> {
    /// A function's body, with a variable for each of its parameters.
    pub fn body(&mut self, parameters: &[Declarator]) -> Parsed<(Vec<VariableId>, Stmt)> {
        self.scoped(|parser| {
            let variables = parameters.iter().map(|it| parser.declare(it, VariableScope::Parameter)).collect();
            Ok((variables, parser.statement()?))
        })
    }

    /// One statement. What cannot be read is skipped, and the statements around it are still found.
    fn statement(&mut self) -> Parsed<Stmt> {
        let (start, depth) = (self.at, self.depth);
        let kind = self.descend().and_then(|()| self.statement_kind());
        self.depth = depth;
        let kind = kind.or_else(|Unreadable| {
            self.at = start;
            self.skip_statement().map(|()| StmtKind::Unreadable)
        })?;
        Ok(Stmt { kind, tokens: start..self.at })
    }

    fn skip_statement(&mut self) -> Parsed<()> {
        let start = self.at;
        while self.peek() != b"}" {
            let is_last = matches!(self.peek(), b";" | b"{");
            self.skip()?;
            if is_last {
                break;
            }
        }
        if self.at > start { Ok(()) } else { Err(Unreadable) }
    }

    fn labels(&mut self) -> Parsed<()> {
        loop {
            self.attributes(&mut Default::default())?;
            if self.eat(b"case") {
                self.assignment()?;
            } else if self.peek_at(1) != b":" || self.eat_name().is_none() {
                return Ok(());
            }
            self.expect(b":")?;
        }
    }

    fn statement_kind(&mut self) -> Parsed<StmtKind> {
        let start = self.at;
        self.labels()?;
        match self.peek() {
            b"}" if self.at > start => Ok(StmtKind::Declaration(Vec::new())),
            b"{" => self.scoped(Self::block),
            b"if" => self.branches(),
            b"for" => self.scoped(Self::for_loop),
            b"switch" => Ok(StmtKind::Switch(self.condition()?, self.statement()?.into())),
            b"while" => {
                let condition = Some(self.condition()?);
                Ok(StmtKind::Loop { start: None, condition, step: None, body: self.statement()?.into() })
            }
            b"do" => {
                self.advance()?;
                let (body, condition) = (self.statement()?.into(), Some(self.condition()?));
                self.expect(b";").map(|()| StmtKind::Loop { start: None, condition, step: None, body })
            }
            b"return" => self.advance().and_then(|_| self.expression_until(b";")).map(StmtKind::Return),
            b"break" | b"continue" | b"goto" => {
                self.advance()?;
                self.eat_name();
                self.expect(b";").map(|()| StmtKind::Jump)
            }
            b"asm" | b"__asm" | b"__asm__" => Err(Unreadable),
            _ => self.simple_statement(),
        }
    }

    fn block(&mut self) -> Parsed<StmtKind> {
        self.advance()?;
        let mut statements = Vec::new();
        while !self.eat(b"}") {
            statements.push(self.statement()?);
        }
        Ok(StmtKind::Block(statements))
    }

    fn branches(&mut self) -> Parsed<StmtKind> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.condition()?, self.statement()?));
            if !self.eat(b"else") {
                return Ok(StmtKind::If(branches, None));
            }
            if self.peek() != b"if" {
                return Ok(StmtKind::If(branches, Some(self.statement()?.into())));
            }
        }
    }

    fn for_loop(&mut self) -> Parsed<StmtKind> {
        self.advance()?;
        self.expect(b"(")?;
        let first = self.at;
        let start = Some(Stmt { kind: self.simple_statement()?, tokens: first..self.at }.into());
        let (condition, step) = (self.expression_until(b";")?, self.expression_until(b")")?);
        Ok(StmtKind::Loop { start, condition, step, body: self.statement()?.into() })
    }

    /// A keyword, and the expression in brackets after it.
    fn condition(&mut self) -> Parsed<Expr> {
        self.advance()?;
        self.expect(b"(")?;
        self.expression_until(b")")?.ok_or(Unreadable)
    }

    /// A declaration or an expression, with its semicolon.
    fn simple_statement(&mut self) -> Parsed<StmtKind> {
        // Of two names in a row, the first is a type that the compiler has built in.
        if !self.starts_type(0) && self.name_at(0).and(self.name_at(1)).is_none() {
            return Ok(self.expression_until(b";")?.map_or(StmtKind::Declaration(Vec::new()), StmtKind::Expression));
        }
        let ((base, attributes), mut variables) = (self.specifiers()?, Vec::new());
        loop {
            let declarator = self.declarator(base, attributes)?;
            if declarator.parameters.is_some() {
                self.note_prototype(&declarator);
                return self.expect(b";").map(|()| StmtKind::Prototype(declarator));
            }
            if !attributes.typedef {
                let (id, start) = (self.declare(&declarator, VariableScope::Block), self.at);
                variables.push((id, self.eat(b"=").then(|| self.initializer()).transpose()?));
                self.tree.variables[id.0].initial = start..self.at;
            }
            if !self.eat(b",") {
                return self.expect(b";").map(|()| StmtKind::Declaration(variables));
            }
        }
    }

    /// The expression that began at the token `start`, and has just ended.
    fn node(&self, start: usize, kind: ExprKind, of: TypeId) -> Expr {
        Expr { kind, tokens: start..self.at, of, space: AddressSpace::Private }
    }

    /// The same for one that names memory.
    fn place(&self, start: usize, kind: ExprKind, of: Qualified) -> Expr {
        Expr { space: of.space, ..self.node(start, kind, of.id) }
    }

    /// An expression, which may be empty, and the token `end` after it.
    fn expression_until(&mut self, end: &[u8]) -> Parsed<Option<Expr>> {
        if self.eat(end) {
            return Ok(None);
        }
        let (first, mut links) = (self.assignment()?, Vec::new());
        while self.peek() == b"," {
            links.push(self.link(first.of, b",", Self::assignment)?);
        }
        let all = self.chain(first, links);
        self.expect(end).map(|()| Some(all))
    }

    /// An expression, or values in braces.
    fn initializer(&mut self) -> Parsed<Expr> {
        let (start, mut items) = (self.at, Vec::new());
        if !self.eat(b"{") {
            return self.assignment();
        }
        self.descend()?;
        while !self.eat(b"}") {
            if matches!(self.peek(), b"." | b"[") {
                while !self.eat(b"=") {
                    self.skip()?;
                }
            }
            items.push(self.initializer()?);
            self.eat(b",");
        }
        self.ascend();
        Ok(self.node(start, ExprKind::List(items), TypeId::UNKNOWN))
    }

    fn assignment(&mut self) -> Parsed<Expr> {
        self.descend()?;
        let (start, left) = (self.at, self.binary(1)?);
        let (of, next) = (left.of, self.peek());
        let result = match next {
            b"?" => self.choice(left)?,
            b"=" => {
                let right = self.advance().and_then(|_| self.assignment())?;
                self.node(start, ExprKind::Assign(left.into(), right.into()), of)
            }
            [text @ .., b'='] if precedence(text).is_some() => {
                let link = self.link(of, text, Self::assignment)?;
                self.node(start, ExprKind::CompoundAssign(left.into(), link.into()), of)
            }
            _ => left,
        };
        self.ascend();
        Ok(result)
    }

    fn choice(&mut self, condition: Expr) -> Parsed<Expr> {
        self.advance()?;
        let (yes, no) = (self.expression_until(b":")?.ok_or(Unreadable)?, self.assignment()?);
        let of = self.types.ternary_type(&condition, &yes, &no);
        Ok(self.node(condition.tokens.start, ExprKind::Ternary([condition, yes, no].into()), of))
    }

    /// The operator that comes next, with its right operand.
    fn link(&mut self, left: TypeId, text: &[u8], right: impl FnOnce(&mut Self) -> Parsed<Expr>) -> Parsed<BinaryOp> {
        let (at, operator) = (self.at, operator(text));
        self.advance()?;
        self.descend()?;
        let right = right(self)?;
        self.ascend();
        Ok(BinaryOp { operator, at, of: self.types.result(left, operator, right.of), right })
    }

    fn chain(&self, first: Expr, links: Vec<BinaryOp>) -> Expr {
        match links.last().map(|link| link.of) {
            Some(of) => self.node(first.tokens.start, ExprKind::Chain(first.into(), links), of),
            None => first,
        }
    }

    fn binary(&mut self, weakest: u8) -> Parsed<Expr> {
        let (first, mut links) = (self.unary()?, Vec::<BinaryOp>::new());
        while let Some(strength) = precedence(self.peek()).filter(|&strength| strength >= weakest) {
            let left = links.last().map_or(first.of, |link| link.of);
            links.push(self.link(left, self.peek(), |parser| parser.binary(strength + 1))?);
        }
        Ok(self.chain(first, links))
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let depth = self.depth;
        let result = match self.peek() {
            b"(" if self.starts_type(1) => self.descend().and_then(|()| self.cast()),
            b"sizeof" | b"vec_step" | b"__alignof__" | b"_Alignof" => self.descend().and_then(|()| self.size()),
            b"*" | b"&" | b"+" | b"-" | b"!" | b"~" | b"++" | b"--" => self.descend().and_then(|()| self.prefixed()),
            _ => self.primary().and_then(|operand| self.postfix(operand)),
        };
        self.depth = depth;
        result
    }

    fn size(&mut self) -> Parsed<Expr> {
        let start = self.at;
        self.advance()?;
        let is_of_type = self.peek() == b"(" && self.starts_type(1);
        let operand = if is_of_type { self.skip().map(|()| None) } else { self.unary().map(Some) }?;
        self.steps.spend(self.at - start)?;
        // It is not evaluated, but a call in it must change with the function's parameters.
        let has_call = self.tokens[start..self.at].iter().any(|token| self.prototypes.contains_key(&token.symbol));
        let kind = operand.filter(|_| has_call).map_or(ExprKind::Constant, |it| ExprKind::Unary(it.into()));
        let of = self.types.number(self.types.address, 1);
        Ok(self.node(start, kind, of))
    }

    fn prefixed(&mut self) -> Parsed<Expr> {
        let (start, text) = (self.at, self.peek());
        let operand = self.advance().and_then(|_| self.unary())?;
        let (id, space) = (operand.of, operand.space);
        let (kind, of) = match text {
            b"*" => return Ok(self.dereferenced(start, operand)),
            b"&" => {
                let pointer = Type::Pointer(Qualified { id, space, ..Qualified::default() });
                (ExprKind::Address(operand.into()), self.types.id(pointer))
            }
            b"++" | b"--" => (ExprKind::Increment(operand.into()), id),
            b"!" => (ExprKind::Unary(operand.into()), self.types.comparison_type(id)),
            _ => (ExprKind::Unary(operand.into()), self.types.result(id, Operator::Shift, id)),
        };
        Ok(self.node(start, kind, of))
    }

    fn dereferenced(&self, start: usize, pointer: Expr) -> Expr {
        let of = self.types.element(&pointer);
        self.place(start, ExprKind::Dereference(pointer.into()), of)
    }

    fn cast(&mut self) -> Parsed<Expr> {
        let (start, of) = (self.at, self.bracketed_type()?);
        let kind = match (self.peek(), self.types.get(of)) {
            (b"{", _) => self.initializer()?.kind,
            (b"(", Type::Number(_, 2..)) if !self.starts_type(1) => ExprKind::List(self.arguments()?),
            _ => return self.unary().map(|operand| self.node(start, ExprKind::Cast(operand.into()), of)),
        };
        self.postfix(self.node(start, kind, of))
    }

    /// Each operator goes one level deeper, until the caller restores the depth.
    fn postfix(&mut self, mut operand: Expr) -> Parsed<Expr> {
        let start = operand.tokens.start;
        while let text @ (b"[" | b"." | b"->" | b"++" | b"--") = self.peek() {
            self.descend()?;
            if text == b"->" {
                operand = self.dereferenced(start, operand);
            }
            self.advance()?;
            let whole = operand.of;
            operand = match text {
                b"[" => {
                    let index = self.expression_until(b"]")?.ok_or(Unreadable)?;
                    let of = match self.types.get(whole) {
                        Type::Number(scalar, 2..) => {
                            Qualified { id: self.types.number(scalar, 1), ..Qualified::default() }
                        }
                        Type::Number(..) => self.types.element(&index),
                        _ => self.types.element(&operand),
                    };
                    self.place(start, ExprKind::Index(operand.into(), index.into()), of)
                }
                b"." | b"->" => {
                    let name = self.eat_name().ok_or(Unreadable)?;
                    let (of, space) = (self.types.member(whole, name, self.names.text(name)), operand.space);
                    Expr { space, ..self.node(start, ExprKind::Member(operand.into(), name), of) }
                }
                _ => self.node(start, ExprKind::Increment(operand.into()), whole),
            };
        }
        Ok(operand)
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let (start, text, token) = (self.at, self.peek(), self.advance()?);
        let of = match token.kind {
            TokenKind::Identifier if self.peek() == b"(" => {
                let arguments = self.arguments()?;
                let of = self.call_type(start, token.symbol, &arguments)?;
                return Ok(self.node(start, ExprKind::Call(token.symbol, arguments), of));
            }
            TokenKind::Identifier => match self.visible.get(&token.symbol) {
                Some(&id) => return Ok(self.place(start, ExprKind::Variable(id), self.tree.variables[id.0].of)),
                None if self.types.constants.contains_key(&token.symbol) => self.types.number(Scalar::Int, 1),
                None => self.types.predefined(text),
            },
            TokenKind::Number => self.types.literal(text),
            TokenKind::Quoted if text.starts_with(b"'") => self.types.number(Scalar::Int, 1),
            TokenKind::Quoted => {
                while self.peek().starts_with(b"\"") {
                    self.advance()?;
                }
                let character = self.types.number(Scalar::Char, 1);
                self.types.pointer_to(character)
            }
            TokenKind::Punctuator if text == b"(" => return self.bracketed(start),
            TokenKind::Punctuator => return Err(Unreadable),
        };
        Ok(self.node(start, ExprKind::Constant, of))
    }

    /// What the call at the token `start` returns. Of overloaded functions, those with the most parameters of just the
    /// right type must agree.
    fn call_type(&mut self, start: usize, name: Symbol, arguments: &[Expr]) -> Parsed<TypeId> {
        self.steps.spend(self.prototypes.get(&name).map_or(0, Vec::len) * (1 + arguments.len()))?;
        let (prototypes, text) = (self.prototypes.get(&name).map_or(&[][..], Vec::as_slice), self.names.text(name));
        let accepts = |parameters: &[TypeId]| {
            parameters.len() == arguments.len()
                && arguments.iter().zip(parameters).all(|(argument, to)| self.types.may_convert(argument.of, *to))
        };
        if !prototypes.iter().any(|(_, parameters)| accepts(parameters)) {
            let result = self.types.built_in_result(text, arguments);
            if result != TypeId::UNKNOWN || text.starts_with(b"vstore") || text.starts_with(b"write_image") {
                self.tree.built_in_calls.insert(start);
                return Ok(result);
            }
        }
        let fit = |parameters: &[TypeId]| {
            let exact = parameters.iter().zip(arguments).filter(|(of, argument)| **of == argument.of);
            (parameters.len() == arguments.len(), exact.count())
        };
        let best = prototypes.iter().map(|(_, parameters)| fit(parameters)).max();
        let mut results = prototypes.iter().filter(|(_, parameters)| Some(fit(parameters)) == best).map(|it| it.0);
        Ok(results.next().filter(|first| results.all(|other| other == *first)).unwrap_or_default())
    }

    fn bracketed(&mut self, start: usize) -> Parsed<Expr> {
        if self.peek() != b"{" {
            let inner = self.expression_until(b")")?.ok_or(Unreadable)?;
            let (of, space) = (inner.of, inner.space);
            return Ok(Expr { space, ..self.node(start, ExprKind::Unary(inner.into()), of) });
        }
        let block = self.statement()?;
        let of = match block.children().last().map(|last| &last.kind) {
            Some(StmtKind::Expression(value)) => value.of,
            _ => TypeId::UNKNOWN,
        };
        self.expect(b")").map(|()| self.node(start, ExprKind::Block(block.into()), of))
    }

    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        self.expect(b"(")?;
        let mut arguments = Vec::new();
        while !self.eat(b")") {
            arguments.push(self.assignment()?);
            if self.peek() != b")" {
                self.expect(b",")?;
            }
        }
        Ok(arguments)
    }
}
