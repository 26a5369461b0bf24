//! The names that nearly every file needs. Whatever belongs to a feature is imported by name.

pub use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
pub use std::sync::Arc;
pub use std::time::{Duration, Instant};

pub use anyhow::{Context as _, Result, anyhow, bail, ensure};
pub use itertools::Itertools;
pub use parking_lot::Mutex;
pub use serde::{Deserialize, Serialize};

pub use super::{Job, Priority, Task, now};
pub use crate::record::text::{self, count, plural};
pub use crate::record::{Identity, Millis, Position, Record};
