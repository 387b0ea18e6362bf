//! Puts noise into the calls of built-in functions.

use super::generated_functions::{Float, Operation, Perturbation};
use super::{Instrumenter, Sampling, accuracy};
use crate::layout::{Scalar, TypeLayout};
use crate::rewrite::{Rewrite, SETTINGS};
use crate::syntax::{AddressSpace, Expr, Type, TypeId};

/// The functions that order.cl has a version of.
const IDS: [&str; 5] = ["get_global_id", "get_local_id", "get_group_id", "get_global_linear_id", "get_local_linear_id"];

impl Instrumenter<'_> {
    pub(super) fn built_in(&mut self, call: &Expr, arguments: &[Expr]) -> Rewrite {
        let name = str::from_utf8(self.program.text(call.tokens.start)).unwrap_or_default();
        match (name, arguments) {
            _ if IDS.contains(&name) => {
                self.permute(call, arguments);
                Ok(())
            }
            ("read_imagef" | "read_imageh", [image, rest @ ..]) => self.read_image(call, image, rest),
            ("write_imagef", [image, .., colour]) => self.write_image(image, colour),
            (_, [vector]) if name.starts_with("as_") => self.fourth_lane(vector, call),
            _ => match self.float(call.of).and_then(|float| self.function(name, float, arguments)) {
                Some(operation) => {
                    let prefix = self.operation_prefix(&operation)?;
                    self.rewriter.edits.replace(call.tokens.start, prefix);
                    self.rewriter.edits.replace(call.tokens.start + 1, "");
                    Ok(())
                }
                None if accuracy::only_moves(name) => Ok(()),
                None => arguments.iter().chain([call]).try_for_each(|it| self.flush(it)),
            },
        }
    }

    /// What a function does, unless it is correctly rounded.
    fn function(&self, name: &str, float: Float, arguments: &[Expr]) -> Option<Operation> {
        let perturbation = accuracy::of(name, float.scalar, self.relaxed)?;
        // Given operands of their own types, the compiler picks the same overload.
        let operands = arguments.iter().map(|argument| self.type_name(argument.of)).collect::<Option<Vec<_>>>()?;
        let formula = format!("{name}({})", ["a", "b", "c"].get(..operands.len())?.join(", "));
        let exact = self.exact(float, operands, formula);
        let flushes = exact.flushes || (self.noise.near_zero && accuracy::is_approximate(name));
        Some(Operation { perturbation, flushes, ..exact }).filter(|_| !arguments.is_empty())
    }

    fn type_name(&self, id: TypeId) -> Option<String> {
        match self.program.types.get(id) {
            Type::Number(scalar, lanes) => Some(TypeLayout::vector(scalar, lanes).name().into()),
            Type::Pointer(to) => {
                let space = match to.space {
                    AddressSpace::Global => "global ",
                    AddressSpace::Local => "local ",
                    AddressSpace::Constant | AddressSpace::Private => "",
                };
                Some(format!("{space}{} *", self.type_name(to.id).filter(|name| !name.ends_with('*'))?))
            }
            _ => None,
        }
    }

    /// Gives a work-item the id of another. Where sub-groups are used, each keeps its place in its work-group.
    fn permute(&mut self, call: &Expr, arguments: &[Expr]) {
        let Some(in_groups) = self.permutes else { return };
        self.functions.order(in_groups, || self.rewriter.calls_any("sub_group"));
        let added = if arguments.is_empty() { "" } else { ", " };
        self.rewriter.edits.rename(call.tokens.start, "clreplay_");
        self.rewriter.edits.replace(call.tokens.end - 1, format!("{added}{SETTINGS})"));
    }

    /// The last lane of `result` is undefined, if it is the fourth of a vector that has three.
    pub(super) fn fourth_lane(&mut self, vector: &Expr, result: &Expr) -> Rewrite {
        if let Some((to, lanes)) = self.program.types.with_undefined_lane(vector.of, result.of) {
            let function = self.functions.undefined_lane(to, lanes);
            let prefix = self.call_prefix(&function)?;
            self.rewriter.edits.wrap(result.tokens.clone(), prefix, ")");
        }
        Ok(())
    }

    fn read_image(&mut self, call: &Expr, image: &Expr, rest: &[Expr]) -> Rewrite {
        let mut is_linear = false;
        if let [sampler, place, ..] = rest
            && let Some(float) = self.float(place.of)
        {
            let sampler = self.uses.sampler(sampler);
            is_linear = sampler.linear;
            if sampler.linear || sampler.normalised {
                self.move_coordinates(image, place, float, sampler)?;
            }
        }
        let perturbation = accuracy::read_pixel(self.uses.sampler(image), is_linear);
        self.float(call.of).map_or(Ok(()), |float| self.convert_pixel(call, float, perturbation))
    }

    fn write_image(&mut self, image: &Expr, colour: &Expr) -> Rewrite {
        let is_depth = matches!(self.program.types.get(image.of), Type::Image(shape) if shape.depth);
        let float = Float { scalar: Scalar::Float, lanes: if is_depth { 1 } else { 4 } };
        self.convert_pixel(colour, float, accuracy::written_pixel(self.uses.sampler(image)))
    }

    fn move_coordinates(&mut self, image: &Expr, place: &Expr, float: Float, sampler: Sampling) -> Rewrite {
        let (of, image) = (image.of, self.source_text(image));
        let Type::Image(shape) = self.program.types.get(of) else { return Ok(()) };
        // The coordinate after the last side picks a layer of an array, or is not used.
        let scales =
            ["width", "height", "depth", ""].into_iter().take(float.lanes.into()).zip(0..).map(|(side, at)| {
                match (at < shape.sides, sampler.normalised) {
                    (false, _) => "INFINITY".into(),
                    (true, false) => "1.0f".into(),
                    (true, true) => format!("(float)get_image_{side}({image})"),
                }
            });
        let scale = format!("({})({})", float.name(), scales.collect::<Vec<_>>().join(", "));
        let error = Perturbation::Error(format!("{} / b + fabs(a) * EPSILON", accuracy::POSITION));
        let operation = Operation { perturbation: error, ..Operation::new(float, vec![float.name(); 2], "a".into()) };
        let prefix = self.operation_prefix(&operation)?;
        self.rewriter.edits.wrap(place.tokens.clone(), prefix, &format!(", {scale})"));
        Ok(())
    }

    /// An image need not keep subnormal numbers, whatever the device does.
    fn convert_pixel(&mut self, pixel: &Expr, float: Float, perturbation: Perturbation) -> Rewrite {
        let operation = Operation { flushes: self.noise.near_zero, ..Operation::identity(float, perturbation) };
        if operation.is_exact() { Ok(()) } else { self.wrap(pixel.tokens.clone(), &operation) }
    }
}
