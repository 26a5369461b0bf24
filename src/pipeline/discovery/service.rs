//! Runs the search on each cluster, once for a command or on and on, and adds what it finds to the registry.

use arc_swap::ArcSwap;

use super::search::{SearchRound, TopicSearch};
use super::{DiscoveryReport, DiscoverySettings};
use crate::pipeline::{Context, Preset};
use crate::runtime::prelude::*;

/// How long a command looks among the topics whose names do not suggest dead letters.
const COMMAND_TIME: Duration = Duration::from_secs(30);
/// The pause between two rounds, which grows by a second for every so many topics, since each round lists them all.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const TOPICS_PER_SECOND: usize = 400;
/// How long a round goes on before it lists the topics again.
const ROUND_TIME: Duration = Duration::from_secs(15);

/// The flags name a pipeline that was not found.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchPipeline(String);

/// A cheap handle.
#[derive(Clone)]
pub struct Discovery {
    context: Arc<Context>,
    settings: Arc<DiscoverySettings>,
    searches: Arc<[(Mutex<TopicSearch>, Mutex<DiscoveryReport>)]>,
    report: Arc<ArcSwap<DiscoveryReport>>,
}

impl Discovery {
    /// `presets` are in the order in which a record is tried against them. Nothing is asked yet.
    pub fn new(context: &Arc<Context>, presets: Vec<Preset>, settings: &DiscoverySettings) -> Self {
        let (presets, clusters) =
            (Arc::<[Preset]>::from(presets), context.clusters.iter().unique_by(|it| &it.config.brokers).collect_vec());
        let searches = clusters.iter().map(|&cluster| {
            let prefix = if clusters.len() > 1 { format!("{}/", cluster.config.name) } else { String::new() };
            (Mutex::new(TopicSearch::new(cluster.clone(), presets.clone(), settings.clone(), prefix)), Mutex::default())
        });
        Self {
            context: context.clone(),
            settings: settings.clone().into(),
            searches: searches.collect(),
            report: Arc::default(),
        }
    }

    pub fn report(&self) -> Arc<DiscoveryReport> {
        self.report.load_full()
    }

    /// Goes on looking until parkwatch stops. Each cluster has a worker, so that one which is down holds up no other.
    pub fn keep_looking(&self) {
        for place in 0..self.searches.len() {
            let discovery = self.clone();
            self.context.spawn("discovery", move |context| {
                let mut pause = Duration::ZERO;
                while context.sleep(pause) {
                    let round = SearchRound { until: Instant::now() + ROUND_TIME, is_hurried: false, only: None };
                    let has_failed = discovery.run(place, round, false, &Job::default()).is_err();
                    let (search, report) = &discovery.searches[place];
                    pause = match has_failed || report.lock().finished {
                        true => {
                            SHORTEST_PAUSE
                                + Duration::from_secs((search.lock().listed().len() / TOPICS_PER_SECOND) as u64)
                        }
                        false => Duration::ZERO,
                    };
                }
            });
        }
    }

    /// Looks now, at every topic of which more could be learnt, or at `only` these.
    pub fn look(&self, only: Option<Vec<String>>) -> Task<Arc<DiscoveryReport>> {
        let discovery = self.clone();
        self.context.task(move |job| {
            for place in 0..discovery.searches.len() {
                let round =
                    SearchRound { until: Instant::now() + COMMAND_TIME, is_hurried: true, only: only.as_deref() };
                discovery.run(place, round, only.is_none(), job)?;
            }
            if only.is_none() {
                discovery.check_named()?;
            }
            Ok(discovery.report())
        })
    }

    fn run(&self, place: usize, round: SearchRound, gives_up: bool, job: &Job) -> Result<()> {
        let (search, own) = &self.searches[place];
        let publish = |search: &TopicSearch| {
            search.found().for_each(|pipeline| self.context.pipelines.add_or_revise(pipeline));
            *own.lock() = search.report(gives_up);
            self.report.rcu(|_| DiscoveryReport::sum(self.searches.iter().map(|(_, it)| it.lock().clone())));
        };
        search.lock().run(round, job, &publish)
    }

    fn check_named(&self) -> Result<(), NoSuchPipeline> {
        let (all, report) = (self.context.pipelines.all(), self.report());
        let missing = match &self.settings.dlq_topic {
            Some(topic) => Some(("--dlq-topic", topic)).filter(|_| all.is_empty()),
            None => self
                .settings
                .named
                .iter()
                .find(|name| all.iter().all(|it| it.name != **name))
                .map(|it| ("--pipeline", it)),
        };
        let Some((flag, name)) = missing else { return Ok(()) };
        let reason = report.not_examined.iter().chain(&report.passed_over).find(|(_, topics)| topics.contains(name));
        let reason = reason.map(|(why, _)| format!(" ({why})")).unwrap_or_default();
        let advice = "`parkwatch pipelines` lists those that are, and --dlq-topic takes any topic for one";
        Err(NoSuchPipeline(format!("{flag}: `{name}` was not found as a dead-letter topic{reason}; {advice}")))
    }
}
