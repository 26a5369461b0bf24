//! Text that folds, wraps and can be searched, kept small enough for a 10 MB record.

use std::ops::Range;

use regex::bytes::Regex;
use unicode_width::UnicodeWidthChar;

use crate::record::text::clean_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Heading,
    Plain,
    Quiet,
    Warning,
    String,
    Literal,
    /// Bytes as they are, which are drawn as a hex dump.
    Hex,
}

#[derive(Debug)]
pub struct DocumentEntry {
    pub kind: EntryKind,
    pub depth: usize,
    /// The label is the first part of the text.
    pub label_end: usize,
    pub text: Range<usize>,
    /// How many of the entries after this one fold into it.
    pub inner: usize,
    pub folded: bool,
}

/// What is drawn on one row: part of an entry's text.
#[derive(Clone, Debug)]
pub struct DocumentRow {
    pub entry: usize,
    pub text: Range<usize>,
}

#[derive(Default)]
pub struct Document {
    bytes: Vec<u8>,
    pub entries: Vec<DocumentEntry>,
    /// The entries whose folds are still being filled.
    unclosed: Vec<usize>,
    pub rows: Vec<DocumentRow>,
    width: usize,
}

impl Document {
    pub fn add(&mut self, kind: EntryKind, label: &[u8], text: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend(clean_bytes(label).as_bytes());
        let label_end = self.bytes.len();
        match kind {
            EntryKind::Hex => self.bytes.extend(text),
            _ => self.bytes.extend(clean_bytes(text).as_bytes()),
        }
        let (depth, text) = (self.unclosed.len(), start..self.bytes.len());
        self.entries.push(DocumentEntry { kind, depth, label_end, text, inner: 0, folded: false });
        self.bytes.push(b'\n');
    }

    /// Adds an entry that later ones fold into, up to the matching `close`.
    pub fn open(&mut self, kind: EntryKind, label: &[u8], text: &[u8]) {
        self.add(kind, label, text);
        self.unclosed.push(self.entries.len() - 1);
    }

    /// Ends the innermost fold, with a last line at its opener's depth if `closer` is not empty.
    pub fn close(&mut self, closer: &[u8]) {
        let Some(opener) = self.unclosed.pop() else { return };
        if !closer.is_empty() {
            self.add(EntryKind::Plain, b"", closer);
        }
        self.entries[opener].inner = self.entries.len() - 1 - opener;
    }

    /// As `close`, for a fold that starts out folded.
    pub fn close_folded(&mut self) {
        let Some(&opener) = self.unclosed.last() else { return };
        self.close(b"");
        self.entries[opener].folded = self.entries[opener].inner > 0;
    }

    pub fn text(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    /// Of the entry's row that begins at `start`. Rows after the first begin under the text, past a short label.
    pub fn indent(&self, entry: &DocumentEntry, start: usize) -> usize {
        let label = Some(entry.label_end - entry.text.start).filter(|label| *label <= self.width / 4).unwrap_or(2);
        (entry.depth * 2 + if start > entry.text.start { label } else { 0 }).min(self.width / 2)
    }

    /// How many bytes a row of a hex dump holds.
    pub fn hex_width(&self) -> usize {
        if self.width >= 76 { 16 } else { 8 }
    }

    pub fn fit(&mut self, width: usize) {
        if width != self.width {
            self.width = width;
            self.lay_out();
        }
    }

    fn lay_out(&mut self) {
        let (mut rows, mut index) = (Vec::new(), 0);
        while let Some(entry) = self.entries.get(index) {
            let mut start = entry.text.start;
            loop {
                let end = start + self.fitting(entry, start);
                rows.push(DocumentRow { entry: index, text: start..end });
                start = end;
                if start == entry.text.end || entry.folded {
                    break;
                }
            }
            index += 1 + if entry.folded { entry.inner } else { 0 };
        }
        self.rows = rows;
    }

    /// How many bytes from `start` go on one row. Two cells stay free for the mark of a fold.
    fn fitting(&self, entry: &DocumentEntry, start: usize) -> usize {
        let rest = &self.bytes[start..entry.text.end];
        if entry.kind == EntryKind::Hex {
            return rest.len().min(self.hex_width());
        }
        let room = self.width.saturating_sub(self.indent(entry, start) + 2).max(2);
        let text = rest[..rest.len().min(room * 4)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut used = 0;
        let mut overflows = |c: char| {
            used += c.width().unwrap_or(0);
            used > room
        };
        let Some((end, _)) = text.char_indices().find(|&(_, c)| overflows(c)) else { return text.len() };
        // A word is broken only if the row would otherwise be left half empty.
        let between_words = text[..end].rfind(' ').map(|space| space + 1).filter(|at| *at > end / 2);
        if text[end..].starts_with(' ') { end + 1 } else { between_words.unwrap_or(end) }
    }

    /// Folds or unfolds the entry on a row, or else folds the one around it. Returns where that entry starts.
    pub fn set_fold(&mut self, row: usize, folded: Option<bool>) -> Option<usize> {
        let at = self.rows.get(row)?.entry;
        let is_done = |index: usize| index == at && folded == Some(true) && self.entries[at].folded;
        let index =
            (0..=at).rev().find(|&i| self.entries[i].inner > 0 && i + self.entries[i].inner >= at && !is_done(i))?;
        let entry = &mut self.entries[index];
        if folded == Some(false) && !entry.folded {
            return None;
        }
        entry.folded = folded.unwrap_or(!entry.folded);
        let start = entry.text.start;
        self.lay_out();
        Some(start)
    }

    /// Unfolds the first match after a row, going round at the end, and returns where its row starts.
    pub fn find(&mut self, wanted: &Regex, after_row: usize) -> Option<usize> {
        let from = self.rows.get(after_row).map_or(0, |row| row.text.end);
        let hit = wanted.find_at(&self.bytes, from).or_else(|| wanted.find(&self.bytes))?.start();
        let at = self.entries.partition_point(|entry| entry.text.start <= hit).checked_sub(1)?;
        for (index, entry) in self.entries[..=at].iter_mut().enumerate() {
            entry.folded &= index + entry.inner < at;
        }
        self.lay_out();
        let row = self.rows.partition_point(|row| row.text.start <= hit).checked_sub(1)?;
        Some(self.rows[row].text.start)
    }
}
