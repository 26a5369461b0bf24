//! A Kafka record, as a test writes and reads it.

use std::ffi::CStr;
use std::ptr;

use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

/// The default is a tombstone without a key, for partition 0, stamped when it is sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rec {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub partition: i32,
    pub timestamp: Option<i64>,
    /// Set on records that were read.
    pub offset: i64,
}

impl Rec {
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().into()), ..Self::default() }
    }

    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn at(self, timestamp_ms: i64) -> Self {
        Self { timestamp: Some(timestamp_ms), ..self }
    }

    /// Appends a header, even if there is one of that name.
    pub fn header(mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.as_ref().into(), Some(value.as_ref().into())));
        self
    }

    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.retain(|(found, _)| found != name.as_bytes());
        self
    }

    pub fn set_header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.without_header(name).header(name, value)
    }

    /// The first header of that name, as text.
    pub fn header_text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(found, _)| found == name.as_bytes())?;
        str::from_utf8(value.as_deref()?).ok()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap()
    }
}

impl From<BorrowedMessage<'_>> for Rec {
    fn from(message: BorrowedMessage<'_>) -> Self {
        Self {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers(&message),
            partition: message.partition(),
            timestamp: message.timestamp().to_millis(),
            offset: message.offset(),
        }
    }
}

/// rdkafka's own accessor panics on a name that is not UTF-8.
fn headers(message: &BorrowedMessage<'_>) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    let (mut list, mut name, mut value, mut size) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
    let mut found = Vec::new();
    // SAFETY: the list and its bytes belong to `message`, and are copied while it lives.
    unsafe {
        if rd_kafka_message_headers(message.ptr(), &mut list) == OK {
            while rd_kafka_header_get_all(list, found.len(), &mut name, &mut value, &mut size) == OK {
                let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
                found.push((CStr::from_ptr(name).to_bytes().to_vec(), value));
            }
        }
    }
    found
}
