//! The limits past which a trace is refused, so that no file can exhaust memory or time.

/// The bytes of one frame, unpacked.
pub const FRAME: usize = 32 << 20;

/// How many times larger a frame may be unpacked than it is in the file.
pub const EXPANSION: u64 = 2048;

/// The blocks of one frame.
pub const FRAME_BLOCKS: usize = 256;

/// The records of one frame.
pub const FRAME_RECORDS: usize = 1 << 20;

/// The bytes of one record.
pub const RECORD: usize = 16 << 20;

/// The bytes of one record with its numbers at their full widths.
pub const RECORD_DECODED: usize = 36 << 20;

/// The strings, sources or binaries in one argument.
pub const STRINGS: usize = 1 << 20;

/// The bytes of all the records of one call.
pub const CALL: usize = 32 << 20;

/// The facts of one call.
pub const CALL_FACTS: usize = 1 << 20;

/// The bytes of the records that describe the origin, processes, devices and limitations, with 32 for each string.
pub const DESCRIPTIONS: usize = 256 << 20;

/// The memory for records that lie in a later frame than their call, and have been read ahead of it.
pub const READ_AHEAD: usize = 512 << 20;

/// The bytes of one upload, download or snapshot.
pub const MEMORY: u64 = 256 << 30;

/// The bytes of all the sources, binaries and included files of one call.
pub const PROGRAM: u64 = 1 << 30;

/// How many times more may be unpacked from a gzip or zip file than has been read of it.
pub const ARCHIVE_EXPANSION: u64 = 200;
