//! Keys: the table of actions, a profile's changes to it, and the way from a key press to an action.

mod key;
mod table;
#[cfg(test)]
mod tests;

use crate::app::{Placed, Remapped};
use crate::runtime::prelude::*;

pub use key::Key;
use table::Binding;
pub use table::{Action, KeyScope, TABLE};

/// An action that a view offers, with its word for the footer.
#[derive(Clone, Copy, Debug)]
pub struct Hint {
    pub action: Action,
    pub label: &'static str,
}

impl Action {
    pub fn row(self) -> &'static Binding {
        &TABLE[self as usize]
    }

    pub fn hint(self) -> Hint {
        self.labelled(self.row().label)
    }

    pub fn labelled(self, label: &'static str) -> Hint {
        Hint { action: self, label }
    }
}

impl KeyScope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Global => "Everywhere",
            Self::Move => "Moving",
            Self::Common => "Lists",
            Self::Only(views) => views,
        }
    }

    /// Whether one screen could offer actions of both scopes.
    fn overlaps(self, other: Self) -> bool {
        !matches!((self, other), (Self::Only(a), Self::Only(b)) if a != b)
    }
}

/// The keys of every action, after remapping.
#[derive(Debug)]
pub struct Keymap(Vec<Vec<Key>>);

impl Keymap {
    /// Applies a profile's `[keys]`. An entry replaces all the keys of its action.
    pub fn new(remapped: &Remapped) -> Result<Self> {
        let defaults = TABLE.iter().map(|row| row.keys.iter().map(|name| name.parse()).collect());
        let mut keymap = Self(defaults.collect::<Result<_>>()?);
        let mut changed = Vec::new();
        for (name, Placed { value, place }) in remapped {
            let Some(row) = TABLE.iter().find(|row| row.name == name) else {
                bail!("{place}unknown action{}", text::did_you_mean(name, TABLE.iter().map(|row| row.name)));
            };
            let keys: Result<Vec<Key>> = value.names().iter().map(|name| name.parse()).collect();
            let keys = keys.map_err(|error| anyhow!("{place}{error}"))?;
            let is_way_out = matches!(row.action, Action::Quit | Action::Back);
            ensure!(!(is_way_out && keys.is_empty()), "{place}{name} needs at least one key");
            keymap.0[row.action as usize] = keys;
            changed.push((row, place));
        }
        for (row, place) in changed {
            if let Some((key, other)) = keymap.clash(row) {
                bail!("{place}`{key}` is both {} and {}; give one of them another key", row.name, other.name);
            }
        }
        Ok(keymap)
    }

    /// A key of `row` that another action has too, where one screen could offer both.
    fn clash(&self, row: &Binding) -> Option<(Key, &'static Binding)> {
        let mut others = TABLE.iter().filter(|other| other.action != row.action && other.scope.overlaps(row.scope));
        let shared = |other: &Binding| self.keys(row.action).iter().find(|key| self.keys(other.action).contains(key));
        others.find_map(|other| Some((*shared(other)?, other)))
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        &self.0[action as usize]
    }

    /// The first key of an action, for use in a sentence or the footer.
    pub fn name(&self, action: Action) -> String {
        self.keys(action).first().map_or_else(|| "(no key)".into(), |key| key.short())
    }

    /// What `key` means on a view that offers `offered`.
    pub fn action(&self, key: Key, offered: &[Hint]) -> Option<Action> {
        let always = TABLE.iter().filter(|row| matches!(row.scope, KeyScope::Global | KeyScope::Move));
        let mut actions = offered.iter().map(|hint| hint.action).chain(always.map(|row| row.action));
        actions.find(|action| self.keys(*action).contains(&key))
    }
}
