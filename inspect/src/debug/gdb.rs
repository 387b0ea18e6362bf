//! Runs a launch on PoCL under gdb, which then treats the kernel as it treats C.

use super::{Error, Item, listing};
use crate::isolated::{IsolatedLaunch, ONE_THREAD, Script, Staging, Variation};
use clreplay_format::{Key, Text, Value};
use clreplay_replay::Runner;
use std::ffi::OsString;

/// The names under which gdb finds the listing, and the line that only the chosen work-item reaches.
const SOURCE: &str = "kernel.cl";
const STOP: &str = "work-item.cl";
const COMMANDS: &str = "start.gdb";

/// The work-items run in plain loops, and the library with the kernel's debug info stays on disk.
const ENVIRONMENT: [(&str, &str); 2] =
    [("POCL_WORK_GROUP_METHOD", "loops"), ("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1")];

pub(super) fn session(
    mut specimen: IsolatedLaunch,
    listing: &[u8],
    item: Item,
    mut runner: Runner,
) -> Result<(), Error> {
    // Only in a work-group of one does PoCL keep variables as the source declares them.
    let (group, axes) = (
        specimen.launch.get(Key::local_work_size).numbers(),
        specimen.launch.get(Key::global_work_size).numbers().len(),
    );
    let is_required = specimen.types.as_ref().is_none_or(|types| types.signature.required_group_size.is_some());
    if (group.is_empty() && !is_required) || !specimen.may(|kernel| kernel.depends_on_group_size) {
        specimen.launch.put(Key::local_work_size, Value::Numbers(vec![1; axes]));
    }
    let [x, y, z] = item.id;
    let stop = format!(
        "if (get_global_id(0) == {x}ul && get_global_id(1) == {y}ul && get_global_id(2) == {z}ul)\n\
         {{ volatile int this_work_item = 1; (void)this_work_item; }}\n"
    );
    let bodies = listing::bodies(listing, &specimen.kernel.info.name);
    let (mut text, mut copied) = (format!("#line 1 \"{SOURCE}\"\n").into_bytes(), 0);
    for listing::Body { brace, .. } in &bodies {
        text.extend(&listing[copied..brace.span.end]);
        text.extend(format!("\n#line 1 \"{STOP}\"\n{stop}#line {} \"{SOURCE}\"\n", brace.line).bytes());
        copied = brace.span.end;
    }
    text.extend(&listing[copied..]);
    // gdb writes source to the terminal as it stands.
    let shown: String = Text::from(listing).lines().map(|line| format!("{line}\n")).collect();
    // gdb is not confined, and reads on in its script after the kernel has run. So its files lie where the kernel
    // cannot write, and it runs no script that the kernel's library names.
    let folder = tempfile::Builder::new().prefix("clreplay-").tempdir()?;
    for (name, text) in [(SOURCE, shown), (STOP, stop), (COMMANDS, commands(&specimen, &bodies, item)?)] {
        std::fs::write(folder.path().join(name), text)?;
    }
    let mut words: Vec<OsString> = ["gdb", "--quiet", "-iex", "set auto-load off"].map(Into::into).into();
    words.extend([
        "-d".into(),
        folder.path().into(),
        "-x".into(),
        folder.path().join(COMMANDS).into(),
        "--args".into(),
    ]);
    runner.debugger = Some(words);
    let variables = ENVIRONMENT.into_iter().chain(ONE_THREAD.map(|name| (name, "1")));
    runner.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
    runner.settings.build_options.0.extend(b" -g -cl-opt-disable");
    let script =
        Script::new(&specimen, Staging { source: Some(&text), ..Staging::default() }, &[Variation::AsRecorded])?;
    match super::run(&runner, &script.trace, || false) {
        Err(clreplay_replay::Error::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => {
            Err(Error::Unfit("gdb is not installed; get it with `apt install gdb`".into()))
        }
        Ok(Some(obstacle)) => Err(Error::Unfit(format!("PoCL cannot run the launch: {obstacle}"))),
        ran => Ok(ran.map(drop)?),
    }
}

/// The gdb script that runs to the work-item's first statement.
fn commands(specimen: &IsolatedLaunch, bodies: &[listing::Body], item: Item) -> Result<String, Error> {
    let name = specimen.kernel.info.name.lossy();
    let reach_item = format!("tbreak {STOP}:2\ncommands\nsilent\nend\nrun");
    let start = match bodies {
        [only] if only.brace.line < only.head.end => format!("{reach_item}\nadvance {SOURCE}:{}", only.head.end),
        [_, ..] => format!("{reach_item}\nnext"),
        [] if item.id == item.offset && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            format!("tbreak -source {SOURCE} -function {name}\nrun")
        }
        [] => {
            let why = "a macro writes this kernel, so gdb can stop only in its first work-item";
            return Err(Error::Unfit(format!("{why}; leave out --gdb or --work-item")));
        }
    };
    let group = specimen.launch.get(Key::local_work_size).numbers();
    let local_id = |axis: usize| (item.id[axis] - item.offset[axis]).checked_rem(*group.get(axis)?);
    let [x, y, z] = [0, 1, 2].map(|axis| local_id(axis).unwrap_or(0));
    let (element, hint) = match group.iter().any(|size| *size > 1) {
        true => (
            format!("[{z}][{y}][{x}]"),
            "PoCL keeps a variable as an array over the work-group; `own NAME` prints this work-item's.",
        ),
        false => Default::default(),
    };
    let [x, y, z] = item.id;
    Ok(format!(
        "set breakpoint pending on\nset confirm off\nset history save off\n\
         set print thread-events off\nset print inferior-events off\n\
         define own\nprint $arg0{element}\nend\n{start}\necho Stopped in work-item ({x},{y},{z}). {hint}\\n\n"
    ))
}
