//! Decides which accesses are checked against which objects, and hooks them.

use super::accesses::{Access, AccessKind, Target, bracketed};
use super::hooks::{Addressable, Hooks, SitePlace};
use super::log::{ALIGNMENT_SHIFT, IS_BOUNDED, MAY_RACE, STORES, WRITES};
use super::origins::{Origin, OriginSet, Origins};
use crate::constant::literal;
use crate::layout::{Scalar, TypeLayout};
use crate::program::ParsedProgram;
use crate::rewrite::{Rewrite, SETTINGS};
use crate::syntax::{AddressSpace, Expr, ExprKind, Type, VariableId, VariableScope};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// A record has one byte for the object.
const MAX_CANDIDATES: usize = 256;

/// A place in the source that makes an access.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub place: SitePlace,
    pub kind: AccessKind,
    pub is_pixel: bool,
    /// The objects that it may be meant for.
    pub candidates: Vec<Origin>,
}

#[derive(Default)]
pub(super) struct Sites {
    pub all: Vec<Site>,
    pub checks_alignment: bool,
    /// How many may race.
    pub local: usize,
    /// The objects whose bounds a work-item keeps. Each set of candidates has consecutive slots.
    pub slots: Vec<Origin>,
    first_slots: FxHashMap<Vec<Origin>, usize>,
    /// The size of the largest access, in bytes.
    pub largest: u64,
    /// The types whose stored values are noted.
    pub stored_types: BTreeMap<String, usize>,
}

/// What is known of the kernel's objects.
pub(super) struct Objects<'a> {
    pub program: &'a ParsedProgram,
    pub origins: &'a Origins<'a>,
    /// The address space of each argument that is a named pointer.
    pub arguments: Vec<Option<AddressSpace>>,
    /// The variables that the kernel mentions.
    pub variables: BTreeSet<usize>,
    /// Whether a pointer in memory may lead to global memory that is no argument.
    pub has_stored_pointers: bool,
}

impl Objects<'_> {
    pub fn space(&self, origin: Origin) -> Option<AddressSpace> {
        match origin {
            Origin::Argument(index) => self.arguments.get(index).copied().flatten(),
            Origin::Variable(id) => Some(self.program.variable(VariableId(id)).of.space),
            Origin::Unknown => None,
        }
    }

    fn all_in(&self, space: AddressSpace) -> OriginSet {
        let all =
            (0..self.arguments.len()).map(Origin::Argument).chain(self.variables.iter().copied().map(Origin::Variable));
        all.filter(|origin| self.space(*origin) == Some(space)).collect()
    }

    /// The objects that an access may be meant for, and whether there can be no other.
    fn candidates(&self, target: Target) -> (OriginSet, bool) {
        let origins = self.origins.of_target(target);
        let is_program_variable = |id: &usize| {
            let variable = self.program.variable(VariableId(*id));
            variable.scope == VariableScope::Program && variable.of.space != AddressSpace::Constant
        };
        match target.space(self.program) {
            _ if !origins.contains(&Origin::Unknown) => (origins, true),
            AddressSpace::Global if !self.has_stored_pointers && !self.variables.iter().any(is_program_variable) => {
                (self.all_in(AddressSpace::Global), true)
            }
            AddressSpace::Local => (self.all_in(AddressSpace::Local), true),
            // A generic pointer may race, though it cannot be known to be out of bounds.
            AddressSpace::Private => (self.all_in(AddressSpace::Local), false),
            _ => (OriginSet::new(), false),
        }
    }
}

/// Whether an lvalue is a variable, or a part of one that is chosen by fields and by literal indexes within their bounds.
fn is_always_inside(program: &ParsedProgram, place: &Expr) -> bool {
    match &place.kind {
        ExprKind::Variable(_) => true,
        ExprKind::Member(whole, _) => is_always_inside(program, whole),
        ExprKind::Index(array, index) => {
            let index = literal(program.text(index.tokens.start)).filter(|_| index.tokens.len() == 1);
            let Type::Array(_, Some(count)) = program.types.get(array.of) else { return false };
            index.is_some_and(|index| (index.value as u64) < count) && is_always_inside(program, array)
        }
        _ => bracketed(program, place).is_some_and(|inner| is_always_inside(program, inner)),
    }
}

/// The most bytes that an access covers, or `None` if its type is not known.
fn extent(program: &ParsedProgram, target: Target) -> Option<u64> {
    let size = |id| match program.types.get(id) {
        Type::Unknown | Type::Void => None,
        _ => Some(program.types.layout(id).map_or(0, |layout| layout.size())),
    };
    match target {
        Target::Place(place) => size(Addressable::new(program, place).whole.of),
        Target::Pointee(pointer) => size(program.types.element(pointer).id),
        Target::Vector { pointer, stride, .. } => Some(size(program.types.element(pointer).id)? * u64::from(stride)),
        Target::Copied { .. } | Target::Pixel { .. } => Some(0),
    }
}

/// The bits of an access's address that must be zeros.
fn alignment_bits(program: &ParsedProgram, target: Target) -> u32 {
    let Target::Place(place) = target else { return 0 };
    let whole = Addressable::new(program, place).whole;
    let (ExprKind::Index(pointer, _) | ExprKind::Dereference(pointer)) = &whole.kind else { return 0 };
    match (program.types.get(whole.of), program.types.element(pointer).align) {
        (Type::Number(scalar, lanes), None) => scalar.size() as u32 * u32::from(lanes).next_power_of_two() - 1,
        _ => 0,
    }
}

impl Sites {
    /// Hooks an access, unless it can be neither out of bounds nor in a race.
    pub fn add(&mut self, hooks: &mut Hooks, objects: &Objects, access: &Access, finds_races: bool) -> Rewrite {
        let (program, Access { kind, target, .. }) = (hooks.program, *access);
        let place = hooks.place(access.whole.tokens.start);
        if let Target::Pixel { .. } = target {
            hooks.hook(access, &self.all.len().to_string())?;
            let candidates = objects.origins.of_target(target).into_iter().collect();
            self.all.push(Site { place, kind, is_pixel: true, candidates });
            return Ok(());
        }
        let (candidates, is_bounded) = objects.candidates(target);
        let (is_inside, is_exact) = match target {
            Target::Place(place) => {
                let part = Addressable::new(program, place);
                (is_always_inside(program, part.whole), part.is_exact)
            }
            _ => (false, !matches!(target, Target::Copied { .. })),
        };
        let may_be_local = candidates.iter().any(|origin| objects.space(*origin) == Some(AddressSpace::Local));
        let may_race = finds_races && may_be_local && is_exact;
        let is_wanted = (may_race || (is_bounded && !is_inside)) && (1..=MAX_CANDIDATES).contains(&candidates.len());
        let Some(extent) = extent(program, target).filter(|_| is_wanted) else { return Ok(()) };

        let candidates = Vec::from_iter(candidates);
        let first = *self.first_slots.entry(candidates.clone()).or_insert_with(|| {
            self.slots.extend(&candidates);
            self.slots.len() - candidates.len()
        });
        let is_store = kind == AccessKind::Write;
        let flags = [(WRITES, kind.writes()), (STORES, is_store), (IS_BOUNDED, is_bounded), (MAY_RACE, may_race)];
        let flags: u32 = flags.iter().map(|&(flag, is_set)| if is_set { flag } else { 0 }).sum();
        let flags = flags | if self.checks_alignment { alignment_bits(program, target) << ALIGNMENT_SHIFT } else { 0 };
        let (site, count, counter) = (self.all.len(), candidates.len(), if may_race { self.local } else { 0 });
        hooks.hook(access, &format!("{site}, {flags}, {first}, {count}, {counter}"))?;
        if let (Target::Place(place), true) = (target, may_race && is_store)
            && let Type::Number(scalar, lanes) = program.types.get(place.of)
        {
            self.note_value(hooks, access.whole, scalar, lanes);
        }
        (self.largest, self.local) = (self.largest.max(extent), self.local + usize::from(may_race));
        self.all.push(Site { place, kind, is_pixel: false, candidates });
        Ok(())
    }

    /// Passes an assignment's value to the record of its store.
    fn note_value(&mut self, hooks: &mut Hooks, assignment: &Expr, scalar: Scalar, lanes: u8) {
        let name = TypeLayout::vector(scalar, lanes).name().to_owned();
        hooks.rewriter.edits.wrap(assignment.tokens.clone(), format!("clreplay_stored_{name}({SETTINGS}, "), ")");
        self.stored_types.insert(name, scalar.size() * usize::from(lanes));
    }

    /// The functions that those calls need.
    pub fn value_functions(&self) -> String {
        let function = |(name, size): (&String, &usize)| {
            let extension =
                [("half", "cl_khr_fp16"), ("double", "cl_khr_fp64")].into_iter().find(|it| name.starts_with(it.0));
            let pragma =
                extension.map(|it| format!("#pragma OPENCL EXTENSION {} : enable\n", it.1)).unwrap_or_default();
            let body = format!("clreplay_note_value(run, (const private uchar *)&value, {size}); return value;");
            format!("{pragma}{name} clreplay_stored_{name}(clreplay_state *run, {name} value) {{ {body} }}\n")
        };
        self.stored_types.iter().map(function).collect()
    }

    /// For each object, the calls that put its bounds into its slots. `bounds` gives the text of its start and size.
    pub fn registrations(&self, objects: &Objects, bounds: impl Fn(Origin) -> String) -> BTreeMap<Origin, String> {
        let mut calls = BTreeMap::<_, String>::new();
        for (slot, &origin) in self.slots.iter().enumerate() {
            let is_local = u8::from(objects.space(origin) == Some(AddressSpace::Local));
            *calls.entry(origin).or_default() +=
                &format!("clreplay_set({SETTINGS}, {slot}, {}, {is_local}), ", bounds(origin));
        }
        calls
    }
}
