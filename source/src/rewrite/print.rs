//! Writes edited tokens out as source text, each on the line that it came from.

use super::{Rewrite, RewriteError, TokenEdits};
use crate::interned_tokens::{Symbol, TokenOrigin};
use crate::limits::TEXT;
use crate::preprocess::quote;
use crate::program::ParsedProgram;

/// What precedes a macro's name in the log of a build that read the source with other macros than the device defines.
const DEFINED: &str = "clreplay_defined_";

/// A longer run of empty lines becomes a `#line` directive.
const MAX_EMPTY_LINES: u32 = 8;

/// The macros for which a [rewritten](super::Rewritten) program failed to build: the device defines them, and the
/// source was read as if it did not. Read it again with these among the device's extensions.
pub fn macros_in_log(log: &str) -> Vec<&str> {
    let words = log.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut names: Vec<_> = words.filter_map(|word| word.strip_prefix(DEFINED)).collect();
    names.sort_unstable();
    names.dedup();
    names
}

struct Printer<'a> {
    program: &'a ParsedProgram,
    text: Vec<u8>,
    /// The file and line that the compiler takes the end of the text to be in.
    place: Option<(Symbol, u32)>,
}

impl Printer<'_> {
    fn directive(&mut self, text: &[u8]) {
        self.text.extend([b"\n#", text, b"\n"].concat());
        self.place = None;
    }

    fn move_to(&mut self, TokenOrigin { file, line, .. }: TokenOrigin) {
        let ahead = self.place.filter(|place| place.0 == file).and_then(|place| line.checked_sub(place.1));
        match ahead.filter(|ahead| *ahead <= MAX_EMPTY_LINES) {
            Some(ahead) => self.text.extend((0..ahead).map(|_| b'\n')),
            None => {
                self.directive(&[format!("line {line} ").as_bytes(), &quote(self.program.names.text(file))].concat())
            }
        }
        self.place = Some((file, line));
    }
}

pub(crate) fn program(program: &ParsedProgram, edits: &TokenEdits, needed: &[bool], prelude: &str) -> Rewrite<Vec<u8>> {
    let mut out = Printer { program, text: Vec::new(), place: None };
    // A source that was read for the wrong macros may mean something else, so it must not build.
    for name in &program.assumed_undefined {
        out.directive(&[b"ifdef ", &name[..], b"\n#error ", DEFINED.as_bytes(), name, b"\n#endif"].concat());
    }
    out.text.extend(prelude.bytes());
    let mut pragmas = program.pragmas.iter().peekable();
    for (item, needed) in program.tree.items.iter().zip(needed) {
        for token in item.tokens.clone() {
            while let Some(pragma) = pragmas.next_if(|pragma| pragma.before <= token) {
                // One that stands inside a function is about that function, unless it enables an extension.
                if *needed || token == item.tokens.start || pragma.text.starts_with(b"OPENCL EXTENSION") {
                    out.directive(&[b"pragma ", &pragma.text[..]].concat());
                }
            }
            if *needed {
                out.move_to(program.tokens[token].origin);
                edits.write(token, &mut out.text);
            }
            if out.text.len() > TEXT {
                return Err(RewriteError::TooLarge);
            }
        }
    }
    out.text.push(b'\n');
    Ok(out.text)
}
