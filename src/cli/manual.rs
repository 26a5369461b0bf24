//! `completions` and `man`, both generated from the command line's own definition.

use std::io::Write;
use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;

use super::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Completions {
    /// The shell to complete for [default: the one in $SHELL, or else bash]
    shell: Option<Shell>,
}

#[derive(Debug, clap::Args)]
pub struct Man {
    /// Write a page for each command into this folder, instead of printing the main page
    folder: Option<PathBuf>,
}

pub fn completions(args: &Completions, mut command: Command) -> Outcome {
    let shell = args.shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
    // `generate` panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "parkwatch", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man(args: &Man, command: Command) -> Outcome {
    let Some(folder) = &args.folder else {
        return Ok(clap_mangen::Man::new(command).render(&mut std::io::stdout())?);
    };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|error| Failure::usage(format!("cannot write to {}: {error}", folder.display())))
}
