//! Removes from a source what its kernels cannot reach, without a compiler.

use super::removable_parts::{without, without_comments};
use clreplay_format::Device;
use clreplay_model::TranslationUnit;
use clreplay_source::{BuildInput, Lexeme, ParsedProgram, lex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

type Spans = Vec<Range<usize>>;

/// The source without comments, skipped `#if` branches, unused macros, and the declarations that `used_names` do not
/// lead to. Without those names every declaration stays. `device` only reads the source: what a branch for other
/// devices needs stays too, so the kernels compute the same as before on each.
pub(super) fn cut(unit: &TranslationUnit, used_names: Option<&[Vec<u8>]>, device: &Device) -> Vec<u8> {
    let mut unit = TranslationUnit { text: without_comments(&unit.text), ..unit.clone() };
    let build = BuildInput { source: &unit.text, options: &unit.options, working_directory: b"/", headers: &[] };
    let (lines, branches) = (Lines::of(&unit.text), build.branches().unwrap_or_default());
    // A file that was not found may define any macro, and use any name.
    if lines.all.iter().any(|line| lines.directive(line) == Some(b"include")) {
        return unit.text;
    }
    let renumbering = lines.all.iter().filter(|line| lines.directive(line) == Some(b"line")).map(|line| span(line));
    unit.text = without(&unit.text, lines.decided_conditionals(&branches).into_iter().chain(renumbering));
    // Each step can leave more for the others to remove.
    let mut length = usize::MAX;
    while unit.text.len() < std::mem::replace(&mut length, unit.text.len()) {
        if let Some((names, program)) = used_names.zip(unit.read(device, "").ok()) {
            unit.text = without(&unit.text, Lines::of(&unit.text).unused_declarations(&program, names));
        }
        unit.text = without_unused_macros(&unit, device);
        unit.text = without(&unit.text, Lines::of(&unit.text).empty_conditionals());
    }
    unit.text
}

/// The source with each conditional replaced by the branch that this device takes.
pub(super) fn resolve_for(unit: &TranslationUnit, device: &Device) -> Vec<u8> {
    let decided = unit.read(device, "").map(|program| Lines::of(&unit.text).decided_conditionals(program.branches()));
    without(&unit.text, decided.unwrap_or_default())
}

/// A macro's name can be pasted together, so that no line mentions it. Such a name shows in the expanded program once
/// its definition is gone.
fn without_unused_macros(unit: &TranslationUnit, device: &Device) -> Vec<u8> {
    let expand = |text: &[u8]| {
        let program = TranslationUnit { text: text.to_vec(), ..unit.clone() }.read(device, "").ok()?;
        Some(Vec::from_iter(program.tokens().map(|(word, _)| word.to_vec())))
    };
    let (lines, options, expanded) = (Lines::of(&unit.text), unit.options.to_bytes(), expand(&unit.text));
    let mut used: FxHashSet<_> = lex(&options).map(|word| options[word.span].to_vec()).collect();
    loop {
        let (shorter, known) = (without(&unit.text, lines.unused_macros(&used)), used.len());
        let now = expand(&shorter);
        if now == expanded {
            return shorter;
        }
        used.extend(now.into_iter().flatten());
        if used.len() == known {
            return unit.text.clone();
        }
    }
}

fn span(line: &[Lexeme]) -> Range<usize> {
    line[0].span.start..line[line.len() - 1].span.end
}

/// A source as its logical lines, none of which is empty.
struct Lines<'a> {
    text: &'a [u8],
    all: Vec<Vec<Lexeme>>,
}

impl<'a> Lines<'a> {
    fn of(text: &'a [u8]) -> Self {
        let words: Vec<_> = lex(text).collect();
        Self { text, all: words.chunk_by(|_, next| !next.starts_line).map(<[Lexeme]>::to_vec).collect() }
    }

    fn word(&self, line: &[Lexeme], at: usize) -> &'a [u8] {
        line.get(at).map_or(b"", |word| &self.text[word.span.clone()])
    }

    fn words<'l>(&'l self, line: &'l [Lexeme]) -> impl Iterator<Item = &'a [u8]> + 'l {
        line.iter().map(|word| &self.text[word.span.clone()])
    }

    /// The word after a line's `#`.
    fn directive(&self, line: &[Lexeme]) -> Option<&'a [u8]> {
        (self.word(line, 0) == b"#").then(|| self.word(line, 1))
    }

    /// The macro that a line defines or undefines.
    fn macro_name(&self, line: &[Lexeme]) -> Option<&'a [u8]> {
        matches!(self.directive(line), Some(b"define" | b"undef")).then(|| self.word(line, 2))
    }

    /// The numbers of each conditional's lines, from its `#if` to its `#endif`.
    fn conditionals(&self) -> Vec<Vec<usize>> {
        let (mut open, mut closed) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (at, line) in self.all.iter().enumerate() {
            match self.directive(line) {
                Some(b"if" | b"ifdef" | b"ifndef") => open.push(vec![at]),
                Some(b"elif" | b"elifdef" | b"elifndef" | b"else") => {
                    open.last_mut().into_iter().for_each(|it| it.push(at))
                }
                Some(b"endif") => closed.extend(open.pop().map(|lines| [lines, vec![at]].concat())),
                _ => {}
            }
        }
        closed
    }

    fn is_taken(&self, directive: usize, branches: &BTreeMap<usize, bool>) -> Option<bool> {
        branches.get(&self.all[directive][0].span.start).copied()
    }

    /// The directives and skipped branches of each conditional whose branches are all decided.
    fn decided_conditionals(&self, branches: &BTreeMap<usize, bool>) -> Spans {
        let decided = self.conditionals().into_iter().filter_map(|directives| {
            let parts = directives.windows(2).map(|pair| {
                let [this, next] = [pair[0], pair[1]].map(|at| span(&self.all[at]));
                Some(if self.is_taken(pair[0], branches)? { [this, next] } else { [this.start..next.start, next] })
            });
            parts.collect::<Option<Vec<_>>>()
        });
        decided.flatten().flatten().collect()
    }

    fn empty_conditionals(&self) -> Spans {
        let empty = self.conditionals().into_iter().filter(|lines| lines.windows(2).all(|it| it[0] + 1 == it[1]));
        empty.flatten().map(|at| span(&self.all[at])).collect()
    }

    /// The names that branches which this device skips may use, directly or through macros.
    fn names_for_other_devices(&self, program: &ParsedProgram) -> FxHashSet<&'a [u8]> {
        let conditionals = self.conditionals();
        let branches = conditionals.iter().flat_map(|directives| directives.windows(2));
        let skipped = branches.filter(|pair| self.is_taken(pair[0], program.branches()) == Some(false));
        self.with_macro_bodies(skipped.flat_map(|pair| &self.all[pair[0]..pair[1]]).flat_map(|line| self.words(line)))
    }

    /// These names, with those in the bodies of the macros among them.
    fn with_macro_bodies<'n>(&self, names: impl Iterator<Item = &'n [u8]>) -> FxHashSet<&'n [u8]>
    where
        'a: 'n,
    {
        let mut bodies: FxHashMap<&[u8], Vec<&[u8]>> = FxHashMap::default();
        for line in &self.all {
            let Some(name) = self.macro_name(line) else { continue };
            bodies.entry(name).or_default().extend(self.words(line).skip(3));
        }
        let (mut open, mut found) = (Vec::from_iter(names), FxHashSet::default());
        while let Some(name) = open.pop() {
            found.insert(name);
            open.extend(bodies.remove(name).into_iter().flatten());
        }
        found
    }

    /// The tokens of the declarations that nothing uses. Directives among them stay, since they reach beyond.
    fn unused_declarations(&self, program: &ParsedProgram, used_names: &[Vec<u8>]) -> Spans {
        let roots = used_names.iter().map(Vec::as_slice).chain(self.names_for_other_devices(program));
        let ends = Vec::from_iter(program.outline().iter().filter(|it| it.depth == 0).map(|it| it.span.end));
        let conditionals = self.conditionals();
        let mut unused = program.unused_by(&Vec::from_iter(roots));
        // A declaration that holds only a part of a conditional has other text on other devices.
        unused.retain(|bytes| {
            let is_inside = |at: &usize| bytes.contains(&self.all[*at][0].span.start);
            conditionals.iter().all(|directives| directives.iter().all(is_inside) || !directives.iter().any(is_inside))
        });
        let mut spans = Vec::new();
        for bytes in unused {
            let start = self.start_with_empty_macros(bytes.start, &ends);
            let first = self.all.partition_point(|line| span(line).end <= start);
            for line in self.all[first..].iter().take_while(|line| line[0].span.start < bytes.end) {
                let is_hint =
                    self.directive(line) == Some(b"pragma") && !matches!(self.word(line, 2), b"OPENCL" | b"pack");
                if self.directive(line).is_none() || is_hint {
                    spans.push(span(line).start.max(start)..span(line).end.min(bytes.end));
                }
            }
        }
        spans
    }

    /// Where a declaration starts, with the macros before it that stand for nothing. `ends` has where each one ends.
    fn start_with_empty_macros(&self, start: usize, ends: &[usize]) -> usize {
        let previous_end = ends[..ends.partition_point(|end| *end <= start)].last().copied().unwrap_or(0);
        let lines = self.all[..self.all.partition_point(|line| line[0].span.start < start)].iter().rev();
        let words = lines.take_while(|line| self.directive(line).is_none()).flat_map(|line| line.iter().rev());
        let is_name =
            |word: &&Lexeme| self.text[word.span.start].is_ascii_alphabetic() || self.text[word.span.start] == b'_';
        let before = words.skip_while(|word| word.span.start >= start);
        before
            .take_while(|word| word.span.start >= previous_end && is_name(word))
            .last()
            .map_or(start, |it| it.span.start)
    }

    /// The `#define` and `#undef` lines of the macros that neither a later line nor `used` leads to.
    fn unused_macros(&self, used: &FxHashSet<Vec<u8>>) -> Spans {
        let (mut defined, mut mentioned) = (FxHashSet::default(), Vec::from_iter(used.iter().map(Vec::as_slice)));
        for line in &self.all {
            match self.macro_name(line) {
                Some(name) => _ = defined.insert(name),
                None => mentioned.extend(self.words(line).filter(|word| defined.contains(word))),
            }
        }
        let needed = self.with_macro_bodies(mentioned.into_iter());
        let unused = self.all.iter().filter(|line| self.macro_name(line).is_some_and(|name| !needed.contains(name)));
        unused.map(|line| span(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_source::BuildOptions;

    fn unit(lines: &[&str], options: &str) -> TranslationUnit {
        let (text, options) = (lines.join("\n").into_bytes(), BuildOptions::parse(options.as_bytes()));
        TranslationUnit { text, options, is_original: true }
    }

    /// Lines that start with `-` must go.
    fn assert_cuts(marked: &str, options: &str) {
        let lines = Vec::from_iter(marked.lines().map(str::trim));
        let whole = unit(&Vec::from_iter(lines.iter().map(|line| line.trim_start_matches('-'))), options);
        let left = String::from_utf8(cut(&whole, Some(&[b"k".to_vec()]), &Device::default())).unwrap();
        let staying = Vec::from_iter(lines.into_iter().filter(|line| !line.starts_with('-')));
        assert_eq!(Vec::from_iter(left.lines().map(str::trim)), staying);
    }

    #[test]
    fn cuts_all_that_the_kernel_cannot_reach() {
        let source = "-// A comment.
            -#ifndef __GUARD_H__
            -#define __GUARD_H__
            -#endif
            -#define INLINE
            #define TWICE(x) (2 * (x))
            #define FOR_OPTION 7
            -#define UNUSED TWICE(1)
            -
            -typedef struct { int a; } Unused;
            typedef int Used;
            -#if FAST
            Used f(int x) { return TWICE(x); }
            -#else
            -Used f(int x) { return slow(x); }
            -#endif
            -INLINE
            -int g(Unused u) {
            #define DEFINED_INSIDE 3
            -#pragma unroll
            -for (;;) return UNUSED; }
            -kernel void other(global int *o) { *o = g(1); }
            kernel void k(global int *o) { *o = f(DEFINED_INSIDE + SIZE); }";
        assert_cuts(source, "-DFAST -DSIZE=FOR_OPTION");
    }

    #[test]
    fn keeps_what_other_devices_and_pasted_names_need() {
        let source = "int for_amd(void) { return 1; }
            -int for_nobody(void) { return 2; }
            #define CALL for_amd()
            #ifndef FLT_MAX
            #define FLT_MAX 1
            #endif
            #define PICK(n) SIZE_ ## n
            #define SIZE_1 16
            -#define SIZE_2 32
            kernel void k(global int *o) {
            #ifdef cl_amd_media_ops
            o[1] = CALL;
            #endif
            o[0] = PICK(1) + FLT_MAX; }";
        assert_cuts(source, "");
    }

    #[test]
    fn resolves_conditionals_for_one_device() {
        let source = unit(&["#ifdef cl_amd_media_ops", "int a;", "#else", "int b;", "#endif", ""], "");
        assert_eq!(resolve_for(&source, &Device::default()), b"int b;\n");
    }
}
