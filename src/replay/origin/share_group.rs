//! A share group acknowledges records one by one, and has no commits. librdkafka can only tell that it exists.

use crate::kafka::Cluster;
use crate::pipeline::Pipeline;
use crate::replay::{ReplaySettings, answered};
use crate::runtime::prelude::*;

/// What shows that a pipeline's group reads a topic, and that it has read a record.
#[derive(Clone, Debug, PartialEq)]
pub enum GroupProgress {
    Commits,
    /// Nothing does, since it is a share group.
    Hidden,
    /// Its parks are a share group's, and no such group was found. This says so, with the remedy.
    NoGroup(String),
}

/// Parks alone do not make a share group, since anyone can write their headers.
pub fn group_progress(cluster: &Cluster, pipeline: &Pipeline, group: &str) -> Result<GroupProgress> {
    if !pipeline.format.is_share_group() {
        return Ok(GroupProgress::Commits);
    }
    let has_commits = |all: BTreeMap<_, BTreeMap<_, _>>| all.values().any(|commits| !commits.is_empty());
    Ok(match answered(cluster.all_commits(group))?.map(has_commits) {
        Ok(true) => GroupProgress::Commits,
        Ok(false) if cluster.is_of_newer_kind(group)? => GroupProgress::Hidden,
        Ok(false) => GroupProgress::NoGroup(format!(
            "there is no share group `{}`, so nothing may be reading its topic; check --group, and start the consumer",
            text::shorten(group, 80)
        )),
        Err(error) => GroupProgress::NoGroup(error.message),
    })
}

/// The topics of a share group cannot be listed, so a pipeline that was given one takes replays to no other.
pub fn other_topic(pipeline: &Pipeline, topic: &str) -> Option<String> {
    let own = pipeline.topic.as_ref().filter(|own| *own != topic && pipeline.discovered.is_none())?;
    Some(format!(
        "their target `{topic}` is not the pipeline's topic `{own}`, and what a share group reads cannot be seen; if it \
         reads both, remove `topic` from the profile"
    ))
}

/// What a plan says in place of a promise to confirm.
pub fn no_outcome(group: &str, settings: &ReplaySettings) -> String {
    format!(
        "what becomes of the records cannot be learnt: {group} is a share group, whose topics, progress and lag parkwatch cannot see. A record that \
         parks again shows as re-parked, also after the run. The others end as `unknown` after {}, and no plan sends \
         them again unless you include them",
        text::age(settings.watch_for_parks().as_millis() as i64)
    )
}
