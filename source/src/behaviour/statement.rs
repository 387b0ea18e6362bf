//! Follows the statements of a function.

use super::flow::{Analysis, Flow, Frame, Operand};
use crate::syntax::{AddressSpace, Declarator, Function, Parsed, Type, Unreadable};

/// A function of up to this many tokens gets separate variables for each place that calls it, so that an accessor
/// used on both input and output does not mix them up.
const SHORT_FUNCTION: usize = 400;

impl Analysis<'_> {
    /// Passes `arguments` to `function` from the token `site`, and gives its result.
    pub fn call(&mut self, function: &Function, arguments: &[Operand], site: usize) -> Parsed<Operand> {
        let Declarator { position, of, .. } = function.declarator;
        let context = if function.end - function.body <= SHORT_FUNCTION { site } else { 0 };
        let result = Operand::variable(self.object(context, position), of.id);
        let caller = std::mem::replace(&mut self.frame, Frame { context, result, ..Frame::default() });
        for (parameter, argument) in function.parameters().iter().zip(arguments) {
            let variable = self.declare(parameter);
            self.store(&variable, &argument.flow)?;
        }
        if self.visited.insert((context, position)) {
            let back = std::mem::replace(&mut self.parser.at, function.body);
            self.statement()?;
            self.parser.at = back;
        }
        let result = std::mem::replace(&mut self.frame, caller).result;
        self.load(result)
    }

    /// Whether a declaration or a type name starts `ahead` tokens on.
    pub fn starts_type(&self, ahead: usize) -> bool {
        let variable = self.parser.name_at(ahead).and_then(|name| self.frame.variables.get(&name)?.last());
        variable.is_none() && self.parser.starts_type(ahead)
    }

    pub fn statement(&mut self) -> Parsed<()> {
        self.parser.descend()?;
        // What a label, an `else` or a loop's head governs is read in this loop, so that long chains do not nest.
        let scope = self.frame.declared.len();
        let (mut scoped, outside) = (false, self.is_optional);
        loop {
            self.parser.attributes(&mut Default::default())?;
            let word = self.parser.peek();
            if !is_keyword(word) && self.parser.peek_at(1) != b":" {
                break self.simple_statement()?;
            }
            self.parser.advance()?;
            match word {
                b"{" => {
                    while !self.parser.eat(b"}") {
                        self.statement()?;
                    }
                    scoped = true;
                    break;
                }
                b"if" => {
                    let condition = self.condition()?;
                    self.branch_on(&condition);
                    self.statement()?;
                    if !self.parser.eat(b"else") {
                        break;
                    }
                }
                b"switch" => self.condition().map(|condition| self.branch_on(&condition))?,
                b"while" => drop(self.condition()?),
                b"do" => self.statement()?,
                b"for" => {
                    scoped = true;
                    self.parser.expect(b"(")?;
                    self.simple_statement()?;
                    self.expression_until(b";")?;
                    self.expression_until(b")")?;
                }
                b"case" => drop(self.expression_until(b":")?),
                b"return" => {
                    let value = self.expression_until(b";")?;
                    break self.store(&self.frame.result.clone(), &value.flow)?;
                }
                b"break" | b"continue" | b"goto" => {
                    self.parser.eat_name();
                    break self.parser.expect(b";")?;
                }
                b"asm" | b"__asm" | b"__asm__" => return Err(Unreadable),
                _label => self.parser.expect(b":")?,
            }
        }
        while scoped && self.frame.declared.len() > scope {
            self.frame.declared.pop().and_then(|name| self.frame.variables.get_mut(&name)?.pop());
        }
        self.is_optional = outside;
        self.parser.ascend();
        Ok(())
    }

    /// An expression, or values in braces.
    pub fn initializer(&mut self) -> Parsed<Flow> {
        if !self.parser.eat(b"{") {
            let value = self.assignment()?;
            return Ok(self.load(value)?.flow);
        }
        self.parser.descend()?;
        let mut all = Flow::default();
        while !self.parser.eat(b"}") {
            if matches!(self.parser.peek(), b"." | b"[") {
                while !self.parser.eat(b"=") {
                    self.parser.skip()?;
                }
            }
            all.join(&self.initializer()?);
            self.parser.spend(all.targets.len())?;
            self.parser.eat(b",");
        }
        self.parser.ascend();
        Ok(all)
    }

    fn condition(&mut self) -> Parsed<Operand> {
        self.parser.expect(b"(")?;
        self.expression_until(b")")
    }

    /// A declaration or an expression, with its semicolon.
    fn simple_statement(&mut self) -> Parsed<()> {
        // Of two names in a row, the first is a type that the compiler has built in.
        let two_names = self.parser.name_at(0).and(self.parser.name_at(1)).is_some();
        if !self.starts_type(0) && !two_names {
            return self.expression_until(b";").map(|value| self.frame.last = value);
        }
        let (base, attributes) = self.parser.specifiers()?;
        loop {
            let declarator = self.parser.declarator(base, attributes)?;
            if declarator.parameters.is_some() {
                // It may be defined in another program.
                declarator.name.and_then(|name| self.unit.functions.get(&name)).ok_or(Unreadable)?;
            } else if !attributes.typedef {
                // In a function, only a static variable can be global.
                self.found.program_variables |= declarator.of.space == AddressSpace::Global && !declarator.of.constant;
                let variable = self.declare(&declarator);
                if self.parser.eat(b"=") {
                    let value = self.initializer()?;
                    self.store(&variable, &value)?;
                }
            }
            if !self.parser.eat(b",") {
                return self.parser.expect(b";");
            }
        }
    }

    fn declare(&mut self, declarator: &Declarator) -> Operand {
        let object = self.object(self.frame.context, declarator.position);
        self.note_space(declarator.of);
        // A sampler is set from a number, and takes no part in any flow.
        if let Some(name) = declarator.name.filter(|_| self.parser.types.get(declarator.of.id) != Type::Sampler) {
            self.frame.variables.entry(name).or_default().push((object, declarator.of.id));
            self.frame.declared.push(name);
        }
        Operand::variable(object, declarator.of.id)
    }
}

fn is_keyword(word: &[u8]) -> bool {
    matches!(word, b"{" | b"if" | b"while" | b"switch" | b"do" | b"for" | b"case" | b"return")
        || matches!(word, b"break" | b"continue" | b"goto" | b"asm" | b"__asm" | b"__asm__")
}
