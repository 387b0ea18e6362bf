//! The types of a SPIR-V module and of its values, laid out as in OpenCL C.

use super::instructions::{Id, Instruction};
use crate::layout::{Scalar, TypeLayout, TypeShape};
use crate::program::ParameterKind;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{AccessQualifier, AddressingModel, Op, StorageClass};
use std::sync::Arc;

/// Names are cut to this many bytes, since that of an array holds its element's.
const MAX_NAME: usize = 200;

#[derive(Debug)]
pub(super) enum Type {
    /// A number, a vector or a struct.
    Data(Arc<TypeLayout>),
    /// With the type of its innermost elements.
    Array(Arc<TypeLayout>, Id),
    /// With what it points to, unless it is untyped.
    Pointer(StorageClass, Option<Id>),
    /// An image, sampler, pipe or queue, and whether a kernel only reads it.
    Object(ParameterKind, bool),
    /// One that has no layout.
    Other,
}

#[derive(Debug, Default)]
pub(super) struct Types {
    types: FxHashMap<Id, Type>,
    /// The type of each value.
    values: FxHashMap<Id, Id>,
    /// The integer constants, which arrays take their lengths from.
    constants: FxHashMap<Id, u64>,
    packed: FxHashSet<Id>,
    has_short_pointers: bool,
}

impl Types {
    pub fn get(&self, id: Id) -> Option<&Type> {
        self.types.get(&id)
    }

    pub fn type_of(&self, value: Id) -> Option<Id> {
        self.values.get(&value).copied()
    }

    /// Notes that a struct, which is declared later, has no padding.
    pub fn pack(&mut self, id: Id) {
        self.packed.insert(id);
    }

    /// What the memory behind a pointer to this type holds. `None` for bytes, which compilers use for any type.
    pub fn element(&self, pointee: Id) -> Option<Id> {
        let element = if let Type::Array(_, element) = self.get(pointee)? { *element } else { pointee };
        (self.layout(element, false)?.size() > 1).then_some(element)
    }

    pub fn layout(&self, id: Id, is_unsigned: bool) -> Option<Arc<TypeLayout>> {
        let layout = match self.get(id)? {
            Type::Data(layout) | Type::Array(layout, _) => layout,
            Type::Pointer(..) => {
                return Some(number(if self.has_short_pointers { Scalar::UInt } else { Scalar::ULong }));
            }
            Type::Object(..) | Type::Other => return None,
        };
        Some(match *layout.shape() {
            TypeShape::Vector(scalar, lanes) if is_unsigned => TypeLayout::vector(unsigned(scalar), lanes).into(),
            _ => layout.clone(),
        })
    }

    /// Takes in the module's next instruction.
    pub fn add(&mut self, instruction @ Instruction { op, operands }: Instruction, names: &FxHashMap<Id, Vec<u8>>) {
        match (op, operands) {
            (Some(Op::MemoryModel), [model, ..]) => {
                self.has_short_pointers = *model == AddressingModel::Physical32 as u32
            }
            (Some(op), [id, ..]) if op.is_type() || op == Op::TypeForwardPointer => {
                let declared = self.declared(instruction, names).unwrap_or(Type::Other);
                self.types.insert(*id, declared);
            }
            // Only an instruction that gives a value starts with a type, whichever extension it is from.
            (_, [of, id, rest @ ..]) if self.types.contains_key(of) => {
                self.values.insert(*id, *of);
                if op == Some(Op::Constant) {
                    self.constants.insert(*id, rest.iter().take(2).rfold(0, |high, low| high << 32 | u64::from(*low)));
                }
            }
            _ => {}
        }
    }

    fn declared(&self, Instruction { op, operands }: Instruction, names: &FxHashMap<Id, Vec<u8>>) -> Option<Type> {
        let reads_only = |access: Option<&u32>| access == Some(&(AccessQualifier::ReadOnly as u32));
        Some(match (op?, operands) {
            (Op::TypeInt, &[_, bits, _]) => {
                Type::Data(sized(bits, [Scalar::Char, Scalar::Short, Scalar::Int, Scalar::Long])?)
            }
            // A further operand would name another encoding than IEEE 754's.
            (Op::TypeFloat, &[_, bits]) => Type::Data(sized(bits, [Scalar::Half, Scalar::Float, Scalar::Double])?),
            (Op::TypeVector, &[_, lane, lanes @ (2 | 3 | 4 | 8 | 16)]) => {
                Type::Data(TypeLayout::vector(self.layout(lane, false)?.uniform()?, lanes as u8).into())
            }
            (Op::TypeArray, &[_, element, length]) => {
                let mut layout = TypeLayout::array(self.layout(element, false)?, *self.constants.get(&length)?)?;
                layout.name = layout.name.chars().take(MAX_NAME).collect();
                let innermost = if let Type::Array(_, inner) = self.get(element)? { *inner } else { element };
                Type::Array(layout.into(), innermost)
            }
            (Op::TypeStruct, [id, members @ ..]) => Type::Data(self.structure(*id, members, names.get(id))?.into()),
            (Op::TypePointer, &[_, class, to]) => Type::Pointer(StorageClass::from_u32(class)?, Some(to)),
            (Op::TypeUntypedPointerKHR | Op::TypeForwardPointer, &[_, class]) => {
                Type::Pointer(StorageClass::from_u32(class)?, None)
            }
            (Op::TypeImage, _) => Type::Object(ParameterKind::Image, reads_only(operands.get(8))),
            (Op::TypePipe, _) => Type::Object(ParameterKind::Pipe, reads_only(operands.get(1))),
            (Op::TypeSampler, _) => Type::Object(ParameterKind::Sampler, true),
            (Op::TypeQueue, _) => Type::Object(ParameterKind::Queue, true),
            _ => return None,
        })
    }

    fn structure(&self, id: Id, members: &[Id], name: Option<&Vec<u8>>) -> Option<TypeLayout> {
        let members = members.iter().enumerate().map(|(at, member)| {
            let layout = self.layout(*member, false)?;
            let align = if self.packed.contains(&id) { 1 } else { layout.align };
            Some((format!("field{at}"), layout, align))
        });
        let mut layout = TypeLayout::record(members.collect::<Option<_>>()?, false, 1)?;
        // LLVM writes `struct.name` and `class.name`. A union looks like its largest member, which it may not hold.
        let name = name.map(|name| String::from_utf8_lossy(name)).unwrap_or_default();
        if name.starts_with("union.") {
            let bytes = TypeLayout::array(number(Scalar::UChar), layout.size())?;
            layout = TypeLayout::record(vec![(String::new(), bytes.into(), layout.align)], true, 1)?;
        }
        if !name.is_empty() {
            layout.name = name.replacen('.', " ", 1).chars().filter(|c| !c.is_control()).take(MAX_NAME).collect();
        }
        Some(layout)
    }
}

fn number(scalar: Scalar) -> Arc<TypeLayout> {
    TypeLayout::vector(scalar, 1).into()
}

fn sized(bits: u32, scalars: impl IntoIterator<Item = Scalar>) -> Option<Arc<TypeLayout>> {
    scalars.into_iter().find(|scalar| 8 * scalar.size() as u32 == bits).map(number)
}

fn unsigned(scalar: Scalar) -> Scalar {
    match scalar {
        Scalar::Char => Scalar::UChar,
        Scalar::Short => Scalar::UShort,
        Scalar::Int => Scalar::UInt,
        Scalar::Long => Scalar::ULong,
        other => other,
    }
}
