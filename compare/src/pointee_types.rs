//! Works out what a kernel's pointers really point to.

use clreplay_source::{
    Behaviour, BuildOptions, ParsedProgram, Scalar, Signature, SpirvModule, TypeLayout, TypeShape, Usage,
};
use std::sync::Arc;

/// What a kernel's source says about the values that it leaves.
#[derive(Clone, Debug)]
pub struct KernelTypes {
    /// How it is declared.
    pub signature: Signature,
    /// What it may do, if that could be followed.
    pub behaviour: Option<Behaviour>,
    pub(crate) fast_math: bool,
    /// What each parameter really points to.
    pub(crate) elements: Vec<(Arc<TypeLayout>, TypeOrigin)>,
}

impl KernelTypes {
    /// `None` if `program`, built with `options`, does not define `kernel`.
    pub fn new(program: &ParsedProgram, kernel: &[u8], options: &BuildOptions) -> Option<Self> {
        let signature = program.signature(kernel)?;
        let behaviour = program.behaviour(kernel);
        let usage = |index| behaviour.as_ref().and_then(|behaviour| behaviour.parameters.get(index));
        let parameters = signature.parameters.iter().enumerate();
        let elements = parameters.map(|(index, parameter)| element(parameter.layout.as_ref(), usage(index))).collect();
        Some(Self { signature, behaviour, fast_math: options.is_fast_math(), elements })
    }

    /// The same for a kernel of a SPIR-V module, whose behaviour is not followed.
    pub fn of_module(module: &SpirvModule, kernel: &[u8], options: &BuildOptions) -> Option<Self> {
        let (signature, usages) = module.signature(kernel)?;
        let parameters = signature.parameters.iter().zip(&usages);
        let elements = parameters.map(|(parameter, usage)| element(parameter.layout.as_ref(), Some(usage))).collect();
        Some(Self { signature, behaviour: None, fast_math: options.is_fast_math(), elements })
    }

    /// Whether the kernel may write through the argument. An object that is bound to several arguments should be
    /// compared as one of which this is true.
    pub fn may_write(&self, argument: usize) -> bool {
        let declared = || self.signature.parameters.get(argument).is_none_or(|parameter| !parameter.read_only);
        self.usage(argument).map_or_else(declared, |usage| usage.written)
    }

    pub(crate) fn usage(&self, argument: usize) -> Option<&Usage> {
        self.behaviour.as_ref()?.parameters.get(argument)
    }
}

/// How sure it is that memory holds its [`BufferType::element`](crate::BufferType::element).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TypeOrigin {
    Declared,
    /// The kernel casts the pointer to it.
    Cast,
    /// The kernel casts the pointer to this float type, and to integers too.
    Mixed,
    /// Nothing is known, so the element is a byte.
    Unknown,
    /// Nothing is known, but the user gave a tolerance for floats.
    Assumed,
}

pub(crate) fn scalars(scalar: Scalar) -> Arc<TypeLayout> {
    TypeLayout::vector(scalar, 1).into()
}

/// Whether the types that a kernel casts a pointer to say nothing that its declared type does not.
fn is_declared_type_better(declared: &Arc<TypeLayout>, views: &[&Arc<TypeLayout>], widest: &TypeLayout) -> bool {
    let is_float = |layout: &TypeLayout| layout.uniform().is_some_and(Scalar::is_float);
    // Casts of a struct reach its fields, and integer casts of floats and of `long`s reach their bits.
    let is_struct = !matches!(declared.shape(), TypeShape::Vector(..));
    let only_integers = views.iter().all(|view| view.uniform().is_some_and(|it| !it.is_float()));
    let splits_a_long = declared.uniform().is_some_and(|it| it.size() == 8) && only_integers;
    let reads_float_bits = is_float(declared) && !views.iter().any(|view| is_float(view));
    let same_scalars = views.iter().all(|it| it.uniform() == declared.uniform()) && widest.size() <= declared.size();
    let same_padding =
        if has_padding(declared) { views.contains(&declared) } else { !views.iter().all(|it| has_padding(it)) };
    is_struct || splits_a_long || reads_float_bits || (same_scalars && same_padding)
}

fn has_padding(layout: &TypeLayout) -> bool {
    !matches!(layout.shape(), TypeShape::Vector(_, lanes) if *lanes != 3)
}

/// What a pointer really points to: the type that the kernel writes through it, where that says more than the
/// declared one.
fn element(declared: Option<&Arc<TypeLayout>>, usage: Option<&Usage>) -> (Arc<TypeLayout>, TypeOrigin) {
    let as_declared = match declared {
        Some(layout) => (layout.clone(), TypeOrigin::Declared),
        None => (scalars(Scalar::UChar), TypeOrigin::Unknown),
    };
    let views = usage.map(|usage| if usage.written { &usage.stored_as } else { &usage.loaded_as });
    let views: Vec<&Arc<TypeLayout>> =
        views.and_then(|all| all.iter().map(Option::as_ref).collect()).unwrap_or_default();
    let Some(widest) = views.iter().copied().max_by_key(|view| view.size()) else { return as_declared };
    if declared.is_some_and(|declared| is_declared_type_better(declared, &views, widest)) {
        return as_declared;
    }
    let type_origin =
        |scalar| if declared.and_then(|of| of.uniform()) == scalar { TypeOrigin::Declared } else { TypeOrigin::Cast };
    let Some(kinds) = views.iter().map(|view| view.uniform()).collect::<Option<Vec<Scalar>>>() else {
        return if views.len() == 1 { (widest.clone(), TypeOrigin::Cast) } else { as_declared };
    };
    let first = kinds.iter().copied().find(|scalar| scalar.is_float()).unwrap_or(kinds[0]);
    if kinds.iter().all(|&scalar| scalar == first) {
        let element = if views.len() > 1 && has_padding(widest) { scalars(first) } else { widest.clone() };
        (element, type_origin(Some(first)))
    } else if first.is_float() && kinds.iter().all(|&other| other == first || (!other.is_float() && other.size() >= 4))
    {
        (scalars(first), TypeOrigin::Mixed)
    } else {
        as_declared
    }
}
