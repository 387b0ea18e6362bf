//! Turns `double` into `ulong` where it declares a private scalar.

use super::{DOUBLE, Emulator};
use crate::layout::Scalar;
use crate::lexer::TokenKind;
use crate::rewrite::Rewrite;
use crate::syntax::{AddressSpace, TopLevelItem, Type, TypeId, VariableScope};

/// Parts of words that make the meaning of code depend on types in ways that the syntax tree does not show.
const UNSUPPORTED: [&str; 5] = ["overloadable", "_Generic", "typeof", "__builtin_", "DBL_"];

impl Emulator<'_> {
    /// Whether a type is known to neither hold nor point to a `double`.
    fn is_free_of_double(&self, id: TypeId) -> bool {
        !matches!(self.innermost(id), Type::Number(Scalar::Double, _) | Type::Unknown)
    }

    /// Refuses each field, variable and kernel parameter that has a `double` in another place.
    pub(super) fn check_declarations(&mut self, items: &[&TopLevelItem], kernels: &[&[u8]]) -> Rewrite {
        let program = self.program;
        for ((record, _), field) in &program.types.fields {
            let position = if let Type::Record(position) = self.get(*record) { position } else { 0 };
            self.require(self.is_free_of_double(*field), position)?;
        }
        let is_needed =
            |at| items.get(items.partition_point(|it| it.tokens.end <= at)).is_some_and(|it| it.tokens.contains(&at));
        for it in program.tree.variables.iter().filter(|it| is_needed(it.position)) {
            let is_private = it.of.space == AddressSpace::Private && it.scope != VariableScope::Program;
            let is_private_double = is_private && self.get(it.of.id) == DOUBLE;
            self.require(self.is_free_of_double(it.of.id) || is_private_double, it.position)?;
            self.after_type.insert(it.position);
        }
        let definitions = items.iter().filter_map(|item| Some(&program.tree.function_of(item)?.declarator));
        for function in definitions.chain(items.iter().flat_map(|item| &item.prototypes)) {
            let is_kernel = kernels.contains(&program.text(function.position));
            for it in function.parameters.iter().flatten().chain([function]) {
                self.require(!is_kernel || self.get(it.of.id) != DOUBLE, it.position)?;
                self.after_type.insert(it.position);
            }
        }
        Ok(())
    }

    /// Replaces the word `double`. This comes last, since it refuses each cast and constant that was not rewritten: the
    /// syntax tree lacks those of array sizes, labels, enumerators and program-scope variables.
    pub(super) fn replace_type_names(&mut self, items: &[&TopLevelItem]) -> Rewrite {
        let (program, mut types) = (self.program, self.program.types.clone());
        let is_alias = |at: usize| {
            let named = program.tokens.get(at).and_then(|token| program.types.typedefs.get(&token.symbol));
            named.is_some_and(|it| program.types.get(it.id) == DOUBLE)
        };
        for (item, at) in items.iter().flat_map(|item| item.tokens.clone().map(move |at| (item, at))) {
            let text = program.text(at);
            if text == b"double" || is_alias(at) {
                let declares_alias = |at: usize| is_alias(at) && item.names.contains(&program.tokens[at].symbol);
                self.require(self.after_type.contains(&(at + 1)) || declares_alias(at) || declares_alias(at + 1), at)?;
                self.edits.replace(at, if is_alias(at) { text } else { b"ulong" });
            }
            let of = match program.tokens[at].kind {
                _ if self.edits.is_replaced(at) => continue,
                TokenKind::Identifier => types.predefined(text),
                TokenKind::Number => types.literal(text),
                _ => continue,
            };
            let of = types.built_in(text).unwrap_or(types.get(of));
            self.require(!matches!(of, Type::Number(Scalar::Double, _)) && self.is_supported(at), at)?;
        }
        Ok(())
    }

    /// The operand of `sizeof` is not in the syntax tree, so it may only be one word.
    fn is_supported(&self, at: usize) -> bool {
        match String::from_utf8_lossy(self.program.text(at)).as_ref() {
            "sizeof" | "__alignof__" | "_Alignof" => {
                self.program.text(at + 1) == b"(" && self.program.text(at + 3) == b")"
            }
            word => !UNSUPPORTED.iter().any(|part| word.contains(part)),
        }
    }
}
