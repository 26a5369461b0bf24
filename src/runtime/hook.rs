//! Runs a profile's hook: an argument list, with a time limit, and no shell.

use std::ffi::OsString;
use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::prelude::*;
use super::{Permit, Secret};

/// How much of the end of each stream is kept.
const KEPT: usize = 2000;

static WITHHELD: Mutex<Vec<Secret>> = Mutex::new(Vec::new());

/// From here on, no hook inherits a variable that holds this secret.
pub fn withhold(secret: &Secret) {
    let mut withheld = WITHHELD.lock();
    if !withheld.contains(secret) {
        withheld.push(secret.clone());
    }
}

fn inherited_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(_, value)| WITHHELD.lock().iter().all(|secret| value != secret.expose()))
}

/// The process groups of the hooks that are running.
static RUNNING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// A program to run. It is an argument list, so no shell reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub command: Vec<String>,
    #[serde(with = "humantime_serde", default = "Hook::default_timeout")]
    pub timeout: Duration,
}

impl Hook {
    fn default_timeout() -> Duration {
        Duration::from_secs(60)
    }

    /// The command as a person would type it.
    pub fn describe(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_else(|_| format!("{:?}", self.command))
    }
}

#[derive(Clone, Debug)]
pub struct HookResult {
    pub ok: bool,
    /// Such as `exit status: 1`, or `killed after 1m`.
    pub status: String,
    /// The end of what it printed, safe for a terminal.
    pub output: String,
}

/// Takes a `Permit` as proof that this process may act. What varies reaches the hook only through `env`.
pub async fn run(_: &Permit, hook: &Hook, env: &[(&str, String)]) -> HookResult {
    let mut printed = [Vec::new(), Vec::new()];
    let status = execute(hook, env, &mut printed).await;
    let output = text::clean_lines(String::from_utf8_lossy(&printed.concat()).trim());
    match status {
        Ok(status) => HookResult { ok: status.success(), status: status.to_string(), output },
        Err(error) => HookResult { ok: false, status: error.to_string(), output },
    }
}

async fn execute(hook: &Hook, env: &[(&str, String)], [stdout, stderr]: &mut [Vec<u8>; 2]) -> Result<ExitStatus> {
    let (program, arguments) = hook.command.split_first().ok_or_else(|| anyhow!("the command is empty"))?;
    let mut child = Command::new(program)
        .args(arguments)
        .env_clear()
        .envs(inherited_variables())
        .envs(env.iter().map(|(name, value)| (name, value.replace('\0', ""))))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(|error| anyhow!("cannot start {program}: {error}"))?;
    let mut group = ProcessGroup::led_by(child.id());
    let (out, err) = (child.stdout.take(), child.stderr.take());
    let reading = async {
        tokio::join!(keep_end(out, stdout), keep_end(err, stderr));
        std::future::pending().await
    };
    let waiting = async {
        let status = tokio::time::timeout(hook.timeout, child.wait()).await;
        // A daemon that the hook started may hold the pipes open, so their end is not waited for.
        tokio::time::sleep(Duration::from_millis(50)).await;
        status
    };
    let status = tokio::select! { status = waiting => status, never = reading => never };
    let status = status.map_err(|_| anyhow!("killed after {}", humantime::format_duration(hook.timeout)))?;
    group.release();
    Ok(status?)
}

async fn keep_end(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut stream) = stream else { return };
    while stream.read_buf(kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
}

/// Gives the hooks that are running some time to end, and then kills them.
pub fn end_running(grace: Duration) {
    let wait = || {
        let deadline = Instant::now() + grace;
        while !RUNNING.lock().is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    wait();
    RUNNING.lock().iter().copied().for_each(kill_group);
    // Whoever started a hook reaps it.
    wait();
}

/// Kills a command that has not ended by itself, and all that it started.
pub(super) struct ProcessGroup(pub Option<u32>);

impl ProcessGroup {
    fn led_by(leader: Option<u32>) -> Self {
        RUNNING.lock().extend(leader);
        Self(leader)
    }

    pub fn release(&mut self) -> Option<u32> {
        self.0.take().inspect(|leader| _ = RUNNING.lock().remove(leader))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.release().into_iter().for_each(kill_group);
    }
}

fn kill_group(leader: u32) {
    if let Ok(leader) = i32::try_from(leader) {
        // SAFETY: a plain system call, on the group of a child of this process.
        unsafe { libc::killpg(leader, libc::SIGKILL) };
    }
}
