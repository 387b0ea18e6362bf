//! Finds out on what it depends whether a work-item reaches a barrier, or stays in a loop.
//!
//! A variable has every dependence that any assignment gives it, including those of the conditions around the
//! assignment. So a dependence may be found that is not there, but none is missed.

use super::accesses::{Access, Target, function_name};
use super::origins::{Origin, OriginSet, Origins};
use crate::interned_tokens::{Symbol, is_among};
use crate::program::ParsedProgram;
use crate::syntax::{
    AddressSpace, Expr, ExprKind, FunctionDef, Operator, Stmt, StmtKind, Type, VariableId, VariableScope,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// A set of the following bits. With none, a value is the same throughout a work-group.
pub(super) type Dependence = u8;

/// It may differ between the work-items of a group.
pub(super) const ON_ID: Dependence = 1;

/// It may come from another work-item, and so be wrong when the barriers are skipped.
pub(super) const ON_OTHERS: Dependence = 2;

const IDS: &str = "get_global_id get_local_id get_global_linear_id get_local_linear_id get_sub_group_id \
    get_sub_group_local_id get_sub_group_size";

/// After this many passes, anything is taken to depend on everything.
const MAX_PASSES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Variable(usize),
    /// Any private variable, through a pointer that cannot be followed.
    AnyVariable,
    Result(Option<Symbol>),
    /// Whether a function is called.
    Called(Option<Symbol>),
    /// Where a function's `goto`s lead.
    Jumps(Option<Symbol>),
    /// Whether the loop or `switch` that begins at this token goes on.
    Continues(usize),
    /// Whether the barrier at this token is reached.
    Barrier(usize),
    HasBarrier(Option<Symbol>),
}

pub(super) struct Uniformity<'a> {
    program: &'a ParsedProgram,
    origins: &'a Origins<'a>,
    known: FxHashMap<Subject, Dependence>,
    /// The memory outside private variables that work-items may write.
    written: OriginSet,
    has_changed: bool,
    function: Option<Symbol>,
    /// What the `return`s so far in the function depend on.
    returned: Dependence,
    /// The loops and `switch`es around the statement, innermost last, each with whether it is a loop.
    enclosing: Vec<(usize, bool)>,
    /// Each loop, by its first token.
    pub loops: FxHashMap<usize, &'a Stmt>,
    loops_with_barriers: FxHashSet<usize>,
}

/// Whether all work-items of a group must call the built-in of this name together.
pub(super) fn is_barrier(name: &str) -> bool {
    name == "barrier" || (name.starts_with("work_group_") && !name.ends_with("_pipe"))
}

impl<'a> Uniformity<'a> {
    /// If `arguments_overlap`, what is written through one argument may be read through another.
    pub fn find(
        program: &'a ParsedProgram,
        functions: &[&'a FunctionDef],
        origins: &'a Origins<'a>,
        accesses: &[Access],
        arguments_overlap: bool,
    ) -> Self {
        let writes = accesses.iter().filter(|access| access.kind.writes());
        let mut written: OriginSet = writes.flat_map(|access| origins.of_target(access.target)).collect();
        written.extend(arguments_overlap.then_some(Origin::Unknown));
        let (known, function, enclosing, loops, loops_with_barriers) = Default::default();
        let mut this = Self {
            program,
            origins,
            known,
            written,
            has_changed: true,
            function,
            returned: 0,
            enclosing,
            loops,
            loops_with_barriers,
        };
        for _ in 0..MAX_PASSES {
            if !std::mem::take(&mut this.has_changed) {
                break;
            }
            for function in functions {
                this.function = function.declarator.name;
                this.returned = this.get(Subject::Jumps(this.function));
                this.statement(&function.body, 0);
            }
        }
        this
    }

    pub fn of_barrier(&self, call: &Expr) -> Dependence {
        self.result(Subject::Barrier(call.tokens.start))
    }

    pub fn of_loop(&self, statement: &Stmt) -> Dependence {
        self.result(Subject::Continues(statement.tokens.start))
    }

    /// Whether a loop has a barrier in it, or in a function that it calls.
    pub fn has_barrier(&self, statement: &Stmt) -> bool {
        self.has_changed || self.loops_with_barriers.contains(&statement.tokens.start)
    }

    fn result(&self, subject: Subject) -> Dependence {
        if self.has_changed { ON_ID | ON_OTHERS } else { self.get(subject) }
    }

    fn get(&self, subject: Subject) -> Dependence {
        self.known.get(&subject).copied().unwrap_or(0)
    }

    fn add(&mut self, subject: Subject, more: Dependence) {
        let known = self.known.entry(subject).or_default();
        self.has_changed |= more & !*known != 0;
        *known |= more;
    }

    /// `control` is what the conditions around it in its function depend on.
    fn statement(&mut self, statement: &'a Stmt, control: Dependence) {
        let mut control = control | self.returned;
        match &statement.kind {
            StmtKind::Declaration(all) => {
                for (id, value) in all.iter().filter_map(|(id, value)| Some((id, value.as_ref()?))) {
                    let value = self.value(value, control);
                    self.add(Subject::Variable(id.0), value | control);
                }
            }
            StmtKind::If(branches, otherwise) => {
                for (condition, branch) in branches {
                    control |= self.value(condition, control);
                    self.statement(branch, control);
                }
                otherwise.iter().for_each(|branch| self.statement(branch, control));
            }
            StmtKind::Switch(condition, body) => self.repeat(statement, Some(condition), None, body, control),
            StmtKind::Loop { start, condition, step, body } => {
                self.loops.insert(statement.tokens.start, statement);
                start.iter().for_each(|start| self.statement(start, control));
                self.repeat(statement, condition.as_ref(), step.as_ref(), body, control);
            }
            StmtKind::Return(value) => {
                let value = value.as_ref().map_or(0, |value| self.value(value, control));
                self.add(Subject::Result(self.function), value | control);
                self.returned |= control;
                self.enclosing.clone().into_iter().for_each(|(outer, _)| self.add(Subject::Continues(outer), control));
            }
            StmtKind::Jump => {
                let keyword = self.program.text(statement.tokens.end - 2);
                let left = self.enclosing.iter().rfind(|(_, is_loop)| *is_loop || keyword == b"break");
                let left = left.filter(|_| matches!(keyword, b"break" | b"continue"));
                self.add(left.map_or(Subject::Jumps(self.function), |(left, _)| Subject::Continues(*left)), control);
            }
            _ => {
                statement.expressions().into_iter().for_each(|expression| _ = self.value(expression, control));
                statement.children().into_iter().for_each(|child| self.statement(child, control));
            }
        }
    }

    /// A loop or a `switch`.
    fn repeat(
        &mut self,
        whole: &'a Stmt,
        condition: Option<&'a Expr>,
        step: Option<&'a Expr>,
        body: &'a Stmt,
        outside: Dependence,
    ) {
        let subject = Subject::Continues(whole.tokens.start);
        self.enclosing.push((whole.tokens.start, matches!(whole.kind, StmtKind::Loop { .. })));
        let condition = condition.map_or(0, |condition| self.value(condition, outside | self.get(subject)));
        self.add(subject, condition);
        let control = outside | self.get(subject);
        self.statement(body, control);
        step.into_iter().for_each(|step| _ = self.value(step, control));
        self.enclosing.pop();
    }

    fn value(&mut self, expression: &'a Expr, mut control: Dependence) -> Dependence {
        let is_lazy = match &expression.kind {
            ExprKind::Ternary(_) => true,
            ExprKind::Chain(_, links) => links.iter().any(|link| link.operator == Operator::Logical),
            _ => false,
        };
        let mut operands = Vec::new();
        for operand in expression.operands() {
            let own = self.value(operand, control);
            control |= if is_lazy { own } else { 0 };
            operands.push(own);
        }
        let all = operands.iter().fold(0, |all, operand| all | operand);
        match &expression.kind {
            // An array gives its address, whatever it holds.
            _ if matches!(self.program.types.get(expression.of), Type::Array(..)) => all,
            ExprKind::Variable(_) | ExprKind::Dereference(_) | ExprKind::Index(..) | ExprKind::Member(..) => {
                all | self.load(Target::Place(expression))
            }
            ExprKind::Assign(place, _) | ExprKind::CompoundAssign(place, _) | ExprKind::Increment(place) => {
                self.store(Target::Place(place), all | control, matches!(place.kind, ExprKind::Variable(_)));
                all
            }
            ExprKind::Block(block) => {
                self.statement(block, control);
                ON_ID | ON_OTHERS
            }
            ExprKind::Call(name, arguments) => match self.program.tree.callees(expression) {
                Some(callees) => self.call(*name, callees, &operands, control),
                None => self.built_in(expression, arguments, all, control),
            },
            _ => all,
        }
    }

    fn load(&self, target: Target) -> Dependence {
        let shared = |origin| self.written.contains(&origin) || self.written.contains(&Origin::Unknown);
        let each = self.origins.of_target(target).into_iter().map(|origin| match origin {
            Origin::Variable(id) => {
                let variable = self.program.variable(VariableId(id));
                match (variable.of.space, variable.scope) {
                    (AddressSpace::Constant, _) => 0,
                    (AddressSpace::Private, VariableScope::Parameter | VariableScope::Block) => {
                        self.get(Subject::Variable(id)) | self.get(Subject::AnyVariable)
                    }
                    _ => ON_OTHERS,
                }
            }
            Origin::Argument(_) if !shared(origin) && target.space(self.program) != AddressSpace::Local => 0,
            Origin::Argument(_) => ON_OTHERS,
            Origin::Unknown => ON_ID | ON_OTHERS,
        });
        each.fold(0, |all, one| all | one)
    }

    /// A store through a pointer may reach a caller's variable, and so depends on whether the function is called.
    fn store(&mut self, target: Target, value: Dependence, is_own: bool) {
        let value = value | if is_own { 0 } else { self.get(Subject::Called(self.function)) };
        for origin in self.origins.of_target(target) {
            match origin {
                Origin::Variable(id) => self.add(Subject::Variable(id), value),
                Origin::Unknown if target.space(self.program) == AddressSpace::Private => {
                    self.add(Subject::AnyVariable, value)
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, name: Symbol, callees: &[FunctionDef], given: &[Dependence], control: Dependence) -> Dependence {
        for (id, value) in callees.iter().flat_map(|callee| callee.variables.iter().zip(given)) {
            self.add(Subject::Variable(id.0), *value);
        }
        self.add(Subject::Called(Some(name)), control | self.get(Subject::Called(self.function)));
        if self.get(Subject::HasBarrier(Some(name))) != 0 {
            self.note_barrier();
        }
        self.get(Subject::Result(Some(name)))
    }

    fn note_barrier(&mut self) {
        self.add(Subject::HasBarrier(self.function), 1);
        self.loops_with_barriers.extend(self.enclosing.iter().map(|(outer, _)| *outer));
    }

    fn built_in(&mut self, call: &Expr, arguments: &[Expr], given: Dependence, control: Dependence) -> Dependence {
        let name = function_name(self.program, call);
        if name.starts_with("get_") && !name.contains("pipe") {
            return if is_among(IDS, name) { given | ON_ID } else { given };
        }
        if is_barrier(name) {
            self.add(Subject::Barrier(call.tokens.start), control | self.get(Subject::Called(self.function)));
        }
        let is_collective = name.contains("group_");
        if name == "barrier" || is_collective {
            self.note_barrier();
        }
        let is_shared = is_collective || name.starts_with("atom") || name.contains("pipe");
        let types = &self.program.types;
        let pointers =
            arguments.iter().filter(|it| types.is_address(it.of) || matches!(types.get(it.of), Type::Image(_)));
        let loaded = pointers.clone().fold(0, |all, pointer| all | self.load(Target::Pointee(pointer)));
        let result = given | loaded | if is_shared { ON_ID | ON_OTHERS } else { 0 };
        if !name.starts_with("vload") {
            pointers.for_each(|pointer| self.store(Target::Pointee(pointer), result | control, false));
        }
        result
    }
}
