//! No `cfg` for an operating system stands outside a folder named `platform`, nor any other way to ask which it is.

use std::fs;
use std::path::{Path, PathBuf};

use clreplay_harness::repository;
use proc_macro2::{TokenStream, TokenTree};

const CONDITIONS: [&str; 4] = ["cfg", "cfg_attr", "cfg_if", "cfg_select"];
const SYSTEM_KEYS: [&str; 6] = ["unix", "windows", "target_os", "target_family", "target_env", "target_vendor"];
/// What a build script reads instead.
const SYSTEM_VARIABLES: [&str; 5] = ["UNIX", "WINDOWS", "TARGET_OS", "TARGET_FAMILY", "TARGET_ENV"];

/// The words by which this code asks for the operating system.
fn questions(code: TokenStream, in_condition: bool) -> Vec<String> {
    let (mut found, mut previous) = (Vec::new(), String::new());
    for token in code {
        let word = token.to_string();
        let asks = match token {
            TokenTree::Punct(mark) if "!:".contains(mark.as_char()) => continue,
            TokenTree::Punct(_) => false,
            TokenTree::Group(group) => {
                found.extend(questions(group.stream(), in_condition || CONDITIONS.contains(&&*previous)));
                false
            }
            TokenTree::Ident(_) if previous == "consts" => word == "OS" || word == "FAMILY",
            TokenTree::Ident(_) => in_condition && SYSTEM_KEYS.contains(&&*word),
            TokenTree::Literal(_) => SYSTEM_VARIABLES.iter().any(|name| word == format!("\"CARGO_CFG_{name}\"")),
        };
        found.extend(asks.then(|| word.clone()));
        previous = word;
    }
    found
}

fn sources_outside_platform_folders(folder: &Path) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_type().unwrap().is_dir() {
            if !["platform", "target", ".git"].iter().any(|name| entry.file_name() == *name) {
                sources.extend(sources_outside_platform_folders(&entry.path()));
            }
        } else if entry.path().extension().is_some_and(|extension| extension == "rs") {
            sources.push(entry.path());
        }
    }
    sources
}

#[test]
fn only_platform_folders_ask_for_the_operating_system() {
    let sources = sources_outside_platform_folders(repository());
    for expected in ["cli/main.rs", "capture/shim/src/lib.rs", "tests/windows/main.rs"] {
        assert!(sources.contains(&repository().join(expected)), "{expected} was not looked at");
    }
    let offenders = sources.iter().flat_map(|source| {
        let code = fs::read_to_string(source).unwrap().parse().unwrap();
        questions(code, false).into_iter().map(|word| format!("{}: {word}\n", source.display()))
    });
    let offenders = String::from_iter(offenders);
    assert!(offenders.is_empty(), "move these into a platform folder:\n{offenders}");
}

#[test]
fn a_planted_question_is_found() {
    let found = |code: &str| questions(code.parse().unwrap(), false).join(" ");
    assert_eq!(found("#[cfg(unix)] mod a;"), "unix");
    assert_eq!(found("#![cfg(all(test, not(windows)))]"), "windows");
    assert_eq!(found("#[cfg_attr(target_os = \"linux\", path = \"a.rs\")] mod a;"), "target_os");
    assert_eq!(found("fn f() { assert!(cfg!(target_family = \"unix\")) }"), "target_family");
    assert_eq!(found("fn f() { std::env::consts::OS }"), "OS");
    assert_eq!(found("fn main() { env::var(\"CARGO_CFG_WINDOWS\") }"), "\"CARGO_CFG_WINDOWS\"");
    assert_eq!(found("#[cfg(target_arch = \"x86_64\")] mod windows; // cfg(unix)\nfn f() { g(a.windows(2)) }"), "");
}
