//! The events that a run lists, and the state of each.

use std::ops::Range;

use super::packed_events::PackedEvents;
use super::packed_numbers::PackedNumbers;
use super::{Counts, ListedEdit, RecordState, Rider};
use crate::pipeline::Recipient;
use crate::runtime::prelude::*;

/// A listed event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// Its place in the run's list.
    pub place: u32,
    pub identity: Identity,
    /// The park that is sent.
    pub park: Position,
    pub state: RecordState,
    /// The batch that last had it.
    pub batch: u32,
    /// Whose progress settles it, by place among the plan's followers. It is 0 for all but riders.
    pub follower: u8,
}

#[derive(Clone, Debug, Default)]
pub struct RunSlots {
    /// Each with the place of its first event.
    parts: Vec<(u32, Arc<PackedEvents>)>,
    states: Vec<RecordState>,
    /// Of those states.
    counts: Counts,
    batches: PackedNumbers,
    /// Riders are listed after all that is sent.
    first_rider: u32,
}

impl RunSlots {
    /// Each event must have an identity and a park.
    pub(super) fn new(parts: Vec<PackedEvents>) -> Self {
        let mut slots = Self::default();
        let mut len = 0;
        for part in parts {
            let first = len as u32;
            len += part.event_count();
            slots.parts.push((first, Arc::new(part)));
        }
        slots.states = vec![RecordState::Planned; len];
        slots.counts[RecordState::Planned] = len as u64;
        slots.batches = PackedNumbers::of(std::iter::repeat_n(0, len));
        let first_rider = slots.riders().find(|(_, rider)| rider.follower > 0).map(|(place, _)| place);
        Self { first_rider: first_rider.unwrap_or(len as u32), ..slots }
    }

    pub(super) fn parts(&self) -> &[(u32, Arc<PackedEvents>)] {
        &self.parts
    }

    pub fn count(&self) -> u32 {
        self.states.len() as u32
    }

    /// The part that lists a slot, and the slot's index in it.
    fn find(&self, place: u32) -> Option<(&PackedEvents, usize)> {
        let (first, part) = self.parts[..self.parts.partition_point(|(first, _)| *first <= place)].last()?;
        (place < self.count()).then_some((part, (place - first) as usize))
    }

    pub fn get(&self, place: u32) -> Option<Slot> {
        let (part, event) = self.find(place)?;
        Some(Slot {
            place,
            identity: part.identity(event),
            park: part.park(part.first_park(event)),
            state: self.states[place as usize],
            batch: self.batches.get(place as usize) as u32,
            follower: part.rider(event).map_or(0, |rider| rider.follower),
        })
    }

    pub fn state(&self, place: u32) -> Option<RecordState> {
        self.states.get(place as usize).copied()
    }

    /// The states that any slot is in.
    pub(super) fn states(&self) -> impl Iterator<Item = RecordState> {
        self.counts.iter().map(|(state, _)| state)
    }

    /// The state and the follower, which is all that a mark needs.
    pub(super) fn state_and_follower(&self, place: u32) -> Option<(RecordState, u8)> {
        let rider = (place >= self.first_rider).then(|| self.get(place)).flatten();
        Some((self.state(place)?, rider.map_or(0, |rider| rider.follower)))
    }

    fn among(&self, places: Range<u32>) -> impl Iterator<Item = Slot> {
        places.filter_map(|place| self.get(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.among(0..self.count())
    }

    /// From this place on, the slots whose parks are sent, which is all but the riders.
    pub fn sent_from(&self, first: u32) -> impl Iterator<Item = Slot> {
        self.among(first..self.first_rider)
    }

    pub fn sent(&self) -> impl Iterator<Item = Slot> {
        self.sent_from(0)
    }

    pub fn riding(&self) -> impl Iterator<Item = Slot> {
        self.among(self.first_rider..self.count())
    }

    /// Each rider's place, and what it rides on.
    pub(super) fn riders(&self) -> impl Iterator<Item = (u32, Rider)> {
        self.parts.iter().flat_map(|(first, part)| {
            (0..part.event_count()).filter_map(move |event| Some((first + event as u32, part.rider(event)?)))
        })
    }

    /// All the parks of a slot's event. The first is the one that is sent.
    pub fn parks_of(&self, place: u32) -> impl Iterator<Item = Position> + use<'_> {
        self.find(place).into_iter().flat_map(|(part, event)| part.parks(event))
    }

    pub fn recipients_of(&self, place: u32) -> &[Recipient] {
        self.find(place).map_or(&[], |(part, event)| part.recipients(event))
    }

    /// What the plan's edit made of a slot's record.
    pub fn edit_of(&self, place: u32) -> Option<ListedEdit> {
        self.find(place).and_then(|(part, event)| part.edit(event))
    }

    /// Each slot whose event an edit gave another identity, with that identity.
    pub fn renamed(&self) -> impl Iterator<Item = (u32, Identity)> {
        let edits = self.parts.iter().flat_map(|(first, part)| part.edits().map(move |(at, edit)| (first + at, edit)));
        edits.filter_map(|(place, edit)| Some((place, edit.becomes?)))
    }

    /// `place` must be a slot's.
    pub(super) fn set_state(&mut self, place: u32, state: RecordState) {
        self.counts.shift(std::mem::replace(&mut self.states[place as usize], state), state, 1);
    }

    pub(super) fn set_state_in_batch(&mut self, place: u32, state: RecordState, batch: u32) {
        self.set_state(place, state);
        self.batches.set(place as usize, batch.into());
    }
}
