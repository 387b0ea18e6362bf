//! Reads what a checked kernel found from its log.

use super::accesses::AccessKind;
use super::barriers::{self, Divergence};
use super::hooks::SitePlace;
use super::log::{Handling, LogLayout, MISALIGNED, RECORD_WORDS};
use super::origins::Origin;
use super::races::{self, LocalAccess};
use super::sites::Site;
use crate::layout::TypeLayout;
use crate::syntax::AddressSpace;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An argument or a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryObject {
    /// Its index, if it is an argument.
    pub argument: Option<usize>,
    /// Its name in the source.
    pub name: String,
    /// Where it is.
    pub space: AddressSpace,
    /// A variable's type, or that to which an argument points.
    pub layout: Option<Arc<TypeLayout>>,
}

/// One work-item's access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenAccess {
    /// Its line.
    pub place: SitePlace,
    /// What it does.
    pub kind: AccessKind,
    /// The work-item's position among all of the launch.
    pub item: u64,
}

/// What an access was meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missed {
    /// Memory.
    Bytes {
        /// The nearest of the objects from which the pointer may come.
        object: MemoryObject,
        /// The others.
        others: Vec<MemoryObject>,
        /// From the object's start.
        offset: i64,
        /// How many bytes.
        size: u64,
    },
    /// The pixel at these coordinates of one of these images.
    Pixel(Vec<MemoryObject>, [i32; 3]),
}

/// An access outside its object, by the first work-item that makes one at its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutOfBounds {
    /// Who made it.
    pub access: SeenAccess,
    /// Where to.
    pub missed: Missed,
    /// What the copy did about it.
    pub handling: Handling,
}

/// An access whose address is not a multiple of its type's size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misaligned {
    /// Who made it.
    pub access: SeenAccess,
    /// That size.
    pub alignment: u32,
    /// How far the address is past a multiple of it.
    pub excess: u32,
}

/// Two work-items' accesses to the same local memory, with no barrier between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalRace {
    /// One that writes.
    pub write: SeenAccess,
    /// The other.
    pub other: SeenAccess,
    /// The memory.
    pub object: MemoryObject,
    /// The offset of a byte that both use.
    pub offset: u64,
}

/// All that a checked kernel found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckFindings {
    /// One for each place in the source.
    pub out_of_bounds: Vec<OutOfBounds>,
    /// The first in the source.
    pub misaligned: Option<Misaligned>,
    /// One for each pair of places.
    pub races: Vec<LocalRace>,
    /// The first.
    pub divergence: Option<Divergence>,
}

/// What is needed to read a checked kernel's log.
#[derive(Clone, Debug)]
pub struct CheckLog {
    pub(super) layout: LogLayout,
    pub(super) sites: Vec<Site>,
    pub(super) barriers: Vec<SitePlace>,
    pub(super) objects: BTreeMap<Origin, MemoryObject>,
    pub(super) skips_barriers: bool,
}

impl CheckLog {
    /// What a launch left in the log.
    pub fn read(&self, log: &[u8]) -> CheckFindings {
        let divergence = barriers::divergence(self.layout.paths(log), &self.barriers);
        if self.skips_barriers {
            return CheckFindings { divergence, ..CheckFindings::default() };
        }
        let mut faults = self.layout.faults(log);
        faults.sort_by_key(|&[site, item, ..]| (site, item));
        faults.dedup_by_key(|&mut [site, ..]| site);
        let accesses = self.layout.local_accesses(log).into_iter().filter_map(|record| self.local_access(record));
        let race = |(write, other, offset): (LocalAccess, LocalAccess, u32)| LocalRace {
            write: self.seen(write.site, write.item),
            other: self.seen(other.site, other.item),
            object: self.objects[&write.object].clone(),
            offset: offset.into(),
        };
        let misaligned =
            faults.iter().find(|[site, _, detail, ..]| *detail == MISALIGNED && (*site as usize) < self.sites.len());
        CheckFindings {
            misaligned: misaligned.map(|&[site, item, _, _, excess, _, alignment, _]| Misaligned {
                access: self.seen(site as usize, item),
                alignment,
                excess,
            }),
            out_of_bounds: faults.into_iter().filter_map(|record| self.fault(record)).collect(),
            races: races::find(accesses.collect()).into_iter().map(race).collect(),
            divergence,
        }
    }

    fn seen(&self, site: usize, item: u32) -> SeenAccess {
        let Site { place, kind, .. } = &self.sites[site];
        SeenAccess { place: place.clone(), kind: *kind, item: item.into() }
    }

    fn fault(&self, record: [u32; RECORD_WORDS]) -> Option<OutOfBounds> {
        let [index, item, detail, _, offset_low, offset_high, size_low, size_high] = record;
        let site = self.sites.get(index as usize)?;
        let mut objects: Vec<_> = site.candidates.iter().map(|origin| self.objects[origin].clone()).collect();
        let wide = |low, high| u64::from(high) << 32 | u64::from(low);
        let missed = if site.is_pixel {
            Missed::Pixel(objects, [offset_low, offset_high, size_low].map(|coordinate| coordinate as i32))
        } else {
            let object = objects.remove(Some(detail as usize >> 8).filter(|member| *member < site.candidates.len())?);
            let (offset, size) = (wide(offset_low, offset_high) as i64, wide(size_low, size_high));
            Missed::Bytes { object, others: objects, offset, size }
        };
        let handling = *[Handling::Made, Handling::Redirected, Handling::Dropped].get(detail as usize & 0xFF)?;
        Some(OutOfBounds { access: self.seen(index as usize, item), missed, handling })
    }

    fn local_access(&self, record: [u32; RECORD_WORDS]) -> Option<LocalAccess> {
        let [site_and_member, offset_and_flag, shape, value, item, group, barriers, in_sub_group] = record;
        let (index, member) = (site_and_member as usize >> 8, site_and_member as usize & 0xFF);
        let site = self.sites.get(index)?;
        Some(LocalAccess {
            site: index,
            kind: site.kind,
            object: *site.candidates.get(member)?,
            offset: offset_and_flag >> 1,
            size: shape >> 16,
            mask: shape & 0xFFFF,
            value: Some(value).filter(|hash| *hash != 0),
            item,
            group,
            barriers,
            sub_group: in_sub_group >> 20,
            sub_group_barriers: in_sub_group & 0xF_FFFF,
            follows_unlisted_store: offset_and_flag & 1 != 0,
        })
    }
}
