//! Defines, once each, the types as which the program compares memory.

use clreplay_compare::{BufferType, Tolerance};
use clreplay_source::{Scalar, TypeLayout, TypeShape};
use rustc_hash::FxHashMap;

/// The scalars of a larger element are not listed.
const MAX_ELEMENT_SIZE: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct TypeDefinitions {
    names: FxHashMap<String, String>,
    pub lines: Vec<String>,
}

impl TypeDefinitions {
    /// The name of a `struct buffer_type`, with the size of its element; `None` for plain bytes, which need none.
    pub fn define(&mut self, of: &BufferType, tolerance: &Tolerance) -> Option<(String, u64)> {
        let own = of.element();
        let element = match (own.shape(), own.uniform()) {
            (&TypeShape::Vector(scalar, lanes), _) if lanes != 3 && !of.depends_on_order() => {
                TypeLayout::vector(scalar, 1)
            }
            (_, uniform) if own.size() > MAX_ELEMENT_SIZE => TypeLayout::vector(uniform?, 1),
            _ => own.clone(),
        };
        let letters = letters(&element);
        let flags = [("nans_differ", of.holds_integers()), ("zeros_differ", tolerance.zeros_differ(of))];
        let flags = flags.iter().filter(|(_, is_set)| *is_set && letters.contains(['h', 'f', 'd']));
        let mut fields = vec![format!(".element = \"{letters}\"")];
        fields.extend(flags.map(|(name, _)| format!(".{name} = true")));
        let widths = of.bit_fields().map(|fields| fields.iter().map(|field| field.1.to_string()));
        fields.extend(widths.map(|widths| format!(".bits = {{{}}}", widths.collect::<Vec<_>>().join(", "))));
        if letters == "C" && fields.len() == 1 {
            return None;
        }
        let name = self.names.entry(fields.join(", ")).or_insert_with_key(|fields| {
            let name = format!("{}s{}", element.uniform().map_or("struct", Scalar::name), self.lines.len() + 1);
            self.lines.push(format!("const struct buffer_type {name} = {{{fields}}};"));
            name
        });
        Some((name.clone(), element.size()))
    }
}

/// The initial of a type's name, in capitals if it is unsigned, as support.h has them.
fn letter(scalar: Scalar) -> char {
    let name = scalar.name().as_bytes();
    char::from(if name[0] == b'u' { name[1].to_ascii_uppercase() } else { name[0] })
}

fn letters(element: &TypeLayout) -> String {
    let (mut letters, mut at) = (String::new(), 0);
    while at < element.size() {
        let scalar = element.scalar_at(at).filter(|place| place.offset == at).map(|place| place.scalar);
        letters.push(scalar.map_or('.', letter));
        at += scalar.map_or(1, |scalar| scalar.size() as u64);
    }
    letters
}
