//! What each variable and each parameter's memory may hold.

use super::{AtomicOrder, Behaviour};
use crate::layout::{Scalar, TypeLayout};
use crate::limits::{Budget, NESTING, STEPS};
use crate::program::ParsedProgram;
use crate::syntax::{AddressSpace, Parsed, Type, TypeId, TypeTable, Unreadable, Variable};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

bitflags::bitflags! {
    /// Where a value may have come from.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Taint: u32 {
        /// Any floating-point value.
        const FLOAT = 1;
        /// A `float`.
        const SINGLE = 1 << 1;
        /// Arithmetic in `half`.
        const HALF = 1 << 2;
        /// A floating-point operation whose result can be far smaller than its rounding error's source.
        const CANCELS = 1 << 3;
        /// What an atomic counter returned.
        const COUNTER_VALUE = 1 << 4;
        /// Floats that were read through a sampler.
        const SAMPLED = 1 << 5;
        /// Floating-point arithmetic, as opposed to moving, comparing or converting.
        const ROUNDED = 1 << 6;
        /// A `native_` or `half_` function.
        const APPROXIMATE = 1 << 7;
        /// An integer's bits, taken for a float.
        const BITS = 1 << 8;
        /// A work-item's or group's id.
        const ITEM = 1 << 9;
        /// The order in which work-items reach an atomic function. It passes from an address to the value there, and
        /// from a condition to what is stored under it.
        const ORDER = 1 << 10;
        /// A counter's number that was multiplied, or that reserves more than one place.
        const SCALED = 1 << 11;
        /// A pointer, or an integer made from one.
        const ADDRESS = 1 << 12;
        /// An integer that was shifted left, as a field of a wider one is.
        const SHIFTED = 1 << 13;
        /// One bit for each of the first calls that take a number from a counter.
        const COUNTERS = !0 << 16;
        /// What tells work-items apart. It also passes from an address to the value there.
        const IDENTITY = Self::ITEM.bits() | Self::COUNTERS.bits();
    }
}

impl Taint {
    /// These flags if the condition holds, or else none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }
}

/// A variable, a function's result, or the memory behind a kernel's parameter. The last come first, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StorageId(pub usize);

/// What is known of a value.
#[derive(Clone, Debug, Default)]
pub(super) struct Flow {
    /// What it may point into, sorted.
    pub targets: Vec<StorageId>,
    pub taint: Taint,
}

impl Flow {
    /// A value that points nowhere.
    pub fn number(taint: Taint) -> Self {
        Self { targets: Vec::new(), taint }
    }

    /// Adds what `other` may be, and says whether that changed anything.
    pub fn join(&mut self, other: &Self) -> bool {
        let before = (self.targets.len(), self.taint);
        self.taint |= other.taint;
        if !other.targets.is_empty() {
            self.targets.extend(&other.targets);
            self.targets.sort();
            self.targets.dedup();
        }
        before != (self.targets.len(), self.taint)
    }
}

/// The result of an expression.
#[derive(Clone, Debug, Default)]
pub(super) struct TypedValue {
    /// The value, or its address if it is a place.
    pub flow: Flow,
    pub of: TypeId,
    /// It names memory that has not been read yet.
    pub place: bool,
    /// The type that the pointer had from which this field or element was reached.
    pub whole: Option<TypeId>,
}

impl TypedValue {
    pub fn value(flow: Flow, of: TypeId) -> Self {
        Self { flow, of, place: false, whole: None }
    }

    pub fn variable(object: StorageId, of: TypeId) -> Self {
        Self { flow: Flow { targets: vec![object], taint: Taint::empty() }, of, place: true, whole: None }
    }
}

/// A function being read.
#[derive(Default)]
pub(super) struct CallFrame {
    /// The position of its call, if each call of it has variables of its own; otherwise 0.
    pub context: usize,
    pub result: TypedValue,
    /// The value of the latest expression statement.
    pub last: TypedValue,
}

#[derive(Clone, Default)]
pub(super) struct TrackedStorage {
    flow: Flow,
    /// Whether this pass has read it.
    pub is_read: bool,
    /// The operation with which atomic functions accumulate integers in it, and whether it is local memory.
    accumulated: Option<(&'static str, bool)>,
}

pub(super) struct Analysis<'a> {
    pub program: &'a ParsedProgram,
    pub types: TypeTable,
    pub frame: CallFrame,
    /// What this pass has seen. Only the last pass has seen every pointer's targets.
    pub found: Behaviour,
    /// The context and position of each function that this pass has read.
    pub visited: FxHashSet<(usize, usize)>,
    /// Whether the current code lies under a condition that is the same for all work-items.
    pub is_optional: bool,
    /// Whether it lies under a condition that depends on the order of atomics.
    pub is_ordered: bool,
    /// Whether such a condition governs a jump or a call, and so may decide anything.
    is_all_ordered: bool,
    /// How many such jumps have been seen.
    pub ordered_jumps: usize,
    /// How many calls that take a number from a counter have been seen.
    pub counter_calls: usize,
    /// Whether a loop takes numbers from a counter, and ends by them.
    pub has_work_queue: bool,
    depth: usize,
    pub steps: Budget<Unreadable>,
    /// The context and position of each call that takes a number from a counter.
    counters: Vec<(usize, usize)>,
    objects: FxHashMap<(usize, usize), StorageId>,
    /// What is known of each object.
    pub memory: Vec<TrackedStorage>,
    /// Whether an object gained something after this pass had read it.
    pub stale: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(program: &'a ParsedProgram, parameters: usize) -> Self {
        Self {
            program,
            types: program.types.clone(),
            frame: CallFrame::default(),
            found: Behaviour::default(),
            visited: FxHashSet::default(),
            is_optional: false,
            is_ordered: false,
            is_all_ordered: false,
            ordered_jumps: 0,
            counter_calls: 0,
            has_work_queue: false,
            depth: 0,
            steps: Budget::new(STEPS, Unreadable),
            counters: Vec::new(),
            objects: FxHashMap::default(),
            memory: vec![TrackedStorage::default(); parameters],
            stale: false,
        }
    }

    /// Visits a node of the tree. Calls can nest deeper than any one function does.
    pub fn nested<T>(&mut self, visit: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let visited =
            if self.depth <= 2 * NESTING { self.steps.spend(1).and_then(|()| visit(self)) } else { Err(Unreadable) };
        self.depth -= 1;
        visited
    }

    /// The object that is declared at the token `position`.
    pub fn object(&mut self, context: usize, position: usize) -> StorageId {
        *self.objects.entry((context, position)).or_insert_with(|| {
            self.memory.push(TrackedStorage::default());
            StorageId(self.memory.len() - 1)
        })
    }

    /// The flag for the numbers that the call at this token takes from a counter.
    pub fn counter(&mut self, at: usize) -> Taint {
        self.counter_calls += 1;
        let site = (self.frame.context, at);
        if !self.counters.contains(&site) && self.counters.len() < Taint::COUNTERS.bits().count_ones() as usize {
            self.counters.push(site);
        }
        let number = self.counters.iter().position(|it| *it == site);
        number.map_or(Taint::ITEM, |number| Taint::from_bits_retain(1 << (31 - number)))
    }

    /// Notes that a condition governs what follows, until the caller restores `is_optional` and `is_ordered`.
    pub fn branch_on(&mut self, condition: &TypedValue) {
        self.is_optional |= !condition.flow.taint.intersects(Taint::IDENTITY);
        self.is_ordered |= condition.flow.taint.intersects(Taint::ORDER);
    }

    /// Notes that control leaves the current statement.
    pub fn jump(&mut self) {
        self.stale |= self.is_ordered && !self.is_all_ordered;
        self.is_all_ordered |= self.is_ordered;
        self.ordered_jumps += usize::from(self.is_ordered);
    }

    /// Notes a declaration's use of local memory.
    pub fn note_space(&mut self, &Variable { of, .. }: &Variable) {
        let space = if let Type::Pointer(to) = self.types.get(of.id) { to.space } else { of.space };
        self.found.depends_on_group_size |= [space, of.space].contains(&AddressSpace::Local);
    }

    /// A value of the type `of`, with the taint that the type implies.
    pub fn typed(&mut self, mut flow: Flow, of: TypeId) -> TypedValue {
        flow.taint |= match self.types.get(of) {
            Type::Number(Scalar::Float, _) => Taint::FLOAT | Taint::SINGLE,
            Type::Number(Scalar::Half | Scalar::Double, _) => Taint::FLOAT,
            _ => Taint::empty(),
        };
        flow.taint -= Taint::SHIFTED.when(self.types.float(of).is_some());
        self.found.floats |= flow.taint.intersects(Taint::FLOAT);
        TypedValue::value(flow, of)
    }

    /// What `pointer` points to.
    pub fn dereference(&self, pointer: TypedValue) -> TypedValue {
        let of = if let Type::Pointer(to) = self.types.get(pointer.of) { to.id } else { TypeId::UNKNOWN };
        TypedValue { of, place: true, whole: pointer.whole.or(Some(of)), ..pointer }
    }

    /// The value of `operand`, read from memory if it is a place.
    pub fn load(&mut self, operand: TypedValue) -> Parsed<TypedValue> {
        // A barrier can end the accumulating in local memory. In global memory, other work-groups may be at any point.
        let is_unfinished =
            |StorageId(index): &StorageId| self.memory[*index].accumulated.is_some_and(|(_, is_local)| !is_local);
        let follows_order = operand.place && operand.flow.targets.iter().any(is_unfinished);
        let mut value = self.load_final(operand)?;
        value.flow.taint |= Taint::ORDER.when(follows_order);
        Ok(value)
    }

    /// Notes that an atomic function applies a commutative operation, and says whether the final value is still the same
    /// in any order.
    pub fn accumulate(&mut self, place: &TypedValue, operation: &'static str, is_local: bool) -> bool {
        let mut commutes = true;
        for &StorageId(index) in &place.flow.targets {
            let object = &mut self.memory[index];
            self.stale |= object.is_read && object.accumulated.is_none();
            commutes &= object.accumulated.get_or_insert((operation, is_local)).0 == operation;
        }
        commutes
    }

    /// The same as [`load`](Self::load), once all atomic functions are done with the place.
    pub fn load_final(&mut self, operand: TypedValue) -> Parsed<TypedValue> {
        if !operand.place {
            return Ok(operand);
        }
        if let Type::Array(element, _) = self.types.get(operand.of) {
            return Ok(TypedValue { of: self.types.pointer_to(element), place: false, ..operand });
        }
        let mut flow = Flow::number(operand.flow.taint & (Taint::IDENTITY | Taint::ORDER));
        for &StorageId(index) in &operand.flow.targets {
            self.steps.spend(1 + flow.targets.len() + self.memory[index].flow.targets.len())?;
            self.memory[index].is_read = true;
            flow.join(&self.memory[index].flow);
            if let Some(usage) = self.found.parameters.get_mut(index) {
                usage.read = true;
                usage.surely_read |= !self.is_optional && operand.flow.targets.len() == 1;
                note_view(&mut usage.loaded_as, self.types.layout(operand.whole.unwrap_or(operand.of)));
            }
        }
        // An unknown type may be an array, whose value is its address.
        if operand.of == TypeId::UNKNOWN {
            flow.join(&Flow { targets: operand.flow.targets, taint: Taint::empty() });
        }
        Ok(self.typed(flow, operand.of))
    }

    /// Adds a value to all that a place may be, and notes it in the `Usage` of each parameter among those.
    pub fn store(&mut self, place: &TypedValue, value: &Flow) -> Parsed<()> {
        let mut value = self.typed(value.clone(), place.of).flow;
        value.taint |=
            if self.is_ordered || self.is_all_ordered { Taint::ORDER } else { place.flow.taint & Taint::ORDER };
        let parameters = self.found.parameters.len();
        // In a queue of work, a counter's number picks both the place and the value, so there is one right order.
        let (own, given) = (value.taint & Taint::IDENTITY, place.flow.taint & Taint::IDENTITY);
        let is_task = !own.is_empty() && given.contains(own) && !given.intersects(Taint::ITEM);
        self.found.writes_elsewhere |= place.flow.targets.is_empty();
        for &StorageId(index) in &place.flow.targets {
            self.steps.spend(1 + value.targets.len() + self.memory[index].flow.targets.len())?;
            self.stale |= self.memory[index].flow.join(&value) && self.memory[index].is_read;
            let Some(usage) = self.found.parameters.get_mut(index) else { continue };
            let has = |flag| self.memory[index].flow.taint.intersects(flag);
            let precisions =
                [(Taint::HALF, Scalar::Half), (Taint::SINGLE, Scalar::Float), (Taint::FLOAT, Scalar::Double)];
            usage.written = true;
            usage.surely_written |= !self.is_optional && place.flow.targets.len() == 1;
            usage.precision = precisions.into_iter().find(|&(flag, _)| has(flag)).map(|(_, scalar)| scalar);
            usage.rounded = has(Taint::ROUNDED);
            usage.holds_bits = has(Taint::BITS) || !has(Taint::ROUNDED);
            usage.approximate = has(Taint::APPROXIMATE);
            usage.packed = has(Taint::SHIFTED);
            usage.cancels = has(Taint::CANCELS);
            usage.sampled = has(Taint::SAMPLED);
            usage.holds_tickets |= value.taint.intersects(Taint::COUNTER_VALUE) && !is_task;
            usage.appended |= place.flow.taint.intersects(Taint::COUNTER_VALUE) && !is_task;
            if has(Taint::ORDER) {
                let order = usage.order.get_or_insert(AtomicOrder::default());
                order.counters |= (place.flow.taint & Taint::COUNTERS).bits();
                order.scaled |= place.flow.taint.intersects(Taint::SCALED);
            }
            let addresses = self.memory[index].flow.targets.iter().filter(|_| has(Taint::ADDRESS));
            usage.addresses = addresses.map(|&StorageId(at)| (at < parameters).then_some(at)).collect();
            note_view(&mut usage.stored_as, self.types.layout(place.whole.unwrap_or(place.of)));
        }
        Ok(())
    }

    /// Taints the result of an operation, which `cancels` if it can give a small result from large operands.
    pub fn note_arithmetic(&self, result: &mut TypedValue, cancels: bool) {
        if result.flow.taint.intersects(Taint::FLOAT) {
            result.flow.taint -= Taint::BITS;
            result.flow.taint |= if cancels { Taint::ROUNDED | Taint::CANCELS } else { Taint::ROUNDED };
        }
        if let Type::Number(Scalar::Half, _) = self.types.get(result.of) {
            result.flow.taint |= Taint::HALF;
        }
    }

    pub fn note_atomic(&mut self, place: &TypedValue) {
        self.found.atomics = true;
        for &StorageId(index) in &place.flow.targets {
            self.found.parameters.get_mut(index).into_iter().for_each(|usage| usage.atomic = true);
        }
    }
}

/// Adds a type to those that a parameter is accessed as. Past a few, further ones count as not understood.
fn note_view(views: &mut Vec<Option<Arc<TypeLayout>>>, layout: Option<&Arc<TypeLayout>>) {
    let known = |views: &[Option<Arc<TypeLayout>>], layout: Option<&Arc<TypeLayout>>| {
        views.iter().any(|view| view.as_ref().map(Arc::as_ptr) == layout.map(Arc::as_ptr))
    };
    let layout = layout.filter(|_| views.len() < 16 || known(views, layout));
    if !known(views, layout) {
        views.push(layout.cloned());
    }
}
