//! Collects the functions and variables at a program's top level.

use super::declarator::Declarator;
use super::parser::{Parsed, Parser};
use super::types::Qualified;
use crate::tokens::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) const LINEAR_FILTER: &[u8] = b"CLK_FILTER_LINEAR";

#[derive(Debug)]
pub(crate) struct Function {
    pub declarator: Declarator,
    /// The index of the token that opens its body.
    pub body: usize,
    /// The index of the token after its body.
    pub end: usize,
}

impl Function {
    pub fn parameters(&self) -> &[Declarator] {
        self.declarator.parameters.as_deref().unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Unit {
    /// The definitions of each name: several if it is overloaded, none if it is only declared or was unreadable.
    pub functions: FxHashMap<Symbol, Vec<Function>>,
    /// Each variable's type, and the position of its name.
    pub variables: FxHashMap<Symbol, (Qualified, usize)>,
    /// The variables whose initial value names `CLK_FILTER_LINEAR`.
    pub linear_samplers: FxHashSet<Symbol>,
    /// The `reqd_work_group_size` of each function that has one in any declaration, if its operands are known.
    pub group_sizes: FxHashMap<Symbol, Option<[u64; 3]>>,
}

impl Unit {
    /// Reads all that it can, and passes over the declarations that it cannot.
    pub fn parse(parser: &mut Parser) -> Self {
        let mut unit = Self::default();
        while parser.at < parser.tokens.len() {
            let start = parser.at;
            if unit.declaration(parser).is_err() {
                parser.restart(start);
                if unit.pass_over(parser).is_err() {
                    break;
                }
            }
        }
        unit
    }

    fn declaration(&mut self, parser: &mut Parser) -> Parsed<()> {
        if parser.eat(b";") {
            return Ok(());
        }
        let (base, attributes) = parser.specifiers()?;
        loop {
            let declarator = parser.declarator(base, attributes)?;
            let (of, position) = (declarator.of, declarator.position);
            match declarator.name.filter(|_| !attributes.typedef) {
                Some(name) if declarator.parameters.is_some() => {
                    self.group_sizes.extend(declarator.attributes.group_size.map(|size| (name, size)));
                    let definitions = self.functions.entry(name).or_default();
                    if parser.peek() == b"{" {
                        let body = parser.at;
                        parser.skip()?;
                        definitions.push(Function { declarator, body, end: parser.at });
                        return Ok(());
                    }
                }
                Some(name) => {
                    self.variables.insert(name, (of, position));
                    let start = parser.at;
                    let value = if parser.eat(b"=") { parser.constant()? } else { None };
                    if parser.tokens[start..parser.at].iter().any(|it| parser.names.text(it.symbol) == LINEAR_FILTER) {
                        self.linear_samplers.insert(name);
                    }
                    if value.is_some() && of.is_constant() {
                        parser.types.constants.insert(name, value);
                    }
                }
                None => {}
            }
            if !parser.eat(b",") {
                return parser.expect(b";");
            }
        }
    }

    /// Skips a declaration. Whatever it may define as a function is noted, so that it is not taken for a built-in.
    fn pass_over(&mut self, parser: &mut Parser) -> Parsed<()> {
        loop {
            let last = matches!(parser.peek(), b";" | b"{");
            if let Some(name) = parser.name_at(0).filter(|_| parser.peek_at(1) == b"(") {
                self.functions.entry(name).or_default();
            }
            parser.skip()?;
            if last {
                return Ok(());
            }
        }
    }
}
