//! Finds the names of a user and a machine in text and in data, and overwrites them.

use clreplay_format::{CallIndex, Fact, Key, Text, Trace};
use std::collections::BTreeSet;
use std::ops::Range;

/// A name of this length is found in any case and inside words. A shorter one would be found in many by chance.
const DISTINCT_LENGTH: usize = 5;
const MIN_LENGTH_IN_TEXT: usize = 3;
const MIN_LENGTH_IN_DATA: usize = 4;

/// Words that kernels and drivers need. With those of clreplay's own files, they are too common to identify anybody.
const COMMON_WORDS: &str = "kernel global local constant private generic read_only write_only sampler_t image barrier \
    atomic float double half char short long uchar ushort uint ulong vector sub_group work_group pipe event_t queue_t \
    min max abs sin cos tan exp log pow dot mix mad fma all any step sign cross length distance normalize select round \
    floor clamp convert shuffle printf pragma define include unroll attribute extension true false \
    amd arm gpu cpu pocl mesa rusticl llvmpipe oclgrind linux windows public home tmp data";

/// The folders whose parts are home folders, and the folders that lie in one.
const HOME_PARENTS: [&str; 4] = ["/home/", "/Users/", "/users/", "/USERS/"];
const HOME_CHILDREN: [&str; 4] = ["/.cache/", "/.local/", "/.config/", "/AppData/"];

/// What a path is replaced by.
const PATH: &[u8] = b"PATH";

#[derive(Clone, Default)]
pub(crate) struct PrivateNames {
    /// Longest first, so that a path is overwritten before the name inside it.
    names: Vec<Vec<u8>>,
    /// How many names are too short or too common to look for.
    pub too_common: usize,
}

impl PrivateNames {
    /// `identity` holds this machine's names. The capturing machine's are those that the trace's paths give away.
    /// `own_text` is what clreplay writes into every report and program.
    pub fn new(identity: &[Text], trace: &Trace, own_text: &[&str]) -> Self {
        let mut names: BTreeSet<Vec<u8>> = identity.iter().map(|name| name.to_vec()).collect();
        names.extend(texts_with_paths(trace).iter().flat_map(|text| home_folders(&text.lossy())));
        for name in names.clone() {
            let is_path = name.starts_with(b"/");
            let mut parts = name.split(|byte| *byte == if is_path { b'/' } else { b'.' }).filter(|it| !it.is_empty());
            // A home folder is named after its user, and a host is often called without its domain.
            names.extend(if is_path { parts.next_back() } else { parts.next() }.map(Vec::from));
        }
        Self::of(names, own_text)
    }

    fn of(names: BTreeSet<Vec<u8>>, own_text: &[&str]) -> Self {
        let is_in = |name: &[u8], text: &&str| !places(name, text.as_bytes()).is_empty();
        let is_common = |name: &Vec<u8>| {
            name.len() < MIN_LENGTH_IN_TEXT || own_text.iter().chain([&COMMON_WORDS]).any(|text| is_in(name, text))
        };
        let names = names.into_iter().map(|name| name.strip_suffix(b"/").map_or(name.clone(), Vec::from));
        let (common, mut names): (Vec<_>, Vec<_>) = names.filter(|name| !name.is_empty()).partition(is_common);
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        // Windows apps keep text in UTF-16.
        let distinct =
            names.iter().filter_map(|name| str::from_utf8(name).ok()).filter(|it| it.len() >= DISTINCT_LENGTH);
        let wide: Vec<Vec<u8>> =
            distinct.map(|name| name.encode_utf16().flat_map(u16::to_le_bytes).collect()).collect();
        Self { names: [names, wide].concat(), too_common: common.len() }
    }

    fn at_least(&self, length: usize) -> impl Iterator<Item = &Vec<u8>> {
        self.names.iter().filter(move |name| name.len() >= length)
    }

    pub fn are_in_text(&self, text: &[u8]) -> bool {
        self.names.iter().any(|name| !places(name, text).is_empty())
    }

    pub fn are_in_data(&self, data: &[u8]) -> bool {
        self.at_least(MIN_LENGTH_IN_DATA).any(|name| !places(name, data).is_empty())
    }

    /// Overwrites each name with as many letters. An identifier changes in the same way wherever it stands.
    pub fn overwrite_in_text(&self, text: &mut [u8]) {
        self.overwrite(text, MIN_LENGTH_IN_TEXT);
    }

    pub fn overwrite_in_data(&self, data: &mut [u8]) {
        self.overwrite(data, MIN_LENGTH_IN_DATA);
    }

    fn overwrite(&self, bytes: &mut [u8], min_length: usize) {
        for (name, letter) in self.at_least(min_length).zip(b"xyzwvq".iter().cycle()) {
            for at in places(name, bytes).into_iter().flatten() {
                bytes[at] = match bytes[at] {
                    kept @ (b'/' | b'\\' | b':' | 0) => kept,
                    b'A'..=b'Z' => letter.to_ascii_uppercase(),
                    _ => *letter,
                };
            }
        }
    }

    /// The text without the names, and without any absolute path.
    pub fn removed_from(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        self.overwrite_in_text(&mut text);
        let (mut kept, mut rest) = (Vec::new(), &text[..]);
        while let [first, after @ ..] = rest {
            let begins_word =
                kept.last().is_none_or(|byte: &u8| byte.is_ascii_whitespace() || b"\"'`=(<[:,".contains(byte));
            match path_length(rest).or_else(|| windows_path_length(rest)).filter(|_| begins_word) {
                Some(length) => (_, rest) = (kept.extend(PATH), &rest[length..]),
                None => (_, rest) = (kept.push(*first), after),
            }
        }
        kept
    }

    pub fn removed_from_str(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.removed_from(text.as_bytes())).into_owned()
    }
}

/// The length of the path with which a text begins. A path has two slashes, which tells it from a division.
fn path_length(text: &[u8]) -> Option<usize> {
    let after = [&b"/"[..], b"~/", b"./", b"../"].into_iter().find_map(|start| text.strip_prefix(start))?;
    after.first().filter(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'_' | 0x80..))?;
    let word = |from: usize| {
        let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`:;,()<>[]\\\0".contains(byte);
        &text[from..][..text[from..].iter().position(ends_word).unwrap_or(text.len() - from)]
    };
    let mut length = word(0).len();
    // A folder's name may hold a space.
    while text.get(length) == Some(&b' ') && word(length + 1).contains(&b'/') && !word(length + 1).starts_with(b"-") {
        length += 1 + word(length + 1).len();
    }
    (text[..length].iter().filter(|byte| **byte == b'/').count() > 1).then_some(length)
}

/// The same for a path that begins with a drive, a server, or a dot and a backslash. In a C string its backslashes are
/// doubled, and what looks like one may be a label and escapes, as in `x:\n\t`.
fn windows_path_length(text: &[u8]) -> Option<usize> {
    const MAX_WORDS_IN_NAME: usize = 4;
    let is_separator = |byte: &u8| matches!(byte, b'\\' | b'/');
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'$' | b'-' | 0x80..);
    let (start, min_separators) = match text {
        [b'\\', b'\\', b'?', b'\\', rest @ ..] if !rest.starts_with(br"\") => {
            return Some(4 + windows_path_length(rest).unwrap_or(0));
        }
        [b'A'..=b'Z', b':', b'\\' | b'/', ..] => (2, 1),
        [b'a'..=b'z', b':', b'\\' | b'/', ..] | [b'.', b'.', b'\\', ..] => (2, 2),
        [b'.' | b'~', b'\\', ..] => (1, 2),
        [b'\\', b'\\', ..] => (0, 2),
        _ => return None,
    };
    let first_name = text[start..].iter().skip_while(|byte| is_separator(byte)).take_while(|byte| is_in_name(byte));
    if matches!(Vec::from_iter(first_name.take(2))[..], [] | [b'n' | b'r' | b't' | b'0']) {
        return None;
    }
    let word_end = |from: usize| {
        let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`:;,<>|\0".contains(byte);
        from + text[from..].iter().position(ends_word).unwrap_or(text.len() - from)
    };
    // A folder's name may hold spaces, as `Program Files (x86)` does. An option or a sentence may follow a path too.
    let next_word = |end: &usize| {
        let is_more = text.get(*end) == Some(&b' ') && !matches!(text.get(end + 1..end + 3), Some([b'-', b'A'..=b'z']));
        is_more.then(|| word_end(end + 1))
    };
    let mut length = word_end(start);
    while let Some(end) = std::iter::successors(next_word(&length), next_word)
        .take(MAX_WORDS_IN_NAME)
        .find(|end| text[length..*end].iter().any(is_separator))
    {
        length = end;
    }
    // The last backslash may escape a quote.
    length -= text[..length].iter().rev().take_while(|byte| matches!(byte, b'\\' | b')')).count();
    let separators =
        text[..length].chunk_by(|a, b| is_separator(a) == is_separator(b)).filter(|it| is_separator(&it[0]));
    (separators.count() >= min_separators).then_some(length)
}

/// Where a name stands in some bytes.
fn places(name: &[u8], bytes: &[u8]) -> Vec<Range<usize>> {
    let is_in_word = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    let is_name = |place: &Range<usize>| match bytes.get(place.clone()) {
        Some(found) if name.len() >= DISTINCT_LENGTH => found.eq_ignore_ascii_case(name),
        found => found == Some(name) && !is_in_word(place.start.checked_sub(1)) && !is_in_word(Some(place.end)),
    };
    let first = name.first().map_or([0; 2], |byte| [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()]);
    memchr::memchr2_iter(first[0], first[1], bytes).map(|at| at..at + name.len()).filter(is_name).collect()
}

/// The texts in which a trace's paths stand.
fn texts_with_paths(trace: &Trace) -> BTreeSet<Text> {
    let summary = trace.summary();
    let mut texts: BTreeSet<_> = summary.origin.command.iter().cloned().collect();
    texts.extend(summary.origin.environment.iter().map(|(_, value)| value.clone()));
    texts
        .extend(summary.processes.iter().flat_map(|it| it.process.command.iter().chain([&it.process.loader])).cloned());
    for call in trace.calls(CallIndex(0)).map_while(Result::ok).filter(|call| call.is_build()) {
        texts.insert(call.get(Key::options).bytes().into());
        for fact in call.facts() {
            match fact {
                Fact::Includes(it) => texts.extend(it.files.iter().map(|file| &file.0).chain([&it.directory]).cloned()),
                Fact::Built(built) => texts.extend(built.log.lines()),
                _ => {}
            }
        }
    }
    texts
}

/// The home folders that the paths in a text lie in.
fn home_folders(text: &str) -> Vec<Vec<u8>> {
    if text.contains(r":\") || text.contains(r"\Users\") {
        return home_folders(&text.replace(r"\\", "/").replace('\\', "/"));
    }
    let under_parent = HOME_PARENTS.iter().flat_map(|parent| text.match_indices(parent)).map(|(at, parent)| {
        let after = &text[at + parent.len()..];
        let length = after.find(['/', '"', '\'', ':', ';']).or(after.find(' ')).unwrap_or(after.len());
        &text[at..at + parent.len() + length]
    });
    let over_child = HOME_CHILDREN.iter().flat_map(|child| text.match_indices(child)).filter_map(|(end, _)| {
        let starts_path = |at: &usize| text[..*at].chars().next_back().is_none_or(|c| " \"'=:".contains(c));
        let start = text[..end].rmatch_indices('/').map(|(at, _)| at).find(starts_path)?;
        Some(&text[start..end])
    });
    under_parent.chain(over_child).map(Vec::from).collect()
}

#[cfg(test)]
impl PrivateNames {
    pub fn for_test(names: &[&str]) -> Self {
        Self::of(names.iter().map(|name| Vec::from(*name)).collect(), &["the device"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_goes_wherever_it_stands_and_a_short_one_only_as_a_word() {
        let names = PrivateNames::for_test(&["marguerite", "root", "device", "al"]);
        assert_eq!(names.too_common, 2);
        let text = "BY_MARGUERITE2 marguerites rootn(square_root) device al";
        assert_eq!(names.removed_from_str(text), "BY_XXXXXXXXXX2 xxxxxxxxxxs rootn(square_yyyy) device al");
    }

    #[test]
    fn paths_go_and_divisions_stay() {
        let removed = |text| PrivateNames::default().removed_from_str(text);
        assert_eq!(removed("error: /srv/My Work/a.cl:3:1: in '~/b/c.h'"), "error: PATH:3:1: in 'PATH'");
        assert_eq!(removed("a /b + c/d/e /2.0f/x // f"), "a /b + c/d/e /2.0f/x // f");
    }

    #[test]
    fn windows_paths_go_and_escapes_stay() {
        let removed = |text| PrivateNames::default().removed_from_str(text);
        assert_eq!(removed(r"C:\Program Files (x86)\My Own App\a.cl:3:1: in 'd:/b/c.h'"), "PATH:3:1: in 'PATH'");
        assert_eq!(removed(r"in D:\a\secret\b.h, line 3"), "in PATH, line 3");
        assert_eq!(
            removed(r#"-DA=\"D:\\work\" -DB=\\server\share -DC=\\?\C:\ab\c, ..\ab\c"#),
            r#"-DA=\"PATH\" -DB=PATH -DC=PATH, PATH"#
        );
        assert_eq!(removed(r#""x:\n\t" L:\n\tmov c:/2"#), r#""x:\n\t" L:\n\tmov c:/2"#);
    }

    #[test]
    fn a_windows_user_is_found_and_goes_from_utf_16_too() {
        let found = home_folders(r#"-IC:\Users\Jane Doe\src -DLOG="d:\\profiles\\kim\\AppData\\x""#);
        assert_eq!(found, [&b"/Users/Jane Doe"[..], b"/profiles/kim"]);
        let mut data = *b"\x07\0M\0a\0r\0i\0a\0";
        PrivateNames::for_test(&["maria"]).overwrite_in_data(&mut data);
        assert_eq!(&data, b"\x07\0Y\0y\0y\0y\0y\0");
    }

    #[test]
    fn paths_give_home_folders_away() {
        let found = home_folders("-I/home/j doe/src -DLOG=/srv/people/kim/.cache/x");
        assert_eq!(found, [&b"/home/j doe"[..], b"/srv/people/kim"]);
    }
}
