//! The values that stand for arguments and results.

use crate::Text;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A call's number, from 0 across the file, in the order of entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallIndex(pub u64);

impl fmt::Display for CallIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Stands for a handle. Ids are unique across kinds and processes, and never reused. A handle that no recorded call
/// returned gets an id too, which nothing creates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId(pub u64);

impl ObjectId {
    /// The null handle.
    pub const NULL: Self = Self(0);

    /// The id, unless it is null.
    pub fn non_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A pointer into an SVM or USM allocation, or a device address in a buffer. In a list, a null allocation stands for a
/// pointer outside them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pointer {
    /// The allocation.
    pub allocation: ObjectId,
    /// Bytes from its start.
    pub offset: u64,
}

/// A stored block's number, from 0 across the file. Equal contents are stored once, so they have one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlockId(pub u64);

/// Blocks that follow one another in a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// The first block.
    pub first: BlockId,
    /// How many blocks.
    pub count: u64,
    /// Whether they are all the first block, rather than it and those numbered after it.
    pub repeats: bool,
}

/// Bytes of any length. A blob is whole in itself, and within one trace, equal blobs mean equal bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Blob {
    /// A few bytes, kept in the record.
    Inline(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Bytes cut into blocks of [`Blob::BLOCK_SIZE`], of which only the last may be shorter.
    Blocks {
        /// The number of bytes.
        len: u64,
        /// The blocks, in order.
        runs: Vec<Run>,
    },
}

impl Blob {
    /// The size of a block, in bytes.
    pub const BLOCK_SIZE: usize = 32 << 10;

    /// The most bytes that are kept inline. Equal bytes give equal blobs only if no shorter blob is made of blocks.
    pub const MAX_INLINE: usize = 256;

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Blocks { len, .. } => *len,
        }
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its blocks, in order. An inline blob has none.
    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        let runs = if let Self::Blocks { runs, .. } = self { runs.as_slice() } else { &[] };
        let blocks = runs.iter().flat_map(|run| {
            (0..run.count).map(|step| BlockId(run.first.0.wrapping_add(if run.repeats { 0 } else { step })))
        });
        blocks.take(self.len().div_ceil(Self::BLOCK_SIZE as u64) as usize)
    }
}

/// An argument or a result. Each [`Role`](crate::Role) says which of these stand for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    /// A null pointer or handle, or no value.
    #[default]
    Null,
    /// A pointer that is not null, whose target is not kept here.
    Present,
    /// An integer.
    Number(u64),
    /// A handle.
    Object(ObjectId),
    /// A few bytes.
    Bytes(Text),
    /// An array or a structure of integers.
    Numbers(Vec<u64>),
    /// An array of handles.
    Objects(Vec<ObjectId>),
    /// An array of strings, with `None` for a null pointer.
    Texts(Vec<Option<Text>>),
    /// An array of sources or binaries, with `None` for a null pointer.
    Blobs(Vec<Option<Blob>>),
    /// A pointer into an allocation.
    Pointer(Pointer),
    /// An array of pointers.
    Pointers(Vec<Pointer>),
    /// Eight bytes of a kernel argument that equal this object's handle, where nothing says which was meant.
    Either(u64, ObjectId),
}

/// Each accessor gives an empty answer for a value of another sort, so that a malformed trace needs no special path.
impl Value {
    /// The integer, or 0.
    pub fn number(&self) -> u64 {
        if let Self::Number(number) = self { *number } else { 0 }
    }

    /// The handle, unless it is null.
    pub fn object(&self) -> Option<ObjectId> {
        if let Self::Object(id) | Self::Either(_, id) = self { id.non_null() } else { None }
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    /// The integers.
    pub fn numbers(&self) -> &[u64] {
        if let Self::Numbers(numbers) = self { numbers } else { &[] }
    }

    /// The one handle, or all of them.
    pub fn objects(&self) -> &[ObjectId] {
        match self {
            Self::Object(id) => std::slice::from_ref(id),
            Self::Objects(ids) => ids,
            _ => &[],
        }
    }

    /// The sources or binaries that are not null.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        (if let Self::Blobs(blobs) = self { blobs.as_slice() } else { &[] }).iter().flatten()
    }

    /// The one pointer, or all of them.
    pub fn pointers(&self) -> &[Pointer] {
        match self {
            Self::Pointer(pointer) => std::slice::from_ref(pointer),
            Self::Pointers(pointers) => pointers,
            _ => &[],
        }
    }

    /// The value for `key` in a property list.
    pub fn property(&self, key: u64) -> Option<u64> {
        self.numbers().chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1])
    }
}
