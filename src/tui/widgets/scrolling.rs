//! What scrolls: the one table behind every list, and wrapped text.

use crate::tui::prelude::*;

#[derive(Clone, Debug)]
pub struct Column {
    title: String,
    width: ColumnWidth,
    alignment: Alignment,
    least_table_width: u16,
}

#[derive(Clone, Copy, Debug)]
enum ColumnWidth {
    Cells(u16),
    Weight(u16),
}

const COLUMN_GAP: u16 = 2;

impl Column {
    pub fn left(title: impl Into<String>, width: u16) -> Self {
        Self { title: title.into(), width: ColumnWidth::Cells(width), alignment: Alignment::Left, least_table_width: 0 }
    }

    pub fn right(title: impl Into<String>, width: u16) -> Self {
        Self { alignment: Alignment::Right, ..Self::left(title, width) }
    }

    /// A column as wide as its text. Where room is short, it gets a share by `weight` of what the others leave.
    pub fn fill(title: impl Into<String>, weight: u16) -> Self {
        Self { width: ColumnWidth::Weight(weight.max(1)), ..Self::left(title, 0) }
    }

    /// Hides the column in a table narrower than `width`.
    pub fn when_wider(self, width: u16) -> Self {
        Self { least_table_width: width, ..self }
    }

    pub fn only_if(self, is_wanted: bool) -> Self {
        if is_wanted { self } else { self.when_wider(u16::MAX) }
    }
}

/// The width of each column in a table `width` cells wide, given how wide each one's text is.
fn column_widths(columns: &[(&Column, u16)], width: u16) -> Vec<u16> {
    let (mut widths, mut fills) = (vec![0; columns.len()], Vec::new());
    for (at, (column, needed)) in columns.iter().enumerate() {
        match column.width {
            ColumnWidth::Cells(cells) => widths[at] = cells,
            ColumnWidth::Weight(weight) => fills.push((at, u32::from(weight), u32::from(*needed))),
        }
    }
    let gaps = COLUMN_GAP * columns.len().saturating_sub(1) as u16;
    let mut room = u32::from(widths.iter().fold(width.saturating_sub(gaps), |room, cells| room.saturating_sub(*cells)));
    let mut weights: u32 = fills.iter().map(|(_, weight, _)| weight).sum();
    // The modest ones go first, and leave what they do not need to the others.
    fills.sort_by_key(|(_, weight, needed)| needed / weight);
    for (at, weight, needed) in fills {
        let taken = needed.min(room * weight / weights);
        (widths[at], room, weights) = (taken as u16, room - taken, weights - weight);
    }
    widths
}

/// A cursor and scroll position over rows that are each known by a `K`. The cursor follows its row when rows move.
#[derive(Debug)]
pub struct Table<K> {
    selected: Option<K>,
    /// The number of the cursor's row when the table was last drawn.
    pub index: usize,
    /// Rows to move at the next draw, once the selected row has been found again.
    pending: isize,
    offset: usize,
    height: usize,
    len: usize,
    /// The widest text that each column has had. It never shrinks, so that columns hold still while rows scroll.
    widest: Vec<u16>,
    /// Whether the cursor is drawn. Turn it off while another pane has the keys.
    pub focused: bool,
    has_scrollbar: bool,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self {
            selected: None,
            index: 0,
            pending: 0,
            offset: 0,
            height: 1,
            len: 0,
            widest: Vec::new(),
            focused: true,
            has_scrollbar: true,
        }
    }
}

impl<K: PartialEq> Table<K> {
    /// A table that takes no keys, and so has no cursor and no scrollbar.
    pub fn plain() -> Self {
        Self { focused: false, has_scrollbar: false, ..Self::default() }
    }

    /// The row that was under the cursor when the table was last drawn. The shell draws between any two keys.
    pub fn selected(&self) -> Option<&K> {
        self.selected.as_ref()
    }

    /// The row of `rows` that is under the cursor.
    pub fn pick<'r, T>(&self, rows: &'r [T], key: impl Fn(&T) -> K) -> Option<&'r T> {
        rows.iter().find(|row| Some(key(row)) == self.selected)
    }

    pub fn select(&mut self, key: K) {
        self.selected = Some(key);
    }

    /// The numbers of the rows that were last drawn.
    pub fn in_sight(&self) -> std::ops::Range<usize> {
        self.offset..self.len.min(self.offset + self.height)
    }

    /// Moves the cursor if `action` is a vertical move, and says whether it was.
    pub fn act(&mut self, action: Action) -> bool {
        let Some(rows) = rows_moved(action, self.height) else { return false };
        self.pending = self.pending.saturating_add(rows);
        true
    }

    /// Draws `rows`, with one cell for each column. `cells` is asked only for the rows in sight.
    /// There is no heading if no column has a title.
    #[expect(clippy::too_many_arguments)]
    pub fn draw<'a, T>(
        &mut self,
        area: Rect,
        buf: &mut Buffer,
        theme: &Theme,
        columns: &[Column],
        rows: &'a [T],
        key: impl Fn(&T) -> K,
        cells: impl Fn(&'a T) -> Vec<Line<'a>>,
    ) {
        let heading = u16::from(columns.iter().any(|column| !column.title.is_empty()));
        let [head, body] = Layout::vertical([Constraint::Length(heading), Constraint::Fill(1)]).areas(area);
        self.place_cursor(rows.len(), usize::from(body.height).max(1), |at| key(&rows[at]));

        let titles = columns.iter().map(|column| Line::styled(column.title.as_str(), theme.heading)).collect_vec();
        let in_sight = rows.iter().skip(self.offset).take(body.height.into()).map(cells).collect_vec();
        self.widest.resize(columns.len(), 0);
        for (at, cell) in in_sight.iter().chain([&titles]).flat_map(|row| row.iter().enumerate()) {
            let Some(widest) = self.widest.get_mut(at) else { continue };
            *widest = u16::try_from(cell.width()).unwrap_or(u16::MAX).max(*widest);
        }
        let is_shown = |column: &Column| area.width >= column.least_table_width;
        let shown = columns.iter().zip(self.widest.iter().copied()).filter(|(column, _)| is_shown(column));
        let widths = column_widths(&shown.collect_vec(), area.width).into_iter().map(Constraint::Length);
        let slots = Layout::horizontal(widths).spacing(COLUMN_GAP).split(area);
        let draw_row = |row: Rect, buf: &mut Buffer, cells: Vec<Line>| {
            let shown = columns.iter().zip(cells).filter(|(column, _)| is_shown(column));
            for ((column, cell), slot) in shown.zip(slots.iter()) {
                lines(slot.intersection(row), buf, [cell.alignment(column.alignment)]);
            }
        };
        draw_row(head, buf, titles);
        for ((row, at), cells) in body.rows().zip(self.offset..).zip(in_sight) {
            draw_row(row, buf, cells);
            if at == self.index && self.focused {
                highlight(row, buf, theme);
            }
        }
        if self.has_scrollbar {
            scrollbar(body, buf, theme, self.offset, rows.len());
        }
    }

    /// Finds the selected row again, applies the pending move, and scrolls the cursor into sight.
    fn place_cursor(&mut self, len: usize, height: usize, key: impl Fn(usize) -> K) {
        let is_selected = |at: &usize| self.selected.as_ref().is_none_or(|selected| key(*at) == *selected);
        let found = (self.index..len).take(1).chain(0..len).find(is_selected).unwrap_or(self.index);
        self.index = found.saturating_add_signed(std::mem::take(&mut self.pending)).min(len.saturating_sub(1));
        self.selected = (len > 0).then(|| key(self.index));
        (self.height, self.len) = (height, len);
        self.offset = self.offset.clamp((self.index + 1).saturating_sub(height), self.index);
        self.offset = self.offset.min(len.saturating_sub(height));
    }
}

/// Marks a row as the cursor's, with a pointer in the panel's padding so that colour is not the only sign.
fn highlight(row: Rect, buf: &mut Buffer, theme: &Theme) {
    buf.set_style(row, Style::new().not_dim().patch(theme.selected));
    // In reverse video a sparkline would hang upside down.
    for at in row.positions() {
        if let Some(cell) = buf.cell_mut(at).filter(|cell| matches!(cell.symbol().parse(), Ok('▁'..='█'))) {
            cell.modifier.remove(Modifier::REVERSED);
        }
    }
    if let Some(cell) = row.x.checked_sub(1).and_then(|x| buf.cell_mut((x, row.y))) {
        cell.set_symbol("▸").set_style(theme.key);
    }
}

/// How far a vertical move goes in a window of `height` rows.
fn rows_moved(action: Action, height: usize) -> Option<isize> {
    let page = height.saturating_sub(1).max(1).cast_signed();
    match action {
        Action::Up => Some(-1),
        Action::Down => Some(1),
        Action::PageUp => Some(-page),
        Action::PageDown => Some(page),
        Action::Top => Some(isize::MIN),
        Action::Bottom => Some(isize::MAX),
        _ => None,
    }
}

/// Text that scrolls. It is wrapped on every draw, so use a `Table` past a few thousand lines.
#[derive(Debug, Default)]
pub struct Pager {
    offset: usize,
    height: usize,
    below: usize,
}

impl Pager {
    /// Scrolls if `action` is a vertical move, and says whether it was.
    pub fn act(&mut self, action: Action) -> bool {
        let Some(rows) = rows_moved(action, self.height) else { return false };
        self.offset = self.offset.saturating_add_signed(rows);
        true
    }

    /// Such as "↓ 3 lines more (j)", or nothing if the last draw reached the end of the text.
    pub fn more_below(&self, keys: &Keymap) -> String {
        match self.below {
            0 => String::new(),
            rows => format!("↓ {} more ({})", plural(rows as u64, "line"), keys.name(Action::Down)),
        }
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme, text: &[Line]) {
        let rows: Vec<_> = text.iter().flat_map(|line| wrap(line, area.width)).collect();
        self.height = usize::from(area.height);
        let last = rows.len().saturating_sub(self.height);
        self.offset = self.offset.min(last);
        self.below = last - self.offset;
        scrollbar(area, buf, theme, self.offset, rows.len());
        lines(area, buf, rows.into_iter().skip(self.offset));
    }
}

/// Draws a scrollbar's thumb on the border of the panel whose inside is `area`, or else just to its right.
fn scrollbar(area: Rect, buf: &mut Buffer, theme: &Theme, offset: usize, len: usize) {
    let height = usize::from(area.height);
    if len <= height || height == 0 {
        return;
    }
    let size = (height * height / len).max(1);
    let top = (offset * (height - size)).div_ceil(len - height);
    for y in (area.y..area.bottom()).skip(top).take(size) {
        let on_border = buf.cell((area.right() + 1, y)).is_some_and(|cell| cell.symbol() == "│");
        if let Some(cell) = buf.cell_mut((area.right() + u16::from(on_border), y)) {
            cell.set_symbol("┃").set_style(Style::new().not_dim().patch(theme.accent));
        }
    }
}
