//! Catches the signals that would end the recorder, and sees to it that the app gets each of them once.

use super::inherited::is_ignored;
use super::shim_files::Removal;
use super::signal_witness::{Delivery, SignalWitness};
use clreplay_channel::{Channel, now};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::io;

/// Deliveries from one sender within so many microseconds are one signal: `timeout` signals its child and then its
/// group, and systemd each process in turn.
const SAME_SIGNAL_WITHIN: u64 = 250_000;

const ASK_FOR_AN_END: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const OTHERS: [i32; 7] =
    [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGVTALRM, libc::SIGIO, libc::SIGPWR, libc::SIGXFSZ];

/// A witness, with what it has got lately.
struct Witnessed(SignalWitness, Vec<Delivery>);

impl Witnessed {
    fn got(&mut self, own: Delivery) -> bool {
        self.1.extend(self.0.deliveries());
        self.1.retain(|it| it.time + SAME_SIGNAL_WITHIN >= own.time);
        self.1.iter().any(|it| (it.signal, it.sender) == (own.signal, own.sender))
    }
}

pub struct Signals {
    caught: SignalsInfo<WithRawSiginfo>,
    /// Those that the app may not have had, oldest first.
    undecided: Vec<Delivery>,
    /// One in the recorder's process group, and one outside it.
    witnesses: Option<[Witnessed; 2]>,
}

impl Signals {
    /// A signal that is ignored stays so, for the app to inherit.
    pub fn catch(channel: Channel) -> io::Result<Self> {
        // SAFETY: the handler is one atomic swap and one system call.
        unsafe { signal_hook::low_level::register(libc::SIGCHLD, move || channel.wake_recorder())? };
        let wanted = ASK_FOR_AN_END.into_iter().chain(OTHERS).chain(libc::SIGRTMIN()..libc::SIGRTMAX());
        let caught = SignalsInfo::new(wanted.filter(|signal| !is_ignored(signal)))?;
        Ok(Self { caught, undecided: Vec::new(), witnesses: None })
    }

    /// Starts the witnesses. The one outside the group survives a SIGKILL to that, so it does the cleaning up.
    pub fn start_witnesses(&mut self, removal: Option<Removal>) -> io::Result<()> {
        let inside = SignalWitness::start(false, &|| ())?;
        let outside = SignalWitness::start(true, &|| removal.iter().for_each(Removal::run))?;
        self.witnesses = Some([inside, outside].map(|witness| Witnessed(witness, Vec::new())));
        Ok(())
    }

    /// Passes on to the app those that it has not had, and says whether any new one asked for an end.
    pub fn forward(&mut self, app: Option<u32>) -> bool {
        let mut asked = false;
        // SIGXFSZ is about the recorder's own file.
        for info in self.caught.pending().filter(|info| info.si_signo != libc::SIGXFSZ) {
            asked |= ASK_FOR_AN_END.contains(&info.si_signo);
            // SAFETY: the field is an integer, and 0 in a signal from a terminal.
            let sender = unsafe { info.si_pid() } as u32;
            self.undecided.push(Delivery { signal: info.si_signo, sender, time: now() });
        }
        while let Some(&delivery) = self.undecided.first().filter(|it| it.time + SAME_SIGNAL_WITHIN <= now()) {
            self.undecided.remove(0);
            if let Some(app) = app.filter(|app| self.is_owed(*app, delivery)) {
                // SAFETY: the app is a child that has not been reaped, so the number is still its own.
                unsafe { libc::kill(app as i32, delivery.signal) };
            }
        }
        asked
    }

    fn is_owed(&mut self, app: u32, delivery: Delivery) -> bool {
        let Some([inside, outside]) = &mut self.witnesses else { return true };
        let (went_to_group, went_to_all) = (inside.got(delivery), outside.got(delivery));
        if went_to_group {
            self.undecided.retain(|it| (it.signal, it.sender) != (delivery.signal, delivery.sender));
        }
        // An app that makes itself a group's leader would have led the group that was signalled.
        // SAFETY: neither call takes a pointer.
        let is_in_group = unsafe { libc::getpgid(app as i32) == libc::getpgrp() };
        let has_had_it = went_to_all || went_to_group && is_in_group;
        // What the app sends to its parent is not for itself.
        !has_had_it && delivery.sender != app
    }
}
