//! Defines, once each, the rules by which the program compares memory.

use clreplay_replay::compare::{Subject, Tolerance};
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
    /// Whether it matters how large the launch's inputs are.
    pub weighs_noise: bool,
}

impl Rules {
    /// `None` for plain bytes, which need no rule.
    pub fn name(&mut self, subject: &Subject, tolerance: &Tolerance) -> Option<Named> {
        let rule = subject.rule(tolerance);
        let element = match (rule.element.shape(), rule.element.uniform()) {
            (&Shape::Vector(scalar, lanes), _) if lanes != 3 && !rule.unordered => Layout::vector(scalar, 1),
            (_, uniform) if rule.element.size() > LARGEST_ELEMENT => Layout::vector(uniform?, 1),
            _ => Layout::clone(&rule.element),
        };
        let letters = letters(&element);
        let has_floats = letters.contains(['h', 'f', 'd']);
        let flags = [
            ("cancels", rule.cancels && has_floats),
            ("approximate", rule.approximate && has_floats),
            ("filtered", rule.filtered && has_floats),
            ("unordered", rule.unordered),
            ("holds_integers", rule.holds_integers),
            ("rounded", rule.rounded && !rule.normalised),
            ("normalised", rule.normalised),
        ];
        let mut fields = vec![format!(".element = \"{letters}\"")];
        fields.extend(rule.precision.filter(|_| has_floats).map(|it| format!(".precision = '{}'", letter(it))));
        fields.extend(flags.iter().filter(|flag| flag.1).map(|(name, _)| format!(".{name} = true")));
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
        let weighs_noise = has_floats && (rule.cancels || rule.approximate);
        Some(Named { name: name.clone(), element_size: element.size(), weighs_noise })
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
