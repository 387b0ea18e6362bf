//! Rewrites a kernel so that it notes which work-item and line last stored to some bytes.
//!
//! The log is four `ulong`s. The kernel sets the first to the work-item and the site of each such store. The others say
//! what is watched: an offset and a size, or a pixel's coordinates.

use super::accesses::{Accesses, Target};
use super::hooks::{Hooks, SitePlace};
use super::origins::{Origin, Origins};
use crate::options::BuildOptions;
use crate::program::ParsedProgram;
use crate::rewrite::{RewriteError, Rewritten, SETTINGS};
use crate::syntax::AddressSpace;

/// The low bits of the log's first word, which hold the site. The limit on source text keeps their number below that.
const SITE_BITS: u32 = 24;

const STATE: &str = "typedef struct { global ulong *log; ulong start, size; } clreplay_state;";

/// The memory whose last store is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    /// Bytes of global memory.
    Bytes {
        /// The pointer argument from which `offset` counts. Without one, `offset` is an address.
        argument: Option<usize>,
        /// It is negative for shared memory before the pointer.
        offset: i64,
        /// How many.
        size: u64,
    },
    /// The pixel at these coordinates of the image that is this argument.
    Pixel(usize, [u64; 3]),
}

/// A kernel that notes its stores to [`Watched`] memory. Its added last parameter takes a buffer that holds `log`.
#[derive(Clone, Debug)]
pub struct StoreWatch {
    /// Its program.
    pub program: Rewritten,
    /// What the buffer must hold before the launch.
    pub log: Vec<u8>,
    sites: Vec<SitePlace>,
}

impl StoreWatch {
    /// The last store that a launch noted in the log, with the position of its work-item among all of the launch.
    pub fn last_store(&self, log: &[u8]) -> Option<(&SitePlace, u64)> {
        let word = u64::from_le_bytes(*log.first_chunk()?);
        let site = (word % (1 << SITE_BITS)).checked_sub(1)?;
        Some((self.sites.get(site as usize)?, word >> SITE_BITS))
    }
}

impl ParsedProgram {
    /// `kernel`, noting its stores to some memory, for a program that was built with `options`. The copy is built for
    /// `group_size`, if that is given.
    pub fn with_store_watch(
        &self,
        kernel: &[u8],
        options: &BuildOptions,
        watched: Watched,
        group_size: Option<[u64; 3]>,
    ) -> Result<StoreWatch, RewriteError> {
        let mut hooks = Hooks::new(self, kernel)?;
        let origins = Origins::find(self, hooks.kernel, &hooks.rewriter.functions);
        let mut sites = Vec::new();
        for access in Accesses::find(self, &hooks.rewriter.functions).all.iter().filter(|it| it.kind.writes()) {
            let from = origins.of_target(access.target);
            let is_wanted = match (access.target, watched) {
                (Target::Pixel { .. }, Watched::Pixel(argument, _)) => from.contains(&Origin::Argument(argument)),
                (Target::Pixel { .. }, _) | (_, Watched::Pixel(..)) => false,
                // Any argument may overlap the watched one, or be overrun into it.
                _ => {
                    matches!(access.target.space(self), AddressSpace::Global | AddressSpace::Private)
                        && from.iter().any(|origin| !matches!(origin, Origin::Variable(_)))
                }
            };
            if is_wanted {
                hooks.hook(access, &sites.len().to_string())?;
                sites.push(hooks.place(access.whole.tokens.start));
            }
        }
        let (words, start) = match watched {
            Watched::Pixel(_, [x, y, z]) => ([0, x, y, z], String::new()),
            Watched::Bytes { argument, offset, size } => {
                let name = argument.and_then(|index| hooks.parameter_name(index));
                let base = name.map_or("0".into(), |name| format!("clreplay_address({name})"));
                let start =
                    format!("{SETTINGS}->start = {base} + clreplay_log[1]; {SETTINGS}->size = clreplay_log[2];");
                ([0, offset as u64, size, 0], start)
            }
        };
        let functions = include_str!("store_watch.cl").replace("SITE_BITS", &SITE_BITS.to_string());
        let program = hooks.finish(STATE, &functions, &start, options, group_size)?;
        Ok(StoreWatch { program, log: words.map(u64::to_le_bytes).concat(), sites })
    }
}
