//! Walks a source line by line, acting on its directives and entering the files that it includes.

use super::device_macros::{DeviceFeatures, predefined};
use super::expand::Expander;
use super::include_search::{HeaderFile, HeaderName, IncludeSearch};
use super::inline_includes::Flattened;
use super::macros::{Macro, Macros, Meaning};
use super::state::{FileCursor, Preprocessor};
use super::{BuildInput, FoundIncludes, MAIN_FILE, ReadFile};
use crate::constant::literal;
use crate::interned_tokens::{Location, Pragma, Symbol, SymbolTable, Token, TokenOrigin};
use crate::lexer::{Lexeme, TokenKind, lex};
use crate::limits::{Budget, Error, Limited, NESTING, STEPS, TEXT};
use crate::options::OptionKind;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const START: Location = Location { file: MAIN_FILE.as_bytes(), line: 1 };

impl<'a, 'r> Preprocessor<'a, 'r> {
    pub fn run(
        build: &'a BuildInput<'a>,
        device: Option<&DeviceFeatures>,
        read: &'a mut ReadFile<'r>,
    ) -> Limited<Self> {
        let mut this = Self {
            any_device: device.is_none(),
            names: SymbolTable::default(),
            macros: Macros::default(),
            search: IncludeSearch::new(build, read)?,
            flattened: Flattened::new(),
            missing: BTreeSet::new(),
            pending: Vec::new(),
            output: Vec::new(),
            pragmas: Vec::new(),
            assumed_undefined: RefCell::default(),
            error_directive: None,
            branches: BTreeMap::new(),
            packs: false,
            steps: Budget::new(STEPS, Error::Expansion),
            bytes: Budget::new(TEXT, Error::Text),
        };
        for definition in predefined(device, build.options) {
            this.define_option(&definition);
        }
        for option in build.options.iter() {
            match &option.kind {
                OptionKind::Define(definition) => this.define_option(definition),
                OptionKind::Undefine(name) => this.macros.set(this.names.intern(name), vec![Meaning::Undefined]),
                _ => {}
            }
        }
        for option in build.options.iter() {
            let OptionKind::Include(name) = &option.kind else { continue };
            match this.find(&HeaderName { name: name.clone(), angled: false }, None)? {
                Some(header) => this.enter(&header, 0)?,
                // The option is dropped with the flattened text, so the text must keep the compiler's error.
                None => this.flattened.write([b"\n#include \"", &name[..], b"\""].concat())?,
            }
            this.flattened.resume_at(START)?;
            this.flattened.write("\n")?;
        }
        this.walk(build.source, None, 0)?;
        this.expand_pending()?;
        Ok(this)
    }

    pub fn into_includes(self, source: &[u8]) -> FoundIncludes {
        let flattened = if self.flattened.edits == 0 { source.to_vec() } else { self.flattened.finish(START) };
        FoundIncludes { files: self.search.into_files(), flattened, missing: self.missing.into_iter().collect() }
    }

    fn walk(&mut self, text: &[u8], header: Option<&HeaderFile>, depth: usize) -> Limited {
        self.bytes.spend(text.len())?;
        let file = self.names.intern(header.map_or(START.file, |header| &header.path));
        let lexer = lex(text);
        let copied = lexer.reached().0;
        let mut at = FileCursor { text, header, depth, lexer, copied, conditionals: Vec::new(), file, line_shift: 0 };
        while let Some(lexeme) = at.lexer.next() {
            if lexeme.starts_line && text[lexeme.span.clone()] == *b"#" {
                self.directive(&mut at, lexeme.span.start)?;
            } else if !self.any_device && at.is_live() {
                self.steps.spend(1)?;
                self.pending.push(self.names.token(&lexeme, text, at.origin(lexeme.line)));
            }
        }
        while !at.conditionals.is_empty() {
            self.end_conditional(&mut at)?;
        }
        self.copy_until(&mut at, text.len())
    }

    fn expand_pending(&mut self) -> Limited {
        let pending = std::mem::take(&mut self.pending);
        Expander::new(&self.macros, &mut self.names, &mut self.steps).expand(&pending, &mut self.output, 0)
    }

    fn directive(&mut self, at: &mut FileCursor, start: usize) -> Limited {
        let Some(word) = at.lexer.next_on_line() else { return Ok(()) };
        let name = word.spelling(at.text);
        if matches!(&*name, b"include" | b"include_next") && at.is_live() {
            return self.include(at, start, name.ends_with(b"next"));
        }
        let mut operands = at.rest_of_line();
        let first = operands.first().map(|first| first.spelling(at.text)).unwrap_or_default();
        match &*name {
            b"if" | b"ifdef" | b"ifndef" | b"elif" | b"elifdef" | b"elifndef" | b"else" | b"endif" => {
                self.conditional(at, &name, &operands)?;
                if at.header.is_none() && *name != *b"endif" {
                    self.note_branch(at, start, &operands);
                }
            }
            _ if !at.is_live() => {}
            b"define" => {
                self.expand_pending()?;
                self.copy_until(at, at.lexer.reached().0)?;
                let tokens = self.tokens(at, &operands)?;
                self.define(&tokens, Some((self.flattened.offset(), at.next_line())));
            }
            b"undef" => {
                self.expand_pending()?;
                self.macros.set(self.names.intern(&first), vec![Meaning::Undefined]);
            }
            b"pragma" => {
                self.packs |= *first == *b"pack";
                if !self.any_device && matches!(&*first, b"pack" | b"OPENCL" | b"STDC") {
                    self.expand_pending()?;
                    let words = self.tokens(at, &operands)?;
                    self.pragmas.push(Pragma { before: self.output.len(), text: self.names.join(&words) });
                }
                if let Some(once) = at.header.and_then(|header| header.once.as_ref()).filter(|_| *first == *b"once") {
                    self.define_option(once.as_bytes());
                    self.cut_directive(at, start)?;
                    self.flattened.write(format!("#define {once}"))?;
                }
            }
            b"error" => self.error_directive = Some(at.origin(word.line).line),
            b"line" => self.renumber(at, &operands)?,
            _ if word.kind == TokenKind::Number => {
                operands.insert(0, word.clone());
                self.renumber(at, &operands)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn renumber(&mut self, at: &mut FileCursor, operands: &[Lexeme]) -> Limited {
        let (tokens, mut expanded) = (self.tokens(at, operands)?, Vec::new());
        self.expander().expand(&tokens, &mut expanded, 0)?;
        if let Some(line) = expanded.first().and_then(|number| literal(self.names.text(number.symbol))) {
            at.line_shift = (line.value as u32).wrapping_sub(at.lexer.reached().1).wrapping_sub(1);
            if let Some(file) = HeaderName::from_tokens(&expanded[1..], &self.names) {
                at.file = self.names.intern(&file.name);
            }
        }
        Ok(())
    }

    fn define(&mut self, tokens: &[Token], site: Option<(usize, TokenOrigin)>) {
        if let Some((name, definition)) = Macro::parse(tokens, &mut self.names, site) {
            self.macros.set(name, vec![Meaning::Defined(Rc::new(definition))]);
        }
    }

    /// Defines `NAME` or `NAME=body`.
    fn define_option(&mut self, definition: &[u8]) {
        let mut parts = definition.splitn(2, |&byte| byte == b'=');
        let text = [parts.next().unwrap_or_default(), parts.next().unwrap_or(b"1")].join(&b' ');
        let origin = TokenOrigin { file: self.names.intern(START.file), line: START.line, bytes: [0; 2] };
        let tokens: Vec<_> = lex(&text).map(|lexeme| self.names.token(&lexeme, &text, origin)).collect();
        self.define(&tokens, None);
    }

    /// Handles the directive that starts at `start` and has been read up to its operand. It may be `#include_next`.
    fn include(&mut self, at: &mut FileCursor, start: usize, is_next: bool) -> Limited {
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

    fn find(&mut self, name: &HeaderName, includer: Option<&HeaderFile>) -> Limited<Option<Rc<HeaderFile>>> {
        let header = self.search.find(name, includer)?;
        if header.is_none() {
            self.missing.insert(name.name.clone());
        }
        Ok(header)
    }

    /// Reads `header` in the place of a directive that `depth` includes enclose.
    fn enter(&mut self, header: &HeaderFile, depth: usize) -> Limited {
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

    /// Includes the file for each meaning of `name`, a macro that differs between devices. The preprocessor cannot
    /// compare file names, so in the flattened text each definition also sets a number that selects its file.
    fn include_each(&mut self, at: &mut FileCursor, start: usize, operands: &[Token], name: Symbol) -> Limited {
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
