//! Turns JSON into jaq's values and back. A value that the program only passed on is written as it was read.

use std::io::Write;

use jaq_json::{Num, Rc, Val};

use crate::edit::splice::ProgramTrace;
use crate::record::json_tree::{JsonKind, JsonNode, MOST_TREE_DEPTH, offset_in, write_string};
use crate::runtime::prelude::*;

/// Completes "the result".
#[derive(Debug, derive_more::Display)]
pub enum Unwritable {
    #[display("has a number that JSON cannot hold")]
    Number,
    #[display("has a key that is not a string")]
    Key,
    #[display("has a string that is not UTF-8")]
    String,
    #[display("is nested deeper than the limit of {MOST_TREE_DEPTH}")]
    TooDeep,
    #[display("is larger than the limit")]
    TooLarge,
}

/// The text of each string, array and object that was read, by its address. jaq shares a value's memory until it changes
/// the value. Each is kept here too, so jaq then makes a copy, and no address is used again.
#[derive(Default)]
pub struct ValueOrigins<'a> {
    texts: HashMap<(usize, usize), (Val, &'a [u8])>,
    /// The text of the object that each key was read in. A changed object still shares its keys' memory with that one.
    owners: HashMap<(usize, usize), &'a [u8]>,
}

impl<'a> ValueOrigins<'a> {
    pub fn read(&mut self, node: &JsonNode<'a>) -> Val {
        let value = match node.kind() {
            JsonKind::Null => Val::Null,
            JsonKind::Boolean => Val::Bool(node.raw == b"true"),
            JsonKind::Number => {
                let digits = String::from_utf8_lossy(node.raw);
                let integer = Num::from_str_radix(&digits, 10).filter(|_| digits != "-0");
                Val::Num(integer.unwrap_or_else(|| Num::Dec(Rc::new(digits.into_owned()))))
            }
            JsonKind::String => return self.string(node.raw, &node.contents().unwrap_or_default()),
            JsonKind::Array => node.children.iter().map(|item| self.read(item)).collect(),
            JsonKind::Object => {
                let member = |member: &JsonNode<'a>| (self.string(member.raw_key(), &member.key()), self.read(member));
                let members: jaq_json::Map = node.children.iter().map(member).collect();
                self.owners.extend(members.keys().filter_map(address).map(|key| (key, node.raw)));
                Val::obj(members)
            }
        };
        self.remember(value, node.raw)
    }

    fn string(&mut self, raw: &'a [u8], contents: &[u8]) -> Val {
        let value = Val::utf8_str(contents.to_vec());
        let is_plain = raw.len() == contents.len() + 2 && str::from_utf8(contents).is_ok();
        if is_plain { value } else { self.remember(value, raw) }
    }

    fn remember(&mut self, value: Val, raw: &'a [u8]) -> Val {
        self.texts.extend(address(&value).map(|address| (address, (value.clone(), raw))));
        value
    }

    /// Also says where its values came from. `original` is the text that was read.
    pub fn write(
        &self,
        value: &Val,
        original: &[u8],
        most_bytes: usize,
    ) -> Result<(Vec<u8>, ProgramTrace), Unwritable> {
        let mut writer =
            ValueWriter { origins: self, original, out: Vec::new(), trace: ProgramTrace::default(), most_bytes };
        writer.value(value, 0).map(|()| (writer.out, writer.trace))
    }
}

fn address(value: &Val) -> Option<(usize, usize)> {
    match value {
        Val::TStr(bytes) if !bytes.is_empty() => Some((bytes.as_ptr().addr(), bytes.len())),
        Val::Arr(items) => Some((Rc::as_ptr(items).addr(), 0)),
        Val::Obj(members) => Some((Rc::as_ptr(members).addr(), 0)),
        _ => None,
    }
}

struct ValueWriter<'a> {
    origins: &'a ValueOrigins<'a>,
    original: &'a [u8],
    out: Vec<u8>,
    trace: ProgramTrace,
    most_bytes: usize,
}

impl ValueWriter<'_> {
    fn value(&mut self, value: &Val, depth: usize) -> Result<(), Unwritable> {
        match (address(value).and_then(|address| self.origins.texts.get(&address)), value) {
            (Some((_, raw)), _) => {
                self.trace.copies.insert(self.out.len());
                self.note_source(raw);
                self.out.extend(*raw);
            }
            (_, Val::Num(Num::Float(number))) if !number.is_finite() => return Err(Unwritable::Number),
            (_, Val::Num(Num::Float(_))) => {
                self.trace.history.floats.insert(self.out.len());
                write!(self.out, "{value}").unwrap_or_default();
            }
            (_, Val::Null | Val::Bool(_) | Val::Num(_)) => write!(self.out, "{value}").unwrap_or_default(),
            (_, Val::TStr(bytes) | Val::BStr(bytes)) => {
                let start = self.out.len();
                write_string(bytes, &mut self.out);
                str::from_utf8(&self.out[start..]).map_err(|_| Unwritable::String)?;
            }
            _ if depth == MOST_TREE_DEPTH => return Err(Unwritable::TooDeep),
            (_, Val::Arr(items)) => self.container(*b"[]", items.iter().map(|item| (None, item)), depth)?,
            (_, Val::Obj(members)) => {
                let owners = members.keys().filter_map(|key| self.origins.owners.get(&address(key)?).copied());
                if let Some((owner,)) = owners.dedup_by(|a, b| std::ptr::eq(*a, *b)).collect_tuple() {
                    self.note_source(owner);
                }
                self.container(*b"{}", members.iter().map(|(key, it)| (Some(key), it)), depth)?;
            }
        }
        if self.out.len() > self.most_bytes { Err(Unwritable::TooLarge) } else { Ok(()) }
    }

    /// Of the value that is written next.
    fn note_source(&mut self, source: &[u8]) {
        self.trace.history.sources.insert(self.out.len(), offset_in(source, self.original));
    }

    fn container<'v>(
        &mut self,
        [opener, closer]: [u8; 2],
        entries: impl Iterator<Item = (Option<&'v Val>, &'v Val)>,
        depth: usize,
    ) -> Result<(), Unwritable> {
        self.out.push(opener);
        for (at, (key, value)) in entries.enumerate() {
            self.out.extend((at > 0).then_some(b','));
            match key {
                Some(key @ Val::TStr(_)) => self.value(key, depth).map(|()| self.out.push(b':'))?,
                Some(_) => return Err(Unwritable::Key),
                None => {}
            }
            self.value(value, depth + 1)?;
        }
        self.out.push(closer);
        Ok(())
    }
}
