//! What an operator asks to have changed. The ledger keeps it for ever, so it is small and holds no body.

use super::by_hand::patch_program;
use crate::record::{Header, ORIGIN_HEADER, RUN_HEADER};
use crate::runtime::prelude::*;

/// Of the program and the headers' names and values together.
pub const MOST_EDIT_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EditSpec {
    /// A jq program, which is given the value and gives the new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// By name. Each takes the place of all the record's headers of that name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set_headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub drop_headers: BTreeSet<String>,
}

/// Reads `NAME=VALUE`. Spaces around the name are dropped, and those of the value are kept.
pub fn header_setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl EditSpec {
    pub fn of_program(program: impl Into<String>) -> Self {
        Self { program: Some(program.into()), ..Self::default() }
    }

    /// A program that changes only the paths at which the two differ. It is empty if they hold the same value.
    pub fn from_hand_edit(original_json: &[u8], edited_text: &[u8]) -> Result<Self> {
        let spec = Self { program: patch_program(original_json, edited_text)?, ..Self::default() };
        spec.check().map(|()| spec)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// One line that is safe for a terminal, such as "jq: .n = 1; set header a=b; drop header c".
    pub fn describe(&self) -> String {
        let program = self.program.iter().map(|program| format!("jq: {program}"));
        let set = self.set_headers.iter().map(|(name, value)| format!("set header {name}={value}"));
        let dropped = self.drop_headers.iter().map(|name| format!("drop header {name}"));
        text::clean(&program.chain(set).chain(dropped).join("; ")).into_owned()
    }

    /// Checks all but the program's meaning.
    pub(super) fn check(&self) -> Result<()> {
        let names = || self.set_headers.keys().chain(&self.drop_headers);
        let size: usize = names().chain(self.set_headers.values()).chain(&self.program).map(String::len).sum();
        ensure!(
            size <= MOST_EDIT_BYTES,
            "the edit has {} bytes, and the limit is {}, since the ledger keeps it for ever; change less at a time",
            count(size as u64),
            count(MOST_EDIT_BYTES as u64)
        );
        for name in names() {
            let shown = text::clean(name);
            ensure!(!name.is_empty() && !name.contains('\0'), "a header's name cannot be empty or hold a NUL byte");
            ensure!(
                ![RUN_HEADER, ORIGIN_HEADER].iter().any(|own| own.eq_ignore_ascii_case(name)),
                "the header {shown} cannot be set or dropped: parkwatch finds the records that it sent by it"
            );
            let is_both = self.set_headers.contains_key(name) && self.drop_headers.contains(name);
            ensure!(!is_both, "the header {shown} is both set and dropped; setting it is enough to replace it");
        }
        Ok(())
    }

    /// A header that is set stands where the first of its name stood, or else last.
    pub(super) fn edit_headers(&self, headers: &[Header<'static>]) -> Vec<Header<'static>> {
        let (mut edited, mut to_set) = (Vec::with_capacity(headers.len()), self.set_headers.clone());
        for header in headers {
            match str::from_utf8(&header.name) {
                Ok(name) if self.drop_headers.contains(name) || self.set_headers.contains_key(name) => {
                    edited.extend(to_set.remove(name).map(|value| Header::new(name, value)));
                }
                _ => edited.push(header.clone()),
            }
        }
        edited.extend(to_set.into_iter().map(|(name, value)| Header::new(name, value)));
        edited
    }
}
