//! What OpenCL's built-in functions do with their arguments.

use super::flow::{Analysis, Flow, Taint, TypedValue};
use crate::interned_tokens::is_among;
use crate::layout::Scalar;
use crate::syntax::{AddressSpace, Expr, Parsed, Type, TypeId, Unreadable};

/// Functions whose result is as accurate, relatively, as their arguments.
const NEVER_CANCEL: &str = "sqrt rsqrt cbrt exp exp2 exp10 pow pown powr rootn divide recip hypot ldexp fabs abs \
    fmin fmax min max clamp select copysign shuffle shuffle2 length fast_length normalize fast_normalize";

/// The atomic operations whose order does not matter for integers, each with parts of its functions' names.
const COMMUTATIVE: [(&str, &str); 6] =
    [("+", "_inc _dec _add _sub"), ("min", "_min"), ("max", "_max"), ("&", "_and"), ("|", "_or"), ("^", "_xor")];

impl Analysis<'_> {
    /// Follows a call of a function that the program does not declare. One that is not known here is taken to read
    /// and write through each pointer that it is given.
    pub fn built_in(&mut self, call: &Expr, arguments: &[TypedValue]) -> Parsed<TypedValue> {
        let name = std::str::from_utf8(self.program.text(call.tokens.start)).map_err(|_| Unreadable)?;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let inexact = name.strip_prefix("native_").or(name.strip_prefix("half_"));
        self.found.approximate |= inexact.is_some();
        self.found.printf |= name == "printf";
        self.found.prints_addresses |= name == "printf" && arguments.iter().any(|it| !it.flow.targets.is_empty());
        self.found.depends_on_group_size |=
            ["group", "_local_", "barrier"].iter().any(|part| name.contains(part)) || starts(&["__builtin_amdgcn"]);
        let mut all = Flow::default();
        arguments.iter().for_each(|argument| _ = all.join(&argument.flow));
        all.taint |= Taint::APPROXIMATE.when(inexact.is_some());
        let numbers = Flow::number(all.taint - Taint::ADDRESS);
        match arguments {
            _ if starts(&["get_"]) && name.ends_with("_id") => Ok(self.named_type(Flow::number(Taint::ITEM), "ulong")),
            _ if starts(&["get_", "printf", "prefetch", "wait_group_events"]) => Ok(TypedValue::default()),
            [pointer] if starts(&["to_global", "to_local", "to_private"]) => Ok(pointer.clone()),
            [_] if starts(&["convert_"]) => Ok(self.named_type(all, &name["convert_".len()..])),
            // The bits of a float are no rounded value: a change of 1 in them may be of any size.
            [_] if starts(&["as_"]) => {
                call.operands().into_iter().for_each(|vector| self.note_undefined_lane(vector, call));
                let float = ["as_float", "as_double", "as_half"].iter().any(|prefix| name.starts_with(prefix));
                let origins = Taint::COUNTER_VALUE | Taint::IDENTITY | Taint::ORDER | Taint::SCALED;
                if !float {
                    all.taint &= origins | Taint::ROUNDED | Taint::APPROXIMATE;
                } else if !all.taint.intersects(Taint::FLOAT | Taint::ROUNDED) {
                    all.taint |= Taint::BITS;
                }
                Ok(self.named_type(all, &name["as_".len()..]))
            }
            [offset, pointer] if starts(&["vload"]) => {
                let mut value = self.load(self.dereference(pointer.clone()))?;
                value.flow.taint |= offset.flow.taint & (Taint::IDENTITY | Taint::ORDER);
                Ok(if name.contains("half") { self.named_type(value.flow, "float") } else { value })
            }
            [value, offset, pointer] if starts(&["vstore"]) => {
                let mut place = self.dereference(pointer.clone());
                place.flow.taint |= offset.flow.taint | Taint::SCALED;
                self.store(&place, &value.flow).map(|()| TypedValue::default())
            }
            [image, ..] if starts(&["read_image"]) => {
                self.load(self.dereference(image.clone()))?;
                // Filtering sums neighbours, which may have opposite signs.
                let float = name == "read_imagef" || name == "read_imageh";
                let rounding = Taint::ROUNDED | Taint::CANCELS | Taint::SAMPLED.when(arguments.len() > 2);
                let taint = all.taint & (Taint::IDENTITY | Taint::ORDER | Taint::APPROXIMATE) | rounding.when(float);
                Ok(self.named_type(Flow::number(taint), if float { "float4" } else { "int4" }))
            }
            [image, place, .., colour] if starts(&["write_image"]) => {
                let mut pixel = self.dereference(image.clone());
                pixel.flow.taint |= place.flow.taint;
                self.store(&pixel, &colour.flow).map(|()| TypedValue::default())
            }
            [to, from, ..] if starts(&["async_work_group"]) => {
                let value = self.load(self.dereference(from.clone()))?;
                self.store(&self.dereference(to.clone()), &value.flow).map(|()| TypedValue::default())
            }
            [pointer, operands @ ..] if starts(&["atomic_", "atom_"]) && !name.ends_with("fence") => {
                self.atomic(name, call, pointer, operands)
            }
            _ => {
                let of = arguments.first().map_or(TypeId::UNKNOWN, |first| first.of);
                let mut result = TypedValue::value(numbers, if all.targets.is_empty() { of } else { TypeId::UNKNOWN });
                self.note_arithmetic(&mut result, !is_among(NEVER_CANCEL, inexact.unwrap_or(name)));
                self.access_through(arguments, &mut result.flow, !name.contains("block_read"))?;
                result.flow.targets = all.targets;
                Ok(result)
            }
        }
    }

    /// A value of the type that starts `name`, as in `uchar4_sat`.
    fn named_type(&mut self, flow: Flow, name: &str) -> TypedValue {
        let vector = name.split('_').next().and_then(|name| Scalar::parse_vector(name.as_bytes()));
        let of = self.types.id(vector.map_or(Type::Unknown, |(scalar, lanes)| Type::Number(scalar, lanes)));
        self.typed(flow, of)
    }

    /// Reads into `flow` through each argument that points anywhere, and writes `flow` back if `writes`.
    fn access_through(&mut self, arguments: &[TypedValue], flow: &mut Flow, writes: bool) -> Parsed<()> {
        for argument in arguments {
            if !argument.flow.targets.is_empty() && !matches!(self.types.get(argument.of), Type::Number(..)) {
                let place = self.dereference(argument.clone());
                flow.taint |= self.load(place.clone())?.flow.taint;
                if writes {
                    self.store(&place, flow)?;
                }
            }
        }
        Ok(())
    }

    fn atomic(&mut self, name: &str, call: &Expr, pointer: &TypedValue, operands: &[TypedValue]) -> Parsed<TypedValue> {
        let place = self.dereference(pointer.clone());
        self.note_atomic(&place);
        let declared = call.operands().first().map(|pointer| self.types.get(pointer.of));
        let is_local = matches!(declared, Some(Type::Pointer(to)) if to.space == AddressSpace::Local);
        let operation = COMMUTATIVE.iter().find(|it| it.1.split(' ').any(|part| name.contains(part))).map(|it| it.0);
        let commutes = operation.is_some_and(|operation| self.accumulate(&place, operation, is_local));
        let is_integer = matches!(self.types.get(place.of), Type::Number(scalar, _) if !scalar.is_float());
        let mut old = self.load_final(place.clone())?;
        let mut new = old.clone();
        new.flow.taint |= Taint::ORDER.when(!(commutes && is_integer));
        // What an exchange gives depends on who came before.
        let exchanged = Taint::ITEM.when(name.contains("xch"));
        (old.flow.taint, new.flow.taint) = (old.flow.taint | Taint::ORDER | exchanged, new.flow.taint | exchanged);
        let counts = operation == Some("+");
        self.found.exchanges |= name.contains("xch");
        if !name.contains("load") {
            new.flow.taint.extend(operands.iter().map(|operand| operand.flow.taint));
            // Floats are summed atomically by exchanging their bits.
            if counts || name.contains("xch") {
                self.note_arithmetic(&mut new, true);
            }
            self.access_through(operands, &mut new.flow, true)?;
            self.store(&place, &new.flow)?;
        }
        if counts && !old.flow.taint.intersects(Taint::FLOAT) {
            old.flow.taint |=
                Taint::COUNTER_VALUE | self.counter(call.tokens.start) | Taint::SCALED.when(!operands.is_empty());
        }
        Ok(old)
    }
}
