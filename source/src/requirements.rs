//! Lists what kernels need from a device's compiler, beyond the text of their program.

use crate::interned_tokens::is_among;
use crate::lexer::TokenKind;
use crate::program::ParsedProgram;
use crate::syntax::{AddressSpace, Variable};
use std::collections::BTreeSet;

/// What some kernels of a program need, with the functions and variables that they use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirements {
    /// The names that stand before a parenthesis and that the program does not define: built-in functions, but also
    /// keywords and attributes.
    pub built_ins: BTreeSet<String>,
    /// The instructions of each `asm` statement.
    pub assembly: Vec<String>,
    /// Each size that `intel_reqd_sub_group_size` asks for with a plain number.
    pub sub_group_sizes: Vec<u64>,
    /// The name and size of each variable in the constant address space.
    pub constants: Vec<(String, u64)>,
}

impl ParsedProgram {
    /// What these kernels need.
    pub fn requirements(&self, kernels: &[&[u8]]) -> Requirements {
        let needed = self.needed(kernels.iter().filter_map(|name| self.names.find(name)));
        let items = self.tree.items.iter().zip(needed).filter(|(_, is_needed)| *is_needed);
        let spans: Vec<_> = items.map(|(item, _)| item.tokens.clone()).collect();
        let mut found = Requirements::default();
        for at in spans.iter().cloned().flatten().filter(|at| self.tokens[*at].kind == TokenKind::Identifier) {
            let name = self.text(at);
            if is_among("asm __asm __asm__", name) {
                found.assembly.push(self.instructions(at + 1));
            } else if self.text(at + 1) == b"(" && self.function(name).is_none() {
                found.built_ins.insert(String::from_utf8_lossy(name).into());
            }
            if name == b"intel_reqd_sub_group_size" && self.text(at + 3) == b")" {
                found.sub_group_sizes.extend(String::from_utf8_lossy(self.text(at + 2)).parse::<u64>());
            }
        }
        let is_needed = |variable: &&Variable| {
            let span = spans.get(spans.partition_point(|span| span.end <= variable.position));
            span.is_some_and(|span| span.contains(&variable.position))
        };
        for variable in self.tree.variables.iter().filter(|it| it.of.space == AddressSpace::Constant).filter(is_needed)
        {
            let name = String::from_utf8_lossy(self.text(variable.position)).into();
            found.constants.extend(self.types.layout(variable.of.id).map(|layout| (name, layout.size())));
        }
        found
    }

    /// Whether these programs, linked together, call a function that none of them defines.
    pub fn calls_undefined(programs: &[Self], name: &[u8]) -> bool {
        let calls = |it: &Self| (0..it.tokens.len()).any(|at| it.text(at) == name && it.text(at + 1) == b"(");
        programs.iter().any(calls) && programs.iter().all(|program| program.function(name).is_none())
    }

    /// The string literals that open an `asm` statement, joined. Its keyword is just before this token.
    fn instructions(&self, start: usize) -> String {
        let words = (start..self.tokens.len()).map(|at| self.text(at));
        let operands = words.skip_while(|word| is_among("volatile __volatile __volatile__ (", word));
        let literals = operands.map_while(|word| word.strip_prefix(b"\"")?.strip_suffix(b"\""));
        literals.map(String::from_utf8_lossy).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_kernel_reaches_counts() {
        let source = r#"constant int table[100] = {1}; constant int other[2] = {1};
            int amd_bfm(int a) { asm volatile("mov.u32 %0, " "%%laneid;" : "=r"(a)); return table[a]; }
            __attribute__((intel_reqd_sub_group_size(16))) kernel void k(constant int *c) { amd_bfm(amd_bfe(*c)); }
            kernel void unused() { arm_dot(other[0]); __asm__("nop"); }"#;
        let found = ParsedProgram::parse(source.as_bytes(), &Default::default()).unwrap().requirements(&[b"k"]);
        assert_eq!(["amd_bfe", "amd_bfm", "arm_dot"].map(|name| found.built_ins.contains(name)), [true, false, false]);
        assert_eq!(found.assembly, ["mov.u32 %0, %%laneid;"]);
        assert_eq!((found.sub_group_sizes, found.constants), (vec![16], vec![("table".into(), 400)]));
    }
}
