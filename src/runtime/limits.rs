//! The process's limits on descriptors, threads and memory. Running short of one shows as a failure of something else,
//! such as a connection, so error messages ask here for the real cause.

use std::fs::File;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Far more than a large cluster needs. Hooks inherit the limit, and some programs close every descriptor up to it.
const ENOUGH_DESCRIPTORS: libc::rlim_t = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };
/// A new client takes several descriptors, and gives them back when it fails.
const SPARE_DESCRIPTORS: usize = 8;
/// Room for the stacks of a new client's threads.
const SPARE_MEMORY: usize = 24 << 20;
/// How long a shortage is taken for the cause of what fails afterwards.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

static LAST_SEEN: Mutex<Option<(Instant, Shortage)>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub enum Shortage {
    #[strum(to_string = "this process has run out of file descriptors; raise `ulimit -n`")]
    Descriptors,
    #[strum(to_string = "this process has run out of memory; raise `ulimit -v`")]
    Memory,
    /// Memory that was short a moment ago fails a thread in the same way.
    #[strum(
        to_string = "this process cannot start a thread; raise `ulimit -u`, `ulimit -v` or its container's limit on pids"
    )]
    Threads,
}

/// Makes a crash for lack of memory or threads say so. librdkafka and the C library abort with no useful word, and the
/// standard library panics with "Resource temporarily unavailable".
pub fn explain_crashes() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str().is_some_and(|why| why.contains("spawn") && why.contains("thread")) {
            note_thread_failure();
        }
        report(panic);
    }));
    let on_abort = || {
        let seen = LAST_SEEN.try_lock().and_then(|seen| recent(*seen));
        if let Some(shortage) = seen.or_else(|| lacks_memory().then_some(Shortage::Memory)) {
            for text in ["parkwatch: ", shortage.into(), "\n"] {
                // SAFETY: the text has the length that is given.
                unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
            }
        }
        drop(signal_hook::low_level::emulate_default_handler(libc::SIGABRT));
    };
    // SAFETY: the handler only makes system calls and tries a lock, and allocates nothing.
    drop(unsafe { signal_hook::low_level::register(libc::SIGABRT, on_abort) });
}

/// Raises the soft limit on descriptors towards the hard one. Each client takes a few for every broker.
pub fn raise_descriptor_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid during both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(ENOUGH_DESCRIPTORS));
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

/// What the process is short of, or lately was.
pub fn shortage() -> Option<Shortage> {
    note_failure();
    recent(*LAST_SEEN.lock())
}

fn recent(seen: Option<(Instant, Shortage)>) -> Option<Shortage> {
    seen.filter(|(at, _)| at.elapsed() < REMEMBERED_FOR).map(|(_, shortage)| shortage)
}

/// Looks for a shortage at the moment of a failure. By the time that it is reported, the shortage may be over.
pub fn note_failure() {
    if lacks_descriptors() {
        remember(Shortage::Descriptors);
    } else if lacks_memory() {
        remember(Shortage::Memory);
    }
}

/// Says why a thread could not be started. The system's own error is the same for both causes.
pub fn note_thread_failure() -> Shortage {
    remember(if lacks_memory() { Shortage::Memory } else { Shortage::Threads })
}

/// For the failure of something that opens descriptors and starts threads, such as a runtime.
pub fn note_start_failure(error: &std::io::Error) {
    if error.raw_os_error() == Some(libc::EAGAIN) {
        note_thread_failure();
    }
}

fn remember(shortage: Shortage) -> Shortage {
    *LAST_SEEN.lock() = Some((Instant::now(), shortage));
    shortage
}

fn lacks_descriptors() -> bool {
    let spare: std::io::Result<Vec<File>> = (0..SPARE_DESCRIPTORS).map(|_| File::open("/dev/null")).collect();
    spare.is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
}

fn lacks_memory() -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the mapping is new, is never touched, and is unmapped at once.
    unsafe {
        let spare = libc::mmap(std::ptr::null_mut(), SPARE_MEMORY, access, kind, -1, 0);
        spare == libc::MAP_FAILED || libc::munmap(spare, SPARE_MEMORY) != 0
    }
}
