//! `tail`: the records of any topic, as text or as JSON lines that keep every byte.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;

use super::output::{self, Meter};
use super::{Failure, Outcome};
use crate::app::{App, Options, Watch};
use crate::kafka::Topic;
use crate::parks::export::{self, About};
use crate::record::Record;
use crate::record::text::{self, clean, clean_bytes, count, plural};
use crate::tail::{RunningTail, TailPace, TailRequest, TailStart};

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
    /// Read the last N offsets of each partition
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
    let config = super::load(options, None)?;
    config.require_cluster().map_err(Failure::usage)?;
    let topic = match (args.name.as_ref().or(args.topic.as_ref()), config.pipelines.first()) {
        (Some(name), _) => Topic::named(name, &config).map_err(Failure::usage)?,
        (None, Some(_)) => Topic::known(&config).swap_remove(0),
        (None, None) => return Err(Failure::usage("name a topic, as in `parkwatch tail TOPIC`, or give --preset")),
    };
    filter.iter().try_for_each(|filter| topic.check(filter, &config)).map_err(Failure::usage)?;
    let start = args.from.or(args.offset).or(args.last.map(|count| TailStart::Last(count.into())));
    let window = args.window.or((start.is_none() && !args.follow).then_some(Duration::from_secs(10)));
    let pace = if window.is_some() || args.follow { TailPace::Follow } else { TailPace::ToTheEnd };
    let watch = Watch { ledger: topic.pipeline(&config).is_some(), ..Watch::default() };
    let app = App::start(config, &watch)?;
    let (name, json) = (topic.name.clone(), args.json);
    let tail = TailRequest { topic, start: start.unwrap_or(TailStart::Last(0)), pace, filter };
    let feed = app.tail(tail.clone(), 32, move |record, about| match json {
        true => export::line(&name, record, about),
        false => text_line(record, about),
    });
    let is_cut_short = print(&feed, &tail, window, args.limit.unwrap_or(u64::MAX))?;
    if is_cut_short { Ok(()) } else { sum_up(&feed, &tail) }
}

/// Prints the feed until it or the window ends, and says whether the limit came first.
fn print(feed: &RunningTail<String>, tail: &TailRequest, window: Option<Duration>, limit: u64) -> Outcome<bool> {
    let (mut out, mut meter) = (BufWriter::new(std::io::stdout().lock()), None);
    let (mut printed, mut since, mut error) = (0, None::<Instant>, None);
    while printed < limit && since.zip(window).is_none_or(|(since, window)| since.elapsed() < window) {
        let item = feed.items.recv_timeout(Duration::from_millis(50));
        let stats = feed.stats();
        if since.is_none() && stats.started && tail.pace == TailPace::Follow {
            let until = window
                .map_or("until interrupted".into(), |window| format!("for {}", humantime::format_duration(window)));
            output::note(format!("Following {} {until}.", tail.topic.name));
            since = Some(Instant::now());
        }
        if stats.error != error {
            error = stats.error;
            output::note(error.as_ref().map_or("Reading again.", |error| &error.message));
        }
        match item {
            Ok(line) => {
                meter = None;
                writeln!(out, "{line}")?;
                printed += 1;
            }
            Err(RecvTimeoutError::Timeout) => {
                out.flush()?;
                if tail.pace == TailPace::ToTheEnd {
                    meter.get_or_insert_with(Meter::default).show(&feed.task.progress());
                }
            }
            Err(RecvTimeoutError::Disconnected) => {
                out.flush()?;
                return Ok(output::finish(&feed.task).map(|()| false)?);
            }
        }
    }
    for line in feed.items.try_iter().take(feed.items.len().min((limit - printed) as usize)) {
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    Ok(printed == limit)
}

fn sum_up(feed: &RunningTail<String>, tail: &TailRequest) -> Outcome {
    let stats = feed.stats();
    if tail.filter.is_some() || stats.read == 0 {
        output::note(format!("{} read, {} shown.", plural(stats.read, "record"), count(stats.matched)));
    }
    stats.warnings.iter().for_each(output::note);
    for (offsets, why) in [(stats.skipped, "retention deleted them first"), (stats.behind, "the time ran out")] {
        if offsets > 0 {
            output::note(format!("{} not read: {why}.", plural(offsets, "offset")));
        }
    }
    stats.error.map_or(Ok(()), |error| Err(Failure::source(error)))
}

fn text_line(record: &Record, about: Option<About>) -> String {
    let shown = |bytes: Option<&[u8]>| bytes.map_or_else(|| "(null)".to_owned(), clean_bytes);
    let mut parts = vec![text::time(record.timestamp), record.position().to_string(), shown(record.key.as_deref())];
    parts.extend(about.map(|about| format!("[{}]", clean(&about.decoded.cause))));
    parts.push(shown(record.value.as_deref()));
    parts.join("  ")
}
