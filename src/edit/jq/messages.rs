//! What parkwatch and its child say to each other: a kind, a length, and that many bytes.
//!
//! The child is sent the program and answers `READY`. Then each body is answered by `JSON` or by `FAILURE`.

use std::io::{self, Read, Write};

pub const PROGRAM: u8 = b'p';
/// With one byte, which is 1 if the host lets the child have all the memory that a program may use.
pub const READY: u8 = b'r';
pub const JSON: u8 = b'j';
/// A body whose answer is to start with its `ValueHistory`, as a line of JSON.
pub const WITH_HISTORY: u8 = b'h';
/// An `EditFailure`, as JSON.
pub const FAILURE: u8 = b'f';
/// Several messages in one: bodies, or the answers to the first of them.
pub const BATCH: u8 = b'b';

pub fn send_message(to: &mut impl Write, kind: u8, bytes: &[u8]) -> io::Result<()> {
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    to.write_all(&[&[kind][..], &length.to_be_bytes(), bytes].concat())
}

pub fn receive_message(from: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    from.read_exact(&mut head)?;
    let [kind, length @ ..] = head;
    if ![PROGRAM, READY, JSON, WITH_HISTORY, FAILURE, BATCH].contains(&kind) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut bytes).map(|()| (kind, bytes))
}
