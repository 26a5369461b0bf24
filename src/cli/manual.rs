//! `completions` and `man`, both generated from the command line's own definition.

use std::io::Write;
use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;

use crate::cli::prelude::*;

pub fn completions(shell: Option<Shell>, mut command: Command) -> Outcome {
    let shell = shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
    // `generate` panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "parkwatch", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man(folder: Option<PathBuf>, command: Command) -> Outcome {
    let Some(folder) = &folder else {
        return Ok(clap_mangen::Man::new(command).render(&mut std::io::stdout())?);
    };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|error| Failure::usage(format!("cannot write to {}: {error}", folder.display())))
}
