//! Says which expressions can be logged, and makes the calls that log them.

use super::{Probe, ProbeRole, ProbedStatement, Prober};
use crate::interned_tokens::is_among;
use crate::layout::{Scalar, TypeShape};
use crate::noise::is_approximate;
use crate::program::ParsedProgram;
use crate::syntax::{AddressSpace, Expr, ExprKind, Type, TypeId, VariableId};
use std::ops::Range;

/// The most numbers and vectors that are logged of one struct or array.
const MAX_MEMBERS: usize = 16;

/// The starts of the names of built-in functions that have an effect.
const EFFECTS: [&str; 12] = [
    "vstore",
    "write_",
    "printf",
    "barrier",
    "mem_fence",
    "read_mem_fence",
    "async_",
    "wait_group",
    "prefetch",
    "enqueue_",
    "read_pipe",
    "reserve_",
];

/// The type of a value in the log.
#[derive(Clone, Copy)]
pub(super) struct ValueType {
    pub scalar: Scalar,
    pub lanes: u8,
    pub is_pointer: bool,
}

pub(super) const INT: ValueType = ValueType { scalar: Scalar::Int, lanes: 1, is_pointer: false };
pub(super) const POINTER: ValueType = ValueType { scalar: Scalar::ULong, lanes: 1, is_pointer: true };

/// The name of the built-in function that a token calls.
fn built_in_at(program: &ParsedProgram, token: usize) -> Option<&str> {
    let is_own = program.tree.functions.contains_key(&program.tokens[token].symbol);
    let is_built_in = program.text(token + 1) == b"(" && (!is_own || program.tree.is_built_in_call(token));
    str::from_utf8(program.text(token)).ok().filter(|_| is_built_in)
}

pub(super) fn is_sub_group_function(program: &ParsedProgram, token: usize) -> bool {
    built_in_at(program, token).is_some_and(|name| name.contains("sub_group"))
}

/// Whether a built-in function's result depends on other work-items, or on how the device groups them.
fn depends_on_others(name: &str) -> bool {
    name.starts_with("atom") || ["sub_group", "work_group_", "_pipe"].iter().any(|part| name.contains(part))
}

/// The expression inside any round brackets.
pub(super) fn unbracketed<'e>(program: &ParsedProgram, expression: &'e Expr) -> &'e Expr {
    match &expression.kind {
        ExprKind::Unary(inner) if program.text(expression.tokens.start) == b"(" => unbracketed(program, inner),
        _ => expression,
    }
}

/// Calls `visit` for an expression and all that is inside it.
pub(super) fn walk<'e>(expression: &'e Expr, visit: &mut impl FnMut(&'e Expr)) {
    visit(expression);
    expression.operands().into_iter().for_each(|operand| walk(operand, visit));
}

impl<'a> Prober<'a> {
    /// Pointers to local and private memory are left out: they cannot be told from an argument and an offset.
    pub(super) fn value_type(&self, of: TypeId) -> Option<ValueType> {
        match self.program.types.get(of) {
            Type::Number(scalar, lanes) => Some(ValueType { scalar, lanes, is_pointer: false }),
            Type::Pointer(to) if matches!(to.space, AddressSpace::Global | AddressSpace::Constant) => Some(POINTER),
            _ => None,
        }
    }

    /// What can be logged of a value: itself, or some members, each with the text that selects it.
    pub(super) fn members(&self, of: TypeId) -> Vec<(String, ValueType)> {
        let types = &self.program.types;
        let parts: Vec<_> = match (types.get(of), types.layout(of).map(|layout| layout.shape())) {
            (Type::Array(element, Some(count)), _) => {
                (0..count).take(MAX_MEMBERS).map(|index| (format!("[{index}]"), element)).collect()
            }
            (Type::Record(_), Some(TypeShape::Struct(fields))) => {
                let typed = |name: &String| types.fields.get(&(of, self.program.names.find(name.as_bytes())?));
                fields.iter().filter_map(|it| Some((format!(".{}", it.name), *typed(&it.name)?))).collect()
            }
            _ => return Vec::from_iter(self.value_type(of).map(|it| (String::new(), it))),
        };
        let inside = |(outer, of): (String, _)| {
            self.members(of).into_iter().map(move |(inner, of)| (format!("{outer}{inner}"), of))
        };
        parts.into_iter().flat_map(inside).take(MAX_MEMBERS).collect()
    }

    /// The name of the built-in function that an expression calls.
    pub(super) fn built_in(&self, call: &Expr) -> Option<&'a str> {
        built_in_at(self.program, call.tokens.start).filter(|_| matches!(call.kind, ExprKind::Call(..)))
    }

    /// Whether an expression can be evaluated once more, by one work-item alone, with the same value and no effect.
    pub(super) fn is_pure(&self, expression: &Expr) -> bool {
        !expression.has_effect(&|call, _| {
            let Some(name) = self.built_in(call) else { return true };
            // Built-ins such as `sincos` write through a pointer.
            let has_pointer = call.operands().iter().any(|it| self.program.types.is_address(it.of));
            (has_pointer && !name.starts_with("vload"))
                || (depends_on_others(name) && !name.starts_with("get_"))
                || EFFECTS.iter().any(|start| name.starts_with(start))
        })
    }

    pub(super) fn mentions(&self, expression: &Expr, is_wanted: impl Fn(VariableId) -> bool) -> bool {
        let mut found = false;
        walk(expression, &mut |it| found |= matches!(it.kind, ExprKind::Variable(id) if is_wanted(id)));
        found
    }

    /// The variable that a place is, or is a member or an element of. A place behind a pointer has none.
    pub(super) fn variable_of(&self, place: &Expr) -> Option<VariableId> {
        match &unbracketed(self.program, place).kind {
            ExprKind::Variable(id) => Some(*id),
            ExprKind::Index(whole, _) if matches!(self.program.types.get(whole.of), Type::Pointer(_)) => None,
            ExprKind::Member(whole, _) | ExprKind::Index(whole, _) => self.variable_of(whole),
            _ => None,
        }
    }

    /// Whether a place is a variable or a member of one, which can be read at any time.
    pub(super) fn is_plain(&self, place: &Expr) -> bool {
        match &unbracketed(self.program, place).kind {
            ExprKind::Member(whole, _) => self.is_plain(whole),
            kind => matches!(kind, ExprKind::Variable(_)),
        }
    }

    /// Starts the statement that the next probes belong to.
    pub(super) fn begin_statement(&mut self, tokens: &Range<usize>) -> &mut ProbedStatement {
        let program = self.program;
        let location = program.names.location(program.tokens[tokens.start].origin);
        let built_ins = || tokens.clone().filter_map(|at| built_in_at(program, at));
        self.statements.push(ProbedStatement {
            file: String::from_utf8_lossy(location.file).into(),
            line: location.line,
            text: self.text.shown(tokens),
            is_approximate: built_ins().any(is_approximate),
            uses_sub_groups: built_ins().any(|name| name.contains("sub_group")),
            depends_on_others: built_ins().any(depends_on_others),
            has_all_operands: true,
            ..ProbedStatement::default()
        });
        self.current()
    }

    pub(super) fn current(&mut self) -> &mut ProbedStatement {
        self.statements.last_mut().expect("the kernel's start is the first statement")
    }

    /// Adds a probe to the current statement. If the plan has it, this gives its call up to the value.
    pub(super) fn probe(&mut self, role: ProbeRole, of: ValueType, text: &str) -> Option<String> {
        let (statement, line) = (self.statements.len() - 1, self.current().line);
        let ValueType { scalar, lanes, is_pointer } = of;
        self.probes.push(Probe {
            role,
            statement,
            text: text.into(),
            line,
            scalar,
            lanes,
            is_pointer,
            is_approximate: false,
            variable: None,
        });
        let is_planned = match role {
            _ if role.is_detail() => self.plan.detailed.contains(&statement),
            _ if role.is_result() => !self.plan.left_out.contains(&statement),
            _ => true,
        };
        is_planned.then(|| self.functions.call(self.probes.len() - 1, scalar, lanes))
    }

    pub(super) fn last_probe(&mut self) -> &mut Probe {
        self.probes.last_mut().expect("a probe has just been added")
    }

    /// Adds a probe, and gives the expression that logs `code` for it.
    pub(super) fn log(&mut self, role: ProbeRole, of: ValueType, text: &str, code: &str) -> Option<String> {
        let cast = if of.is_pointer { "(ulong)" } else { "" };
        self.probe(role, of, text).map(|call| format!("{call}{cast}({code}))"))
    }

    /// Logs an expression's value where it stands, if it is a number and no macro is in the way. Says whether it is.
    pub(super) fn log_in_place(&mut self, value: &Expr, of: TypeId, text: &str, variable: Option<usize>) -> bool {
        let Some(of) = self.value_type(of).filter(|of| !of.is_pointer && self.text.can_wrap(&value.tokens)) else {
            return false;
        };
        if let Some(call) = self.probe(ProbeRole::Result, of, text) {
            self.text.wrap(&value.tokens, call + "(", "))");
        }
        self.last_probe().variable = variable;
        true
    }

    /// Whether an expression is a call of a barrier for the whole work-group.
    pub(super) fn is_barrier(&self, call: &Expr) -> bool {
        self.built_in(call).is_some_and(|name| is_among("barrier work_group_barrier", name))
    }
}
