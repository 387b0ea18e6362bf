//! Defines, once each, the types as which the program compares memory.

use clreplay_replay::compare::{BufferType, Tolerance};
use clreplay_source::{Layout, Scalar, Shape};
use rustc_hash::FxHashMap;

/// The scalars of a larger element are not listed.
const LARGEST_ELEMENT: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct Rules {
    names: FxHashMap<String, String>,
    pub definitions: Vec<String>,
}

/// A rule that is defined.
pub(super) struct Named {
    pub name: String,
    pub element_size: u64,
}

impl Rules {
    /// `None` for plain bytes, which need no rule.
    pub fn name(&mut self, subject: &BufferType, tolerance: &Tolerance) -> Option<Named> {
        let own = subject.element();
        let element = match (own.shape(), own.uniform()) {
            (&Shape::Vector(scalar, lanes), _) if lanes != 3 && !subject.depends_on_order() => {
                Layout::vector(scalar, 1)
            }
            (_, uniform) if own.size() > LARGEST_ELEMENT => Layout::vector(uniform?, 1),
            _ => own.clone(),
        };
        let letters = letters(&element);
        let flags = [("nans_differ", subject.holds_integers()), ("zeros_differ", tolerance.zeros_differ(subject))];
        let mut fields = vec![format!(".element = \"{letters}\"")];
        fields.extend(
            flags
                .iter()
                .filter(|flag| flag.1 && letters.contains(['h', 'f', 'd']))
                .map(|(name, _)| format!(".{name} = true")),
        );
        let widths = subject.bit_fields().map(|fields| fields.iter().map(|field| field.1.to_string()));
        fields.extend(widths.map(|widths| format!(".bits = {{{}}}", widths.collect::<Vec<_>>().join(", "))));
        if letters == "C" && fields.len() == 1 {
            return None;
        }
        let name = self.names.entry(fields.join(", ")).or_insert_with_key(|fields| {
            let name = format!("{}s{}", element.uniform().map_or("struct", Scalar::name), self.definitions.len() + 1);
            self.definitions.push(format!("const struct rule {name} = {{{fields}}};"));
            name
        });
        Some(Named { name: name.clone(), element_size: element.size() })
    }
}

fn letter(scalar: Scalar) -> char {
    let mut name = scalar.name().chars();
    match name.next() {
        Some('u') => name.next().unwrap_or('c').to_ascii_uppercase(),
        first => first.unwrap_or('c'),
    }
}

fn letters(element: &Layout) -> String {
    let (mut letters, mut at) = (String::new(), 0);
    while at < element.size() {
        let scalar = element.scalar_at(at).filter(|place| place.offset == at).map(|place| place.scalar);
        letters.push(scalar.map_or('.', letter));
        at += scalar.map_or(1, |scalar| scalar.size() as u64);
    }
    letters
}
