//! Whether a deploy hurt, as a whole and in words.

use serde::Serializer;

use super::change::{ChangeKind, ChangeResult, SignalChange};
use super::processes::{Deploy, DeploySign};
use crate::record::text::{age, clean, table};
use crate::runtime::Report;
use crate::runtime::prelude::*;

const NO_WORK: &str =
    "Nothing shows the service at work: no running consumer group was found, and no metric is watched.";

#[derive(Clone, Debug, Default)]
pub struct DeployReport {
    pub deploy: Option<Deploy>,
    /// The most worrying first.
    pub signals: Vec<SignalChange>,
    /// Why there is no deploy, or why harm may have gone unseen.
    pub gap: Option<String>,
    /// No dead-letter topic is known for its consumers.
    pub lacks_parks: bool,
    pub as_of: Millis,
}

impl DeployReport {
    pub(super) fn new(deploy: Deploy, mut signals: Vec<SignalChange>, gap: Option<String>, as_of: Millis) -> Self {
        // Quiet topics may be passed over only if something else shows work being done.
        let shows_work = |row: &SignalChange| matches!(row.kind, ChangeKind::Metric | ChangeKind::Throughput);
        if !signals.iter().any(|row| shows_work(row) && row.is_required) {
            signals.iter_mut().for_each(|row| row.is_required |= shows_work(row));
        }
        signals.sort_by_key(|row| {
            (row.result != ChangeResult::Worse, !row.is_new, !row.is_required, row.result, row.kind)
        });
        // A service that has stopped parks nothing either.
        let gap = gap.or((!signals.iter().any(shows_work)).then(|| NO_WORK.into()));
        Self { deploy: Some(deploy), signals, gap, lacks_parks: false, as_of }
    }

    pub fn worse(&self) -> impl Iterator<Item = &SignalChange> {
        self.signals.iter().filter(|row| row.result == ChangeResult::Worse)
    }

    /// The signals that keep the deploy from being cleared.
    pub fn awaited(&self) -> impl Iterator<Item = &SignalChange> {
        self.signals.iter().filter(|row| row.is_required && row.result == ChangeResult::TooLittleData)
    }

    pub fn result(&self) -> ChangeResult {
        let worst = self.signals.iter().filter(|row| row.is_required).map(|row| row.result).min();
        match worst {
            _ if self.worse().next().is_some() => ChangeResult::Worse,
            Some(worst) if self.gap.is_none() => worst,
            _ => ChangeResult::TooLittleData,
        }
    }

    /// The result in a few words.
    pub fn headline(&self) -> String {
        match (self.result(), self.worse().collect_vec().split_first()) {
            _ if self.deploy.is_none() => "no deploy seen".into(),
            (_, Some((first, []))) => format!("worse: {}", first.title()),
            (_, Some((first, more))) => format!("worse: {}, and {} more", first.title(), more.len()),
            (ChangeResult::TooLittleData, _) => "too little data to tell".into(),
            _ => "nothing is worse".into(),
        }
    }

    /// What was compared with what, and anything that is missing.
    pub fn setting(&self) -> Vec<String> {
        let describe = |deploy: &Deploy| {
            let sign = match deploy.known_by {
                DeploySign::StartTimes => "by the pods' start times",
                DeploySign::Label => "by the pods' label",
                DeploySign::Given => "as given",
                DeploySign::FirstNewRecord => "by the first new record",
                DeploySign::StartOfCheck => "taken as the start of this check; --deployed-at gives the true time",
            };
            let began = deploy.started_at.map(|at| format!(" began {} ago", age(self.as_of - at)));
            let pods = (deploy.new_pods + deploy.old_pods > 0).then(|| {
                format!(": {} on new code, {} on old", plural(deploy.new_pods as u64, "pod"), deploy.old_pods)
            });
            format!("The deploy{}, {sign}{}.", began.unwrap_or_default(), pods.unwrap_or_default())
        };
        let no_parks = self.lacks_parks.then(|| "Parks are not judged: no dead-letter topic is known for it.".into());
        self.deploy
            .iter()
            .map(describe)
            .chain(self.gap.iter().map(|gap| clean(gap).into_owned()))
            .chain(no_parks)
            .collect()
    }
}

impl Serialize for DeployReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct DeployJson<'a> {
            result: ChangeResult,
            #[serde(flatten)]
            deploy: &'a Option<Deploy>,
            signals: &'a [SignalChange],
            new_causes: Vec<&'a str>,
            gap: &'a Option<String>,
        }
        let Self { deploy, signals, gap, .. } = self;
        let new_causes = signals.iter().filter(|row| row.is_new).map(|row| row.signal.as_str()).collect();
        DeployJson { result: self.result(), deploy, signals, new_causes, gap }.serialize(serializer)
    }
}

impl Report for DeployReport {
    fn text(&self) -> String {
        let cells = |row: &SignalChange| {
            let signal = row.note.iter().fold(row.title(), |title, note| format!("{title}: {note}"));
            vec![row.result.to_string(), row.levels(), row.size(), signal]
        };
        let rows = (!self.signals.is_empty())
            .then(|| table(&["RESULT", "OLD → NEW", "CHANGE (INTERVAL)", "SIGNAL"], self.signals.iter().map(cells)));
        let headline = format!("Did it hurt? {}", clean(&self.headline()));
        [headline].into_iter().chain(self.setting()).chain(rows).join("\n")
    }
}
