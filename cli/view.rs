//! `clreplay view`: serves the viewer, and opens the browser.

use crate::exit::Exit;
use crate::{info, message, output, platform};
use anyhow::Context;
use clreplay_view::{Server, ViewedTrace};
use serde_json::json;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Stdio;

#[derive(clap::Args)]
pub struct Args {
    /// The trace, or a bundle that holds one
    trace: PathBuf,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, without opening the browser
    #[arg(long)]
    no_open: bool,
    /// Print the address as a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = crate::open::unwatched(&args.trace)?;
    let about = info::rows(&trace, false);
    let viewed = ViewedTrace { trace, path: args.trace, about, shell_word: output::shell_word };
    let port = args.port.unwrap_or(0);
    let server = Server::bind(viewed, port).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            anyhow::anyhow!("port {port} is in use; give --port another, or leave it out to get a free one")
        }
        _ => anyhow::Error::new(error).context(format!("cannot serve on port {port} of 127.0.0.1")),
    })?;
    platform::catch_interruptions()?;
    let (address, out) = (server.address(), &mut io::stdout());
    match args.json {
        true => output::json(out, &json!({"address": address}))?,
        false => writeln!(out, "{address}")?,
    }
    message::say("the viewer is at that address, until you press Ctrl-C");
    if !args.no_open {
        // A browser that was not running yet may keep its command busy until it is closed.
        std::thread::spawn(move || {
            if !open_browser(&address) {
                message::warn("no browser could be opened; paste the address into one");
            }
        });
    }
    server.run(clreplay_replay::interruption()).context("the viewer has stopped")?;
    Ok(Exit::CLEAN)
}

/// Tries the program that `BROWSER` names, and then the system's ways to open an address.
fn open_browser(address: &str) -> bool {
    let chosen = std::env::var("BROWSER").ok().filter(|name| !name.is_empty());
    let commands =
        chosen.map(|browser| open::with_command(address, browser)).into_iter().chain(open::commands(address));
    commands.into_iter().any(|mut command| {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
    })
}
