//! All the texts that one pipeline's parks share: a pool for each column, the shapes, and the causes made of those.

use super::causes::LatestCauses;
use super::names::{COLUMNS, TextColumn, TextPool};
use super::shape_pool::ShapePool;
use crate::runtime::prelude::*;

#[derive(Debug, Default)]
pub(super) struct ParkTexts {
    pub columns: [TextPool; COLUMNS],
    pub shapes: ShapePool,
    pub causes: Mutex<LatestCauses>,
}

impl std::ops::Index<TextColumn> for ParkTexts {
    type Output = TextPool;

    fn index(&self, column: TextColumn) -> &TextPool {
        &self.columns[column as usize]
    }
}
