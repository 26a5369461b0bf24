//! A rollout of the user's own as JSON, where the two forms are `new` and `old`.

use serde_json::{Value, json};

use super::busy_topic::BusyTopicReport;
use super::fleet::FleetReport;
use super::pod::PodReport;
use super::share::Window;
use super::spec::RolloutForm;
use super::verdict::Rollout;

impl Rollout<'_> {
    pub(super) fn own_json(&self) -> Value {
        let fleet = self.fleet().filter(|(fleet, _)| fleet.as_of.is_some());
        json!({
            "name": self.name(),
            "wire": self.topic.map(wire),
            "metrics": fleet.map(|(fleet, form)| self.metrics_json(fleet, form)),
            "verdict": (self.form == RolloutForm::Own).then(|| self.verdict()),
            "deploy": self.deploy,
        })
    }

    fn metrics_json(&self, fleet: &FleetReport, form: RolloutForm) -> Value {
        let counts = form == RolloutForm::Own;
        let pod = |pod: &PodReport| {
            let counted = counts.then_some(pod);
            json!({
                "name": pod.name,
                "state": form.pod_state(pod.state).replace(' ', "_"),
                "code": self.code_of(pod),
                "error": pod.error,
                "new": counted.and_then(|pod| pod.new),
                "old": counted.and_then(|pod| pod.old),
                "share": counted.and_then(|pod| pod.share),
                "rate": counted.and_then(|pod| pod.rate),
                "started_at": pod.started_at,
                "scraped_at": pod.scraped_at,
            })
        };
        let counted = Some(fleet).filter(|fleet| counts && fleet.problems.is_empty());
        json!({
            "new": counted.and_then(|fleet| fleet.new),
            "old": counted.and_then(|fleet| fleet.old),
            "share": counted.and_then(|fleet| fleet.share),
            "windows": counted.map(|fleet| windows(&fleet.windows)),
            "pods": Vec::from_iter(fleet.pods.iter().map(pod)),
            "restarts": fleet.restarts,
            "problems": fleet.problems,
        })
    }

    /// `new` or `old`, where a deploy tells the pods apart.
    pub fn code_of(&self, pod: &PodReport) -> Option<&'static str> {
        let is_new = self.pods?.deploy.as_ref()?.is_new_pod(&pod.name)?;
        Some(if is_new { "new" } else { "old" })
    }
}

fn wire(topic: &BusyTopicReport) -> Value {
    let (caveats, covered) = (&topic.caveats, topic.coverage.overall());
    let counted = caveats.problems.is_empty().then_some(&topic.wire);
    json!({
        "records": topic.wire.records,
        "new": counted.map(|wire| wire.new),
        "old": counted.map(|wire| wire.old),
        "undecoded": caveats.unjudged,
        "share": topic.wire.share,
        "coverage": covered.fraction,
        "margin": counted.and(covered.margin),
        "expired": topic.expired,
        "windows": counted.map(|wire| windows(&wire.windows)),
        "senders": topic.wire.senders,
        "problems": caveats.problems,
        "notes": caveats.notes,
    })
}

fn windows(windows: &[Window]) -> Value {
    let window = |Window { minutes, covered_seconds, split, share, .. }: &Window| json!({ "minutes": minutes, "covered_seconds": covered_seconds, "new": split.new, "old": split.old, "share": share });
    windows.iter().map(window).collect()
}
