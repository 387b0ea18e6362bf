//! Works out what a kernel's pointers really point to.

use clreplay_source::{Behaviour, Layout, Options, Program, Scalar, Shape, Signature, Usage};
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
    pub(crate) elements: Vec<(Arc<Layout>, Typing)>,
}

impl KernelTypes {
    /// `None` if `program`, built with `options`, does not define `kernel`.
    pub fn new(program: &Program, kernel: &[u8], options: &Options) -> Option<Self> {
        let signature = program.signature(kernel)?;
        let behaviour = program.behaviour(kernel);
        let usage = |index| behaviour.as_ref().and_then(|behaviour| behaviour.parameters.get(index));
        let parameters = signature.parameters.iter().enumerate();
        let elements = parameters.map(|(index, parameter)| element(parameter.layout.as_ref(), usage(index))).collect();
        Some(Self { signature, behaviour, fast_math: options.is_fast_math(), elements })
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Typing {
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

pub(crate) fn scalars(scalar: Scalar) -> Arc<Layout> {
    Layout::vector(scalar, 1).into()
}

/// What a pointer really points to: the type that the kernel writes through it, where that says more than the
/// declared one.
fn element(declared: Option<&Arc<Layout>>, usage: Option<&Usage>) -> (Arc<Layout>, Typing) {
    let as_declared = match declared {
        Some(layout) => (layout.clone(), Typing::Declared),
        None => (scalars(Scalar::UChar), Typing::Unknown),
    };
    let views = usage.map(|usage| if usage.written { &usage.stored_as } else { &usage.loaded_as });
    let views: Vec<&Arc<Layout>> = views.and_then(|all| all.iter().map(Option::as_ref).collect()).unwrap_or_default();
    let Some(widest) = views.iter().copied().max_by_key(|view| view.size()) else { return as_declared };
    let is_float = |layout: &Layout| layout.uniform().is_some_and(Scalar::is_float);
    let has_padding = |layout: &Layout| !matches!(layout.shape(), Shape::Vector(_, lanes) if *lanes != 3);
    // Casts of a struct reach its fields, and integer casts of floats and of `long`s reach their bits.
    if declared.is_some_and(|declared| {
        !matches!(declared.shape(), Shape::Vector(..))
            || (declared.uniform().is_some_and(|it| it.size() == 8)
                && !views.iter().any(|view| view.uniform().is_none_or(Scalar::is_float)))
            || (is_float(declared) && !views.iter().any(|view| is_float(view)))
            || (views.iter().all(|view| view.uniform() == declared.uniform())
                && widest.size() <= declared.size()
                && if has_padding(declared) {
                    views.contains(&declared)
                } else {
                    !views.iter().all(|it| has_padding(it))
                })
    }) {
        return as_declared;
    }
    let typing = |scalar| if declared.and_then(|of| of.uniform()) == scalar { Typing::Declared } else { Typing::Cast };
    let Some(kinds) = views.iter().map(|view| view.uniform()).collect::<Option<Vec<Scalar>>>() else {
        return if views.len() == 1 { (widest.clone(), Typing::Cast) } else { as_declared };
    };
    let first = kinds.iter().copied().find(|scalar| scalar.is_float()).unwrap_or(kinds[0]);
    if kinds.iter().all(|&scalar| scalar == first) {
        let element = if views.len() > 1 && has_padding(widest) { scalars(first) } else { widest.clone() };
        (element, typing(Some(first)))
    } else if first.is_float() && kinds.iter().all(|&other| other == first || (!other.is_float() && other.size() >= 4))
    {
        (scalars(first), Typing::Mixed)
    } else {
        as_declared
    }
}
