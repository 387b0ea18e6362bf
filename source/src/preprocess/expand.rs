//! Replaces macros by their bodies, as C99 does.

use super::macros::{Macro, Macros, Meaning};
use crate::interned_tokens::{Symbol, SymbolTable, Token, TokenOrigin};
use crate::lexer::{TokenKind, lex};
use crate::limits::{Budget, Error, Limited, NESTING};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// What is still to be scanned. A list of these has the last first.
enum Pending {
    Token(Token),
    /// The end of this macro's replacement, after which it may be expanded again.
    End(Symbol),
}

pub(super) struct Expander<'a> {
    macros: &'a Macros,
    names: &'a mut SymbolTable,
    steps: &'a mut Budget,
    active: FxHashSet<Symbol>,
    /// Leaves the operands of `defined` alone.
    pub in_condition: bool,
    /// Which meaning to take for a name that has several. Without it such names are not expanded.
    pub choice: Option<usize>,
    /// The first name met that has several meanings.
    pub ambiguous: Option<Symbol>,
}

impl<'a> Expander<'a> {
    pub fn new(macros: &'a Macros, names: &'a mut SymbolTable, steps: &'a mut Budget) -> Self {
        Self { macros, names, steps, active: FxHashSet::default(), in_condition: false, choice: None, ambiguous: None }
    }

    /// Appends the expansion of `tokens`, which lie inside `depth` macro calls, to `output`.
    pub fn expand(&mut self, tokens: &[Token], output: &mut Vec<Token>, depth: usize) -> Limited {
        if depth > NESTING {
            return Err(Error::Nesting);
        }
        self.steps.spend(tokens.len())?;
        let mut input: Vec<_> = tokens.iter().rev().copied().map(Pending::Token).collect();
        while let Some(token) = self.next(&mut input) {
            // Later stages take time in proportion to a token's length.
            self.steps.spend(self.names.text(token.symbol).len() / 32)?;
            let Some(definition) = self.definition(token, output) else {
                output.push(token);
                continue;
            };
            let mut origin = token.origin;
            let arguments = match &definition.parameters {
                None => Some(Vec::new()),
                Some(parameters) => {
                    self.arguments(&mut input, definition.variadic.then_some(parameters.len()), &mut origin)?
                }
            };
            let Some(arguments) = arguments else {
                output.push(token);
                continue;
            };
            let mut replacement = self.substitute(&definition, &arguments, depth)?;
            if let Some(first) = replacement.first_mut() {
                first.spaced = token.spaced;
            }
            self.active.insert(token.symbol);
            input.push(Pending::End(token.symbol));
            input.extend(replacement.into_iter().rev().map(|new| Pending::Token(Token { origin, ..new })));
        }
        Ok(())
    }

    fn is(&self, token: Option<&Token>, text: &[u8]) -> bool {
        token.is_some_and(|token| self.names.text(token.symbol) == text)
    }

    fn next(&mut self, input: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match input.pop()? {
                Pending::End(name) => self.active.remove(&name),
                Pending::Token(mut token) => {
                    token.no_expand |= token.kind == TokenKind::Identifier && self.active.contains(&token.symbol);
                    return Some(token);
                }
            };
        }
    }

    /// The macro that `token` calls when it follows `before`.
    fn definition(&mut self, token: Token, before: &[Token]) -> Option<Rc<Macro>> {
        if token.kind != TokenKind::Identifier || token.no_expand {
            return None;
        }
        if self.in_condition {
            let mut before = before.iter().rev();
            let last = before.next();
            if self.is(if self.is(last, b"(") { before.next() } else { last }, b"defined") {
                return None;
            }
        }
        let meaning = match self.macros.meanings(token.symbol) {
            [only] => only,
            several if *self.ambiguous.get_or_insert(token.symbol) == token.symbol => several.get(self.choice?)?,
            several => self.choice.and(several.first())?,
        };
        if let Meaning::Defined(definition) = meaning { Some(definition.clone()) } else { None }
    }

    /// The arguments in brackets that come next, if any do. Commas split off no more than `max_count`. The
    /// bytes of `call` grow to take them in.
    fn arguments(
        &mut self,
        input: &mut Vec<Pending>,
        max_count: Option<usize>,
        call: &mut TokenOrigin,
    ) -> Limited<Option<Vec<Vec<Token>>>> {
        let open = self.next(input);
        if !self.is(open.as_ref(), b"(") {
            input.extend(open.map(Pending::Token));
            return Ok(None);
        }
        let (mut arguments, mut argument, mut open) = (Vec::new(), Vec::new(), 0usize);
        while let Some(token) = self.next(input) {
            self.steps.spend(1)?;
            call.bytes[1] = call.bytes[1].max(token.origin.bytes[1]);
            match self.names.text(token.symbol) {
                b")" if open == 0 => break,
                b"," if open == 0 && max_count != Some(arguments.len() + 1) => {
                    arguments.push(std::mem::take(&mut argument));
                    continue;
                }
                b"(" => open += 1,
                b")" => open -= 1,
                _ => {}
            }
            argument.push(token);
        }
        arguments.push(argument);
        Ok(Some(arguments))
    }

    fn substitute(&mut self, definition: &Macro, arguments: &[Vec<Token>], depth: usize) -> Limited<Vec<Token>> {
        let position = |token: &Token| definition.parameters.as_ref()?.get(&token.symbol).copied();
        let argument = |position: usize| arguments.get(position).map_or(&[][..], Vec::as_slice);
        let variable = definition.parameters.as_ref().filter(|_| definition.variadic).map(|all| all.len() - 1);
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let mut output: Vec<Token> = Vec::new();
        // `pasting`: a `##` precedes the operand. `left`: what stands before that `##` was not empty.
        let (mut pasting, mut left) = (false, false);
        let mut body = definition.body.iter().peekable();
        self.steps.spend(definition.body.len() + 1)?;
        while let Some(token) = body.next() {
            if self.is(Some(token), b"##") {
                pasting = true;
                continue;
            }
            let start = output.len();
            if self.is(Some(token), b"#")
                && let Some(position) = body.peek().copied().and_then(position)
            {
                body.next();
                output.push(self.stringify(argument(position), *token)?);
            } else if let Some(position) = position(token) {
                if pasting || self.is(body.peek().copied(), b"##") {
                    output.extend_from_slice(argument(position));
                } else if let Some(slot) = expanded.get_mut(position) {
                    if slot.is_none() {
                        self.expand(argument(position), slot.insert(Vec::new()), depth + 1)?;
                    }
                    output.extend(slot.iter().flatten());
                }
                self.steps.spend(output.len() - start)?;
                // GNU's `, ## __VA_ARGS__` pastes nothing, and drops the comma before empty arguments.
                if pasting && left && variable == Some(position) && self.is(output[..start].last(), b",") {
                    output.truncate(if output.len() == start { start - 1 } else { output.len() });
                    (pasting, left) = (false, false);
                    continue;
                }
            } else {
                output.push(*token);
            }
            let empty = output.len() == start;
            if !empty {
                output[start].spaced = token.spaced;
                if pasting && left {
                    self.paste(&mut output, start)?;
                }
            }
            left = !empty || (pasting && left);
            pasting = false;
        }
        Ok(output)
    }

    /// Joins the token at `right` to the one before it, if together they make one token.
    fn paste(&mut self, tokens: &mut Vec<Token>, right: usize) -> Limited {
        let text = [self.names.text(tokens[right - 1].symbol), self.names.text(tokens[right].symbol)].concat();
        self.steps.spend(text.len() / 4)?;
        if let Some(lexeme) = lex(&text).next().filter(|lexeme| lexeme.span == (0..text.len())) {
            let symbol = self.names.intern(&text);
            tokens[right - 1] = Token { kind: lexeme.kind, symbol, no_expand: false, ..tokens[right - 1] };
            tokens.remove(right);
        }
        Ok(())
    }

    fn stringify(&mut self, tokens: &[Token], hash: Token) -> Limited<Token> {
        self.steps.spend(tokens.iter().map(|token| self.names.text(token.symbol).len()).sum())?;
        let symbol = self.names.intern(&quote(&self.names.join(tokens)));
        Ok(Token { kind: TokenKind::Quoted, symbol, ..hash })
    }
}

/// `text` as a string literal.
pub(crate) fn quote(text: &[u8]) -> Vec<u8> {
    let mut literal = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => literal.extend([b'\\', byte]),
            ..b' ' => literal.extend(format!("\\{byte:03o}").bytes()),
            _ => literal.push(byte),
        }
    }
    literal.push(b'"');
    literal
}
