//! A trace's sources as a folder of files, and that folder read back as edits.
//!
//! A path holds a hash of the original text, and is matched by that alone: `blur-1a2b3c4d.cl` for a program,
//! `include/5e6f7a8b/filter.h` for an included file or a header. So a folder fits every trace that has those texts.

use clreplay_format::{Action, Blob, CallIndex, Code, Damage, Kind, State, Text, Trace, block_hash};
use clreplay_source::{Options, Program};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// The longest part of a file's name that comes from a trace.
const LONGEST_NAME: usize = 64;

/// Why a folder of sources cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// Two files are different edits of one text.
    #[error("{} and {} are different edits of the same source; move one of them out", .0.display(), .1.display())]
    TwoEdits(PathBuf, PathBuf),
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
}

/// One distinct text that a compiler was given.
#[derive(Clone, Debug)]
pub struct Source {
    /// The text: a program's strings joined, an included file or a header.
    pub text: Text,
    /// The first call that gave it.
    pub call: CallIndex,
    /// The paths by which it is included; none for a program.
    pub included_as: BTreeSet<Text>,
    /// The kernels that were made of it, in order.
    pub kernels: Vec<Text>,
    /// The options that it was built with.
    pub options: BTreeSet<Text>,
}

/// A short hash of a text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark(u32);

impl Mark {
    fn of(text: &[u8]) -> Self {
        Self(block_hash(text) as u32)
    }

    fn parse(text: &str) -> Option<Self> {
        u32::from_str_radix(text, 16).ok().filter(|_| text.len() == 8).map(Self)
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

/// The last part of a path from a trace, as a name that is safe on any system.
fn file_name(path: &[u8]) -> String {
    let last = path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default();
    let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let name: String = String::from_utf8_lossy(last).chars().map(safe).take(LONGEST_NAME).collect();
    if name.is_empty() || name.starts_with(['.', '-']) { format!("_{name}") } else { name }
}

impl Source {
    /// Its place in a folder of sources.
    pub fn path(&self) -> PathBuf {
        let mark = Mark::of(&self.text);
        if let Some(path) = self.included_as.first() {
            return ["include".into(), mark.to_string(), file_name(path)].iter().collect();
        }
        let defined = || Some(file_name(Program::parse(&self.text, &Options::default()).ok()?.kernels().first()?));
        let kernel = self.kernels.first().map(|name| file_name(name)).or_else(defined);
        format!("{}-{mark}.cl", kernel.as_deref().unwrap_or("program")).into()
    }

    /// Writes it into `folder`. Gives whether an edit that was there already was kept instead.
    pub fn write(&self, folder: &Path) -> Result<bool, Error> {
        let path = folder.join(self.path());
        let write = || {
            let parent = path.parent().unwrap_or(folder);
            fs::create_dir_all(parent)?;
            if !parent.canonicalize()?.starts_with(folder.canonicalize()?) {
                return Err(io::Error::other("a symbolic link leads out of the folder"));
            }
            match fs::File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    Ok(plain(&fs::read(&path)?) != plain(&self.text))
                }
                file => file?.write_all(&self.text).map(|()| false),
            }
        };
        write().map_err(|error| Error::Io(path.clone(), error))
    }
}

/// A program's strings as one text.
pub fn joined(trace: &Trace, strings: &[Blob]) -> Result<Text, Damage> {
    Ok(Text(strings.iter().map(|string| trace.read(string)).collect::<Result<Vec<_>, _>>()?.concat()))
}

/// The texts of a trace.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Each distinct one, in the order of their first calls.
    pub texts: Vec<Source>,
    /// The calls that made a program whose source the trace lacks.
    pub without_source: Vec<CallIndex>,
}

/// Gathers each text once, and reads each blob once.
#[derive(Default)]
struct Gathering {
    sources: Sources,
    by_blobs: std::collections::HashMap<Vec<Blob>, usize>,
    by_hash: BTreeMap<u128, usize>,
}

impl Gathering {
    fn source(&mut self, trace: &Trace, strings: &[Blob], call: CallIndex) -> Result<&mut Source, Damage> {
        let texts = &mut self.sources.texts;
        if !self.by_blobs.contains_key(strings) {
            let text = joined(trace, strings)?;
            let at = *self.by_hash.entry(block_hash(&text)).or_insert(texts.len());
            if at == texts.len() {
                texts.push(Source {
                    text,
                    call,
                    included_as: BTreeSet::new(),
                    kernels: Vec::new(),
                    options: BTreeSet::new(),
                });
            }
            self.by_blobs.insert(strings.to_vec(), at);
        }
        Ok(&mut texts[self.by_blobs[strings]])
    }
}

/// Every text that the trace's programs are built from.
pub fn gather(trace: &Trace) -> Result<Sources, Damage> {
    let (mut state, mut gathering) = (State::default(), Gathering::default());
    for call in trace.calls(CallIndex(0)) {
        let call = call?;
        if call.function.action == Action::MakeProgram && call.succeeded() {
            let program = state.new_program(&call);
            match &program.code {
                Code::Source(strings) => drop(gathering.source(trace, strings, call.index)?),
                _ if program.sources().is_empty() => gathering.sources.without_source.push(call.index),
                _ => {}
            }
        }
        let build = state.new_build(&call);
        for (name, strings) in build.iter().flat_map(|build| &build.headers) {
            gathering.source(trace, strings, call.index)?.included_as.insert(name.clone());
        }
        for (path, blob) in build.iter().flat_map(|build| &build.includes.files) {
            gathering.source(trace, std::slice::from_ref(blob), call.index)?.included_as.insert(path.clone());
        }
        state.apply(&call);
        let kernels: Vec<_> = call.makes().filter_map(|(_, id)| Some(&state.kernel(id)?.info.name)).collect();
        let program = call.handle(Kind::Program).and_then(|id| state.program(id));
        for part in
            program.filter(|_| build.is_some() || !kernels.is_empty()).iter().flat_map(|program| program.sources())
        {
            let Code::Source(strings) = &part.code else { continue };
            let source = gathering.source(trace, strings, call.index)?;
            source.options.extend(part.build.as_ref().map(|build| build.options.clone()));
            for &name in &kernels {
                if !source.kernels.contains(name) {
                    source.kernels.push(name.clone());
                }
            }
        }
    }
    Ok(gathering.sources)
}

/// What a user made of a folder of sources.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// Each text that was changed: the original, and what it is now.
    pub texts: Vec<(Text, Text)>,
    /// The files that hold those changes, in the same order.
    pub files: Vec<PathBuf>,
    /// The files that match no program of this trace.
    pub unmatched: Vec<PathBuf>,
}

/// Reads a folder of sources back. Line endings and a byte-order mark alone are no edit.
pub fn edits(trace: &Trace, folder: &Path) -> Result<Edits, Error> {
    let sources = gather(trace)?.texts;
    let originals: BTreeMap<_, _> = sources.iter().map(|source| (Mark::of(&source.text), source)).collect();
    let mut edits = Edits::default();
    for path in files_under(folder)? {
        let Some(original) = original_of(&path, &originals) else {
            edits.unmatched.push(path);
            continue;
        };
        let edited = Text(plain(&fs::read(&path).map_err(|error| Error::Io(path.clone(), error))?));
        match edits.texts.iter().position(|(text, _)| *text == original.text) {
            _ if *edited == plain(&original.text) => {}
            Some(at) if edits.texts[at].1 != edited => return Err(Error::TwoEdits(edits.files.swap_remove(at), path)),
            Some(_) => {}
            None => {
                edits.texts.push((original.text.clone(), edited));
                edits.files.push(path);
            }
        }
    }
    Ok(edits)
}

fn original_of<'a>(path: &Path, originals: &BTreeMap<Mark, &'a Source>) -> Option<&'a Source> {
    let name = path.file_name()?.to_str()?;
    let as_program = || originals.get(&Mark::parse(name.strip_suffix(".cl")?.rsplit('-').next()?)?);
    let as_include = || {
        let source = originals.get(&Mark::parse(path.parent()?.file_name()?.to_str()?)?)?;
        source.included_as.iter().any(|path| file_name(path) == name).then_some(source)
    };
    as_include().or_else(as_program).copied()
}

/// The files in a folder and below it, less the hidden ones that editors and version control keep.
fn files_under(folder: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let (mut folders, mut files) = (vec![folder.to_owned()], BTreeSet::new());
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.map_err(|error| Error::Io(folder, error))? {
            match entry.file_type() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => drop(files.insert(entry.path())),
            }
        }
    }
    Ok(files)
}

/// The text without a byte-order mark, and with Unix line endings.
fn plain(text: &[u8]) -> Vec<u8> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split_inclusive(|&byte| byte == b'\n');
    lines
        .flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |line| [line, b"\n"]))
        .flatten()
        .copied()
        .collect()
}
