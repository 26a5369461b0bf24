//! Fails the test whose process panicked, whatever else that test looks at.

/// Rust's exit code after a panic on the main thread. A panic on another thread shows only in the output.
const PANIC_CODE: i32 = 101;

/// For `Drop`, once the process has ended and all of its output has been read.
pub fn assert_no_panic(code: Option<i32>, output: &str) {
    let report = output.find("panicked at").map(|at| &output[at..]);
    if code != Some(PANIC_CODE) && report.is_none() {
        return;
    }
    let message = format!("parkwatch panicked (exit code {code:?}): {}", report.unwrap_or(output));
    // A second panic would abort every test.
    assert!(std::thread::panicking(), "{message}");
    eprintln!("{message}");
}

mod tests {
    use std::process::Command;

    use crate::support::{Parkwatch, Terminal, wait_until};

    const WORKER_PANICS: &str = "echo \"thread 'worker' panicked at src/worker.rs\" >&2; exec sleep 600";

    fn shell(script: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).env("PATH", "/usr/bin:/bin");
        shell
    }

    fn in_terminal(script: &str) -> Terminal {
        Terminal::start(&shell(script), 80, 24, tempfile::tempdir().unwrap().into())
    }

    #[test]
    #[should_panic(expected = "parkwatch panicked")]
    fn the_exit_code_of_a_panic_fails_a_test_that_ignores_it() {
        Parkwatch::new().spawn_command(shell("exit 101")).wait();
    }

    #[test]
    #[should_panic(expected = "parkwatch panicked")]
    fn a_workers_panic_fails_a_test_that_never_waits_for_the_process() {
        let running = Parkwatch::new().spawn_command(shell(WORKER_PANICS));
        wait_until("the panic", || running.stderr().contains("worker.rs"));
    }

    #[test]
    #[should_panic(expected = "parkwatch panicked")]
    fn the_exit_code_of_a_panic_in_a_terminal_fails_a_test_that_ignores_it() {
        in_terminal("exit 101").wait();
    }

    #[test]
    #[should_panic(expected = "parkwatch panicked")]
    fn a_workers_panic_in_a_terminal_fails_a_test_that_never_waits_for_the_process() {
        in_terminal(WORKER_PANICS).sees("worker.rs");
    }
}
