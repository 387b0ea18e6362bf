//! Collects the declarations at a program's top level.

use super::parser::{Parsed, Parser, Unreadable};
use super::tree::{FunctionDef, SyntaxTree, TopLevelItem, VariableScope};
use super::types::TypeTable;
use crate::interned_tokens::{SymbolTable, Token};

/// Reads all that it can, and skips the declarations that it cannot. Gives the types too, with those that it found.
pub(crate) fn parse(tokens: &[Token], names: &SymbolTable, types: TypeTable) -> (SyntaxTree, TypeTable) {
    let mut parser = Parser::new(tokens, names, types);
    while parser.at < tokens.len() {
        let (start, mut item) = (parser.at, TopLevelItem::default());
        if parser.top_level_declaration(&mut item).is_err() {
            (parser.at, parser.depth, item) = (start, 0, TopLevelItem::default());
            if parser.skip_declaration(&mut item).is_err() {
                parser.at = tokens.len();
            }
        }
        item.names.append(&mut parser.tags_and_enumerators);
        item.fields = std::mem::take(&mut parser.fields);
        parser.tree.items.push(TopLevelItem { tokens: start..parser.at, ..item });
    }
    (parser.tree, parser.types)
}

impl Parser<'_> {
    fn top_level_declaration(&mut self, item: &mut TopLevelItem) -> Parsed<()> {
        if self.eat(b";") {
            return Ok(());
        }
        let (base, attributes) = self.specifiers()?;
        loop {
            let declarator = self.declarator(base, attributes)?;
            item.names.extend(declarator.name);
            match (declarator.name.filter(|_| !attributes.typedef), &declarator.parameters) {
                (Some(name), Some(parameters)) => {
                    self.tree.group_sizes.extend(declarator.attributes.group_size.map(|size| (name, size)));
                    self.note_prototype(&declarator);
                    self.tree.functions.entry(name).or_default();
                    if self.peek() == b"{" {
                        // OpenCL C lets no source define a variadic function.
                        if self.names.text(self.tokens[declarator.brackets.end - 2].symbol) == b"..." {
                            return Err(Unreadable);
                        }
                        let (variables, body) = self.body(parameters)?;
                        // What a body declares is not visible outside it.
                        self.tags_and_enumerators.clear();
                        let definitions = self.tree.functions.entry(name).or_default();
                        item.function = Some((name, definitions.len()));
                        definitions.push(FunctionDef { declarator, variables, body });
                        return Ok(());
                    }
                    item.prototypes.push(declarator);
                }
                (Some(name), None) => {
                    let (id, start) = (self.declare(&declarator, VariableScope::Program), self.at);
                    let value = if self.eat(b"=") { self.constant()? } else { None };
                    self.tree.variables[id.0].initial = start..self.at;
                    if value.is_some() && declarator.of.is_constant() {
                        self.types.constants.insert(name, value);
                    }
                }
                (None, _) => {}
            }
            if !self.eat(b",") {
                return self.expect(b";");
            }
        }
    }

    /// Skips a declaration. Whatever it may define as a function is noted, so that it is not taken for a built-in.
    fn skip_declaration(&mut self, item: &mut TopLevelItem) -> Parsed<()> {
        loop {
            let last = matches!(self.peek(), b";" | b"{");
            if let Some(name) = self.name_at(0).filter(|_| self.peek_at(1) == b"(") {
                self.tree.functions.entry(name).or_default();
                item.names.push(name);
            }
            self.skip()?;
            if last {
                return Ok(());
            }
        }
    }
}
