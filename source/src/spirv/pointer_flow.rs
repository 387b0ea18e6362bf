//! Follows a SPIR-V kernel's pointers to the loads and stores that use them.
//!
//! A parameter's own type often says nothing: LLVM's pointers have none, so it may be a pointer to bytes or untyped.

use super::instructions::{Id, Instruction, instructions};
use super::types::Types;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

/// The most types that are told apart among the accesses through one parameter.
const MAX_TYPES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Access {
    pub is_store: bool,
    /// `None` if it is not known.
    pub of: Option<Id>,
}

#[derive(Debug, Default)]
pub(super) struct PointerFlow {
    /// The values that are made from each value, and so point into the same object.
    derived: FxHashMap<Id, Vec<Id>>,
    accesses: FxHashMap<Id, Vec<Access>>,
    /// For each value, the first parameter that a call gives it to.
    passed: FxHashMap<Id, Id>,
}

impl PointerFlow {
    /// `parameters` has those of each function.
    pub fn new(module: &[u32], parameters: &FxHashMap<Id, Vec<Id>>, types: &Types) -> Self {
        let mut flow = Self::default();
        for Instruction { op, operands } in instructions(module) {
            let Some(op) = op else { continue };
            match (op, operands) {
                (Op::Load | Op::AtomicLoad, &[of, _, pointer, ..]) => flow.access(pointer, false, Some(of)),
                (Op::Store, &[pointer, value, ..]) | (Op::AtomicStore, &[pointer, _, _, value]) => {
                    flow.access(pointer, true, types.type_of(value));
                    // A pointer that is stored is not followed, so anything may be written through it.
                    flow.access(value, true, None);
                }
                (_, &[of, _, pointer, ..]) if is_atomic_update(op) => flow.access(pointer, true, Some(of)),
                (Op::CopyMemory | Op::CopyMemorySized, &[target, ..]) => flow.access(target, true, None),
                (Op::ExtInst, [_, _, _, _, arguments @ ..]) | (Op::GroupAsyncCopy, [_, _, _, arguments @ ..]) => {
                    arguments.iter().for_each(|argument| flow.access(*argument, true, None));
                }
                (Op::FunctionCall, [_, _, function, arguments @ ..]) => {
                    for (argument, parameter) in arguments.iter().zip(parameters.get(function).into_iter().flatten()) {
                        flow.derive(*argument, *parameter);
                        flow.passed.entry(*argument).or_insert(*parameter);
                    }
                }
                (_, [_, result, rest @ ..]) => bases(op, rest).for_each(|base| flow.derive(base, *result)),
                _ => {}
            }
        }
        flow
    }

    fn access(&mut self, pointer: Id, is_store: bool, of: Option<Id>) {
        self.accesses.entry(pointer).or_default().push(Access { is_store, of });
    }

    fn derive(&mut self, from: Id, to: Id) {
        self.derived.entry(from).or_default().push(to);
    }

    pub fn passed_on_as(&self, value: Id) -> Option<Id> {
        self.passed.get(&value).copied()
    }

    /// The distinct accesses through a pointer, or through any that is made from it.
    pub fn accesses(&self, pointer: Id) -> Vec<Access> {
        let (mut open, mut seen, mut found) = (vec![pointer], FxHashSet::from_iter([pointer]), Vec::new());
        while let Some(pointer) = open.pop() {
            for access in self.accesses.get(&pointer).into_iter().flatten() {
                let access = Access { of: access.of.filter(|_| found.len() < MAX_TYPES), ..*access };
                if !found.contains(&access) {
                    found.push(access);
                }
            }
            open.extend(self.derived.get(&pointer).into_iter().flatten().filter(|next| seen.insert(**next)));
        }
        found
    }
}

fn is_atomic_update(op: Op) -> bool {
    (Op::AtomicExchange as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

/// Of the operands after an instruction's result, those whose object the result points into.
fn bases(op: Op, operands: &[Id]) -> impl Iterator<Item = Id> {
    let (skipped, count, step) = match op {
        Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain | Op::InBoundsPtrAccessChain => (0, 1, 1),
        Op::Bitcast | Op::CopyObject | Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::GenericCastToPtrExplicit => {
            (0, 1, 1)
        }
        Op::UntypedAccessChainKHR
        | Op::UntypedInBoundsAccessChainKHR
        | Op::UntypedPtrAccessChainKHR
        | Op::UntypedInBoundsPtrAccessChainKHR => (1, 1, 1),
        Op::Select => (1, 2, 1),
        Op::Phi => (0, usize::MAX, 2),
        _ => (0, 0, 1),
    };
    operands.iter().copied().skip(skipped).step_by(step).take(count)
}
