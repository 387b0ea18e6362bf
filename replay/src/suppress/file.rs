//! Reads a suppressions file.

use super::{ArgumentSelector, Glob, SuppressionEntry, Suppressions};
use clreplay_format::{CallIndex, Function};
use clreplay_source::Scalar;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const KEYS: &str = "kernel, arg, function, call, ignore, rtol, atol, ulp and type";
const TYPES: &str = "char, uchar, short, ushort, int, uint, long, ulong, half, float or double";
const TABLES: &str = "each entry must begin with the line [[suppress]]";

/// Why a suppressions file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadFile {
    /// The line, from 1.
    pub line: usize,
    /// What is wrong there. It may quote the file, and is not escaped.
    pub cause: String,
}

/// The offsets at which a file's lines end.
struct LineEnds(Vec<usize>);

impl LineEnds {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }

    fn bad(&self, offset: usize, cause: impl Into<String>) -> BadFile {
        BadFile { line: self.at(offset), cause: cause.into() }
    }
}

impl Suppressions {
    /// Reads the bytes of a file.
    pub fn parse(bytes: &[u8]) -> Result<Self, BadFile> {
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes);
        let lines = LineEnds((0..bytes.len()).filter(|at| bytes[*at] == b'\n').collect());
        if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..] = bytes {
            return Err(lines.bad(0, "the file is UTF-16; save it as UTF-8"));
        }
        let text = str::from_utf8(bytes)
            .map_err(|error| lines.bad(error.valid_up_to(), "the text is not UTF-8; save it as UTF-8"))?;
        let document = DeTable::parse(text).map_err(|error| {
            lines.bad(error.span().unwrap_or_default().start, format!("this is not TOML: {}", error.message()))
        })?;
        let mut entries = Vec::new();
        for (offset, key, value) in in_order(document.get_ref()) {
            let tables = match (key, value.as_array()) {
                ("suppress", Some(tables)) => tables,
                ("suppress", None) => return Err(lines.bad(offset, TABLES)),
                _ => return Err(lines.bad(offset, format!("unknown key `{key}` outside an entry; {TABLES}"))),
            };
            for table in tables.iter() {
                entries.push(entry(table, &lines)?);
            }
        }
        Ok(Self { entries })
    }
}

/// A table's keys with their offsets and values, in the file's order, so that the first mistake is the one reported.
fn in_order<'a>(table: &'a DeTable<'a>) -> Vec<(usize, &'a str, &'a DeValue<'a>)> {
    let mut pairs: Vec<_> =
        table.iter().map(|(key, value)| (key.span().start, key.get_ref().as_ref(), value.get_ref())).collect();
    pairs.sort_by_key(|pair| pair.0);
    pairs
}

fn entry(table: &Spanned<DeValue>, lines: &LineEnds) -> Result<SuppressionEntry, BadFile> {
    let (start, mut entry) = (table.span().start, SuppressionEntry::default());
    for (offset, key, value) in in_order(table.get_ref().as_table().ok_or_else(|| lines.bad(start, TABLES))?) {
        set(&mut entry, key, value).map_err(|cause| lines.bad(offset, cause))?;
    }
    entry.action.line = lines.at(start);
    let SuppressionEntry { kernel, arg, function, calls, action } = &entry;
    let compares = action.tolerance.is_some() || action.scalar.is_some();
    let cause = if kernel.is_none() && arg.is_none() && function.is_none() && calls.is_none() {
        "this entry selects nothing; give `kernel`, `arg`, `function` or `call`"
    } else if !action.ignore && !compares {
        "this entry does nothing; give `ignore = true`, or `rtol`, `atol`, `ulp` or `type`"
    } else if action.ignore && compares {
        "`ignore = true` compares nothing, so it cannot go with `rtol`, `atol`, `ulp` or `type`"
    } else {
        return Ok(entry);
    };
    Err(lines.bad(start, cause))
}

fn set(entry: &mut SuppressionEntry, key: &str, value: &DeValue) -> Result<(), String> {
    let must_be = |what: &str| format!("`{key}` must be {what}");
    let text = |example: &str| {
        let text = value.as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| must_be(&format!("a name in quotes, such as \"{example}\"")))
    };
    let amount = || amount(value).ok_or_else(|| must_be("a finite number that is not negative, such as 1e-4"));
    let whole = || whole(value).ok_or_else(|| must_be("a whole number that is not negative"));
    let action = &mut entry.action;
    match key {
        "kernel" => {
            let glob = Glob::try_from(text("blur_*")?.to_owned());
            entry.kernel = Some(glob.map_err(|error| format!("`kernel` is not a valid glob: {}", error.msg))?);
        }
        "arg" => entry.arg = Some(argument(value).ok_or_else(|| must_be("an index from 0, or a name in quotes"))?),
        "function" => {
            let name = text("clBuildProgram")?;
            let function = Function::by_name(name).ok_or_else(|| format!("`{name}` is not an OpenCL function"))?;
            entry.function = Some(function.name.into());
        }
        "call" => entry.calls = Some(vec![CallIndex(whole()?)]),
        "ignore" => action.ignore = value.as_bool().ok_or_else(|| must_be("true or false, without quotes"))?,
        "rtol" => action.tolerance.get_or_insert_default().rtol = Some(amount()?),
        "atol" => action.tolerance.get_or_insert_default().atol = Some(amount()?),
        "ulp" => action.tolerance.get_or_insert_default().ulp = Some(whole()?),
        "type" => {
            let name = text("float")?;
            let scalar = Scalar::parse_vector(name.as_bytes()).filter(|(_, lanes)| *lanes == 1);
            action.scalar = Some(scalar.ok_or_else(|| format!("`{name}` is not a scalar type; give {TYPES}"))?.0);
        }
        _ => return Err(format!("unknown key `{key}`; the keys are {KEYS}")),
    }
    Ok(())
}

fn whole(value: &DeValue) -> Option<u64> {
    value.as_integer().and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok())
}

fn amount(value: &DeValue) -> Option<f64> {
    let float = value.as_float().and_then(|number| number.as_str().parse::<f64>().ok());
    float.or(whole(value).map(|number| number as f64)).filter(|amount| amount.is_finite() && *amount >= 0.0)
}

/// No parameter's name is a number, so one in quotes is an index too.
fn argument(value: &DeValue) -> Option<ArgumentSelector> {
    match value.as_str() {
        Some("") => None,
        Some(text) => Some(text.parse().map_or_else(|_| ArgumentSelector::Name(text.into()), ArgumentSelector::Index)),
        None => whole(value)?.try_into().ok().map(ArgumentSelector::Index),
    }
}
