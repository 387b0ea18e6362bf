//! Finds the ways in which a kernel could tell an image's format from another that holds the same values.

use crate::program::ParsedProgram;
use crate::syntax::{Expr, ExprKind, FunctionDef, Stmt, StmtKind, Type};
use std::ops::Range;

/// What a kernel and the functions that it calls may do with any image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FormatUses {
    /// It calls `get_image_channel_order`.
    pub asks_order: bool,
    /// It calls `get_image_channel_data_type`.
    pub asks_type: bool,
    /// It calls `read_imageh` or `write_imageh`, which are not defined for `CL_FLOAT`.
    pub uses_half: bool,
    /// It uses the alpha of a pixel that it reads through a sampler.
    pub samples_alpha: bool,
    /// A sampler that its source defines may have `CLK_ADDRESS_CLAMP`, and so give the border colour.
    pub clamps_to_border: bool,
}

impl ParsedProgram {
    /// How `kernel` uses image formats. As for [`Self::behaviour`], it is `None` if the kernel cannot be followed.
    pub fn format_uses(&self, kernel: &[u8]) -> Option<FormatUses> {
        self.behaviour(kernel)?;
        let needed = self.needed(self.names.find(kernel).into_iter());
        let items: Vec<_> =
            self.tree.items.iter().zip(needed).filter_map(|(item, needed)| needed.then_some(item)).collect();
        let mentions = |word| items.iter().any(|item| self.mentions(item.tokens.clone(), word));
        let samplers = self.tree.variables.iter().filter(|it| self.types.get(it.of.id) == Type::Sampler);
        let mut reached = samplers.filter(|it| items.iter().any(|item| item.tokens.contains(&it.position)));
        let uses = FormatUses {
            asks_order: mentions("get_image_channel_order"),
            asks_type: mentions("get_image_channel_data_type"),
            uses_half: mentions("read_imageh") || mentions("write_imageh"),
            samples_alpha: false,
            clamps_to_border: reached.any(|sampler| self.may_clamp(sampler.initial.clone())),
        };
        let mut walk = Walk { program: self, uses };
        items.iter().filter_map(|item| self.tree.function_of(item)).for_each(|function| walk.statement(&function.body));
        Some(walk.uses)
    }

    /// Whether a sampler with this value may have `CLK_ADDRESS_CLAMP`. A number may mean anything.
    fn may_clamp(&self, value: Range<usize>) -> bool {
        value.map(|at| self.text(at)).any(|word| match word {
            b"CLK_ADDRESS_CLAMP" => true,
            b"=" | b"|" | b"(" | b")" | b"sampler_t" => false,
            _ => !word.starts_with(b"CLK_"),
        })
    }
}

struct Walk<'a> {
    program: &'a ParsedProgram,
    uses: FormatUses,
}

impl Walk<'_> {
    fn statement(&mut self, statement: &Stmt) {
        if let StmtKind::Loop { start: Some(start), .. } = &statement.kind {
            self.statement(start);
        }
        statement.expressions().into_iter().for_each(|expression| self.expression(expression, true));
        statement.children().into_iter().for_each(|child| self.statement(child));
    }

    /// `keeps_alpha` says whether the fourth lane of the expression's value is used.
    fn expression(&mut self, expression: &Expr, keeps_alpha: bool) {
        match &expression.kind {
            ExprKind::Block(block) => self.statement(block),
            ExprKind::Member(whole, lanes) => {
                return self.expression(whole, includes_alpha(self.program.names.text(*lanes)));
            }
            ExprKind::Call(_, arguments) => match (self.program.tree.callees(expression), &arguments[..]) {
                (Some(callees), _) => callees.iter().for_each(|callee| self.passed_samplers(callee, arguments)),
                (None, [_, sampler, _, ..])
                    if self.program.text(expression.tokens.start).starts_with(b"read_image") =>
                {
                    self.uses.samples_alpha |= keeps_alpha;
                    self.sampler(sampler);
                }
                _ => {}
            },
            _ => {}
        }
        expression.operands().into_iter().for_each(|operand| self.expression(operand, true));
    }

    fn passed_samplers(&mut self, callee: &FunctionDef, arguments: &[Expr]) {
        for (parameter, argument) in callee.parameters().iter().zip(arguments) {
            if self.program.types.get(parameter.of.id) == Type::Sampler {
                self.sampler(argument);
            }
        }
    }

    /// A variable of type `sampler_t` is judged where it gets its value.
    fn sampler(&mut self, value: &Expr) {
        let is_variable =
            matches!(value.kind, ExprKind::Variable(_)) && self.program.types.get(value.of) == Type::Sampler;
        self.uses.clamps_to_border |= !is_variable && self.program.may_clamp(value.tokens.clone());
    }
}

/// Whether these lanes of a vector of four include the last.
fn includes_alpha(lanes: &[u8]) -> bool {
    !matches!(lanes, b"lo" | b"even") && !lanes.iter().all(|lane| b"xyzrgbsS012".contains(lane))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BuildInput, BuildOptions, DeviceFeatures};

    fn uses(before: &str, body: &str) -> FormatUses {
        let source =
            format!("{before} kernel void k(read_only image2d_t i, sampler_t s, global float4 *o) {{ {body} }}");
        let (source, options) = (source.as_bytes(), &BuildOptions::default());
        let device = DeviceFeatures { extensions: b"", version: 120, images: true, address_bits: 64 };
        let program =
            BuildInput { source, options, working_directory: b"", headers: &[] }.program(&device, &mut |_| None);
        program.unwrap().format_uses(b"k").unwrap()
    }

    #[test]
    fn a_border_is_found_wherever_the_sampler_is_defined() {
        let clamps =
            |before, sampler| uses(before, &format!("*o = read_imagef(i, {sampler}, (int2)0);")).clamps_to_border;
        assert!(clamps("constant sampler_t t = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;", "t"));
        assert!(clamps("constant sampler_t t = 0x14;", "t"));
        assert!(clamps("constant int t = 0x14;", "t"));
        assert!(clamps("", "CLK_ADDRESS_CLAMP"));
        assert!(!clamps("constant sampler_t t = (CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR);", "t"));
        assert!(!clamps("constant sampler_t unused = CLK_ADDRESS_CLAMP;", "s"));
        let get = "float4 get(read_only image2d_t i, sampler_t s) { return read_imagef(i, s, (int2)0); }";
        assert!(uses(get, "*o = get(i, 0x14);").clamps_to_border);
        assert!(!uses(get, "*o = get(i, s);").clamps_to_border);
    }

    #[test]
    fn alpha_is_used_unless_other_lanes_are_picked_at_once() {
        let samples = |lanes| uses("", &format!("*o = length(read_imagef(i, s, (int2)0){lanes});")).samples_alpha;
        assert_eq!(["", ".w", ".s03", ".hi", ".odd"].map(samples), [true; 5]);
        assert_eq!([".x", ".xyz", ".s01", ".lo"].map(samples), [false; 4]);
        assert!(!uses("", "*o = read_imagef(i, (int2)0);").samples_alpha);
    }

    #[test]
    fn only_functions_that_the_kernel_calls_count() {
        let order = "int order(read_only image2d_t i) { return get_image_channel_order(i); }";
        assert!(uses(order, "*o = order(i);").asks_order);
        assert_eq!(uses(order, "*o = 0;"), FormatUses::default());
    }
}
