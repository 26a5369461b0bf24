//! One key press, and its name in profiles and on screen.

use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::runtime::prelude::*;

const NAMES: &[(&str, KeyCode)] = &[
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("space", KeyCode::Char(' ')),
    ("tab", KeyCode::Tab),
    ("shift-tab", KeyCode::BackTab),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
];

const PREFIXES: [(&str, KeyModifiers); 2] = [("ctrl-", KeyModifiers::CONTROL), ("alt-", KeyModifiers::ALT)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl Key {
    /// A key with Ctrl can keep its meaning while a text field is open.
    pub fn is_control(self) -> bool {
        self.modifiers.contains(KeyModifiers::CONTROL)
    }

    /// Its name where room is short.
    pub fn short(self) -> String {
        if self == KeyEvent::from(KeyCode::Enter).into() { "↵".into() } else { self.to_string() }
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        // Shift is already in the character.
        Self { code: event.code, modifiers: event.modifiers & (KeyModifiers::CONTROL | KeyModifiers::ALT) }
    }
}

impl FromStr for Key {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut rest = text;
        let mut modifiers = KeyModifiers::NONE;
        for (prefix, modifier) in PREFIXES {
            let head = rest.get(..prefix.len()).map(|head| head.to_lowercase().replace('+', "-"));
            if head.as_deref() == Some(prefix) {
                rest = &rest[prefix.len()..];
                modifiers |= modifier;
            }
        }
        let lower = rest.to_lowercase().replace('+', "-");
        let code = match rest.parse::<char>() {
            // A terminal sends the same byte for ctrl-a and ctrl-A.
            Ok(letter) if modifiers.contains(KeyModifiers::CONTROL) => Some(KeyCode::Char(letter.to_ascii_lowercase())),
            Ok(letter) => Some(KeyCode::Char(letter)),
            Err(_) => NAMES.iter().find(|(name, _)| *name == lower).map(|(_, code)| *code).or_else(|| {
                lower.strip_prefix('f')?.parse().ok().filter(|number| (1..=12).contains(number)).map(KeyCode::F)
            }),
        };
        code.map(|code| Self { code, modifiers }).ok_or_else(|| {
            let names = NAMES.iter().map(|(name, _)| name).join(", ");
            let advice = format!("write one character, f1 to f12, or one of {names}, after an optional ctrl- or alt-");
            anyhow!("{text:?} is not a key; {advice}")
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (prefix, modifier) in PREFIXES {
            if self.modifiers.contains(modifier) {
                f.write_str(prefix)?;
            }
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (None, KeyCode::F(number)) => write!(f, "f{number}"),
            (None, code) => write!(f, "{code}"),
        }
    }
}
