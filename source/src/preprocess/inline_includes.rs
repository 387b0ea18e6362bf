//! Assembles the text in which includes have been replaced by their files.

use super::expand::quote;
use crate::interned_tokens::Location;
use crate::limits::{Budget, Error, Limited, TEXT};
use std::collections::BTreeMap;

pub(super) struct Flattened {
    text: Vec<u8>,
    /// Text to put in at offsets that were passed before the need for it was known.
    insertions: BTreeMap<usize, Vec<u8>>,
    size: Budget,
    /// How many times the text has departed from the source.
    pub edits: usize,
}

impl Flattened {
    pub fn new() -> Self {
        Self { text: Vec::new(), insertions: BTreeMap::new(), size: Budget::new(2 * TEXT, Error::Text), edits: 0 }
    }

    pub fn offset(&self) -> usize {
        self.text.len()
    }

    /// Appends source text.
    pub fn copy(&mut self, text: &[u8]) -> Limited {
        self.size.spend(text.len())?;
        self.text.extend_from_slice(text);
        Ok(())
    }

    /// Appends text that the source does not have.
    pub fn write(&mut self, text: impl AsRef<[u8]>) -> Limited {
        self.edits += 1;
        self.copy(text.as_ref())
    }

    /// Appends a line that puts the next one at `next`. Its line break is the caller's to supply.
    pub fn resume_at(&mut self, next: Location) -> Limited {
        self.write(line_directive(next))
    }

    /// Puts directives after the line that ends at `offset`, whose next line is at `next`.
    pub fn insert(&mut self, offset: usize, directives: &str, next: Location) -> Limited {
        let text = [b"\n", directives.as_bytes(), &line_directive(next)].concat();
        self.size.spend(text.len())?;
        self.insertions.entry(offset).or_default().extend(text);
        Ok(())
    }

    /// The whole text, which starts at `start`.
    pub fn finish(self, start: Location) -> Vec<u8> {
        let mut whole = line_directive(start).split_off(1);
        whole.push(b'\n');
        let mut copied = 0;
        for (offset, insertion) in self.insertions {
            whole.extend_from_slice(&self.text[copied..offset]);
            whole.extend(insertion);
            copied = offset;
        }
        whole.extend_from_slice(&self.text[copied..]);
        whole
    }
}

fn line_directive(next: Location) -> Vec<u8> {
    [format!("\n#line {} ", next.line).as_bytes(), &quote(next.file)].concat()
}
