//! Rewrites a kernel so that it fills what starts with no value: private variables that are declared without one, and
//! the results of functions that end without a `return`.

use super::hooks::SitePlace;
use crate::layout::TypeLayout;
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::rewrite::{AddedParameter, RewriteError, Rewriter, Rewritten, SETTINGS};
use crate::syntax::{AddressSpace, FunctionDef, Stmt, StmtKind, Type};

const PARAMETER: &str = "global const uchar *clreplay_run";

const PRELUDE: &str = "void clreplay_fill(private uchar *bytes, uint size, uchar byte) {
    for (uint at = 0; at < size; at++) bytes[at] = byte;
}";

/// Something that starts with no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsetValue {
    /// The name of the variable or the function.
    pub name: String,
    /// Whether it is a function's result.
    pub is_result: bool,
    /// The variable's declaration, or the function's end.
    pub place: SitePlace,
}

/// A kernel whose added last parameter takes a buffer with one byte for each of `values`, with which that is filled.
#[derive(Clone, Debug)]
pub struct FilledKernel {
    /// Its program.
    pub program: Rewritten,
    /// What it fills.
    pub values: Vec<UnsetValue>,
}

struct Filler<'a> {
    rewriter: Rewriter<'a>,
    values: Vec<UnsetValue>,
}

impl Filler<'_> {
    /// The statement that fills `variable`, for the value that has its name at one token and its place at another.
    fn fill(&mut self, variable: Option<&str>, [name, place]: [usize; 2]) -> String {
        let program = self.rewriter.program;
        let name = String::from_utf8_lossy(program.text(name)).into_owned();
        let (filled, index) = (variable.unwrap_or(&name), self.values.len());
        let statement = format!(" clreplay_fill((private uchar *)&{filled}, sizeof({filled}), {SETTINGS}[{index}]);");
        self.values.push(UnsetValue { name, is_result: variable.is_some(), place: SitePlace::of(program, place) });
        statement
    }

    fn variables(&mut self, statement: &Stmt) {
        statement.children().into_iter().for_each(|child| self.variables(child));
        let (program, StmtKind::Declaration(all)) = (self.rewriter.program, &statement.kind) else { return };
        let end = statement.tokens.end;
        for variable in all.iter().filter(|it| it.1.is_none()).map(|it| program.variable(it.0)) {
            let is_data =
                matches!(program.types.get(variable.of.id), Type::Number(..) | Type::Array(..) | Type::Record(_));
            // The initial value of a later variable in the same declaration may write it.
            let is_used = (variable.position + 1..end).any(|at| program.text(at) == program.text(variable.position));
            if is_data && !is_used && variable.of.space == AddressSpace::Private {
                let fill = self.fill(None, [variable.position; 2]);
                self.rewriter.edits.wrap(end - 1..end, "", &fill);
            }
        }
    }

    fn result(&mut self, FunctionDef { declarator, body, .. }: &FunctionDef) {
        let Type::Number(scalar, lanes) = self.rewriter.program.types.get(declarator.of.id) else { return };
        if !body.children().last().is_some_and(|last| matches!(last.kind, StmtKind::Return(_))) {
            let (of, end) = (TypeLayout::vector(scalar, lanes), body.tokens.end - 1);
            let fill = self.fill(Some("clreplay_result"), [declarator.position, end]);
            self.rewriter
                .edits
                .replace(end, format!("{} clreplay_result;{fill} return clreplay_result; }}", of.name()));
        }
    }
}

impl ParsedProgram {
    /// `kernel`, filling its unset values, for a program that was built with `options`.
    pub fn with_unset_values_filled(
        &self,
        kernel: &[u8],
        options: &BuildOptions,
    ) -> Result<FilledKernel, RewriteError> {
        let parameter = AddedParameter { of_kernel: PARAMETER, of_functions: PARAMETER };
        let mut filler = Filler { rewriter: Rewriter::with_parameter(self, kernel, parameter)?, values: Vec::new() };
        for function in filler.rewriter.functions.clone() {
            filler.variables(&function.body);
            filler.result(function);
        }
        Ok(FilledKernel { program: filler.rewriter.finish_with_math_options(PRELUDE, options)?, values: filler.values })
    }
}
