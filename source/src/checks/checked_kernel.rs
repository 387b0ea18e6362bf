//! Rewrites a kernel so that it checks its own accesses and barriers.

use super::accesses::{Accesses, function_name};
use super::barriers::{hook_barriers, hook_loops};
use super::findings::{CheckLog, MemoryObject};
use super::hooks::Hooks;
use super::log::{LogLayout, LogNeeds};
use super::origins::{Origin, Origins};
use super::sites::{Objects, Sites};
use super::uniformity::{ON_ID, Uniformity, is_barrier};
use crate::options::BuildOptions;
use crate::program::{ParameterKind, ParsedProgram};
use crate::rewrite::{RewriteError, Rewritten, SETTINGS};
use crate::syntax::{AddressSpace, Type, VariableId};
use std::ops::Range;

/// The sizes of the spare memory. A larger access is reported, but not redirected.
const SPARE_BYTES: Range<u64> = 16..1024;

/// What the checks must know of a launch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckedLaunch {
    /// For each parameter, the bytes that may be used through it. They start before 0 for a pointer into shared memory.
    pub extents: Vec<Range<i64>>,
    /// How many work-items it has.
    pub work_items: u64,
    /// The work-group size to build the copy for, if it must be told.
    pub group_size: Option<[u64; 3]>,
    /// Whether it may reach shared memory through pointers that are stored in memory.
    pub has_stored_pointers: bool,
    /// Whether two of its arguments may be the same memory.
    pub arguments_overlap: bool,
    /// Whether to skip the barriers, so that one which only some work-items reach does no harm. Such a copy finds
    /// nothing else.
    pub skips_barriers: bool,
    /// Whether to redirect the accesses whose addresses are not aligned for their types. Such a copy finds nothing else.
    pub checks_alignment: bool,
}

/// A kernel with checks. Its added last parameter takes a buffer that holds [`Self::initial_log`].
#[derive(Clone, Debug)]
pub struct CheckedKernel {
    /// Its program.
    pub program: Rewritten,
    /// What reads that buffer afterwards.
    pub log: CheckLog,
    extents: Vec<Range<i64>>,
}

impl CheckedKernel {
    /// What the buffer must hold before the launch.
    pub fn initial_log(&self) -> Vec<u8> {
        self.log.layout.initial(&self.extents)
    }

    /// A small one, with which the kernel redirects accesses as before, but notes neither races nor barriers.
    pub fn small_log(&self) -> Vec<u8> {
        self.log.layout.without_lists().initial(&self.extents)
    }

    /// The bytes of that buffer which a redirected read gets. They are zeros, and may be filled with any one byte.
    pub fn spare_bytes(&self) -> Range<usize> {
        self.log.layout.spare_bytes()
    }
}

fn may_diverge(program: &ParsedProgram, accesses: &Accesses, uniformity: &Uniformity) -> bool {
    let mut barriers = accesses.built_in_calls.iter().filter(|call| is_barrier(function_name(program, call)));
    barriers.any(|call| uniformity.of_barrier(call) & ON_ID != 0)
}

impl ParsedProgram {
    /// Whether `kernel` has a barrier under a condition that may differ between the work-items of a group.
    pub fn barriers_may_diverge(&self, kernel: &[u8]) -> Result<bool, RewriteError> {
        let hooks = Hooks::new(self, kernel)?;
        let functions = &hooks.rewriter.functions;
        let (origins, accesses) = (Origins::find(self, hooks.kernel, functions), Accesses::find(self, functions));
        Ok(may_diverge(self, &accesses, &Uniformity::find(self, functions, &origins, &accesses.all, false)))
    }

    /// `kernel` with checks, for a program that was built with `options`.
    pub fn with_checks(
        &self,
        kernel: &[u8],
        options: &BuildOptions,
        launch: &CheckedLaunch,
    ) -> Result<CheckedKernel, RewriteError> {
        let mut hooks = Hooks::new(self, kernel)?;
        let (functions, skips) = (hooks.rewriter.functions.clone(), launch.skips_barriers);
        let (origins, accesses) = (&Origins::find(self, hooks.kernel, &functions), Accesses::find(self, &functions));
        let uniformity = Uniformity::find(self, &functions, origins, &accesses.all, launch.arguments_overlap);
        let parameters = self.signature(kernel).ok_or(RewriteError::NoKernel)?.parameters;
        let arguments = parameters.iter().map(|parameter| match parameter.kind {
            ParameterKind::Pointer(space) if !parameter.name.is_empty() => Some(space),
            _ => None,
        });
        let objects = Objects {
            program: self,
            origins,
            arguments: arguments.collect(),
            variables: accesses.mentions.iter().map(|(_, id)| id.0).collect(),
            has_stored_pointers: launch.has_stored_pointers,
        };
        let barriers = hook_barriers(&mut hooks, &accesses.built_in_calls, &uniformity, skips);
        let mut sites = Sites::default();
        // An attribute can lower the alignment of a type.
        sites.checks_alignment = launch.checks_alignment && !hooks.has_packed_structs;
        accesses.all.iter().try_for_each(|access| sites.add(&mut hooks, &objects, access, !skips))?;
        hook_loops(&mut hooks, &uniformity, skips);

        let notes_barriers = may_diverge(self, &accesses, &uniformity);
        let layout = LogLayout::new(&LogNeeds {
            spare_bytes: sites.largest.clamp(SPARE_BYTES.start, SPARE_BYTES.end).next_power_of_two() as usize,
            arguments: parameters.len(),
            sites: sites.all.len(),
            local_sites: sites.local,
            notes_barriers,
            work_items: launch.work_items,
        });
        let has = |space| sites.slots.iter().any(|origin| objects.space(*origin) == Some(space));
        let mut start = format!("clreplay_start({SETTINGS}); ");
        start += &register_objects(&mut hooks, &sites, &objects, &accesses, &layout)?;
        for (space, name) in [(AddressSpace::Local, "local"), (AddressSpace::Private, "private")] {
            start.extend(has(space).then(|| spare_memory(name, layout.spare_bytes().len())));
        }
        if notes_barriers {
            // Without barriers, the work-groups that note nothing need not run.
            start += &format!("if (!clreplay_start_path({SETTINGS}) && {}) return;", u8::from(skips));
        }
        let state = include_str!("state.cl")
            .replace("OBJECTS", &sites.slots.len().max(1).to_string())
            .replace("LOCAL_SITES", &sites.local.max(1).to_string());
        let sub_group = if hooks.rewriter.calls_any("sub_group_barrier") { "get_sub_group_id()" } else { "0u" };
        let prelude = [
            layout.macros(),
            format!("#define CLREPLAY_SUB_GROUP {sub_group}\n"),
            if has(AddressSpace::Constant) { constant_spare(layout.spare_bytes().len()) } else { String::new() },
            include_str!("checks.cl").into(),
            sites.value_functions(),
        ];
        let named =
            sites.all.iter().flat_map(|site| &site.candidates).map(|it| (*it, self.describe(&hooks, &objects, *it)));
        let log = CheckLog { objects: named.collect(), sites: sites.all, barriers, layout, skips_barriers: skips };
        let program = hooks.finish(&state, &prelude.concat(), &start, options, launch.group_size)?;
        Ok(CheckedKernel { program, log, extents: launch.extents.clone() })
    }

    fn describe(&self, hooks: &Hooks, objects: &Objects, origin: Origin) -> MemoryObject {
        let (argument, name, of) = match origin {
            Origin::Argument(index) => {
                let of = hooks.kernel.parameters().get(index).map(|parameter| parameter.of.id);
                (Some(index), hooks.parameter_name(index), of)
            }
            Origin::Variable(id) => {
                let variable = self.variable(VariableId(id));
                (None, Some(hooks.text(variable.position..variable.position + 1)), Some(variable.of.id))
            }
            Origin::Unknown => (None, None, None),
        };
        let of = of.map(|id| match self.types.get(id) {
            Type::Pointer(to) if argument.is_some() => to.id,
            _ => id,
        });
        let (name, layout) = (name.unwrap_or_default(), of.and_then(|id| self.types.layout(id)).cloned());
        MemoryObject { argument, name, space: objects.space(origin).unwrap_or(AddressSpace::Global), layout }
    }
}

/// Makes each variable note its bounds wherever it is mentioned, which is always before a pointer to it is used. Gives
/// the statements with which the kernel notes those of its arguments.
fn register_objects(
    hooks: &mut Hooks,
    sites: &Sites,
    objects: &Objects,
    accesses: &Accesses,
    layout: &LogLayout,
) -> Result<String, RewriteError> {
    let calls = sites.registrations(objects, |origin| match origin {
        Origin::Argument(index) => {
            let (name, at) = (hooks.parameter_name(index).unwrap_or_default(), layout.extents / 2 + 2 * index);
            format!("clreplay_address({name}) + clreplay_log[{at}], clreplay_log[{}]", at + 1)
        }
        Origin::Variable(id) => {
            let position = hooks.program.variable(VariableId(id)).position;
            format!("clreplay_address(&{0}), sizeof({0})", hooks.text(position..position + 1))
        }
        Origin::Unknown => "0, 0".into(),
    });
    for &(token, id) in &accesses.mentions {
        if let Some(calls) = calls.get(&Origin::Variable(id.0)) {
            let name = hooks.text(token..token + 1);
            hooks.rewriter.edits.replace(token, format!("(*({calls}&{name}))"));
            hooks.check_size()?;
        }
    }
    let arguments = calls.iter().filter(|(origin, _)| matches!(origin, Origin::Argument(_)));
    Ok(arguments.map(|(_, calls)| format!("{calls}(void)0; ")).collect())
}

/// The statements that make spare memory in an address space, and fill it as that in the log is.
fn spare_memory(space: &str, bytes: usize) -> String {
    let (name, words, align) = (format!("clreplay_{space}_spare"), bytes / 4, bytes.min(128));
    format!(
        "{space} uint {name}[{words}] __attribute__((aligned({align}))); {SETTINGS}->{space}_spare = {name}; \
        for (uint clreplay_at = 0; clreplay_at < {words}; clreplay_at++) \
        {name}[clreplay_at] = ((global uint *)clreplay_log)[CLREPLAY_SPARE]; "
    )
}

/// Constant memory cannot be filled, so its spare memory has one half of zeros and one of something else.
fn constant_spare(bytes: usize) -> String {
    let words = ["0, ", "0x4B4B4B4B, "].map(|word| word.repeat(bytes / 4)).concat();
    let array = format!("constant uint clreplay_constant_spare[] __attribute__((aligned(128))) = {{{words}}};");
    format!("#define CLREPLAY_READS_CONSTANTS\n{array}\n")
}
