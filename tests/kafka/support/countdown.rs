//! A command that watches for a set time, followed by the countdown that it draws on a terminal.

use std::process::Command;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempDir};

use super::{Outcome, Terminal};

/// Its stderr is the terminal, and its stdout is a file. Killed when dropped.
pub struct Countdown {
    pub terminal: Terminal,
    stdout: NamedTempFile,
    /// The seconds that were left when the countdown was first seen.
    first_seen: u64,
}

fn seconds_left(screen: &str) -> Option<u64> {
    screen.split_once("Watching for up to ")?.1.split_once("s more")?.0.parse().ok()
}

impl Countdown {
    /// Returns once the watch has begun, which is after the command's first readings.
    #[track_caller]
    pub fn start(command: &Command, home: Arc<TempDir>) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"exec "$@" >"$0""#]).arg(stdout.path()).arg(command.get_program()).args(command.get_args());
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut terminal = Terminal::start(&shell, 300, 24, home);
        let first_seen = terminal.read("the watch to begin", seconds_left);
        Self { terminal, stdout, first_seen }
    }

    /// Waits until the command is still watching after this many seconds, by its own clock.
    #[track_caller]
    pub fn has_watched(&mut self, seconds: u64) {
        let most_left = self.first_seen - seconds;
        self.terminal.read("the countdown", |screen| seconds_left(screen).filter(|&left| left <= most_left));
    }

    /// Keeps the watch from ending until `happen` is done, however long that takes, and then waits for its end.
    ///
    /// Ctrl-S blocks the thread that draws the countdown, which is the one that ends the watch. The readers go on.
    #[track_caller]
    pub fn ends_after(mut self, happen: impl FnOnce()) -> Outcome {
        self.terminal.press("\x13");
        happen();
        self.terminal.press("\x11");
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let code = self.terminal.exit_code();
        Outcome { code, stdout: std::fs::read_to_string(self.stdout.path()).unwrap(), stderr: self.terminal.output() }
    }
}
