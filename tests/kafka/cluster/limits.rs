//! A process that is short of descriptors, threads or memory.

use std::os::unix::process::CommandExt;

use super::{Site, parks};
use crate::support::{Outcome, kafka};

/// Runs `parks --json` with a soft and a hard limit on a resource.
fn run_with_limit(site: &Site, resource: i32, soft: u64, hard: u64) -> Outcome {
    let mut command = site.parkwatch.command(&["parks", "--json"]);
    let limit = libc::rlimit { rlim_cur: soft, rlim_max: hard };
    // SAFETY: between fork and exec the child makes only system calls, with a valid pointer.
    unsafe {
        command.pre_exec(move || {
            // What the tests' own Kafka clients leave open would use up a low limit before the program has started.
            (3..64).for_each(|descriptor| _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC));
            if libc::setrlimit(resource as _, &limit) == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        })
    };
    site.parkwatch.spawn_command(command).wait()
}

/// Under each limit it must work or name the cause, and under some it must fail.
fn assert_names_the_cause(resource: i32, limits: impl Iterator<Item = u64>, remedy: &str) {
    let site = &Site::new(kafka(), &[]);
    kafka().produce(&site.dlq, parks(0..3));
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let runs = limits.map(|limit| scope.spawn(move || (limit, run_with_limit(site, resource, limit, limit))));
        Vec::from_iter(runs).into_iter().map(|run| run.join().unwrap()).collect()
    });
    for (limit, outcome) in &outcomes {
        match outcome.code {
            Some(0) => assert_eq!(outcome.json()["total"], 3, "under {limit}"),
            _ => assert!(outcome.stderr.contains(remedy), "under {limit}: {outcome:?}"),
        }
        assert!(!outcome.stderr.contains("check the"), "under {limit}: {outcome:?}");
    }
    assert!(outcomes.iter().any(|(_, outcome)| outcome.code != Some(0)));
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let site = Site::new(kafka(), &[]);
    kafka().produce(&site.dlq, parks(0..3));
    assert_eq!(run_with_limit(&site, libc::RLIMIT_NOFILE as i32, 12, 1024).exits(0).json()["waiting"], 3);
}

#[test]
fn a_lack_of_descriptors_is_named() {
    assert_names_the_cause(libc::RLIMIT_NOFILE as i32, (6..30).step_by(3), "ulimit -n");
}

#[test]
fn a_lack_of_memory_is_named() {
    assert_names_the_cause(libc::RLIMIT_AS as i32, (100..400).step_by(40).map(|mb| mb << 20), "ulimit -v");
}

/// Root ignores `ulimit -u`, so the threads are refused for the size of their stacks, with the same error.
#[test]
fn a_thread_that_cannot_start_is_named() {
    let parkwatch = Site::new(kafka(), &[]).parkwatch.env("RUST_MIN_STACK", &(1u64 << 60).to_string());
    parkwatch.run(&["parks"]).exits(1).warns("cannot start a thread; raise `ulimit -u`");
}
