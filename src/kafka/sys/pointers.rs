//! Owning and reading what librdkafka points to.

use std::ffi::{CStr, CString, c_char};

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};

/// A pointer that librdkafka gave, with the function that gives it back.
pub(super) struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or may be given to `destroy` at the time when this is dropped.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        Self(pointer, destroy)
    }

    pub fn ptr(&self) -> *mut T {
        self.0
    }

    pub fn non_null(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: as the caller of `new` promised.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// A name for librdkafka. One with a NUL becomes empty, which no topic or group is called.
pub(super) fn c_name(name: impl Into<Vec<u8>>) -> CString {
    CString::new(name).unwrap_or_default()
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `get` returns an array that lives for `'a`, and stores its length.
pub(super) unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    // SAFETY: as the caller promises.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

pub(super) fn ok(code: RDKafkaRespErr) -> Result<(), Code> {
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(code.into()) }
}

/// # Safety
/// `error` is null or live.
pub(super) unsafe fn no_error(error: *const rd::rd_kafka_error_t) -> Result<(), Code> {
    // SAFETY: as the caller promises.
    if error.is_null() { Ok(()) } else { ok(unsafe { rd::rd_kafka_error_code(error) }) }
}
