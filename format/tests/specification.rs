//! Keeps the pages that specify the format from lagging behind the code.

use clreplay_format::{Function, Param};

const FORMAT: &str = include_str!("../../docs/format.md");
const CALLS: &str = include_str!("../../docs/format-calls.md");

/// Every file that declares a type that is stored.
const DECLARATIONS: [&str; 8] = [
    include_str!("../src/record.rs"),
    include_str!("../src/value.rs"),
    include_str!("../src/text.rs"),
    include_str!("../src/geometry.rs"),
    include_str!("../src/names/mod.rs"),
    include_str!("../src/table/mod.rs"),
    include_str!("../src/container/frame.rs"),
    include_str!("../src/container/summary.rs"),
];

fn row(function: &Function) -> String {
    let describe = |param: &Param| {
        let positions = function.params.iter().enumerate();
        let named = |role: String, (at, other): (_, &Param)| role.replace(&format!("Position({at})"), other.name);
        format!("{}: {}", param.name, positions.fold(format!("{:?}", param.role), named))
    };
    let params: Vec<_> = function.params.iter().map(describe).collect();
    format!("| {} | `{}` | {} | {:?} |", function.id.0, function.name, params.join(", "), function.returns)
}

#[test]
fn each_function_and_role_has_its_row() {
    let rows: Vec<_> = Function::ALL.iter().map(|function| row(function)).collect();
    let missing: Vec<_> = rows.iter().filter(|row| !CALLS.contains(*row)).map(String::as_str).collect();
    assert!(missing.is_empty(), "docs/format-calls.md lacks:\n{}", missing.join("\n"));
    assert_eq!(CALLS.matches("| `cl").count(), rows.len());
    for param in Function::ALL.iter().flat_map(|function| function.params) {
        let role = format!("{:?}", param.role);
        assert!(CALLS.contains(&format!("`{}`", role.split('(').next().unwrap())), "{role}");
    }
}

/// Code without what does not bear on its encoding.
fn essence(code: &str) -> String {
    let (mut kept, mut lines) = (String::new(), code.lines().map(str::trim));
    while let Some(line) = lines.next() {
        match line {
            "#[serde(skip)]" => drop(lines.next()),
            "#[default]" => {}
            _ => kept.extend(line.split("//").next()),
        }
    }
    let noise = ["#[serde(with = \"serde_bytes\")]", "pub ", " "];
    noise.iter().fold(kept, |code, noise| code.replace(noise, "")).replace(",}", "}")
}

#[test]
fn each_stored_type_is_given_field_by_field() {
    let page = essence(FORMAT);
    let declarations = DECLARATIONS.iter().flat_map(|file| file.split("Serialize, Deserialize)]\n").skip(1));
    let declarations: Vec<_> = declarations.map(|rest| rest.split("\n\n").next().unwrap()).collect();
    assert!(declarations.len() > 30);
    // Entries and returns are encoded field by field, by code that stops compiling if one is added. A `Layout` is only
    // stored in the seek index, which is no part of a trace.
    let is_exempt =
        |code: &&str| ["Enter", "Return", "Layout"].iter().any(|it| code.contains(&format!("struct {it} ")));
    for declaration in declarations.into_iter().filter(|code| !is_exempt(code)) {
        assert!(page.contains(&essence(declaration)), "docs/format.md lacks:\n{declaration}");
    }
}

#[test]
fn each_limit_is_stated() {
    for limit in include_str!("../src/container/limits.rs").lines().filter_map(|line| line.strip_prefix("pub const ")) {
        let (name, value) = (limit.split(':').next().unwrap(), limit.split("= ").nth(1).unwrap().trim_end_matches(';'));
        let value = if value == "1 << 20" { "1048576" } else { &value.replace("<< 20", "MiB").replace("<< 30", "GiB") };
        let row = FORMAT.lines().find(|row| row.starts_with(&format!("| `{name}` |")));
        assert!(row.is_some_and(|row| row.ends_with(&format!("| {value} |"))), "{name} is {value}");
    }
}
