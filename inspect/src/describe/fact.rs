//! What is known of a call beyond its arguments and result.

use super::Printable;
use super::argument::{status_word, untyped};
use super::query_result::{constant, image_format};
use clreplay_format::{Fact, Family, Kind, Moment, Shape, Value};
use std::ops::Range;

/// A fact as named values, of which the first, `fact`, says which it is.
pub fn fact(fact: &Fact) -> Vec<(&'static str, Printable)> {
    let mem = |id| Printable::object(Kind::Mem, id);
    let total = |ranges: &[Range<u64>]| {
        let sizes = ranges.iter().map(|range| range.end.saturating_sub(range.start));
        Printable::from(sizes.fold(0, u64::saturating_add))
    };
    let (name, fields) = match fact {
        Fact::Upload(blob) => ("upload", vec![("bytes", blob.len().into())]),
        Fact::Download(blob) => ("download", vec![("bytes", blob.len().into())]),
        Fact::Snapshot(snapshot) => {
            let name = match snapshot.moment {
                Moment::Before => "before",
                Moment::Given => "given",
                Moment::After => "after",
                Moment::Effect => "effect",
            };
            let (offset, bytes) = (snapshot.offset.into(), snapshot.data.len().into());
            (name, vec![("object", mem(snapshot.object)), ("offset", offset), ("bytes", bytes)])
        }
        Fact::Overlapped => ("overlapped", Vec::new()),
        Fact::Unwritten(bytes) => {
            let (untouched, unconfirmed) = (total(&bytes.untouched), total(&bytes.unconfirmed));
            ("unwritten", vec![("object", mem(bytes.object)), ("untouched", untouched), ("unconfirmed", unconfirmed)])
        }
        Fact::Completed(status, time) => ("completed", vec![("status", status_word(*status)), ("time", time.0.into())]),
        Fact::Devices(ids) => ("devices", vec![("devices", untyped(&Value::Objects(ids.clone()), Some(Kind::Device)))]),
        Fact::Kernel(kernel) => {
            let (id, name) = (Printable::object(Kind::Kernel, kernel.id), Printable::Text(kernel.name.clone()));
            ("kernel", vec![("kernel", id), ("name", name), ("parameters", (kernel.params.len() as u64).into())])
        }
        Fact::Includes(includes) => {
            let files = Printable::list(&includes.files, |(path, _)| Printable::Text(path.clone()));
            ("includes", vec![("directory", Printable::Text(includes.directory.clone())), ("files", files)])
        }
        Fact::Built(built) => {
            let status = if built.succeeded { "CL_BUILD_SUCCESS" } else { "CL_BUILD_ERROR" };
            let device = Printable::object(Kind::Device, built.device);
            ("built", vec![("device", device), ("status", status.into()), ("log", Printable::Text(built.log.clone()))])
        }
        Fact::Address(address) => ("address", vec![("address", Printable::Word(format!("{address:#x}")))]),
        Fact::DeviceAddress(at) => ("device-address", vec![("address", Printable::Word(format!("{at:#x}")))]),
        Fact::Shared(shape) => ("shared", shape_fields(shape)),
        Fact::Imported(shape) => ("imported", shape_fields(shape)),
        Fact::Unwound(code) => ("exception", vec![("code", Printable::Word(format!("{code:#010X}")))]),
        Fact::DuringExit => ("during-exit", Vec::new()),
        Fact::Waiting => ("still-waiting", Vec::new()),
        Fact::CalledBack(status) => {
            ("callback", vec![("status", Printable::Word(Family::ExecutionStatus.name_of((status.0 as u32).into())))])
        }
        Fact::Printed(text) => ("printed", vec![("text", Printable::Text(text.clone()))]),
        Fact::Reused(reuse) => {
            let name = if reuse.is_unmapped { "source-unmapped" } else { "source-changed" };
            let bytes = total(std::slice::from_ref(&reuse.bytes));
            (name, vec![("offset", reuse.bytes.start.into()), ("bytes", bytes)])
        }
        Fact::Message(text) => ("message", vec![("text", Printable::Text(text.clone()))]),
    };
    [("fact", name.into())].into_iter().chain(fields).collect()
}

fn shape_fields(shape: &Shape) -> Vec<(&'static str, Printable)> {
    match shape {
        Shape::Buffer(size) => vec![("bytes", (*size).into())],
        Shape::Image(image) => {
            let format = image_format(image.channel_order.into(), image.channel_type.into());
            let extent = Printable::list(image.extent, Printable::from);
            vec![("type", constant(image.image_type.into())), ("format", format), ("extent", extent)]
        }
    }
}
