//! What each variable and each parameter's memory may hold.

use super::{AtomicOrder, Behaviour, Usage};
use crate::layout::{Layout, Scalar};
use crate::limits::{NESTING, STEPS};
use crate::program::Program;
use crate::syntax::{AddressSpace, Declarator, Function, Parsed, Type, TypeId, Types, Unreadable, Variable};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Bits that say where a value may have come from.
pub(super) mod mark {
    /// Any floating-point value.
    pub const FLOAT: u32 = 1;
    /// A `float`.
    pub const SINGLE: u32 = 2;
    /// Arithmetic in `half`.
    pub const HALF: u32 = 4;
    /// A floating-point operation whose result can be far smaller than its rounding error's source.
    pub const CANCELS: u32 = 8;
    /// An atomic counter.
    pub const TICKET: u32 = 16;
    /// Floats that were read through a sampler.
    pub const SAMPLED: u32 = 32;
    /// Floating-point arithmetic, as opposed to moving, comparing or converting.
    pub const ROUNDED: u32 = 1 << 6;
    /// A `native_` or `half_` function.
    pub const APPROXIMATE: u32 = 1 << 7;
    /// An integer's bits, taken for a float.
    pub const BITS: u32 = 1 << 8;
    /// A work-item's or group's id.
    pub const ITEM: u32 = 1 << 9;
    /// The order in which work-items reach an atomic function. It passes from an address to the value there, and from
    /// a condition to what is stored under it.
    pub const ORDER: u32 = 1 << 10;
    /// A counter's number that was multiplied, or that reserves more than one place.
    pub const SCALED: u32 = 1 << 11;
    /// A pointer, or an integer made from one.
    pub const ADDRESS: u32 = 1 << 12;
    /// An integer that was shifted left, as a field of a wider one is.
    pub const SHIFTED: u32 = 1 << 13;
    /// One bit for each of the first places at which a counter hands out numbers.
    pub const COUNTERS: u32 = !0 << 16;
    /// What tells work-items apart. It also passes from an address to the value there.
    pub const IDENTITY: u32 = ITEM | COUNTERS;
}

/// A variable, a function's result, or the memory behind a kernel's parameter. The last come first, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Object(usize);

/// What is known of a value.
#[derive(Clone, Debug, Default)]
pub(super) struct Flow {
    /// What it may point into, sorted.
    pub targets: Vec<Object>,
    pub marks: u32,
}

impl Flow {
    /// Adds what `other` may be, and says whether that was news.
    pub fn join(&mut self, other: &Self) -> bool {
        let before = (self.targets.len(), self.marks);
        self.marks |= other.marks;
        if !other.targets.is_empty() {
            self.targets.extend(&other.targets);
            self.targets.sort();
            self.targets.dedup();
        }
        before != (self.targets.len(), self.marks)
    }
}

/// The result of an expression.
#[derive(Clone, Debug, Default)]
pub(super) struct Operand {
    /// The value, or its address if it is a place.
    pub flow: Flow,
    pub of: TypeId,
    /// It names memory that has not been read yet.
    pub place: bool,
    /// The type that the pointer had from which this field or element was reached.
    pub whole: Option<TypeId>,
}

impl Operand {
    pub fn value(flow: Flow, of: TypeId) -> Self {
        Self { flow, of, place: false, whole: None }
    }

    pub fn variable(object: Object, of: TypeId) -> Self {
        Self { flow: Flow { targets: vec![object], marks: 0 }, of, place: true, whole: None }
    }
}

/// A function being read.
#[derive(Default)]
pub(super) struct Frame {
    /// The position of its call, if each call of it has variables of its own; otherwise 0.
    pub context: usize,
    pub result: Operand,
    /// The value of the latest expression statement.
    pub last: Operand,
}

pub(super) struct Analysis<'a> {
    pub program: &'a Program,
    pub types: Types,
    pub frame: Frame,
    /// What this pass has seen. Only the last pass has seen every pointer's targets.
    pub found: Behaviour,
    /// The context and position of each function that this pass has read.
    pub visited: FxHashSet<(usize, usize)>,
    /// Whether the code in hand lies under a condition that is the same for all work-items.
    pub is_optional: bool,
    /// Whether it lies under a condition that depends on the order of atomics.
    pub is_ordered: bool,
    /// Whether such a condition governs a jump or a call, and so may decide anything.
    is_all_ordered: bool,
    /// How many calls that take a number from a counter, and how many such jumps, have been passed.
    pub passed: (usize, usize),
    /// Whether a loop takes numbers from a counter, and ends by them.
    pub takes_work: bool,
    depth: usize,
    steps: usize,
    /// The context and position of each call that takes a number from a counter.
    counters: Vec<(usize, usize)>,
    objects: FxHashMap<(usize, usize), Object>,
    /// The operation with which atomic functions accumulate integers in an object, and whether it is local memory.
    accumulated: FxHashMap<usize, (&'static str, bool)>,
    contents: Vec<Flow>,
    /// Whether this pass has read each object's contents.
    consulted: Vec<bool>,
    /// Whether an object gained something after this pass had read it.
    stale: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(program: &'a Program, parameters: usize) -> Self {
        Self {
            program,
            types: program.types.clone(),
            frame: Frame::default(),
            found: Behaviour::default(),
            visited: FxHashSet::default(),
            is_optional: false,
            is_ordered: false,
            is_all_ordered: false,
            passed: (0, 0),
            takes_work: false,
            depth: 0,
            steps: 0,
            counters: Vec::new(),
            objects: FxHashMap::default(),
            accumulated: FxHashMap::default(),
            contents: vec![Flow::default(); parameters],
            consulted: vec![false; parameters],
            stale: false,
        }
    }

    /// Reads the kernel once, and says whether it must be read again.
    pub fn pass(&mut self, kernel: &Function) -> Parsed<bool> {
        let parameters = kernel.parameters();
        self.spend(self.contents.len())?;
        self.found = Behaviour { parameters: vec![Usage::default(); parameters.len()], ..Behaviour::default() };
        self.visited.clear();
        self.consulted.fill(false);
        let argument = |(index, parameter): (usize, &Declarator)| {
            let memory = !matches!(self.types.get(parameter.of.id), Type::Number(..) | Type::Record(_));
            let targets = memory.then_some(Object(index)).into_iter().collect();
            Operand::value(Flow { targets, marks: 0 }, parameter.of.id)
        };
        let arguments: Vec<_> = parameters.iter().enumerate().map(argument).collect();
        self.call(kernel, &arguments, 0)?;
        Ok(std::mem::take(&mut self.stale))
    }

    pub fn spend(&mut self, steps: usize) -> Parsed<()> {
        self.steps += steps;
        if self.steps <= STEPS { Ok(()) } else { Err(Unreadable) }
    }

    /// Visits a node of the tree. Calls can nest deeper than any one function does.
    pub fn nested<T>(&mut self, visit: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let visited =
            if self.depth <= 2 * NESTING { self.spend(1).and_then(|()| visit(self)) } else { Err(Unreadable) };
        self.depth -= 1;
        visited
    }

    /// The object that is declared at the token `position`.
    pub fn object(&mut self, context: usize, position: usize) -> Object {
        *self.objects.entry((context, position)).or_insert_with(|| {
            self.contents.push(Flow::default());
            self.consulted.push(false);
            Object(self.contents.len() - 1)
        })
    }

    /// The mark for the numbers that the call at this token takes from a counter.
    pub fn counter(&mut self, at: usize) -> u32 {
        self.passed.0 += 1;
        let (site, most) = ((self.frame.context, at), mark::COUNTERS.count_ones() as usize);
        if !self.counters.contains(&site) && self.counters.len() < most {
            self.counters.push(site);
        }
        self.counters.iter().position(|it| *it == site).map_or(mark::ITEM, |at| 1 << (31 - at))
    }

    /// Notes that a condition governs what follows, until the caller restores `is_optional` and `is_ordered`.
    pub fn branch_on(&mut self, condition: &Operand) {
        self.is_optional |= condition.flow.marks & mark::IDENTITY == 0;
        self.is_ordered |= condition.flow.marks & mark::ORDER != 0;
    }

    /// Notes that control leaves the statement in hand.
    pub fn jump(&mut self) {
        self.stale |= self.is_ordered && !self.is_all_ordered;
        self.is_all_ordered |= self.is_ordered;
        self.passed.1 += usize::from(self.is_ordered);
    }

    /// Notes a declaration's use of local memory.
    pub fn note_space(&mut self, &Variable { of, .. }: &Variable) {
        let space = if let Type::Pointer(to) = self.types.get(of.id) { to.space } else { of.space };
        self.found.depends_on_group_size |= [space, of.space].contains(&AddressSpace::Local);
    }

    /// A value of the type `of`, marked as that type implies.
    pub fn typed(&mut self, mut flow: Flow, of: TypeId) -> Operand {
        flow.marks |= match self.types.get(of) {
            Type::Number(Scalar::Float, _) => mark::FLOAT | mark::SINGLE,
            Type::Number(Scalar::Half | Scalar::Double, _) => mark::FLOAT,
            _ => 0,
        };
        flow.marks &= if self.types.float(of).is_some() { !mark::SHIFTED } else { !0 };
        self.found.floats |= flow.marks & mark::FLOAT != 0;
        Operand::value(flow, of)
    }

    /// What `pointer` points to.
    pub fn dereference(&self, pointer: Operand) -> Operand {
        let of = if let Type::Pointer(to) = self.types.get(pointer.of) { to.id } else { TypeId::UNKNOWN };
        Operand { of, place: true, whole: pointer.whole.or(Some(of)), ..pointer }
    }

    /// The value of `operand`, read from memory if it is a place.
    pub fn load(&mut self, operand: Operand) -> Parsed<Operand> {
        // A barrier can end the accumulating in local memory. In global memory, other work-groups may be at any point.
        let is_unfinished = |Object(index): &Object| self.accumulated.get(index).is_some_and(|(_, is_local)| !is_local);
        let follows_order = operand.place && operand.flow.targets.iter().any(is_unfinished);
        let mut value = self.load_final(operand)?;
        value.flow.marks |= if follows_order { mark::ORDER } else { 0 };
        Ok(value)
    }

    /// Notes that an atomic function applies a commutative operation, and says whether the final value is still the same
    /// in any order.
    pub fn accumulate(&mut self, place: &Operand, operation: &'static str, is_local: bool) -> bool {
        let mut commutes = true;
        for &Object(index) in &place.flow.targets {
            self.stale |= self.consulted[index] && !self.accumulated.contains_key(&index);
            commutes &= self.accumulated.entry(index).or_insert((operation, is_local)).0 == operation;
        }
        commutes
    }

    /// The same as [`load`](Self::load), once all atomic functions are done with the place.
    pub fn load_final(&mut self, operand: Operand) -> Parsed<Operand> {
        if !operand.place {
            return Ok(operand);
        }
        if let Type::Array(element, _) = self.types.get(operand.of) {
            return Ok(Operand { of: self.types.pointer_to(element), place: false, ..operand });
        }
        let mut flow = Flow { targets: Vec::new(), marks: operand.flow.marks & (mark::IDENTITY | mark::ORDER) };
        for &Object(index) in &operand.flow.targets {
            self.spend(1 + flow.targets.len() + self.contents[index].targets.len())?;
            self.consulted[index] = true;
            flow.join(&self.contents[index]);
            if let Some(usage) = self.found.parameters.get_mut(index) {
                usage.read = true;
                usage.surely_read |= !self.is_optional && operand.flow.targets.len() == 1;
                note_view(&mut usage.loaded_as, self.types.layout(operand.whole.unwrap_or(operand.of)));
            }
        }
        // An unknown type may be an array, whose value is its address.
        if operand.of == TypeId::UNKNOWN {
            flow.join(&Flow { targets: operand.flow.targets, marks: 0 });
        }
        Ok(self.typed(flow, operand.of))
    }

    pub fn store(&mut self, place: &Operand, value: &Flow) -> Parsed<()> {
        let mut value = self.typed(value.clone(), place.of).flow;
        value.marks |=
            if self.is_ordered || self.is_all_ordered { mark::ORDER } else { place.flow.marks & mark::ORDER };
        let parameters = self.found.parameters.len();
        // In a queue of work, a counter's number picks both the place and the value, so there is one right order.
        let (own, given) = (value.marks & mark::IDENTITY, place.flow.marks & mark::IDENTITY);
        let is_task = own != 0 && own & !given == 0 && given & mark::ITEM == 0;
        self.found.writes_elsewhere |= place.flow.targets.is_empty();
        for &Object(index) in &place.flow.targets {
            self.spend(1 + value.targets.len() + self.contents[index].targets.len())?;
            self.stale |= self.contents[index].join(&value) && self.consulted[index];
            let Some(usage) = self.found.parameters.get_mut(index) else { continue };
            let has = |mark| self.contents[index].marks & mark != 0;
            let precisions = [(mark::HALF, Scalar::Half), (mark::SINGLE, Scalar::Float), (mark::FLOAT, Scalar::Double)];
            usage.written = true;
            usage.surely_written |= !self.is_optional && place.flow.targets.len() == 1;
            usage.precision = precisions.into_iter().find(|&(mark, _)| has(mark)).map(|(_, scalar)| scalar);
            usage.rounded = has(mark::ROUNDED);
            usage.holds_bits = has(mark::BITS) || !has(mark::ROUNDED);
            usage.approximate = has(mark::APPROXIMATE);
            usage.packed = has(mark::SHIFTED);
            usage.cancels = has(mark::CANCELS);
            usage.sampled = has(mark::SAMPLED);
            usage.holds_tickets |= value.marks & mark::TICKET != 0 && !is_task;
            usage.appended |= place.flow.marks & mark::TICKET != 0 && !is_task;
            if has(mark::ORDER) {
                let order = usage.order.get_or_insert(AtomicOrder::default());
                order.counters |= place.flow.marks & mark::COUNTERS;
                order.scaled |= place.flow.marks & mark::SCALED != 0;
            }
            let addresses = self.contents[index].targets.iter().filter(|_| has(mark::ADDRESS));
            usage.addresses = addresses.map(|&Object(at)| (at < parameters).then_some(at)).collect();
            note_view(&mut usage.stored_as, self.types.layout(place.whole.unwrap_or(place.of)));
        }
        Ok(())
    }

    pub fn note_atomic(&mut self, place: &Operand) {
        self.found.atomics = true;
        for &Object(index) in &place.flow.targets {
            if let Some(usage) = self.found.parameters.get_mut(index) {
                usage.atomic = true;
            }
        }
    }
}

/// Adds a type to those that a parameter is accessed as. Past a few, further ones count as not understood.
fn note_view(views: &mut Vec<Option<Arc<Layout>>>, layout: Option<&Arc<Layout>>) {
    let known = |views: &[Option<Arc<Layout>>], layout: Option<&Arc<Layout>>| {
        views.iter().any(|view| view.as_ref().map(Arc::as_ptr) == layout.map(Arc::as_ptr))
    };
    let layout = layout.filter(|_| views.len() < 16 || known(views, layout));
    if !known(views, layout) {
        views.push(layout.cloned());
    }
}
