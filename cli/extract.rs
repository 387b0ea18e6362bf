//! `clreplay extract`: prints or saves the memory at a launch.

use crate::exit::Exit;
use crate::{finding, message, open, output, range, save, sources};
use anyhow::{Context, bail, ensure};
use clreplay_format::{CallIndex, Family, ObjectId, Text, Trace};
use clreplay_inspect::describe::object_named;
use clreplay_inspect::extract::{self, CallState, Side, Statistics, Values, argument_label as label};
use serde_json::{Value, json};
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

/// How many values are shown unless a slice is asked for: in a terminal, and in JSON.
const SHOWN: u64 = 64;
const SHOWN_IN_JSON: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The number of a launch, or of a read, write, map, copy or fill
    #[arg(long, value_name = "N", required_unless_present = "sources")]
    call: Option<u64>,
    /// The kernel's argument; without it, a summary of each is printed
    #[arg(long, value_name = "INDEX|NAME", group = "memory")]
    arg: Option<String>,
    /// In place of an argument: all of a buffer, image or allocation, by its name in `dump`, at any call
    #[arg(long, value_name = "NAME", value_parser = object, group = "memory")]
    object: Option<ObjectId>,
    /// One level of a mipmapped image; without it, all levels of an argument in one flat array
    #[arg(long, value_name = "N", requires = "memory")]
    level: Option<u32>,
    /// Show the memory before the call, instead of after it
    #[arg(long)]
    before: bool,
    /// Print only the values at these indexes, both ends included: 100-131, 100- or 100
    #[arg(long, value_name = "A-B", value_parser = range::numbers, conflicts_with = "output")]
    slice: Option<RangeInclusive<u64>>,
    /// Read the bytes as this type, such as float or uchar4, whatever the kernel declares
    #[arg(long = "type", value_name = "TYPE")]
    element: Option<String>,
    /// The dimensions in elements, the slowest first: 480,640,3
    #[arg(long, value_name = "N,N…", value_delimiter = ',')]
    shape: Vec<u64>,
    /// Save to a .npy or .png file, or as raw bytes under any other name
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write each program and included file into DIR, to edit and pass to `bisect --sources`
    #[arg(long, value_name = "DIR", conflicts_with_all = ["call", "memory", "before", "slice", "element", "shape", "output"])]
    sources: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn object(name: &str) -> Result<ObjectId, &'static str> {
    object_named(name).ok_or("give an object's name as `dump` shows it, such as mem7")
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::trace(&args.trace)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match &args.sources {
        Some(folder) => sources::write(&mut out, &trace, folder, args.json)?,
        None => show_memory(&mut out, &trace, &args)?,
    }
    out.flush()?;
    Ok(trace.exit())
}

fn show_memory(out: &mut impl Write, trace: &Trace, args: &Args) -> anyhow::Result<()> {
    let at_call = CallState::at(trace, CallIndex(args.call.unwrap_or_default()))?;
    let side = if args.before { Side::Before } else { Side::After };
    let index = args.arg.as_deref().map(|wanted| at_call.find(wanted)).transpose()?;
    let values = match (index, args.object) {
        (Some(index), _) => match args.level {
            Some(level) => at_call.level(index, level, side)?.with_context(|| no_level("argument", index, level))?,
            None => at_call.argument(index, side)?,
        },
        (_, Some(object)) => {
            let mut memory = at_call.object_memory(object)?;
            if let Some(level) = args.level {
                memory = memory.level(level).with_context(|| no_level("object", object, level))?;
            }
            at_call.values(&memory, side)?
        }
        _ if !at_call.call.is_launch() => at_call.transferred(side)?,
        _ if args.output.is_some() || args.slice.is_some() || args.element.is_some() || !args.shape.is_empty() => {
            bail!("say which argument to extract, with --arg INDEX or --arg NAME")
        }
        _ => return list_arguments(out, &at_call, side, args.json),
    };
    let values = reinterpret(values, args)?;
    let name = at_call.arguments.iter().find(|(at, _)| Some(*at) == index).and_then(|(_, name)| name.clone());
    if let Some(path) = &args.output {
        save(&values, path, &args.trace)?;
    }

    let count = values.elements() * values.element.size() / values.stride();
    let shown = match &args.slice {
        Some(slice) => *slice.start()..slice.end().saturating_add(1).min(count),
        None if args.output.is_some() => 0..0,
        None => 0..count.min(if args.json { SHOWN_IN_JSON } else { SHOWN }),
    };
    ensure!(
        args.slice.is_none() || !shown.is_empty(),
        "--slice is out of range: there are only {count} values, numbered from 0"
    );
    if args.json {
        let mut line = describe(&at_call, side, index, name.as_ref(), &values);
        line["first_index"] = shown.start.into();
        line["values"] = json!(values.entries(shown).map(|entry| entry.value).collect::<Vec<_>>());
        return output::json(out, &line);
    }
    writeln!(out, "{}", heading(&at_call, side))?;
    let unnamed = args.object.map_or("bytes".into(), |object| format!("object {object}"));
    print_summary(out, &index.map_or(unnamed, |index| label(index, name.as_ref())), &values)?;
    print_values(out, &values, shown.clone())?;
    match &args.output {
        Some(path) => writeln!(out, "wrote {}", output::quoted(path))?,
        None if args.slice.is_none() && shown.end < count => {
            writeln!(out, "  … up to index {}: see more with --slice A-B, or save all with -o FILE.npy", count - 1)?;
        }
        None => {}
    }
    Ok(())
}

fn no_level(what: &str, which: impl Display, level: u32) -> String {
    format!("{what} {which} is not an image with a level {level}; levels are numbered from 0")
}

fn reinterpret(mut values: Values, args: &Args) -> anyhow::Result<Values> {
    if let Some(name) = &args.element {
        let unknown = || format!("`{name}` is not a type of OpenCL C; try one such as uchar, int or float4");
        values = Values::new(values.bytes, extract::type_named(name).with_context(unknown)?, None);
    }
    if !args.shape.is_empty() {
        let (has, needs) = (values.elements(), args.shape.iter().fold(1u64, |all, length| all.saturating_mul(*length)));
        ensure!(
            (1..=has).contains(&needs),
            "--shape gives {needs} elements, but the memory holds {has} of type {}",
            Text::from(values.element.name())
        );
        values = Values { dimensions: args.shape.clone(), image: None, ..values };
    }
    Ok(values)
}

fn save(values: &Values, path: &Path, trace: &Path) -> anyhow::Result<()> {
    let output = save::OutputFile::beside(path, &[trace])?;
    let mut file = BufWriter::new(output.file()?);
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let written = if extension == "png" {
        let picture = extract::picture(values)?;
        if let Some((black, white)) = picture.stretched {
            message::say(format_args!("in the picture, {black} is black and {white} is white"));
        }
        file.write_all(&picture.png)
    } else if extension == "npy" {
        let rest = values.bytes.len() as u64 - values.elements() * values.element.size();
        if rest > 0 {
            let bytes = output::counted(rest, "byte");
            message::warn(format_args!("the .npy array leaves out the last {bytes}, less than a whole element"));
        }
        extract::write_npy(values, &mut file)
    } else {
        file.write_all(&values.bytes)
    };
    written.and_then(|()| file.flush()).with_context(|| save::cannot_write(path))?;
    output.commit()
}

fn list_arguments(out: &mut impl Write, at_call: &CallState, side: Side, json: bool) -> anyhow::Result<()> {
    if !json {
        writeln!(out, "{}", heading(at_call, side))?;
    }
    for (index, name) in at_call.arguments.iter().cloned() {
        match at_call.argument(index, side) {
            Ok(values) if json => output::json(out, &describe(at_call, side, Some(index), name.as_ref(), &values))?,
            Ok(values) => print_summary(out, &label(index, name.as_ref()), &values)?,
            Err(extract::Error::NoContents(..)) if json => {}
            Err(extract::Error::NoContents(_, what)) => writeln!(out, "  {}: {what}", label(index, name.as_ref()))?,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn describe(at_call: &CallState, side: Side, arg: Option<u32>, name: Option<&Text>, values: &Values) -> Value {
    json!({
        "call": at_call.call.index,
        "kernel": at_call.call.kernel.as_ref().map(Text::lossy),
        "arg": arg,
        "name": name.map(Text::lossy),
        "before": side == Side::Before,
        "type": values.element.uniform().map_or(values.element.name(), |scalar| scalar.name()),
        "element": values.element.name(),
        "shape": values.shape(),
        "bytes": values.bytes.len(),
        "summary": values.statistics(),
    })
}

fn heading(at_call: &CallState, side: Side) -> String {
    let (call, kernel) = (&at_call.call, at_call.call.kernel.as_ref().map(Text::lossy));
    let when = if side == Side::Before { "before" } else { "after" };
    format!("{when} {}", finding::named(call.index, call.function.name, kernel.as_deref()))
}

fn print_summary(out: &mut impl Write, label: &str, values: &Values) -> io::Result<()> {
    let dimensions: String = values.dimensions.iter().map(|length| format!("[{length}]")).collect();
    write!(out, "  {label}: {}{dimensions}", Text::from(values.element.name()))?;
    if let Some(image) = values.image {
        let [order, channel] =
            [image.channel_order, image.channel_type].map(|name| Family::Constant.name_of(name.into()));
        write!(out, ", an image of {order}, {channel}")?;
    }
    match values.statistics() {
        Some(Statistics { count: 1, .. }) => {
            values.entries(0..1).try_for_each(|only| write!(out, " = {}", only.value))?
        }
        Some(Statistics { min, max, mean, zeros, nans, first_nan, infinities, .. }) => {
            if let (Some(min), Some(max), Some(mean)) = (min, max, mean) {
                write!(out, ", from {min} to {max}, mean {}", mean as f32)?;
            }
            write!(out, "; {zeros} zero")?;
            if values.element.uniform().is_some_and(|scalar| scalar.is_float()) {
                write!(out, ", {infinities} infinite, {nans} NaN")?;
            }
            first_nan.map_or(Ok(()), |index| write!(out, " (the first at index {index})"))?;
        }
        None => {}
    }
    writeln!(out)
}

/// Numbers stand eight to a line, and the fields of a struct one to a line.
fn print_values(out: &mut impl Write, values: &Values, shown: Range<u64>) -> io::Result<()> {
    let is_record = values.element.uniform().is_none();
    let mut line = None;
    for entry in values.entries(shown.clone()) {
        let index = entry.offset / values.stride();
        if is_record {
            let (element, field) = (format!("[{index}]"), Text::from(values.element.path_at(entry.offset)));
            writeln!(out, "{element:>10}{field} = {}", entry.value)?;
            continue;
        }
        let this_line = (index - shown.start) / 8;
        match line.replace(this_line) {
            Some(last) if last == this_line => {}
            last => write!(out, "{}{index:>10}:", if last.is_some() { "\n" } else { "" })?,
        }
        write!(out, " {:>12}", entry.value)?;
    }
    line.map_or(Ok(()), |_| writeln!(out))
}
