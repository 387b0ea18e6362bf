//! Works out what a memory object holds, from a kernel's source or an image's format.

use crate::pointee_types::{KernelTypes, TypeOrigin, scalars};
use clreplay_format::ImageShape;
use clreplay_source::{AtomicOrder, Scalar, ScalarPlace, TypeLayout, TypeShape};
use opencl_sys as cl;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

/// The channels of a normalised image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Channels {
    /// Each is a scalar.
    Plain,
    /// Each is a run of bits: its shift and its width. Other bits are padding.
    Packed(&'static [(u32, u32)]),
}

/// What memory holds, and how it was computed.
#[derive(Clone, Debug)]
pub struct BufferType {
    pub(crate) element: Arc<TypeLayout>,
    /// The offset in the object at which an element starts.
    pub(crate) origin: u64,
    pub(crate) type_origin: TypeOrigin,
    pub(crate) normalised: Option<Channels>,
    /// Some of the floats were only moved, or made from an integer's bits.
    pub(crate) holds_bits: bool,
    /// A kernel that handles floats, or whose source is unknown, had a part in the values.
    pub(crate) involves_floats: bool,
    /// An integer may be several fields, so that a large change in one says nothing of the others.
    pub(crate) packed: bool,
    /// Present if the order of atomic functions had a part in them.
    pub(crate) order: Option<AtomicOrder>,
    /// How many objects' addresses the kernel stores there.
    pub(crate) addresses: usize,
    pub(crate) is_selected: bool,

    // The rest is only for estimated allowances.
    /// They passed through floating-point arithmetic, or may have.
    pub(crate) rounded: bool,
    /// The least precise floating-point type that they are known to have been computed in.
    pub(crate) precision: Option<Scalar>,
    pub(crate) cancels: bool,
    /// Fast-math options or `native_` and `half_` functions were used.
    pub(crate) approximate: bool,
    /// They come through a linear filter.
    pub(crate) filtered: bool,
    /// An atomic counter chose their places, or they are its numbers.
    pub(crate) unordered: bool,
    /// The kernel lets work-items race for a place by an atomic exchange.
    pub(crate) has_exchanges: bool,
}

impl BufferType {
    /// Memory of which nothing is known.
    pub fn bytes() -> Self {
        static BYTE: LazyLock<Arc<TypeLayout>> = LazyLock::new(|| scalars(Scalar::UChar));
        Self {
            element: BYTE.clone(),
            origin: 0,
            type_origin: TypeOrigin::Unknown,
            normalised: None,
            precision: None,
            holds_bits: false,
            involves_floats: false,
            packed: false,
            order: None,
            addresses: 0,
            is_selected: false,
            rounded: true,
            cancels: true,
            approximate: false,
            filtered: false,
            unordered: false,
            has_exchanges: false,
        }
    }

    /// Values of one type, in which floating-point arithmetic may have had a part.
    pub fn computed(scalar: Scalar) -> Self {
        Self { involves_floats: true, ..Self::bytes() }.retyped(scalar, TypeOrigin::Declared)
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
        let element = TypeLayout::vector(scalar, lanes).into();
        Self { element, type_origin: TypeOrigin::Declared, normalised, ..Self::bytes() }
    }

    /// The buffer, shared memory or `image` that is a kernel's argument. `kernel` is `None` without its source.
    pub fn argument(kernel: Option<&KernelTypes>, argument: usize, image: Option<&ImageShape>) -> Self {
        let mut this = image.map_or_else(Self::bytes, Self::image);
        this.involves_floats = kernel.and_then(|kernel| kernel.behaviour.as_ref()).is_none_or(|it| it.floats);
        let Some(kernel) = kernel else { return this };
        let usage = kernel.usage(argument);
        if let Some(element) = kernel.elements.get(argument).filter(|_| image.is_none()) {
            (this.element, this.type_origin) = element.clone();
        }
        this.approximate = kernel.fast_math || usage.is_some_and(|usage| usage.approximate);
        if let Some((usage, behaviour)) = usage.zip(kernel.behaviour.as_ref()) {
            this.filtered = usage.sampled && behaviour.linear_filter;
            this.has_exchanges = behaviour.exchanges;
            let is_integer = this.element.uniform().is_some_and(|scalar| !scalar.is_float());
            this.precision = usage.precision.filter(|_| usage.rounded || !is_integer);
            this.holds_bits = usage.holds_bits && !usage.atomic && image.is_none();
            this.rounded = usage.rounded || (image.is_some() && usage.precision.is_some());
            this.order = usage.order;
            this.packed = usage.packed;
            this.addresses = if usage.addresses.contains(&None) { usize::MAX } else { usage.addresses.len() };
            this.cancels = usage.cancels || usage.atomic;
            this.unordered = usage.appended || usage.holds_tickets;
        }
        this
    }

    /// The same, for an argument that points `offset` bytes into the object that is compared.
    pub fn starting_at(self, offset: u64) -> Self {
        Self { origin: offset, ..self }
    }

    /// The same, where the addresses of this many of those objects are the same in every run.
    pub fn with_fixed_addresses(self, objects: usize) -> Self {
        Self { addresses: self.addresses.saturating_sub(objects), ..self }
    }

    /// The same, for values that did or did not pass through floating-point arithmetic, whatever the source says.
    pub fn with_rounding(self, rounded: bool) -> Self {
        Self { rounded, ..self }
    }

    /// The same types, for values that no kernel has written.
    pub fn as_input(self) -> Self {
        let Self { element, origin, type_origin, normalised, holds_bits, .. } = self;
        Self { element, origin, type_origin, normalised, holds_bits, rounded: false, ..Self::bytes() }
    }

    /// The same, for values that the user has selected: their tolerance holds for integers too, and so does their
    /// type, if they gave one.
    pub fn selected_by_user(&self, scalar: Option<Scalar>) -> Self {
        let selected = Self { is_selected: true, ..self.clone() };
        let Some(scalar) = scalar else { return selected };
        Self { normalised: None, holds_bits: false, ..selected.retyped(scalar, TypeOrigin::Declared) }
    }

    pub(crate) fn retyped(&self, scalar: Scalar, type_origin: TypeOrigin) -> Self {
        Self { element: scalars(scalar), type_origin, ..self.clone() }
    }

    /// Whether the order of atomic functions may have had a part in the values.
    pub fn depends_on_order(&self) -> bool {
        self.order.is_some()
    }

    /// The numbers that a kernel prints.
    pub(crate) fn printed(kernel: Option<&KernelTypes>) -> Self {
        let behaviour = kernel.and_then(|kernel| kernel.behaviour.as_ref());
        Self {
            involves_floats: behaviour.is_none_or(|it| it.floats),
            order: behaviour.filter(|it| it.atomics).map(|_| AtomicOrder::default()),
            precision: Some(Scalar::Float),
            // Printed numbers are of many kinds, so their median says nothing of any one.
            cancels: false,
            approximate: kernel.is_some_and(|it| it.fast_math) || behaviour.is_some_and(|it| it.approximate),
            ..Self::bytes().retyped(Scalar::Double, TypeOrigin::Declared)
        }
    }

    /// Whether rounding or order may have had a part in the values, so that reruns can show an allowance.
    pub fn is_computed(&self) -> bool {
        self.involves_floats || self.order.is_some()
    }

    /// Whether there may be integers among the values that rounding has had a part in, such as counts or indexes.
    /// Normalised pixels are read as floats, so they do not count.
    pub fn may_hold_rounded_integers(&self) -> bool {
        let are_floats = self.element.uniform().is_some_and(Scalar::is_float) && !self.holds_integers();
        self.involves_floats && !are_floats && self.normalised.is_none()
    }

    /// The same, for a launch that read `input` as this device had left it rather than as it was recorded. Whatever
    /// rounding and reordering the input was allowed reaches the output.
    pub fn downstream_of(self, input: &Self) -> Self {
        Self {
            precision: self.precision.into_iter().chain(input.precision).min_by_key(|scalar| scalar.size()),
            cancels: self.cancels || (input.cancels && input.precision.is_some()),
            holds_bits: self.holds_bits && input.precision.is_none(),
            involves_floats: self.involves_floats || input.involves_floats,
            // The counters of one kernel mean nothing in another.
            order: self.order.or(input.order.map(|_| AtomicOrder::default())),
            rounded: self.rounded || (input.rounded && input.precision.is_some()),
            approximate: self.approximate || input.approximate,
            filtered: self.filtered || input.filtered,
            ..self
        }
    }

    /// A hash that two live values share only if they are the same. Structs count as the same only if they come from
    /// one reading of a source, since comparing their members can take very long.
    pub fn identity(&self) -> u64 {
        let Self {
            element,
            origin,
            type_origin,
            normalised,
            holds_bits,
            involves_floats,
            packed,
            order,
            addresses,
            is_selected,
            rounded,
            precision,
            cancels,
            approximate,
            filtered,
            unordered,
            has_exchanges,
        } = self;
        let mut hasher = DefaultHasher::new();
        match element.shape() {
            TypeShape::Vector(scalar, lanes) => (scalar, lanes, element.name(), element.size()).hash(&mut hasher),
            _ => Arc::as_ptr(element).hash(&mut hasher),
        }
        (origin, type_origin, normalised, holds_bits, involves_floats, packed, order, addresses).hash(&mut hasher);
        (is_selected, rounded, precision, cancels, approximate, filtered, unordered, has_exchanges).hash(&mut hasher);
        hasher.finish()
    }

    /// The type of the elements.
    pub fn element(&self) -> &TypeLayout {
        &self.element
    }

    /// The shift and width of each channel, from the lowest bits, if the elements are packed pixels.
    pub fn bit_fields(&self) -> Option<&'static [(u32, u32)]> {
        if let Some(Channels::Packed(fields)) = self.normalised { Some(fields) } else { None }
    }

    /// The largest integer that the coarsest channel holds, if the elements are normalised pixels.
    pub fn levels(&self) -> Option<u32> {
        let bits = match (self.normalised?, self.element.uniform()?) {
            (Channels::Packed(fields), _) => fields.iter().map(|field| field.1).min()?,
            (_, scalar @ (Scalar::Char | Scalar::Short)) => 8 * scalar.size() as u32 - 1,
            (_, scalar) => 8 * scalar.size() as u32,
        };
        Some((1 << bits) - 1)
    }

    /// The channels of a value of this type, if it is a packed pixel.
    pub(crate) fn channels(&self, scalar: Scalar) -> Option<&'static [(u32, u32)]> {
        self.bit_fields().filter(|_| self.element.uniform() == Some(scalar))
    }

    /// Whether its integers are pixels, or other numbers that were rounded from floats.
    pub(crate) fn has_rounded_integers(&self) -> bool {
        // Bytes that stand in for a union or for an unknown type are no numbers.
        let are_numbers =
            self.element.uniform().is_some_and(|it| !it.is_float()) && self.type_origin != TypeOrigin::Unknown;
        self.normalised.is_some() || (are_numbers && self.precision.is_some())
    }

    /// Whether floats that would be subnormal or NaN may be integers, and so must keep their bits.
    pub fn holds_integers(&self) -> bool {
        self.holds_bits || matches!(self.type_origin, TypeOrigin::Mixed | TypeOrigin::Assumed)
    }

    /// The scalar that holds a byte of the object, or `None` for padding.
    pub(crate) fn place(&self, offset: u64) -> Option<ScalarPlace> {
        let Some(within) = offset.checked_sub(self.origin) else {
            return Some(ScalarPlace { scalar: Scalar::UChar, offset });
        };
        self.element.scalar_at(within).map(|place| ScalarPlace { offset: place.offset + self.origin, ..place })
    }

    /// The scalar at `offset` in the source's terms, unless each element is one scalar.
    pub(crate) fn describe(&self, offset: u64) -> Option<String> {
        let within = offset.checked_sub(self.origin)?;
        let path = Some(self.element.path_at(within)).filter(|path| !path.is_empty())?;
        Some(format!("{}[{}]{path}", self.element.name(), within / self.element.size()))
    }
}
