//! The child process, which runs one program on each body that it is sent, within limits that the kernel holds it to.
//!
//! It is this very binary, and takes over before `main`. So any binary that has this library in it can edit, tests too.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use super::language::{CompiledProgram, compile};
use super::messages::{BATCH, FAILURE, JSON, READY, WITH_HISTORY, receive_message, send_message};
use super::run::run_program;
use crate::runtime::prelude::*;

/// Makes a process the child, if it holds this version of parkwatch.
pub const CHILD_VARIABLE: (&str, &str) = ("PARKWATCH_JQ_CHILD", env!("CARGO_PKG_VERSION"));
/// The child's exit code when jaq has panicked.
pub const PANICKED: i32 = 87;
pub const PROGRAM_STACK: usize = 64 << 20;
const MOST_MEMORY: libc::rlim_t = 1 << 30;
/// For work that takes no steps, such as multiplying huge numbers: so many seconds, and as many again for each megabyte.
/// It is the processor's time, so it stands still while the host is frozen or busy with other work.
const CPU_SECONDS: usize = 10;
/// A batch ends early once its answers are this large.
const MOST_ANSWERS_BYTES: usize = 4 << 20;
/// A slow program answers a batch in parts, so that its holder can show that it is alive.
const LONGEST_BATCH: Duration = Duration::from_millis(200);

#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = take_over_if_child;

extern "C" fn take_over_if_child() {
    let Some(version) = std::env::var_os(CHILD_VARIABLE.0) else { return };
    let start = || std::thread::Builder::new().stack_size(PROGRAM_STACK).spawn(serve).ok();
    let ended = (version == CHILD_VARIABLE.1).then(start).flatten().map(|thread| thread.join());
    std::process::exit(if matches!(ended, Some(Err(_))) { PANICKED } else { 1 });
}

/// Ends when parkwatch closes the socket, or is gone.
fn serve() -> Result<()> {
    let has_all_memory = limit_process();
    let mut socket = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let program = compile(str::from_utf8(&receive_message(&mut socket)?.1)?)?;
    send_message(socket.get_mut(), READY, &[has_all_memory.into()])?;
    loop {
        let (kind, body) = receive_message(&mut socket)?;
        if kind != BATCH {
            end_after_cpu_seconds(CPU_SECONDS + CPU_SECONDS * body.len() / 1_000_000);
            answer(&program, (kind, body), socket.get_mut())?;
            continue;
        }
        // A batch gets no more time than one body would, so it lets nothing through that would fail alone.
        end_after_cpu_seconds(CPU_SECONDS);
        let (mut bodies, mut answers, began) = (&body[..], Vec::new(), Instant::now());
        let has_time = |answers: &[u8]| answers.is_empty() || began.elapsed() < LONGEST_BATCH;
        while !bodies.is_empty() && answers.len() < MOST_ANSWERS_BYTES && has_time(&answers) {
            answer(&program, receive_message(&mut bodies)?, &mut answers)?;
        }
        send_message(socket.get_mut(), BATCH, &answers)?;
    }
}

fn answer(program: &CompiledProgram, (kind, body): (u8, Vec<u8>), to: &mut impl io::Write) -> io::Result<()> {
    match run_program(program, &body, kind == WITH_HISTORY) {
        Ok((json, history)) if kind == WITH_HISTORY => {
            send_message(to, JSON, &[serde_json::to_vec(&history)?, json].join(&b'\n'))
        }
        Ok((json, _)) => send_message(to, JSON, &json),
        Err(failure) => send_message(to, FAILURE, &serde_json::to_vec(&failure)?),
    }
}

/// Says whether the host's own limit on memory is no lower. A crash leaves no core file, which would hold a body.
fn limit_process() -> bool {
    let mut memory = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is to a value that outlives its call.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        #[cfg(target_os = "linux")]
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(libc::SIGXCPU, libc::SIG_DFL);
        libc::getrlimit(libc::RLIMIT_AS, &raw mut memory);
        memory.rlim_cur = memory.rlim_cur.min(MOST_MEMORY);
        libc::setrlimit(libc::RLIMIT_AS, &raw const memory);
    }
    memory.rlim_cur == MOST_MEMORY
}

/// The kernel then sends SIGXCPU, which ends the process. Each call takes the place of the last.
fn end_after_cpu_seconds(seconds: usize) {
    let (mut used, mut limit) = (libc::timespec { tv_sec: 0, tv_nsec: 0 }, libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: each pointer is to a value that outlives its call.
    unsafe {
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut used);
        libc::getrlimit(libc::RLIMIT_CPU, &raw mut limit);
        limit.rlim_cur = limit.rlim_max.min(used.tv_sec as libc::rlim_t + 1 + seconds as libc::rlim_t);
        libc::setrlimit(libc::RLIMIT_CPU, &raw const limit);
    }
}
