//! Finds who else reads a replay's target, and so will get its records again.

use std::time::{Duration, Instant};

use crate::formats::text::plural;
use crate::io::kafka::Cluster;

/// How long the search for other readers of the target may take.
const READERS_WITHIN: Duration = Duration::from_secs(3);

pub(super) fn other_readers(cluster: &Cluster, targets: &[String], own_groups: &[&str]) -> String {
    let Ok(groups) = cluster.groups() else { return "unknown, since the groups cannot be listed".into() };
    let others: Vec<_> = groups.iter().filter(|group| !own_groups.contains(&group.as_str())).collect();
    let (started, mut readers, mut unasked) = (Instant::now(), Vec::new(), 0);
    for group in others {
        let commits = |topic: &String| cluster.committed(group, topic).map(|commits| !commits.is_empty());
        match (started.elapsed() < READERS_WITHIN).then(|| targets.iter().map(commits).collect::<Result<Vec<_>, _>>()) {
            Some(Ok(reads)) => readers.extend(reads.contains(&true).then_some(group.as_str())),
            _ => unasked += 1,
        }
    }
    readers.sort_unstable();
    let found = match readers.as_slice() {
        [] => "no other group that this login can see".into(),
        readers => format!("{}, which will get these records again", readers.join(", ")),
    };
    if unasked == 0 { found } else { format!("{found}; {} could not be asked", plural(unasked, "group")) }
}
