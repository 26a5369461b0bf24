//! What the records, counters and offsets mean. Pure: no I/O and no clock.

pub mod alerts;
pub mod lag;
pub mod loops;
pub mod outside;
pub mod parks;
pub mod rollout;
pub mod sampling;
