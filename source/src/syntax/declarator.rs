//! Parses one declared name with the stars, brackets and parameters around it.

use super::parser::{Parsed, Parser, Unreadable};
use super::specifiers::Attributes;
use super::types::{Qualified, Type, TypeId};
use crate::tokens::Symbol;
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct Declarator {
    pub name: Option<Symbol>,
    /// The index of the token where its name is or would be.
    pub position: usize,
    /// Its type, or what it returns if it is a function.
    pub of: Qualified,
    pub attributes: Attributes,
    /// Present if it is a function.
    pub parameters: Option<Vec<Declarator>>,
    /// The tokens of those, with their brackets.
    pub brackets: Range<usize>,
}

impl Parser<'_> {
    /// A declarator after its specifiers. If it is a typedef, the name is a type from then on.
    pub fn declarator(&mut self, mut of: Qualified, mut attributes: Attributes) -> Parsed<Declarator> {
        self.descend()?;
        self.attributes(&mut attributes)?;
        while self.eat(b"*") {
            of = Qualified { id: self.types.id(Type::Pointer(of)), ..Qualified::default() };
            self.qualifiers(&mut of, &mut attributes)?;
        }
        let position = self.at;
        let starts_parameters = self.peek_at(1) == b")" || (self.starts_type(1) && self.peek_at(1) != b"__attribute__");
        let nested = self.peek() == b"(" && !starts_parameters;
        let name = if nested { self.skip().map(|()| None)? } else { self.eat_name() };
        let opening = self.at;
        let parameters = if self.eat(b"(") { Some(self.parameters()?) } else { None };
        let brackets = opening..self.at;
        let mut counts = Vec::new();
        while self.eat(b"[") {
            self.qualifiers(&mut Qualified::default(), &mut Attributes::default())?;
            counts.push(self.constant()?.and_then(|count| u64::try_from(count).ok()));
            self.expect(b"]")?;
        }
        for count in counts.into_iter().rev() {
            of.id = self.types.id(Type::Array(of.id, count));
        }
        self.attributes(&mut attributes)?;
        if attributes.retypes || (attributes.typedef && attributes.aligned == Some(None)) {
            of.id = TypeId::UNKNOWN;
        }
        let mut declarator = Declarator { name, position, of, attributes, parameters, brackets };
        if nested {
            // What is in the brackets applies last: `(*rows)[4]` is a pointer to an array.
            let end = std::mem::replace(&mut self.at, position + 1);
            let inner = self.declarator(of, attributes)?;
            let Declarator { parameters, brackets, .. } = declarator;
            declarator = if inner.parameters.is_some() { inner } else { Declarator { parameters, brackets, ..inner } };
            self.expect(b")")?;
            self.at = end;
        } else if let Some(name) = name.filter(|_| attributes.typedef) {
            let named = Qualified { align: attributes.aligned.flatten().or(of.align), ..of };
            self.hidden_typedefs.push((name, self.types.typedefs.insert(name, named)));
        }
        self.ascend();
        Ok(declarator)
    }

    /// The parameters after an opening bracket.
    fn parameters(&mut self) -> Parsed<Vec<Declarator>> {
        let (mut parameters, start) = (Vec::new(), self.at);
        if self.eat(b")") {
            return Ok(parameters);
        }
        while !self.eat(b"...") {
            let (base, attributes) = self.specifiers()?;
            let mut parameter = self.declarator(base, attributes)?;
            if let Type::Array(id, _) = self.types.get(parameter.of.id) {
                let pointer = self.types.id(Type::Pointer(Qualified { id, ..parameter.of }));
                parameter.of = Qualified { id: pointer, ..Qualified::default() };
            }
            if self.types.get(parameter.of.id) == Type::Void {
                let is_alone = self.at == start + 1 && self.eat(b")");
                return if is_alone { Ok(parameters) } else { Err(Unreadable) };
            }
            parameters.push(parameter);
            if !self.eat(b",") {
                break;
            }
        }
        self.expect(b")").map(|()| parameters)
    }
}
