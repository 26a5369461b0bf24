//! Runs a command that prints a secret: without a shell, without the terminal, and with a time limit.

use std::ffi::OsStr;
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::Secret;
use super::hook::ProcessGroup;
use super::prelude::*;

const MOST_PRINTED: u64 = 256 * 1024;
/// A daemon that the command started may hold the pipe open, so its end is not waited for any longer than this.
const LAST_OUTPUT_WITHIN: Duration = Duration::from_millis(200);

/// Gives its stdout. The error continues a sentence that starts with the command, and has nothing that it printed.
///
/// It takes no `Permit`, since watching needs a login too.
pub async fn run(program: &str, arguments: &[impl AsRef<OsStr>], timeout: Duration) -> Result<Secret, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: between fork and exec, `detach` only makes system calls.
    unsafe { command.pre_exec(detach) };
    let mut child = command.spawn().map_err(|error| format!("cannot be started: {error}"))?;
    let mut group = ProcessGroup(child.id());
    let (stdout, mut printed) = (child.stdout.take(), Vec::new());
    let reading = async {
        if let Some(mut stdout) = stdout.map(|stdout| stdout.take(MOST_PRINTED)) {
            while stdout.read_buf(&mut printed).await.is_ok_and(|read| read > 0) {}
        }
    };
    let running = async {
        tokio::pin!(reading);
        tokio::select! {
            () = &mut reading => child.wait().await,
            status = child.wait() => {
                tokio::time::timeout(LAST_OUTPUT_WITHIN, reading).await.unwrap_or_default();
                status
            }
        }
    };
    let too_slow = |_| format!("was killed after {}, and cannot ask for input", humantime::format_duration(timeout));
    let status = tokio::time::timeout(timeout, running).await.map_err(too_slow)?;
    group.release();
    match status.map_err(|error| format!("was lost: {error}"))? {
        _ if printed.len() as u64 == MOST_PRINTED => Err("printed too much to be a token".into()),
        status if status.success() => Ok(Secret::new(String::from_utf8_lossy(&printed))),
        status => Err(format!("failed ({status})")),
    }
}

/// In a session of its own it cannot open the terminal. On Linux it also dies with the thread that started it.
fn detach() -> std::io::Result<()> {
    // SAFETY: a plain system call.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong)
    };
    // SAFETY: a plain system call.
    if unsafe { libc::setsid() } < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(script: &str, seconds: u64) -> Result<String, String> {
        run("sh", &["-c", script], Duration::from_secs(seconds)).await.map(|printed| printed.expose().to_owned())
    }

    #[tokio::test]
    async fn a_daemon_that_keeps_the_pipe_is_not_waited_for() {
        assert_eq!(shell("sleep 12 & echo abc; echo noise >&2", 10).await.unwrap(), "abc\n");
    }

    #[tokio::test]
    async fn a_command_that_fails_hangs_or_floods_is_named_without_its_output() {
        assert_eq!(shell("echo abc; echo abc >&2; exit 4", 30).await.unwrap_err(), "failed (exit status: 4)");
        assert!(shell("echo abc; sleep 60", 1).await.unwrap_err().starts_with("was killed after 1s"));
        assert_eq!(shell("yes abc", 30).await.unwrap_err(), "printed too much to be a token");
    }
}
