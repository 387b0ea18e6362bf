//! Finds pairs of accesses that may leave a kernel's results undefined, and that no checked copy can judge.

use super::accesses::{Access, AccessKind, Accesses, Target, bracketed};
use super::hooks::{Hooks, SitePlace};
use super::origins::{Origin, Origins};
use crate::layout::Scalar;
use crate::program::ParsedProgram;
use crate::rewrite::RewriteError;
use crate::syntax::{AddressSpace, Expr, ExprKind, Type};
use std::collections::{BTreeMap, BTreeSet};

/// A write and another access to the same argument or variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessPair {
    /// The write.
    pub write: SitePlace,
    /// The other.
    pub other: SitePlace,
}

/// What the source shows of a kernel, whether or not a launch executes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazards {
    /// Accesses through two types that a compiler may assume never to share memory.
    pub punned: Vec<AccessPair>,
    /// A read of global memory at another index than any at which it is written, so maybe of another work-item's value.
    pub shared: Option<AccessPair>,
}

/// The type by which compilers tell an access from others: signs aside, that of a scalar wider than a `char`. Vectors
/// may share memory with anything, and members may be those of a union.
fn aliasing_type(program: &ParsedProgram, place: &Expr) -> Option<(bool, usize)> {
    match (&place.kind, program.types.get(place.of)) {
        (ExprKind::Member(..), _) | (_, Type::Number(Scalar::Char | Scalar::UChar, _)) => None,
        (ExprKind::Index(whole, _), _) if !is_pointer_or_variable(program, whole) => None,
        (ExprKind::Unary(_), _) => aliasing_type(program, bracketed(program, place)?),
        (_, Type::Number(scalar, 1)) => Some((scalar.is_float(), scalar.size())),
        _ => None,
    }
}

fn is_pointer_or_variable(program: &ParsedProgram, whole: &Expr) -> bool {
    match program.types.get(whole.of) {
        Type::Array(..) => matches!(whole.kind, ExprKind::Variable(_)),
        other => matches!(other, Type::Pointer(_)),
    }
}

type PlaceAccess<'a> = (AccessKind, &'a Expr);

fn pair(hooks: &Hooks, write: &Expr, other: &Expr) -> AccessPair {
    AccessPair { write: hooks.place(write.tokens.start), other: hooks.place(other.tokens.start) }
}

/// Each access to one object that has a write of another type.
fn punned(hooks: &Hooks, accesses: &[PlaceAccess]) -> Vec<AccessPair> {
    let typed = accesses.iter().filter_map(|&(kind, place)| Some((kind, aliasing_type(hooks.program, place)?, place)));
    let writes = BTreeMap::from_iter(typed.clone().filter(|it| it.0.writes()).map(|(_, of, place)| (of, place)));
    let with_write = |(_, of, place)| Some(pair(hooks, writes.iter().find(|(other, _)| **other != of)?.1, place));
    typed.filter_map(with_write).collect()
}

fn shared(hooks: &Hooks, accesses: &[PlaceAccess]) -> Option<AccessPair> {
    let global = accesses.iter().filter(|(_, place)| place.space == AddressSpace::Global);
    let (writes, reads): (Vec<&PlaceAccess>, Vec<_>) = global.partition(|(kind, _)| kind.writes());
    let written = BTreeSet::from_iter(writes.iter().map(|(_, place)| hooks.text(place.tokens.clone())));
    let read = reads.iter().find(|(_, place)| !written.contains(&hooks.text(place.tokens.clone())))?;
    Some(pair(hooks, writes.first()?.1, read.1))
}

impl ParsedProgram {
    /// The hazards of `kernel`. `first_of_same_memory` gives, for a parameter, the first that has the same memory.
    pub fn hazards(
        &self,
        kernel: &[u8],
        first_of_same_memory: impl Fn(usize) -> usize,
    ) -> Result<Hazards, RewriteError> {
        let hooks = Hooks::new(self, kernel)?;
        let origins = Origins::find(self, hooks.kernel, &hooks.rewriter.functions);
        let mut by_object = BTreeMap::<_, Vec<PlaceAccess>>::new();
        for Access { kind, target, .. } in Accesses::find(self, &hooks.rewriter.functions).all {
            let Target::Place(place) = target else { continue };
            for origin in origins.of_target(target) {
                let object = match origin {
                    Origin::Argument(index) => Origin::Argument(first_of_same_memory(index)),
                    Origin::Variable(_) => origin,
                    Origin::Unknown => continue,
                };
                by_object.entry(object).or_default().push((kind, place));
            }
        }
        Ok(Hazards {
            punned: by_object.values().flat_map(|accesses| punned(&hooks, accesses)).collect(),
            shared: by_object.values().find_map(|accesses| shared(&hooks, accesses)),
        })
    }
}
