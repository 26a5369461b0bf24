//! The pipelines that are being watched, with the clusters and the runtime that their workers share.

use arc_swap::ArcSwap;

use super::amended::AmendedFormat;
use super::decoding::DecodingFormat;
use super::skipped::with_skipped;
use super::{BadEdit, Hazard, Park, PathUse, Pipeline, PipelineId};
use crate::kafka::{Cluster, Clusters, Topic};
use crate::record::Outgoing;
use crate::runtime::Runtime;
use crate::runtime::prelude::*;
use crate::schema::{SchemaCatalog, SchemaWait, TopicDecoder};

/// What the workers of every feature share.
#[derive(derive_more::Deref)]
pub struct Context {
    #[deref]
    pub runtime: Arc<Runtime>,
    pub clusters: Clusters,
    pub pipelines: Registry,
}

impl Context {
    /// As `Runtime::spawn`, for a worker that needs the clusters or the pipelines.
    pub fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let context = self.clone();
        self.runtime.spawn(name, move |_| work(&context));
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Cluster>> {
        self.clusters.get(name)
    }

    /// Its records can be given to the formats of the pipelines that park on the topic.
    pub fn decoder(&self, topic: &Topic, wait: SchemaWait) -> TopicDecoder {
        let is_routed = self.pipelines.parking_on(topic).iter().any(|it| it.format.path_use() == PathUse::Routing);
        self.pipelines.schemas.decoder(topic, wait).marking_exact(is_routed)
    }

    /// The pipelines that have this one's dead-letter topic, itself among them. Two names can be of one cluster.
    pub fn sharing_dlq(&self, pipeline: &Pipeline) -> Vec<Arc<Pipeline>> {
        let brokers = |pipeline: &Pipeline| self.cluster(&pipeline.dlq_cluster).ok().map(|it| &it.config.brokers);
        let shares = |it: &&Arc<Pipeline>| it.dlq_topic == pipeline.dlq_topic && brokers(it) == brokers(pipeline);
        self.pipelines.all().iter().filter(shares).cloned().collect()
    }
}

/// Why a record may be replayed only through a staging topic, whichever format reads it.
pub type OnlyStaged = fn(&Record) -> Option<&'static Hazard>;

/// Judges a record before and after an edit, given its park's headers, and brings what derives from its value up to date.
/// It stands in for every hazard of the kind `Poison` that the park had.
pub type EditJudge = fn(&Pipeline, &Record, &Outgoing, &mut Outgoing) -> Result<(), BadEdit>;

/// More pipelines can be added at any time, and a discovered one can be revised. None is ever taken away.
#[derive(Default)]
pub struct Registry {
    all: ArcSwap<Vec<Arc<Pipeline>>>,
    only_staged: Option<OnlyStaged>,
    /// The usual name of the topic that those records came from.
    staged_input: Option<&'static str>,
    edit_judge: Option<EditJudge>,
    of_profile: Vec<Arc<Pipeline>>,
    pub schemas: SchemaCatalog,
}

impl Registry {
    pub fn new(only_staged: OnlyStaged, staged_input: &'static str) -> Self {
        Self { only_staged: Some(only_staged), staged_input: Some(staged_input), ..Self::default() }
    }

    /// Whether a topic has the name of one that takes no replays, give or take an installation's prefix and spelling.
    pub fn is_usual_staged_input(&self, topic: &str) -> bool {
        self.staged_input.is_some_and(|usual| topic.to_ascii_lowercase().replace('-', "_").ends_with(usual))
    }

    pub fn with_schemas(self, schemas: SchemaCatalog) -> Self {
        Self { schemas, ..self }
    }

    pub fn with_edit_judge(self, judge: EditJudge) -> Self {
        Self { edit_judge: Some(judge), ..self }
    }

    pub fn judge_edit(
        &self,
        pipeline: &Pipeline,
        park: &Record,
        old: &Outgoing,
        new: &mut Outgoing,
    ) -> Result<(), BadEdit> {
        self.edit_judge.map_or(Ok(()), |judge| judge(pipeline, park, old, new))
    }

    pub fn with_profile(self, pipelines: &[Arc<Pipeline>]) -> Self {
        Self { of_profile: pipelines.to_vec(), ..self }
    }

    /// Those that are watched, and those of the profile that the flags left out. A topic of any is what it is.
    pub fn all_known(&self) -> Vec<Arc<Pipeline>> {
        self.all().iter().chain(&self.of_profile).cloned().collect()
    }

    /// Every pipeline must come in through this, since plans and runs take their formats from the registry.
    fn guarded(&self, pipeline: &Pipeline) -> Pipeline {
        let mut format = pipeline.format.clone();
        if pipeline.replays_to_origin() {
            format = with_skipped(format);
        }
        if let Some(only_staged) = self.only_staged.filter(|_| !pipeline.is_staged()) {
            let amend = Box::new(move |park: Park, record: &Record| Park {
                hazard: only_staged(record).or(park.hazard),
                ..park
            });
            format = Arc::new(AmendedFormat::new(format, amend));
        }
        if format.path_use() == PathUse::Routing {
            let decoder = self.schemas.decoder(&pipeline.dlq(), SchemaWait::Patiently).marking_exact(true).into();
            format = Arc::new(DecodingFormat { format, decoder });
        }
        Pipeline { format, ..pipeline.clone() }
    }

    /// Gives the pipeline its id. If its dead-letter topic already has a pipeline of that name, that one stays.
    pub fn add(&self, pipeline: &Pipeline) -> Arc<Pipeline> {
        let pipeline = &self.guarded(pipeline);
        let is_same = |known: &Arc<Pipeline>| known.name == pipeline.name && known.dlq() == pipeline.dlq();
        let before = self.all.rcu(|all| {
            let new = (!all.iter().any(is_same)).then(|| Pipeline { id: PipelineId(all.len()), ..pipeline.clone() });
            Vec::from_iter(all.iter().cloned().chain(new.map(Arc::new)))
        });
        self.get(PipelineId(before.iter().position(is_same).unwrap_or(before.len())))
    }

    /// Adds a discovered pipeline, or puts it in the place of the one that was discovered on its topic before.
    pub fn add_or_revise(&self, pipeline: &Pipeline) {
        let known =
            self.all().iter().find(|it| it.dlq_topic == pipeline.dlq_topic && it.name == pipeline.name).cloned();
        let Some(known) = known else { return drop(self.add(pipeline)) };
        if known.discovered != pipeline.discovered {
            let revised = Arc::new(Pipeline { id: known.id, ..self.guarded(pipeline) });
            self.all
                .rcu(|all| Vec::from_iter(all.iter().map(|it| if it.id == known.id { &revised } else { it }).cloned()));
        }
    }

    /// In the order in which they were added.
    pub fn all(&self) -> Arc<Vec<Arc<Pipeline>>> {
        self.all.load_full()
    }

    pub fn get(&self, id: PipelineId) -> Arc<Pipeline> {
        self.all.load()[id.0].clone()
    }

    /// The pipelines whose dead letters are on this topic. Several groups can share one.
    pub fn parking_on(&self, topic: &Topic) -> Vec<Arc<Pipeline>> {
        self.all.load().iter().filter(|pipeline| pipeline.dlq() == *topic).cloned().collect()
    }

    /// The pipeline of this dead-letter topic that a park's name for its group stands for, if any does.
    pub fn owner_of_group(&self, dlq_topic: &str, name: &str) -> Option<Arc<Pipeline>> {
        self.all.load().iter().find(|pipeline| pipeline.dlq_topic == dlq_topic && pipeline.is_own_group(name)).cloned()
    }

    /// The present name of the group that a park names.
    pub fn group_now(&self, dlq_topic: &str, name: &str) -> String {
        self.owner_of_group(dlq_topic, name).and_then(|owner| owner.group.clone()).unwrap_or_else(|| name.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::tests::pipeline;
    use crate::pipeline::{Discovered, HazardKind, ReplayTarget};

    #[test]
    fn threads_that_add_the_same_pipelines_agree_on_their_ids() {
        let registry = Registry::default();
        let add_all = || Vec::from_iter((0..50).map(|n| registry.add(&pipeline("a", &format!("dlq-{n}"))).id.0));
        std::thread::scope(|scope| {
            for thread in [(); 4].map(|()| scope.spawn(add_all)) {
                assert_eq!(thread.join().unwrap(), Vec::from_iter(0..50));
            }
        });
        assert_eq!((registry.all().len(), &*registry.get(PipelineId(7)).dlq_topic), (50, "dlq-7"));
    }

    #[test]
    fn only_a_staged_pipeline_escapes_the_hazard_whether_it_is_added_or_revised() {
        static HAZARD: Hazard = Hazard { kind: HazardKind::Misplaced, why: "" };
        let registry = Registry::new(|_| Some(&HAZARD), "input");
        let has_hazard = |id| registry.get(PipelineId(id)).format.park(&Record::default()).unwrap().hazard.is_some();
        let staging = ReplayTarget::Staging { topic: "staging".into(), group: "worker".into() };
        registry.add(&pipeline("origin", "dlq"));
        registry.add(&Pipeline { target: ReplayTarget::Input, ..pipeline("input", "dlq") });
        registry.add(&Pipeline { target: staging, ..pipeline("staged", "dlq") });
        assert_eq!([0, 1, 2].map(has_hazard), [true, true, false]);
        registry.add_or_revise(&Pipeline { discovered: Some(Discovered::default()), ..pipeline("staged", "dlq") });
        assert!(has_hazard(2));
    }

    #[test]
    fn a_group_is_found_by_any_of_its_names_but_only_on_its_own_topic() {
        let registry = Registry::default();
        registry.add(&pipeline("billing", "dlq"));
        registry.add(&Pipeline { group_aliases: vec!["old".into()], ..pipeline("shop", "dlq") });
        let names = ["old", "shop-retry-1000", "shopping"].map(|name| registry.group_now("dlq", name));
        assert_eq!(names, ["shop", "shop", "shopping"]);
        assert!(registry.owner_of_group("other", "shop").is_none());
    }
}
