//! Answers requests on the recorder's sockets, on a thread that lives as long as the recorder.

use crate::linux::{self, socket};
use crate::{Address, Channel, ChannelSettings, Client, Peer, Request};
use std::fs::File;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

/// How long a process that has connected may take to send its request. Others wait meanwhile.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Decides whether a process may use the channel, given whether it came through the socket's file.
pub type Admission = fn(Peer, bool) -> bool;

/// A new channel, with the sockets through which other processes will join it.
pub struct Server {
    /// The channel.
    pub channel: Channel,
    /// The socket that has no file.
    pub address: Address,
    files: Vec<File>,
    /// The first is at `address`.
    listeners: Vec<UnixListener>,
}

impl Server {
    /// Makes a channel.
    pub fn new(settings: ChannelSettings) -> io::Result<Self> {
        let (address, (channel, files)) = (Address::new(), Channel::with_files(settings)?);
        Ok(Self { channel, address, files, listeners: vec![address.listen()?] })
    }

    /// Listens at this path too.
    pub fn listen_at(&mut self, path: &Path) -> io::Result<()> {
        self.listeners.push(socket::listen_at(path)?);
        Ok(())
    }

    /// Starts to answer. Each request of an admitted process is queued before that process has its answer.
    pub fn start(self, admits: Admission) -> io::Result<mpsc::Receiver<(Peer, Request)>> {
        let (queue, requests) = mpsc::channel();
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
            // SAFETY: no other process has the files yet.
            unsafe { self.channel.header.recorder.hold() };
            loop {
                match socket::accept(&self.listeners) {
                    // A process that gets no answer reports that itself.
                    Ok((listener, stream)) => _ = self.answer(&stream, |peer| admits(peer, listener > 0), &queue),
                    // The recorder has no descriptor left, until a process that it watches ends.
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(requests)
    }

    fn answer(
        &self,
        stream: &UnixStream,
        admits: impl Fn(Peer) -> bool,
        queue: &mpsc::Sender<(Peer, Request)>,
    ) -> io::Result<()> {
        let peer = Peer::of(stream)?;
        if !admits(peer) {
            return Ok(());
        }
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let request = Request::read(stream)?;
        let files = if matches!(request, Request::Join) { &self.files[..] } else { &[] };
        _ = queue.send((peer, request));
        self.channel.wake_recorder();
        socket::send(stream, &linux::now().to_ne_bytes(), files)
    }
}

impl Channel {
    /// Makes a channel that this user's processes can join.
    pub fn create(settings: ChannelSettings) -> io::Result<(Self, Address)> {
        let server = Server::new(settings)?;
        let created = (server.channel, server.address);
        server.start(|peer, _| peer.is_same_user_or_root()).map(|_| created)
    }

    /// Joins the channel that a recorder made.
    pub fn attach(address: Address) -> io::Result<Self> {
        Client { address, socket: None }.join()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: ChannelSettings = ChannelSettings { full: true, sync: false };

    #[test]
    fn an_admitted_process_shares_the_channel_and_sees_its_recorder() {
        let (made, address) = Channel::create(SETTINGS).unwrap();
        let joined = Channel::attach(address).unwrap();
        made.report_loss();
        assert!(joined.has_lost() && joined.settings().full && joined.recorder_lives());
    }

    #[test]
    fn a_process_that_is_not_admitted_gets_nothing_and_is_not_heard() {
        let server = Server::new(SETTINGS).unwrap();
        let client = Client { address: server.address, socket: None };
        let requests = server.start(|_, _| false).unwrap();
        assert!(client.join().is_err() && client.send(&Request::StartsWithoutShim).is_err());
        assert!(requests.try_recv().is_err());
    }
}
