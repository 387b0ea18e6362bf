//! Reads the signatures of a SPIR-V module's kernels.
//!
//! Each instruction states its own length, so those of unknown extensions are skipped, and a module that is not valid
//! only gives fewer answers.

mod instructions;
mod pointer_flow;
mod types;

use crate::behaviour::Usage;
use crate::program::{Parameter, ParameterKind, Signature};
use crate::syntax::AddressSpace;
use instructions::{Id, Instruction, instructions, text};
use pointer_flow::PointerFlow;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, ExecutionMode, FunctionParameterAttribute, Op, StorageClass};
use types::{Type, Types};

/// What a SPIR-V module says of its kernels.
#[derive(Debug, Default)]
pub struct SpirvModule {
    kernels: Vec<(Vec<u8>, Id)>,
    names: FxHashMap<Id, Vec<u8>>,
    /// The translator from LLVM can keep a kernel's types as OpenCL C names them, in a string.
    type_lists: Vec<Vec<u8>>,
    group_sizes: FxHashMap<Id, [u64; 3]>,
    attributes: FxHashSet<(Id, FunctionParameterAttribute)>,
    /// The parameters of each function.
    parameters: FxHashMap<Id, Vec<Id>>,
    types: Types,
    flow: PointerFlow,
}

impl SpirvModule {
    /// Whether these bytes start as a module does.
    pub fn is_module(bytes: &[u8]) -> bool {
        instructions::word_reader(bytes).is_some()
    }

    /// `None` unless the bytes start as a module does.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let read_word = instructions::word_reader(bytes)?;
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(read_word));
        let (mut module, mut function, mut decorations) = (Self::default(), 0, FxHashMap::default());
        for instruction @ Instruction { op, operands } in instructions(&words) {
            match (op, operands) {
                (Some(Op::EntryPoint), [_, id, name @ ..]) => module.kernels.push((text(name), *id)),
                (Some(Op::Name), [id, name @ ..]) => _ = module.names.insert(*id, text(name)),
                (Some(Op::String), [_, string @ ..]) => {
                    module.type_lists.extend(text(string).strip_prefix(b"kernel_arg_type.").map(<[u8]>::to_vec));
                }
                (Some(Op::ExecutionMode), &[id, mode, x, y, z]) if mode == ExecutionMode::LocalSize as u32 => {
                    module.group_sizes.insert(id, [x, y, z].map(u64::from));
                }
                (Some(Op::Decorate), [id, decoration @ ..]) => {
                    module.decorate(*id, decoration);
                    decorations.entry(*id).or_insert_with(Vec::new).push(decoration);
                }
                (Some(Op::GroupDecorate), [group, targets @ ..]) => {
                    for decoration in decorations.get(group).into_iter().flatten().take(MAX_GROUPED) {
                        targets.iter().for_each(|id| module.decorate(*id, decoration));
                    }
                }
                (Some(Op::Function), [_, id, ..]) => function = *id,
                (Some(Op::FunctionParameter), [_, id]) => module.parameters.entry(function).or_default().push(*id),
                _ => {}
            }
            module.types.add(instruction, &module.names);
        }
        module.flow = PointerFlow::new(&words, &module.parameters, &module.types);
        Some(module)
    }

    fn decorate(&mut self, id: Id, decoration: &[u32]) {
        match (decoration.first().copied().and_then(Decoration::from_u32), decoration) {
            (Some(Decoration::CPacked), _) => self.types.pack(id),
            (Some(Decoration::FuncParamAttr), &[_, attribute]) => {
                self.attributes.extend(FunctionParameterAttribute::from_u32(attribute).map(|it| (id, it)));
            }
            _ => {}
        }
    }

    /// The names of its kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = &[u8]> {
        self.kernels.iter().map(|(name, _)| &name[..])
    }

    /// How a kernel is declared, with the types that it is seen to load and store through each parameter. The other
    /// fields of a [`Usage`] say nothing.
    pub fn signature(&self, kernel: &[u8]) -> Option<(Signature, Vec<Usage>)> {
        let (_, function) = self.kernels.iter().find(|(name, _)| name == kernel)?;
        let ids = self.parameters.get(function).map_or(&[][..], Vec::as_slice);
        if ids.len() > MAX_PARAMETERS {
            return None;
        }
        let list = self.type_lists.iter().find_map(|list| list.strip_prefix(kernel)?.strip_prefix(b"."));
        let mut type_names = list.unwrap_or_default().split(|byte| *byte == b',');
        let parameters = ids.iter().map(|id| self.parameter(*id, type_names.next().unwrap_or_default()));
        let (parameters, usages) = parameters.unzip();
        Some((Signature { parameters, required_group_size: self.group_sizes.get(function).copied() }, usages))
    }

    fn parameter(&self, id: Id, type_name: &[u8]) -> (Parameter, Usage) {
        let has = |attribute| self.attributes.contains(&(id, attribute));
        // SPIR-V's integers have no sign.
        let is_unsigned = type_name.starts_with(b"u") || has(FunctionParameterAttribute::Zext);
        let layout = |of: Id| self.types.layout(of, is_unsigned);
        let of = self.types.type_of(id).unwrap_or_default();
        let (kind, read_only, declared) = match self.types.get(of) {
            Some(&Type::Pointer(StorageClass::Function, to)) => (ParameterKind::Value, true, to.and_then(layout)),
            Some(&Type::Pointer(class, to)) => {
                let space = address_space(class);
                let read_only = space == Some(AddressSpace::Constant) || has(FunctionParameterAttribute::NoWrite);
                let element = to.and_then(|to| self.types.element(to)).and_then(layout);
                (space.map_or(ParameterKind::Unknown, ParameterKind::Pointer), read_only, element)
            }
            Some(&Type::Object(kind, read_only)) => (kind, read_only, None),
            Some(Type::Data(_) | Type::Array(..)) => (ParameterKind::Value, true, layout(of)),
            Some(Type::Other) | None => (ParameterKind::Unknown, false, None),
        };
        let mut usage = Usage::default();
        for access in self.flow.accesses(id) {
            let (types, seen) =
                (if access.is_store { &mut usage.stored_as } else { &mut usage.loaded_as }, access.of.and_then(layout));
            if !types.contains(&seen) {
                types.push(seen);
            }
        }
        (usage.read, usage.written) = (!usage.loaded_as.is_empty(), !usage.stored_as.is_empty());
        // A kernel is often a wrapper, and only the function that it calls has names.
        let name = self.names.get(&id).or_else(|| self.names.get(&self.flow.passed_on_as(id)?));
        (Parameter { name: name.cloned().unwrap_or_default(), kind, read_only, layout: declared }, usage)
    }
}

/// The most decorations that one group gives to its targets.
const MAX_GROUPED: usize = 16;

/// No device takes more arguments, and each costs a search through the module.
const MAX_PARAMETERS: usize = 1024;

fn address_space(class: StorageClass) -> Option<AddressSpace> {
    match class {
        StorageClass::CrossWorkgroup | StorageClass::DeviceOnlyALTERA | StorageClass::HostOnlyALTERA => {
            Some(AddressSpace::Global)
        }
        StorageClass::Workgroup => Some(AddressSpace::Local),
        StorageClass::UniformConstant => Some(AddressSpace::Constant),
        _ => None,
    }
}
