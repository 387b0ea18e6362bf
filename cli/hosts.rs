//! The user's side of other machines: how they are named, and what is said of their connections.

use crate::message::{pass_on, say};
use crate::output::{self, quoted};
use crate::progress;
use clreplay_format::Text;
use clreplay_replay::{Host, HostNotice};
use indicatif::ProgressBar;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A smaller transfer gets no progress bar.
const SHOWN_BYTES: u64 = 8 << 20;

/// The message for the first connection that was lost.
static LOST: OnceLock<String> = OnceLock::new();

#[derive(clap::Args)]
pub struct HostFlag {
    /// Run on this machine, through your `ssh` and its configuration. Devices and --driver are then that machine's
    #[arg(long = "host", id = "host", value_name = "[USER@]HOST", allow_hyphen_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub name: Option<String>,
}

impl HostFlag {
    pub fn connect(&self) -> anyhow::Result<Option<Host>> {
        self.name.as_deref().map(connect).transpose()
    }

    /// The flag for a next command, with a space before it.
    pub fn flag(&self) -> String {
        self.name.as_ref().map(|name| format!(" --host {}", quoted(name))).unwrap_or_default()
    }
}

/// Connects to one host at a time, since each may ask for a password.
pub fn connect(name: &str) -> anyhow::Result<Host> {
    static TERMINAL: Mutex<()> = Mutex::new(());
    let _held = TERMINAL.lock().unwrap_or_else(PoisonError::into_inner);
    crate::platform::catch_interruptions()?;
    let (shown, bar) = (Text::from(name), Mutex::new(None::<ProgressBar>));
    let notify = move |notice| match notice {
        HostNotice::Said(line) => pass_on(&line),
        HostNotice::Sending(sent, all) if all >= SHOWN_BYTES => {
            let mut bar = bar.lock().unwrap_or_else(PoisonError::into_inner);
            let new = || progress::bar("send", all / 1_000_000).with_message(format!("MB to {shown}"));
            bar.get_or_insert_with(new).set_position(sent / 1_000_000);
            bar.take_if(|_| sent >= all);
        }
        HostNotice::SentExecutable(bytes, path) => {
            say(format_args!(
                "{shown} lacked this build of clreplay, so it was sent to {path} ({})",
                output::size(bytes)
            ));
        }
        HostNotice::Lost(message) => _ = LOST.set(message),
        _ => {}
    };
    Ok(Host::connect(&without_brackets(name), notify)?)
}

/// It is an error if a connection was lost. An experiment whose run fails only counts as not made, so each command asks
/// this before it prints or saves a result.
pub fn check() -> anyhow::Result<()> {
    LOST.get().map_or(Ok(()), |message| Err(anyhow::anyhow!("{message}")))
}

/// `ssh` takes an IPv6 address without brackets.
pub fn without_brackets(name: &str) -> String {
    let (user, host) = name.split_at(name.rfind('@').map_or(0, |at| at + 1));
    format!("{user}{}", host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host))
}

/// The host and the device of `[USER@]HOST:DEVICE`. A host with colons in it stands in brackets, as for `scp`.
pub fn split(wanted: &str) -> Option<(&str, &str)> {
    let first = wanted.find(':')?;
    let is_bracketed = wanted.starts_with('[') || wanted[..first].contains("@[");
    let colon = if is_bracketed { wanted.find("]:")? + 1 } else { first };
    let (host, device) = (&wanted[..colon], &wanted[colon + 1..]);
    (!host.is_empty() && !device.starts_with(':')).then_some((host, device))
}

/// What [`split`] takes apart.
pub fn joined(host: &str, device: impl std::fmt::Display) -> String {
    let (user, address) = host.split_at(host.rfind('@').map_or(0, |at| at + 1));
    if address.contains(':') { format!("{user}[{address}]:{device}") } else { format!("{host}:{device}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_colon_outside_brackets_ends_the_host() {
        let host_of = |wanted| split(wanted).map(|(host, device)| (without_brackets(host), device));
        let cases = [
            ("gpu:0", "gpu", "0"),
            ("me@gpu:gfx90a:xnack-", "me@gpu", "gfx90a:xnack-"),
            ("[::1]:pocl", "::1", "pocl"),
            ("me@[fe80::1%eth0]:a:b", "me@fe80::1%eth0", "a:b"),
            ("gpu:Radeon [x]:y", "gpu", "Radeon [x]:y"),
            ("gpu:", "gpu", ""),
        ];
        for (wanted, host, device) in cases {
            assert_eq!(host_of(wanted), Some((host.into(), device)));
            assert_eq!(joined(host, device), wanted);
        }
        assert_eq!(["pocl", ":0", "::1:0", "fe80::1:0", "[::1]"].map(split), [None; 5]);
    }
}
