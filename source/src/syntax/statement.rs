//! Parses the statements of a function.

use super::declarator::Declarator;
use super::parser::{Parsed, Parser, Unreadable};
use super::tree::{Expr, Scope, Stmt, StmtKind, Variable, VariableId};

impl Parser<'_> {
    /// A function's body, with a variable for each of its parameters.
    pub fn body(&mut self, parameters: &[Declarator]) -> Parsed<(Vec<VariableId>, Stmt)> {
        self.scoped(|parser| {
            let variables = parameters.iter().map(|it| parser.declare(it, Scope::Parameter)).collect();
            Ok((variables, parser.statement()?))
        })
    }

    /// Makes a name stand for a new variable, until its scope ends.
    pub fn declare(&mut self, declarator: &Declarator, scope: Scope) -> VariableId {
        let id = VariableId(self.variables.len());
        self.variables.push(Variable { of: declarator.of, scope, position: declarator.position, initial: 0..0 });
        if let Some(name) = declarator.name {
            self.hidden_variables.push((name, self.visible.insert(name, id)));
        }
        id
    }

    /// Afterwards, the names that `parse` declared mean what they did before.
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        let (variables, typedefs) = (self.hidden_variables.len(), self.hidden_typedefs.len());
        let parsed = parse(self);
        for (name, before) in self.hidden_variables.drain(variables..).rev() {
            self.visible.remove(&name);
            self.visible.extend(before.map(|before| (name, before)));
        }
        for (name, before) in self.hidden_typedefs.drain(typedefs..).rev() {
            self.types.typedefs.remove(&name);
            self.types.typedefs.extend(before.map(|before| (name, before)));
        }
        parsed
    }

    /// One statement. What cannot be read is passed over, and the statements round it are still found.
    pub fn statement(&mut self) -> Parsed<Stmt> {
        let (start, depth) = (self.at, self.depth);
        let kind = self.descend().and_then(|()| self.statement_kind());
        self.depth = depth;
        let kind = kind.or_else(|Unreadable| {
            self.at = start;
            self.pass_over_statement().map(|()| StmtKind::Unreadable)
        })?;
        Ok(Stmt { kind, tokens: start..self.at })
    }

    fn pass_over_statement(&mut self) -> Parsed<()> {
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
                let (id, start) = (self.declare(&declarator, Scope::Block), self.at);
                variables.push((id, self.eat(b"=").then(|| self.initializer()).transpose()?));
                self.variables[id.0].initial = start..self.at;
            }
            if !self.eat(b",") {
                return self.expect(b";").map(|()| StmtKind::Declaration(variables));
            }
        }
    }
}
