//! The dashboard's main loop: take a snapshot, draw, paint what changed, and wait for a key.

use std::io::{self, IsTerminal, Write};

use crossbeam_channel::RecvTimeoutError;

use super::paint::Painter;
use super::shell::{self, Shell, TerminalRequest};
use super::terminal::{Input, Terminal};
use super::theme::Appearance;
use super::views::{ProfileSwitch, logs};
use crate::tui::prelude::*;

/// The time between frames when nothing is awaited. It bounds both CPU and output.
const SLOW_TICK: Duration = Duration::from_millis(500);
/// The time between frames while a view awaits an answer.
const FAST_TICK: Duration = Duration::from_millis(50);
/// How many keys that are already waiting may be handled before the next frame is painted.
const KEYS_PER_FRAME: usize = 64;

/// A dashboard whose settings have been checked. Make it before the app, so that the log holds the first lines.
pub struct Dashboard {
    appearance: Appearance,
    keys: Keymap,
}

impl Dashboard {
    /// Fails with a message for the user if the theme, the keys or the terminal will not do.
    pub fn new(config: &Config) -> Result<Self> {
        logs::install(config.screen.log_file.as_deref())?;
        let dashboard = Self::with_settings(config)?;
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        let advice = "over SSH add -t, and in a script use `parkwatch status`";
        ensure!(has_terminal, "the dashboard needs a terminal; {advice}");
        Ok(dashboard)
    }

    /// Fails as `new` would for these settings, and leaves a dashboard that is running alone.
    pub fn check(config: &Config) -> Result<()> {
        config.screen.log_file.as_deref().map(logs::open).transpose()?;
        Self::with_settings(config).map(drop)
    }

    fn with_settings(config: &Config) -> Result<Self> {
        let (screen, folder) = (&config.screen, crate::app::user_folder().ok().map(|folder| folder.join("themes")));
        let appearance = Appearance::load(config.theme.as_deref(), folder.as_deref(), screen.colors(), screen.ascii)?;
        let keys = Keymap::new(&config.keys)?;
        shell::profile_color(config)?;
        Ok(Self { appearance, keys })
    }

    /// Runs until the operator leaves, the process is told to end or the terminal is gone. The terminal is then
    /// as it was found, and stopping the app is left to the caller. Without `profiles`, none can be switched to.
    pub fn run(self, app: &App, profiles: Option<ProfileSwitch>) -> io::Result<Departure> {
        let terminal = Terminal::take()?;
        let mut shell = Shell::new(app.clone(), self.appearance, self.keys);
        shell.profiles = profiles;
        match main_loop(shell, terminal) {
            // A hang-up can show as a failed write before it shows as input.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(Departure::Quit),
            result => result,
        }
    }
}

fn main_loop(mut shell: Shell, terminal: Terminal) -> io::Result<Departure> {
    let mut painter = Painter::default();
    let (mut refresh, mut unpainted, mut was_idle) = (Instant::now(), 0, false);
    loop {
        if Instant::now() >= refresh {
            shell.refresh();
            refresh = Instant::now() + SLOW_TICK;
        }
        let is_busy = shell.tick();
        let window = crossterm::terminal::window_size().map_or((0, 0), |size| (size.columns, size.rows));
        // A serial console or a bare pseudo-terminal reports no size at all.
        let frame = shell.draw(if window == (0, 0) { Size::new(80, 24) } else { window.into() });
        unpainted += 1;
        if terminal.inputs.is_empty() || unpainted >= KEYS_PER_FRAME {
            painter.paint(frame, &mut io::stdout().lock())?;
            unpainted = 0;
        }
        // A cursor moves when its table is drawn, so a view learns where it went on the tick after that.
        let wake = if is_busy || !was_idle { refresh.min(Instant::now() + FAST_TICK) } else { refresh };
        // What the tick has asked of the terminal comes before the next key.
        let input = if shell.requests.is_empty() {
            terminal.inputs.recv_deadline(wake)
        } else {
            Err(RecvTimeoutError::Timeout)
        };
        was_idle = input.is_err();
        match input {
            Ok(Input::Event(Event::Resize(..))) => terminal.recover_keys(),
            Ok(Input::Event(event)) => shell.handle(&event),
            Ok(Input::Suspend) => shell.suspend(),
            Ok(Input::Resized) => painter = Painter::default(),
            Ok(Input::Continued) => {
                // A hang-up also sends SIGCONT, which can come first, when there is no terminal left to set.
                let Ok(()) = terminal.enter() else { return Ok(Departure::Quit) };
                painter = Painter::default();
            }
            Ok(Input::End) | Err(RecvTimeoutError::Disconnected) => return Ok(Departure::Quit),
            Err(RecvTimeoutError::Timeout) => {}
        }
        for request in std::mem::take(&mut shell.requests) {
            match request {
                TerminalRequest::Leave(why) => return Ok(why),
                TerminalRequest::Write(bytes) => io::stdout().write_all(&bytes)?,
                TerminalRequest::Repaint => painter = Painter::default(),
                TerminalRequest::Edit(text) => {
                    let Some(outcome) = super::editor::edit(&text, &terminal) else { return Ok(Departure::Quit) };
                    shell.refresh();
                    shell.finish_edit(outcome);
                    painter = Painter::default();
                }
                TerminalRequest::Suspend => {
                    terminal.suspend()?;
                    painter = Painter::default();
                }
            }
        }
    }
}
