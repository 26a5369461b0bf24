//! The consumers as the command and `status` print them.

use serde::Serializer;

use super::all_groups::GroupListing;
use super::consumer::Consumer;
use super::figures::{LagState, PartitionLag};
use crate::record::text::{compact, or_unknown, table};
use crate::runtime::Report;
use crate::runtime::prelude::*;

/// How many discovered consumers the text gives partitions for, and how many a summary lists.
const MOST_SHOWN: usize = 20;

pub struct ConsumersReport<'a> {
    pub consumers: &'a [Arc<Consumer>],
    /// `None` where only the pipelines' consumers were asked about.
    pub listing: Option<&'a GroupListing>,
}

impl Serialize for ConsumersReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            consumers: &'a [Arc<Consumer>],
            #[serde(skip_serializing_if = "Option::is_none")]
            listing: Option<&'a GroupListing>,
        }
        Fields { consumers: self.consumers, listing: self.listing }.serialize(serializer)
    }
}

impl Report for ConsumersReport<'_> {
    fn text(&self) -> String {
        let (most_urgent, others) = self.most_urgent();
        let details = most_urgent.into_iter().filter(|it| it.lag.read_at.is_some()).map(partition_table);
        let more = (others > 0).then(|| "--group NAME gives the partitions of any other group.".to_owned());
        let notes = self.listing.map(|listing| listing.notes().join("\n")).filter(|notes| !notes.is_empty());
        let is_cut_off = self.consumers.is_empty() && self.listing.is_some_and(|listing| listing.error.is_some());
        (!is_cut_off).then(|| rows(self.in_order())).into_iter().chain(details).chain(more).chain(notes).join("\n\n")
    }
}

impl ConsumersReport<'_> {
    /// A row for each consumer, or for the most urgent of many.
    pub fn summary(&self) -> String {
        match self.most_urgent() {
            (shown, 0) => rows(shown),
            (shown, others) => format!("{}\nand {} more; `parkwatch consumers` lists them", rows(shown), count(others)),
        }
    }

    /// Those that were named, as they were named, and then the others by urgency.
    fn in_order(&self) -> Vec<&Consumer> {
        let mut all = Vec::from_iter(self.consumers.iter().map(AsRef::as_ref));
        all.sort_by_cached_key(|consumer| consumer.is_discovered.then(|| consumer.urgency()));
        all
    }

    /// With the number that is left out.
    fn most_urgent(&self) -> (Vec<&Consumer>, u64) {
        let mut shown = self.in_order();
        shown.truncate(shown.iter().filter(|consumer| !consumer.is_discovered).count() + MOST_SHOWN);
        let others = self.consumers.len() - shown.len();
        (shown, others as u64)
    }
}

fn rows(consumers: Vec<&Consumer>) -> String {
    if consumers.is_empty() {
        return "No consumer group that this login may see.".into();
    }
    let row = |consumer: &Consumer| {
        let lag = &consumer.lag;
        vec![
            consumer.group.clone(),
            or_unknown(consumer.topic.clone(), |topic| topic),
            or_unknown(consumer.members, |members| members.to_string()),
            or_unknown(lag.rate, compact),
            lag.lag_text(),
            lag.age_text(lag.oldest_unread_at),
            consumer.error.clone().unwrap_or_else(|| consumer.outlook()),
        ]
    };
    let headings = ["GROUP", "TOPIC", ">MEMBERS", ">PER SECOND", ">LAG", ">OLDEST UNREAD", "STATE"];
    table(&headings, consumers.into_iter().map(row))
}

fn partition_table(consumer: &Consumer) -> String {
    let lag = &consumer.lag;
    let row = |row: &PartitionLag| {
        vec![
            row.partition.to_string(),
            or_unknown(row.committed, |at| at.to_string()),
            row.end.to_string(),
            row.lag_text(),
            or_unknown(row.rate, compact),
            lag.age_text(row.oldest_unread_at),
            row.owner(),
            consumer.partition_outlook(row),
        ]
    };
    let headings = [">PARTITION", ">COMMITTED", ">END", ">LAG", ">PER SECOND", ">OLDEST UNREAD", "OWNER", "STATE"];
    let topic = text::clean(consumer.topic.as_deref().unwrap_or_default());
    let title = format!("{} on {topic}:", text::clean(&consumer.group));
    let stuck = lag.partitions_in(LagState::Stalled).find_map(|row| {
        let (partition, offset) = (row.partition, row.blocking.as_ref()?.offset);
        let command = format!("parkwatch tail {topic} --offset {partition}:{offset} -n 1");
        Some(format!("Partition {partition} is stuck on offset {offset}: {command}"))
    });
    let group = consumer.describe_group(lag.read_at.unwrap_or_default());
    [title, group, table(&headings, lag.partitions.iter().map(row))]
        .into_iter()
        .chain(stuck)
        .chain(lag.loss())
        .join("\n")
}
