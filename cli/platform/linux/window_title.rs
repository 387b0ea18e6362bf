//! Borrows the title of the terminal that standard error leads to.
//!
//! An app under capture writes to that terminal whenever it likes, and nobody knows where its cursor is. A line that is
//! redrawn would erase or split the app's text, and a reserved row breaks on a resize. The title touches no cell and no
//! cursor.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// How `TERM` begins on terminals that take a title. Others might print the sequence.
const TITLED: &str = "alacritty contour foot ghostty gnome iTerm kitty konsole mintty putty rio rxvt screen st- tmux \
                      vte wezterm xterm";

const SAVE: &str = "\x1b[22;2t";
/// A terminal that cannot save titles is left with an empty one, for which it shows its default.
const RESTORE: &str = "\x1b]2;\x1b\\\x1b[23;2t";

/// Whether the user's title has been saved and replaced. The signal handler needs it.
static IS_BORROWED: AtomicBool = AtomicBool::new(false);

/// Whether standard error is a terminal with a title.
pub fn exists() -> bool {
    let name = std::env::var("TERM").unwrap_or_default();
    io::stderr().is_terminal() && TITLED.split_whitespace().any(|family| name.starts_with(family))
}

/// Shows a text that has no control characters, unless the terminal is busy or belongs to another job.
pub fn show(text: &str) {
    if !takes_output_now() {
        return;
    }
    if is_in_background() {
        return restore();
    }
    let was_borrowed = IS_BORROWED.swap(true, SeqCst);
    if !was_borrowed {
        restore_on_suspend();
    }
    write(&format!("{}\x1b]2;{text}\x1b\\", if was_borrowed { "" } else { SAVE }));
}

/// Puts the user's title back. A signal handler may call it.
pub fn restore() {
    if IS_BORROWED.swap(false, SeqCst) {
        write(RESTORE);
    }
}

fn is_in_background() -> bool {
    // SAFETY: neither call takes a pointer. The first fails on a terminal that does not control this process.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    foreground > 0 && foreground != own
}

/// After Ctrl-S a write would stop the recorder, and with it the app.
fn takes_output_now() -> bool {
    let mut terminal = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the structure outlives the call.
    unsafe { libc::poll(&raw mut terminal, 1, 0) == 1 && terminal.revents == libc::POLLOUT }
}

/// One write, which the terminal does not mix with the app's. SIGTTOU is blocked, since it would stop the whole job.
fn write(sequence: &str) {
    // SAFETY: zeros are valid for the sets, and each pointer outlives its call.
    unsafe {
        let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigaddset(&raw mut blocked, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        libc::write(libc::STDERR_FILENO, sequence.as_ptr().cast(), sequence.len());
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
    }
}

/// Has the next Ctrl-Z restore the title, and then stop this process as it would have.
fn restore_on_suspend() {
    extern "C" fn suspend(signal: i32) {
        restore();
        // SAFETY: the call takes no pointer. The signal has its default action again.
        unsafe { libc::raise(signal) };
    }
    // SAFETY: zeros are valid for the structure. The handler makes only atomic operations and system calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTSTP, std::ptr::null(), &raw mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = suspend as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGTSTP, &raw const action, std::ptr::null_mut());
        }
    }
}
