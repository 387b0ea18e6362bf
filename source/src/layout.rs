//! Where the scalars of an OpenCL C type lie in memory.

use std::sync::Arc;

/// A type that needs more steps than this to find one scalar in has no layout.
const MAX_LOOKUP_COST: u32 = 512;

/// A scalar type of OpenCL C, listed by rising rank. Pointers, `size_t`, `bool` and enums are the integers of their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the OpenCL C type of that name")]
pub enum Scalar {
    Char,
    UChar,
    Short,
    UShort,
    Int,
    UInt,
    Long,
    ULong,
    Half,
    Float,
    Double,
}

impl Scalar {
    const ALL: [(Self, &str, usize); 11] = [
        (Self::Char, "char", 1),
        (Self::UChar, "uchar", 1),
        (Self::Short, "short", 2),
        (Self::UShort, "ushort", 2),
        (Self::Int, "int", 4),
        (Self::UInt, "uint", 4),
        (Self::Long, "long", 8),
        (Self::ULong, "ulong", 8),
        (Self::Half, "half", 2),
        (Self::Float, "float", 4),
        (Self::Double, "double", 8),
    ];

    /// Its name in OpenCL C.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Its size in bytes.
    pub fn size(self) -> usize {
        Self::ALL[self as usize].2
    }

    /// Whether it is `half`, `float` or `double`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Half | Self::Float | Self::Double)
    }

    /// The scalar and the number of lanes of a name such as `uint` or `float4`.
    pub fn parse_vector(name: &[u8]) -> Option<(Self, u8)> {
        Self::ALL.iter().find_map(|&(scalar, prefix, _)| match name.strip_prefix(prefix.as_bytes())? {
            b"" => Some((scalar, 1)),
            b"16" => Some((scalar, 16)),
            [digit @ (b'2' | b'3' | b'4' | b'8')] => Some((scalar, digit - b'0')),
            _ => None,
        })
    }
}

/// The layout of one type. Its size is never 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeLayout {
    pub(crate) name: String,
    size: u64,
    pub(crate) align: u64,
    shape: TypeShape,
    uniform: Option<Scalar>,
    /// The most steps that [`Self::scalar_at`] takes.
    cost: u32,
}

/// What a [`TypeLayout`] is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeShape {
    /// A scalar and a number of lanes, which is 1 for the scalar itself.
    Vector(Scalar, u8),
    /// Elements, and how many.
    Array(Arc<TypeLayout>, u64),
    /// The fields of a struct, in order.
    Struct(Vec<Field>),
    /// The members of a union.
    Union(Vec<Field>),
}

/// A member of a struct or union.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Empty if it is anonymous.
    pub name: String,
    /// In bytes from the start of the struct.
    pub offset: u64,
    /// Its type.
    pub layout: Arc<TypeLayout>,
}

/// One scalar inside a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarPlace {
    /// Its type.
    pub scalar: Scalar,
    /// The offset of its first byte.
    pub offset: u64,
}

impl TypeLayout {
    /// A scalar (with 1 lane) or a vector. Three lanes take the room of four.
    pub fn vector(scalar: Scalar, lanes: u8) -> Self {
        let name = if lanes > 1 { format!("{}{lanes}", scalar.name()) } else { scalar.name().into() };
        let size = scalar.size() as u64 * u64::from(lanes).next_power_of_two();
        Self { name, size, align: size, shape: TypeShape::Vector(scalar, lanes), uniform: Some(scalar), cost: 1 }
    }

    pub(crate) fn array(element: Arc<Self>, count: u64) -> Option<Self> {
        let Self { align, uniform, cost, .. } = *element;
        let size = element.size.checked_mul(count).filter(|&size| size > 0 && cost < MAX_LOOKUP_COST)?;
        let name = format!("{}[{count}]", element.name);
        Some(Self { name, size, align, shape: TypeShape::Array(element, count), uniform, cost: cost + 1 })
    }

    /// A struct or union of members that each come with a name and an alignment, aligned to at least `align`.
    pub(crate) fn record(members: Vec<(String, Arc<Self>, u64)>, union: bool, mut align: u64) -> Option<Self> {
        let mut uniform = members.first()?.1.uniform;
        let (mut end, mut cost, mut fields) = (0u64, 0u32, Vec::new());
        for (name, layout, member_align) in members {
            let offset = if union { 0 } else { end.checked_next_multiple_of(member_align)? };
            end = end.max(offset.checked_add(layout.size)?);
            align = align.max(member_align);
            cost = if union { cost.saturating_add(layout.cost) } else { cost.max(layout.cost) };
            uniform = uniform.filter(|&scalar| layout.uniform == Some(scalar) && offset % scalar.size() as u64 == 0);
            fields.push(Field { name, offset, layout });
        }
        let size = end.checked_next_multiple_of(align).filter(|_| cost < MAX_LOOKUP_COST)?;
        let (name, shape) =
            if union { ("union", TypeShape::Union(fields)) } else { ("struct", TypeShape::Struct(fields)) };
        Some(Self { name: name.into(), size, align, shape, uniform, cost: cost + 1 })
    }

    /// As the source would write it: `float4`, `struct body`, or the typedef of an unnamed struct.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `sizeof` it.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What it is made of.
    pub fn shape(&self) -> &TypeShape {
        &self.shape
    }

    /// The type of its scalars, if all have one type.
    pub fn uniform(&self) -> Option<Scalar> {
        self.uniform
    }

    /// The scalar that holds the byte at `offset` in an array of this type, or `None` for padding. Where the members
    /// of a union disagree, it is that byte as a `uchar`.
    pub fn scalar_at(&self, offset: u64) -> Option<ScalarPlace> {
        let within = offset % self.size;
        let in_field = |field: &Field| {
            let inner = within.checked_sub(field.offset).filter(|&inner| inner < field.layout.size)?;
            field.layout.scalar_at(inner).map(|place| ScalarPlace { offset: place.offset + field.offset, ..place })
        };
        let place = match &self.shape {
            &TypeShape::Vector(scalar, lanes) => {
                let lane = within / scalar.size() as u64;
                (lane < lanes.into()).then_some(ScalarPlace { scalar, offset: lane * scalar.size() as u64 })
            }
            TypeShape::Array(element, _) => element.scalar_at(within),
            TypeShape::Struct(fields) => in_field(field_before(fields, within)?),
            TypeShape::Union(fields) => {
                let byte = ScalarPlace { scalar: Scalar::UChar, offset: within };
                fields.iter().filter_map(in_field).reduce(|a, b| if a == b { a } else { byte })
            }
        }?;
        Some(ScalarPlace { offset: place.offset + (offset - within), ..place })
    }

    /// How source would select the scalar at `offset` within one element: `.position.y`, `.weights[3]`.
    pub fn path_at(&self, offset: u64) -> String {
        let within = offset % self.size;
        match &self.shape {
            TypeShape::Vector(_, 1) | TypeShape::Union(_) => String::new(),
            TypeShape::Vector(scalar, lanes) => match within as usize / scalar.size() {
                lane @ ..4 if *lanes <= 4 => format!(".{}", ['x', 'y', 'z', 'w'][lane]),
                lane => format!(".s{lane:x}"),
            },
            TypeShape::Array(element, _) => format!("[{}]{}", within / element.size, element.path_at(within)),
            TypeShape::Struct(fields) => field_before(fields, within).map_or_else(String::new, |field| {
                let dot = if field.name.is_empty() { "" } else { "." };
                format!("{dot}{}{}", field.name, field.layout.path_at(within - field.offset))
            }),
        }
    }
}

/// The last field that starts at or before `offset`.
fn field_before(fields: &[Field], offset: u64) -> Option<&Field> {
    fields[..fields.partition_point(|field| field.offset <= offset)].last()
}
