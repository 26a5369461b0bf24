//! `tail`: the records of any topic, as text or as JSON lines that keep every byte.

use std::io::Write;

use crossbeam_channel::RecvTimeoutError;

use super::discover::discover_topics;
use crate::app::Launch;
use crate::cli::prelude::*;
use crate::parks::export::WRITE_SIZE;
use crate::schema::SchemaWait;
use crate::tail::{RunningTail, TailPace, TailRecord, TailRequest, TailStart};

#[derive(Debug, clap::Args)]
pub struct TailArgs {
    /// A topic, or CLUSTER/TOPIC [default: the first pipeline's input]
    #[arg(value_name = "TOPIC")]
    name: Option<String>,
    #[arg(long, hide = true, conflicts_with = "name")]
    topic: Option<String>,
    /// Only the records that match, such as 'header.team_id = 42'
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Read from there to the end
    #[arg(long, value_name = "start|2h|TIMESTAMP", group = "place", value_parser = time)]
    from: Option<TailStart>,
    /// Read from this offset to the end, in one partition or in all
    #[arg(long, value_name = "[PARTITION:]OFFSET", group = "place", value_parser = offset)]
    offset: Option<TailStart>,
    /// Read the last N records of each partition
    #[arg(long, value_name = "N", group = "place")]
    last: Option<u32>,
    /// Follow new records for this long [default: 10s, unless a place to read from is given]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    window: Option<Duration>,
    /// Follow new records until interrupted
    #[arg(short, long, conflicts_with = "window")]
    follow: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print a line of JSON for each record
    #[arg(long)]
    json: bool,
}

fn time(text: &str) -> Result<TailStart, String> {
    super::period::parse_start(text).map(|start| start.0.map_or(TailStart::Beginning, TailStart::Time))
}

fn offset(text: &str) -> Result<TailStart, &'static str> {
    TailStart::offset(text).ok_or("write an offset such as 1200, or a partition and an offset such as 3:1200")
}

pub fn run(options: &Options, args: &TailArgs) -> Outcome {
    let filter = super::parks::parse_filter(args.filter.as_deref())?;
    let config = load(options, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    let topic = match (args.name.as_ref().or(args.topic.as_ref()), config.pipelines.first()) {
        (Some(name), _) => config.topic_named(name, &config.pipelines).map_err(Failure::usage)?,
        (None, Some(_)) => config.known_topics(&config.pipelines).swap_remove(0),
        (None, None) => return Err(Failure::usage("name a topic, as in `parkwatch tail TOPIC`, or give --preset")),
    };
    let launch = Launch::new(config)?;
    discover_topics(launch.discovery.as_ref(), vec![topic.name.clone()])?;
    let holds_parks = !launch.context.pipelines.parking_on(&topic).is_empty();
    if let Some(filter) = filter.as_ref().filter(|_| !holds_parks) {
        filter.check_for_plain_records(&topic.name).map_err(Failure::usage)?;
    }
    let start = args.from.or(args.offset).or(args.last.map(TailStart::Last));
    let window = args.window.or((start.is_none() && !args.follow).then_some(Duration::from_secs(10)));
    let pace = if window.is_some() || args.follow { TailPace::Follow } else { TailPace::ToTheEnd };
    let app = App::launch(launch, &Watch { ledger: holds_parks, ..Watch::default() })?;
    let tail = TailRequest {
        topic,
        start: start.unwrap_or(TailStart::Back(0)),
        pace,
        filter,
        schema_wait: SchemaWait::Patiently,
    };
    let left = args.limit.unwrap_or(u64::MAX);
    let printer =
        Arc::new(Mutex::new(TailPrinter { as_json: args.json, left, lines: Vec::new(), meter: None, is_idle: true }));
    let shared = printer.clone();
    let feed = RunningTail::until_item(&app.context, &app.parks, tail.clone(), move |record| shared.lock().add(record));
    let ended = follow(&feed, &tail, window, &printer);
    let has_reached_limit = printer.lock().close()?;
    ended?;
    if has_reached_limit {
        feed.stats().undecoded_notes().for_each(output::note);
        return Ok(());
    }
    let stats = feed.stats();
    stats.closing_notes(tail.filter.is_some()).iter().for_each(output::note);
    stats.error.map_or(Ok(()), |error| Err(Failure::source(error)))
}

/// Prints records on the thread that reads them. Handing each to another thread would cost more than reading it.
struct TailPrinter {
    as_json: bool,
    /// How many more records may be printed.
    left: u64,
    lines: Vec<u8>,
    meter: Option<Meter>,
    /// Whether no record has come since the last tick.
    is_idle: bool,
}

impl TailPrinter {
    /// Says how the printing ended, if this record ends it.
    fn add(&mut self, record: &TailRecord) -> Option<std::io::Result<()>> {
        (self.left, self.meter, self.is_idle) = (self.left.checked_sub(1)?, None, false);
        match self.as_json {
            true => record.0.push_json(&mut self.lines),
            false => self.lines.extend_from_slice(record.text().as_bytes()),
        }
        self.lines.push(b'\n');
        if self.lines.len() >= WRITE_SIZE
            && let Err(error) = self.flush()
        {
            self.left = 0;
            return Some(Err(error));
        }
        (self.left == 0).then_some(Ok(()))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().lock().write_all(self.lines.drain(..).as_slice())
    }

    /// Prints what is waiting, or else shows any progress.
    fn tick(&mut self, progress: Option<Progress>) -> std::io::Result<()> {
        let was_idle = std::mem::replace(&mut self.is_idle, true);
        if let Some(progress) = progress.filter(|_| was_idle) {
            self.meter.get_or_insert_with(Meter::new).show(&progress);
        }
        self.flush()
    }

    /// Prints the last of the records, and says whether the limit had been reached.
    fn close(&mut self) -> std::io::Result<bool> {
        self.meter = None;
        let left = std::mem::take(&mut self.left);
        self.flush().map(|()| left == 0)
    }
}

/// Waits until the tail, the window or the printing ends, with a remark on whatever goes wrong meanwhile.
fn follow(
    feed: &RunningTail<std::io::Result<()>>,
    tail: &TailRequest,
    window: Option<Duration>,
    printer: &Mutex<TailPrinter>,
) -> Outcome {
    let (mut since, mut error) = (None::<Instant>, None);
    // A tail that is interrupted has no closing notes.
    let (mut unjudged, mut next_note) = (0, Instant::now());
    while since.zip(window).is_none_or(|(since, window)| since.elapsed() < window) {
        let item = feed.items.recv_timeout(Duration::from_millis(50));
        let stats = feed.stats();
        if since.is_none() && stats.started && tail.pace == TailPace::Follow {
            let until = window
                .map_or("until interrupted".into(), |window| format!("for {}", humantime::format_duration(window)));
            output::note(format!("Following {} {until}.", tail.topic.name));
            since = Some(Instant::now());
        }
        if tail.pace == TailPace::Follow && stats.unjudged.count > unjudged && Instant::now() >= next_note {
            (unjudged, next_note) = (stats.unjudged.count, Instant::now() + Duration::from_secs(10));
            stats.unjudged.sentence("record", " so far").into_iter().for_each(output::note);
        }
        if stats.error != error {
            error = stats.error;
            output::note(error.as_ref().map_or("Reading again.", |error| &error.message));
        }
        match item {
            Ok(printed) => return Ok(printed?),
            Err(RecvTimeoutError::Timeout) => {
                printer.lock().tick((tail.pace == TailPace::ToTheEnd).then(|| feed.task.progress()))?;
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(output::wait_for(&feed.task)?),
        }
    }
    Ok(())
}
