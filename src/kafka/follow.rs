//! Follows a whole topic for as long as it takes: partitions that are added, and a topic that is made again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scan::PATIENCE;
use super::{Cluster, KafkaError, Read, Reader, Span};
use crate::runtime::Priority;

/// What a topic holds now.
pub struct Layout {
    /// It is not the topic that was being read: it was made again, or cut back. No partition is being read any more.
    pub renewed: bool,
    /// Each ends at its first open transaction, once the reader has come to that.
    pub spans: Vec<Span>,
}

/// How a partition that stands still short of its end is told from one whose end is an open transaction.
#[derive(Clone, Copy, PartialEq)]
enum Standstill {
    Seen(i64),
    /// Fetched again, so that its next end is a fresh one.
    Probed(i64),
    Confirmed(i64),
}

pub struct TopicFollower {
    pub reader: Reader,
    priority: Priority,
    id: Option<String>,
    halts: BTreeMap<i32, Standstill>,
    cut_back: bool,
    heard: Instant,
}

impl TopicFollower {
    pub fn open(cluster: &Arc<Cluster>, topic: &str, priority: Priority) -> Result<Self, KafkaError> {
        let (reader, halts) = (Reader::open(cluster, topic, priority)?, BTreeMap::new());
        Ok(Self { reader, priority, id: None, halts, cut_back: false, heard: Instant::now() })
    }

    /// Asks what the topic holds. Call it every second or two, and start the partitions that are not being read.
    pub fn check(&mut self) -> Result<Layout, KafkaError> {
        let (cluster, topic) = (self.reader.cluster().clone(), self.reader.topic().to_owned());
        let (mut spans, id) = cluster.spans_and_id(&topic)?;
        let has_new_id = id.is_some_and(|id| self.id.replace(id.clone()).is_some_and(|old| old != id));
        let shrank = |(partition, at): (&i32, &i64)| spans.get(*partition as usize).is_none_or(|span| span.end < *at);
        let renewed = self.reader.positions().iter().any(shrank) || has_new_id || self.cut_back;
        if renewed {
            *self = Self { id: self.id.take(), ..Self::open(&cluster, &topic, self.priority)? };
        }
        let mut is_behind = false;
        for span in &mut spans {
            is_behind |= self.is_behind(span);
        }
        if !is_behind {
            self.heard = Instant::now();
        } else if self.heard.elapsed() > PATIENCE && !self.reader.has_unread() {
            return Err(self.reader.silence());
        }
        Ok(Layout { renewed, spans })
    }

    /// Takes the topic for a new one at the next check, and hands out nothing until then.
    pub fn forget(&mut self) {
        self.cut_back = true;
    }

    fn is_behind(&mut self, span: &mut Span) -> bool {
        let Some(&at) = self.reader.positions().get(&span.partition).filter(|at| **at < span.end) else { return false };
        match self.halts.get(&span.partition) {
            Some(halt) if *halt == Standstill::Confirmed(at) => span.end = at,
            Some(halt) if *halt == Standstill::Seen(at) && !self.reader.is_throttled() => {
                self.reader.start(span.partition, at);
                self.halts.insert(span.partition, Standstill::Probed(at));
            }
            _ => {}
        }
        at < span.end
    }

    pub fn poll(&mut self, wait: Duration, mut take: impl FnMut(Read)) -> Result<(), KafkaError> {
        let count = self.reader.poll(wait, |read| match read {
            _ if self.cut_back => {}
            Read::Jump { from, to, .. } if to < from => self.cut_back = true,
            Read::End { partition, offset } => {
                let was_probed = self.halts.get(&partition) == Some(&Standstill::Probed(offset));
                self.halts.insert(
                    partition,
                    if was_probed { Standstill::Confirmed(offset) } else { Standstill::Seen(offset) },
                );
                take(read);
            }
            read => take(read),
        })?;
        if count > 0 || self.reader.is_throttled() {
            self.heard = Instant::now();
        }
        Ok(())
    }
}
