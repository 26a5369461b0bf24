//! Asking before a write. The answer is no unless it is plainly yes.

use std::io::{IsTerminal, Write};

use crate::cli::prelude::*;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfirmArgs {
    /// Do not ask. A run still pauses on bad news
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

    /// Refuses a write in read-only mode, before any time is spent on its plan.
    pub fn check(&self, config: &Config) -> Outcome {
        match config.read_only && !self.dry_run {
            true => Err(Failure::usage("read-only: nothing is written; --dry-run shows the plan")),
            false => Ok(()),
        }
    }

    /// False for a dry run.
    pub fn ask(&self, config: &Config, question: &str) -> Outcome<bool> {
        if self.dry_run {
            output::note("Dry run: nothing was written.");
            return Ok(false);
        }
        self.check(config)?;
        if self.yes {
            return check_name(self.confirm.as_deref(), &config.name, config.confirm_by_name).map(|()| true);
        }
        if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return Err(Failure::usage("nothing was written: there is no terminal to ask on, so give --yes"));
        }
        let name = text::clean(&config.name);
        let hint = if config.confirm_by_name { format!("Type {name} to confirm:") } else { "[y/N]".into() };
        // What was typed while the plan was being made is no answer to it.
        // SAFETY: a plain system call on standard input.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        write!(std::io::stderr(), "{}? {hint} ", text::clean(question))?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        match is_yes(answer.trim(), config.confirm_by_name.then_some(&config.name)) {
            true => Ok(true),
            false => Err(Failure::incomplete("not confirmed; nothing was written")),
        }
    }
}

/// Checks what `--confirm` gave against the profile's name.
fn check_name(given: Option<&str>, profile: &str, is_required: bool) -> Outcome {
    let name = text::clean(profile);
    match given {
        Some(given) if given != profile => {
            Err(Failure::usage(format!("this profile is `{name}`; nothing was written")))
        }
        None if is_required => Err(Failure::usage(format!("this profile asks for its name: add --confirm {name}"))),
        _ => Ok(()),
    }
}

fn is_yes(answer: &str, required_name: Option<&str>) -> bool {
    required_name.map_or(matches!(&*answer.to_ascii_lowercase(), "y" | "yes"), |name| answer == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_that_asks_for_its_name_takes_nothing_else() {
        assert_eq!(["Y", "yes", "", "yep"].map(|answer| is_yes(answer, None)), [true, true, false, false]);
        assert_eq!(["prod", "y", "Prod"].map(|answer| is_yes(answer, Some("prod"))), [true, false, false]);
        let passes =
            |is_required| [Some("prod"), Some("dev"), None].map(|it| check_name(it, "prod", is_required).is_ok());
        assert_eq!((passes(true), passes(false)), ([true, false, false], [true, false, true]));
    }
}
