//! `clreplay check`.

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Exit> {
    anyhow::bail!("`check` is not built yet")
}
