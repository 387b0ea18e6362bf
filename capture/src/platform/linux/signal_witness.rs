//! A process that only notes the signals that it gets.
//!
//! Nothing in a signal tells whether it went to one process or to many. But nobody signals this process by itself, so a
//! signal that it gets too went to many.

use super::process_watch::status_fields;
use clreplay_channel::now;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// It must not be taken for the recorder by `pkill clreplay`.
const NAME: &std::ffi::CStr = c"signal-witness";
/// The fields of a `stat` file that bound the command line.
const COMMAND_LINE: std::ops::Range<usize> = 45..47;

/// One delivery of a signal.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub signal: i32,
    /// The process that sent it; 0 for the kernel.
    pub sender: u32,
    /// In microseconds.
    pub time: u64,
}

pub struct SignalWitness {
    pid: i32,
    socket: UnixStream,
    /// How many questions it has yet to answer. It falls behind only while it is stopped.
    unanswered: usize,
}

impl SignalWitness {
    /// Starts one, in the recorder's process group or in one of its own. If the recorder is killed, the witness runs
    /// `last_act`, which must neither allocate nor lock.
    pub fn start(has_own_group: bool, last_act: &dyn Fn()) -> io::Result<Self> {
        let (socket, its_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(Duration::from_secs(2)))?;
        let fields = status_fields("self").unwrap_or_default();
        let command_line: Vec<usize> =
            fields.get(COMMAND_LINE).into_iter().flatten().flat_map(|it| it.parse()).collect();
        // SAFETY: the child has a copy of this memory and makes only system calls. It sends no signal when it ends,
        // so `waitpid` does not count it among the command's processes.
        let pid = unsafe {
            let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
            let pid = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) as i32;
            if pid == 0 {
                take_name(&command_line);
                note_signals(its_socket.as_raw_fd(), &all);
                last_act();
                libc::_exit(0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
            pid
        };
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        if has_own_group {
            // SAFETY: the call takes no pointer.
            unsafe { libc::setpgid(pid, pid) };
        }
        Ok(Self { pid, socket, unanswered: 0 })
    }

    /// All that it has got up to now, since it was last asked.
    pub fn deliveries(&mut self) -> Vec<Delivery> {
        let (mut record, mut deliveries) = ([0; size_of::<Record>()], Vec::new());
        self.unanswered += self.socket.write(&[0]).unwrap_or(0);
        while self.unanswered > 0 && self.socket.read_exact(&mut record).is_ok() {
            match [0, 1, 2].map(|field| u64::from_ne_bytes(record.as_chunks().0[field])) {
                END_OF_ANSWER => self.unanswered -= 1,
                [signal, sender, time] => {
                    deliveries.push(Delivery { signal: signal as i32, sender: sender as u32, time })
                }
            }
        }
        deliveries
    }
}

impl Drop for SignalWitness {
    fn drop(&mut self) {
        // SAFETY: it is a child that has not been reaped, so the number is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WCLONE);
        }
    }
}

/// A delivery's three fields.
type Record = [u64; 3];
const END_OF_ANSWER: Record = [0; 3];

/// # Safety
/// The bounds must be those of this process's command line, which nothing may read afterwards.
unsafe fn take_name(command_line: &[usize]) {
    // SAFETY: the caller's promise, and the name is a C string.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        // `pidof` would otherwise know it by its executable.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        if let &[start @ (1..), end] = command_line {
            let line = std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start), end - start);
            line.fill(0u8);
            line.iter_mut().rev().skip(1).rev().zip(NAME.to_bytes()).for_each(|(byte, letter)| *byte = *letter);
        }
    }
}

/// Reports signals as they come, and answers each byte on the socket, until the recorder's end of it closes.
///
/// # Safety
/// It closes every other descriptor.
unsafe fn note_signals(socket: i32, signals: &libc::sigset_t) {
    // SAFETY: the caller's promise. Each buffer has the size that is given with it.
    unsafe {
        // Whoever reads the recorder's output must not wait for this process.
        libc::dup2(socket, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..1024).for_each(|descriptor| _ = libc::close(descriptor));
        }
        let pending = libc::signalfd(-1, signals, libc::SFD_NONBLOCK);
        let send = |record: Record| libc::send(0, record.as_ptr().cast(), size_of::<Record>(), 0);
        loop {
            let mut ready = [0, pending].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            libc::poll(ready.as_mut_ptr(), 2, -1);
            let mut info: libc::signalfd_siginfo = std::mem::zeroed();
            while libc::read(pending, (&raw mut info).cast(), size_of_val(&info)) > 0 {
                send([info.ssi_signo.into(), info.ssi_pid.into(), now()]);
            }
            if ready[0].revents != 0 {
                if libc::read(0, [0u8].as_mut_ptr().cast(), 1) <= 0 {
                    return;
                }
                send(END_OF_ANSWER);
            }
        }
    }
}
