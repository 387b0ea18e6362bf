//! The statements and expressions of a function.
//!
//! Each node keeps the range of its tokens, so a rewriter can edit one node and leave all other text as it is. Chains
//! of operators, of `else if` and of labels are lists, so the depth of a tree is within the limit on nesting.

use super::declarator::Declarator;
use super::types::{AddressSpace, Qualified, TypeId};
use crate::tokens::Symbol;
use std::ops::Range;

/// An entry of [`Unit::variables`](super::Unit::variables).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VariableId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Program,
    Parameter,
    Block,
}

#[derive(Debug)]
pub(crate) struct Variable {
    pub of: Qualified,
    pub scope: Scope,
    /// The index of the token that names it.
    pub position: usize,
    /// The tokens of its initial value.
    pub initial: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Shift,
    /// `%`, `&`, `|` and `^`.
    Integer,
    Compare,
    /// `&&` and `||`.
    Logical,
    Comma,
}

/// An operator with its right operand.
#[derive(Debug)]
pub(crate) struct Link {
    pub operator: Operator,
    /// The index of the operator's token.
    pub at: usize,
    pub right: Expr,
    /// The type of the operation's result.
    pub of: TypeId,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub tokens: Range<usize>,
    pub of: TypeId,
    /// Where it lies, if it names memory.
    pub space: AddressSpace,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    /// A literal, an enumerator, a `sizeof`, or a name that the compiler defines.
    Constant,
    Variable(VariableId),
    /// Round brackets, `+x`, `-x`, `~x` or `!x`; also `sizeof x`, if `x` calls a function of the source.
    Unary(Box<Expr>),
    Address(Box<Expr>),
    Dereference(Box<Expr>),
    /// `++` or `--`, before or after.
    Step(Box<Expr>),
    /// Binary operators, applied from left to right.
    Chain(Box<Expr>, Vec<Link>),
    Assign(Box<Expr>, Box<Expr>),
    /// `+=` and its like.
    Update(Box<Expr>, Box<Link>),
    /// `?:`.
    Choice(Box<[Expr; 3]>),
    Cast(Box<Expr>),
    /// A vector literal, or values in braces.
    List(Vec<Expr>),
    Index(Box<Expr>, Box<Expr>),
    /// A field or some lanes. `p->x` is a member of a dereference.
    Member(Box<Expr>, Symbol),
    /// Its first token is the function's name.
    Call(Symbol, Vec<Expr>),
    /// GNU's `({ … })`, which has the value of its last statement.
    Block(Box<Stmt>),
}

#[derive(Debug)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    pub tokens: Range<usize>,
}

#[derive(Debug)]
pub(crate) enum StmtKind {
    Block(Vec<Stmt>),
    /// Variables with their initial values. A typedef or an empty statement has none.
    Declaration(Vec<(VariableId, Option<Expr>)>),
    /// A function that is declared inside another.
    Prototype(Declarator),
    Expression(Expr),
    /// Each condition with what it governs, then what follows the last `else`.
    If(Vec<(Expr, Stmt)>, Option<Box<Stmt>>),
    Switch(Expr, Box<Stmt>),
    /// `for`, `while` or `do`.
    Loop {
        start: Option<Box<Stmt>>,
        condition: Option<Expr>,
        step: Option<Expr>,
        body: Box<Stmt>,
    },
    Return(Option<Expr>),
    /// `break`, `continue` or `goto`.
    Jump,
    /// Assembly, a block literal, C++, or text that no compiler accepts.
    Unreadable,
}

impl Expr {
    /// The expressions directly inside it.
    pub fn operands(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Constant | ExprKind::Variable(_) | ExprKind::Block(_) => Vec::new(),
            ExprKind::Unary(inner)
            | ExprKind::Address(inner)
            | ExprKind::Dereference(inner)
            | ExprKind::Step(inner)
            | ExprKind::Cast(inner)
            | ExprKind::Member(inner, _) => vec![inner],
            ExprKind::Chain(first, links) => [&**first].into_iter().chain(links.iter().map(|it| &it.right)).collect(),
            ExprKind::Assign(left, right) | ExprKind::Index(left, right) => vec![left, right],
            ExprKind::Update(left, link) => vec![left, &link.right],
            ExprKind::Choice(parts) => parts.iter().collect(),
            ExprKind::List(items) | ExprKind::Call(_, items) => items.iter().collect(),
        }
    }
}

impl Stmt {
    /// The expressions directly inside it.
    pub fn expressions(&self) -> Vec<&Expr> {
        match &self.kind {
            StmtKind::Declaration(all) => all.iter().filter_map(|(_, value)| value.as_ref()).collect(),
            StmtKind::Expression(value) | StmtKind::Switch(value, _) | StmtKind::Return(Some(value)) => vec![value],
            StmtKind::If(branches, _) => branches.iter().map(|(condition, _)| condition).collect(),
            StmtKind::Loop { condition, step, .. } => condition.iter().chain(step).collect(),
            _ => Vec::new(),
        }
    }

    /// The statements directly inside it, without the head of a `for`.
    pub fn children(&self) -> Vec<&Stmt> {
        match &self.kind {
            StmtKind::Block(all) => all.iter().collect(),
            StmtKind::If(branches, otherwise) => branches.iter().map(|it| &it.1).chain(otherwise.as_deref()).collect(),
            StmtKind::Switch(_, body) | StmtKind::Loop { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }
}
