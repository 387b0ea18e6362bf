//! The syntax tree: a program's declarations, statements and expressions.
//!
//! Each node keeps the range of its tokens, so a rewriter can edit one node and leave all other text as it is. Chains
//! of operators, of `else if` and of labels are lists, so the depth of a tree is within the limit on nesting.

use super::types::{AddressSpace, Qualified, TypeId};
use crate::interned_tokens::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attributes {
    pub typedef: bool,
    pub kernel: bool,
    pub packed: bool,
    /// The operand of `aligned`, which may itself be unknown.
    pub aligned: Option<Option<u64>>,
    /// The operands of `reqd_work_group_size`, likewise.
    pub group_size: Option<Option<[u64; 3]>>,
    /// An attribute that makes another type of this one, such as `ext_vector_type`.
    pub retypes: bool,
}

/// One declared name, with what its stars, brackets and parameters make of its type.
#[derive(Clone, Debug)]
pub(crate) struct Declarator {
    pub name: Option<Symbol>,
    /// The index of the token where its name is or would be.
    pub position: usize,
    /// Its type, or what it returns if it is a function.
    pub of: Qualified,
    pub attributes: Attributes,
    /// Present if it is a function.
    pub parameters: Option<Vec<Declarator>>,
    /// The tokens of those, with their brackets.
    pub brackets: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct FunctionDef {
    pub declarator: Declarator,
    /// A variable for each parameter.
    pub variables: Vec<VariableId>,
    pub body: Stmt,
}

impl FunctionDef {
    pub fn parameters(&self) -> &[Declarator] {
        self.declarator.parameters.as_deref().unwrap_or_default()
    }
}

/// One declaration or definition at the top level.
#[derive(Debug, Default)]
pub(crate) struct TopLevelItem {
    pub tokens: Range<usize>,
    /// The functions, variables, types and enumerators that it declares.
    pub names: Vec<Symbol>,
    /// The functions that it declares without a body.
    pub prototypes: Vec<Declarator>,
    /// The function that it defines, by its name and its place among the definitions of that name.
    pub function: Option<(Symbol, usize)>,
    /// The tokens of each declaration of fields in it.
    pub fields: Vec<Range<usize>>,
}

#[derive(Debug, Default)]
pub(crate) struct SyntaxTree {
    pub items: Vec<TopLevelItem>,
    /// The definitions of each name: several if it is overloaded, none if it is only declared or was unreadable.
    pub functions: FxHashMap<Symbol, Vec<FunctionDef>>,
    /// The first token of each call that has a built-in's name, and fits no function of the source.
    pub(super) built_in_calls: FxHashSet<usize>,
    /// The variables of every scope.
    pub variables: Vec<Variable>,
    /// The `reqd_work_group_size` of each function that has one in any declaration, if its operands are known.
    pub group_sizes: FxHashMap<Symbol, Option<[u64; 3]>>,
}

impl SyntaxTree {
    /// The definitions that a call may lead to, or `None` if it calls a built-in.
    pub fn callees(&self, call: &Expr) -> Option<&[FunctionDef]> {
        let ExprKind::Call(name, _) = &call.kind else { return None };
        let definitions = self.functions.get(name)?;
        (definitions.is_empty() || !self.built_in_calls.contains(&call.tokens.start)).then_some(definitions)
    }

    /// Whether the call that starts at this token has the name of a function of the source, but fits only a built-in.
    pub fn is_built_in_call(&self, token: usize) -> bool {
        self.built_in_calls.contains(&token)
    }

    pub fn function_of(&self, item: &TopLevelItem) -> Option<&FunctionDef> {
        item.function.and_then(|(name, at)| self.functions.get(&name)?.get(at))
    }
}

/// An index into [`SyntaxTree::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VariableId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VariableScope {
    Program,
    Parameter,
    Block,
}

#[derive(Debug)]
pub(crate) struct Variable {
    pub of: Qualified,
    pub scope: VariableScope,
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
pub(crate) struct BinaryOp {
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
    Increment(Box<Expr>),
    /// Binary operators, applied from left to right.
    Chain(Box<Expr>, Vec<BinaryOp>),
    Assign(Box<Expr>, Box<Expr>),
    /// `+=` and its like.
    CompoundAssign(Box<Expr>, Box<BinaryOp>),
    /// `?:`.
    Ternary(Box<[Expr; 3]>),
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
    /// Whether evaluating it twice may differ from evaluating it once, given which calls have an effect.
    pub fn has_effect(&self, call_has_effect: &impl Fn(&Expr, Symbol) -> bool) -> bool {
        let own = match self.kind {
            ExprKind::Increment(_) | ExprKind::Assign(..) | ExprKind::CompoundAssign(..) | ExprKind::Block(_) => true,
            ExprKind::Call(name, _) => call_has_effect(self, name),
            _ => false,
        };
        own || self.operands().into_iter().any(|operand| operand.has_effect(call_has_effect))
    }

    /// The expressions directly inside it.
    pub fn operands(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Constant | ExprKind::Variable(_) | ExprKind::Block(_) => Vec::new(),
            ExprKind::Unary(inner)
            | ExprKind::Address(inner)
            | ExprKind::Dereference(inner)
            | ExprKind::Increment(inner)
            | ExprKind::Cast(inner)
            | ExprKind::Member(inner, _) => vec![inner],
            ExprKind::Chain(first, links) => [&**first].into_iter().chain(links.iter().map(|it| &it.right)).collect(),
            ExprKind::Assign(left, right) | ExprKind::Index(left, right) => vec![left, right],
            ExprKind::CompoundAssign(left, link) => vec![left, &link.right],
            ExprKind::Ternary(parts) => parts.iter().collect(),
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
