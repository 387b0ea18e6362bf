//! Answers requests on the recorder's sockets, on a thread that lives as long as the recorder.

use crate::platform::{Connection, Listeners, SharedFiles};
use crate::{Address, Channel, ChannelSettings, Client, Peer, Request, clock};
use std::io;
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
    /// Where it listens, at first only at `address`.
    pub listeners: Listeners,
    files: SharedFiles,
}

impl Server {
    /// Makes a channel.
    pub fn new(settings: ChannelSettings) -> io::Result<Self> {
        let address = Address::new();
        let (channel, files) = Channel::with_files(settings, address)?;
        Ok(Self { channel, address, files, listeners: Listeners::new(address)? })
    }

    /// Starts to answer. Each request of an admitted process is queued before that process has its answer.
    pub fn start(mut self, admits: Admission) -> io::Result<mpsc::Receiver<(Peer, Request)>> {
        let (queue, requests) = mpsc::channel();
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || {
            // SAFETY: no other process has the files yet.
            unsafe { self.channel.header.recorder.hold() };
            loop {
                match self.listeners.accept(REQUEST_TIMEOUT) {
                    // A process that gets no answer reports that itself.
                    Ok((stream, came_by_file)) => _ = self.answer(&stream, |peer| admits(peer, came_by_file), &queue),
                    // The recorder has no descriptor left, until a process that it watches ends.
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(requests)
    }

    fn answer(
        &self,
        stream: &Connection,
        admits: impl Fn(Peer) -> bool,
        queue: &mpsc::Sender<(Peer, Request)>,
    ) -> io::Result<()> {
        let peer = stream.peer()?;
        if !admits(peer) {
            return Ok(());
        }
        let request = Request::read(stream)?;
        let files = matches!(request, Request::Join).then_some(&self.files);
        _ = queue.send((peer, request));
        self.channel.wake_recorder();
        stream.send(&clock::now().to_ne_bytes(), files)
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
