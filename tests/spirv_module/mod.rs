//! Assembles small SPIR-V modules.

use spirv::{AddressingModel, BuiltIn, Capability, Decoration, ExecutionModel, MemoryModel, Op, StorageClass};

/// The name that SYCL gives to a kernel of the type `math::Scale<float>`.
pub const SCALE: &str = "_ZTSN4math5ScaleIfEE";

pub const GLOBAL: u32 = StorageClass::CrossWorkgroup as u32;

pub struct Module(pub Vec<u32>);

impl Module {
    /// One whose ids are below 64.
    pub fn new() -> Self {
        let mut module = Self(vec![spirv::MAGIC_NUMBER, 0x0001_0000, 0, 64, 0]);
        for capability in [Capability::Addresses, Capability::Kernel, Capability::Int64, Capability::Int8] {
            module.add(Op::Capability, &[capability as u32]);
        }
        module.add(Op::MemoryModel, &[AddressingModel::Physical64 as u32, MemoryModel::OpenCL as u32]);
        module
    }

    pub fn add(&mut self, op: Op, operands: &[u32]) {
        self.0.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.0.extend(operands);
    }

    /// Adds an instruction with a string among its operands.
    pub fn add_text(&mut self, op: Op, before: &[u32], text: &str, after: &[u32]) {
        let padded = [text.as_bytes(), &[0; 4]].concat();
        let words = Vec::from_iter(padded.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        self.add(op, &[before, &words, after].concat());
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

/// Numbers these names from 1.
pub fn ids<const COUNT: usize>() -> [u32; COUNT] {
    std::array::from_fn(|at| at as u32 + 1)
}

/// `scaled[i] = values[i] * factor`, where `scaled` is declared as a pointer to bytes.
pub fn scale() -> Module {
    let [kernel, global_id, values, scaled, factor, void, byte, long, float, long3, rest @ ..] = ids::<24>();
    let [to_long3, to_float, to_byte, signature, entry, all_ids, i, from, floats, to, value, product, ..] = rest;
    let mut module = Module::new();
    module.add_text(Op::EntryPoint, &[ExecutionModel::Kernel as u32, kernel], SCALE, &[global_id]);
    for (id, name) in [(values, "values"), (scaled, "scaled"), (factor, "factor")] {
        module.add_text(Op::Name, &[id], name, &[]);
    }
    module.add(Op::Decorate, &[global_id, Decoration::BuiltIn as u32, BuiltIn::GlobalInvocationId as u32]);
    module.add(Op::TypeVoid, &[void]);
    module.add(Op::TypeInt, &[byte, 8, 0]);
    module.add(Op::TypeInt, &[long, 64, 0]);
    module.add(Op::TypeFloat, &[float, 32]);
    module.add(Op::TypeVector, &[long3, long, 3]);
    module.add(Op::TypePointer, &[to_long3, StorageClass::Input as u32, long3]);
    module.add(Op::TypePointer, &[to_float, GLOBAL, float]);
    module.add(Op::TypePointer, &[to_byte, GLOBAL, byte]);
    module.add(Op::TypeFunction, &[signature, void, to_float, to_byte, float]);
    module.add(Op::Variable, &[to_long3, global_id, StorageClass::Input as u32]);
    module.add(Op::Function, &[void, kernel, 0, signature]);
    for parameter in [[to_float, values], [to_byte, scaled], [float, factor]] {
        module.add(Op::FunctionParameter, &parameter);
    }
    module.add(Op::Label, &[entry]);
    module.add(Op::Load, &[long3, all_ids, global_id]);
    module.add(Op::CompositeExtract, &[long, i, all_ids, 0]);
    module.add(Op::InBoundsPtrAccessChain, &[to_float, from, values, i]);
    module.add(Op::Bitcast, &[to_float, floats, scaled]);
    module.add(Op::InBoundsPtrAccessChain, &[to_float, to, floats, i]);
    module.add(Op::Load, &[float, value, from]);
    module.add(Op::FMul, &[float, product, value, factor]);
    module.add(Op::Store, &[to, product]);
    module.add(Op::Return, &[]);
    module.add(Op::FunctionEnd, &[]);
    module
}
