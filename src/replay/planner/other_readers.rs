//! Finds who else reads a replay's target, and so will get its records again.

use crate::kafka::Cluster;
use crate::replay::plan::{PlanLine, PlanLineKind};
use crate::runtime::prelude::*;

/// How long the search for other readers of the target may take.
const READERS_WITHIN: Duration = Duration::from_secs(3);
/// How many of the groups that may or may not read the target are named.
const MOST_NAMED: usize = 5;
const LABEL: &str = "Other groups";

#[derive(Default)]
struct Readers {
    /// Groups with commits on a target.
    known: Vec<String>,
    /// Groups that may read a target without commits to show it, as share groups do. `None` if they cannot be listed.
    possible: Option<Vec<String>>,
    unasked: u64,
}

/// The plan's line about other readers. It says what was not checked, so that it cannot pass for complete.
pub fn other_readers(cluster: &Cluster, targets: &[String], own_group: Option<&str>) -> PlanLine {
    let Ok(consumers) = cluster.groups() else {
        return PlanLineKind::Risk.line(LABEL, "the groups cannot be listed, so others may get these records again");
    };
    let newer = cluster.groups_of_newer_kinds(&consumers).ok();
    let mut readers = Readers { possible: newer.as_ref().map(|_| Vec::new()), ..Readers::default() };
    let started = Instant::now();
    let newer = newer.into_iter().flatten().map(|group| (group, true));
    let groups = newer.chain(consumers.into_iter().map(|group| (group, false)));
    for (group, is_newer) in groups.filter(|(group, _)| Some(&**group) != own_group) {
        let reads = (started.elapsed() < READERS_WITHIN).then(|| has_commits(cluster, &group, targets)).flatten();
        match reads {
            Some(true) => readers.known.push(group),
            _ if is_newer => readers.possible.get_or_insert_default().push(group),
            Some(false) => {}
            None => readers.unasked += 1,
        }
    }
    readers.describe()
}

/// `None` if the group could not be asked.
fn has_commits(cluster: &Cluster, group: &str, targets: &[String]) -> Option<bool> {
    Some(cluster.committed_on(group, targets).ok()?.values().any(|offsets| !offsets.is_empty()))
}

impl Readers {
    fn describe(self) -> PlanLine {
        let may_be_others = self.unasked > 0 || self.possible.as_ref().is_some_and(|groups| !groups.is_empty());
        let kind = if self.known.is_empty() && !may_be_others { PlanLineKind::Routine } else { PlanLineKind::Risk };
        let mut parts = vec![match self.known.len() {
            0 => "no other group has commits on the target that this login can see".into(),
            1 => format!("{} reads the target too, and will get these records again", names(self.known, 1)),
            _ => format!("{} read the target too, and will get these records again", names(self.known, usize::MAX)),
        }];
        match self.possible {
            None => parts.push("share groups and Streams groups cannot be listed".into()),
            Some(groups) if groups.is_empty() => {}
            Some(groups) => parts.push(format!(
                "{} may read it (the topics of a share or Streams group cannot be listed)",
                names(groups, MOST_NAMED)
            )),
        }
        if self.unasked > 0 {
            parts.push(format!("{} could not be asked", plural(self.unasked, "group")));
        }
        kind.line(LABEL, parts.join("; "))
    }
}

fn names(groups: Vec<String>, most: usize) -> String {
    let named = groups.iter().sorted().take(most).map(|group| text::clean(group)).join(", ");
    if groups.len() > most { format!("{named} and {} more", groups.len() - most) } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_was_not_checked_is_said() {
        assert_eq!(
            Readers { known: Vec::new(), possible: None, unasked: 2 }.describe().text,
            "no other group has commits on the target that this login can see; share groups and Streams groups cannot \
             be listed; 2 groups could not be asked"
        );
        let possible = Some((1..=7).map(|n| format!("s{n}")).collect());
        let words = Readers { known: vec!["billing".into()], possible, unasked: 0 }.describe().text;
        assert!(
            words.contains("billing reads the target too, and will get these records again; s1, s2, s3, s4, s5 and 2")
        );
    }

    #[test]
    fn it_is_a_risk_unless_every_group_was_asked_and_none_reads_the_target() {
        let is_risk = |known, unasked| {
            Readers { known, possible: Some(Vec::new()), unasked }.describe().kind == PlanLineKind::Risk
        };
        assert_eq!([is_risk(vec![], 0), is_risk(vec![], 1), is_risk(vec!["audit".into()], 0)], [false, true, true]);
    }
}
