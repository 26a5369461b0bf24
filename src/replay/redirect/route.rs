//! Decides who settles the parks that go to a topic of the operator's choice, or that they go as copies.

use crate::kafka::check_topic_name;
use crate::pipeline::{Pipeline, TopicReaders, works_for};
use crate::replay::ledger::Redirect;
use crate::replay::origin::GroupSearch;
use crate::replay::origin::retries::is_retry_topic_of;
use crate::replay::plan::{Candidate, Choices, Proposal, Reason};
use crate::replay::{DoneWhen, ReplayContext, write_problem};
use crate::runtime::prelude::*;

impl ReplayContext {
    /// Points a plan at the topic that the operator chose, unless its records would go there anyway. Fails if they
    /// cannot go there at all.
    pub fn redirect(&self, proposal: &mut Proposal, candidates: &mut [Candidate], choices: &Choices) -> Result<()> {
        let (pipeline, named) = (&proposal.pipeline.clone(), choices.settled_by.as_deref());
        let Some(topic) = choices.to.as_deref() else {
            ensure!(named.is_none(), "a group that settles the parks can be named only with a topic to send them to");
            return Ok(());
        };
        let asked_for = candidates.iter().filter(|candidate| candidate.is_asked_for());
        let origins = asked_for.filter_map(|it| it.origin(pipeline));
        let origins = origins.filter(|origin| check_topic_name(origin).is_ok());
        let origins = BTreeSet::from_iter(origins).into_iter().map(String::from).collect_vec();
        let is_usual_group = named.is_none() || named == pipeline.target_group();
        if pipeline.target_topic() == Some(topic) && is_usual_group {
            return Ok(());
        }
        proposal.plan.targets = vec![topic.to_owned()];
        self.check_chosen_target(pipeline, topic).context("refused, and nothing was written")?;
        let (cluster, failed) = (self.target_cluster(pipeline)?, pipeline.group.as_deref());
        let search = GroupSearch::new(self, pipeline)?;
        let reader = match (named, failed) {
            _ if !pipeline.replays_to_origin() => None,
            (Some(named), _) => Some((named.to_owned(), "which you named")),
            (None, Some(failed)) if search.reads(failed, topic)? => Some((failed.to_owned(), "which failed on them")),
            (None, Some(failed)) => {
                let group = search.retry_group(failed, &origins, topic)?;
                group.map(|group| (group, "which retries for the group that failed on them"))
            }
            (None, None) => None,
        };
        let is_origin = origins.iter().any(|origin| origin == topic);
        if is_origin && origins.len() == 1 && reader.as_ref().is_none_or(|(group, _)| Some(&**group) == failed) {
            proposal.plan.targets.clear();
            return Ok(());
        }
        proposal.refusals.extend(write_problem(self, cluster, topic));
        let is_retry_topic = origins.iter().any(|origin| is_retry_topic_of(pipeline, topic, origin));
        let mut redirect = Redirect { origins, ..Redirect::default() };
        if let Some((group, why)) = reader {
            if failed.is_none() {
                let unknown = "the group that failed on these parks is not known; give --group";
                proposal.refusals.push(pipeline.problem().unwrap_or(unknown).into());
            }
            if named.is_some() && !search.reads(&group, topic)? {
                proposal.refusals.push(format!(
                    "the group `{group}` has no commits on `{topic}` and no member that reads it, so it cannot settle \
                     these parks; check the name, and start the consumer"
                ));
            }
            if is_retry_topic && named.is_none() {
                leave_out_other_origins(pipeline, topic, candidates);
            }
            redirect.private = is_private(pipeline, &group, topic, &redirect.origins, &TopicReaders::ask(cluster));
            proposal.advise("Settled by", format!("{group}, {why}. Its commits mark the parks as replayed"));
            redirect.reader = Some(group);
        } else {
            if is_origin {
                proposal.refusals.push(format!("some of these parks came from `{topic}`, so no copy may go there"));
            } else if is_retry_topic {
                proposal.refusals.push(format!(
                    "`{topic}` is a retry topic, whose group would process a copy of a park that still waits; start that \
                     group, or name it with --settled-by"
                ));
            }
            proposal.warn("Copies", why_copies(pipeline, topic));
            (proposal.plan.proof, proposal.plan.canary) = (DoneWhen::Copied, 0);
        }
        proposal.plan.redirect = Some(redirect);
        Ok(())
    }
}

/// A retry topic's listener may drop a record that is not of its own main topic.
fn leave_out_other_origins(pipeline: &Pipeline, topic: &str, candidates: &mut [Candidate]) {
    let why: Arc<str> = format!("{topic} is the retry topic of another topic than theirs").into();
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_asked_for()) {
        if candidate.origin(pipeline).is_some_and(|origin| !is_retry_topic_of(pipeline, topic, origin)) {
            candidate.object(Reason::UnsafeTarget, why.clone());
        }
    }
}

/// The ledger keeps no origin of a park that is left out, since that is any text from its headers.
pub fn drop_unused_origins(proposal: &mut Proposal, candidates: &[Candidate], include: &[Reason]) {
    let going = candidates.iter().filter(|candidate| candidate.goes(include));
    let used = HashSet::<&str>::from_iter(going.filter_map(|candidate| candidate.origin(&proposal.pipeline)));
    proposal.plan.redirect.iter_mut().for_each(|redirect| redirect.origins.retain(|origin| used.contains(&**origin)));
}

fn why_copies(pipeline: &Pipeline, topic: &str) -> String {
    let why = match (pipeline.target_topic(), &pipeline.group) {
        (Some(own), _) => format!("only a replay through {own} can settle them"),
        (None, Some(group)) => format!(
            "neither {group} nor a retry group of it is seen to read {topic}. If another group processes them there, \
             name it with --settled-by"
        ),
        (None, None) => "the group that failed on them is not known".into(),
    };
    format!("these go as copies and the parks keep waiting, since {why}")
}

/// Whether no group that could have parks of the same records gets them from `topic`.
fn is_private(pipeline: &Pipeline, reader: &str, topic: &str, origins: &[String], readers: &TopicReaders) -> bool {
    let is_own = |group: &String| pipeline.is_own_group(group);
    let mut others_on_origins = origins.iter().flat_map(|origin| readers.of(origin)).filter(|group| !is_own(group));
    readers.is_whole
        && readers.of(topic).iter().all(|group| group == reader || is_own(group))
        && !others_on_origins.any(|group| works_for(reader, group))
}

/// One topic cannot be for several groups: its reader would be given records that only another failed on.
pub fn refuse_several_groups(proposals: &mut [Proposal]) {
    let mut sending = proposals.iter_mut().filter(|proposal| !proposal.is_empty()).collect_vec();
    if sending.len() > 1
        && sending.iter().any(|it| !it.plan.is_copy())
        && sending.iter().any(|it| it.plan.redirect.is_some())
    {
        let why = "the parks are of several pipelines or groups, and the target is for one; choose it with --pipeline and \
                   --group, or a filter";
        sending.iter_mut().for_each(|proposal| proposal.refusals.push(why.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::fixtures::pipeline;

    #[test]
    fn a_target_is_private_only_if_no_group_that_could_have_parked_its_records_is_seen_to_get_them() {
        let check = |reader, on_target: &[&str], is_whole| {
            let mut readers = TopicReaders::default();
            readers.is_whole = is_whole;
            ["processor", "audit"].into_iter().for_each(|group| readers.add(group, "raw".into()));
            on_target.iter().for_each(|group| readers.add(group, "other".into()));
            is_private(&pipeline(), reader, "other", &["raw".into()], &readers)
        };
        assert!(check("processor-retry", &["processor-retry"], true) && check("mender", &["mender"], true));
        assert!(!check("processor-retry", &["processor-retry", "audit-retry"], true));
        assert!(!check("audit", &["audit"], true) && !check("audit-retry", &[], true));
        assert!(!check("processor", &["processor"], false));
    }
}
