//! A program in a pseudo-terminal, and the screen that a user would see.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize};
use tempfile::TempDir;

use super::panics::assert_no_panic;
use super::poll;

pub mod keys {
    pub const ENTER: &str = "\r";
    /// Wait for its effect before the next key, or the two read as Alt and that key.
    pub const ESC: &str = "\x1b";
    pub const DOWN: &str = "\x1b[B";
}

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

/// The program is killed when this is dropped, which fails the test if it had panicked.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    line: Option<Line>,
    output: Arc<Mutex<Output>>,
    may_panic: bool,
    _home: Arc<TempDir>,
}

/// Our end of the terminal. The program gets its hang-up once this is dropped.
struct Line {
    master: Box<dyn MasterPty + Send>,
    keyboard: File,
    closing: Arc<AtomicBool>,
    reader: Option<JoinHandle<()>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Terminal {
    pub fn start(command: &Command, columns: u16, rows: u16, home: Arc<TempDir>) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size(columns, rows)).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(home.path());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        let child = pair.slave.spawn_command(builder).unwrap();
        let parser = vt100::Parser::new(cells(rows), cells(columns), 0);
        let output = Arc::new(Mutex::new(Output { parser, bytes: Vec::new() }));
        Self { child, line: Some(Line::open(pair.master, output.clone())), output, may_panic: false, _home: home }
    }

    /// For a program that panics on purpose.
    pub fn allow_panic(&mut self) {
        self.may_panic = true;
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.line.as_mut().unwrap().keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.output.lock().parser.set_size(cells(rows), cells(columns));
        self.line.as_ref().unwrap().master.resize(size(columns, rows)).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.output.lock().parser.screen().clone()
    }

    pub fn text(&self) -> String {
        self.output.lock().parser.screen().contents()
    }

    /// Everything that the program has written.
    pub fn bytes(&self) -> Vec<u8> {
        self.output.lock().bytes.clone()
    }

    /// The same as text, with its escape sequences.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().bytes).into_owned()
    }

    /// Whether the terminal is in line mode with echo, as a shell leaves it.
    pub fn is_cooked(&self) -> bool {
        let flags = self.line.as_ref().unwrap().master.get_termios().unwrap().local_flags.bits();
        flags & (libc::ICANON | libc::ECHO) == libc::ICANON | libc::ECHO
    }

    /// Waits until `words` are on the screen.
    #[track_caller]
    pub fn sees(&mut self, words: &str) -> &mut Self {
        self.until(words, |screen| screen.contains(words))
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        self.read(what, |screen| holds(screen).then_some(()));
        self
    }

    /// The first value that `find` gives for the screen.
    #[track_caller]
    pub fn read<T>(&mut self, what: &str, find: impl Fn(&str) -> Option<T>) -> T {
        let Some(found) = poll(|| find(&self.text())) else {
            panic!("gave up waiting for {what:?} on this screen:\n{}", self.text());
        };
        found
    }

    /// Waits until the dashboard says that it has been frozen for at least this many seconds, and gives its count.
    #[track_caller]
    pub fn frozen_for(&mut self, seconds: usize) -> usize {
        let count = |screen: &str| screen.split_once("FROZEN ")?.1.split_once('s')?.0.parse().ok();
        self.read("the freeze to last", |screen| count(screen).filter(|&count| count >= seconds))
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Sends a signal such as `libc::SIGTERM`, unless the program has ended.
    pub fn signal(&mut self, signal: i32) {
        if self.child.try_wait().unwrap().is_none() {
            super::signal(self.pid(), signal);
        }
    }

    /// Closes the terminal, as a dropped SSH connection does.
    pub fn hang_up(&mut self) {
        self.line = None;
    }

    /// Waits for the program's end, and for the last of its output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else { panic!("still running:\n{}", self.text()) };
        self.line.iter_mut().for_each(Line::drain);
        status
    }

    /// Waits for the program's end. `None` if a signal ended it, for which `ExitStatus` gives the code 1.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = self.wait();
        status.signal().is_none().then_some(status.exit_code() as i32)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let code = self.child.wait().unwrap().exit_code() as i32;
        self.line.iter_mut().for_each(Line::drain);
        if !self.may_panic {
            assert_no_panic(Some(code), &self.output());
        }
    }
}

impl Line {
    fn open(master: Box<dyn MasterPty + Send>, output: Arc<Mutex<Output>>) -> Self {
        // SAFETY: `master` keeps the descriptor open while it is duplicated.
        let keyboard =
            File::from(unsafe { BorrowedFd::borrow_raw(master.as_raw_fd().unwrap()) }.try_clone_to_owned().unwrap());
        let closing = Arc::new(AtomicBool::new(false));
        let (file, closed) = (keyboard.try_clone().unwrap(), closing.clone());
        let reader = Some(std::thread::spawn(move || copy(file, &output, &closed)));
        Self { master, keyboard, closing, reader }
    }

    fn drain(&mut self) {
        self.closing.store(true, Ordering::Relaxed);
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.drain();
    }
}

/// Never blocks in `read`, which would hold the terminal open through a hang-up.
fn copy(mut file: File, output: &Mutex<Output>, closing: &AtomicBool) {
    let mut buffer = [0; 65536];
    loop {
        let mut ready = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `ready` is one valid entry.
        if unsafe { libc::poll(&mut ready, 1, 10) } <= 0 {
            if closing.load(Ordering::Relaxed) {
                return;
            }
            continue;
        }
        match file.read(&mut buffer) {
            Ok(count @ 1..) => {
                let mut output = output.lock();
                output.parser.process(&buffer[..count]);
                output.bytes.extend(&buffer[..count]);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}
