//! Works out what a memory object holds, from a kernel's source or an image's format.

use super::{Number, Tolerance};
use clreplay_format::ImageShape;
use clreplay_source::{Behaviour, Layout, Options, Place, Program, Scalar, Shape, Signature, Usage};
use opencl_sys as cl;
use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

/// What a kernel's source says about the values that it leaves.
#[derive(Clone, Debug)]
pub struct KernelTypes {
    /// How it is declared.
    pub signature: Signature,
    /// What it may do, if that could be followed.
    pub behaviour: Option<Behaviour>,
    fast_math: bool,
    /// What each parameter really points to.
    elements: Vec<(Arc<Layout>, Typing)>,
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

    fn usage(&self, argument: usize) -> Option<&Usage> {
        self.behaviour.as_ref()?.parameters.get(argument)
    }
}

/// How sure it is that memory holds its [`Subject::element`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Typing {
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

/// The channels of a normalised image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Channels {
    /// Each is a scalar.
    Plain,
    /// Each is a run of bits: its shift and its width. Other bits are padding.
    Packed(&'static [(u32, u32)]),
}

/// What memory holds, and how it was computed.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(super) element: Arc<Layout>,
    /// The offset in the object at which an element starts.
    origin: u64,
    pub(super) typing: Typing,
    pub(super) normalised: Option<Channels>,
    /// The least precise floating-point type that the values are known to have been computed in.
    pub(super) precision: Option<Scalar>,
    /// Some of the floats were only moved, or made from an integer's bits.
    holds_bits: bool,
    /// The [magnitude](Self::magnitude) of those inputs of its launch that are known.
    pub(super) known_input: f64,
    pub(super) cancels: bool,
    /// Fast-math options or `native_` and `half_` functions were at work.
    pub(super) approximate: bool,
    /// The values come through a linear filter, whose precision OpenCL leaves open.
    pub(super) filtered: bool,
    pub(super) unordered: bool,
    /// The kernel lets work-items race for a place by an atomic exchange.
    pub(super) contested: bool,
}

impl Subject {
    /// Memory of which nothing is known.
    pub fn bytes() -> Self {
        static BYTE: LazyLock<Arc<Layout>> = LazyLock::new(|| scalars(Scalar::UChar));
        Self {
            element: BYTE.clone(),
            origin: 0,
            typing: Typing::Unknown,
            normalised: None,
            precision: None,
            holds_bits: false,
            known_input: 0.0,
            cancels: true,
            approximate: false,
            filtered: false,
            unordered: false,
            contested: false,
        }
    }

    /// Bytes that carry no rounding.
    pub(crate) fn exact() -> Self {
        Self { cancels: false, ..Self::bytes() }
    }

    /// An image, whatever wrote it.
    pub fn image(shape: &ImageShape) -> Self {
        let packed = |fields| Some(Channels::Packed(fields));
        let (scalar, normalised) = match shape.channel_type {
            cl::CL_SNORM_INT8 => (Scalar::Char, Some(Channels::Plain)),
            cl::CL_SNORM_INT16 => (Scalar::Short, Some(Channels::Plain)),
            cl::CL_UNORM_INT8 => (Scalar::UChar, Some(Channels::Plain)),
            cl::CL_UNORM_INT16 => (Scalar::UShort, Some(Channels::Plain)),
            cl::CL_UNORM_SHORT_565 => (Scalar::UShort, packed(&[(0, 5), (5, 6), (11, 5)])),
            cl::CL_UNORM_SHORT_555 => (Scalar::UShort, packed(&[(0, 5), (5, 5), (10, 5)])),
            cl::CL_UNORM_INT_101010 => (Scalar::UInt, packed(&[(0, 10), (10, 10), (20, 10)])),
            cl::CL_UNORM_INT_101010_2 => (Scalar::UInt, packed(&[(0, 2), (2, 10), (12, 10), (22, 10)])),
            cl::CL_SIGNED_INT8 => (Scalar::Char, None),
            cl::CL_SIGNED_INT16 => (Scalar::Short, None),
            cl::CL_SIGNED_INT32 => (Scalar::Int, None),
            cl::CL_UNSIGNED_INT8 => (Scalar::UChar, None),
            cl::CL_UNSIGNED_INT16 => (Scalar::UShort, None),
            cl::CL_UNSIGNED_INT32 => (Scalar::UInt, None),
            cl::CL_HALF_FLOAT => (Scalar::Half, None),
            cl::CL_FLOAT => (Scalar::Float, None),
            _ => return Self::bytes(),
        };
        let lanes = if shape.channel_order == cl::CL_sRGBx { 3 } else { 1 };
        Self { element: Layout::vector(scalar, lanes).into(), typing: Typing::Declared, normalised, ..Self::bytes() }
    }

    /// The buffer, shared memory or `image` that is a kernel's argument. `kernel` is `None` without its source.
    pub fn argument(kernel: Option<&KernelTypes>, argument: usize, image: Option<&ImageShape>) -> Self {
        let mut subject = image.map_or_else(Self::bytes, Self::image);
        let Some(kernel) = kernel else { return subject };
        let usage = kernel.usage(argument);
        if let Some(element) = kernel.elements.get(argument).filter(|_| image.is_none()) {
            (subject.element, subject.typing) = element.clone();
        }
        subject.approximate = kernel.fast_math || usage.is_some_and(|usage| usage.approximate);
        if let Some((usage, behaviour)) = usage.zip(kernel.behaviour.as_ref()) {
            subject.filtered = usage.sampled && behaviour.linear_filter;
            subject.contested = behaviour.exchanges;
            let is_integer = subject.element.uniform().is_some_and(|scalar| !scalar.is_float());
            subject.precision = usage.precision.filter(|_| usage.rounded || !is_integer);
            subject.holds_bits = usage.holds_bits && !usage.atomic && image.is_none();
            subject.cancels = usage.cancels || usage.atomic;
            subject.unordered = usage.appended || usage.holds_tickets;
        }
        subject
    }

    /// The same, for an argument that points `offset` bytes into the object that is compared.
    pub fn starting_at(self, offset: u64) -> Self {
        Self { origin: offset, ..self }
    }

    /// The same, for a launch of which some inputs have this [magnitude](Self::magnitude). It serves where they are
    /// not [given](super::Compared::input_magnitude), as when its results are read back.
    pub fn computed_from(self, known_input: f64) -> Self {
        Self { known_input, ..self }
    }

    /// The same, for a launch that read `input` as this device had left it rather than as it was recorded. Whatever
    /// rounding and reordering the input was allowed reaches the output.
    pub fn downstream_of(self, input: &Self) -> Self {
        Self {
            precision: self.precision.into_iter().chain(input.precision).min_by_key(|scalar| scalar.size()),
            cancels: self.cancels || (input.cancels && input.precision.is_some()),
            holds_bits: self.holds_bits && input.precision.is_none(),
            approximate: self.approximate || input.approximate,
            filtered: self.filtered || input.filtered,
            ..self
        }
    }

    /// The same, where the user has said that every value is of this type.
    pub(crate) fn retyped(&self, scalar: Scalar) -> Self {
        Self { element: scalars(scalar), typing: Typing::Declared, normalised: None, holds_bits: false, ..self.clone() }
    }

    /// The type of the elements.
    pub fn element(&self) -> &Layout {
        &self.element
    }

    /// The shift and width of each channel, from the lowest bits, if the elements are packed pixels.
    pub fn bit_fields(&self) -> Option<&'static [(u32, u32)]> {
        if let Some(Channels::Packed(fields)) = self.normalised { Some(fields) } else { None }
    }

    /// The size of the larger values in `contents`: nine tenths of a sample of the floats and pixels that are not
    /// zero lie below it. Wider integers are indexes and counts, and give 0.
    pub fn magnitude(&self, contents: &[u8]) -> f64 {
        if self.normalised.is_some() {
            return 1.0;
        }
        // The stride is odd, so that it visits every lane of a vector.
        let places = (0..contents.len()).step_by((contents.len() / 4096) | 1).filter_map(|at| self.place(at as u64));
        let numbers = places.filter(|place| place.scalar.is_float() || place.scalar.size() <= 2).filter_map(|place| {
            let bytes = contents.get(place.offset as usize..)?.get(..place.scalar.size())?;
            Some(Number::real(place.scalar, bytes).abs())
        });
        let mut sample: Vec<f64> = numbers.filter(|size| size.is_normal() && self.typing != Typing::Unknown).collect();
        sample.sort_by(f64::total_cmp);
        sample.get(sample.len() * 9 / 10).copied().unwrap_or(0.0)
    }

    /// Whether floats that would be subnormal or NaN may be integers, and so must keep their bits.
    pub(super) fn holds_integers(&self) -> bool {
        self.holds_bits || matches!(self.typing, Typing::Mixed | Typing::Assumed)
    }

    /// The scalar that holds a byte of the object, or `None` for padding.
    pub(super) fn place(&self, offset: u64) -> Option<Place> {
        let Some(within) = offset.checked_sub(self.origin) else {
            return Some(Place { scalar: Scalar::UChar, offset });
        };
        self.element.scalar_at(within).map(|place| Place { offset: place.offset + self.origin, ..place })
    }

    /// The offset of the element that holds a byte of the object.
    pub(super) fn element_start(&self, offset: u64) -> Option<u64> {
        Some(offset - offset.checked_sub(self.origin)? % self.element.size())
    }

    /// The scalar at `offset` in the source's terms, unless each element is one scalar.
    pub(super) fn describe(&self, offset: u64) -> Option<String> {
        let within = offset.checked_sub(self.origin)?;
        let path = Some(self.element.path_at(within)).filter(|path| !path.is_empty())?;
        Some(format!("{}[{}]{path}", self.element.name(), within / self.element.size()))
    }

    /// The same, as the user's overrides would have it.
    pub(super) fn under(&self, tolerance: &Tolerance) -> Cow<'_, Self> {
        match self.typing {
            _ if tolerance.exact => Cow::Owned(Self { unordered: false, ..self.clone() }),
            Typing::Unknown if tolerance.bounds_floats() => {
                Cow::Owned(Self { element: scalars(Scalar::Float), typing: Typing::Assumed, ..self.clone() })
            }
            _ => Cow::Borrowed(self),
        }
    }
}

fn scalars(scalar: Scalar) -> Arc<Layout> {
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
    // Casts of a struct reach its fields, and integer casts of floats reach their bits.
    if declared.is_some_and(|declared| {
        !matches!(declared.shape(), Shape::Vector(..))
            || (is_float(declared) && !views.iter().any(|view| is_float(view)))
            || (views.iter().all(|view| view.uniform() == declared.uniform())
                && widest.size() <= declared.size()
                && (!has_padding(declared) || views.contains(&declared)))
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
