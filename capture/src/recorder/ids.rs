//! The ids that stand for one process's addresses.

use super::programs::{Kernel, Program};
use clreplay_channel::Token;
use clreplay_format::{CallIndex, Kind, ObjectId, Pointer};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// What is known of the object at an address.
#[derive(Clone)]
pub struct Object {
    pub id: ObjectId,
    pub kind: Kind,
    pub detail: Detail,
}

#[derive(Clone)]
pub enum Detail {
    None,
    /// No recorded call returned it.
    Stray,
    /// The command whose event it is, until that is known to have failed.
    Event(CallIndex),
    Program(Rc<Program>),
    Kernel(Rc<Kernel>),
}

/// What a token names.
#[derive(Clone)]
pub enum Named {
    Call(NamedCall),
    Memory(ObjectId),
}

#[derive(Clone)]
pub struct NamedCall {
    pub index: CallIndex,
    /// The devices whose build it has a fact for.
    pub built: Vec<ObjectId>,
}

/// An object keeps its id after its release, until its address is reused. So the table is as large as the app's heap
/// has been, not as the trace is long.
#[derive(Clone, Default)]
pub struct Objects {
    handles: FxHashMap<u64, Object>,
    /// A mapped pointer can equal a handle.
    mappings: FxHashMap<u64, ObjectId>,
    /// Each allocation's id and size, by its address.
    pub allocations: BTreeMap<u64, (ObjectId, u64)>,
    pub named: FxHashMap<Token, Named>,
}

/// One process's table, with the trace's counter of ids.
pub struct Ids<'a> {
    pub objects: &'a mut Objects,
    pub last: &'a mut u64,
}

impl Objects {
    #[inline]
    pub fn get(&self, address: u64) -> Option<&Object> {
        self.handles.get(&address)
    }

    pub fn detail_mut(&mut self, address: u64) -> Option<&mut Detail> {
        self.handles.get_mut(&address).map(|object| &mut object.detail)
    }

    pub fn program(&self, address: u64) -> Option<Rc<Program>> {
        if let Detail::Program(program) = &self.get(address)?.detail { Some(program.clone()) } else { None }
    }

    #[inline]
    pub fn kernel(&self, address: u64) -> Option<&Rc<Kernel>> {
        if let Detail::Kernel(kernel) = &self.get(address)?.detail { Some(kernel) } else { None }
    }

    pub fn pointer(&self, address: u64) -> Option<Pointer> {
        let (start, &(allocation, size)) = self.allocations.range(..=address).next_back()?;
        (address - start < size).then_some(Pointer { allocation, offset: address - start })
    }
}

impl Ids<'_> {
    pub fn fresh(&mut self) -> ObjectId {
        *self.last += 1;
        ObjectId(*self.last)
    }

    /// The id of a handle that the app used, or that a query found.
    #[inline(always)]
    pub fn of(&mut self, kind: Kind, address: u64) -> ObjectId {
        let known = match kind {
            _ if address == 0 => Some(ObjectId::NULL),
            Kind::Mapping => self.objects.mappings.get(&address).copied(),
            _ => self.objects.get(address).map(|object| object.id),
        };
        known.unwrap_or_else(|| self.made(kind, address, Detail::Stray))
    }

    /// The id of a handle that the driver gave as one of this kind.
    pub fn found(&mut self, kind: Kind, address: u64) -> ObjectId {
        match self.objects.get(address) {
            Some(object) if object.kind != kind && !matches!(object.detail, Detail::Stray) => {
                self.made(kind, address, Detail::None)
            }
            _ => self.of(kind, address),
        }
    }

    /// A new id for a new object.
    pub fn made(&mut self, kind: Kind, address: u64, detail: Detail) -> ObjectId {
        let id = self.fresh();
        match kind {
            Kind::Mapping => drop(self.objects.mappings.insert(address, id)),
            _ => drop(self.objects.handles.insert(address, Object { id, kind, detail })),
        }
        id
    }
}
