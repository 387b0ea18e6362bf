//! Splits a SPIR-V module into instructions.

use spirv::{MAGIC_NUMBER, Op};

/// The number of a type, a value or a function. No two in a module have the same.
pub(super) type Id = u32;

const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    /// `None` for one of an unknown extension.
    pub op: Option<Op>,
    pub operands: &'a [u32],
}

/// What reads a word in the module's byte order; `None` if the bytes are no module.
pub(super) fn word_reader(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let first = *bytes.first_chunk()?;
    [u32::from_le_bytes, u32::from_be_bytes].into_iter().find(|read| read(first) == MAGIC_NUMBER)
}

/// The instructions, up to the first whose length is impossible.
pub(super) fn instructions(module: &[u32]) -> impl Iterator<Item = Instruction<'_>> {
    let mut rest = module.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let operands = rest.get(1..(first >> 16) as usize)?;
        rest = &rest[1 + operands.len()..];
        Some(Instruction { op: Op::from_u32(first & 0xFFFF), operands })
    })
}

/// The string that these operands start with.
pub(super) fn text(operands: &[u32]) -> Vec<u8> {
    operands.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0).collect()
}
