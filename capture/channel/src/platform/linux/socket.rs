//! The Unix sockets over which a process gets the channel's files.

use super::memory::SharedFiles;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

/// The most files that one message carries.
pub(super) const MAX_FILES: usize = 32;

/// Where another process finds a channel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Address {
    /// The name of a socket that has no file, so it is seen from any mount namespace but only one network namespace.
    name: u64,
    /// The recorder's user.
    user: u32,
}

impl Address {
    pub(crate) fn new() -> Self {
        Self { name: RandomState::new().hash_one(std::process::id()), user: own_user() }
    }

    fn socket(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("clreplay-{:016x}", self.name))
    }

    /// Anyone can take the name once the recorder has gone, so the listener's user is checked. In a user namespace
    /// the recorder's user goes by this process's number.
    fn connect(self) -> io::Result<UnixStream> {
        let stream = UnixStream::connect_addr(&self.socket()?)?;
        let is_recorder = [self.user, own_user()].contains(&Peer::of(&stream)?.user);
        if is_recorder { Ok(stream) } else { Err(ErrorKind::PermissionDenied.into()) }
    }
}

fn own_user() -> u32 {
    // SAFETY: the call takes nothing.
    unsafe { libc::geteuid() }
}

/// The process at the other end of a socket. The kernel gives its numbers as they are in this process's namespaces.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// Its process id, or 0 if it has none here.
    pub pid: u32,
    /// Its effective user.
    pub user: u32,
}

impl Peer {
    fn of(stream: &UnixStream) -> io::Result<Self> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let (place, mut size) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
        // SAFETY: the kernel writes at most `size` bytes there.
        match unsafe { libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut size) }
        {
            0 => Ok(Self { pid: peer.pid as u32, user: peer.uid }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Whether it runs as this process's user, or as root.
    pub fn is_same_user_or_root(&self) -> bool {
        [own_user(), 0].contains(&self.user)
    }
}

/// The recorder's sockets. The first is at the channel's address.
pub struct Listeners(Vec<UnixListener>);

impl Listeners {
    pub(crate) fn new(address: Address) -> io::Result<Self> {
        Ok(Self(vec![UnixListener::bind_addr(&address.socket()?)?]))
    }

    /// Listens at a path too, which is seen from any network namespace. The app may change its user, so anyone may
    /// connect.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        self.0.push(UnixListener::bind(path)?);
        fs::set_permissions(path, Permissions::from_mode(0o666))
    }

    /// Waits for a connection whose reads have this timeout, and says whether it came through a socket's file.
    pub(crate) fn accept(&mut self, timeout: Duration) -> io::Result<(Connection, bool)> {
        let poll = |it: &UnixListener| libc::pollfd { fd: it.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let mut polled: Vec<_> = self.0.iter().map(poll).collect();
        // SAFETY: the array has that many entries.
        retry(|| unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as _, -1) } as isize)?;
        let ready = polled.iter().position(|it| it.revents != 0).unwrap_or(0);
        let stream = self.0[ready].accept()?.0;
        stream.set_read_timeout(Some(timeout))?;
        Ok((Connection(stream), ready > 0))
    }
}

/// Either end of one request.
pub(crate) struct Connection(UnixStream);

impl Connection {
    pub fn open(address: Address, socket: Option<&Path>) -> io::Result<Self> {
        socket.and_then(|path| UnixStream::connect(path).ok()).map_or_else(|| address.connect(), Ok).map(Self)
    }

    pub fn peer(&self) -> io::Result<Peer> {
        Peer::of(&self.0)
    }

    pub fn read_exact(&self, bytes: &mut [u8]) -> io::Result<()> {
        (&self.0).read_exact(bytes)
    }

    pub fn send(&self, bytes: &[u8], files: Option<&SharedFiles>) -> io::Result<()> {
        send(&self.0, bytes, files.map_or(&[], |files| &files.0))
    }

    /// Receives the recorder's answer.
    pub fn receive(&self) -> io::Result<(u64, SharedFiles)> {
        receive(&self.0).map(|(word, files)| (word, SharedFiles(files)))
    }
}

/// One `SCM_RIGHTS` control message.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptors: [RawFd; MAX_FILES],
}

fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Sends a few bytes, with these files. A closed socket raises no SIGPIPE.
fn send(stream: &UnixStream, bytes: &[u8], files: &[File]) -> io::Result<()> {
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: zeros are valid for both structures.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    if !files.is_empty() {
        rights.descriptors[..files.len()].iter_mut().zip(files).for_each(|(slot, file)| *slot = file.as_raw_fd());
        (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + files.len() * size_of::<RawFd>()) as _;
        (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), rights.header.cmsg_len);
    }
    // SAFETY: all that the message points to outlives the call.
    let sent = retry(|| unsafe { libc::sendmsg(stream.as_raw_fd(), &raw const message, libc::MSG_NOSIGNAL) })?;
    if sent == bytes.len() { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
}

/// Receives a word, and as many of the files sent with it as this process has descriptors for.
fn receive(stream: &UnixStream) -> io::Result<(u64, Vec<File>)> {
    let mut word = 0u64;
    let mut data = libc::iovec { iov_base: (&raw mut word).cast(), iov_len: size_of::<u64>() };
    // SAFETY: zeros are valid for both structures.
    let (mut message, mut rights): (libc::msghdr, Rights) = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>() as _);
    // SAFETY: all that the message points to outlives the call.
    let received = retry(|| unsafe { libc::recvmsg(stream.as_raw_fd(), &raw mut message, libc::MSG_CMSG_CLOEXEC) })?;
    let count = rights.header.cmsg_len.saturating_sub(size_of::<libc::cmsghdr>()) / size_of::<RawFd>();
    // SAFETY: the kernel has just made these descriptors.
    let files = rights.descriptors.iter().take(count).map(|&it| unsafe { File::from_raw_fd(it) }).collect();
    // The recorder hangs up on a process that it does not admit.
    if received == size_of::<u64>() { Ok((word, files)) } else { Err(ErrorKind::PermissionDenied.into()) }
}
