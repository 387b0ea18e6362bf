//! Carries many two-way streams over one pair of pipes, and notices when the other side falls silent.
//!
//! Each direction is one Zstandard stream of packets. A packet is its kind in one byte, its stream's number and its
//! length in four each, and its bytes. No caller waits on a pipe itself, so none can be held by a connection that stalls.

use crate::interruption::interruption;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long the other side may send nothing at all.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(30);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

const MAX_PACKET: usize = 64 << 10;
/// How many bytes of a stream may be unread. So a slow reader holds up its own writer, and no other stream.
const WINDOW: usize = 4 << 20;
/// A reader says so each time that it has read this many.
const CREDIT: usize = WINDOW / 4;

mod kind {
    pub const OPEN: u8 = 0;
    pub const DATA: u8 = 1;
    pub const CREDIT: u8 = 2;
    pub const CLOSE: u8 = 3;
    pub const KEEP_ALIVE: u8 = 4;
}

struct Packet(u8, u32, Vec<u8>);

#[derive(Default)]
struct StreamState {
    unread: VecDeque<Vec<u8>>,
    /// The bytes that were read here, and those that were written, for which no credit has been given yet.
    read: usize,
    written: usize,
    is_closed: bool,
}

#[derive(Default)]
struct State {
    streams: FxHashMap<u32, StreamState>,
    /// Those that the other side has opened, and nobody has taken yet.
    unaccepted: VecDeque<u32>,
    /// The queue of the thread that writes, until the connection ends.
    outgoing: Option<Sender<Packet>>,
    /// Why it has ended.
    ended: Option<String>,
}

impl State {
    fn send(&self, kind: u8, stream: u32, bytes: &[u8]) {
        self.outgoing.iter().for_each(|queue| _ = queue.send(Packet(kind, stream, bytes.into())));
    }

    fn stream(&mut self, number: u32) -> &mut StreamState {
        self.streams.entry(number).or_default()
    }
}

/// One side of a connection. Only one of the two sides opens streams.
#[derive(Default)]
pub(super) struct Connection {
    state: Mutex<State>,
    changed: Condvar,
    opened: AtomicU32,
    /// It counts the watching thread's own waits, so time in which this process was stopped does not count.
    silent_seconds: AtomicU32,
}

impl Connection {
    pub fn start(input: impl BufRead + Send + 'static, output: impl Write + Send + 'static) -> Arc<Self> {
        let (outgoing, queue) = mpsc::channel();
        let state = Mutex::new(State { outgoing: Some(outgoing), ..State::default() });
        let connection = Arc::new(Self { state, ..Self::default() });
        let [reader, watcher] = [connection.clone(), connection.clone()];
        thread::spawn(move || match reader.read_packets(input) {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                reader.end(&format!("it sent garbage: {error}"))
            }
            _ => reader.end("it was closed"),
        });
        // A pipe that cannot be written ends for the reader too, which first takes what is still in it.
        thread::spawn(move || write_packets(&queue, output));
        thread::spawn(move || watcher.watch());
        connection
    }

    /// Makes every stream fail from now on, and closes the output.
    pub fn end(&self, why: &str) {
        let mut state = self.state();
        state.outgoing = None;
        state.ended.get_or_insert_with(|| why.into());
        self.changed.notify_all();
    }

    pub fn open(self: &Arc<Self>) -> Stream {
        let (number, mut state) = (self.opened.fetch_add(1, Relaxed), self.state());
        state.stream(number);
        state.send(kind::OPEN, number, &[]);
        self.handle(number)
    }

    /// Waits for the next stream that the other side opens.
    pub fn accept(self: &Arc<Self>) -> io::Result<Stream> {
        self.wait_for(|state| state.unaccepted.pop_front()).map(|number| self.handle(number))
    }

    fn handle(self: &Arc<Self>, number: u32) -> Stream {
        Stream { connection: self.clone(), number, packet: Cursor::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for<T>(&self, mut attempt: impl FnMut(&mut State) -> Option<T>) -> io::Result<T> {
        let mut state = self.state();
        loop {
            if let Some(why) = state.ended.as_deref().or(interruption().load(Relaxed).then_some("interrupted")) {
                return Err(io::Error::new(io::ErrorKind::ConnectionAborted, why));
            }
            if let Some(done) = attempt(&mut state) {
                return Ok(done);
            }
            state = self.changed.wait_timeout(state, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn read_packets(&self, input: impl BufRead) -> io::Result<()> {
        let mut input = zstd::Decoder::with_buffer(input)?;
        loop {
            let mut header = [0; 9];
            input.read_exact(&mut header)?;
            let [number, len] = [1, 5].map(|at| u32::from_le_bytes(std::array::from_fn(|byte| header[at + byte])));
            if len as usize > MAX_PACKET {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut bytes = vec![0; len as usize];
            input.read_exact(&mut bytes)?;
            self.silent_seconds.store(0, Relaxed);
            let state = &mut *self.state();
            match (header[0], state.streams.get_mut(&number)) {
                (kind::OPEN, None) => {
                    state.stream(number);
                    state.unaccepted.push_back(number);
                }
                (kind::DATA, Some(stream)) if len > 0 => stream.unread.push_back(bytes),
                (kind::CREDIT, Some(stream)) => stream.written = stream.written.saturating_sub(CREDIT),
                (kind::CLOSE, Some(stream)) => stream.is_closed = true,
                (kind::DATA | kind::CREDIT | kind::CLOSE, None) | (kind::KEEP_ALIVE, _) => {}
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
            self.changed.notify_all();
        }
    }

    fn watch(&self) {
        while self.state().ended.is_none() {
            thread::sleep(Duration::from_secs(1));
            if u64::from(self.silent_seconds.fetch_add(1, Relaxed)) >= MAX_SILENCE.as_secs() {
                self.end(&format!("nothing came for {} s", MAX_SILENCE.as_secs()));
            }
        }
    }
}

fn write_packets(queue: &Receiver<Packet>, output: impl Write) -> io::Result<()> {
    let mut output = zstd::Encoder::new(output, 1)?;
    loop {
        let first = match queue.recv_timeout(KEEP_ALIVE_INTERVAL) {
            Ok(packet) => packet,
            Err(RecvTimeoutError::Timeout) => Packet(kind::KEEP_ALIVE, 0, Vec::new()),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        for Packet(kind, number, bytes) in [first].into_iter().chain(queue.try_iter()) {
            output.write_all(&[&[kind][..], &number.to_le_bytes(), &(bytes.len() as u32).to_le_bytes()].concat())?;
            output.write_all(&bytes)?;
        }
        output.flush()?;
    }
}

/// One end of a stream, which closes when it is dropped.
pub(crate) struct Stream {
    connection: Arc<Connection>,
    number: u32,
    packet: Cursor<Vec<u8>>,
}

impl Stream {
    /// Whether the other end has closed.
    pub fn is_closed(&self) -> bool {
        self.connection.state().stream(self.number).is_closed
    }

    /// Closes this end, and waits a while for the other to close too.
    pub fn close_and_wait(&self, timeout: Duration) {
        let start = Instant::now();
        self.connection.state().send(kind::CLOSE, self.number, &[]);
        _ = self
            .connection
            .wait_for(|state| (state.stream(self.number).is_closed || start.elapsed() > timeout).then_some(()));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.connection.state();
        state.streams.remove(&self.number);
        state.send(kind::CLOSE, self.number, &[]);
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Stream").field(&self.number).finish()
    }
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.packet.fill_buf()?.is_empty() {
            let Self { connection, number, .. } = &*self;
            self.packet = Cursor::new(connection.wait_for(|state| {
                let stream = state.stream(*number);
                let packet = stream.unread.pop_front().or(stream.is_closed.then(Vec::new))?;
                stream.read += packet.len();
                if stream.read >= CREDIT {
                    stream.read -= CREDIT;
                    state.send(kind::CREDIT, *number, &[]);
                }
                Some(packet)
            })?);
        }
        self.packet.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.packet.consume(len);
    }
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            self.fill_buf()?;
        }
        self.packet.read(bytes)
    }
}

impl Write for &Stream {
    /// Bytes for an end that has closed are dropped, so that the writer goes on to read why it did.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (Stream { connection, number, .. }, bytes) = (*self, &bytes[..bytes.len().min(MAX_PACKET)]);
        connection.wait_for(|state| {
            let stream = state.stream(*number);
            if !stream.is_closed && !bytes.is_empty() {
                stream.written = Some(stream.written + bytes.len()).filter(|written| *written <= WINDOW)?;
                state.send(kind::DATA, *number, bytes);
            }
            Some(bytes.len())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::BufReader;

    fn pair() -> [Arc<Connection>; 2] {
        let [(input, far_output), (far_input, output)] = [(); 2].map(|()| io::pipe().unwrap());
        [Connection::start(BufReader::new(input), output), Connection::start(BufReader::new(far_input), far_output)]
    }

    #[test]
    fn a_stream_that_is_not_read_holds_up_no_other() {
        let [near, far] = pair();
        let (unread, other) = (near.open(), near.open());
        let bytes = Vec::from_iter((0..3 * WINDOW).map(|at| (at % 251) as u8));
        let sent = bytes.clone();
        let writer = thread::spawn(move || (&unread).write_all(&sent));
        let [mut unread, mut far_other] = [(); 2].map(|()| far.accept().unwrap());
        (&other).write_all(b"hello").unwrap();
        drop(other);
        assert_eq!(io::read_to_string(&mut far_other).unwrap(), "hello");
        assert!(!writer.is_finished());
        let mut received = Vec::new();
        unread.read_to_end(&mut received).unwrap();
        assert!(received == bytes);
    }

    #[test]
    fn the_end_of_a_connection_is_an_error_and_never_the_end_of_a_stream() {
        let [near, far] = pair();
        let mut stream = near.open();
        let _far_stream = far.accept().unwrap();
        far.end("on purpose");
        assert_eq!(stream.read(&mut [0]).unwrap_err().to_string(), "it was closed");
        let garbled = Connection::start(&b"Welcome to this machine\n"[..], io::sink());
        assert!(garbled.open().read(&mut [0]).unwrap_err().to_string().starts_with("it sent garbage"));
    }
}
