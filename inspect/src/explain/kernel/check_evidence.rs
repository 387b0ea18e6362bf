//! Puts what a checked kernel found into words.

use crate::isolated::IsolatedLaunch;
use clreplay_source::{
    AccessKind, AddressSpace, Divergence, LocalRace, MAIN_FILE, MemoryObject, Misaligned, Missed, OutOfBounds,
    SeenAccess, SitePlace, TypeLayout, TypeShape,
};

/// The most other objects that are named, where a pointer may come from several.
const MAX_OTHERS: usize = 3;

#[derive(Clone, Copy)]
pub(in crate::explain) struct Evidence<'a>(pub &'a IsolatedLaunch<'a>);

impl Evidence<'_> {
    pub fn of_access(self, OutOfBounds { access, missed, .. }: &OutOfBounds) -> String {
        let (who, verb, line) = (self.item(access.item), verb(access.kind), line(&access.place));
        match missed {
            Missed::Pixel(images, [x, y, z]) => {
                let images = Vec::from_iter(images.iter().take(1 + MAX_OTHERS).map(label)).join(" or ");
                format!("{who} writes outside the image {images} at {line}: at pixel ({x},{y},{z})")
            }
            Missed::Bytes { object, others, offset, size } => {
                let mut text =
                    format!("{who} {verb} outside {} at {line}: {}", label(object), self.miss(object, *offset, *size));
                if !others.is_empty() {
                    let others = Vec::from_iter(others.iter().take(MAX_OTHERS).map(label)).join(" or ");
                    text += &format!("; the pointer may also come from {others}, but this is nearest");
                }
                text
            }
        }
    }

    pub fn of_misalignment(self, Misaligned { access, alignment, excess }: &Misaligned) -> String {
        let (who, verb, line) = (self.item(access.item), verb(access.kind), line(&access.place));
        format!(
            "the launch dies, and {who} {verb} a misaligned address at {line}: it is {excess} bytes past a multiple of \
            {alignment}, the size of its type; vloadn and vstoren need only the alignment of one element"
        )
    }

    pub fn of_race(self, LocalRace { write, other, object, offset }: &LocalRace) -> String {
        let (index, label) = (offset / element(object).map_or(1, TypeLayout::size), label(object));
        let is_single = object.argument.is_none() && object.layout.as_deref() == element(object);
        let what = if is_single { label } else { format!("index {index} of {label}") };
        let [write, other] = [(write, &what[..]), (other, "it")].map(|(SeenAccess { place, kind, item }, what)| {
            format!("{} {} {what} at {}", self.item(*item), verb(*kind), line(place))
        });
        format!("a race in local memory: {write}, and {other}, with no barrier(CLK_LOCAL_MEM_FENCE) between them")
    }

    pub fn of_divergence(self, Divergence { place, item, other_item, other_place }: &Divergence) -> String {
        let instead =
            other_place.as_ref().map_or("does not".into(), |it| format!("reaches one at {} instead", line(it)));
        let (item, other_item, line) = (self.item(*item), self.item(*other_item), line(place));
        format!(
            "a barrier that only some work-items of a work-group reach: {item} reaches it at {line}, but {other_item} {instead}"
        )
    }

    fn item(self, position: u64) -> String {
        let [x, y, z] = self.0.global_id(position);
        format!("work-item ({x},{y},{z})")
    }

    /// Which elements an access of `size` bytes at `offset` covers, and which there are.
    fn miss(self, object: &MemoryObject, offset: i64, size: u64) -> String {
        let launch = self.0;
        let is_own = |index: u32| Some(index as usize) == object.argument;
        let arg = launch.args.iter().find(|arg| arg.index.is_some_and(is_own));
        let local = launch.kernel.arguments().find(|it| is_own(it.0) && object.space == AddressSpace::Local);
        let bytes = match (arg, local, object.argument) {
            (Some(arg), ..) => arg.range.len() as u64,
            (_, Some((_, local)), _) => local.size,
            (_, _, Some(_)) => return "it is a null pointer".into(),
            _ => object.layout.as_ref().map_or(0, |layout| layout.size()),
        };
        let (name, stride) = element(object).map_or(("uchar", 1), |element| (element.name(), element.size()));
        let [first, last] =
            [0, size.saturating_sub(1)].map(|at| offset.saturating_add_unsigned(at).div_euclid(stride as i64));
        let indexes = if first == last { format!("index {first}") } else { format!("indexes {first} to {last}") };
        let values = if bytes / stride == 1 { "value" } else { "values" };
        let is_inside_allocation = arg.is_some_and(|arg| launch.pointer_offset(arg) > 0);
        let holder = if is_inside_allocation { "its whole allocation" } else { "it" };
        format!("at {indexes}, where {holder} holds {} {values} of type {name}", bytes / stride)
    }
}

fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "reads",
        AccessKind::Write => "writes",
        AccessKind::Update => "reads and writes",
        AccessKind::AtomicRead => "atomically reads",
        AccessKind::AtomicUpdate => "atomically writes",
    }
}

fn line(SitePlace { file, line }: &SitePlace) -> String {
    if file == MAIN_FILE { format!("line {line}") } else { format!("line {line} of {file}") }
}

fn label(MemoryObject { argument, name, space, .. }: &MemoryObject) -> String {
    let space = match space {
        AddressSpace::Private => "private",
        AddressSpace::Global => "global",
        AddressSpace::Constant => "constant",
        AddressSpace::Local => "local",
    };
    argument.map_or_else(|| format!("the {space} variable `{name}`"), |index| format!("arg {index} `{name}`"))
}

/// The type in which an object's indexes count. Those of an array of arrays run on from row to row.
fn element(object: &MemoryObject) -> Option<&TypeLayout> {
    let mut layout = object.layout.as_deref()?;
    while let TypeShape::Array(inner, _) = layout.shape() {
        layout = inner;
    }
    Some(layout)
}
