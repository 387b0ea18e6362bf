//! `clreplay capture`.

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Exit> {
    anyhow::bail!("`capture` is not built yet")
}
