//! Splits a program's build options into their parts, which join again without loss.

use crate::interned_tokens::is_among;

/// What a build option is for. Paths and definitions are without their quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OptionKind {
    /// `-I folder`.
    IncludeFolder(Vec<u8>),
    /// `-include file`.
    Include(Vec<u8>),
    /// `-D NAME` or `-D NAME=value`.
    Define(Vec<u8>),
    /// `-U NAME`.
    Undefine(Vec<u8>),
    /// A standard option that lets the compiler trade accuracy for speed.
    FastMath,
    /// Any other option of the OpenCL specification.
    Standard,
    /// An option that only the named vendor's compiler knows.
    Vendor(&'static str),
    /// Anything else.
    Other,
}

/// One option, with its argument if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildOption {
    /// As the app wrote it.
    pub text: Vec<u8>,
    /// What it is for.
    pub kind: OptionKind,
}

impl BuildOption {
    /// Whether it is an option that OpenCL does not define, so that only some compilers take it. Options that name
    /// files are not counted: replay puts those files into the source.
    pub fn is_nonstandard(&self) -> bool {
        // A word with no dash, or with half a quotation, is the rest of a definition that holds spaces.
        let is_whole = self.text.starts_with(b"-") && self.text.iter().filter(|byte| **byte == b'\'').count() % 2 == 0;
        matches!(self.kind, OptionKind::Vendor(_) | OptionKind::Undefine(_))
            || (self.kind == OptionKind::Other && is_whole)
    }

    /// Whether it is an option of some version of OpenCL that a compiler is free to ignore. Some refuse it instead.
    pub fn is_hint(&self) -> bool {
        is_among(HINTS, &self.text)
    }
}

/// The options of `clBuildProgram`, `clCompileProgram` or `clLinkProgram`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildOptions(Vec<BuildOption>);

/// `-cl-mad-enable` is not among these: it allows no more error than the contraction that is on by default.
const FAST_MATH: &str = "-cl-fast-relaxed-math -cl-unsafe-math-optimizations -cl-finite-math-only -cl-no-signed-zeros";

const STANDARD: &str = "-cl-single-precision-constant -cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt \
    -cl-opt-disable -cl-strict-aliasing -cl-uniform-work-group-size -cl-no-subgroup-ifp -cl-mad-enable \
    -cl-kernel-arg-info -w -Werror -g -create-library -enable-link-options -cl-no-signed-zeroes";

const HINTS: &str = "-g -cl-strict-aliasing -cl-no-subgroup-ifp -cl-uniform-work-group-size -cl-no-signed-zeroes";

/// Options that hand the next word to another part of the compiler, so that it may look like an option itself.
const FORWARDING: &str = "-mllvm -Xclang -Xlinker -Xassembler -Xpreprocessor -igc_opts";

/// Each vendor, with the prefixes of its options.
const VENDORS: [(&str, &[&str]); 6] = [
    ("NVIDIA", &["-cl-nv-", "-nv-"]),
    ("Intel", &["-cl-intel-", "-ze-", "-igc_opts"]),
    ("AMD", &["-cl-amd-", "-amd-", "-fno-bin-", "-fbin-", "-save-temps"]),
    ("Arm", &["-cl-arm-"]),
    ("Qualcomm", &["-qcom-", "-cl-qcom-"]),
    ("Imagination", &["-cl-img-"]),
];

/// Makes an option's kind from its argument.
type WithArgument = fn(Vec<u8>) -> OptionKind;

const WITH_ARGUMENT: [(&str, WithArgument); 6] = [
    ("-include", OptionKind::Include),
    ("-isystem", OptionKind::IncludeFolder),
    ("-iquote", OptionKind::IncludeFolder),
    ("-I", OptionKind::IncludeFolder),
    ("-D", OptionKind::Define),
    ("-U", OptionKind::Undefine),
];

impl BuildOptions {
    /// Splits `text` at white space outside quotes.
    pub fn parse(text: &[u8]) -> Self {
        let mut options = Vec::new();
        let mut rest = text.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii();
        while !rest.is_empty() {
            let (word, mut after) = split_word(rest, false);
            let kind = match WITH_ARGUMENT.iter().find(|(flag, _)| word.starts_with(flag.as_bytes())) {
                Some((flag, kind)) if word.len() == flag.len() => {
                    let argument;
                    (argument, after) = split_word(after.trim_ascii_start(), false);
                    kind(argument)
                }
                Some((flag, kind)) => kind(word[flag.len()..].to_vec()),
                None => classify(&word),
            };
            if matches!(kind, OptionKind::Vendor(_) | OptionKind::Other) && word.starts_with(b"-") {
                after = after_arguments(rest);
            }
            options.push(BuildOption { text: rest[..rest.len() - after.len()].to_vec(), kind });
            rest = after.trim_ascii_start();
        }
        Self(options)
    }

    /// The options in order.
    pub fn iter(&self) -> impl Iterator<Item = &BuildOption> {
        self.0.iter()
    }

    /// Drops the options for which `keep` is false.
    pub fn retain(&mut self, keep: impl FnMut(&BuildOption) -> bool) {
        self.0.retain(keep);
    }

    /// The options for the [flattened](crate::FoundIncludes::flattened) source, which needs no file.
    pub fn without_includes(&self) -> Self {
        let mut options = self.clone();
        options.retain(|option| !matches!(option.kind, OptionKind::IncludeFolder(_) | OptionKind::Include(_)));
        options
    }

    /// Whether any option is [`OptionKind::FastMath`].
    pub fn is_fast_math(&self) -> bool {
        self.iter().any(|option| option.kind == OptionKind::FastMath)
    }

    /// Whether the language version has variables that outlast a launch, as OpenCL C 2.0 and later do.
    pub fn allows_program_variables(&self) -> bool {
        self.value("-cl-std=").is_some_and(|version| !version.starts_with(b"CL1"))
    }

    /// The version of OpenCL C that they ask for, or on which the C++ for OpenCL that they ask for is based.
    pub fn language_version(&self) -> Option<(u8, u8)> {
        match self.value("-cl-std=")?.to_ascii_uppercase().strip_prefix(b"CL")? {
            b"C++2021" => Some((3, 0)),
            [b'C', b'+', b'+', ..] => Some((2, 0)),
            [major @ b'0'..=b'9', b'.', minor @ b'0'..=b'9'] => Some((major - b'0', minor - b'0')),
            _ => None,
        }
    }

    /// The options as one string for a driver.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.iter().map(|option| &option.text[..]).collect::<Vec<_>>().join(&b' ')
    }

    /// Whether it holds this option, which takes no argument.
    pub fn has(&self, option: &str) -> bool {
        self.iter().any(|it| it.text == option.as_bytes())
    }

    /// What follows `prefix` in the last option that starts with it.
    pub(crate) fn value(&self, prefix: &str) -> Option<&[u8]> {
        self.0.iter().rev().find_map(|option| option.text.strip_prefix(prefix.as_bytes()))
    }
}

fn classify(word: &[u8]) -> OptionKind {
    if is_among(FAST_MATH, word) {
        OptionKind::FastMath
    } else if is_among(STANDARD, word) || word.starts_with(b"-cl-std=") {
        OptionKind::Standard
    } else {
        let vendor = VENDORS.iter().find(|(_, prefixes)| prefixes.iter().any(|it| word.starts_with(it.as_bytes())));
        vendor.map_or(OptionKind::Other, |(vendor, _)| OptionKind::Vendor(vendor))
    }
}

/// The text after an option that OpenCL does not define. Every option starts with a dash, so the words up to the next
/// dash are its arguments.
fn after_arguments(text: &[u8]) -> &[u8] {
    let (name, mut after) = split_word(text, true);
    if is_among(FORWARDING, &name) {
        after = split_word(after.trim_ascii_start(), true).1;
    }
    loop {
        let next = after.trim_ascii_start();
        let (word, after_word) = split_word(next, true);
        // An option may be quoted as a whole, as in `"-DS=x y"`.
        let is_option = next.starts_with(b"-") || word.starts_with(b"-D") || word.starts_with(b"-I");
        if next.is_empty() || is_option {
            return after;
        }
        after = after_word;
    }
}

/// The first word without its quotes, and the text after it. An apostrophe quotes only where a path or a whole
/// definition starts, so that `-DC='x'` keeps its character literal. With `in_value`, it does so after `=` or `,` too.
fn split_word(text: &[u8], in_value: bool) -> (Vec<u8>, &[u8]) {
    let (mut word, mut quote, mut rest) = (Vec::new(), None, text);
    while let [byte, after @ ..] = rest {
        rest = match (*byte, after) {
            // A Windows folder's last backslash is doubled, so that it does not escape the quote.
            (b'\\', [b'\\', after @ ..]) if after.starts_with(b"\"") => {
                word.extend(br"\\");
                after
            }
            (b'\\', [escaped @ (b'"' | b' '), after @ ..]) => {
                word.push(*escaped);
                after
            }
            (byte, _) if quote.is_none() && byte.is_ascii_whitespace() => break,
            (byte, _) => {
                let apostrophe_quotes = || {
                    matches!(&word[..], b"" | b"-I")
                        || (in_value && word.last().is_some_and(|last| b"=,".contains(last)) && after.contains(&b'\''))
                };
                if quote == Some(byte) {
                    quote = None;
                } else if quote.is_none() && (byte == b'"' || (byte == b'\'' && apostrophe_quotes())) {
                    quote = Some(byte);
                } else {
                    word.push(byte);
                }
                after
            }
        };
    }
    (word, rest)
}
