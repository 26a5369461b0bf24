//! Takes the terminal, gives it back on every way out, and turns keys, signals and hang-ups into one stream.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::terminal::{self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;

/// How long the terminal gets to take the last of the output, once the process has been told to end.
const STALLED_AFTER: Duration = Duration::from_millis(700);

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Everything that wakes the dashboard, apart from the passing of time.
#[derive(Debug)]
pub enum Input {
    Event(Event),
    Suspend,
    Continued,
    /// crossterm can lose a resize that comes together with a key.
    Resized,
    /// The process was told to end, or its terminal is gone.
    End,
}

/// The terminal in raw mode, until this is dropped or any thread panics.
pub struct Terminal {
    pub inputs: Receiver<Input>,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            // With a worker dead, the numbers on screen would go stale while looking live.
            std::process::exit(101);
        }));
        let (sender, inputs) = crossbeam_channel::bounded(1024);
        let signals = Signals::new([SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGTSTP, SIGCONT, SIGWINCH])?;
        let terminal = Self { inputs };
        terminal.enter()?;
        spawn("signals", &sender, move |sender| forward_signals(signals, sender))?;
        spawn("keys", &sender, forward_keys)?;
        spawn("hang-up", &sender, await_hang_up)?;
        Ok(terminal)
    }

    /// Sets the terminal's modes, which a shell resets while the process is stopped.
    pub fn enter(&self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        // crossterm skips the call if it believes that raw mode is still on.
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, DisableLineWrap, cursor::Hide)
    }

    /// crossterm forgets that keys are waiting if it sees a resize first, and they would act with the next key.
    /// Setting the modes to what they are wakes its reader again.
    pub fn recover_keys(&self) {
        // SAFETY: `modes` is written before it is read.
        unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            if libc::tcgetattr(libc::STDIN_FILENO, &mut modes) == 0 {
                libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &modes);
            }
        }
    }

    /// Stops the job as Ctrl-Z would, and returns once it continues.
    pub fn suspend(&self) -> io::Result<()> {
        leave();
        // SAFETY: the action that is put back is the one that was read. The default action of SIGTSTP, unlike
        // SIGSTOP, does nothing where no shell could continue the job, as under `ssh -t host parkwatch`.
        unsafe {
            let mut ours: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGTSTP, std::ptr::null(), &mut ours);
            libc::signal(SIGTSTP, libc::SIG_DFL);
            libc::kill(0, SIGTSTP);
            libc::sigaction(SIGTSTP, &ours, std::ptr::null_mut());
        }
        self.enter()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

fn leave() {
    if TAKEN.load(Ordering::SeqCst) {
        // These fail only once the terminal is gone, and then there is nothing to restore.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), DisableBracketedPaste, EnableLineWrap, LeaveAlternateScreen, cursor::Show);
        TAKEN.store(false, Ordering::SeqCst);
    }
}

/// Runs `listen` on a thread of its own. When it returns there is no input left to wait for.
fn spawn(name: &str, sender: &Sender<Input>, listen: impl FnOnce(&Sender<Input>) + Send + 'static) -> io::Result<()> {
    let sender = sender.clone();
    let work = move || {
        listen(&sender);
        let _ = sender.send(Input::End);
    };
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

fn forward_signals(mut signals: Signals, sender: &Sender<Input>) {
    for signal in signals.forever() {
        match signal {
            SIGTSTP => drop(sender.try_send(Input::Suspend)),
            SIGWINCH => drop(sender.try_send(Input::Resized)),
            SIGCONT => drop(sender.try_send(Input::Continued)),
            _ => {
                let is_sent = sender.try_send(Input::End).is_ok();
                thread::sleep(STALLED_AFTER);
                abandon_output();
                if !is_sent {
                    return;
                }
            }
        }
    }
}

/// Frees a dashboard that is stuck writing to a terminal that takes no more, as when an SSH link stalls.
fn abandon_output() {
    let Ok(null) = File::options().write(true).open("/dev/null") else { return };
    if TAKEN.load(Ordering::SeqCst) {
        // SAFETY: the descriptors are open. The signal makes the blocked write start again, on the new one.
        unsafe {
            libc::dup2(null.as_raw_fd(), libc::STDOUT_FILENO);
            libc::dup2(null.as_raw_fd(), libc::STDERR_FILENO);
            libc::kill(libc::getpid(), SIGWINCH);
        }
    }
}

fn forward_keys(sender: &Sender<Input>) {
    while crossterm::event::read().is_ok_and(|event| sender.send(Input::Event(event)).is_ok()) {}
}

/// Waits for the terminal to go away. SIGHUP alone would not do: `sudo` and `setsid` can keep it from us.
fn await_hang_up(_: &Sender<Input>) {
    let mut stdin = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLHUP, revents: 0 };
    // SAFETY: the pointer is to one live `pollfd`.
    while unsafe { libc::poll(&mut stdin, 1, -1) } < 1 {}
    // crossterm retries a dead terminal's read without end. A pipe that stays silent puts that thread to sleep.
    if let Ok((silent, writer)) = io::pipe() {
        // SAFETY: both descriptors are open, and nothing owns standard input.
        unsafe { libc::dup2(silent.as_raw_fd(), libc::STDIN_FILENO) };
        std::mem::forget(writer);
    }
}
