//! Takes the terminal, gives it back on every way out, and turns keys, signals and hang-ups into one stream.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::terminal::{self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;

/// How long the terminal gets to take the last of the output, once the process has been told to end.
const STALLED_AFTER: Duration = Duration::from_millis(700);

/// How often a program that has borrowed the terminal is looked at.
const BORROWER_TICK: Duration = Duration::from_millis(25);
/// How long that program gets to end by itself, once this process must.
const BORROWER_GRACE: Duration = Duration::from_millis(400);
/// How long the thread that reads keys gets to stop. Only half of an escape sequence can hold it up.
const KEYS_STOP_WITHIN: Duration = Duration::from_secs(2);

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
    key_pauses: Sender<KeyPause>,
}

/// Asks the thread that reads keys to say that it has stopped, and to wait until the other end of `until` is dropped.
struct KeyPause {
    stopped: Sender<()>,
    until: Receiver<()>,
}

/// How the loan of the terminal to another program ended.
pub enum Loan {
    /// With the program's status, or why it could not be run.
    Returned(io::Result<ExitStatus>),
    /// This process was told to end, or its terminal is gone. The program has been ended.
    MustEnd,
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
        let (key_pauses, pauses) = crossbeam_channel::unbounded();
        let terminal = Self { inputs, key_pauses };
        terminal.enter()?;
        spawn("signals", &sender, move |sender| forward_signals(signals, sender))?;
        spawn("keys", &sender, move |sender| forward_keys(sender, &pauses))?;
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
        modes().iter().for_each(set_modes);
    }

    /// Runs a program as a shell would, with the terminal to itself, while this process's other threads go on.
    ///
    /// It gets a process group of its own, so neither Ctrl-C nor Ctrl-Z reaches a run that this process holds. Keys that
    /// were typed before it started, or that it did not read, are dropped: they must not answer a question.
    pub fn lend(&self, mut command: Command) -> Loan {
        let ((stopped, has_stopped), (_resume, until)) = (crossbeam_channel::bounded(1), crossbeam_channel::bounded(0));
        self.key_pauses.send(KeyPause { stopped, until }).ok();
        // SAFETY: it takes no pointer. A resize is what wakes crossterm's reader without a key.
        unsafe { libc::kill(libc::getpid(), SIGWINCH) };
        if has_stopped.recv_timeout(KEYS_STOP_WITHIN).is_err() {
            return Loan::Returned(Err(io::Error::other("the terminal is in the middle of a key; try again")));
        }
        leave();
        let found = modes();
        // SAFETY: between fork and exec it makes only calls that are safe in a signal handler.
        unsafe {
            command.process_group(0).pre_exec(|| {
                take_foreground();
                Ok(())
            })
        };
        let loan = command.spawn().map_or_else(|error| Loan::Returned(Err(error)), |child| self.await_borrower(child));
        take_foreground();
        // A program that was killed leaves its own modes behind.
        found.iter().for_each(set_modes);
        let entered = self.enter();
        // SAFETY: it takes no pointer.
        unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
        if entered.is_ok() { loan } else { Loan::MustEnd }
    }

    fn await_borrower(&self, mut child: Child) -> Loan {
        let group = child.id() as libc::pid_t;
        // SAFETY: it takes no pointer, and is called only until the group's leader has been waited for.
        let signal = |signal| unsafe { libc::killpg(group, signal) };
        let mut ending_since = None::<Instant>;
        loop {
            if let Some(status) = child.try_wait().transpose() {
                return if ending_since.is_some() { Loan::MustEnd } else { Loan::Returned(status) };
            }
            // There is no shell to suspend it to.
            if has_stopped(&child) {
                signal(SIGCONT);
            }
            if ending_since.is_some_and(|since| since.elapsed() > BORROWER_GRACE) {
                signal(libc::SIGKILL);
                return Loan::MustEnd;
            }
            if matches!(self.inputs.recv_timeout(BORROWER_TICK), Ok(Input::End)) && ending_since.is_none() {
                signal(SIGHUP);
                ending_since = Some(Instant::now());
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

fn modes() -> Option<libc::termios> {
    // SAFETY: all zeros are valid modes, and the pointer is to them.
    unsafe {
        let mut modes = std::mem::zeroed();
        (libc::tcgetattr(libc::STDIN_FILENO, &mut modes) == 0).then_some(modes)
    }
}

fn set_modes(modes: &libc::termios) {
    // SAFETY: the pointer is to live modes.
    unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, modes) };
}

/// Makes the caller's process group the one that reads the terminal and gets its signals. Without a controlling
/// terminal it does nothing, and need not.
fn take_foreground() {
    // SAFETY: the sets are written before they are read. Unless it is blocked, SIGTTOU would stop the caller.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigemptyset(&mut blocked);
        libc::sigaddset(&mut blocked, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        libc::tcsetpgrp(libc::STDIN_FILENO, libc::getpgrp());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

fn has_stopped(child: &Child) -> bool {
    // SAFETY: all zeros are a valid `siginfo_t`, which stays so if there is nothing to report.
    unsafe {
        let mut report: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, child.id(), &mut report, libc::WSTOPPED | libc::WNOHANG) == 0 && report.si_signo != 0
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

fn forward_keys(sender: &Sender<Input>, pauses: &Receiver<KeyPause>) {
    while let Ok(event) = crossterm::event::read() {
        if let Some(KeyPause { stopped, until }) = pauses.try_iter().last() {
            while crossterm::event::poll(Duration::ZERO).is_ok_and(|is_waiting| is_waiting) {
                crossterm::event::read().ok();
            }
            stopped.send(()).ok();
            until.recv().ok();
        } else if sender.send(Input::Event(event)).is_err() {
            return;
        }
    }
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
