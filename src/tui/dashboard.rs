//! The dashboard's main loop: take a snapshot, draw, paint what changed, and wait for a key.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use crossterm::event::Event;
use ratatui::layout::Size;

use super::keys::Keymap;
use super::logs;
use super::paint::Painter;
use super::shell::{self, Shell, TerminalRequest};
use super::terminal::{self, Input, Terminal};
use super::theme::Appearance;
use crate::app::{App, Config};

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
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let screen = &config.screen;
        logs::install(screen.log_file.as_deref())?;
        let folder = crate::app::user_folder().ok().map(|folder| folder.join("themes"));
        let appearance = Appearance::load(config.theme.as_deref(), folder.as_deref(), screen.colors(), screen.ascii)?;
        let keys = Keymap::new(&config.keys)?;
        shell::profile_color(config)?;
        anyhow::ensure!(
            terminal::is_available(),
            "the dashboard needs a terminal; over SSH add -t, and in a script use `parkwatch status`"
        );
        Ok(Self { appearance, keys })
    }

    /// Runs until the operator quits, the process is told to end or the terminal is gone. The terminal is then
    /// as it was found, and stopping the app is left to the caller.
    pub fn run(self, app: &App) -> io::Result<()> {
        let terminal = Terminal::take()?;
        let shell = Shell::new(app.clone(), self.appearance, self.keys);
        match (Session { terminal, shell, painter: Painter::default() }).run() {
            // A hang-up can show as a failed write before it shows as input.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(()),
            result => result,
        }
    }
}

struct Session {
    terminal: Terminal,
    shell: Shell,
    painter: Painter,
}

impl Session {
    fn run(mut self) -> io::Result<()> {
        let (mut refresh, mut unpainted, mut was_idle) = (Instant::now(), 0, false);
        loop {
            if Instant::now() >= refresh {
                self.shell.refresh();
                refresh = Instant::now() + SLOW_TICK;
            }
            let is_busy = self.shell.tick();
            let window = crossterm::terminal::window_size().map_or((0, 0), |size| (size.columns, size.rows));
            // A serial console or a bare pseudo-terminal reports no size at all.
            let frame = self.shell.draw(if window == (0, 0) { Size::new(80, 24) } else { window.into() });
            unpainted += 1;
            if self.terminal.inputs.is_empty() || unpainted >= KEYS_PER_FRAME {
                self.painter.paint(frame, &mut io::stdout().lock())?;
                unpainted = 0;
            }
            // A cursor moves when its table is drawn, so a view learns where it went on the tick after that.
            let wake = if is_busy || !was_idle { refresh.min(Instant::now() + FAST_TICK) } else { refresh };
            let input = self.terminal.inputs.recv_deadline(wake);
            was_idle = input.is_err();
            match input {
                Ok(Input::Event(Event::Resize(..))) => self.terminal.recover_keys(),
                Ok(Input::Event(event)) => self.shell.handle(&event),
                Ok(Input::Suspend) => self.shell.suspend(),
                Ok(Input::Resized) => self.painter = Painter::default(),
                Ok(Input::Continued) => {
                    // A hang-up also sends SIGCONT, which can come first, when there is no terminal left to set.
                    let Ok(()) = self.terminal.enter() else { return Ok(()) };
                    self.painter = Painter::default();
                }
                Ok(Input::End) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            for request in self.shell.take_requests() {
                match request {
                    TerminalRequest::Quit => return Ok(()),
                    TerminalRequest::Write(bytes) => io::stdout().write_all(&bytes)?,
                    TerminalRequest::Repaint => self.painter = Painter::default(),
                    TerminalRequest::Suspend => {
                        self.terminal.suspend()?;
                        self.painter = Painter::default();
                    }
                }
            }
        }
    }
}
