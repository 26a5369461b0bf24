//! What to say of a field or a metric that was never seen.

use crate::runtime::prelude::*;

const MOST_SUGGESTED: usize = 3;

/// "; did you mean `a` or `b`?", or nothing. Only what follows the last dot is compared, so a field is found under
/// another parent, or among the headers.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let leaf = |name: &str| name.rsplit('.').next().unwrap_or_default().trim_matches('"').to_lowercase();
    let wanted = leaf(name);
    let scored = known.into_iter().map(|other| (strsim::jaro_winkler(&wanted, &leaf(other)), other));
    let near = scored.filter(|(score, _)| *score > 0.8).sorted_by(|a, b| b.0.total_cmp(&a.0)).take(MOST_SUGGESTED);
    match near.map(|(_, name)| format!("`{name}`")).join(" or ") {
        names if names.is_empty() => names,
        names => format!("; did you mean {names}?"),
    }
}
