//! Passes the address of each chosen access through a function of the copy's own, which gives the address to use.
//!
//! `a[i].y` becomes `(*(__typeof__(&(a[i])))clreplay_access(clreplay_run, SITE, &(a[i]), 4, 0x2u)).y`: the access covers
//! those parts, of 4 bytes each, that have a bit in the mask. The function is overloaded for each address space, so the
//! compiler decides which one a pointer is in.

use super::accesses::{Access, Target, bracketed, function_name, is_vector};
use crate::limits::TEXT;
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::rewrite::{AddedParameter, Rewrite, RewriteError, Rewriter, Rewritten, SETTINGS};
use crate::syntax::{AddressSpace, Expr, ExprKind, FunctionDef, Type};
use std::ops::Range;

/// The kernel gets the log, and each function the work-item's state.
const PARAMETER: AddedParameter =
    AddedParameter { of_kernel: "global ulong *clreplay_log", of_functions: "clreplay_state *clreplay_run" };

/// A line of source at which the copy reports something.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SitePlace {
    /// As in a [`Location`](crate::Location).
    pub file: String,
    /// From 1.
    pub line: u32,
}

impl SitePlace {
    pub(super) fn of(program: &ParsedProgram, token: usize) -> Self {
        let location = program.names.location(program.tokens[token].origin);
        Self { file: String::from_utf8_lossy(location.file).into(), line: location.line }
    }
}

pub(super) struct Hooks<'a> {
    pub program: &'a ParsedProgram,
    pub rewriter: Rewriter<'a>,
    pub kernel: &'a FunctionDef,
    /// The same functions without hooks. `__typeof__` repeats their text, which would otherwise double at each level.
    plain: Rewriter<'a>,
    pub has_packed_structs: bool,
}

/// An lvalue without its selection of lanes, since a lane has no address.
pub(super) struct Addressable<'a> {
    pub whole: &'a Expr,
    /// The lanes that are selected, in order. `None` for all of `whole`.
    pub lanes: Option<Vec<u32>>,
    /// False if a subscript selects the lane, or the type is not known: less than this may be accessed.
    pub is_exact: bool,
}

impl<'a> Addressable<'a> {
    pub fn new(program: &ParsedProgram, place: &'a Expr) -> Self {
        match &place.kind {
            ExprKind::Member(vector, name) if is_vector(program, vector) => {
                let inner = Self::new(program, vector);
                let from = inner.lanes.unwrap_or_default();
                let picked = selected_lanes(program.names.text(*name), from.len());
                Self { lanes: Some(picked.into_iter().filter_map(|at| from.get(at).copied()).collect()), ..inner }
            }
            ExprKind::Index(vector, _) if is_vector(program, vector) => {
                Self { is_exact: false, ..Self::new(program, vector) }
            }
            ExprKind::Member(whole, _) if program.types.get(whole.of) == Type::Unknown => {
                Self { is_exact: false, ..Self::new(program, whole) }
            }
            _ => match (bracketed(program, place), program.types.get(place.of)) {
                (Some(inner), _) => Self::new(program, inner),
                (_, Type::Number(_, lanes @ 2..)) => {
                    Self { whole: place, lanes: Some((0..lanes.into()).collect()), is_exact: true }
                }
                _ => Self { whole: place, lanes: None, is_exact: true },
            },
        }
    }
}

/// The positions that `.xz`, `.s0a` or `.hi` pick among `count` lanes.
fn selected_lanes(name: &[u8], count: usize) -> Vec<usize> {
    let half = count.div_ceil(2);
    match name {
        b"lo" => (0..half).collect(),
        b"hi" => (half..count).collect(),
        b"even" => (0..count).step_by(2).collect(),
        b"odd" => (1..count).step_by(2).collect(),
        [b's' | b'S', digits @ ..] => {
            digits.iter().filter_map(|it| Some((*it as char).to_digit(16)? as usize)).collect()
        }
        _ => name.iter().filter_map(|letter| Some(b"xyzwrgba".iter().position(|it| it == letter)? % 4)).collect(),
    }
}

impl<'a> Hooks<'a> {
    pub fn new(program: &'a ParsedProgram, kernel: &[u8]) -> Rewrite<Self> {
        let new = || Rewriter::with_parameter(program, kernel, PARAMETER);
        let has_packed_structs =
            program.types.packs || program.names.find(b"packed").or(program.names.find(b"__packed__")).is_some();
        let function = program.function(kernel).ok_or(RewriteError::NoKernel)?;
        Ok(Self { program, rewriter: new()?, kernel: function, plain: new()?, has_packed_structs })
    }

    pub fn place(&self, token: usize) -> SitePlace {
        SitePlace::of(self.program, token)
    }

    /// Some tokens as the source has them.
    pub fn text(&self, tokens: Range<usize>) -> String {
        String::from_utf8_lossy(&self.plain.edits.text(tokens)).trim_end().into()
    }

    /// The name of the kernel's parameter at this index.
    pub fn parameter_name(&self, index: usize) -> Option<String> {
        let parameter = self.kernel.parameters().get(index).filter(|it| it.name.is_some())?;
        Some(self.text(parameter.position..parameter.position + 1))
    }

    /// Hooks an access. `site` is the text of the arguments that tell the hook which one it is.
    pub fn hook(&mut self, access: &Access, site: &str) -> Rewrite {
        let call = format!("clreplay_access({SETTINGS}, {site}, ");
        match access.target {
            Target::Place(place) => self.hook_place(place, &call),
            Target::Pointee(pointer) => self.hook_pointer(pointer, &call, "", 1),
            Target::Vector { offset, pointer, lanes, stride } => {
                let text = self.text(pointer.tokens.clone());
                let is_half = function_name(self.program, access.whole).contains("_half");
                let size = if is_half { "2".into() } else { format!("sizeof(*({text}))") };
                let before = format!("0, (__typeof__(({text}) + 0)){call}(size_t)(");
                let after = format!("), {size}, {:#x}u)", (1 << lanes) - 1);
                self.rewriter.edits.replace(offset.tokens.end, format!(") * {stride} + ("));
                self.rewriter.edits.wrap(offset.tokens.start..pointer.tokens.end, before, &after);
            }
            Target::Pixel { image, coordinates } => {
                let text = self.text(image.tokens.clone());
                let before = format!("clreplay_pixel({SETTINGS}, {site}, {}, ", self.image_size(image, &text));
                self.rewriter.edits.wrap(coordinates.tokens.clone(), before, ")");
            }
            Target::Copied { call, pointer } => self.hook_copy(call, pointer, site),
        }
        self.check_size()
    }

    pub fn check_size(&self) -> Rewrite {
        if self.rewriter.edits.size > TEXT { Err(RewriteError::TooLarge) } else { Ok(()) }
    }

    /// An image's extent as an `int4`, in which an array's layers follow its sides.
    fn image_size(&self, image: &Expr, text: &str) -> String {
        let Type::Image(shape) = self.program.types.get(image.of) else { return "(int4)INT_MAX".into() };
        let sides = ["width", "height", "depth"].into_iter().take(shape.sides.into());
        let known =
            sides.chain(shape.is_array.then_some("array_size")).map(|side| format!("(int)get_image_{side}({text})"));
        let all: Vec<_> = known.chain(std::iter::repeat("INT_MAX".into())).take(4).collect();
        format!("(int4)({})", all.join(", "))
    }

    fn hook_pointer(&mut self, pointer: &Expr, call: &str, parts: &str, mask: u32) {
        let text = self.text(pointer.tokens.clone());
        let after = format!("), sizeof(*({text})){parts}, {mask:#x}u))");
        self.rewriter.edits.wrap(pointer.tokens.clone(), format!("((__typeof__(({text}) + 0)){call}("), &after);
    }

    fn hook_place(&mut self, place: &Expr, call: &str) {
        let Addressable { whole, lanes, .. } = Addressable::new(self.program, place);
        let (parts, mask) = match (self.program.types.get(whole.of), lanes) {
            (Type::Number(_, count), Some(lanes)) => {
                (format!(" / {}", count.next_power_of_two()), lanes.iter().fold(0, |mask, lane| mask | 1 << lane))
            }
            _ => (String::new(), 1),
        };
        // The `p` of `p->x` has no star to put brackets round.
        if let ExprKind::Dereference(pointer) = &whole.kind {
            return self.hook_pointer(pointer, call, &parts, mask);
        }
        let text = self.text(whole.tokens.clone());
        let rest = format!("), sizeof({text}){parts}, {mask:#x}u)");
        // A pointer to a field of a packed struct must not promise the alignment of the field's type.
        let (before, after) = if self.has_packed_structs {
            let unaligned = format!("typedef __typeof__({text}) __attribute__((aligned(1))) clreplay_type;");
            (format!("(*({{ {unaligned} (clreplay_type *){call}&("), format!("{rest}; }}))"))
        } else {
            (format!("(*(__typeof__(&({text}))){call}&("), format!("{rest})"))
        };
        self.rewriter.edits.wrap(whole.tokens.clone(), before, &after);
    }

    /// The hook of a copy is `clreplay_copy`, which sees all its elements, and gives the number to copy. So the call's
    /// arguments are first put into variables.
    fn hook_copy(&mut self, call: &Expr, pointer: &Expr, site: &str) {
        let ExprKind::Call(_, arguments) = &call.kind else { return };
        let (name, is_strided) = (function_name(self.program, call), arguments.len() > 4);
        let event = &arguments[3 + usize::from(is_strided)];
        if !self.rewriter.edits.is_replaced(call.tokens.start) {
            let [to, from] = [0, 1].map(|at| format!("__typeof__(({}) + 0)", self.text(arguments[at].tokens.clone())));
            let edits = &mut self.rewriter.edits;
            edits.replace(call.tokens.start, format!("({{ {to} clreplay_to ="));
            edits.replace(arguments[0].tokens.end, format!("); {from} clreplay_from = ("));
            edits.replace(arguments[1].tokens.end, "); size_t clreplay_count = (");
            if is_strided {
                edits.replace(arguments[2].tokens.end, "), clreplay_stride = (");
            }
            let stride = if is_strided { "clreplay_stride, " } else { "" };
            edits.replace(
                event.tokens.start - 1,
                format!("); {name}(clreplay_to, clreplay_from, clreplay_count, {stride}"),
            );
            edits.replace(call.tokens.end - 1, "); })");
        }
        let side = if std::ptr::eq(pointer, &arguments[0]) { "clreplay_to" } else { "clreplay_from" };
        // The stride applies to the side that is in global memory.
        let is_local = self.program.types.element(pointer).space == AddressSpace::Local;
        let stride = if is_strided && !is_local { "clreplay_stride" } else { "1" };
        let extent = format!("clreplay_address({side}), sizeof(*{side}), clreplay_count, {stride}");
        let comma = event.tokens.start - 1;
        let check = format!("); clreplay_count = clreplay_copy({SETTINGS}, {site}, {extent}");
        self.rewriter.edits.wrap(comma..comma + 1, check, "");
    }

    /// The copy. `state` declares `clreplay_state`, `functions` defines the hooks, and `start` begins the kernel.
    pub fn finish(
        mut self,
        state: &str,
        functions: &str,
        start: &str,
        options: &BuildOptions,
        group_size: Option<[u64; 3]>,
    ) -> Rewrite<Rewritten> {
        let declarator = &self.kernel.declarator;
        let has_size = declarator.name.is_some_and(|name| self.program.tree.group_sizes.contains_key(&name));
        if let Some(size) = group_size.filter(|_| !has_size) {
            self.rewriter.require_group_size(self.kernel, size);
        }
        let own = format!("clreplay_state clreplay_own = {{clreplay_log}}, *{SETTINGS} = &clreplay_own;");
        self.rewriter.edits.replace(self.kernel.body.tokens.start, format!("{{ {own} {start}"));
        let prelude = [state, include_str!("spaces.cl"), functions].join("\n");
        self.rewriter.finish_with_math_options(&prelude, options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_lanes_is_understood() {
        let cases: [(&str, usize, &[usize]); 7] = [
            ("wx", 4, &[3, 0]),
            ("gb", 4, &[1, 2]),
            ("s0aF", 16, &[0, 10, 15]),
            ("lo", 3, &[0, 1]),
            ("hi", 3, &[2]),
            ("even", 8, &[0, 2, 4, 6]),
            ("odd", 4, &[1, 3]),
        ];
        for (name, count, lanes) in cases {
            assert_eq!(selected_lanes(name.as_bytes(), count), lanes, "{name}");
        }
    }
}
