//! Keeps a trace's normalised calls in a temporary file, so that memory holds only a few bytes for each.

use super::Error;
use super::call::{DiffCall, pairing_key};
use bincode::config::standard;
use bincode::serde::{decode_from_slice, encode_to_vec};
use clreplay_compare::{BufferType, KernelTypes};
use clreplay_format::{CallIndex, Function, FunctionId, Text};
use lru::LruCache;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::hash::Hash;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use tempfile::SpooledTempFile;

/// How many calls are compressed together.
const PAGE_CALLS: usize = 128;

/// Each thread of a capture is read at a place of its own.
const CACHED_PAGES: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// Calls that take no more than this need no file.
const SPOOLED_BYTES: usize = 1 << 20;

/// A call's place among those of a store, which are in the order of the trace.
pub(super) type Position = u32;

/// A call, with the numbers of its operands' types and of the kernel that printed.
type Record = (DiffCall, Vec<u32>, Option<u32>);

/// Values by number, each distinct one once.
struct Table<K, V> {
    numbers: FxHashMap<K, u32>,
    values: Vec<V>,
}

impl<K: Hash + Eq, V> Table<K, V> {
    fn new() -> Self {
        Self { numbers: FxHashMap::default(), values: Vec::new() }
    }

    fn number(&mut self, key: K, value: impl FnOnce() -> V) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.values.push(value());
            self.values.len() as u32 - 1
        })
    }

    fn get(&self, number: u32) -> &V {
        &self.values[number as usize]
    }
}

/// What a later launch has shown of the bytes that a call uploads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum UploadUse {
    Unknown,
    Unread,
    /// They are read as the type with this number.
    Read(u32),
}

/// What is needed to align a call, or can change after it is stored. Most calls share theirs with many others.
pub(super) struct CallClass {
    pub function: &'static Function,
    /// As in [`DiffCall::kernel`].
    pub kernel: Option<Text>,
    /// As [`pairing_key`] gives it.
    pub key: u64,
    upload: UploadUse,
}

/// Encoded calls: the full pages in a file, and the last in memory.
struct Pages {
    file: SpooledTempFile,
    places: Vec<Range<u64>>,
    last: Vec<Vec<u8>>,
    cache: LruCache<usize, Vec<Vec<u8>>>,
}

impl Pages {
    fn push(&mut self, record: Vec<u8>) -> io::Result<()> {
        self.last.push(record);
        if self.last.len() == PAGE_CALLS {
            let records: Vec<_> = self.last.drain(..).map(Text).collect();
            let page = zstd::bulk::compress(&encode_to_vec(records, standard()).map_err(io::Error::other)?, 1)?;
            let start = self.file.seek(SeekFrom::End(0))?;
            self.file.write_all(&page)?;
            self.places.push(start..start + page.len() as u64);
        }
        Ok(())
    }

    fn get(&mut self, at: usize) -> io::Result<&[u8]> {
        let Some(place) = self.places.get(at / PAGE_CALLS) else { return Ok(&self.last[at % PAGE_CALLS]) };
        let records = self.cache.try_get_or_insert(at / PAGE_CALLS, || {
            self.file.seek(SeekFrom::Start(place.start))?;
            let page = zstd::decode_all((&mut self.file).take(place.end - place.start))?;
            let (records, _): (Vec<Text>, _) = decode_from_slice(&page, standard()).map_err(io::Error::other)?;
            io::Result::Ok(records.into_iter().map(|record| record.0).collect())
        })?;
        Ok(&records[at % PAGE_CALLS])
    }
}

pub(super) struct CallStore {
    pages: RefCell<Pages>,
    /// The number of each call's class.
    class_numbers: Vec<u32>,
    classes: Table<(FunctionId, Option<Text>, UploadUse), CallClass>,
    types: Table<u64, BufferType>,
    kernels: Table<*const KernelTypes, Arc<KernelTypes>>,
}

impl CallStore {
    pub fn new() -> Self {
        let (file, cache) = (SpooledTempFile::new(SPOOLED_BYTES), LruCache::new(CACHED_PAGES));
        let pages = RefCell::new(Pages { file, places: Vec::new(), last: Vec::new(), cache });
        Self { pages, class_numbers: Vec::new(), classes: Table::new(), types: Table::new(), kernels: Table::new() }
    }

    /// The number of calls, which is also the position of the next.
    pub fn len(&self) -> Position {
        self.class_numbers.len() as Position
    }

    pub fn push(&mut self, mut call: DiffCall) -> Result<(), Error> {
        if self.len() == Position::MAX {
            return Err(Error::TooManyCalls);
        }
        let class = self.class_number(call.function, call.kernel.take(), UploadUse::Unknown);
        self.class_numbers.push(class);
        let types: Vec<_> = call.operands_mut().map(|operand| self.type_number(&operand.buffer_type)).collect();
        let kernel = call.printing_kernel.take().map(|it| self.kernels.number(Arc::as_ptr(&it), || it.clone()));
        let record: Record = (call, types, kernel);
        Ok(self.pages.get_mut().push(encode_to_vec(record, standard()).map_err(io::Error::other)?)?)
    }

    pub fn get(&self, at: Position) -> Result<DiffCall, Error> {
        let ((mut call, types, kernel), _): (Record, _) =
            decode_from_slice(self.pages.borrow_mut().get(at as usize)?, standard()).map_err(io::Error::other)?;
        call.operands_mut().zip(types).for_each(|(operand, of)| operand.buffer_type = self.types.get(of).clone());
        call.printing_kernel = kernel.map(|number| self.kernels.get(number).clone());
        call.kernel = self.class(at).kernel.clone();
        match self.class(at).upload {
            UploadUse::Unknown => {}
            UploadUse::Unread => call.outputs.clear(),
            UploadUse::Read(of) => call.outputs.iter_mut().for_each(|it| it.buffer_type = self.types.get(of).clone()),
        }
        Ok(call)
    }

    /// The position of the call with this number, if it is one that counts.
    pub fn find(&self, index: CallIndex) -> Result<Option<Position>, Error> {
        let mut left = 0..self.len();
        while !left.is_empty() {
            let middle = left.start.midpoint(left.end);
            match self.get(middle)?.index.cmp(&index) {
                std::cmp::Ordering::Less => left.start = middle + 1,
                std::cmp::Ordering::Equal => return Ok(Some(middle)),
                std::cmp::Ordering::Greater => left.end = middle,
            }
        }
        Ok(None)
    }

    pub fn class(&self, at: Position) -> &CallClass {
        self.classes.get(self.class_numbers[at as usize])
    }

    /// Every class that a call has had.
    pub fn classes(&self) -> &[CallClass] {
        &self.classes.values
    }

    pub fn set_kernel(&mut self, at: Position, kernel: Option<Text>) {
        let &CallClass { function, upload, .. } = self.class(at);
        self.class_numbers[at as usize] = self.class_number(function, kernel, upload);
    }

    /// Gives an upload the type as which it is read, or without one drops its bytes.
    pub fn set_upload_type(&mut self, at: Position, read_as: Option<&BufferType>) {
        let upload = read_as.map_or(UploadUse::Unread, |of| UploadUse::Read(self.type_number(of)));
        let CallClass { function, kernel, .. } = self.class(at);
        self.class_numbers[at as usize] = self.class_number(function, kernel.clone(), upload);
    }

    fn class_number(&mut self, function: &'static Function, kernel: Option<Text>, upload: UploadUse) -> u32 {
        let key = (function.id, kernel.clone(), upload);
        self.classes.number(key, || CallClass { function, key: pairing_key(function, &kernel), kernel, upload })
    }

    fn type_number(&mut self, of: &BufferType) -> u32 {
        self.types.number(of.identity(), || of.clone())
    }
}
