//! Asking before a write. The answer is no unless it is plainly yes.

use std::io::{IsTerminal, Write};

use super::{Failure, Outcome};
use crate::app::Config;
use crate::record::text;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfirmArgs {
    /// Do not ask. It overrides no guard
    #[arg(short, long)]
    yes: bool,
    /// With --yes, the profile's name, where the profile asks that it be typed
    #[arg(long, value_name = "NAME", requires = "yes")]
    confirm: Option<String>,
    /// Show what would be done, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl ConfirmArgs {
    /// Whether a person answers. Without `--yes` nothing is written unless one does.
    pub fn is_interactive(&self) -> bool {
        !self.yes
    }

    /// Refuses at once what could never be confirmed.
    pub fn check(&self, config: &Config) -> Outcome {
        match config.read_only && !self.dry_run {
            true => Err(Failure::usage("read-only: nothing is written; --dry-run shows the plan")),
            false => Ok(()),
        }
    }

    /// False for a dry run.
    pub fn ask(&self, config: &Config, question: &str) -> Outcome<bool> {
        let name = text::clean(&config.name);
        if self.dry_run {
            super::output::note("Dry run: nothing was written.");
            return Ok(false);
        }
        self.check(config)?;
        if self.yes {
            return match &self.confirm {
                Some(typed) if *typed != config.name => {
                    Err(Failure::usage(format!("this profile is `{name}`; nothing was written")))
                }
                None if config.confirm_by_name => {
                    Err(Failure::usage(format!("this profile asks for its name: add --confirm {name}")))
                }
                _ => Ok(true),
            };
        }
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return Err(Failure::usage("nothing was written: there is no terminal to ask on, so give --yes"));
        }
        let hint = if config.confirm_by_name { format!("Type {name} to confirm:") } else { "[y/N]".into() };
        // What was typed while the plan was being made is no answer to it.
        // SAFETY: a plain system call on standard input.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        write!(std::io::stderr(), "{}? {hint} ", text::clean(question))?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        let agreed = match answer.trim() {
            answer if config.confirm_by_name => answer == config.name,
            answer => answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes"),
        };
        if agreed { Ok(true) } else { Err(Failure::incomplete("not confirmed; nothing was written")) }
    }
}
