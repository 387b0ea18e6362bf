//! Rewrites a kernel's source, build options and build log without comments, strings or the names of files.

use super::names::PrivateNames;
use crate::export::with_other_folder;
use clreplay_format::Text;
use clreplay_source::{BuildOptions, Lexeme, MAIN_FILE, OptionKind, lex};
use std::collections::BTreeMap;

/// All that is kept of a recorded log's messages.
const LOG_PHRASES: [&str; 4] = ["file not found", "no such file", "internal compiler error", "llvm error"];

pub(super) struct SourceRedactor<'a> {
    names: &'a PrivateNames,
    /// Whether strings lose only names and paths, since the failure needs them.
    keeps_strings: bool,
    /// What each file is called instead, by the last part of its path.
    files: BTreeMap<Vec<u8>, String>,
}

fn last_part(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| matches!(byte, b'/' | b'\\')).next().unwrap_or(path)
}

/// Whether a name is one that redacting gives, so that redacting again changes nothing.
fn is_plain_name(name: &[u8]) -> bool {
    let number = name.strip_prefix(b"file").and_then(|rest| rest.strip_suffix(b".cl"));
    name == MAIN_FILE.as_bytes() || number.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

impl<'a> SourceRedactor<'a> {
    pub fn new(names: &'a PrivateNames, keeps_strings: bool) -> Self {
        Self { names, keeps_strings, files: BTreeMap::new() }
    }

    fn file(&mut self, path: &[u8]) -> String {
        let next = format!("file{}.cl", self.files.len() + 1);
        match is_plain_name(path) {
            true => String::from_utf8_lossy(path).into(),
            false => self.files.entry(last_part(path).into()).or_insert(next).clone(),
        }
    }

    /// Only tokens are copied, each to the line that it had.
    pub fn source(&mut self, text: &[u8]) -> Vec<u8> {
        let tokens: Vec<_> = lex(text).collect();
        let mut output = Output { bytes: Vec::new(), line: 1 };
        // How many conditionals are open, counting from an `#if 0`.
        let (mut disabled_depth, mut is_assembly) = (0usize, false);
        for line in tokens.chunk_by(|_, next| !next.starts_line) {
            let words: Vec<_> = line.iter().map(|token| token.spelling(text).into_owned()).collect();
            let directive = (words[0] == b"#").then(|| words.get(1).map_or(&[][..], Vec::as_slice));
            match directive {
                Some(b"if" | b"ifdef" | b"ifndef") if disabled_depth > 0 => disabled_depth += 1,
                Some(b"else" | b"elif" | b"endif") if disabled_depth == 1 => disabled_depth = 0,
                Some(b"endif") if disabled_depth > 1 => disabled_depth -= 1,
                _ => {}
            }
            if disabled_depth > 0 {
                continue;
            }
            disabled_depth = usize::from(directive == Some(b"if") && words[2..] == [b"0"]);
            let mut words = self.without_file_names(directive, &words).unwrap_or_else(|| {
                let kept = words.iter().enumerate().map(|(at, word)| {
                    is_assembly = (is_assembly && word != b";") || matches!(&word[..], b"asm" | b"__asm" | b"__asm__");
                    let is_pragma = at.checked_sub(2).is_some_and(|before| words[before] == b"_Pragma");
                    self.literal(word, is_assembly || is_pragma)
                });
                kept.collect()
            });
            words.iter_mut().for_each(|word| self.names.overwrite_in_text(word));
            let start = output.bytes.len();
            line.iter().zip(&words).for_each(|(token, word)| output.add(text, token, word, directive.is_some()));
            if directive.is_some() {
                let written = output.bytes.split_off(start);
                output.bytes.extend(self.names.removed_from(&written));
            }
        }
        output.bytes.push(b'\n');
        // A name with a hyphen or a dot is several tokens.
        self.names.overwrite_in_text(&mut output.bytes);
        output.bytes
    }

    /// The words of a directive that names a file or holds a message; `None` for any other line.
    fn without_file_names(&mut self, directive: Option<&[u8]>, words: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
        let at = match directive? {
            b"error" | b"warning" => return Some(words[..2].to_vec()),
            b"include" | b"include_next" | b"import" => 2,
            b"line" => 3,
            number if number.first().is_some_and(u8::is_ascii_digit) => 2,
            _ => return None,
        };
        let operand = words.get(at..)?.concat();
        let path = operand.strip_prefix(b"\"").or(operand.strip_prefix(b"<"))?;
        let path = path.split(|byte| matches!(byte, b'"' | b'>')).next()?;
        Some([&words[..at], &[format!("\"{}\"", self.file(path)).into_bytes()]].concat())
    }

    /// Any other token stays. An open quote takes the rest of its line, so a long character literal is text too.
    fn literal(&self, word: &[u8], is_needed: bool) -> Vec<u8> {
        match word {
            [b'"', ..] if is_needed || self.keeps_strings => self.names.removed_from(word),
            [b'"', inside @ ..] => [b"\"", &blanked(inside.strip_suffix(b"\"").unwrap_or(inside))[..], b"\""].concat(),
            [b'\'', ..] if word.len() > "'\\377'".len() => b"'x'".into(),
            _ => word.into(),
        }
    }

    /// `source` is the redacted text that the options build, if there is one.
    pub fn options(&mut self, options: &BuildOptions, source: Option<&[u8]>) -> Text {
        let (mut kept, mut is_after_path) = (Vec::new(), false);
        for (number, option) in options.iter().enumerate() {
            let mut text = option.text.clone();
            self.names.overwrite_in_text(&mut text);
            // A path with spaces and no quotes falls apart into words, which may be why the build fails.
            let continues_path = is_after_path && (!text.starts_with(b"-") || text.starts_with(b"- "));
            is_after_path =
                continues_path || matches!(option.kind, OptionKind::IncludeFolder(_) | OptionKind::Include(_));
            kept.extend(match &option.kind {
                OptionKind::Other if continues_path => Some(b"PATH".into()),
                OptionKind::IncludeFolder(folder) => {
                    Some(with_other_folder(&text, folder, &format!("folder{number}")).0)
                }
                OptionKind::Include(file) => Some(format!("-include {}", self.file(file)).into_bytes()),
                OptionKind::Define(definition) if !self.is_needed(definition, options, source) => None,
                OptionKind::Define(_) => Some(self.names.removed_from(&self.without_strings(&text))),
                _ => Some(self.names.removed_from(&text)),
            });
        }
        Text(kept.join(&b' '))
    }

    /// Whether a `-D` is a flag or a number, which pasted tokens may name, or the source or another option names it.
    fn is_needed(&self, definition: &[u8], options: &BuildOptions, source: Option<&[u8]>) -> bool {
        let mut parts = definition.splitn(2, |byte| *byte == b'=');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let name = name.split(|byte| *byte == b'(').next().unwrap_or_default();
        let uses = |text: &[u8], name: &[u8]| lex(text).any(|token| *token.spelling(text) == *name);
        let is_in_other = options.iter().any(|other| match &other.kind {
            OptionKind::Define(other) => other != definition && uses(other, name),
            _ => false,
        });
        let is_number = value.iter().all(|byte| byte.is_ascii_digit() || b"-.fu".contains(byte));
        let is_in_source = source.is_none_or(|source| uses(source, &self.names.removed_from(name)));
        is_number || is_in_other || is_in_source || self.keeps_strings
    }

    /// Blanks what lies between an option's quotes, unless they only keep words together.
    fn without_strings(&self, option: &[u8]) -> Vec<u8> {
        let quotes = option.iter().position(|byte| *byte == b'"').zip(option.iter().rposition(|byte| *byte == b'"'));
        let is_value = |(first, last): &(usize, usize)| first < last && option[..*first].contains(&b'=');
        let Some((first, last)) = quotes.filter(is_value).filter(|_| !self.keeps_strings) else { return option.into() };
        let inside = &option[first + 1..last];
        if inside.contains(&b' ') && !inside.contains(&b'\\') {
            return option.into();
        }
        let blank = inside.iter().map(|byte| if b"\\\" ".contains(byte) { *byte } else { b'x' });
        [&option[..=first], &blank.collect::<Vec<_>>(), &option[last..]].concat()
    }

    /// The places of a recorded log's errors. Its messages quote the source, with comments and paths.
    pub fn log(&self, log: &Text) -> Text {
        let log = log.lossy();
        let lines = crate::logs::errors(&log).map(|line| {
            let fields: Vec<_> = line.split(':').collect();
            let is_number = |field: &str| field.parse::<u32>().is_ok();
            let place = fields.windows(3).rfind(|place| is_number(place[1]) && is_number(place[2])).map(|place| {
                let name = last_part(place[0].trim().as_bytes());
                let plain = is_plain_name(name).then(|| String::from_utf8_lossy(name).into_owned());
                let file = self.files.get(name).cloned().or(plain).unwrap_or(MAIN_FILE.into());
                format!("{file}:{}:{}: ", place[1], place[2])
            });
            let phrase = LOG_PHRASES.into_iter().find(|phrase| line.to_lowercase().contains(phrase));
            format!("{}error: {}\n", place.unwrap_or_default(), phrase.unwrap_or("[left out]"))
        });
        lines.collect::<String>().into()
    }
}

/// A string of the same length that holds only its spaces, line ends and `printf` conversions.
fn blanked(mut rest: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while let [first, after @ ..] = rest {
        let count = |is_part: fn(&u8) -> bool| after.iter().take_while(|byte| is_part(byte)).count();
        let modifiers = count(|byte| b"-+#.0123456789vhl".contains(byte));
        let (length, is_kept) = match (first, after.first()) {
            (b'%', _) if after.get(modifiers).is_some_and(|it| b"diouxXfFeEgGaAcsp%".contains(it)) => {
                (modifiers + 2, true)
            }
            (b'\\', Some(b'x')) => (2 + after[1..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count(), false),
            (b'\\', Some(b'0'..=b'7')) => (1 + count(u8::is_ascii_digit).min(3), false),
            (b'\\', Some(escaped)) => (2, b"nrt".contains(escaped)),
            _ => (1, *first == b' '),
        };
        kept.extend(if is_kept { &rest[..length] } else { b"x" });
        rest = &rest[length..];
    }
    kept
}

struct Output {
    bytes: Vec<u8>,
    line: u32,
}

impl Output {
    /// Adds a word in the place of a token of `text`. A directive goes on over several lines only through splices.
    fn add(&mut self, text: &[u8], token: &Lexeme, word: &[u8], is_in_directive: bool) {
        let is_spliced = !token.starts_line && (is_in_directive || !token.spaced);
        let is_first = self.line < token.line || self.bytes.is_empty();
        if token.spaced && !token.starts_line && (!is_first || is_spliced) {
            self.bytes.push(b' ');
        }
        while self.line < token.line {
            self.bytes.extend(if is_spliced { &b"\\\n"[..] } else { b"\n" });
            self.line += 1;
        }
        if is_first && token.spaced {
            let before = &text[..token.span.start];
            let indent = before.iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
            self.bytes.extend(&before[before.len() - indent..]);
        }
        self.bytes.extend(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(source: &str) -> String {
        let names = PrivateNames::for_test(&["marguerite"]);
        String::from_utf8(SourceRedactor::new(&names, false).source(source.as_bytes())).unwrap()
    }

    #[test]
    fn comments_go_and_every_token_keeps_its_line() {
        let source = "/* a\n b */ int x; // c \\\n d\n#define F(a) /* e\n */ a + \\\n  1\n  int/**/y = F(2);";
        assert_eq!(redacted(source), "\n int x;\n\n#define F(a) \\\n a + \\\n  1\n  int y = F(2);\n");
        assert_eq!(
            redacted("#if 0\nit's\n#if A\n#else\n#endif\n#else\nx\n#endif"),
            "#if 0\n\n\n\n\n#else\nx\n#endif\n"
        );
    }

    #[test]
    fn every_word_of_an_unquoted_folder_goes() {
        let options = BuildOptions::parse(br"-IC:\Users\Jane Q Doe\Work - Acme Corp\src -w");
        let redacted = SourceRedactor::new(&PrivateNames::default(), false).options(&options, None);
        assert_eq!(redacted.lossy(), "-Ifolder0 PATH PATH PATH -w");
    }

    #[test]
    fn files_and_strings_lose_their_text() {
        let source =
            "#line 7 \"/a/b.h\"\n#include <c/b.h>\n#error ask me\nprintf(\"at %5.2v4hlf\\101\\n\", marguerite);";
        let expected =
            "#line 7 \"file1.cl\"\n#include \"file1.cl\"\n#error\nprintf(\"xx %5.2v4hlfx\\n\", xxxxxxxxxx);\n";
        assert_eq!(redacted(source), expected);
        assert_eq!(redacted(expected), expected);
        assert_eq!(
            redacted("_Pragma(\"unroll\") asm(\"nop\"); f(\"no\");"),
            "_Pragma(\"unroll\") asm(\"nop\"); f(\"xx\");\n"
        );
    }

    #[test]
    fn options_and_logs_keep_only_their_form() {
        let names = PrivateNames::default();
        let mut redactor = SourceRedactor::new(&names, false);
        let options = BuildOptions::parse(br#"-I"/a b/c" -DN=4 -DUNUSED=who -DTAG=\"me\" -D DIR=/a/b -w"#);
        let kept = redactor.options(&options, Some(b"TAG DIR"));
        assert_eq!(kept.lossy(), r#"-I"folder0 with spaces" -DN=4 -DTAG=\"xx\" -D DIR=PATH -w"#);
        let log = redactor.log(&"error: /a/b.cl:1:10: 'c.h' file not found\n  x // note\n".into());
        assert_eq!(log.lossy(), "program.cl:1:10: error: file not found\n");
    }
}
