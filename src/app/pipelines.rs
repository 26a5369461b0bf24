//! One row for each dead-letter topic, under their total: for the Pipelines view, `pipelines` and `status`.

use std::cmp::Reverse;

use serde::Serializer;
use serde_json::{Value, json};

use super::{Config, Snapshot};
use crate::parks::{ParkFigures, PipelineParks};
use crate::pipeline::{DiscoveryReport, Pipeline};
use crate::record::text::{UNKNOWN, clean};
use crate::replay::Readiness;
use crate::runtime::prelude::*;
use crate::runtime::{Report, millis};

/// Follows the name of a pipeline about which discovery guessed something.
pub const GUESS_MARK: &str = "?";
const WIDEST_CAUSE: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum PipelineSort {
    /// Unreadable topics, then those that are parking now, then those whose parks expire soon, then by waiting parks
    #[default]
    Attention,
    Waiting,
    Rate,
    Expires,
    Name,
}

pub struct PipelineRow<'a> {
    pub pipeline: &'a Pipeline,
    /// `None` for the first moment after the pipeline was added.
    pub parks: Option<&'a PipelineParks>,
    pub figures: ParkFigures,
    readiness: Option<&'a Readiness>,
}

impl PipelineRow<'_> {
    /// Why its dead-letter topic cannot be read.
    pub fn error(&self) -> Option<&str> {
        self.parks?.error.as_deref()
    }

    /// Whether a replay could start. `None` until that has been checked.
    pub fn is_ready(&self) -> Option<bool> {
        if self.error().is_some() { Some(false) } else { self.readiness.map(|readiness| readiness.ready) }
    }

    /// Why it is not ready.
    pub fn problems(&self) -> Vec<&str> {
        let found = self.readiness.iter().flat_map(|readiness| &readiness.problems).map(String::as_str);
        self.error().into_iter().chain(found).collect()
    }

    pub fn ready_text(&self) -> &'static str {
        self.is_ready().map_or(UNKNOWN, |is_ready| if is_ready { "yes" } else { "no" })
    }

    pub fn guess_mark(&self) -> &'static str {
        if self.pipeline.guesses().is_empty() { "" } else { GUESS_MARK }
    }

    /// What keeps its figures from being whole and up to date.
    pub fn caveat(&self, now: Millis) -> Option<String> {
        let Some(parks) = self.parks else { return Some("connecting".into()) };
        match (&parks.error, parks.summary.progress, parks.read_at) {
            (Some(error), Some(_), Some(at)) if parks.loaded => {
                Some(format!("as of {} ago: {error}", text::age(now - at)))
            }
            (Some(error), ..) => Some(error.clone()),
            (None, None, _) => Some("connecting".into()),
            (None, Some(_), _) if parks.is_current() => None,
            (None, Some((read, all)), _) => Some(format!("{} read", text::share(read as f64 / all.max(1) as f64))),
        }
    }

    fn json(&self) -> Value {
        let Self { pipeline, parks, figures, .. } = self;
        let mut fields = figures_json(figures);
        let own = json!({
            "name": pipeline.name,
            "preset": pipeline.preset,
            "dlq_topic": pipeline.dlq_topic,
            "cluster": pipeline.dlq_cluster,
            "origins": pipeline.origins(),
            "groups": pipeline.groups(),
            "discovered": pipeline.discovered.is_some(),
            "guesses": pipeline.guesses(),
            "unlisted": parks.filter(|parks| parks.is_current()).map(|parks| parks.summary.unlisted),
            "ready": self.is_ready(),
            "problems": self.problems(),
            "error": self.error(),
        });
        own.as_object().into_iter().flatten().for_each(|(name, value)| fields[name] = value.clone());
        fields
    }
}

fn figures_json(figures: &ParkFigures) -> Value {
    let (unsettled, is_whole) = (figures.unsettled(), figures.is_whole());
    let top_cause = figures.top_cause.as_ref().filter(|_| is_whole);
    json!({
        "parks": figures.parks(),
        "waiting": unsettled.map(|parks| parks.waiting),
        "held": unsettled.map(|parks| parks.held),
        "unknown": unsettled.map(|parks| parks.unknown),
        "per_minute": figures.per_minute(),
        "trend": is_whole.then_some(&figures.minutes[..]),
        "top_cause": top_cause.map(|(reason, parks)| json!({"reason": reason, "count": parks})),
        "expires": figures.expires.filter(|_| is_whole).map(text::time),
    })
}

pub struct PipelinesReport<'a> {
    pub rows: Vec<PipelineRow<'a>>,
    pub total: ParkFigures,
    pub discovery: Option<&'a DiscoveryReport>,
    read_only: bool,
    now: Millis,
}

impl<'a> PipelinesReport<'a> {
    pub fn new(
        pipelines: impl IntoIterator<Item = &'a Arc<Pipeline>>,
        snapshot: &'a Snapshot,
        config: &Config,
        sort: PipelineSort,
    ) -> Self {
        let row = |pipeline: &'a Arc<Pipeline>| {
            let (parks, readiness) = (snapshot.parks.get(pipeline.id.0), snapshot.replays.readiness.get(pipeline.id.0));
            PipelineRow { pipeline, parks, figures: ParkFigures::of([parks]), readiness }
        };
        let mut rows = Vec::from_iter(pipelines.into_iter().map(row));
        sort_rows(&mut rows, sort, snapshot.now + millis(config.alerts.expiring_within));
        let undiscovered = snapshot.is_discovering().then_some(None);
        let total = ParkFigures::of(rows.iter().map(|row| row.parks).chain(undiscovered));
        let discovery = snapshot.discovery.as_deref();
        Self { rows, total, discovery, read_only: config.read_only, now: snapshot.now }
    }

    /// Such as "16 dead-letter topics, 2 unreadable". Pipelines that share a topic each have a row.
    pub fn extent(&self) -> String {
        let topics = |wanted: fn(&PipelineRow) -> bool| {
            self.rows.iter().filter(|row| wanted(row)).map(|row| row.pipeline.dlq()).collect::<BTreeSet<_>>().len()
        };
        let others = [
            (topics(|row| row.error().is_some()), "unreadable"),
            (topics(|row| row.error().is_none() && !row.figures.is_whole()), "being read"),
        ];
        let others = others.into_iter().filter(|(topics, _)| *topics > 0);
        let others = others.map(|(topics, state)| format!(", {} {state}", count(topics as u64)));
        plural(topics(|_| true) as u64, "dead-letter topic") + &String::from_iter(others)
    }

    pub fn headline(&self) -> String {
        if self.rows.is_empty() { self.extent() } else { format!("{}: {}", self.extent(), self.total.headline()) }
    }

    /// Such as "14/16".
    pub fn ready_text(&self) -> String {
        match self.rows.iter().filter_map(PipelineRow::is_ready).collect_vec() {
            known if known.is_empty() => UNKNOWN.into(),
            known => format!("{}/{}", known.iter().filter(|is_ready| **is_ready).count(), self.rows.len()),
        }
    }

    /// The first `most` rows.
    pub fn table(&self, most: usize) -> String {
        let has_held = self.total.has_held();
        let cells = |row: &PipelineRow| {
            let figures = &row.figures;
            let cause = figures.top_cause.as_ref().map(|(reason, _)| text::shorten(reason, WIDEST_CAUSE).into_owned());
            let mut cells = vec![format!("{}{}", row.pipeline.name, row.guess_mark()), row.pipeline.preset.clone()];
            cells.extend([figures.parks_text(), figures.waiting_text()]);
            cells.extend(has_held.then(|| figures.held_text()));
            cells.extend([figures.rate_text(), figures.expiry_text(self.now), row.ready_text().into()]);
            cells.extend(row.caveat(self.now).or(cause));
            cells
        };
        let headings =
            ["PIPELINE", "PRESET", ">PARKS", ">WAITING", ">HELD", ">LAST MINUTE", "EXPIRES", "READY", "TOP CAUSE"];
        let headings = Vec::from_iter(headings.into_iter().filter(|heading| has_held || *heading != ">HELD"));
        text::table(&headings, self.rows.iter().take(most).map(cells))
    }

    /// Each problem once, with the pipelines that have it.
    pub fn problems(&self) -> Vec<String> {
        let found = self.rows.iter().flat_map(|row| row.problems().into_iter().map(|it| (it, &*row.pipeline.name)));
        let by_problem = found.into_group_map().into_iter().sorted_by_key(|(why, names)| (Reverse(names.len()), *why));
        let sentence = |(why, names): (&str, Vec<&str>)| {
            let which = if names.len() > 3 { plural(names.len() as u64, "pipeline") } else { names.join(", ") };
            format!("{}: not ready: {}", clean(&which), clean(why))
        };
        by_problem.map(sentence).collect()
    }
}

/// `soon` is the time before which an expiry needs attention.
fn sort_rows(rows: &mut [PipelineRow], sort: PipelineSort, soon: Millis) {
    rows.sort_by_cached_key(|row| {
        let (figures, pipeline) = (&row.figures, row.pipeline);
        let (rate, expires) = (figures.minutes[59].unwrap_or(0), figures.expires.unwrap_or(Millis::MAX));
        let first = match sort {
            // Rows do not go by the rate itself, which would shuffle them at every refresh.
            PipelineSort::Attention => [row.error().is_some(), rate > 0, expires <= soon].map(|is| -i64::from(is)),
            PipelineSort::Rate => [-rate.cast_signed(), 0, 0],
            PipelineSort::Expires => [expires, 0, 0],
            PipelineSort::Waiting | PipelineSort::Name => [0; 3],
        };
        let open_parks = if sort == PipelineSort::Name { 0 } else { figures.open_parks() };
        (first, Reverse(open_parks), &pipeline.name, pipeline.id)
    });
}

impl Serialize for PipelinesReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "total": figures_json(&self.total),
            "pipelines": self.rows.iter().map(PipelineRow::json).collect_vec(),
            "read_only": self.read_only,
            "discovery": self.discovery,
        })
        .serialize(serializer)
    }
}

impl Report for PipelinesReport<'_> {
    fn text(&self) -> String {
        let table = (!self.rows.is_empty()).then(|| self.table(usize::MAX));
        let has_guesses = self.rows.iter().any(|row| !row.guess_mark().is_empty());
        let legend = has_guesses.then(|| format!("{GUESS_MARK} marks a pipeline with guesses, which --json lists."));
        let discovery = self.discovery.iter().flat_map(|it| [vec![it.headline()], it.caveats(), it.remarks()].concat());
        let notes = legend.into_iter().chain(discovery).map(|note| clean(&note).into_owned()).join("\n");
        let parts = [self.headline(), table.unwrap_or_default(), self.problems().join("\n"), notes];
        parts.into_iter().filter(|part| !part.is_empty()).join("\n\n")
    }
}
