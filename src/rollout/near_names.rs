//! What to say of a field or a metric that was never seen.

use crate::runtime::prelude::*;

const MOST_SUGGESTED: usize = 3;

/// "; did you mean `a` or `b`?", or nothing. Only what follows the last dot is compared, so a field is found under
/// another parent, or among the headers.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let leaf = |name: &str| name.rsplit('.').next().unwrap_or_default().trim_matches('"').to_lowercase();
    text::suggesting(text::near(name, known, leaf).into_iter().take(MOST_SUGGESTED))
}
