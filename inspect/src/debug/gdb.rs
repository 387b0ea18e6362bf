//! Runs a launch on PoCL under gdb, which then treats the kernel as it treats C.

use super::{Error, WorkItem, debugger_source, unfit};
use crate::isolated::{Experiment, ExperimentTrace, IsolatedLaunch, ONE_THREAD, Placement, RunInput};
use clreplay_format::{Key, Text, Value};
use clreplay_model::reasons::DebugObstacle;
use clreplay_replay::Runner;
use std::io::ErrorKind::NotFound;

/// The names under which gdb finds the listing, and the line that only the chosen work-item reaches.
const SOURCE: &str = "kernel.cl";
const STOP: &str = "work-item.cl";
const COMMANDS: &str = "start.gdb";

/// The work-items run in plain loops, and the library with the kernel's debug info stays on disk.
const ENVIRONMENT: [(&str, &str); 2] =
    [("POCL_WORK_GROUP_METHOD", "loops"), ("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1")];

pub(super) fn session(mut launch: IsolatedLaunch, listing: &[u8], item: WorkItem, pocl: &Runner) -> Result<(), Error> {
    // Only in a work-group of one does PoCL keep variables as the source declares them.
    let [global, local] = [Key::global_work_size, Key::local_work_size].map(|key| launch.call.get(key).numbers().len());
    let is_required = launch.types.as_ref().is_none_or(|types| types.signature.required_group_size.is_some());
    if (local == 0 && !is_required) || !launch.may(|kernel| kernel.depends_on_group_size) {
        launch.call.put(Key::local_work_size, Value::Numbers(vec![1; global]));
    }
    let [x, y, z] = item.id;
    let stop = format!(
        "if (get_global_id(0) == {x}ul && get_global_id(1) == {y}ul && get_global_id(2) == {z}ul)\n\
         {{ volatile int this_work_item = 1; (void)this_work_item; }}\n"
    );
    // Each body of the kernel begins with that test, under a file name of its own, so that no line number changes.
    let bodies = debugger_source::bodies(listing, &launch.kernel.info.name);
    let (mut text, mut copied) = (format!("#line 1 \"{SOURCE}\"\n").into_bytes(), 0);
    for debugger_source::FunctionBody { brace, .. } in &bodies {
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
    for (name, text) in [(SOURCE, shown), (STOP, stop), (COMMANDS, commands(&launch, &bodies, item)?)] {
        std::fs::write(folder.path().join(name), text)?;
    }
    let experiment = Experiment { source: Some(&text), ..Experiment::new(&launch, pocl, Placement::Recorded) };
    // The worker has the terminal, where the compiler would count its warnings.
    let experiment = experiment.with_options("-g -cl-opt-disable -w").with_variables(ONE_THREAD);
    let (trace, mut runner) = (ExperimentTrace::new(&experiment, &[RunInput::Recorded])?.trace, experiment.runner);
    runner.environment.extend(ENVIRONMENT.map(|(name, value)| (name.into(), value.into())));
    let gdb = ["gdb", "--quiet", "-iex", "set auto-load off", "-d"].map(Into::into);
    let files = [folder.path().into(), "-x".into(), folder.path().join(COMMANDS).into(), "--args".into()];
    runner.debugger = Some([&gdb[..], &files].concat());
    match super::run(&runner, &trace, || false) {
        Err(clreplay_replay::Error::Io(error)) if error.kind() == NotFound => Err(unfit(DebugObstacle::NoGdb)),
        ran => ran?.map_or(Ok(()), |log| Err(unfit(DebugObstacle::PoclFailed(log)))),
    }
}

/// The gdb script that runs to the work-item's first statement.
fn commands(
    launch: &IsolatedLaunch,
    bodies: &[debugger_source::FunctionBody],
    item: WorkItem,
) -> Result<String, Error> {
    let name = launch.kernel.info.name.lossy();
    let reach_item = format!("tbreak {STOP}:2\ncommands\nsilent\nend\nrun");
    let start = match bodies {
        [only] if only.brace.line < only.head.end => format!("{reach_item}\nadvance {SOURCE}:{}", only.head.end),
        [_, ..] => format!("{reach_item}\nnext"),
        [] if item.id == item.offset && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            format!("tbreak -source {SOURCE} -function {name}\nrun")
        }
        [] => return Err(unfit(DebugObstacle::DefinedByMacro)),
    };
    let group = launch.call.get(Key::local_work_size).numbers();
    let local_id = |axis: usize| (item.id[axis] - item.offset[axis]).checked_rem(*group.get(axis)?);
    let [x, y, z] = [0, 1, 2].map(|axis| local_id(axis).unwrap_or(0));
    let (element, hint) = match group.iter().any(|size| *size > 1) {
        true => (
            format!("[{z}][{y}][{x}]"),
            "PoCL keeps each variable as an array, with one value for each work-item; the gdb command `own NAME` prints this one's.",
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
