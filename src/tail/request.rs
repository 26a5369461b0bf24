//! What a tail is to read: a topic, from some place, at some pace, through a filter.

use super::last::last_records;
use crate::filter::Filter;
use crate::kafka::{Cluster, Span, Topic};
use crate::runtime::prelude::*;
use crate::schema::SchemaWait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailStart {
    Beginning,
    /// The last so many records of each partition.
    Last(u32),
    /// This many offsets before the end of each partition, which takes no reading to find.
    Back(i64),
    Time(Millis),
    /// In one partition alone, or in all.
    Offset(Option<i32>, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailPace {
    /// Every record, up to the end offsets taken at the start.
    ToTheEnd,
    /// Every record, for ever.
    Follow,
    /// As `Follow`, with the partitions taking turns, so that any page of records holds some of each.
    SideBySide,
    /// For ever, skipping ahead where it falls behind.
    StayLive,
}

#[derive(Clone, Debug)]
pub struct TailRequest {
    pub topic: Topic,
    pub start: TailStart,
    pub pace: TailPace,
    pub filter: Option<Filter>,
    pub schema_wait: SchemaWait,
}

impl TailStart {
    /// Reads `OFFSET` or `PARTITION:OFFSET`.
    pub fn offset(text: &str) -> Option<Self> {
        let (partition, offset) = text.split_once(':').map_or((None, text), |(before, after)| (Some(before), after));
        let partition = partition.map(str::parse::<u16>).transpose().ok()?;
        Some(Self::Offset(partition.map(i32::from), offset.parse().ok().filter(|offset| *offset >= 0)?))
    }

    pub(super) fn spans(self, cluster: &Arc<Cluster>, topic: &str, job: &Job) -> Result<Vec<Span>> {
        let mut spans = match self {
            Self::Time(time) => cluster.spans_since(topic, time)?,
            Self::Last(records) => last_records(cluster, topic, records, job)?,
            _ => cluster.spans(topic)?,
        };
        if let Self::Offset(Some(only), _) = self {
            ensure!((only as usize) < spans.len(), "{topic} has no partition {only}: its last is {}", spans.len() - 1);
            spans.retain(|span| span.partition == only);
        }
        for span in &mut spans {
            span.start = match self {
                Self::Back(count) => span.end.saturating_sub(count).max(span.start),
                Self::Offset(_, offset) => offset.max(span.start).min(span.end),
                Self::Beginning | Self::Time(_) | Self::Last(_) => span.start,
            };
        }
        Ok(spans)
    }
}
