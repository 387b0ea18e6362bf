//! A program as one device's compiler would see it.

use crate::interned_tokens::{Location, Pragma, SymbolTable, Token};
use crate::layout::TypeLayout;
use crate::syntax::VariableScope;
use crate::syntax::{AddressSpace, Declarator, FunctionDef, SyntaxTree, Type, TypeTable, Variable, VariableId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

/// A preprocessed program with its syntax tree.
#[derive(Debug)]
pub struct ParsedProgram {
    pub(crate) names: SymbolTable,
    pub(crate) tokens: Vec<Token>,
    pub(crate) types: TypeTable,
    pub(crate) tree: SyntaxTree,
    pub(crate) pragmas: Vec<Pragma>,
    /// The macros that were taken to be undefined, though the device's compiler may define them.
    pub(crate) assumed_undefined: BTreeSet<Vec<u8>>,
    /// The line of an `#error` that no conditional skips.
    pub(crate) error_directive: Option<u32>,
    pub(crate) branches: BTreeMap<usize, bool>,
}

/// How a kernel is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Its `reqd_work_group_size`.
    pub required_group_size: Option<[u64; 3]>,
}

/// A parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Empty if it has none.
    pub name: Vec<u8>,
    /// What the app must pass.
    pub kind: ParameterKind,
    /// Whether it is declared so that the kernel cannot write through it. A cast can still take `const` away.
    pub read_only: bool,
    /// The type of the value, or of what it points to. `None` for `void` and for a type that was not understood.
    pub layout: Option<Arc<TypeLayout>>,
}

/// What an app must pass for a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// Plain bytes.
    Value,
    /// A buffer or shared memory, or a size if the space is local.
    Pointer(AddressSpace),
    /// An image.
    Image,
    /// A sampler.
    Sampler,
    /// A pipe.
    Pipe,
    /// A device queue.
    Queue,
    /// The source does not define its type.
    Unknown,
}

impl ParsedProgram {
    /// The tokens after macro expansion, each with its place.
    pub fn tokens(&self) -> impl Iterator<Item = (&[u8], Location<'_>)> {
        self.tokens.iter().map(|token| (self.names.text(token.symbol), self.names.location(token.origin)))
    }

    /// Whether it declares a variable that keeps its value between launches, whichever kernels use it.
    pub fn has_program_variables(&self) -> bool {
        self.tree.variables.iter().any(|Variable { of, scope, .. }| match scope {
            VariableScope::Program => !of.is_constant() && self.types.get(of.id) != Type::Sampler,
            VariableScope::Block => of.space == AddressSpace::Global && !of.constant,
            VariableScope::Parameter => false,
        })
    }

    /// The names of the kernels, in the order of their definitions.
    pub fn kernels(&self) -> Vec<&[u8]> {
        let all = self.tree.functions.values().flatten().map(|function| &function.declarator);
        let mut kernels: Vec<_> = all.filter(|declarator| declarator.attributes.kernel).collect();
        kernels.sort_by_key(|declarator| declarator.position);
        kernels.iter().filter_map(|declarator| Some(self.names.text(declarator.name?))).collect()
    }

    /// Where `kernel` is defined.
    pub fn location(&self, kernel: &[u8]) -> Option<Location<'_>> {
        Some(self.names.location(self.tokens.get(self.function(kernel)?.declarator.position)?.origin))
    }

    /// How `kernel` is declared, if the program defines it.
    pub fn signature(&self, kernel: &[u8]) -> Option<Signature> {
        let function = self.function(kernel)?;
        let parameters = function.parameters().iter().map(|declarator| self.parameter(declarator)).collect();
        let required_group_size = self.tree.group_sizes.get(&function.declarator.name?).copied().flatten();
        Some(Signature { parameters, required_group_size })
    }

    /// The text of the token at this index.
    pub(crate) fn text(&self, at: usize) -> &[u8] {
        self.tokens.get(at).map_or(b"", |token| self.names.text(token.symbol))
    }

    /// The line of the token at this index.
    pub(crate) fn line(&self, at: usize) -> u32 {
        self.tokens.get(at).map_or(0, |token| token.origin.line)
    }

    pub(crate) fn variable(&self, id: VariableId) -> &Variable {
        &self.tree.variables[id.0]
    }

    /// Whether any of these tokens is `word`.
    pub(crate) fn mentions(&self, mut tokens: Range<usize>, word: &str) -> bool {
        tokens.any(|at| self.text(at) == word.as_bytes())
    }

    pub(crate) fn function(&self, name: &[u8]) -> Option<&FunctionDef> {
        let definitions = self.tree.functions.get(&self.names.find(name)?)?;
        definitions.iter().find(|function| function.declarator.attributes.kernel).or(definitions.first())
    }

    fn parameter(&self, declarator: &Declarator) -> Parameter {
        let of = declarator.of;
        let (kind, read_only, element) = match self.types.get(of.id) {
            Type::Pointer(to) => (ParameterKind::Pointer(to.space), to.is_constant(), to),
            Type::Image(_) => (ParameterKind::Image, !of.writable, of),
            Type::Pipe => (ParameterKind::Pipe, !of.writable, of),
            Type::Sampler => (ParameterKind::Sampler, true, of),
            Type::Queue => (ParameterKind::Queue, true, of),
            Type::Unknown => (ParameterKind::Unknown, false, of),
            Type::Void | Type::Number(..) | Type::Array(..) | Type::Record(_) => (ParameterKind::Value, true, of),
        };
        let name = declarator.name.map(|name| self.names.text(name).to_vec()).unwrap_or_default();
        Parameter { name, kind, read_only, layout: self.types.layout(element.id).cloned() }
    }
}
