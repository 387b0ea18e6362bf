//! Adds probes to a kernel, which write the value of each statement into a log for chosen work-items.
//!
//! A miscompile can depend on any detail of its source. So probes are inserted into the app's own text, which keeps its
//! macros and its other kernels, and a [`ProbePlan`] can leave any of them out. A probe has the same number in every
//! plan, so the logs of two builds can be compared.

mod expressions;
mod generated_functions;
mod insertions;
mod log;
mod operands;
mod results;
mod sequence;
mod statements;
mod undefined;

pub use log::{LogLayout, Step, WorkItemLog};

use crate::layout::Scalar;
use crate::limits::TEXT;
use crate::options::{BuildOptions, OptionKind};
use crate::program::ParsedProgram;
use crate::rewrite::{RewriteError, Rewritten, TokenEdits, print};
use crate::syntax::{Declarator, FunctionDef, VariableId};
use generated_functions::{LOG, ProbeFunctions};
use insertions::Insertions;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Which probes a copy has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProbePlan {
    /// The statements whose results are not logged.
    pub left_out: BTreeSet<usize>,
    /// The statements whose operands are logged too.
    pub detailed: BTreeSet<usize>,
    /// Whether the compiler may inline the probes. That takes it several times as long, but lets it vectorise the kernel
    /// as it does without them.
    pub inlined: bool,
}

/// A kernel with probes. Its last parameter takes a buffer that a [`LogLayout`] describes.
#[derive(Clone, Debug)]
pub struct ProbedKernel {
    /// Its program.
    pub program: Rewritten,
    /// The kernel's start, then each statement that has probes.
    pub statements: Vec<ProbedStatement>,
    /// Every probe that some plan has.
    pub probes: Vec<Probe>,
}

/// A statement, a condition or one variable's declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProbedStatement {
    /// Its file.
    pub file: String,
    /// Its first line.
    pub line: u32,
    /// Its text, on one line.
    pub text: String,
    /// The variables that it reads, and the functions whose results it uses, as [`Probe::variable`] numbers them.
    pub reads: Vec<usize>,
    /// Those of the variables that it surely reads which start with no value, and whose every write has a probe.
    pub reads_unset: Vec<(usize, String)>,
    /// It calls a `native_`, `half_` or `fast_` function.
    pub is_approximate: bool,
    /// It calls a sub-group function.
    pub uses_sub_groups: bool,
    /// It calls a function whose result depends on other work-items, such as an atomic one.
    pub depends_on_others: bool,
    /// It is a macro that makes statements, or it calls a function that has no probes.
    pub hides_statements: bool,
    /// Its result follows from its logged operands alone.
    pub has_all_operands: bool,
}

/// One value that can be logged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// What the value is to its statement.
    pub role: ProbeRole,
    /// An index into [`ProbedKernel::statements`].
    pub statement: usize,
    /// The expression that it logs, or what its [role](ProbeRole) says.
    pub text: String,
    /// The line of that expression.
    pub line: u32,
    /// The type of each lane. A pointer is a `ulong`.
    pub scalar: Scalar,
    /// How many lanes it has.
    pub lanes: u8,
    /// Whether it is a pointer to global or constant memory.
    pub is_pointer: bool,
    /// Whether it is the result of a `native_`, `half_` or `fast_` function.
    pub is_approximate: bool,
    /// A number for the private variable that the value goes into, or for the function that returns it.
    pub variable: Option<usize>,
}

/// What a [`Probe`] logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeRole {
    /// A value that its statement assigns, passes or returns.
    Result,
    /// Where its statement stores in global memory.
    Address,
    /// The outcome of the condition of an `if`, a loop or a `switch`.
    Condition,
    /// That the work-item has reached a barrier.
    Barrier,
    /// At the kernel's start: the pointer that is this parameter.
    Parameter(usize),
    /// At the kernel's start: the size of the work-item's sub-group.
    SubGroupSize,
    /// At the kernel's start: that the compiler defines the macro `text`, which the source was read without.
    Macro,
    /// That the next steps are the operands of one execution of a detailed statement.
    Operands,
    /// A variable, an id, or a value from memory that the kernel may write.
    Operand,
    /// A value from memory that the kernel cannot write.
    Input,
    /// A part of the statement's expression, after its own operands.
    Part,
    /// Whether the statement does what `text` says, for which OpenCL defines no result.
    Undefined,
}

impl ProbeRole {
    /// Whether a plan can [leave it out](ProbePlan::left_out).
    pub fn is_result(self) -> bool {
        matches!(self, Self::Result | Self::Address | Self::Condition)
    }

    /// Whether only a [detailed](ProbePlan::detailed) statement has it.
    pub fn is_detail(self) -> bool {
        matches!(self, Self::Operands | Self::Operand | Self::Input | Self::Part | Self::Undefined)
    }
}

/// The walk over a kernel's functions that puts the probes in.
struct Prober<'a> {
    program: &'a ParsedProgram,
    plan: &'a ProbePlan,
    text: Insertions<'a>,
    functions: ProbeFunctions,
    statements: Vec<ProbedStatement>,
    probes: Vec<Probe>,
    /// The first token of each function that has probes, with the number that stands for its result.
    probed_functions: FxHashMap<usize, usize>,
    /// The function that is being walked.
    function: &'a FunctionDef,
    /// The variables that are declared without a value.
    unset: FxHashSet<VariableId>,
    /// The variables that may be written where no probe sees it.
    untracked: FxHashSet<VariableId>,
}

impl ParsedProgram {
    /// `kernel` with probes. This program must have been read from `source` and `options`, with no include left.
    ///
    /// It fails with [`RewriteError::Unreadable`] if a macro makes the kernel's parameters or the start of its body.
    /// The [expanded](Self::expanded) source has no macros.
    pub fn with_probes(
        &self,
        source: &[u8],
        kernel: &[u8],
        options: &BuildOptions,
        plan: &ProbePlan,
    ) -> Result<ProbedKernel, RewriteError> {
        let function = self.function(kernel).ok_or(RewriteError::NoKernel)?;
        let needed = self.needed(function.declarator.name.into_iter());
        let items = self.tree.items.iter().zip(needed).filter(|(_, needed)| *needed);
        let reached: Vec<_> = items.filter_map(|(item, _)| self.tree.function_of(item)).collect();
        let (functions, statements, probes, probed_functions, unset, untracked) = Default::default();
        let text = Insertions::new(self, source);
        let mut prober = Prober {
            program: self,
            plan,
            text,
            functions,
            statements,
            probes,
            probed_functions,
            function,
            unset,
            untracked,
        };
        let probed: Vec<_> = reached.iter().copied().filter(|it| prober.add_log_parameter(it)).collect();
        let is_probed = probed.iter().any(|it| std::ptr::eq(*it, function));
        if !is_probed || !prober.text.is_boundary(function.body.tokens.start + 1) {
            return Err(RewriteError::Unreadable(self.line(function.declarator.position)));
        }
        let start = prober.kernel_start(&reached);
        for function in probed {
            prober.function = function;
            prober.statement(&function.body);
        }
        prober.text.before(function.body.tokens.start + 1, start);

        let Prober { text, functions, mut statements, probes, untracked, .. } = prober;
        statements.iter_mut().for_each(|it| it.reads_unset.retain(|(id, _)| !untracked.contains(&VariableId(*id))));
        let mut options = options.clone();
        options.retain(|option| option.text != b"-Werror");
        let text = [functions.text(plan.inlined).as_bytes(), b"#line 1\n", &text.finish()].concat();
        if text.len() > TEXT {
            return Err(RewriteError::TooLarge);
        }
        Ok(ProbedKernel { program: Rewritten { text, options, kernel: kernel.into() }, statements, probes })
    }

    /// Just what `kernel` needs, with its macros expanded and each token on its line.
    pub fn expanded(&self, kernel: &[u8], options: &BuildOptions) -> Result<Rewritten, RewriteError> {
        let function = self.function(kernel).ok_or(RewriteError::NoKernel)?;
        let needed = self.needed(function.declarator.name.into_iter());
        let mut options = options.clone();
        options.retain(|option| !matches!(option.kind, OptionKind::Define(_) | OptionKind::Include(_)));
        let mut edits = TokenEdits::new(self);
        edits.keep_spacing();
        Ok(Rewritten { text: print::program(self, &edits, &needed, "")?, options, kernel: kernel.into() })
    }

    /// The tokens of what `kernel` needs. Two devices that give the same ones compile the same kernel.
    pub fn kernel_tokens(&self, kernel: &[u8]) -> Vec<&[u8]> {
        let needed = self.needed(self.names.find(kernel).into_iter());
        let items = self.tree.items.iter().zip(needed).filter(|(_, needed)| *needed);
        items.flat_map(|(item, _)| item.tokens.clone()).map(|at| self.text(at)).collect()
    }
}

impl<'a> Prober<'a> {
    /// Gives a function the log as its last parameter, unless a macro makes one of its declarations.
    ///
    /// A macro of the function's name adds the argument, so that calls stay as they are, also inside other macros.
    /// Brackets round the name keep that macro from its declarations.
    fn add_log_parameter(&mut self, function: &FunctionDef) -> bool {
        let (program, Some(name)) = (self.program, function.declarator.name) else { return false };
        let overloads = &program.tree.functions[&name];
        if self.probed_functions.contains_key(&function.declarator.position) {
            return true;
        }
        let prototypes = program.tree.items.iter().flat_map(|item| &item.prototypes).filter(|it| it.name == Some(name));
        let declarations: Vec<_> = overloads.iter().map(|it| &it.declarator).chain(prototypes).collect();
        let is_empty = |it: &Declarator| it.parameters.as_ref().is_none_or(Vec::is_empty);
        let is_declared_at = |at: &usize| declarations.iter().any(|it| it.position == *at);
        let named = (0..program.tokens.len()).filter(|at| program.tokens[*at].symbol == name);
        let calls: Vec<_> = named.filter(|at| program.text(at + 1) == b"(" && !is_declared_at(at)).collect();
        let can_edit = |it: &&Declarator| {
            let closing = it.brackets.end - 1;
            is_empty(it) == is_empty(&function.declarator)
                && self.text.is_boundary(closing)
                && (!is_empty(it) || self.text.is_boundary(closing - 1))
                && (calls.is_empty() || self.text.can_wrap(&(it.position..it.position + 1)))
        };
        if !declarations.iter().all(can_edit) || calls.iter().any(|at| program.tree.is_built_in_call(*at)) {
            return false;
        }
        for declaration in declarations {
            let closing = declaration.brackets.end - 1;
            let parameter = match program.text(closing - 1) {
                b"void" if is_empty(declaration) => {
                    self.text.before(closing - 1, "global ".into());
                    format!(" *{LOG}")
                }
                _ => format!("{}global void *{LOG}", if is_empty(declaration) { "" } else { ", " }),
            };
            self.text.before(closing, parameter);
            if !calls.is_empty() {
                self.text.wrap(&(declaration.position..declaration.position + 1), "(".into(), ")");
            }
        }
        if !calls.is_empty() {
            self.functions.pass_log(program.names.text(name), is_empty(&function.declarator));
        }
        let result = program.tree.variables.len() + self.probed_functions.len();
        self.probed_functions.extend(overloads.iter().map(|it| (it.declarator.position, result)));
        true
    }

    /// The statements that choose the work-items, and log what their other steps are read against.
    fn kernel_start(&mut self, reached: &[&FunctionDef]) -> String {
        let (program, declarator) = (self.program, &self.function.declarator);
        self.begin_statement(&(declarator.position..declarator.brackets.end));
        let mut probes = Vec::new();
        for (index, parameter) in self.function.parameters().iter().enumerate() {
            let Some(of) = self.value_type(parameter.of.id).filter(|it| it.is_pointer && parameter.name.is_some())
            else {
                continue;
            };
            let name = self.text.code(&(parameter.position..parameter.position + 1));
            probes.extend(self.log(ProbeRole::Parameter(index), of, &name, &name));
        }
        let mut tokens = reached.iter().flat_map(|function| function.body.tokens.clone());
        if tokens.any(|at| expressions::is_sub_group_function(program, at)) {
            let size = "get_max_sub_group_size()";
            probes.extend(self.log(ProbeRole::SubGroupSize, expressions::INT, size, size));
        }
        for name in program.assumed_undefined.iter().map(|name| String::from_utf8_lossy(name)) {
            let probe = self.log(ProbeRole::Macro, expressions::INT, &name, "1");
            self.functions.if_defined(&name, &probe.unwrap_or_default());
        }
        probes.iter().fold(format!("{LOG} = clreplay_begin({LOG}); "), |all, probe| format!("{all}{probe}; "))
    }
}
