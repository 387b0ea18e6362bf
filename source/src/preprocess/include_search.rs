//! Finds the file that an `#include` names.

use super::paths::PathStyle;
use super::{BuildInput, File, ReadFile};
use crate::interned_tokens::{SymbolTable, Token};
use crate::lexer::{TokenKind, lex};
use crate::limits::{Budget, Error, LOOKUPS, Limited, TEXT};
use crate::options::OptionKind;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// No system opens a longer path.
const MAX_PATH_LENGTH: usize = 4096;

/// The operand of an `#include`.
#[derive(Clone, Debug)]
pub(super) struct HeaderName {
    pub name: Vec<u8>,
    pub angled: bool,
}

impl HeaderName {
    /// The name that expanded tokens give. A bare name counts as quoted: drivers differ on whether
    /// `-D NAME="x.h"` keeps its quotes.
    pub fn from_tokens(tokens: &[Token], names: &SymbolTable) -> Option<Self> {
        let tokens = if tokens.first()?.kind == TokenKind::Quoted { &tokens[..1] } else { tokens };
        let length: usize = tokens.iter().map(|token| names.text(token.symbol).len()).sum();
        match &(length <= MAX_PATH_LENGTH).then(|| names.join(tokens))?[..] {
            [b'<', name @ .., b'>'] => Some(Self { name: name.to_vec(), angled: true }),
            [b'"', name @ .., b'"'] | name => Some(Self { name: name.to_vec(), angled: false }),
        }
    }
}

/// A file or a named header that was found.
#[derive(Debug)]
pub(super) struct HeaderFile {
    pub path: Vec<u8>,
    pub text: Vec<u8>,
    /// The macro that stands in for its `#pragma once`, if it has one.
    pub once: Option<String>,
    /// The macro whose `#ifndef` encloses all of it.
    pub guard: Option<Vec<u8>>,
}

pub(super) struct IncludeSearch<'a, 'r> {
    build: &'a BuildInput<'a>,
    read: &'a mut ReadFile<'r>,
    style: PathStyle,
    folders: Vec<Vec<u8>>,
    /// What lies at each path tried. Named headers are here from the start, under their relative names.
    tried: FxHashMap<Vec<u8>, Option<Rc<HeaderFile>>>,
    /// The files read, in order.
    files: Vec<Rc<HeaderFile>>,
    /// A number for each distinct text that has `#pragma once`, since one file can have several paths.
    once_texts: FxHashMap<Vec<u8>, usize>,
    lookups: Budget,
    bytes: Budget,
}

impl<'a, 'r> IncludeSearch<'a, 'r> {
    pub fn new(build: &'a BuildInput<'a>, read: &'a mut ReadFile<'r>) -> Limited<Self> {
        let folders = build.options.iter().filter_map(|option| match &option.kind {
            OptionKind::IncludeFolder(folder) => Some(folder.clone()),
            _ => None,
        });
        let mut search = Self {
            build,
            read,
            style: PathStyle::of(build.working_directory),
            folders: folders.chain([Vec::new()]).collect(),
            tried: FxHashMap::default(),
            files: Vec::new(),
            once_texts: FxHashMap::default(),
            lookups: Budget::new(LOOKUPS, Error::Lookups),
            bytes: Budget::new(TEXT, Error::Text),
        };
        // Of two headers with one name, the first counts.
        for (name, text) in build.headers.iter().rev() {
            let header = search.header(search.style.named_header_key(name), text.to_vec())?;
            search.tried.insert(header.path.clone(), Some(header));
        }
        Ok(search)
    }

    /// Looks among the named headers, beside the including file (for the source itself, in the working directory),
    /// in the `-I` folders, then in the working directory.
    pub fn find(&mut self, wanted: &HeaderName, includer: Option<&HeaderFile>) -> Limited<Option<Rc<HeaderFile>>> {
        let includer = includer.map_or(&[][..], |header| &header.path);
        let beside = &includer[..includer.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
        let beside = (!wanted.angled).then(|| self.style.join(beside, &wanted.name));
        for name in beside.iter().chain([&wanted.name]) {
            let key = self.style.named_header_key(name);
            if let Some(Some(header)) = self.tried.get(&key).filter(|_| !self.style.is_absolute(&key)) {
                return Ok(Some(header.clone()));
            }
        }
        if let Some(header) = beside.map(|path| self.open(&path)).transpose()?.flatten() {
            return Ok(Some(header));
        }
        self.find_from(0, wanted)
    }

    /// For `#include_next`: looks in the folders after the one in which the including file lies.
    pub fn find_next(&mut self, wanted: &HeaderName, includer: &HeaderFile) -> Limited<Option<Rc<HeaderFile>>> {
        let holds = |folder: &Vec<u8>| {
            let rest = includer.path.strip_prefix(&self.style.join(self.build.working_directory, folder)[..]);
            rest.is_some_and(|rest| rest.starts_with(b"/"))
        };
        self.find_from(self.folders.iter().position(holds).map_or(0, |at| at + 1), wanted)
    }

    fn find_from(&mut self, first: usize, wanted: &HeaderName) -> Limited<Option<Rc<HeaderFile>>> {
        for index in first..self.folders.len() {
            if let Some(header) = self.open(&self.style.join(&self.folders[index], &wanted.name))? {
                return Ok(Some(header));
            }
        }
        Ok(None)
    }

    pub fn into_files(self) -> Vec<File> {
        self.files.iter().map(|header| File { path: header.path.clone(), text: header.text.clone() }).collect()
    }

    fn open(&mut self, path: &[u8]) -> Limited<Option<Rc<HeaderFile>>> {
        let path = self.style.join(self.build.working_directory, path);
        self.lookups.spend(1 + path.len() / 256)?;
        if let Some(known) = self.tried.get(&path) {
            return Ok(known.clone());
        }
        let header = (self.read)(&path).map(|text| self.header(path.clone(), text)).transpose()?;
        self.files.extend(header.clone());
        self.tried.insert(path, header.clone());
        Ok(header)
    }

    fn header(&mut self, path: Vec<u8>, text: Vec<u8>) -> Limited<Rc<HeaderFile>> {
        self.bytes.spend(text.len())?;
        let (once, guard) = include_guards(&text);
        let next = self.once_texts.len();
        let once = once.then(|| format!("CLREPLAY_ONCE_{}", self.once_texts.entry(text.clone()).or_insert(next)));
        Ok(Rc::new(HeaderFile { path, text, once, guard }))
    }
}

/// Whether `text` has `#pragma once`, and its include guard.
fn include_guards(text: &[u8]) -> (bool, Option<Vec<u8>>) {
    let (mut once, mut guard, mut depth, mut first) = (false, None, 0usize, true);
    let mut lexer = lex(text);
    while let Some(lexeme) = lexer.next() {
        let directive = lexeme.starts_line && text[lexeme.span] == *b"#";
        let mut word = || directive.then(|| lexer.next_on_line()).flatten().map(|word| word.spelling(text));
        let (name, operand) = (word().unwrap_or_default(), word().unwrap_or_default());
        if depth == 0 || (depth == 1 && name.starts_with(b"el")) {
            guard = (first && *name == *b"ifndef").then(|| operand.to_vec());
        }
        match &*name {
            b"if" | b"ifdef" | b"ifndef" => depth += 1,
            b"endif" => depth = depth.saturating_sub(1),
            b"pragma" => once |= *operand == *b"once",
            _ => {}
        }
        first = false;
    }
    (once, guard)
}
