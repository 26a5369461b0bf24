//! A park's fields under the names that its pipeline has for them.

use crate::filter::Field;
use crate::pipeline::Pipeline;
use crate::tui::prelude::*;

/// The word that all these pipelines have for a field, or else `usual`.
pub fn own_word(pipelines: impl IntoIterator<Item = Arc<Pipeline>>, field: Field, usual: &str) -> String {
    let word = pipelines.into_iter().map(|pipeline| pipeline.format.words().of(field)).all_equal_value();
    clean(word.ok().flatten().as_deref().unwrap_or(usual)).into_owned()
}
