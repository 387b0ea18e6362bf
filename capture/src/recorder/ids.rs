//! Maps one process's handles and pointers to the ids that the trace uses.

use super::handle_parameters::{KernelParams, ProgramSources};
use clreplay_channel::CallToken;
use clreplay_format::{CallIndex, Kind, ObjectId, Pointer};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// What is known of the object at an address.
#[derive(Clone)]
pub struct KnownHandle {
    pub id: ObjectId,
    pub kind: Kind,
    pub detail: HandleDetail,
}

#[derive(Clone)]
pub enum HandleDetail {
    None,
    /// No recorded call returned it.
    Unrecorded,
    /// The command whose event it is, until that is known to have failed.
    Event(CallIndex),
    Program(Rc<ProgramSources>),
    Kernel(Rc<KernelParams>),
}

/// What a token names.
#[derive(Clone)]
pub enum TokenTarget {
    /// A call, with the devices whose build it has a fact for.
    Call(CallIndex, Vec<ObjectId>),
    Memory(ObjectId),
}

/// An object keeps its id after its release, until its address is reused. So the table is as large as the app's heap
/// has been, not as the trace is long.
#[derive(Clone, Default)]
pub struct ProcessIds {
    handles: FxHashMap<u64, KnownHandle>,
    /// A mapped pointer can equal a handle.
    mappings: FxHashMap<u64, ObjectId>,
    /// Each allocation's id and size, by its address.
    pub allocations: BTreeMap<u64, (ObjectId, u64)>,
    /// The buffer that last had each device address, with its size. These may equal addresses of the host.
    device_addresses: BTreeMap<u64, (ObjectId, u64)>,
    pub tokens: FxHashMap<CallToken, TokenTarget>,
}

/// One process's table, with the trace's counter of ids.
pub struct IdSource<'a> {
    pub objects: &'a mut ProcessIds,
    pub last: &'a mut u64,
}

impl ProcessIds {
    #[inline]
    pub fn get(&self, address: u64) -> Option<&KnownHandle> {
        self.handles.get(&address)
    }

    pub fn detail_mut(&mut self, address: u64) -> Option<&mut HandleDetail> {
        self.handles.get_mut(&address).map(|object| &mut object.detail)
    }

    pub fn call(&self, token: CallToken) -> Option<CallIndex> {
        if let TokenTarget::Call(index, _) = self.tokens.get(&token)? { Some(*index) } else { None }
    }

    pub fn program(&self, address: u64) -> Option<Rc<ProgramSources>> {
        if let HandleDetail::Program(program) = &self.get(address)?.detail { Some(program.clone()) } else { None }
    }

    #[inline]
    pub fn kernel(&self, address: u64) -> Option<&Rc<KernelParams>> {
        if let HandleDetail::Kernel(kernel) = &self.get(address)?.detail { Some(kernel) } else { None }
    }

    pub fn pointer(&self, address: u64) -> Option<Pointer> {
        let (start, &(allocation, size)) = self.allocations.range(..=address).next_back()?;
        (address - start < size).then_some(Pointer { allocation, offset: address - start })
    }

    /// Gives a buffer these device addresses, which released buffers may have had.
    pub fn add_device_addresses(&mut self, buffer: ObjectId, range: Range<u64>) {
        let reused: Vec<_> = self.device_addresses.range(range.clone()).map(|(start, _)| *start).collect();
        reused.iter().for_each(|start| _ = self.device_addresses.remove(start));
        self.device_addresses.insert(range.start, (buffer, range.end - range.start));
    }

    /// A device address may lie just past its buffer.
    pub fn device_pointer(&self, address: u64) -> Option<Pointer> {
        let (start, &(allocation, size)) = self.device_addresses.range(..=address).next_back()?;
        (address - start <= size).then_some(Pointer { allocation, offset: address - start })
    }
}

impl IdSource<'_> {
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
        known.unwrap_or_else(|| self.made(kind, address, HandleDetail::Unrecorded))
    }

    /// The id of a handle that the driver gave as one of this kind.
    pub fn found(&mut self, kind: Kind, address: u64) -> ObjectId {
        match self.objects.get(address) {
            Some(object) if object.kind != kind && !matches!(object.detail, HandleDetail::Unrecorded) => {
                self.made(kind, address, HandleDetail::None)
            }
            _ => self.of(kind, address),
        }
    }

    /// A new id for a new object.
    pub fn made(&mut self, kind: Kind, address: u64, detail: HandleDetail) -> ObjectId {
        let id = self.fresh();
        match kind {
            Kind::Mapping => drop(self.objects.mappings.insert(address, id)),
            _ => drop(self.objects.handles.insert(address, KnownHandle { id, kind, detail })),
        }
        id
    }
}
