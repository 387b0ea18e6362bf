//! Follows `#include` directives.

use super::macros::Meaning;
use super::search::{Header, HeaderName};
use super::walk::{Cursor, Preprocessor};
use crate::limits::{Error, NESTING};
use crate::tokens::{Location, Symbol, Token};
use std::rc::Rc;

impl Preprocessor<'_, '_> {
    /// Handles the directive that starts at `start` and has been read up to its operand. It may be `#include_next`.
    pub fn include(&mut self, at: &mut Cursor, start: usize, is_next: bool) -> Result<(), Error> {
        let angled = at.lexer.angled_name().map(|name| HeaderName { name: name.to_vec(), angled: true });
        let operands = at.rest_of_line();
        let operands = self.tokens(at, &operands)?;
        let (name, ambiguous) = if angled.is_some() { (angled, None) } else { self.header_name(&operands, 0)? };
        if let Some(ambiguous) = ambiguous {
            return self.include_each(at, start, &operands, ambiguous);
        }
        let found = name.map(|name| match at.header.filter(|_| is_next) {
            Some(includer) => self.search.find_next(&name, includer),
            None => self.find(&name, at.header),
        });
        if let Some(header) = found.transpose()?.flatten() {
            self.cut_directive(at, start)?;
            self.enter(&header, at.depth)?;
            self.resume(at)?;
        }
        Ok(())
    }

    pub fn find(&mut self, name: &HeaderName, includer: Option<&Header>) -> Result<Option<Rc<Header>>, Error> {
        let header = self.search.find(name, includer)?;
        if header.is_none() {
            self.missing.insert(name.name.clone());
        }
        Ok(header)
    }

    /// Reads `header` in the place of a directive that `depth` includes enclose.
    pub fn enter(&mut self, header: &Header, depth: usize) -> Result<(), Error> {
        let guards = header.guard.as_deref().into_iter().chain(header.once.as_deref().map(str::as_bytes));
        if guards.filter_map(|guard| self.names.find(guard)).any(|guard| self.is_defined(guard) == Some(true)) {
            return Ok(());
        }
        if depth >= NESTING {
            return Err(Error::Nesting);
        }
        if let Some(once) = &header.once {
            self.flattened.write(format!("\n#ifndef {once}"))?;
        }
        self.flattened.resume_at(Location { file: &header.path, line: 1 })?;
        self.flattened.write("\n")?;
        self.walk(&header.text, Some(header), depth + 1)?;
        // A line break of its own, in case the file ends in a backslash.
        self.flattened.write(if header.once.is_some() { "\n\n#endif" } else { "\n" })
    }

    /// The name that `operands` expand to, and the first macro in them that has several meanings, of which
    /// `choice` is taken.
    pub fn header_name(
        &mut self,
        operands: &[Token],
        choice: usize,
    ) -> Result<(Option<HeaderName>, Option<Symbol>), Error> {
        let (mut expander, mut expanded) = (self.expander(), Vec::new());
        expander.choice = Some(choice);
        expander.expand(operands, &mut expanded, 0)?;
        let ambiguous = expander.ambiguous;
        Ok((HeaderName::from_tokens(&expanded, &self.names), ambiguous))
    }

    /// Includes the file for each meaning of `name`, a macro that differs between devices. The preprocessor cannot
    /// compare file names, so in the flattened text each definition also sets a number that selects its file.
    fn include_each(&mut self, at: &mut Cursor, start: usize, operands: &[Token], name: Symbol) -> Result<(), Error> {
        let selector = format!("CLREPLAY_CHOICE_{}", self.flattened.edits);
        self.cut_directive(at, start)?;
        self.flattened.write("#if 0")?;
        let mut branches = Vec::new();
        for (choice, meaning) in self.macros.meanings(name).to_vec().into_iter().enumerate() {
            let mut number = 0;
            if let Meaning::Defined(definition) = meaning
                && let Some((offset, next)) = definition.site
            {
                number = choice + 1;
                let directives = format!("#undef {selector}\n#define {selector} {number}");
                self.flattened.insert(offset, &directives, self.names.location(next))?;
            }
            let Some(wanted) = self.header_name(operands, choice)?.0 else { continue };
            let Some(header) = self.find(&wanted, at.header)? else { continue };
            self.flattened.write(format!("\n#elif {selector} == {number}"))?;
            self.macros.enter_branch();
            self.enter(&header, at.depth)?;
            branches.push(self.macros.leave_branch());
        }
        self.merge(branches)?;
        self.flattened.write([b"\n#else\n", &at.text[start..at.copied], b"\n#endif"].concat())?;
        self.resume(at)
    }
}
