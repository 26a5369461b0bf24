//! Where a list and its detail go.

use crate::tui::prelude::*;

/// The least width at which a list and its detail each have the room of a small terminal, or nearly.
const SIDE_BY_SIDE: u16 = 150;

pub fn is_wide(area: Rect) -> bool {
    area.width >= SIDE_BY_SIDE
}

/// In a wide area the list takes `list_percent` of the width, and the detail stands at its right. In a narrow one the
/// detail takes the last `detail_rows` rows.
pub fn list_and_detail(area: Rect, list_percent: u16, detail_rows: u16) -> [Rect; 2] {
    if is_wide(area) {
        horizontal![==list_percent%, *=1].areas(area)
    } else {
        vertical![*=1, ==detail_rows].areas(area)
    }
}
