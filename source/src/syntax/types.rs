//! The types that a program declares.

use crate::interned_tokens::Symbol;
use crate::layout::{Scalar, TypeLayout};
use crate::limits::TYPES;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Where a pointer points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AddressSpace {
    /// `private`, `generic`, or not stated.
    #[default]
    Private,
    /// `global`.
    Global,
    /// `constant`.
    Constant,
    /// `local`.
    Local,
}

/// An entry of [`TypeTable`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TypeId(pub(super) usize);

impl TypeId {
    pub const UNKNOWN: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Qualified {
    pub id: TypeId,
    pub space: AddressSpace,
    /// `const`, or `read_only`.
    pub constant: bool,
    /// `write_only` or `read_write`.
    pub writable: bool,
    /// The alignment that an attribute gave to a typedef.
    pub align: Option<u64>,
}

impl Qualified {
    pub fn is_constant(self) -> bool {
        self.constant || self.space == AddressSpace::Constant
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Unknown,
    Void,
    Number(Scalar, u8),
    Pointer(Qualified),
    Array(TypeId, Option<u64>),
    /// The struct or union that was first named at this token.
    Record(usize),
    Image(ImageType),
    Sampler,
    Pipe,
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ImageType {
    /// 1, 2 or 3, not counting the layers of an array.
    pub sides: u8,
    /// Whether it is a depth image, whose pixels are scalars.
    pub depth: bool,
    pub is_array: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct TypeTable {
    pub(super) entries: Vec<(Type, Option<Arc<TypeLayout>>)>,
    ids: FxHashMap<Type, TypeId>,
    pub fields: FxHashMap<(TypeId, Symbol), TypeId>,
    pub typedefs: FxHashMap<Symbol, Qualified>,
    pub tags: FxHashMap<Symbol, TypeId>,
    /// Enumerators and constant integer variables, which array sizes may use.
    pub constants: FxHashMap<Symbol, Option<i64>>,
    /// The integer that is as wide as a pointer.
    pub address: Scalar,
    /// The type of `1.0`.
    pub unsuffixed: Scalar,
    /// Whether `#pragma pack` makes the layout of structs unknown.
    pub packs: bool,
}

impl TypeTable {
    pub fn new(address_bits: u32, unsuffixed: Scalar, packs: bool) -> Self {
        let (entries, ids) = (vec![(Type::Unknown, None)], FxHashMap::from_iter([(Type::Unknown, TypeId::UNKNOWN)]));
        let address = if address_bits == 32 { Scalar::UInt } else { Scalar::ULong };
        let (fields, typedefs, tags, constants) = Default::default();
        Self { entries, ids, fields, typedefs, tags, constants, address, unsuffixed, packs }
    }

    pub fn id(&mut self, of: Type) -> TypeId {
        if let Some(&id) = self.ids.get(&of) {
            return id;
        }
        if self.entries.len() >= TYPES {
            return TypeId::UNKNOWN;
        }
        let layout = match of {
            Type::Number(scalar, lanes) => Some(TypeLayout::vector(scalar, lanes)),
            Type::Pointer(_) => Some(TypeLayout::vector(self.address, 1)),
            Type::Array(element, Some(count)) => {
                self.layout(element).and_then(|of| TypeLayout::array(of.clone(), count))
            }
            _ => None,
        };
        let id = TypeId(self.entries.len());
        self.entries.push((of, layout.map(Arc::new)));
        self.ids.insert(of, id);
        id
    }

    pub fn pointer_to(&mut self, id: TypeId) -> TypeId {
        self.id(Type::Pointer(Qualified { id, ..Qualified::default() }))
    }

    pub fn get(&self, id: TypeId) -> Type {
        self.entries[id.0].0
    }

    pub fn layout(&self, id: TypeId) -> Option<&Arc<TypeLayout>> {
        self.entries[id.0].1.as_ref()
    }

    /// The type that one word of the language stands for.
    pub fn built_in(&self, name: &[u8]) -> Option<Type> {
        let name = name.strip_prefix(b"atomic_").unwrap_or(name);
        Some(match name {
            b"void" => Type::Void,
            b"bool" | b"_Bool" => Type::Number(Scalar::UChar, 1),
            b"size_t" | b"uintptr_t" => Type::Number(self.address, 1),
            b"ptrdiff_t" | b"intptr_t" if self.address == Scalar::UInt => Type::Number(Scalar::Int, 1),
            b"ptrdiff_t" | b"intptr_t" => Type::Number(Scalar::Long, 1),
            b"sampler_t" => Type::Sampler,
            b"queue_t" => Type::Queue,
            b"event_t" | b"clk_event_t" | b"ndrange_t" | b"reserve_id_t" => Type::Unknown,
            [b'i', b'm', b'a', b'g', b'e', sides @ b'1'..=b'3', b'd', .., b'_', b't'] => {
                let is_array = name.windows(5).any(|part| part == b"array");
                Type::Image(ImageType { sides: sides - b'0', depth: name.ends_with(b"depth_t"), is_array })
            }
            _ => Scalar::parse_vector(name).map(|(scalar, lanes)| Type::Number(scalar, lanes))?,
        })
    }
}
