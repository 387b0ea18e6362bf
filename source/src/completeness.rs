//! Tells whether a program that lost some of its text also lost something that the rest needs.

use crate::interned_tokens::Symbol;
use crate::lexer::TokenKind;
use crate::program::ParsedProgram;
use crate::syntax::{Expr, ExprKind, Stmt, StmtKind, Type};
use rustc_hash::FxHashSet;

impl ParsedProgram {
    /// Whether every name that `earlier` declares and this program uses is still declared, and every function that
    /// ended by returning a value still does. A compiler rejects the first mistake, and accepts the second.
    pub fn is_as_complete_as(&self, earlier: &Self) -> bool {
        self.undeclared_names().is_subset(&earlier.undeclared_names())
            && self.functions_without_return().is_subset(&earlier.functions_without_return())
    }

    /// The names that are declared nowhere, or not where an expression uses them. Keywords and built-ins are among them.
    fn undeclared_names(&self) -> FxHashSet<&[u8]> {
        let variables = self.tree.variables.iter().filter_map(|it| Some(self.tokens.get(it.position)?.symbol));
        let declared: FxHashSet<Symbol> =
            self.tree.items.iter().flat_map(|item| item.names.iter().copied()).chain(variables).collect();
        // A field or a lane may have the name of a variable that is gone.
        let fields: FxHashSet<_> =
            self.tree.items.iter().flat_map(|item| item.fields.iter().cloned().flatten()).collect();
        let is_member = |at: usize| fields.contains(&at) || matches!(self.text(at.wrapping_sub(1)), b"." | b"->");
        let is_undeclared = |at: &usize| !declared.contains(&self.tokens[*at].symbol) && !is_member(*at);
        let mut places = Vec::from_iter((0..self.tokens.len()).filter(is_undeclared));
        self.tree.functions.values().flatten().for_each(|function| constants_in(&function.body, &mut places));
        let words = places.into_iter().filter_map(|at| self.tokens.get(at));
        words.filter(|word| word.kind == TokenKind::Identifier).map(|word| self.names.text(word.symbol)).collect()
    }

    fn functions_without_return(&self) -> FxHashSet<&[u8]> {
        let functions = self.tree.functions.values().flatten();
        let with_value = functions.filter(|it| !matches!(self.types.get(it.declarator.of.id), Type::Void));
        with_value.filter(|it| !returns(&it.body)).filter_map(|it| Some(self.names.text(it.declarator.name?))).collect()
    }
}

/// Whether each path through a statement plainly returns.
fn returns(statement: &Stmt) -> bool {
    match &statement.kind {
        StmtKind::Return(_) => true,
        StmtKind::Block(all) => all.iter().any(returns),
        StmtKind::If(_, Some(_)) => statement.children().into_iter().all(returns),
        _ => false,
    }
}

/// Adds the first token of each operand that is no variable.
fn constants_in(statement: &Stmt, places: &mut Vec<usize>) {
    let mut open: Vec<&Expr> = statement.expressions();
    while let Some(expression) = open.pop() {
        places.extend(matches!(expression.kind, ExprKind::Constant).then_some(expression.tokens.start));
        open.extend(expression.operands());
    }
    statement.children().into_iter().for_each(|child| constants_in(child, places));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_what_a_removal_breaks() {
        let whole = "#define N 2\ntypedef int T; T f(int x) { int y = 1; x++; return x + y; } \
                     kernel void k(global int *o) { int y = 3; o[0] = f(N) + y; o[1] = 0; \
                     int2 v = 1; int lo = 2; o[2] = v.lo; }";
        let parse = |text: &str| ParsedProgram::parse(text.as_bytes(), &Default::default()).unwrap();
        let stays_complete = |part| parse(&whole.replace(part, "")).is_as_complete_as(&parse(whole));
        assert_eq!(["x++;", "o[1] = 0;", "int lo = 2;", "o[0] = f(N) + y;"].map(stays_complete), [true; 4]);
        assert_eq!(["#define N 2", "typedef int T;", "int y = 3;", "return x + y;"].map(stays_complete), [false; 4]);
    }
}
