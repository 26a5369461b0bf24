//! Goes through one cluster's topics in rounds, and remembers what each turned out to be.

use std::cell::OnceCell;

use super::evidence::TopicEvidence;
use super::names::{ClusterNames, FoundPipeline};
use super::placing::DeadLetterTopic;
use super::readers::{Surroundings, TopicReaders};
use super::sample::{Depth, read_ends};
use super::verdict::{self, TopicVerdict};
use super::words::{NameSays, Words};
use super::{DiscoveryReport, DiscoverySettings};
use crate::kafka::{Cluster, Fault, KafkaError, Span, SpansAnswer};
use crate::pipeline::{Pipeline, Preset};
use crate::runtime::prelude::*;

/// How many topics are examined together. The first few go alone, so that there is soon something to show.
const BATCH: usize = 200;
const FIRST_BATCH: usize = 30;
/// The most dead-letter topics of one cluster that get a pipeline.
const MOST_FOUND: usize = 1000;
/// How long a topic rests before it is looked at again. The rest of an empty one doubles up to this.
const LONGEST_REST: Duration = Duration::from_secs(60);
const REST_WHEN_DENIED: Duration = Duration::from_secs(600);

const DENIED: &str = "this login may not read them";
const FAILED: &str = "they could not be read";
const OUT_OF_TIME: &str = "time ran out; raise --budget, or name them with --pipeline";
const TOO_MANY: &str = "past the limit of 1,000 dead-letter topics; narrow the search under [discovery]";

enum Examination {
    Pending,
    Judged(TopicVerdict),
    Found(Arc<Pipeline>),
    NotExamined(&'static str),
}

struct TopicState {
    name_says: NameSays,
    outcome: Examination,
    seen: TopicEvidence,
    convention: Option<usize>,
    /// What it held when it was last read.
    spans: Option<Vec<Span>>,
    /// Whether it was empty, or not there, at some time since the search began.
    was_empty: bool,
    /// `None` once there is nothing more to learn.
    due: Option<Instant>,
    rest: Duration,
}

pub struct TopicSearch {
    pub cluster: Arc<Cluster>,
    presets: Arc<[Preset]>,
    settings: DiscoverySettings,
    /// What goes before a topic's name to make its pipeline's.
    prefix: String,
    pub depth: Depth,
    /// `None` before the first listing.
    listed: Option<BTreeSet<String>>,
    topics: BTreeMap<String, TopicState>,
    excluded: u64,
    error: Option<String>,
    /// The readers and the vendors' pipelines are asked for when first needed, and again once they are old.
    readers: OnceCell<TopicReaders>,
    vendors: OnceCell<Vec<FoundPipeline>>,
    asked_at: Instant,
}

/// What a round is to do.
#[derive(Clone, Copy)]
pub struct SearchRound<'a> {
    /// After this it examines no more topics but those whose names suggest dead letters.
    pub until: Instant,
    /// Whether it also looks at the topics that are resting.
    pub is_hurried: bool,
    /// The only topics to examine.
    pub only: Option<&'a [String]>,
}

impl TopicSearch {
    pub fn new(cluster: Arc<Cluster>, presets: Arc<[Preset]>, settings: DiscoverySettings, prefix: String) -> Self {
        let (listed, topics, excluded, error, readers, vendors) = Default::default();
        let (depth, asked_at) = (Depth::USUAL, Instant::now());
        Self { cluster, presets, settings, prefix, depth, listed, topics, excluded, error, readers, vendors, asked_at }
    }

    /// All of the cluster's topics, wanted or not.
    pub fn listed(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        self.listed.as_ref().unwrap_or(&NONE)
    }

    pub fn found(&self) -> impl Iterator<Item = &Arc<Pipeline>> {
        self.topics
            .values()
            .filter_map(|state| if let Examination::Found(it) = &state.outcome { Some(it) } else { None })
    }

    /// Lists the topics, and examines those that are due. It calls `publish` whenever it has learnt something.
    pub fn run(&mut self, round: SearchRound, job: &Job, publish: &dyn Fn(&Self)) -> Result<()> {
        let result = self.examine_due(round, job, publish);
        self.error = result.as_ref().err().map(|error| text::clean(&format!("{error:#}")).into_owned());
        publish(self);
        result
    }

    fn examine_due(&mut self, round: SearchRound, job: &Job, publish: &dyn Fn(&Self)) -> Result<()> {
        job.stage("Looking for dead-letter topics");
        let has_changed = self.list()?;
        if has_changed || self.asked_at.elapsed() > LONGEST_REST {
            (self.readers, self.vendors, self.asked_at) = (OnceCell::new(), OnceCell::new(), Instant::now());
        }
        let is_due = |state: &TopicState| state.due.is_some_and(|due| round.is_hurried || due <= Instant::now());
        let due =
            self.topics.iter().filter(|(topic, state)| is_due(state) && round.only.is_none_or(|it| it.contains(topic)));
        let due = due.sorted_by_key(|(_, state)| (state.name_says, !matches!(state.outcome, Examination::Pending)));
        let due = due.map(|(topic, state)| (topic.clone(), state.name_says)).collect_vec();
        let (first, rest) = due.split_at(if self.found().next().is_none() { due.len().min(FIRST_BATCH) } else { 0 });
        let mut done = 0;
        for batch in first.chunks(BATCH).chain(rest.chunks(BATCH)) {
            if done > 0 && batch[0].1 > NameSays::Failures && Instant::now() > round.until {
                break;
            }
            self.examine(&batch.iter().map(|(topic, _)| &**topic).collect_vec(), job)?;
            done += batch.len() as u64;
            job.report(done, Some(due.len() as u64));
            publish(self);
        }
        Ok(())
    }

    /// Takes up new topics and forgets deleted ones. False if there are none of either.
    fn list(&mut self) -> Result<bool, KafkaError> {
        let metadata = self.cluster.metadata(None)?;
        let names = || metadata.topics().iter().map(|topic| topic.name());
        if self.listed.as_ref().is_some_and(|old| old.len() == names().len() && names().all(|name| old.contains(name)))
        {
            return Ok(false);
        }
        let (listed, is_excluded) = (BTreeSet::from_iter(names().map(String::from)), self.settings.exclusion());
        self.topics.retain(|topic, _| listed.contains(topic));
        self.excluded = 0;
        for topic in listed.iter().filter(|topic| self.settings.asks_for(topic, &format!("{}{topic}", self.prefix))) {
            if self.topics.contains_key(topic)
                || self.settings.taken.contains(&(self.cluster.config.brokers.clone(), topic.clone()))
            {
                continue;
            }
            let (name_says, is_named) = (Words::of(topic).say(), self.settings.dlq_topic.is_some());
            if !is_named && topic.starts_with('_') && name_says != NameSays::DeadLetters {
                continue;
            }
            if !is_named && is_excluded(topic) {
                self.excluded += 1;
                continue;
            }
            let verdict = verdict::by_name(topic, &listed).filter(|_| !is_named);
            let state = TopicState {
                name_says,
                due: verdict.is_none().then(Instant::now),
                outcome: verdict.map_or(Examination::Pending, Examination::Judged),
                seen: TopicEvidence::default(),
                convention: None,
                spans: None,
                was_empty: self.listed.is_some(),
                rest: Duration::ZERO,
            };
            self.topics.insert(topic.clone(), state);
        }
        self.listed = Some(listed);
        Ok(true)
    }

    fn examine(&mut self, batch: &[&str], job: &Job) -> Result<()> {
        let mut answers = self.spans_of(batch)?;
        let mut unread = Vec::new();
        for (topic, state) in batch.iter().filter_map(|topic| self.topics.get_key_value(*topic)) {
            let Some(Ok(found)) = answers.get(topic) else { continue };
            let is_likely = state.name_says <= NameSays::Failures || matches!(state.outcome, Examination::Found(_));
            let depth = if is_likely || !self.settings.named.is_empty() { self.depth } else { Depth::GLANCE };
            unread.extend(
                (state.spans.as_ref() != Some(&found.spans)).then(|| (topic.clone(), found.spans.clone(), depth)),
            );
        }
        while !unread.is_empty() {
            unread = self.read(unread, &mut answers, job)?;
        }
        let mut room = MOST_FOUND.saturating_sub(self.found().count());
        for (topic, answer) in answers {
            let Some(mut state) = self.topics.remove(&topic) else { continue };
            let was_found = matches!(state.outcome, Examination::Found(_));
            self.judge(&topic, &mut state, answer);
            if !was_found && matches!(state.outcome, Examination::Found(_)) {
                match room.checked_sub(1) {
                    Some(left) => room = left,
                    None => (state.outcome, state.due) = (Examination::NotExamined(TOO_MANY), None),
                }
            }
            self.topics.insert(topic, state);
        }
        Ok(())
    }

    /// One topic that is being made or deleted can fail the request for all, which is worth a second try.
    fn spans_of(&self, batch: &[&str]) -> Result<BTreeMap<String, SpansAnswer>, KafkaError> {
        self.cluster.spans_of(batch).or_else(|_| {
            std::thread::sleep(Duration::from_millis(300));
            self.cluster.spans_of(batch)
        })
    }

    /// Adds to each topic's evidence, and puts its fault in `answers`. Gives those at which a glance was not enough.
    fn read(
        &mut self,
        mut unread: Vec<(String, Vec<Span>, Depth)>,
        answers: &mut BTreeMap<String, SpansAnswer>,
        job: &Job,
    ) -> Result<Vec<(String, Vec<Span>, Depth)>> {
        let wanted = unread.iter().map(|(topic, spans, depth)| (&**topic, &**spans, *depth)).collect_vec();
        let faults = read_ends(&self.cluster, &wanted, job, |place, record| {
            let topic = wanted[place].0;
            self.topics.get_mut(topic).into_iter().for_each(|state| state.seen.add(topic, record, &self.presets));
        })?;
        answers.extend(faults.into_iter().map(|(place, fault)| (wanted[place].0.to_owned(), Err(fault))));
        unread.retain_mut(|(topic, _, depth)| {
            let Some(TopicState { seen, .. }) = self.topics.get_mut(topic) else { return false };
            let is_unclear = *depth == Depth::GLANCE && (seen.records == 0 || seen.parks() > 0);
            if is_unclear {
                (*seen, *depth) = (TopicEvidence::default(), self.depth);
            }
            is_unclear && answers[topic].is_ok()
        });
        Ok(unread)
    }

    fn judge(&self, topic: &str, state: &mut TopicState, answer: SpansAnswer) {
        let readers = || self.readers.get_or_init(|| TopicReaders::ask(&self.cluster));
        let around = Surroundings { topics: self.listed(), readers: &readers };
        let fault = answer.as_ref().err().map(|error| error.fault);
        if let Ok(found) = answer {
            state.was_empty |= found.spans.iter().all(|span| span.offsets() == 0);
            state.spans = Some(found.spans);
        }
        let verdict = match matches!(state.outcome, Examination::Found(_)) || self.settings.dlq_topic.is_some() {
            true => TopicVerdict::DeadLetters,
            false => verdict::by_records(topic, &state.seen, &around),
        };
        state.outcome = match (verdict, fault) {
            (TopicVerdict::DeadLetters, _) => {
                state.convention = state.convention.or(state.seen.main_convention());
                self.place(topic, state, &around)
                    .map_or(Examination::NotExamined(FAILED), |it| Examination::Found(it.into()))
            }
            (_, Some(Fault::Denied)) => Examination::NotExamined(DENIED),
            (_, Some(_)) => Examination::NotExamined(FAILED),
            (verdict, None) => Examination::Judged(verdict),
        };
        state.rest = match (&state.outcome, state.seen.records) {
            _ if fault == Some(Fault::Denied) => REST_WHEN_DENIED,
            // Its first park is to show under the right preset at once.
            (Examination::Found(_), 0) => Duration::ZERO,
            (Examination::Found(_), _) => LONGEST_REST,
            _ => (state.rest * 2).clamp(Duration::from_secs(1), LONGEST_REST),
        };
        let is_settled = matches!(state.outcome, Examination::Judged(_)) && state.seen.records > 0;
        state.due = (!is_settled).then(|| Instant::now() + state.rest);
    }

    fn place(&self, topic: &str, state: &TopicState, around: &Surroundings) -> Option<Pipeline> {
        let vendors = self.vendors.get_or_init(|| {
            ClusterNames::with(&self.cluster, around.topics, |names| {
                self.presets.iter().flat_map(|it| names.by_input(it)).collect()
            })
        });
        let found = DeadLetterTopic {
            cluster: &self.cluster.config.name,
            topic,
            name: &format!("{}{topic}", self.prefix),
            seen: &state.seen,
            convention: state.convention,
            by_names: vendors.iter().find(|found| found.get("dlq_topic") == Some(topic)),
            group: self.settings.group.as_deref(),
        };
        let mut pipeline = found.pipeline(&self.presets, around)?;
        pipeline.discovered.as_mut()?.was_empty = state.was_empty;
        Some(pipeline)
    }

    /// With `has_given_up`, the topics that are still to be examined count as not examined.
    pub fn report(&self, has_given_up: bool) -> DiscoveryReport {
        let (finished, error) = (self.listed.is_some(), self.error.clone());
        let (topics, excluded) = (self.topics.len() as u64, self.excluded);
        let mut report = DiscoveryReport { finished, error, topics, excluded, ..DiscoveryReport::default() };
        for (topic, state) in &self.topics {
            report.examined += u64::from(matches!(state.outcome, Examination::Judged(_) | Examination::Found(_)));
            let (list, why) = match state.outcome {
                Examination::Pending if has_given_up => (&mut report.not_examined, OUT_OF_TIME),
                Examination::NotExamined(why) => (&mut report.not_examined, why),
                Examination::Judged(TopicVerdict::PassedOver(why)) => (&mut report.passed_over, why),
                Examination::Pending => {
                    report.finished = false;
                    continue;
                }
                Examination::Judged(_) | Examination::Found(_) => continue,
            };
            list.entry(why.to_owned()).or_default().push(format!("{}{topic}", self.prefix));
        }
        report
    }
}
