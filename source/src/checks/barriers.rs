//! Hooks a kernel's barriers and loops, and finds barriers that only some work-items of a group reached.
//!
//! Such a barrier may hang a device, and some compilers make every work-item follow the first one to it. So it is looked
//! for in a copy whose barriers are skipped. There only those barriers are counted whose conditions depend on nothing
//! that work-items pass to each other; and the first that each work-item reaches, since none was skipped before it.

use super::accesses::function_name;
use super::hooks::{Hooks, SitePlace};
use super::log::PATH_WORDS;
use super::uniformity::{ON_OTHERS, Uniformity, is_barrier};
use crate::rewrite::SETTINGS;
use crate::syntax::{Expr, ExprKind, StmtKind};
use rustc_hash::FxHashMap;

/// A barrier that one work-item reached, and another of its group did not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// The barrier.
    pub place: SitePlace,
    /// The work-item that reached it, by its position among all of the launch.
    pub item: u64,
    /// The other.
    pub other_item: u64,
    /// The barrier that the other reached instead, unless it ended.
    pub other_place: Option<SitePlace>,
}

/// Hooks each barrier among these calls, and gives their places. The accesses around them must be hooked later.
pub(super) fn hook_barriers(
    hooks: &mut Hooks,
    calls: &[&Expr],
    uniformity: &Uniformity,
    skips: bool,
) -> Vec<SitePlace> {
    let mut places = Vec::new();
    for call in calls {
        let (name, ExprKind::Call(_, arguments)) = (function_name(hooks.program, call), &call.kind) else { continue };
        let is_plain = name.ends_with("barrier");
        let fences = arguments.first().filter(|_| is_plain).map_or("0".into(), |it| hooks.text(it.tokens.clone()));
        let hook = if name == "sub_group_barrier" {
            format!("clreplay_sub_group_barrier({SETTINGS}, {fences})")
        } else if is_barrier(name) {
            let is_counted = u8::from(!skips || uniformity.of_barrier(call) & ON_OTHERS == 0);
            places.push(hooks.place(call.tokens.start));
            format!("clreplay_barrier({SETTINGS}, {}, {is_counted}, {fences})", places.len() - 1)
        } else {
            continue;
        };
        if skips {
            let stand_in = if is_plain { "(void)".into() } else { format!("CLREPLAY_FIRST_OF_{}", arguments.len()) };
            hooks.rewriter.edits.replace(call.tokens.start, stand_in);
        }
        // The flags do not pass through the hook, since some compilers need them to be a constant.
        hooks.rewriter.edits.wrap(call.tokens.clone(), format!("({hook}, "), ")");
    }
    places
}

/// Gives each loop that could run for ever in the copy a further condition.
pub(super) fn hook_loops(hooks: &mut Hooks, uniformity: &Uniformity, skips_barriers: bool) {
    for statement in uniformity.loops.values() {
        let StmtKind::Loop { start, condition, .. } = &statement.kind else { continue };
        let mut limits = Vec::new();
        limits.extend((skips_barriers || !uniformity.has_barrier(statement)).then_some("clreplay_goes_on"));
        let may_wait = skips_barriers && uniformity.of_loop(statement) & ON_OTHERS != 0;
        limits.extend(may_wait.then_some("clreplay_keeps_waiting"));
        let limits: String = limits.iter().map(|limit| format!(" && {limit}({SETTINGS})")).collect();
        match (condition, start) {
            _ if limits.is_empty() => {}
            (Some(condition), _) => hooks.rewriter.edits.wrap(condition.tokens.clone(), "(", &format!("){limits}")),
            (None, Some(start)) => hooks.rewriter.edits.replace(start.tokens.end, format!("1{limits};")),
            (None, None) => {}
        }
    }
}

/// The barriers that one work-item reached. A site is one more than its index, and 0 is none.
#[derive(Clone, Copy)]
struct Path {
    item: u32,
    group: u32,
    first: u32,
    count: u32,
    hash: u32,
    /// The first of those that were counted, then the latest.
    sites: [u32; PATH_WORDS - 5],
}

impl Path {
    /// The sites at which two work-items part ways.
    fn parting(&self, other: &Self) -> Option<(u32, u32)> {
        if self.first != other.first {
            return Some((self.first, other.first));
        }
        let mut pairs = self.sites.into_iter().zip(other.sites);
        let (latest, early) = (pairs.next_back()?, pairs.find(|(own, others)| own != others));
        let late = match self.count.cmp(&other.count) {
            std::cmp::Ordering::Less => Some((0, latest.1)),
            std::cmp::Ordering::Greater => Some((latest.0, 0)),
            std::cmp::Ordering::Equal => (self.hash != other.hash).then_some(latest),
        };
        early.or(late)
    }
}

/// The first work-item that parts ways with the first of its group.
pub(super) fn divergence(records: Vec<[u32; PATH_WORDS]>, places: &[SitePlace]) -> Option<Divergence> {
    let path = |[item, group, first, count, hash, sites @ ..]: [u32; PATH_WORDS]| {
        Some(Path { item: item.checked_sub(1)?, group, first, count, hash, sites })
    };
    let mut paths: Vec<_> = records.into_iter().filter_map(path).collect();
    paths.sort_by_key(|path| path.item);
    let mut leaders = FxHashMap::default();
    let place = |site: u32| places.get(site.checked_sub(1)? as usize).cloned();
    paths.into_iter().find_map(|path| {
        let leader = *leaders.entry(path.group).or_insert(path);
        let (leaders_site, own_site) = leader.parting(&path)?;
        let mut both = [(leader.item, leaders_site), (path.item, own_site)];
        both.sort_by_key(|(_, site)| *site == 0);
        let [(item, site), (other_item, other_site)] = both;
        let (item, other_item) = (item.into(), other_item.into());
        Some(Divergence { place: place(site)?, item, other_item, other_place: place(other_site) })
    })
}
