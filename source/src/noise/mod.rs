//! Rewrites a kernel so that a seed varies everything that OpenCL lets differ between devices.
//!
//! With the seed 0 it computes what the original does. With another, each inexact floating-point operation is off by
//! up to what the specification allows it, and work-items take each other's ids. docs/comparison.md has the list.

mod accuracy;
mod builtin_calls;
mod generated_functions;
mod operators;
mod value_uses;

pub(crate) use accuracy::is_approximate;

use crate::layout::Scalar;
use crate::limits::TEXT;
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::rewrite::{Rewrite, RewriteError, Rewriter, Rewritten, SETTINGS};
use crate::syntax::{Expr, ExprKind, TypeId};
use generated_functions::{Float, NoiseFunctions, Operation};
use std::ops::Range;
use value_uses::VariableUses;

/// What may vary in a launch, as far as the source alone does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Noise {
    /// Whether to vary subnormal numbers and the signs of zeros too, which takes far more code.
    pub near_zero: bool,
    /// One of the devices flushes subnormal `float`s to zero.
    pub flushes: bool,
    /// Only one of the devices has `double`, so they disagree on the type of `0.1`. The source must have been read with
    /// `-cl-single-precision-constant`.
    pub mixed_constants: bool,
    /// The device runs its work-groups at the same time, so their order follows their speed rather than their ids.
    pub concurrent: bool,
    /// What is passed for each parameter that takes an image or a sampler.
    pub images: Vec<(usize, Sampling)>,
    /// The work-group size to build it for, if it must be told.
    pub group_size: Option<[u64; 3]>,
}

/// What matters of a sampler, or of an image's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// The sampler has `CLK_FILTER_LINEAR`.
    pub linear: bool,
    /// The sampler has `CLK_NORMALIZED_COORDS_TRUE`.
    pub normalised: bool,
    /// The largest integer that the image's coarsest channel holds, if its channels are normalised.
    pub levels: Option<u32>,
    /// Its channels are sRGB.
    pub srgb: bool,
    /// Its channels are `half`.
    pub half: bool,
}

/// A kernel with noise. Its last parameter takes [`Seeds::argument`].
#[derive(Clone, Debug)]
pub struct NoisyKernel {
    /// Its program.
    pub program: Rewritten,
    /// How many operations have noise. With none, its floating-point results are the same on every correct device.
    pub operations: usize,
    /// Whether [`Seeds::order`] has an effect.
    pub permutes: bool,
}

/// What one run of a [`NoisyKernel`] varies. A seed of 0 varies nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seeds {
    /// Chooses the errors. An odd one gives each call of a function one error throughout, as a biased library would.
    /// 2 rounds every product up, and 4 down.
    pub rounding: u32,
    /// Chooses the order of work-groups and work-items, if the kernel calls atomic functions. 1 reverses it.
    pub order: u32,
}

impl Seeds {
    /// The `uint4` that noise.cl and order.cl take.
    pub fn argument(self) -> [u32; 4] {
        let Self { rounding, order } = self;
        // A prime that exceeds a count has no factor in common with it, so multiplying by it permutes the indexes.
        let is_prime = |n: &u32| (3..1 << 16).step_by(2).all(|divisor| !n.is_multiple_of(divisor));
        let prime = || (mix(order) >> 2 | 1 << 31 | 1..).step_by(2).find(is_prime).unwrap_or(1);
        [
            if rounding == 0 { 0 } else { mix(!rounding) | 1 },
            match rounding {
                2 | 4 => !(rounding / 2),
                _ if rounding % 2 == 1 => 0,
                _ => u32::MAX,
            },
            if order > 1 { prime() } else { order },
            mix(order.wrapping_add(1 << 31)),
        ]
    }
}

/// Scatters consecutive numbers.
fn mix(number: u32) -> u32 {
    let scattered = (0..3).fold(u64::from(number) + 1, |it, _| (it ^ it >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    (scattered >> 32) as u32
}

/// What a program's options allow.
#[derive(Clone, Copy)]
struct MathOptions {
    /// Sums may be reordered, and functions follow the specification's table for relaxed math.
    unsafe_math: bool,
    /// `-cl-fast-relaxed-math`.
    fast: bool,
    /// A product may be truncated before it is added.
    mad: bool,
    signed_zeros: bool,
    denorms: bool,
    /// This one restricts: `/` and `sqrt` are correctly rounded.
    exact_division: bool,
}

impl MathOptions {
    fn new(options: &BuildOptions) -> Self {
        let fast = options.has("-cl-fast-relaxed-math");
        let unsafe_math = fast || options.has("-cl-unsafe-math-optimizations");
        Self {
            unsafe_math,
            fast,
            mad: unsafe_math || options.has("-cl-mad-enable"),
            signed_zeros: unsafe_math || options.has("-cl-no-signed-zeros") || options.has("-cl-no-signed-zeroes"),
            denorms: unsafe_math || options.has("-cl-denorms-are-zero"),
            exact_division: !unsafe_math && options.has("-cl-fp32-correctly-rounded-divide-sqrt"),
        }
    }
}

/// The walk over a kernel's functions that puts the noise in.
struct Instrumenter<'a> {
    rewriter: Rewriter<'a>,
    program: &'a ParsedProgram,
    noise: &'a Noise,
    relaxed: MathOptions,
    uses: VariableUses<'a>,
    functions: NoiseFunctions,
    /// Whether work-items take each other's ids, and whether they do so only within their work-group.
    permutes: Option<bool>,
    /// Whether `FP_CONTRACT` is on, in the current block.
    contracts: bool,
    /// How many of the program's pragmas have been applied.
    pragmas: usize,
    operations: usize,
}

impl ParsedProgram {
    /// `kernel` with noise, for a program that was built with `options`.
    pub fn with_noise(
        &self,
        kernel: &[u8],
        options: &BuildOptions,
        noise: &Noise,
    ) -> Result<NoisyKernel, RewriteError> {
        let rewriter = Rewriter::new(self, kernel)?;
        let function = self.function(kernel).ok_or(RewriteError::NoKernel)?;
        let mut instrumenter = Instrumenter {
            uses: VariableUses::find(self, function, &rewriter.functions, &noise.images),
            rewriter,
            program: self,
            noise,
            relaxed: MathOptions::new(options),
            functions: NoiseFunctions::default(),
            permutes: self.behaviour(kernel).filter(|it| it.atomics).map(|it| it.depends_on_group_size),
            contracts: true,
            pragmas: 0,
            operations: 0,
        };
        for item in &self.tree.items {
            instrumenter.apply_pragmas(item.tokens.start);
            let is_needed = |it: &&_| instrumenter.rewriter.functions.iter().any(|other| std::ptr::eq(*other, *it));
            if let Some(function) = self.tree.function_of(item).filter(is_needed) {
                instrumenter.statement(&function.body)?;
            }
            let outside = instrumenter.contracts;
            instrumenter.apply_pragmas(item.tokens.end - 1);
            instrumenter.contracts = outside;
        }
        let Instrumenter { mut rewriter, mut functions, operations, permutes, .. } = instrumenter;
        if noise.concurrent && permutes.is_some() {
            functions.delay();
            rewriter.edits.replace(function.body.tokens.start, format!("{{ if (clreplay_delay({SETTINGS})) return;"));
        }
        if let Some(size) = noise.group_size {
            rewriter.require_group_size(function, size);
        }
        let program = rewriter.finish(&functions.text(operations), options)?;
        Ok(NoisyKernel { program, operations, permutes: permutes.is_some() })
    }
}

impl Instrumenter<'_> {
    /// Applies the pragmas that come before this token.
    fn apply_pragmas(&mut self, token: usize) {
        while let Some(pragma) = self.program.pragmas.get(self.pragmas).filter(|pragma| pragma.before <= token) {
            self.pragmas += 1;
            if let [_, b"FP_CONTRACT", state] = pragma.text.split(|byte| *byte == b' ').collect::<Vec<_>>()[..] {
                self.contracts = state != b"OFF";
            }
        }
    }

    /// The start of a call of an added function, up to its first operand. Each call gets errors of its own.
    fn call_prefix(&mut self, function: &str) -> Rewrite<String> {
        self.operations += 1;
        if self.rewriter.edits.size > TEXT {
            return Err(RewriteError::TooLarge);
        }
        Ok(format!("{function}({SETTINGS}, {:#x}u, ", mix(self.operations as u32) | 1))
    }

    fn operation_prefix(&mut self, operation: &Operation) -> Rewrite<String> {
        let function = self.functions.operation(operation);
        self.call_prefix(&function)
    }

    fn float(&self, of: TypeId) -> Option<Float> {
        self.program.types.float(of).map(|(scalar, lanes)| Float { scalar, lanes })
    }

    /// The text of an expression that has no effect, and so may be repeated.
    fn source_text(&self, expression: &Expr) -> String {
        String::from_utf8_lossy(&self.rewriter.edits.text(expression.tokens.clone())).into()
    }

    /// Passes the value of some tokens through an operation that has one operand.
    fn wrap(&mut self, tokens: Range<usize>, operation: &Operation) -> Rewrite {
        self.operation_prefix(operation).map(|prefix| self.rewriter.edits.wrap(tokens, prefix, ")"))
    }

    /// An operation without noise, but for what it may do near zero.
    fn exact(&self, float: Float, operands: Vec<String>, formula: String) -> Operation {
        let loses_sign = self.noise.near_zero && self.relaxed.signed_zeros;
        let device_flushes = float.scalar == Scalar::Half || (float.scalar == Scalar::Float && self.noise.flushes);
        let flushes = self.noise.near_zero && (device_flushes || self.relaxed.denorms);
        Operation { flushes, loses_sign, ..Operation::new(float, operands, formula) }
    }

    /// Lets the operand of an exact operation be flushed.
    fn flush(&mut self, operand: &Expr) -> Rewrite {
        let Some(float) = self.float(operand.of).filter(|_| !is_constant(operand)) else { return Ok(()) };
        let operation = self.exact(float, vec![float.name()], "a".into());
        if operation.is_exact() { Ok(()) } else { self.wrap(operand.tokens.clone(), &operation) }
    }
}

/// Whether a compiler evaluates it, and so rounds it correctly.
fn is_constant(expression: &Expr) -> bool {
    match expression.kind {
        ExprKind::Constant => true,
        ExprKind::Unary(_) | ExprKind::Chain(..) | ExprKind::Cast(_) | ExprKind::List(_) => {
            expression.operands().into_iter().all(is_constant)
        }
        _ => false,
    }
}
