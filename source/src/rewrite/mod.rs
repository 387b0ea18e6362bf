//! Makes a copy of one kernel in which chosen expressions are changed.
//!
//! The copy is preprocessed, holds only what the kernel needs, and keeps every token on its line. The kernel and each
//! function that it calls take one more parameter, which carries run-time settings to the changed expressions. So one
//! build serves any number of experiments.

pub(crate) mod print;
mod token_edits;

pub use print::macros_in_log;
pub(crate) use token_edits::TokenEdits;

use crate::interned_tokens::Symbol;
use crate::limits::TEXT;
use crate::options::{BuildOptions, OptionKind};
use crate::program::ParsedProgram;
use crate::syntax::{Declarator, Expr, ExprKind, FunctionDef, Stmt, StmtKind, TopLevelItem};

/// What starts the new name of each function. One with the name of a built-in could be taken for that by a driver.
const PREFIX: &str = "clreplay_copy_";

/// The name under which each function passes the added parameter on.
pub(crate) const SETTINGS: &str = "clreplay_run";

/// How the added parameter is declared. If the kernel's is not named [`SETTINGS`], its body must declare that name.
#[derive(Clone, Copy)]
pub(crate) struct AddedParameter {
    pub of_kernel: &'static str,
    pub of_functions: &'static str,
}

/// Why a kernel cannot be rewritten.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RewriteError {
    /// The program does not define it.
    #[error("the program's source does not define the kernel")]
    NoKernel,
    /// It has assembly, blocks or C++, or calls a function of another program.
    #[error("clreplay cannot read the code at line {0}")]
    Unreadable(u32),
    /// A value of a vendor's function or type takes part in floating-point arithmetic.
    #[error("clreplay does not know the type of an operand at line {0}")]
    UnknownType(u32),
    /// It uses `double` in a way that cannot be emulated, or has code that may hide such a use.
    #[error("clreplay cannot emulate `double` at line {0}")]
    Double(u32),
    /// The copy would exceed the limit on source text.
    #[error("the rewritten source would exceed {} MiB", TEXT >> 20)]
    TooLarge,
}

pub(crate) type Rewrite<T = ()> = Result<T, RewriteError>;

/// A program that holds a rewritten kernel.
#[derive(Clone, Debug)]
pub struct Rewritten {
    /// The source, which needs no file and no macro.
    pub text: Vec<u8>,
    /// The options to build it with.
    pub options: BuildOptions,
    /// The kernel's new name.
    pub kernel: Vec<u8>,
}

pub(crate) struct Rewriter<'a> {
    pub program: &'a ParsedProgram,
    pub edits: TokenEdits<'a>,
    /// The kernel, and each function that it may call.
    pub functions: Vec<&'a FunctionDef>,
    kernel: Symbol,
    parameter: AddedParameter,
    /// For each top-level item, whether it is copied.
    needed: Vec<bool>,
}

impl<'a> Rewriter<'a> {
    /// A copy whose added parameter is a `uint4`.
    pub fn new(program: &'a ParsedProgram, kernel: &[u8]) -> Rewrite<Self> {
        let declaration = "uint4 clreplay_run";
        Self::with_parameter(program, kernel, AddedParameter { of_kernel: declaration, of_functions: declaration })
    }

    pub fn with_parameter(program: &'a ParsedProgram, kernel: &[u8], parameter: AddedParameter) -> Rewrite<Self> {
        let kernel = program.function(kernel).and_then(|it| it.declarator.name).ok_or(RewriteError::NoKernel)?;
        let (needed, tree) = (program.needed([kernel].into_iter()), &program.tree);
        let items = tree.items.iter().zip(&needed).filter(|(_, needed)| **needed).map(|(item, _)| item);
        let functions: Vec<_> = items.clone().filter_map(|item| tree.function_of(item)).collect();
        let edits = TokenEdits::new(program);
        let mut this = Self { program, edits, functions, kernel, parameter, needed: needed.clone() };
        items.clone().flat_map(|item| &item.prototypes).for_each(|prototype| this.extend_declaration(prototype));
        if parameter.of_kernel != parameter.of_functions {
            items.filter(|item| !item.names.contains(&kernel)).for_each(|item| this.make_plain_function(item));
        }
        for function in this.functions.clone() {
            this.extend_declaration(&function.declarator);
            this.extend_calls_in(&function.body)?;
        }
        Ok(this)
    }

    /// Whether the kernel may call a function whose name holds `part`.
    pub fn calls_any(&self, part: &str) -> bool {
        let mut tokens = self.functions.iter().flat_map(|function| function.body.tokens.clone());
        tokens.any(|at| self.program.text(at).windows(part.len()).any(|it| it == part.as_bytes()))
    }

    /// Tells the compiler the size of the work-groups. A copy needs more registers, and else may not fit one.
    pub fn require_group_size(&mut self, kernel: &FunctionDef, [x, y, z]: [u64; 3]) {
        let name = kernel.declarator.position;
        self.edits.wrap(name..name + 1, format!("__attribute__((reqd_work_group_size({x}, {y}, {z}))) "), "");
    }

    /// The program, with `prelude` before it. Options that relax arithmetic are left out, as are hints, which some
    /// compilers refuse. Macros are expanded.
    pub fn finish(self, prelude: &str, options: &BuildOptions) -> Rewrite<Rewritten> {
        let mut options = options.clone();
        options.retain(|option| {
            let relaxes = [&b"-cl-mad-enable"[..], b"-cl-denorms-are-zero"];
            let is_needed = option.kind == OptionKind::Standard && !option.is_hint() && option.text != b"-Werror";
            is_needed && !relaxes.contains(&&*option.text)
        });
        self.print(prelude, options)
    }

    /// The same with the app's own math options and vendor's options, so that the copy computes what the original does.
    pub fn finish_with_math_options(self, prelude: &str, options: &BuildOptions) -> Rewrite<Rewritten> {
        use OptionKind::{Define, Include, IncludeFolder, Undefine};
        let mut options = options.clone();
        options.retain(|option| {
            !matches!(option.kind, Define(_) | Undefine(_) | Include(_) | IncludeFolder(_)) && option.text != b"-Werror"
        });
        self.print(prelude, options)
    }

    fn print(self, prelude: &str, options: BuildOptions) -> Rewrite<Rewritten> {
        let text = print::program(self.program, &self.edits, &self.needed, prelude)?;
        Ok(Rewritten { text, options, kernel: [PREFIX.as_bytes(), self.program.names.text(self.kernel)].concat() })
    }

    /// Gives a function the added parameter, or argument, and its new name.
    fn extend(&mut self, name: usize, closing: usize, is_empty: bool, added: &str) {
        self.edits.rename(name, PREFIX);
        if is_empty && self.program.text(closing - 1) == b"void" {
            self.edits.replace(closing - 1, "");
        }
        self.edits.replace(closing, format!("{}{added})", if is_empty { "" } else { ", " }));
    }

    fn extend_declaration(&mut self, function: &Declarator) {
        let is_empty = function.parameters.as_ref().is_none_or(Vec::is_empty);
        let AddedParameter { of_kernel, of_functions } = self.parameter;
        let added = if function.name == Some(self.kernel) { of_kernel } else { of_functions };
        self.extend(function.position, function.brackets.end - 1, is_empty, added);
    }

    /// Another kernel that this one calls may get a parameter that no kernel can have.
    fn make_plain_function(&mut self, item: &TopLevelItem) {
        for token in item.tokens.clone() {
            match self.program.text(token) {
                b"kernel" | b"__kernel" => self.edits.replace(token, ""),
                // Only a kernel may have these, and a compiler ignores an attribute that it does not know.
                b"reqd_work_group_size" | b"work_group_size_hint" | b"intel_reqd_sub_group_size" => {
                    self.edits.rename(token, PREFIX)
                }
                _ => {}
            }
        }
    }

    fn extend_calls_in(&mut self, statement: &Stmt) -> Rewrite {
        match &statement.kind {
            StmtKind::Unreadable => return Err(RewriteError::Unreadable(self.program.line(statement.tokens.start))),
            StmtKind::Prototype(function) => self.extend_declaration(function),
            StmtKind::Loop { start: Some(start), .. } => self.extend_calls_in(start)?,
            _ => {}
        }
        statement.expressions().into_iter().try_for_each(|expression| self.extend_calls(expression))?;
        statement.children().into_iter().try_for_each(|child| self.extend_calls_in(child))
    }

    fn extend_calls(&mut self, expression: &Expr) -> Rewrite {
        let tokens = &expression.tokens;
        match &expression.kind {
            ExprKind::Block(block) => self.extend_calls_in(block)?,
            ExprKind::Call(_, arguments) => match self.program.tree.callees(expression) {
                Some([]) => return Err(RewriteError::Unreadable(self.program.line(tokens.start))),
                Some(_) => self.extend(tokens.start, tokens.end - 1, arguments.is_empty(), SETTINGS),
                None => {}
            },
            _ => {}
        }
        expression.operands().into_iter().try_for_each(|operand| self.extend_calls(operand))
    }
}
