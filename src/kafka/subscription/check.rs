//! What a follower learns only by asking: new partitions, a topic that was made again, and a read that is stuck.

use std::time::Instant;

use super::read::{PATIENCE, Renewal, Standstill, Subscription};
use crate::kafka::{Fault, KafkaError, Offsets, Span, TopicSpans};

/// What a topic holds now.
pub struct Layout {
    /// If so, every partition has been stopped.
    pub renewal: Option<Renewal>,
    /// Each ends at its first open transaction, once the subscription has come to that.
    pub spans: Vec<Span>,
}

impl Subscription {
    /// Asks what the topic holds. Call it every second or two, and start the partitions that are not being read.
    ///
    /// It also fails when there is more to read and nothing has arrived for long. A missing topic stops every partition.
    pub fn check(&mut self) -> Result<Layout, KafkaError> {
        self.check_against(self.cluster().spans_and_id(self.topic()), &self.positions().clone())
    }

    /// As `check`, for an answer that was asked for elsewhere, when the subscription stood at `asked_at`.
    pub fn check_against(
        &mut self,
        found: Result<TopicSpans, KafkaError>,
        asked_at: &Offsets,
    ) -> Result<Layout, KafkaError> {
        if found.as_ref().is_err_and(|error| error.fault == Fault::Missing) && !self.is_idle() {
            self.renewal = self.renewal.max(Some(Renewal::WasMissing));
            self.stop_all();
        }
        let found = found?;
        let renewal = self.renewal.take().max(renewal(self.topic_id.as_ref(), asked_at, &found));
        let TopicSpans { id, mut spans } = found;
        self.topic_id = id.or(self.topic_id.take());
        if renewal.is_some() {
            self.stop_all();
            self.standstills.clear();
        }
        spans.iter_mut().for_each(|span| self.end_at_open_transaction(span));
        if !spans.iter().any(|span| self.position_short_of(span).is_some()) {
            self.last_heard = Instant::now();
        } else if self.silent_for() > PATIENCE && !self.reader.has_unread() {
            return Err(self.silence());
        }
        Ok(Layout { renewal, spans })
    }

    fn position_short_of(&self, span: &Span) -> Option<i64> {
        self.positions().get(&span.partition).copied().filter(|at| *at < span.end)
    }

    fn end_at_open_transaction(&mut self, span: &mut Span) {
        let Some(at) = self.position_short_of(span) else { return };
        let standstill = self.standstills.get(&span.partition).copied();
        if standstill == Some(Standstill::Confirmed(at)) {
            span.end = at;
        } else if standstill == Some(Standstill::Seen(at)) && !self.is_throttled() {
            self.reader.start(span.partition, at);
            self.standstills.insert(span.partition, Standstill::Probed(at));
        }
    }
}

/// Whether `found` is another log than the one with `known_id` that was read up to `positions`.
fn renewal(known_id: Option<&String>, positions: &Offsets, found: &TopicSpans) -> Option<Renewal> {
    if known_id.zip(found.id.as_ref()).is_some_and(|(known, id)| known != id) {
        return Some(Renewal::MadeAgain);
    }
    let has_shrunk = |(partition, at): (&i32, &i64)| found.spans.get(*partition as usize).is_none_or(|it| it.end < *at);
    positions.iter().any(has_shrunk).then_some(Renewal::CutBack)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(known_id: Option<&str>, id: Option<&str>, position: (i32, i64)) -> Option<Renewal> {
        let found = TopicSpans { id: id.map(String::from), spans: vec![Span { partition: 0, start: 5, end: 10 }] };
        renewal(known_id.map(String::from).as_ref(), &Offsets::from([position]), &found)
    }

    #[test]
    fn only_two_known_ids_that_differ_mean_a_new_topic() {
        assert_eq!(judge(Some("a"), Some("b"), (0, 10)), Some(Renewal::MadeAgain));
        assert_eq!(judge(Some("a"), Some("a"), (0, 10)), None);
        assert_eq!(judge(Some("a"), None, (0, 10)), None);
        assert_eq!(judge(None, Some("b"), (0, 10)), None);
    }

    #[test]
    fn a_log_that_ends_before_what_was_read_is_cut_back() {
        assert_eq!(judge(None, None, (0, 11)), Some(Renewal::CutBack));
        assert_eq!(judge(None, None, (1, 0)), Some(Renewal::CutBack));
        assert_eq!(judge(None, None, (0, 2)), None);
    }
}
