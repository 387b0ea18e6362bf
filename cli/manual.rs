//! `clreplay manual`: writes man pages and shell completions, for packages.

use crate::exit::Exit;
use anyhow::Context;
use clap_complete::Shell;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the folders `man` and `completions`
    folder: PathBuf,
}

pub fn run(args: Args, mut command: clap::Command) -> anyhow::Result<Exit> {
    let (man, completions) = (args.folder.join("man"), args.folder.join("completions"));
    for folder in [&man, &completions] {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    clap_mangen::generate_to(command.clone(), man)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, "clreplay", &completions)?;
    }
    Ok(Exit::CLEAN)
}
