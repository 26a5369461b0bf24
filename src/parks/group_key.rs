//! The fields that parks can be grouped by, and what stands for one group.

use std::cmp::Ordering;

use super::causes::Causes;
use super::index::HOUR;
use super::names::{Symbol, TextColumn};
use super::{ParkEntry, PipelineIndex};
use crate::pipeline::PipelineId;
use crate::runtime::prelude::*;

/// The group of the parks past the index's limit, of which only the reason is known.
pub(super) const UNLISTED: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum GroupBy {
    /// A row for each reason in each pipeline
    #[default]
    Reason,
    Step,
    #[value(aliases = ["team", "org"])]
    Tenant,
    #[value(alias = "metric")]
    Event,
    #[value(alias = "workflow")]
    Destination,
    Hour,
    /// One row for each reason, however many pipelines it hits
    Cause,
    Pipeline,
}

impl GroupBy {
    /// Those that tell one pipeline's parks apart.
    pub const WITHIN_A_PIPELINE: [Self; 6] =
        [Self::Reason, Self::Step, Self::Tenant, Self::Event, Self::Destination, Self::Hour];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a group's label is a reason.
    pub fn is_reason(self) -> bool {
        matches!(self, Self::Reason | Self::Cause)
    }

    fn column(self) -> Option<TextColumn> {
        match self {
            Self::Step => Some(TextColumn::Step),
            Self::Tenant => Some(TextColumn::Tenant),
            Self::Event => Some(TextColumn::Event),
            Self::Destination => Some(TextColumn::Destination),
            Self::Reason | Self::Cause | Self::Hour | Self::Pipeline => None,
        }
    }
}

/// Numbers the groups of one pipeline. A reason's number is its place among the causes.
#[derive(Clone, derive_more::Debug)]
pub(super) struct Grouping {
    pub pipeline: PipelineId,
    by: GroupBy,
    #[debug(skip)]
    pub causes: Option<Arc<Causes>>,
}

impl Grouping {
    pub fn new(pipeline: PipelineId, index: &PipelineIndex, by: GroupBy) -> Self {
        Self { pipeline, by, causes: by.is_reason().then(|| index.causes()) }
    }

    pub fn id(&self, entry: &ParkEntry) -> i64 {
        match self.by.column() {
            Some(column) => entry.symbol(column).into(),
            None if self.by == GroupBy::Hour => entry.failed_at.div_euclid(HOUR),
            None => self.id_of_unlisted(entry.shape),
        }
    }

    /// The group of a park of which only the shape is known.
    pub fn id_of_unlisted(&self, shape: Symbol) -> i64 {
        match &self.causes {
            Some(causes) => causes.place(shape) as i64,
            None if self.by == GroupBy::Pipeline => 0,
            None => UNLISTED,
        }
    }

    pub fn label(&self, index: &PipelineIndex, id: i64) -> Arc<str> {
        match (&self.causes, self.by.column()) {
            _ if id == UNLISTED => "(past the limit, not listed)".into(),
            (Some(causes), _) => causes.list[id as usize].name.clone(),
            (_, Some(column)) => index.names[column].label(id as Symbol).clone(),
            _ if self.by == GroupBy::Pipeline => index.name.clone(),
            _ => text::time(id.saturating_mul(HOUR)).replace(":00:00Z", ":00Z").into(),
        }
    }
}

/// A group's parks in one pipeline. It keeps the causes that it was shown with, so regrouping cannot change its parks.
#[derive(Clone, Debug)]
pub(super) struct GroupPart {
    pub grouping: Grouping,
    pub id: i64,
}

/// Stands for a group. Two keys are equal if they name the same row, though they may have been made at different times.
#[derive(Clone, Debug)]
pub struct GroupKey {
    pub by: GroupBy,
    pub label: Arc<str>,
    /// One, unless it is a cause that hits several pipelines.
    pub(super) parts: Arc<[GroupPart]>,
}

impl GroupKey {
    pub fn pipelines(&self) -> impl Iterator<Item = PipelineId> {
        self.parts.iter().map(|part| part.grouping.pipeline).dedup()
    }

    /// Whether this group has taken over from an earlier one, as when a reason has become more general.
    pub fn continues(&self, earlier: &Self) -> bool {
        let continues = |(own, old): (&GroupPart, &GroupPart)| {
            let causes = own.grouping.causes.as_ref().zip(old.grouping.causes.as_ref());
            let place = causes.and_then(|(now, then)| now.find(then.list[old.id as usize].first_shape));
            own.grouping.pipeline == old.grouping.pipeline && place == Some(own.id as usize)
        };
        self.by.is_reason() && self.parts.iter().cartesian_product(earlier.parts.iter()).any(continues)
    }

    fn row(&self) -> (GroupBy, &str, Option<(PipelineId, Option<i64>)>) {
        let part = self.parts.first().filter(|_| self.by != GroupBy::Cause);
        (self.by, &self.label, part.map(|part| (part.grouping.pipeline, (!self.by.is_reason()).then_some(part.id))))
    }
}

impl PartialEq for GroupKey {
    fn eq(&self, other: &Self) -> bool {
        self.row() == other.row()
    }
}

impl Eq for GroupKey {}

impl PartialOrd for GroupKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for GroupKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.row().cmp(&other.row())
    }
}

/// Tells which of one pipeline's parks are in some groups.
pub(super) struct GroupMembers<'a> {
    /// Whether each shape is in one of the groups that are reasons.
    shapes: Vec<bool>,
    others: Vec<&'a GroupPart>,
}

impl<'a> GroupMembers<'a> {
    pub fn new(keys: &'a [GroupKey], pipeline: PipelineId, index: &PipelineIndex) -> Self {
        let pooled = index.names.shapes.all();
        let mut members = Self { shapes: vec![false; pooled.len()], others: Vec::new() };
        for part in keys.iter().flat_map(|key| &*key.parts).filter(|part| part.grouping.pipeline == pipeline) {
            let Some(causes) = &part.grouping.causes else {
                members.others.push(part);
                continue;
            };
            // A shape that came later belongs if it fits, so that an open list stays live. A horizon keeps it from actions.
            let fits = |shape: usize| pooled[shape].shape.fits(causes.list[part.id as usize].template.text());
            for (shape, is_member) in members.shapes.iter_mut().enumerate() {
                *is_member |= causes.find(shape as Symbol).map_or_else(|| fits(shape), |at| at as i64 == part.id);
            }
        }
        members
    }

    pub fn holds(&self, entry: &ParkEntry) -> bool {
        self.shapes[entry.shape as usize] || self.others.iter().any(|part| part.grouping.id(entry) == part.id)
    }

    pub fn may_hold_unlisted(&self, shape: Symbol) -> bool {
        self.shapes[shape as usize] || !self.others.is_empty()
    }
}
