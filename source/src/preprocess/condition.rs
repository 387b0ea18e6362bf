//! Decides which branches of `#if` directives are read.

use super::device_macros::may_predefine;
use super::macros::{Changes, Meaning};
use super::state::{Conditional, FileCursor, Preprocessor};
use crate::constant::{Term, evaluate};
use crate::interned_tokens::{Symbol, Token};
use crate::lexer::{Lexeme, TokenKind};
use crate::limits::{Error, Limited, NESTING};

impl Preprocessor<'_, '_> {
    /// Handles a directive of the `#if` family that has just been read.
    pub fn conditional(&mut self, at: &mut FileCursor, directive: &[u8], operands: &[Lexeme]) -> Limited {
        if directive.starts_with(b"if") {
            if at.conditionals.len() >= NESTING {
                return Err(Error::Nesting);
            }
            let (settled, edits) = (!at.is_live(), self.flattened.edits);
            at.conditionals.push(Conditional { taken: Some(false), settled, branches: Vec::new(), edits });
        }
        let Some(edits) = at.conditionals.last().map(|open| open.edits) else { return Ok(()) };
        // A compiler that skips a branch skips the `#line` directives in it too, yet counts the lines put in.
        let lines_moved = edits != self.flattened.edits;
        if directive == b"endif" {
            self.end_conditional(at)?;
        } else if let Some(mut open) = at.conditionals.pop() {
            self.end_branch(&mut open);
            if !open.settled {
                let holds = self.holds(at, directive.strip_prefix(b"el").unwrap_or(directive), operands)?;
                open.settled = holds == Some(true);
                open.taken = holds.filter(|&holds| !holds || open.branches.is_empty());
                if open.taken.is_none() {
                    self.macros.enter_branch();
                }
            }
            at.conditionals.push(open);
        }
        if lines_moved { self.resume(at) } else { Ok(()) }
    }

    /// Notes whether the branch is taken whose directive starts at `start`, unless that may depend on the device.
    pub fn note_branch(&mut self, at: &FileCursor, start: usize, operands: &[Lexeme]) {
        // What looks like an include guard is taken to be one, but may test a macro of the compiler's.
        let is_guess = self.any_device && operands.iter().any(|word| may_predefine(&word.spelling(at.text)));
        let taken = at.conditionals.last().and_then(|open| open.taken).filter(|_| !is_guess);
        self.branches.extend(taken.map(|taken| (start, taken)));
    }

    pub fn end_conditional(&mut self, at: &mut FileCursor) -> Limited {
        let Some(mut open) = at.conditionals.pop() else { return Ok(()) };
        self.end_branch(&mut open);
        if !open.settled {
            open.branches.push(Changes::default());
        }
        self.merge(open.branches)
    }

    pub fn merge(&mut self, branches: Vec<Changes>) -> Limited {
        self.steps.spend(branches.iter().map(|changes| 8 * changes.len()).sum())?;
        self.macros.merge(branches);
        Ok(())
    }

    /// Whether `name` is a macro; `None` if that depends on the device.
    pub fn is_defined(&self, name: Symbol) -> Option<bool> {
        let mut answers = self.macros.meanings(name).iter().map(|meaning| match meaning {
            Meaning::Defined(_) => Some(true),
            Meaning::Untouched if self.names.text(name) == b"__has_include" => Some(true),
            Meaning::Untouched if may_predefine(self.names.text(name)) => (!self.any_device).then(|| {
                self.assumed_undefined.borrow_mut().insert(self.names.text(name).to_vec());
                false
            }),
            Meaning::Untouched | Meaning::Undefined => Some(false),
        });
        answers.next()?.filter(|&first| answers.all(|answer| answer == Some(first)))
    }

    fn end_branch(&mut self, open: &mut Conditional) {
        if open.taken.replace(false).is_none() {
            open.branches.push(self.macros.leave_branch());
        }
    }

    /// Whether the condition of an `if`, `ifdef`, `ifndef` or (el)`se` holds; `None` if that depends on the device.
    fn holds(&mut self, at: &mut FileCursor, test: &[u8], operands: &[Lexeme]) -> Limited<Option<bool>> {
        let tokens = self.tokens(at, operands)?;
        let holds = match (test, tokens.first()) {
            (b"se", _) => Some(true),
            (b"ifdef", Some(name)) => self.is_defined(name.symbol),
            (b"ifndef", Some(name)) => self.is_defined(name.symbol).map(|defined| !defined),
            _ => {
                let tokens = self.answer_has_include(at, operands, tokens)?;
                self.expression(at, &tokens)?
            }
        };
        if holds.is_none() && self.opens_guard(at, &tested_for_absence(test, operands, at.text)) {
            return Ok(Some(true));
        }
        Ok(if self.any_device { holds } else { holds.or(Some(false)) })
    }

    /// Whether `#define name` comes next, and is the first word on `name`. Include guards often have names that are
    /// reserved for the compiler, such as `__COMMON_H__`.
    fn opens_guard(&self, at: &FileCursor, name: &[u8]) -> bool {
        let next = at.lexer.clone().take(3).map(|lexeme| lexeme.spelling(at.text));
        self.names.find(name).is_some_and(|name| matches!(self.macros.meanings(name), [Meaning::Untouched]))
            && next.eq([&b"#"[..], b"define", name])
    }

    /// Replaces each `__has_include(…)` that finds its file by 1, in the flattened text too, which is compiled
    /// without the file.
    fn answer_has_include(&mut self, at: &mut FileCursor, lexemes: &[Lexeme], all: Vec<Token>) -> Limited<Vec<Token>> {
        let (mut answered, mut index) = (Vec::new(), 0);
        while let Some(&token) = all.get(index) {
            let length = self.call_length(&all[index..]);
            if self.has_include(at, &all[index..index + length])? == Some(true) {
                self.copy_until(at, lexemes[index].span.start)?;
                at.copied = lexemes[index + length - 1].span.end;
                self.flattened.write(" 1 ")?;
                answered.push(Token { kind: TokenKind::Number, symbol: self.names.intern(b"1"), ..token });
            } else {
                answered.extend_from_slice(&all[index..index + length]);
            }
            index += length;
        }
        Ok(answered)
    }

    /// Whether `call`, if it is a `__has_include(…)`, finds its file. One in `<>` may be among the compiler's own.
    fn has_include(&mut self, at: &FileCursor, call: &[Token]) -> Limited<Option<bool>> {
        let [function, _, operands @ .., _] = call else { return Ok(None) };
        if self.names.text(function.symbol) != b"__has_include" {
            return Ok(None);
        }
        let Some(name) = self.header_name(operands, 0)?.0 else { return Ok(None) };
        Ok(Some(self.search.find(&name, at.header)?.is_some()).filter(|&found| found || !name.angled))
    }

    /// How many tokens the first takes up, with its bracketed arguments if it is a name that has any.
    fn call_length(&self, tokens: &[Token]) -> usize {
        let mut open = 0;
        let arguments = tokens[1..].iter().take_while(|token| {
            let inside = open > 0;
            match self.names.text(token.symbol) {
                b"(" if open >= 0 => open += 1,
                b")" if open > 1 => open -= 1,
                b")" => open = -1,
                _ => {}
            }
            inside || open > 0
        });
        1 + if tokens[0].kind == TokenKind::Identifier { arguments.count() } else { 0 }
    }

    fn expression(&mut self, at: &FileCursor, tokens: &[Token]) -> Limited<Option<bool>> {
        let (mut expander, mut expanded) = (self.expander(), Vec::new());
        expander.in_condition = true;
        expander.expand(tokens, &mut expanded, 0)?;
        // Each token that is left, or the truth of the name or call that starts there.
        let mut parts: Vec<Result<Token, Option<bool>>> = Vec::new();
        let mut rest = &expanded[..];
        while let [first, after @ ..] = rest {
            let mut length = self.call_length(rest);
            parts.push(match self.names.text(first.symbol) {
                _ if first.kind != TokenKind::Identifier => Ok(*first),
                b"defined" => {
                    let name = after.get(usize::from(length > 1));
                    length = length.max(2).min(rest.len());
                    Err(name.and_then(|name| self.is_defined(name.symbol)))
                }
                _ if length > 1 => Err(self.has_include(at, &rest[..length])?),
                b"true" => Err(Some(true)),
                _ => Err(self.is_defined(first.symbol).filter(|&defined| !defined || first.no_expand).map(|_| false)),
            });
            rest = &rest[length..];
        }
        let term = |part: &Result<Token, Option<bool>>| match part {
            Ok(token) => Term::new(token.kind, self.names.text(token.symbol)),
            Err(truth) => Term::Value(truth.map(Into::into)),
        };
        Ok(evaluate(&parts.iter().map(term).collect::<Vec<_>>()).map(|result| result.value != 0))
    }
}

/// The name in `ifndef NAME` or `if !defined(NAME)`; empty for any other condition.
fn tested_for_absence(test: &[u8], operands: &[Lexeme], text: &[u8]) -> Vec<u8> {
    let words: Vec<_> = operands.iter().take(6).map(|lexeme| lexeme.spelling(text)).collect();
    match (test, &words.iter().map(|word| &**word).collect::<Vec<_>>()[..]) {
        (b"ifndef", [name]) | (b"if", [b"!", b"defined", name] | [b"!", b"defined", b"(", name, b")"]) => name.to_vec(),
        _ => Vec::new(),
    }
}
