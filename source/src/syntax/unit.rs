//! Collects the declarations at a program's top level.

use super::declarator::Declarator;
use super::parser::{Parsed, Parser, Unreadable};
use super::tree::{Expr, ExprKind, Scope, Stmt, Variable, VariableId};
use crate::tokens::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Function {
    pub declarator: Declarator,
    /// A variable for each parameter.
    pub variables: Vec<VariableId>,
    pub body: Stmt,
}

impl Function {
    pub fn parameters(&self) -> &[Declarator] {
        self.declarator.parameters.as_deref().unwrap_or_default()
    }
}

/// One declaration or definition at the top level.
#[derive(Debug, Default)]
pub(crate) struct Item {
    pub tokens: Range<usize>,
    /// The functions, variables, types and enumerators that it declares.
    pub names: Vec<Symbol>,
    /// The functions that it declares without a body.
    pub prototypes: Vec<Declarator>,
    /// The function that it defines, by its name and its place among the definitions of that name.
    pub function: Option<(Symbol, usize)>,
    /// The tokens of each declaration of fields in it.
    pub fields: Vec<Range<usize>>,
}

#[derive(Debug, Default)]
pub(crate) struct Unit {
    pub items: Vec<Item>,
    /// The definitions of each name: several if it is overloaded, none if it is only declared or was unreadable.
    pub functions: FxHashMap<Symbol, Vec<Function>>,
    /// The first token of each call that has a built-in's name, and fits no function of the source.
    built_in_calls: FxHashSet<usize>,
    /// The variables of every scope.
    pub variables: Vec<Variable>,
    /// The `reqd_work_group_size` of each function that has one in any declaration, if its operands are known.
    pub group_sizes: FxHashMap<Symbol, Option<[u64; 3]>>,
}

impl Unit {
    /// Reads all that it can, and passes over the declarations that it cannot.
    pub fn parse(parser: &mut Parser) -> Self {
        let mut unit = Self::default();
        while parser.at < parser.tokens.len() {
            let (start, mut item) = (parser.at, Item::default());
            if unit.declaration(parser, &mut item).is_err() {
                (parser.at, parser.depth, item) = (start, 0, Item::default());
                if unit.pass_over(parser, &mut item).is_err() {
                    parser.at = parser.tokens.len();
                }
            }
            item.names.append(&mut parser.tags_and_enumerators);
            unit.items.push(Item { tokens: start..parser.at, fields: std::mem::take(&mut parser.fields), ..item });
        }
        unit.variables = std::mem::take(&mut parser.variables);
        unit.built_in_calls = std::mem::take(&mut parser.built_in_calls);
        unit
    }

    /// The definitions that a call may lead to, or `None` if it calls a built-in.
    pub fn callees(&self, call: &Expr) -> Option<&[Function]> {
        let ExprKind::Call(name, _) = &call.kind else { return None };
        let definitions = self.functions.get(name)?;
        (definitions.is_empty() || !self.built_in_calls.contains(&call.tokens.start)).then_some(definitions)
    }

    pub fn function_of(&self, item: &Item) -> Option<&Function> {
        item.function.and_then(|(name, at)| self.functions.get(&name)?.get(at))
    }

    fn declaration(&mut self, parser: &mut Parser, item: &mut Item) -> Parsed<()> {
        if parser.eat(b";") {
            return Ok(());
        }
        let (base, attributes) = parser.specifiers()?;
        loop {
            let declarator = parser.declarator(base, attributes)?;
            item.names.extend(declarator.name);
            match (declarator.name.filter(|_| !attributes.typedef), &declarator.parameters) {
                (Some(name), Some(parameters)) => {
                    self.group_sizes.extend(declarator.attributes.group_size.map(|size| (name, size)));
                    parser.note_prototype(&declarator);
                    let definitions = self.functions.entry(name).or_default();
                    if parser.peek() == b"{" {
                        // OpenCL C lets no source define a variadic function.
                        if parser.names.text(parser.tokens[declarator.brackets.end - 2].symbol) == b"..." {
                            return Err(Unreadable);
                        }
                        let (variables, body) = parser.body(parameters)?;
                        // What a body declares is not visible outside it.
                        parser.tags_and_enumerators.clear();
                        item.function = Some((name, definitions.len()));
                        definitions.push(Function { declarator, variables, body });
                        return Ok(());
                    }
                    item.prototypes.push(declarator);
                }
                (Some(name), None) => {
                    let (id, start) = (parser.declare(&declarator, Scope::Program), parser.at);
                    let value = if parser.eat(b"=") { parser.constant()? } else { None };
                    parser.variables[id.0].initial = start..parser.at;
                    if value.is_some() && declarator.of.is_constant() {
                        parser.types.constants.insert(name, value);
                    }
                }
                (None, _) => {}
            }
            if !parser.eat(b",") {
                return parser.expect(b";");
            }
        }
    }

    /// Skips a declaration. Whatever it may define as a function is noted, so that it is not taken for a built-in.
    fn pass_over(&mut self, parser: &mut Parser, item: &mut Item) -> Parsed<()> {
        loop {
            let last = matches!(parser.peek(), b";" | b"{");
            if let Some(name) = parser.name_at(0).filter(|_| parser.peek_at(1) == b"(") {
                self.functions.entry(name).or_default();
                item.names.push(name);
            }
            parser.skip()?;
            if last {
                return Ok(());
            }
        }
    }
}
