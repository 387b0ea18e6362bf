//! Rewrites a program so that it computes its `double` scalars with integers, for a device that lacks `cl_khr_fp64`.
//!
//! OpenCL specifies `+`, `-`, `*`, `/`, comparisons and conversions of `double` exactly, so the meaning is kept. Each
//! `double` becomes a `ulong` that holds its bits. A compiler would accept that `ulong` nearly anywhere, so each use of
//! `double` that is not known to be rewritten correctly is refused.

mod declarations;
mod operators;

use crate::layout::Scalar;
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::rewrite::{Rewrite, RewriteError, TokenEdits, print};
use crate::syntax::{Operator, Type, TypeId, TypeTable, parse};
use rustc_hash::FxHashSet;

const DOUBLE: Type = Type::Number(Scalar::Double, 1);

struct Emulator<'a> {
    program: &'a ParsedProgram,
    edits: TokenEdits<'a>,
    /// What the current function returns.
    result: Type,
    /// Whether the source uses `bool`, which the syntax tree does not tell from `uchar`.
    has_bool: bool,
    /// The tokens before which `double` may stand: declared names, and the closing brackets of rewritten casts.
    after_type: FxHashSet<usize>,
    /// The operations on `double` values, each with its token.
    operations: Vec<(Operator, usize)>,
}

impl ParsedProgram {
    /// A source that has these kernels and no `double`; `None` if they never name that type. It needs no macro, and
    /// keeps each token on its line.
    ///
    /// The program must have been read for the device that will build it, so that its conditionals go as they do there.
    pub fn with_emulated_doubles(
        self,
        kernels: &[&[u8]],
        options: &BuildOptions,
    ) -> Result<Option<Vec<u8>>, RewriteError> {
        if let Some(line) = self.error_directive {
            return Err(RewriteError::Unreadable(line));
        }
        let program = &self.with_double_types(options);
        let needed = program.needed(kernels.iter().filter_map(|name| program.names.find(name)));
        let items: Vec<_> = program.tree.items.iter().zip(&needed).filter(|it| *it.1).map(|it| it.0).collect();
        let mentions = |word| items.iter().any(|item| program.mentions(item.tokens.clone(), word));
        if !mentions("double") {
            return Ok(None);
        }
        let has_bool = mentions("bool") || mentions("_Bool");
        let (edits, after_type) = (TokenEdits::new(program), FxHashSet::default());
        let mut emulator =
            Emulator { program, edits, result: Type::Void, has_bool, after_type, operations: Vec::new() };
        for function in items.iter().filter_map(|item| program.tree.function_of(item)) {
            emulator.result = emulator.get(function.declarator.of.id);
            emulator.statement(&function.body)?;
        }
        emulator.require_one_result(options)?;
        emulator.check_declarations(&items, kernels)?;
        emulator.replace_type_names(&items)?;
        print::program(program, &emulator.edits, &needed, include_str!("arithmetic.cl")).map(Some)
    }

    /// The same tokens, with the types that they have on a device that has `double`.
    fn with_double_types(self, options: &BuildOptions) -> Self {
        let unsuffixed = if options.has("-cl-single-precision-constant") { Scalar::Float } else { Scalar::Double };
        let types = TypeTable::new(8 * self.types.address.size() as u32, unsuffixed, self.types.packs);
        let (tree, types) = parse(&self.tokens, &self.names, types);
        Self { tree, types, ..self }
    }
}

impl Emulator<'_> {
    fn get(&self, id: TypeId) -> Type {
        self.program.types.get(id)
    }

    /// What is left of a type without its pointers and arrays.
    fn innermost(&self, mut id: TypeId) -> Type {
        loop {
            id = match self.get(id) {
                Type::Pointer(to) => to.id,
                Type::Array(element, _) => element,
                other => return other,
            }
        }
    }

    /// Refuses arithmetic that the recorded device was free to fuse or reorder. Integers get no noise, so its other
    /// result would be taken for a fault. Some compilers fuse a product with a sum in another statement.
    fn require_one_result(&self, options: &BuildOptions) -> Rewrite {
        let program = self.program;
        let find = |wanted: &[Operator]| self.operations.iter().find(|it| wanted.contains(&it.0)).map(|it| it.1);
        let Some(&(_, first)) = self.operations.first() else { return Ok(()) };
        self.require(!options.has("-cl-fast-relaxed-math") && !options.has("-cl-unsafe-math-optimizations"), first)?;
        let Some(product) =
            find(&[Operator::Multiply]).filter(|_| find(&[Operator::Add, Operator::Subtract]).is_some())
        else {
            return Ok(());
        };
        let mut pragmas = program.pragmas.iter().filter(|it| it.text.windows(11).any(|word| word == b"FP_CONTRACT"));
        let is_top_level = |at| program.tree.items.iter().any(|item| item.tokens.start == at);
        let is_off = pragmas.clone().all(|it| it.text.ends_with(b" OFF"))
            && pragmas.next().is_some_and(|it| it.before <= first && is_top_level(it.before));
        self.require(is_off && !options.has("-cl-mad-enable"), product)
    }

    fn refusal(&self, token: usize) -> RewriteError {
        RewriteError::Double(self.program.line(token))
    }

    fn require(&self, holds: bool, token: usize) -> Rewrite {
        if holds { Ok(()) } else { Err(self.refusal(token)) }
    }
}
