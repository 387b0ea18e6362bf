//! Turns the mangled names of SYCL and C++ kernels into short ones that people can read.

use clreplay_format::Text;
use cpp_demangle::{DemangleOptions, Symbol};
use std::borrow::Cow;
use std::fmt;

/// The most characters that are shown of a demangled name.
const MAX_SHOWN: usize = 100;

/// A mangled name can refer to its own parts again and again, so demangling stops after this many bytes.
const MAX_DEMANGLED: usize = 16 << 10;

/// A kernel's name as it is shown to people. It is not escaped. One that is not mangled stays as it is.
pub fn readable_kernel_name(recorded: &str) -> Cow<'_, str> {
    demangled(recorded).map_or(recorded.into(), |name| shortened(&name).into())
}

/// The same, as text that displays safely.
pub fn shown_kernel_name(recorded: &Text) -> Text {
    demangled(&recorded.lossy()).map_or_else(|| recorded.clone(), |name| shortened(&name).into())
}

struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

fn demangled(recorded: &str) -> Option<String> {
    let symbol = Symbol::new(Some(recorded).filter(|name| name.starts_with("_Z"))?).ok()?;
    let mut text = BoundedText(String::new());
    let is_whole = symbol.structured_demangle(&mut text, &DemangleOptions::new()).is_ok();
    // SYCL names a kernel after a type.
    let name = text.0.strip_prefix("typeinfo name for ").unwrap_or(&text.0);
    (is_whole || text.0.len() > MAX_DEMANGLED).then(|| name.replace(" >", ">"))
}

/// The first of these that fits: the name, the name without namespaces, and that with ever fewer template arguments.
fn shortened(name: &str) -> String {
    let plain = without_namespaces(name);
    let forms = [name.to_owned(), plain.clone()].into_iter().chain((0..3).rev().map(|depth| to_depth(&plain, depth)));
    let cut = || to_depth(&plain, 0).chars().take(MAX_SHOWN).chain("...".chars()).collect();
    forms.into_iter().find(|form| form.chars().count() <= MAX_SHOWN).unwrap_or_else(cut)
}

/// Without each word that `::` follows. A function or template that encloses a name stays.
fn without_namespaces(name: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let parts = name.split_inclusive("::").map(|part| match part.strip_suffix("::") {
        // A lambda has no name of its own.
        Some(scope) if scope.ends_with(is_in_word) => scope.trim_end_matches(is_in_word),
        _ => part,
    });
    let plain: String = parts.collect();
    if plain.starts_with('{') { name.to_owned() } else { plain }
}

/// With `...` for the template arguments that lie within more than `depth` pairs of brackets.
fn to_depth(name: &str, depth: usize) -> String {
    let (mut kept, mut open) = (String::new(), 0usize);
    for c in name.chars() {
        open = open.saturating_sub(usize::from(c == '>'));
        kept.extend((open <= depth).then_some(c));
        kept.push_str(if c == '<' && open == depth { "..." } else { "" });
        open += usize::from(c == '<');
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_the_names_of_sycl_kernels() {
        assert_eq!(readable_kernel_name("_ZTSN4math5ScaleIfLj8EEE"), "math::Scale<float, (unsigned int)8>");
        assert_eq!(readable_kernel_name("_ZTSZ4mainEUlvE_"), "main::{lambda()#1}");
        assert_eq!(readable_kernel_name("_Z3addPfi"), "add(float*, int)");
        ["blur", "i", "_Z", "_Zebra"].into_iter().for_each(|name| assert_eq!(readable_kernel_name(name), name));
    }

    #[test]
    fn shortens_long_names() {
        let (space, long) = ("a_namespace::".repeat(5), "Word".repeat(30));
        assert_eq!(shortened(&format!("{space}sum<{space}Plus<float>>")), "sum<Plus<float>>");
        assert_eq!(shortened(&format!("{space}sum<float, Index<{long}>>")), "sum<float, Index<...>>");
        assert_eq!(shortened(&format!("run(int)::sum<{long}>")), "run(int)::sum<...>");
        assert_eq!(shortened(&long).len(), MAX_SHOWN + 3);
    }

    #[test]
    fn a_name_that_doubles_again_and_again_stays_short() {
        let doubling = (0..34).map(|at| char::from_digit(at, 36).unwrap().to_ascii_uppercase());
        let arguments: String = doubling.skip(1).map(|last| format!("S0_IS{last}_S{last}_E")).collect();
        let shown = readable_kernel_name(&format!("_ZTS1KI1PIiiE{arguments}E")).into_owned();
        assert!(shown.starts_with("K<P<") && shown.len() <= MAX_SHOWN, "{shown}");
    }
}
