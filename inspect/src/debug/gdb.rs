//! Runs a launch on PoCL under gdb, which then treats the kernel as it treats C.

use super::{Error, Item, listing};
use crate::specimen::{Script, Specimen, Staging, Variation};
use clreplay_format::Text;
use clreplay_replay::Rig;
use std::ffi::OsString;

/// The names under which gdb finds the listing, and the line that only the chosen work-item reaches.
const SOURCE: &str = "kernel.cl";
const STOP: &str = "work-item.cl";

/// One thread runs the work-items in plain loops, and the library with the kernel's debug info stays on disk.
const ENVIRONMENT: [(&str, &str); 4] = [
    ("POCL_MAX_PTHREAD_COUNT", "1"),
    ("POCL_CPU_MAX_CU_COUNT", "1"),
    ("POCL_WORK_GROUP_METHOD", "loops"),
    ("POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES", "1"),
];

pub(super) fn session(specimen: &Specimen, listing: &[u8], item: Item, mut rig: Rig) -> Result<(), Error> {
    let [x, y, z] = item.id;
    let stop = format!(
        "if (get_global_id(0) == {x}ul && get_global_id(1) == {y}ul && get_global_id(2) == {z}ul)\n\
         {{ volatile int this_work_item = 1; (void)this_work_item; }}\n"
    );
    let bodies = listing::bodies(listing, &specimen.kernel.info.name);
    let (mut text, mut copied) = (format!("#line 1 \"{SOURCE}\"\n").into_bytes(), 0);
    for brace in &bodies {
        text.extend(&listing[copied..brace.span.end]);
        text.extend(format!("\n#line 1 \"{STOP}\"\n{stop}#line {} \"{SOURCE}\"\n", brace.line).bytes());
        copied = brace.span.end;
    }
    text.extend(&listing[copied..]);
    // gdb writes source to the terminal as it stands.
    let shown: String = Text::from(listing).lines().map(|line| format!("{line}\n")).collect();
    std::fs::write(rig.scratch().join(SOURCE), shown)?;
    std::fs::write(rig.scratch().join(STOP), stop)?;

    let name = specimen.kernel.info.name.lossy();
    let start = match &bodies[..] {
        [_, ..] => vec![format!("tbreak {STOP}:2"), "run".into(), "next".into()],
        [] if item.id == item.offset && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            vec![format!("tbreak -function {name} -source {SOURCE}"), "run".into()]
        }
        [] => {
            let why = "a macro writes this kernel, so gdb can stop only in its first work-item; leave out --gdb or --work-item";
            return Err(Error::Unfit(why.into()));
        }
    };
    // gdb is not confined, so it must run no script that the kernel's library names.
    let early =
        ["set auto-load off", "set debuginfod enabled off", "set breakpoint pending on", "set print thread-events off"];
    let early = early.into_iter().flat_map(|command| ["-iex", command]);
    let start = start.iter().flat_map(|command| ["-ex", command]);
    let words = ["gdb", "--quiet"].into_iter().chain(early).chain(start).chain(["--args"]);
    rig.debugger = Some(words.map(OsString::from).collect());
    rig.environment.extend(ENVIRONMENT.map(|(name, value)| (name.into(), value.into())));
    rig.settings.build_options.0.extend(b" -g -cl-opt-disable");
    let script =
        Script::new(specimen, Staging { source: Some(&text), ..Staging::default() }, &[Variation::AsRecorded])?;
    match super::run(&rig, &script.trace, || false) {
        Err(clreplay_replay::Error::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => {
            Err(Error::Unfit("gdb is not installed; get it with `apt install gdb`".into()))
        }
        Ok(Some(obstacle)) => Err(Error::Unfit(format!("PoCL cannot run the launch: {obstacle}"))),
        ran => Ok(ran.map(drop)?),
    }
}
