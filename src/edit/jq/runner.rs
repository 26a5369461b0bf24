//! Hands bodies to the child process, starts another when one ends, and says what its ending means.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use super::child::{CHILD_VARIABLE, PANICKED, PROGRAM_STACK};
use super::language::{OUT_OF_STEPS, compile};
use super::messages::{BATCH, JSON, PROGRAM, READY, WITH_HISTORY, receive_message, send_message};
use crate::edit::failure::{EditFailure, EditFailureCause};
use crate::record::json_tree::ValueHistory;
use crate::runtime::prelude::*;

/// A program is given up once it has spent this long on records for which it had to be stopped. Each record for which it
/// ended by itself earns it a little more, so that a rare runaway does not cost a large plan the rest.
const RUNAWAY_ALLOWANCE: Duration = Duration::from_secs(5);
const EARNED_BY_A_RECORD: Duration = Duration::from_millis(1);
/// No record counts for more, so it takes two to give a program up, however slow the host.
const MOST_CHARGE: Duration = Duration::from_secs(3);
/// How long the child may be silent before it counts as stuck. A program's own limits end it long before.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
const MOST_BATCH_BYTES: usize = 1 << 20;

const NEVER_ENDED: &str = "the program never ended";

pub struct ProgramRunner {
    program: String,
    child: Option<ProgramProcess>,
    allowance: Duration,
    /// The bodies that are about to be asked for, in order, and the answers to the first of them.
    expected: VecDeque<ChildMessage>,
    expected_bytes: usize,
    answers: VecDeque<ChildMessage>,
    /// A child that ends in a batch does not say on which body, so from then on each goes alone.
    has_lost_a_batch: bool,
}

/// Its kind, and its bytes.
type ChildMessage = (u8, Vec<u8>);

impl ProgramRunner {
    /// Checks the program, and starts nothing yet.
    pub fn new(program: &str) -> Result<Self> {
        ensure!(!program.trim().is_empty(), "the program is empty; `.` is the one that changes nothing");
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(PROGRAM_STACK);
            let compiling = thread.spawn_scoped(scope, || compile(program).map(drop))?;
            compiling.join().unwrap_or_else(|_| bail!("the program does not compile"))
        })?;
        let (child, expected, expected_bytes, answers, has_lost_a_batch) = Default::default();
        let (program, allowance) = (program.to_owned(), RUNAWAY_ALLOWANCE);
        Ok(Self { program, child, allowance, expected, expected_bytes, answers, has_lost_a_batch })
    }

    /// Says that this body will be asked for after those that are expected already, so that all can go to the child in
    /// one message. It changes no answer. False if no more are taken.
    pub fn announce(&mut self, json: &[u8], with_history: bool) -> bool {
        self.expected_bytes = json.len() + if self.expected.is_empty() { 0 } else { self.expected_bytes };
        let has_room = self.expected_bytes <= MOST_BATCH_BYTES && !self.has_lost_a_batch;
        self.expected.extend(has_room.then(|| (if with_history { WITH_HISTORY } else { JSON }, json.to_vec())));
        has_room
    }

    /// The answer to a body that was expected, from a batch of it and those after it.
    fn answer_in_batch(&mut self, kind: u8, json: &[u8]) -> Option<ChildMessage> {
        let is_next = self.expected.front().is_some_and(|next| (next.0, &*next.1) == (kind, json));
        if is_next && self.answers.is_empty() && self.expected.len() > 1 {
            self.has_lost_a_batch |= self.run_expected().is_err();
        }
        let answer = self.expected.pop_front().and(self.answers.pop_front()).filter(|_| is_next);
        if answer.is_none() {
            (self.expected, self.answers) = Default::default();
        }
        answer
    }

    fn run_expected(&mut self) -> io::Result<()> {
        let (mut child, mut bodies) = (self.take_child()?, Vec::new());
        self.expected.iter().try_for_each(|(kind, json)| send_message(&mut bodies, *kind, json))?;
        let mut answers = &child.ask(BATCH, &bodies)?.1[..];
        while !answers.is_empty() {
            self.answers.push_back(receive_message(&mut answers)?);
        }
        self.child = Some(child);
        Ok(())
    }

    fn take_child(&mut self) -> io::Result<ProgramProcess> {
        self.child.take().map_or_else(|| ProgramProcess::start(&self.program), Ok)
    }

    /// The edited JSON, in which all that is unchanged has the bytes that it had.
    pub fn run(&mut self, json: &[u8]) -> Result<Vec<u8>, EditFailure> {
        self.answer(JSON, json)
    }

    /// As `run`, with what an encoder must know of the values.
    pub fn run_with_history(&mut self, json: &[u8]) -> Result<(Vec<u8>, ValueHistory), EditFailure> {
        let answer = self.answer(WITH_HISTORY, json)?;
        let (history, edited) = answer.splitn(2, |byte| *byte == b'\n').collect_tuple().unwrap_or_default();
        let history = serde_json::from_slice(history).map_err(|why| passing("was not understood", &why))?;
        Ok((edited.to_vec(), history))
    }

    fn answer(&mut self, kind: u8, json: &[u8]) -> Result<Vec<u8>, EditFailure> {
        if self.allowance.is_zero() {
            let reason = "the program was not tried, since it never ended or ran out of memory for too many others";
            return Err(EditFailure::new(EditFailureCause::Setup, reason));
        }
        let (kind, answer) = match self.answer_in_batch(kind, json) {
            Some(answer) => answer,
            None => self.answer_alone(kind, json)?,
        };
        self.allowance += EARNED_BY_A_RECORD;
        match kind {
            JSON => Ok(answer),
            _ => Err(serde_json::from_slice(&answer).unwrap_or_else(|why| passing("was not understood", &why))),
        }
    }

    fn answer_alone(&mut self, kind: u8, json: &[u8]) -> Result<ChildMessage, EditFailure> {
        let began = Instant::now();
        let mut child = self.take_child().map_err(|why| passing("could not be started", &why))?;
        match child.ask(kind, json) {
            Ok(answer) => {
                self.child = Some(child);
                Ok(answer)
            }
            Err(error) => {
                let failure = child.why_it_ended(&error);
                if !failure.is_passing() {
                    self.allowance = self.allowance.saturating_sub(began.elapsed().min(MOST_CHARGE));
                }
                Err(failure)
            }
        }
    }
}

struct ProgramProcess {
    process: Child,
    socket: BufReader<UnixStream>,
    has_all_memory: bool,
}

impl ProgramProcess {
    fn start(program: &str) -> io::Result<Self> {
        // This is the binary that is running, also after the file has been replaced or removed.
        let running = std::path::Path::new("/proc/self/exe");
        let binary = if running.exists() { running.to_owned() } else { std::env::current_exe()? };
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(LONGEST_SILENCE))?;
        ours.set_write_timeout(Some(LONGEST_SILENCE))?;
        // In a group of its own, it does not hear the Ctrl-C that asks a run to pause.
        let process = Command::new(binary)
            .arg0("parkwatch-jq")
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
            .envs([CHILD_VARIABLE])
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut child = Self { process, socket: BufReader::new(ours), has_all_memory: false };
        child.has_all_memory = child.ask(PROGRAM, program.as_bytes())? == (READY, vec![1]);
        Ok(child)
    }

    fn ask(&mut self, kind: u8, bytes: &[u8]) -> io::Result<ChildMessage> {
        send_message(self.socket.get_mut(), kind, bytes)?;
        receive_message(&mut self.socket)
    }

    /// Killing a process that is ending already does not change its status.
    fn end(&mut self) -> io::Result<ExitStatus> {
        drop(self.process.kill());
        self.process.wait()
    }

    fn why_it_ended(mut self, error: &io::Error) -> EditFailure {
        let Ok(status) = self.end() else { return passing("was lost", error) };
        match (status.code(), status.signal()) {
            (Some(OUT_OF_STEPS), _) | (_, Some(libc::SIGXCPU)) => EditFailure::of_record(NEVER_ENDED),
            (Some(PANICKED), _) => EditFailure::of_record("the program failed"),
            (_, Some(libc::SIGSEGV | libc::SIGBUS)) => {
                EditFailure::of_record(format_args!("{NEVER_ENDED}: it recursed too deeply"))
            }
            (_, Some(libc::SIGABRT)) if self.has_all_memory => EditFailure::of_record("the program ran out of memory"),
            (_, Some(libc::SIGABRT)) => {
                EditFailure::new(EditFailureCause::Setup, "the program ran out of memory; raise `ulimit -v`")
            }
            _ => passing("was stopped", &status),
        }
    }
}

impl Drop for ProgramProcess {
    fn drop(&mut self) {
        drop(self.end());
    }
}

fn passing(what: &str, why: &dyn std::fmt::Display) -> EditFailure {
    EditFailure::new(EditFailureCause::Passing, format_args!("the process that runs the program {what}: {why}"))
}
