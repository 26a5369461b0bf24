//! What a list of groups leaves out. None is ever known to be complete.

use crate::runtime::prelude::*;

const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GroupListing {
    /// Why groups may be missing that the login may see.
    pub error: Option<String>,
    /// Share groups, and Streams-protocol groups without commits, of which only the name can be had. `None` if not
    /// even that.
    pub name_only: Option<Vec<String>>,
}

impl GroupListing {
    pub(in crate::consumers) fn merge(self, other: Self) -> Self {
        let name_only = self.name_only.zip(other.name_only).map(|(own, other)| [own, other].concat());
        Self { error: self.error.or(other.error), name_only }
    }

    pub fn notes(&self) -> Vec<String> {
        let unread = match &self.name_only {
            None if self.error.is_some() => None,
            None => Some("Share groups and Streams-protocol groups cannot be listed.".into()),
            Some(names) if names.is_empty() => None,
            Some(names) => {
                let more = names.len().saturating_sub(MOST_NAMED);
                let more = if more > 0 { format!(" and {more} more") } else { String::new() };
                let names = names.iter().take(MOST_NAMED).map(|name| text::clean(name)).join(", ");
                Some(format!("Share or Streams groups, whose lag cannot be read: {names}{more}."))
            }
        };
        self.error.iter().map(|why| format!("Groups may be missing: {why}")).chain(unread).collect()
    }
}
