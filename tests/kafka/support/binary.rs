//! Runs the real binary, in a home of its own and with none of the caller's environment.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempDir};

use super::panics::assert_no_panic;
use super::{Countdown, Terminal, poll};

/// The options and environment that every run of a test starts with.
#[derive(Clone)]
pub struct Parkwatch {
    home: Arc<TempDir>,
    args: Vec<String>,
    env: Vec<(String, String)>,
}

impl Parkwatch {
    pub fn new() -> Self {
        let home = Arc::new(tempfile::tempdir().unwrap());
        let path = home.path().display().to_string();
        // Without this, a search for AWS credentials would end at the cloud's metadata address.
        let bare = Self { home, args: Vec::new(), env: Vec::new() }.env("AWS_EC2_METADATA_DISABLED", "true");
        bare.env("HOME", &path).env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8").env("TERM", "xterm-256color")
    }

    /// Writes `profile.toml` in the home, and passes it with `-c`.
    pub fn with_profile(toml: &str) -> Self {
        let parkwatch = Self::new();
        let path = parkwatch.write("profile.toml", toml);
        parkwatch.args(&["-c", &path])
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.into()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The home, which is also the working folder.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file under the home, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path: PathBuf = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_parkwatch"));
        command.env_clear().envs(self.env.clone()).current_dir(self.home()).args(&self.args).args(args);
        command.stdin(Stdio::null());
        command
    }

    /// Starts it without a terminal.
    pub fn spawn(&self, args: &[&str]) -> Running {
        self.spawn_command(self.command(args))
    }

    /// As `spawn`, for a `command` that the test has changed.
    pub fn spawn_command(&self, mut command: Command) -> Running {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let file = |output: &NamedTempFile| File::create(output.path()).unwrap();
        let child = command.stdout(file(&stdout)).stderr(file(&stderr)).spawn().unwrap();
        Running { child, stdout, stderr, _home: self.home.clone() }
    }

    /// Runs it to its end without a terminal.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).wait()
    }

    /// Runs it with `--json`, expects exit code 0, and parses what it printed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        self.run(&[args, &["--json"]].concat()).exits(0).json()
    }

    /// Starts it in a pseudo-terminal.
    pub fn terminal(&self, args: &[&str], columns: u16, rows: u16) -> Terminal {
        Terminal::start(&self.command(args), columns, rows, self.home.clone())
    }

    /// Starts a `check`, and waits until its window has begun.
    #[track_caller]
    pub fn countdown(&self, args: &[&str]) -> Countdown {
        Countdown::start(&self.command(args), self.home.clone())
    }
}

/// Killed when dropped, which fails the test if it had panicked.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    _home: Arc<TempDir>,
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends a signal such as `libc::SIGKILL`, unless it has ended.
    pub fn signal(&mut self, signal: i32) {
        if self.is_running() {
            super::signal(self.pid(), signal);
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("parkwatch did not end\n{}\n{}", self.stdout(), self.stderr());
        };
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        assert_no_panic(self.child.wait().unwrap().code(), &self.stderr());
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit code\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Expects `words` on stdout.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "no {words:?} on stdout\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Expects `words` on stderr.
    #[track_caller]
    pub fn warns(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} on stderr\n{}\nstdout:\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }
}
