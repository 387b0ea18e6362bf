//! Lists the ways in which host code commonly lays out a type that OpenCL C lays out otherwise.

use clreplay_source::{Scalar, TypeLayout, TypeShape};
use std::ops::Range;

/// A type with more scalars than this is not looked into.
const MAX_SCALARS: usize = 4096;

/// How a host's declaration differs from the kernel's.
#[derive(Clone, Copy)]
struct Convention {
    /// Vectors are arrays of their scalars, and aligned as those.
    has_plain_vectors: bool,
    /// Three lanes take the room of three.
    has_short_triples: bool,
    max_align: u64,
    /// `bool` is `cl_bool`, which has four bytes.
    has_wide_bools: bool,
}

/// Where everything in a type lies.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::explain) struct Placement {
    pub size: u64,
    align: u64,
    /// The offsets of a struct's own fields.
    pub fields: Vec<u64>,
    /// The bytes of each scalar.
    pub scalars: Vec<Range<u64>>,
}

impl Placement {
    /// As OpenCL C has it.
    pub fn of_kernel(layout: &TypeLayout) -> Option<Self> {
        let size = Some(layout.size()).filter(|size| *size <= 16 * MAX_SCALARS as u64)?;
        let starts = (0..size).filter_map(|at| layout.scalar_at(at).filter(|place| place.offset == at));
        let scalars = starts.map(|place| place.offset..place.offset + place.scalar.size() as u64).collect();
        let fields = if let TypeShape::Struct(fields) = layout.shape() { &fields[..] } else { &[] };
        Some(Self { size, align: 1, fields: fields.iter().map(|field| field.offset).collect(), scalars })
    }

    /// For each byte, whether it is padding.
    pub fn padding(&self) -> Vec<bool> {
        let mut padding = vec![true; self.size as usize];
        self.scalars.iter().for_each(|scalar| padding[scalar.start as usize..scalar.end as usize].fill(false));
        padding
    }

    /// Whether every scalar begins where the other's does.
    pub fn has_offsets_of(&self, other: &Self) -> bool {
        self.scalars.iter().map(|it| it.start).eq(other.scalars.iter().map(|it| it.start))
    }

    fn append(&mut self, member: &Self) -> Option<u64> {
        let offset = self.size.next_multiple_of(member.align);
        self.scalars.extend(member.scalars.iter().map(|scalar| scalar.start + offset..scalar.end + offset));
        (self.size, self.align) = (offset + member.size, self.align.max(member.align));
        (self.scalars.len() <= MAX_SCALARS).then_some(offset)
    }
}

impl Convention {
    fn place(self, layout: &TypeLayout) -> Option<Placement> {
        let mut placed = Placement { size: 0, align: 1, fields: Vec::new(), scalars: Vec::new() };
        match layout.shape() {
            &TypeShape::Vector(scalar, lanes) => {
                let lane = scalar.size() as u64;
                let room = if self.has_short_triples { lanes } else { lanes.next_power_of_two() };
                placed.scalars.extend((0..lanes.into()).map(|at: u64| at * lane..(at + 1) * lane));
                placed.size = lane * u64::from(room);
                placed.align = if self.has_plain_vectors || room == 3 { lane } else { placed.size }.min(self.max_align);
            }
            TypeShape::Array(element, count) => {
                let element = self.place(element)?;
                (0..*count).try_for_each(|_| placed.append(&element).map(drop))?;
            }
            TypeShape::Struct(fields) => {
                for field in fields {
                    // A layout has `bool` as `uchar`.
                    let is_widened =
                        self.has_wide_bools && *field.layout.shape() == TypeShape::Vector(Scalar::UChar, 1);
                    let layout = if is_widened { &TypeLayout::vector(Scalar::UInt, 1) } else { &*field.layout };
                    let offset = placed.append(&self.place(layout)?)?;
                    placed.fields.push(offset);
                }
                placed.size = placed.size.next_multiple_of(placed.align);
            }
            TypeShape::Union(_) => return None,
        }
        Some(placed)
    }
}

/// The layouts that a host may have given a type, other than the kernel's own, the likeliest first.
pub(in crate::explain) fn alternatives(layout: &TypeLayout, kernel: &Placement) -> Vec<Placement> {
    let mut found = Vec::<Placement>::new();
    // C's own alignment, that of 32-bit x86 or of `#pragma pack(4)`, and none at all.
    for (has_wide_bools, max_align) in [false, true].into_iter().flat_map(|it| [u64::MAX, 4, 1].map(|max| (it, max))) {
        for (has_plain_vectors, has_short_triples) in [(true, true), (true, false), (false, true), (false, false)] {
            found.extend(Convention { has_plain_vectors, has_short_triples, max_align, has_wide_bools }.place(layout));
        }
    }
    // A host that knows the size may pad the end up to it, or up to the next vector.
    let padded =
        |it: &Placement| [kernel.size, it.size.next_multiple_of(16)].map(|size| Placement { size, ..it.clone() });
    let is_roomy = |it: &Placement| it.scalars.last().is_some_and(|last| last.end <= it.size);
    let padded: Vec<_> =
        found.iter().filter(|it| !it.has_offsets_of(kernel)).flat_map(padded).filter(is_roomy).collect();
    let mut distinct = Vec::<Placement>::new();
    for new in found.into_iter().chain(padded) {
        if distinct.iter().chain([kernel]).all(|known| known.size != new.size || !known.has_offsets_of(&new)) {
            distinct.push(new);
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_source::{BuildOptions, ParsedProgram};

    fn host_sizes(members: &str) -> Vec<u64> {
        let text = format!("typedef struct {members} s; kernel void k(global s *a) {{}}");
        let program = ParsedProgram::parse(text.as_bytes(), &BuildOptions::default()).unwrap();
        let layout = program.signature(b"k").unwrap().parameters[0].layout.clone().unwrap();
        alternatives(&layout, &Placement::of_kernel(&layout).unwrap()).iter().map(|it| it.size).collect()
    }

    #[test]
    fn only_a_type_that_hosts_get_wrong_has_alternatives() {
        assert_eq!(host_sizes("{ float x, y; int id[3]; }"), [0; 0]);
        assert_eq!(host_sizes("{ float4 at; float4 speed; }"), [0; 0]);
        assert_eq!(host_sizes("{ float3 at; float mass; }"), [16, 20, 32]);
        assert_eq!(host_sizes("{ int id; double weight; }"), [12, 16]);
        assert_eq!(host_sizes("__attribute__((packed)) { char tag; int id; }")[0], 8);
        assert!(host_sizes("{ bool a, b; int id; }").contains(&12));
    }
}
