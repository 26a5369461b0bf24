//! Bytes as text. On a stack trace this is many times as fast as the standard library.

use std::borrow::Cow;

/// The bytes as text, if they are UTF-8.
pub fn strict(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok()
}

/// The bytes as text, with U+FFFD for what is not UTF-8.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    strict(bytes).map_or_else(|| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
