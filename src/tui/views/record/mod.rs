//! One record with every byte: its park and that event's history, its key, its headers and its value.

mod by_hand;
mod content;
mod document;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::bytes::{Regex, RegexBuilder};
use strum::VariantArray;

use self::by_hand::HandEdit;
use self::content::BodyMode;
use self::document::{Document, DocumentRow, EntryKind};
use super::replays;
use crate::kafka::Topic;
use crate::parks::Selection;
use crate::pipeline::Pipeline;
use crate::record::RecordPart;
use crate::replay::EventHistory;
use crate::schema::{MissedSchemas, SchemaWait, TopicDecoder};
use crate::tui::prelude::*;

enum RecordLoad {
    Fetching(Task<Option<(Arc<Record<'static>>, EventHistory)>>),
    Shown(Arc<Record<'static>>, EventHistory),
    Failed(String),
}

pub struct RecordView {
    topic: Topic,
    position: Position,
    stage: RecordLoad,
    /// It never waits. The record is shown at once, and again when its schema has come.
    decoder: TopicDecoder,
    awaits_schema: bool,
    mode: BodyMode,
    document: Document,
    /// A row is known by where its text starts, which folding leaves as it is.
    table: Table<usize>,
    prompt: Option<Prompt>,
    sought: Option<Regex>,
    preparing_edit: Option<Task<HandEdit>>,
    hand_edit: Option<Rc<HandEdit>>,
}

impl RecordView {
    pub fn open(topic: Topic, position: Position, cx: &mut Cx) {
        cx.push(Self::new(topic, position, cx));
    }

    pub fn new(topic: Topic, position: Position, cx: &Cx) -> Self {
        let stage = RecordLoad::Fetching(cx.app.record(topic.clone(), position));
        let (mode, document, table) = Default::default();
        let decoder = cx.app.context.decoder(&topic, SchemaWait::Never);
        Self {
            topic,
            position,
            stage,
            decoder,
            awaits_schema: false,
            mode,
            document,
            table,
            prompt: None,
            sought: None,
            preparing_edit: None,
            hand_edit: None,
        }
    }

    /// Draws it without a cursor, beside a list that has the keys.
    pub fn preview(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        self.table.focused = false;
        self.draw(area, buf, scene);
    }

    /// The pipeline whose dead letter it is.
    fn pipeline(&self, scene: &Scene) -> Option<Arc<Pipeline>> {
        let sharing = scene.pipelines.parking_on(&self.topic);
        match &self.stage {
            RecordLoad::Shown(record, _) => crate::parks::owner_of_park(&sharing, record).cloned(),
            _ => sharing.first().cloned(),
        }
    }

    fn decode(&mut self) {
        let RecordLoad::Shown(record, history) = &mut self.stage else { return };
        for record in [Arc::make_mut(record)].into_iter().chain(history.original.iter_mut().flatten()) {
            record.decodings = None;
            record.decodings = self.decoder.decode(record).decodings.clone();
        }
        self.awaits_schema = self.decoder.take_new_miss();
    }

    /// Shows the record again when its schema has come, or is known not to. Says whether it is still on its way.
    fn follow_schemas(&mut self, scene: &Scene) -> bool {
        let news = self.decoder.review();
        let has_failed = news == MissedSchemas::NoNews && self.awaits_schema;
        if news == MissedSchemas::Arrived || has_failed {
            self.decode();
            self.build(scene);
            self.awaits_schema &= !has_failed;
        }
        self.awaits_schema
    }

    /// Opens the editor once the value to edit has come. Says whether the next tick should come soon.
    fn follow_edit(&mut self, cx: &mut Cx) -> bool {
        let Some(task) = &self.preparing_edit else { return false };
        match task.poll() {
            None => return true,
            Some(Ok(edit)) => self.hand_edit.insert(Rc::new(edit)).clone().open_editor(cx),
            Some(Err(why)) => cx.error(format!("This record cannot be edited by hand: {why:#}")),
        }
        self.preparing_edit = None;
        true
    }

    fn build(&mut self, scene: &Scene) {
        let RecordLoad::Shown(record, history) = &self.stage else { return };
        self.document = content::build(record, self.pipeline(scene).as_deref(), history, self.mode);
        self.table = Table::default();
    }

    fn find(&mut self, cx: &mut Cx) {
        let Some(sought) = &self.sought else { return };
        match self.document.find(sought, self.table.index) {
            Some(start) => self.table.select(start),
            None => cx.toast("Not found in this record"),
        }
    }

    fn fold(&mut self, folded: Option<bool>) {
        self.document.set_fold(self.table.index, folded).into_iter().for_each(|start| self.table.select(start));
    }

    fn copy_line(&self, cx: &mut Cx) {
        let Some(row) = self.document.rows.get(self.table.index) else { return };
        let entry = &self.document.entries[row.entry];
        let text = self.document.text(entry.label_end..entry.text.end);
        let is_json = matches!(entry.kind, EntryKind::String | EntryKind::Literal);
        let value = text.strip_suffix(b",").filter(|_| is_json).unwrap_or(text);
        copy(&if entry.kind == EntryKind::String { crate::record::json_path::plain(value) } else { value.into() }, cx);
    }
}

fn copy(bytes: &[u8], cx: &mut Cx) {
    match std::str::from_utf8(bytes) {
        // A clipboard is pasted into terminals, so what could drive one goes as base64.
        Ok(text) if !text.chars().any(|c| c.is_control() && !"\n\r\t".contains(c)) => cx.copy(text),
        _ => {
            cx.toast("Not plain text, so copied as base64");
            cx.copy(BASE64_STANDARD.encode(bytes));
        }
    }
}

fn line(document: &Document, row: &DocumentRow, sought: Option<&Regex>, theme: &Theme) -> Line<'static> {
    let entry = &document.entries[row.entry];
    let mut line = Line::raw(" ".repeat(document.indent(entry, row.text.start)));
    if entry.kind == EntryKind::Hex {
        let (bytes, width) = (document.text(row.text.clone()), document.hex_width() * 3);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String =
            bytes.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' }).collect();
        let offset = Span::styled(format!("{:06x}  ", row.text.start - entry.text.start), theme.dim);
        line.extend([offset, format!("{hex:width$} ").into(), Span::styled(letters, theme.info)]);
        return line;
    }
    let style = match entry.kind {
        EntryKind::Heading => theme.title,
        EntryKind::Quiet => theme.dim,
        EntryKind::Warning => theme.warn,
        EntryKind::String => theme.good,
        EntryKind::Literal => theme.accent,
        EntryKind::Plain | EntryKind::Hex => theme.text,
    };
    let split = entry.label_end.clamp(row.text.start, row.text.end);
    let label = if entry.kind == EntryKind::Heading { style } else { theme.info };
    for (range, style) in [(row.text.start..split, label), (split..row.text.end, style)] {
        let bytes = document.text(range);
        let piece = |part: Range<usize>, style| Span::styled(String::from_utf8_lossy(&bytes[part]).into_owned(), style);
        let mut at = 0;
        for hit in sought.iter().flat_map(|sought| sought.find_iter(bytes)) {
            line.extend([piece(at..hit.start(), style), piece(hit.range(), theme.badge)]);
            at = hit.end();
        }
        line.push_span(piece(at..bytes.len(), style));
    }
    line.extend(entry.folded.then(|| span!(theme.dim; " … {}", plural(entry.inner as u64, "line"))));
    line
}

impl View for RecordView {
    fn title(&self) -> String {
        "Record".into()
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let theme = scene.theme;
        let [area, field] = vertical![*=1, ==u16::from(self.prompt.is_some())].areas(area);
        self.prompt.iter().for_each(|prompt| prompt.draw(field, buf, theme, " find "));
        let inner = panel(area, buf, theme, format!("{} {}", self.topic.name, self.position));
        match &self.stage {
            RecordLoad::Shown(..) if self.preparing_edit.is_some() => {
                corner(area, buf, span!(theme.accent; "{} opening the editor", spinner(scene.now)))
            }
            RecordLoad::Shown(..) => corner(area, buf, Line::styled(self.mode.to_string(), theme.dim)),
            RecordLoad::Failed(why) => return notice(inner, buf, theme, why),
            _ => return notice(inner, buf, theme, &format!("{} Fetching the record", spinner(scene.now))),
        }
        self.document.fit(inner.width.into());
        let (document, sought) = (&self.document, self.sought.as_ref());
        let row = |row| vec![line(document, row, sought, theme)];
        self.table.draw(inner, buf, theme, &[Column::fill("", 1)], &document.rows, |row| row.text.start, row);
    }

    fn keys(&self, scene: &Scene) -> Vec<Hint> {
        let mut keys = vec![Action::Open.labelled("fold"), Action::Filter.labelled("find")];
        keys.extend(self.sought.as_ref().map(|_| Action::NextMatch.hint()));
        keys.extend([Action::Copy.labelled("copy value"), Action::Display.hint()]);
        if self.pipeline(scene).is_some() {
            keys.insert(keys.len() - 2, Action::EditByHand.hint());
            keys.push(Action::Replay.hint());
            let writes = [Action::Dismiss.hint(), Action::Restore.hint()];
            keys.extend(writes.into_iter().filter(|_| !scene.config.read_only));
        }
        keys.push(Action::CopyLine.hint());
        keys
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let RecordLoad::Shown(record, history) = &self.stage else { return };
        // An editor that opened after the operator has moved on would take keys that were meant for something else.
        self.preparing_edit = None;
        match (action, self.pipeline(cx)) {
            (Action::EditByHand, Some(pipeline)) => match self.hand_edit.clone() {
                Some(edit) => edit.open_editor(cx),
                None => self.preparing_edit = Some(HandEdit::prepare(pipeline, record.clone(), cx)),
            },
            (Action::Open, _) => self.fold(None),
            (Action::Left | Action::Right, _) => self.fold(Some(action == Action::Left)),
            (Action::Filter, _) => self.prompt = Some(Prompt::default()),
            (Action::NextMatch, _) => self.find(cx),
            (Action::Copy, _) => {
                let record = history.original.iter().flatten().next().unwrap_or(record);
                copy(content::shown(record, RecordPart::Value, self.mode).0.unwrap_or_default(), cx);
            }
            (Action::CopyLine, _) => self.copy_line(cx),
            (Action::Display, _) => {
                self.mode = next_after(self.mode, BodyMode::VARIANTS);
                self.build(cx);
            }
            (Action::Replay | Action::Dismiss | Action::Restore, Some(pipeline)) => {
                replays::act_on(action, Selection::at(pipeline.id, [self.position]), cx);
            }
            _ => drop(self.table.act(action)),
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        self.sought.take().is_some()
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let RecordLoad::Fetching(task) = &self.stage else { return self.follow_schemas(cx) | self.follow_edit(cx) };
        self.stage = match task.poll() {
            None => return true,
            Some(Ok(Some((record, history)))) => RecordLoad::Shown(record, history),
            Some(Ok(None)) => RecordLoad::Failed("The topic no longer has this record.".into()),
            Some(Err(error)) => RecordLoad::Failed(text::clean_lines(&format!("{error:#}"))),
        };
        self.decode();
        self.build(cx);
        self.awaits_schema
    }

    fn hide(&mut self) {
        self.preparing_edit = None;
    }

    fn typing(&self) -> bool {
        self.prompt.is_some()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        let Some(typed) = self.prompt.as_mut().map(|prompt| prompt.handle(event)) else { return };
        let ended = self.prompt.take_if(|_| matches!(typed, Typed::Submit | Typed::Cancel));
        if let Some(prompt) = ended.filter(|prompt| typed == Typed::Submit && !prompt.value().is_empty()) {
            self.sought = RegexBuilder::new(&regex::escape(prompt.value())).case_insensitive(true).build().ok();
            self.find(cx);
        }
    }
}
