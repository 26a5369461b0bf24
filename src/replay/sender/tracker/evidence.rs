//! What the outputs, the retry topics and the dead letters have shown of one sent record.

use crate::replay::RecordState;

/// Why a record is `unknown`, whatever its proof.
pub const OUTPUTS_DELETED: &str = "it was consumed, but its outputs were deleted before they were read";
pub const NOT_SETTLED: &str = "its outcome was not seen in time";

/// The state that a record ends in, and why where that needs saying.
pub type RecordVerdict = (RecordState, Option<&'static str>);

/// A record on a retry topic, by the topic's place among its group's retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryRecord {
    pub follower: u8,
    pub retry: usize,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub batch: u32,
    /// Whether the record asks for a partial pass.
    pub partial: bool,
    /// The partition and offset of its first full output, and whether there is another.
    pub full_output: Option<(i32, i64)>,
    pub full_output_twice: bool,
    pub partial_output: bool,
    pub valueless: bool,
    /// Whether its lack of any output has been looked into.
    pub silence_judged: bool,
    /// A bit for each followed group in which it parked again.
    pub reparked: u32,
    pub hops: Vec<RetryRecord>,
}

/// What is known of a record in the one group that is being judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub parked_again: bool,
    pub was_retried: bool,
    /// Whether the group has let it go, and every output has been read to ends that were taken after that.
    pub read: bool,
    /// Whether some outputs were deleted before they were read.
    pub has_gap: bool,
    /// Whether a park or a retry came that may be its own with other bytes.
    pub has_look_alike: bool,
    /// Whether it went to a retry topic whose progress cannot be followed.
    pub escaped: bool,
}

impl Evidence {
    pub fn has_parked(&self, follower: u8) -> bool {
        self.reparked >> follower & 1 == 1
    }
}
