//! A deadline that the kernel enforces by killing this process, even while it is stopped or starved.
//!
//! A process that wakes after its lease has ended would send what its producer still holds, before any of its threads
//! could look at a clock.

use std::io;
use std::time::Duration;

/// A clock that, unlike `Instant`, goes on while a laptop sleeps.
#[cfg(target_os = "linux")]
const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;

/// The time on the clock that a `KillTimer` keeps to.
pub fn since_boot() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(CLOCK, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Disarmed when new, and when dropped. Arming or disarming it is one system call.
///
/// It cannot act while the kernel itself stands still, as in a paused virtual machine.
pub struct KillTimer {
    /// The kernel's name for it, which is never dereferenced.
    #[cfg(target_os = "linux")]
    id: usize,
}

impl KillTimer {
    /// Sets the time, as `since_boot` counts it, at which this process gets SIGKILL. One that has passed kills at once,
    /// so a freeze between reading the clock and arming the timer is covered too.
    pub fn arm(&self, deadline: Duration) -> io::Result<()> {
        self.set(deadline.max(Duration::from_nanos(1)))
    }

    pub fn disarm(&self) -> io::Result<()> {
        self.set(Duration::ZERO)
    }
}

#[cfg(target_os = "linux")]
impl KillTimer {
    pub fn new() -> io::Result<Self> {
        let mut id: libc::timer_t = std::ptr::null_mut();
        // SAFETY: all zeroes is a valid `sigevent`, and both pointers are valid during the call.
        let code = unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
            libc::timer_create(CLOCK, &raw mut event, &raw mut id)
        };
        if code == 0 { Ok(Self { id: id.expose_provenance() }) } else { Err(io::Error::last_os_error()) }
    }

    fn set(&self, at: Duration) -> io::Result<()> {
        let timer = libc::itimerspec {
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: libc::timespec {
                tv_sec: at.as_secs().try_into().map_err(|_| io::ErrorKind::InvalidInput)?,
                tv_nsec: at.subsec_nanos() as _,
            },
        };
        let id = self.id as libc::timer_t;
        // SAFETY: the timer exists until `self` is dropped, and `timer` is valid during the call.
        let code = unsafe { libc::timer_settime(id, libc::TIMER_ABSTIME, &raw const timer, std::ptr::null_mut()) };
        if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(target_os = "linux")]
impl Drop for KillTimer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is deleted once.
        unsafe { libc::timer_delete(self.id as libc::timer_t) };
    }
}

#[cfg(not(target_os = "linux"))]
impl KillTimer {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn set(&self, _: Duration) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitStatus};

    use super::*;

    /// Runs `work` in a child process, which then exits 0.
    fn in_a_child(work: fn(KillTimer) -> io::Result<()>) -> ExitStatus {
        let mut command = Command::new("true");
        // SAFETY: between fork and exec the child only makes system calls.
        unsafe { command.pre_exec(move || work(KillTimer::new()?)) };
        command.status().unwrap()
    }

    #[test]
    fn a_stopped_process_is_killed_at_its_deadline() {
        let started = since_boot();
        let status = in_a_child(|timer| {
            timer.arm(since_boot() + Duration::from_millis(300))?;
            // SAFETY: `raise` takes no pointer.
            unsafe { libc::raise(libc::SIGSTOP) };
            Ok(())
        });
        assert_eq!(status.signal(), Some(libc::SIGKILL));
        assert!(since_boot() - started >= Duration::from_millis(300));
    }

    #[test]
    fn a_deadline_that_has_passed_kills_at_once() {
        let status = in_a_child(|timer| {
            timer.arm(Duration::ZERO)?;
            std::thread::sleep(Duration::from_secs(1));
            Ok(())
        });
        assert_eq!(status.signal(), Some(libc::SIGKILL));
    }

    #[test]
    fn a_timer_that_is_moved_disarmed_or_dropped_kills_nothing() {
        let status = in_a_child(|moved| {
            let (disarmed, dropped) = (KillTimer::new()?, KillTimer::new()?);
            let soon = since_boot() + Duration::from_secs(1);
            [&moved, &disarmed, &dropped].into_iter().try_for_each(|timer| timer.arm(soon))?;
            moved.arm(soon + Duration::from_secs(60))?;
            disarmed.disarm()?;
            drop(dropped);
            std::thread::sleep(Duration::from_millis(1200));
            Ok(())
        });
        assert!(status.success(), "{status}");
    }
}
