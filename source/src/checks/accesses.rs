//! Lists the places at which a kernel reads or writes memory.

use crate::interned_tokens::is_among;
use crate::program::ParsedProgram;
use crate::syntax::{AddressSpace, Expr, ExprKind, FunctionDef, Stmt, StmtKind, Type, VariableId};

/// Functions that store a second result through their last argument.
const WITH_OUTPUT: &str = "sincos fract modf frexp lgamma_r remquo";

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It only reads.
    Read,
    /// It only writes.
    Write,
    /// It reads, then writes, as `+=` does.
    Update,
    /// `atomic_load`.
    AtomicRead,
    /// Any other atomic function.
    AtomicUpdate,
}

impl AccessKind {
    /// Whether it may change memory.
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }
}

/// How the source names the memory.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    /// An lvalue, such as `a[i].x`.
    Place(&'a Expr),
    /// What a built-in's argument points to.
    Pointee(&'a Expr),
    /// The arguments of `vload4` or its like, which moves `lanes` elements at `offset * stride`.
    Vector { offset: &'a Expr, pointer: &'a Expr, lanes: u32, stride: u32 },
    /// One side of `async_work_group_copy`, or of its strided form.
    Copied { call: &'a Expr, pointer: &'a Expr },
    /// The arguments of `write_imagef` or its like.
    Pixel { image: &'a Expr, coordinates: &'a Expr },
}

impl Target<'_> {
    /// Where it lies, as far as its types say. [`AddressSpace::Private`] may be the generic space.
    pub fn space(self, program: &ParsedProgram) -> AddressSpace {
        match self {
            Self::Place(Expr { kind: ExprKind::Index(vector, _), .. }) if is_vector(program, vector) => vector.space,
            Self::Place(place) => place.space,
            Self::Pointee(pointer) | Self::Vector { pointer, .. } | Self::Copied { pointer, .. } => {
                program.types.element(pointer).space
            }
            Self::Pixel { .. } => AddressSpace::Global,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub kind: AccessKind,
    pub target: Target<'a>,
    /// The assignment, call or other expression that makes it.
    pub whole: &'a Expr,
}

/// What some functions do with memory. Inner expressions come before those around them.
pub(super) struct Accesses<'a> {
    program: &'a ParsedProgram,
    pub all: Vec<Access<'a>>,
    /// Each token that names a variable in an expression that is evaluated.
    pub mentions: Vec<(usize, VariableId)>,
    /// Each call of a built-in function.
    pub built_in_calls: Vec<&'a Expr>,
}

/// What is inside the round brackets, if the expression is in some.
pub(super) fn bracketed<'e>(program: &ParsedProgram, expression: &'e Expr) -> Option<&'e Expr> {
    let ExprKind::Unary(inner) = &expression.kind else { return None };
    (program.text(expression.tokens.start) == b"(").then_some(inner)
}

pub(super) fn is_vector(program: &ParsedProgram, expression: &Expr) -> bool {
    matches!(program.types.get(expression.of), Type::Number(_, 2..))
}

/// The name of the function that a call calls.
pub(super) fn function_name<'p>(program: &'p ParsedProgram, call: &Expr) -> &'p str {
    str::from_utf8(program.text(call.tokens.start)).unwrap_or_default()
}

impl<'a> Accesses<'a> {
    pub fn find(program: &'a ParsedProgram, functions: &[&'a FunctionDef]) -> Self {
        let mut found = Self { program, all: Vec::new(), mentions: Vec::new(), built_in_calls: Vec::new() };
        functions.iter().for_each(|function| found.statement(&function.body));
        found
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Declaration(all) => {
                for (id, value) in all.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?))) {
                    // Other variables get their values before the kernel runs.
                    if self.program.variable(id).of.space == AddressSpace::Private {
                        self.value(value);
                    }
                }
                return;
            }
            StmtKind::Loop { start: Some(start), .. } => self.statement(start),
            _ => {}
        }
        statement.expressions().into_iter().for_each(|expression| self.value(expression));
        statement.children().into_iter().for_each(|child| self.statement(child));
    }

    /// An expression whose value is taken.
    fn value(&mut self, whole: &'a Expr) {
        let mut change = |place: &'a Expr, value: Option<&'a Expr>, kind| {
            self.locate(place);
            value.into_iter().for_each(|value| self.value(value));
            self.all.push(Access { kind, target: Target::Place(place), whole });
        };
        match &whole.kind {
            ExprKind::Assign(place, value) => change(place, Some(value), AccessKind::Write),
            ExprKind::CompoundAssign(place, link) => change(place, Some(&link.right), AccessKind::Update),
            ExprKind::Increment(place) => change(place, None, AccessKind::Update),
            ExprKind::Address(place) => self.locate(place),
            ExprKind::Variable(_) | ExprKind::Dereference(_) | ExprKind::Index(..) | ExprKind::Member(..) => {
                self.locate(whole);
                // An array gives only its address, and a type that is not known may be one.
                if !matches!(self.program.types.get(whole.of), Type::Array(..) | Type::Unknown | Type::Void) {
                    self.all.push(Access { kind: AccessKind::Read, target: Target::Place(whole), whole });
                }
            }
            // `sizeof` does not evaluate its operand.
            ExprKind::Unary(_) if self.program.text(whole.tokens.start).len() > 1 => {}
            ExprKind::Block(block) => self.statement(block),
            ExprKind::Call(_, arguments) if self.program.tree.callees(whole).is_none() => {
                arguments.iter().for_each(|argument| self.value(argument));
                self.built_in(whole, arguments);
            }
            _ => whole.operands().into_iter().for_each(|operand| self.value(operand)),
        }
    }

    /// An lvalue of which only the address is computed.
    fn locate(&mut self, place: &'a Expr) {
        match &place.kind {
            ExprKind::Variable(id) => self.mentions.push((place.tokens.start, *id)),
            ExprKind::Dereference(pointer) => self.value(pointer),
            ExprKind::Member(whole, _) => self.locate(whole),
            ExprKind::Index(whole, index) => {
                if is_vector(self.program, whole) {
                    self.locate(whole)
                } else {
                    self.value(whole)
                }
                self.value(index);
            }
            _ => match bracketed(self.program, place) {
                Some(inner) => self.locate(inner),
                None => self.value(place),
            },
        }
    }

    fn built_in(&mut self, call: &'a Expr, arguments: &'a [Expr]) {
        self.built_in_calls.push(call);
        let name = function_name(self.program, call);
        let vector = |offset, pointer| {
            let digits = name.trim_start_matches(|c: char| !c.is_ascii_digit()).split('_').next();
            let lanes = digits.and_then(|digits| digits.parse().ok()).unwrap_or(1u32).clamp(1, 16);
            let stride = if name.contains("a_half") { lanes.next_power_of_two() } else { lanes };
            Target::Vector { offset, pointer, lanes, stride }
        };
        let mut add = |kind, target| self.all.push(Access { kind, target, whole: call });
        match arguments {
            [offset, pointer] if name.starts_with("vload") => add(AccessKind::Read, vector(offset, pointer)),
            [_, offset, pointer] if name.starts_with("vstore") => add(AccessKind::Write, vector(offset, pointer)),
            // With four arguments it writes to a level of a mipmap.
            [image, coordinates, _] if name.starts_with("write_image") => {
                add(AccessKind::Write, Target::Pixel { image, coordinates })
            }
            [to, from, _, _, ..] if matches!(name, "async_work_group_copy" | "async_work_group_strided_copy") => {
                add(AccessKind::Read, Target::Copied { call, pointer: from });
                add(AccessKind::Write, Target::Copied { call, pointer: to });
            }
            [.., output] if is_among(WITH_OUTPUT, name) => add(AccessKind::Write, Target::Pointee(output)),
            [pointer, rest @ ..] if name.starts_with("atom") && self.program.types.is_address(pointer.of) => {
                let kind = match name {
                    "atomic_init" => AccessKind::Write,
                    "atomic_load" | "atomic_load_explicit" => AccessKind::AtomicRead,
                    _ => AccessKind::AtomicUpdate,
                };
                add(kind, Target::Pointee(pointer));
                if let Some(expected) = rest.first().filter(|_| name.starts_with("atomic_compare_exchange")) {
                    add(AccessKind::Update, Target::Pointee(expected));
                }
            }
            _ => {}
        }
    }
}
