//! Finds the work-item and the line that stored a value.

use super::instrumented::InstrumentedKernel;
use super::{Error, Experiment, IsolatedLaunch, MemoryArg};
use clreplay_format::{ImageShape, Memory};
use clreplay_model::reasons::Untried;
use clreplay_model::{Reason, SourceLine};
use clreplay_source::{Rewritten, StoreWatch, Watched};
use std::ops::Range;

/// The store that gave some bytes their value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ValueWriter {
    /// The work-item's global id.
    pub work_item: [u64; 3],
    pub line: SourceLine,
}

impl InstrumentedKernel for StoreWatch {
    fn program(&self) -> &Rewritten {
        &self.program
    }

    fn initial_log(&self) -> Vec<u8> {
        self.log.clone()
    }
}

impl Experiment<'_> {
    /// The launch's last store to any of these bytes, which count from the start of `arg.range`. It is `None` if nothing
    /// stores there. The inner error says why that cannot be found out.
    pub fn writer_of(
        &self,
        arg: &MemoryArg,
        bytes: Range<usize>,
    ) -> Result<Result<Option<ValueWriter>, Reason>, Error> {
        let levels = self.launch.state.memory(arg.object).and_then(|memory| memory.levels());
        if levels.is_some_and(|levels| levels.count() > 1) {
            return Ok(Err(Untried::MipmapStores.into()));
        }
        let (launch, watched) = (self.launch, self.launch.watched(arg, bytes));
        let (name, group_size) = (&launch.kernel.info.name, self.group_size_for_copy());
        let run =
            self.run_instrumented(|program, options| program.with_store_watch(name, options, watched, group_size))?;
        Ok(run.and_then(|run| {
            run.result.failure().map_or(Ok(()), Err)?;
            let store = run.result.log().and_then(|log| run.kernel.last_store(log));
            Ok(store.map(|(place, item)| ValueWriter {
                work_item: launch.global_id(item),
                line: launch.source_line(place),
            }))
        }))
    }
}

impl IsolatedLaunch<'_> {
    /// How far into its allocation an argument points. It is 0 for a memory object.
    pub fn pointer_offset(&self, arg: &MemoryArg) -> u64 {
        let argument = self.kernel.arguments().find(|(index, _)| Some(*index) == arg.index);
        argument.and_then(|(_, argument)| argument.value.pointers().first()).map_or(0, |pointer| pointer.offset)
    }

    /// How the kernel can tell these bytes of an argument.
    fn watched(&self, arg: &MemoryArg, bytes: Range<usize>) -> Watched {
        let (start, size) = (bytes.start as u64, bytes.len() as u64);
        let argument = arg.index.map(|index| index as usize);
        let memory = self.state.memory(arg.object);
        if let Some((shape, index)) = memory.and_then(Memory::image).zip(argument) {
            return Watched::Pixel(index, pixel_at(&shape, start));
        }
        let offset = match (memory.and_then(Memory::address), argument) {
            // Replay translates this address as it does any pointer that is stored in memory.
            (Some(address), None) => address.wrapping_add(start),
            _ => start.wrapping_sub(self.pointer_offset(arg)),
        };
        Watched::Bytes { argument, offset: offset as i64, size }
    }
}

/// The coordinates of the pixel that holds the byte at this offset in an image's memory.
fn pixel_at(shape: &ImageShape, offset: u64) -> [u64; 3] {
    // Along an axis that has only one pixel, no offset is a step further.
    let pitch = |next| shape.region(next, [1; 3]).map_or(u64::MAX, |pixel| pixel.span().start.max(1));
    let [pixel, row, slice] = [[1, 0, 0], [0, 1, 0], [0, 0, 1]].map(pitch);
    [offset % slice % row / pixel, offset % slice / row, offset / slice]
}
