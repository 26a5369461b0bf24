//! A skip as an operator reads it. The screen, text and JSON all take their sentences from here.

use crate::replay::ledger::{Skip, SkipIntent, SkipOutcome};
use crate::replay::report::TrailLine;
use crate::replay::{SendError, Who};
use crate::runtime::Report;
use crate::runtime::prelude::*;

#[derive(Clone, Debug, Serialize)]
pub struct SkipSummary {
    pub id: String,
    /// `unfinished`, or the outcome.
    pub state: &'static str,
    pub why: Option<String>,
    pub cluster: String,
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub to: String,
    /// `TOPIC:PARTITION:OFFSET`, once it is known.
    pub park: Option<String>,
    /// Whether the commit is known to have been moved.
    pub moved: bool,
    /// Whether a hook has stopped the consumer, and none has started it again.
    pub consumer_stopped: bool,
    pub at: Millis,
    pub by: Who,
    pub note: String,
    pub trail: Vec<TrailLine>,
    #[serde(skip)]
    skip: Skip,
}

fn command(words: &[&str]) -> String {
    format!("parkwatch {}", shlex::try_join(words.iter().copied()).unwrap_or_default())
}

impl SkipSummary {
    pub fn of(skip: Skip) -> Self {
        let SkipIntent { cluster, group, topic, record, dlq, dlq_partition, .. } = skip.intent.clone();
        Self {
            id: skip.id.clone(),
            state: skip.outcome.as_ref().map_or("unfinished", |(outcome, _)| outcome.into()),
            why: skip.outcome.clone().map(|(_, why)| why),
            cluster: cluster.name,
            group,
            topic,
            partition: record.partition,
            offset: record.offset,
            park: skip.park.as_ref().map(|park| format!("{}:{dlq_partition}:{}", dlq.topic, park.offset)),
            to: dlq.topic,
            moved: skip.moved,
            consumer_stopped: skip.consumer_stopped,
            at: skip.at,
            by: skip.by.clone(),
            note: skip.note.clone(),
            trail: skip.trail.iter().map(|step| TrailLine { time: text::time(step.at), step: step.clone() }).collect(),
            skip,
        }
    }

    fn outcome(&self) -> Option<SkipOutcome> {
        self.skip.outcome.as_ref().map(|(outcome, _)| *outcome)
    }

    pub fn is_over(&self) -> bool {
        self.skip.is_over()
    }

    pub fn is_done(&self) -> bool {
        self.is_over() && self.outcome() == Some(SkipOutcome::Done)
    }

    /// Whether it is not over, and nobody seems to be working on it. This compares two hosts' clocks, so it is only shown.
    pub fn is_abandoned(&self, now: Millis) -> bool {
        let is_silent = |it: &crate::replay::ledger::SkipClaim| now - it.heard_at > crate::runtime::millis(it.silence);
        let is_new = self.skip.last_held.is_none() && now - self.at < 10_000;
        !self.is_over() && !is_new && self.skip.holder.as_ref().is_none_or(is_silent)
    }

    pub fn record(&self) -> String {
        format!("{}:{}:{}", self.topic, self.partition, self.offset)
    }

    /// Such as "done", or "put back".
    pub fn state_label(&self) -> String {
        let stopped = if self.consumer_stopped { ", consumer stopped" } else { "" };
        format!("{}{stopped}", self.state.replace('_', " "))
    }

    /// Such as "skip of orders:1:7 for shop: done".
    pub fn what(&self) -> String {
        format!("skip of {} for {}: {}", self.record(), self.group, self.state_label())
    }

    /// Its line in a list.
    pub fn line(&self) -> String {
        let note = if self.note.is_empty() { String::new() } else { format!(" ({})", self.note) };
        text::clean(&format!("{}  {}  {} {}{note}", self.id, text::time(self.at), self.by, self.what())).into_owned()
    }

    /// Such as "s-7f3a91c2 is done: the commit of shop was moved to 8".
    pub fn headline(&self) -> String {
        let verb = if matches!(self.outcome(), None | Some(SkipOutcome::Done)) { "is" } else { "was" };
        let why = self.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{} {verb} {}{why}", self.id, self.state.replace('_', " "))
    }

    /// Where the record is, and what to do next.
    pub fn advice(&self) -> Vec<String> {
        let (record, place) = (self.record(), format!("{}:{}", self.topic, self.partition));
        let again =
            command(&["skip", &place, "--group", &self.group, "--to", &self.to, "--offset", &self.offset.to_string()]);
        let mut lines = vec![match (&self.park, self.outcome(), self.skip.parking_from) {
            (Some(park), ..) => format!("{record} is parked at {park}."),
            (None, None, Some(_)) => format!("{record} may be parked on {}. The commit was not moved.", self.to),
            _ => "Nothing was parked, and this skip did not move the commit.".into(),
        }];
        if self.consumer_stopped {
            lines.push(format!(
                "{} MAY STILL BE STOPPED: its stop hook ran, and no start hook is known to have succeeded.",
                self.group
            ));
        }
        lines.extend(match (self.outcome(), &self.skip.park) {
            _ if !self.is_over() => Some(format!("To finish it, from any host: {again}")),
            (Some(SkipOutcome::Done), Some(park)) => {
                let filter = format!("header.parkwatch-skip-id = {}", park.skip);
                let choose = ["--preset", crate::pipeline::SKIPPED, "--dlq-topic", &self.to, "--group", &self.group];
                let replay = command(&[&choose[..], &["replay", "start", "--filter", &filter]].concat());
                Some(format!("Once it or its consumer is mended, replay it: {replay}"))
            }
            (Some(SkipOutcome::PutBack), _) => Some(format!(
                "A consumer is running without members, or keeps its offsets elsewhere. Stop it and skip again, which makes \
                 no second park: {again}"
            )),
            (Some(SkipOutcome::Overtaken), Some(_)) => {
                Some("The consumer may have processed the record after all. If it has, dismiss the park.".into())
            }
            (Some(SkipOutcome::GivenUp), Some(_)) if !self.moved => Some(format!("Skipping it again makes no second park: {again}")),
            _ => None,
        });
        lines
    }

    pub fn trail_lines(&self) -> impl Iterator<Item = String> {
        let line =
            |TrailLine { time, step }: &TrailLine| format!("{time}  {}  {:<8} {}", step.by, step.action, step.detail);
        self.trail.iter().map(move |it| text::clean(line(it).trim_end()).into_owned())
    }
}

impl Report for SkipSummary {
    /// Fit to paste into an incident report.
    fn text(&self) -> String {
        let what = format!("Skip of {} for {} on {}", self.record(), self.group, self.cluster);
        let lines = [what, format!("{}.", self.headline())].into_iter().chain(self.advice());
        format!("{}\n\n{}", lines.map(|line| text::clean(&line).into_owned()).join("\n"), self.trail_lines().join("\n"))
    }
}

/// How this process's work on a skip ended.
#[derive(Clone, Debug)]
pub struct SkipResult {
    /// `None` if it never reached the ledger.
    pub skip: Option<SkipSummary>,
    /// Why this process could not finish it.
    pub error: Option<SendError>,
    /// What only this operator is shown, such as a failed hook's output.
    pub notes: Vec<String>,
}

impl SkipResult {
    pub fn is_done(&self) -> bool {
        self.skip.as_ref().is_some_and(SkipSummary::is_done)
    }

    pub fn headline(&self) -> String {
        let error = self.error.as_ref().map(|error| match error {
            SendError::Deposed => "another process took it over".into(),
            error => error.to_string(),
        });
        match (&self.skip, error) {
            (Some(skip), Some(error)) if skip.why.is_none() => format!("{}: {error}", skip.headline()),
            (Some(skip), _) if skip.consumer_stopped => {
                format!("{}, but its consumer was not started again", skip.headline())
            }
            (Some(skip), _) => skip.headline(),
            (None, error) => format!("nothing was skipped: {}", error.unwrap_or_default()),
        }
    }

    /// What follows the headline.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.notes.iter().flat_map(|note| note.lines().map(String::from)));
        lines.extend(self.skip.iter().flat_map(SkipSummary::advice));
        let by_hand = self
            .skip
            .iter()
            .filter(|skip| skip.is_over() && !skip.skip.intent.hooks && skip.outcome() != Some(SkipOutcome::PutBack));
        lines.extend(
            by_hand.map(|skip| format!("Now start the consumers of {}, if you have stopped them.", skip.group)),
        );
        lines
    }
}
