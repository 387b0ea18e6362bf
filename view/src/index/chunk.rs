//! The index of a few thousand consecutive calls: their kinds, and which of them use each object.

use clreplay_format::{Access, Call, Fact, Moment, ObjectId, Snapshot, State};
use clreplay_model::{changes, samples};

const OFFSET_BITS: u32 = 11;
pub const CHUNK_CALLS: usize = 1 << OFFSET_BITS;

bitflags::bitflags! {
    /// What a call does with an object. They lie above the call's offset in its chunk.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Roles: u16 {
        /// It names the object, or reaches its bytes.
        const USES = 1 << OFFSET_BITS;
        const CREATES = 2 << OFFSET_BITS;
        /// It is a launch that has the object as an argument.
        const ARGUMENT = 4 << OFFSET_BITS;
        /// It may have changed the bytes of this owner.
        const MAY_CHANGE = 8 << OFFSET_BITS;
        /// It is the first launch that could write some bytes of this owner, so its inputs show them as they were new.
        const FINDS_NEW = 16 << OFFSET_BITS;
    }
}

pub struct Chunk {
    pub kinds: Box<[u32]>,
    /// In rising order, with where each one's uses end.
    objects: Box<[ObjectId]>,
    ends: Box<[u32]>,
    /// A call's offset, with its [`Roles`].
    uses: Box<[u16]>,
}

impl Chunk {
    /// The offsets of the calls that have any of these roles.
    pub fn uses(&self, object: ObjectId, roles: Roles) -> impl DoubleEndedIterator<Item = u64> {
        let start = |at: usize| at.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        let uses = self.objects.binary_search(&object).map_or(&[][..], |at| &self.uses[start(at)..start(at + 1)]);
        uses.iter().filter(move |it| **it & roles.bits() != 0).map(|it| u64::from(it & !Roles::all().bits()))
    }
}

#[derive(Default)]
pub struct ChunkBuilder {
    kinds: Vec<u32>,
    uses: Vec<(ObjectId, u16, Roles)>,
}

impl ChunkBuilder {
    pub fn is_full(&self) -> bool {
        self.kinds.len() == CHUNK_CALLS
    }

    /// Takes in the next call, with the state before it.
    pub fn add(&mut self, kind: u32, call: &Call, state: &State) {
        let offset = self.kinds.len() as u16;
        let mut note = |object, roles| self.uses.push((object, offset, roles | Roles::USES));
        call.uses().for_each(|(_, object)| note(object, Roles::USES));
        for (_, object) in call.created() {
            note(object, if call.upload().is_some() { Roles::CREATES | Roles::MAY_CHANGE } else { Roles::CREATES });
        }
        if call.function.enqueues {
            for access in state.accesses(call) {
                note(access.object, if access.arg.is_some() { Roles::ARGUMENT } else { Roles::USES });
                note(access.owner, roles_for_owner(call, &access, state));
            }
            // A stray write, or the app's own store to shared memory, shows only in a snapshot.
            let is_unchanged = |after: &Snapshot| {
                changes::pairs(call, after.object).any(|pair| pair.1 == after && pair.0.data == after.data)
            };
            let later = call.snapshots().filter(|it| it.moment != Moment::Before && !is_unchanged(it));
            later.for_each(|it| note(it.object, Roles::MAY_CHANGE));
        }
        self.kinds.push(kind);
    }

    pub fn finish(mut self) -> Chunk {
        self.uses.sort_by_key(|(object, ..)| *object);
        let (mut objects, mut ends, mut uses) = (Vec::new(), Vec::new(), Vec::new());
        for of_object in self.uses.chunk_by(|a, b| a.0 == b.0) {
            let by_call = of_object.chunk_by(|a, b| a.1 == b.1);
            uses.extend(by_call.map(|same| same.iter().fold(same[0].1, |all, (.., roles)| all | roles.bits())));
            objects.push(of_object[0].0);
            ends.push(uses.len() as u32);
        }
        Chunk { kinds: self.kinds.into(), objects: objects.into(), ends: ends.into(), uses: uses.into() }
    }
}

fn roles_for_owner(call: &Call, access: &Access, state: &State) -> Roles {
    let (writes, mut roles) = (access.writes && call.succeeded(), Roles::USES);
    // Where the snapshots tell, they decide.
    roles.set(Roles::MAY_CHANGE, writes && changes::pairs(call, access.owner).next().is_none());
    let is_new = state.memory(access.owner).is_some_and(|owner| owner.untouched.overlaps(access.layout.span()));
    let has_masks = call.facts().any(|fact| matches!(fact, Fact::Unwritten(masks) if masks.object == access.owner));
    roles.set(Roles::FINDS_NEW, has_masks || (writes && is_new && samples::runs_kernels(call)));
    roles
}
