//! Stand-ins for the consumer's pods, whose pages are spelt as prom-client 14 spells them.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::support::now_ms;

#[derive(Clone, Default)]
pub enum Fault {
    #[default]
    None,
    /// Answers 200 with this instead.
    Page(String),
    /// Promises the whole page and sends half.
    CutOff,
    Slow,
    HangsUp,
}

#[derive(Default)]
pub struct Process {
    pub started_ms: i64,
    pub old_code: bool,
    pub header: u64,
    pub body: u64,
    pub mismatch: u64,
    /// Further lines of the page.
    pub more: Arc<str>,
    /// The `Authorization` that it demands.
    pub login: Option<String>,
    pub fault: Fault,
    pub scrapes: u64,
}

impl Process {
    pub fn restart(&mut self) {
        *self = Self { started_ms: now_ms(), scrapes: self.scrapes, ..Self::default() };
    }

    fn page(&self) -> String {
        let mut page = format!("{}process_start_time_seconds {}\n", self.more, self.started_ms / 1000);
        if !self.old_code {
            for (source, count) in [("header", self.header), ("body", self.body)].iter().filter(|(_, n)| *n > 0) {
                writeln!(page, "cdp_events_team_id_source{{source=\"{source}\"}} {count}").unwrap();
            }
            writeln!(page, "cdp_events_team_id_header_mismatch {}", self.mismatch).unwrap();
        }
        page + "consumer_batch_utilization{groupId=\"cdp-processed-events-consumer\"} Nan\n"
    }
}

pub struct Pod {
    pub address: SocketAddr,
    process: Arc<Mutex<Process>>,
    closed: Arc<AtomicBool>,
}

impl Pod {
    /// A pod on the new code that has been running for a day.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let process = Process { started_ms: now_ms() - 86_400_000, header: 1_000_000, ..Process::default() };
        let (process, closed) = (Arc::new(Mutex::new(process)), Arc::new(AtomicBool::new(false)));
        let pod = Self { address: listener.local_addr().unwrap(), process: process.clone(), closed: closed.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !closed.load(Ordering::Relaxed)) {
                let process = process.clone();
                std::thread::spawn(move || answer(stream, &process));
            }
        });
        pod
    }

    pub fn with(change: impl FnOnce(&mut Process)) -> Self {
        let pod = Self::start();
        change(&mut pod.process());
        pod
    }

    pub fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock()
    }

    pub fn url(&self) -> String {
        format!("http://{}/_metrics", self.address)
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        TcpStream::connect(self.address).ok();
    }
}

fn answer(mut stream: TcpStream, process: &Mutex<Process>) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut process = process.lock();
    process.scrapes += 1;
    let allowed = process.login.as_ref().is_none_or(|login| head.iter().any(|line| line.ends_with(login)));
    let (page, fault) = (process.page(), process.fault.clone());
    drop(process);
    let (status, length, body) = match &fault {
        _ if !allowed => ("401 Unauthorized", 0, ""),
        Fault::None => ("200 OK", page.len(), page.as_str()),
        Fault::Page(page) => ("200 OK", page.len(), page.as_str()),
        Fault::CutOff => ("200 OK", page.len(), &page[..page.len() / 2]),
        Fault::Slow => return std::io::copy(&mut stream, &mut std::io::sink()).map(drop),
        Fault::HangsUp => return Ok(()),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n")?;
    write!(stream, "Content-Length: {length}\r\n\r\n{body}")
}

/// The start of a `[metrics]` table that scrapes these pods often.
pub fn metrics_table<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> String {
    let urls: Vec<_> = pods.into_iter().map(Pod::url).collect();
    format!("[metrics]\nurls = {urls:?}\ninterval = '500ms'\n")
}

/// Does something ten times a second, until dropped.
pub struct Ticker(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Ticker {
    pub fn start(mut tick: impl FnMut() + Send + 'static) -> Self {
        let stopped = Arc::new(AtomicBool::new(false));
        let stop = stopped.clone();
        let thread = std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                tick();
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Self(stop, Some(thread))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
        self.1.take().map(JoinHandle::join);
    }
}

/// A process of the test's, killed when dropped.
pub struct Server(pub std::process::Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
