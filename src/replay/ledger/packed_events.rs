//! The events of one `listed` entry as they are kept in memory. Every process keeps all that were ever replayed.

use super::packed_numbers::PackedNumbers;
use super::{Listed, ListedEdit, Rider};
use crate::pipeline::Recipient;
use crate::record::{Identity, Position};
use crate::replay::quick_map::QuickMap;

/// A list for each field. Most events have one park and nothing else, and then the other lists take no room.
#[derive(Clone, Debug)]
pub struct PackedEvents {
    // By event.
    identities: Vec<Identity>,
    has_identity: PackedNumbers,
    /// Where its parks begin, less its own index. There is one more for the end.
    parks_from: PackedNumbers,
    recipients_from: PackedNumbers,
    recipients_until: PackedNumbers,
    /// -1 for an event that is no rider.
    rides_on: PackedNumbers,
    followers: PackedNumbers,
    /// Empty if no event has one.
    edits: Vec<Option<ListedEdit>>,
    // By park.
    partitions: PackedNumbers,
    offsets: PackedNumbers,
    timestamps: PackedNumbers,
    /// Its event's index, less its own.
    owners: PackedNumbers,
    /// Each different list of recipients, one after another.
    recipients: Vec<Recipient>,
}

impl PackedEvents {
    pub fn of(events: &[Listed]) -> Self {
        let (mut recipients, mut known, mut lists) = (Vec::new(), QuickMap::default(), Vec::new());
        let (mut parks, mut parks_from) = (Vec::new(), vec![0]);
        for (index, event) in (0..).zip(events) {
            let from = *known.entry(&event.recipients).or_insert_with(|| {
                recipients.extend(&event.recipients);
                recipients.len() - event.recipients.len()
            });
            lists.push((from as i64, (from + event.recipients.len()) as i64));
            event.parks.iter().for_each(|park| parks.push((*park, index - parks.len() as i64)));
            parks_from.push(parks.len() as i64 - (index + 1));
        }
        let (events, parks, has_edits) = (events.iter(), parks.iter(), events.iter().any(|it| it.edit.is_some()));
        Self {
            identities: events.clone().map(|it| it.identity.unwrap_or_default()).collect(),
            has_identity: PackedNumbers::of(events.clone().map(|it| it.identity.is_some().into())),
            parks_from: PackedNumbers::of(parks_from.iter().copied()),
            recipients_from: PackedNumbers::of(lists.iter().map(|(from, _)| *from)),
            recipients_until: PackedNumbers::of(lists.iter().map(|(_, until)| *until)),
            rides_on: PackedNumbers::of(events.clone().map(|it| it.rider.map_or(-1, |rider| rider.slot.into()))),
            followers: PackedNumbers::of(events.clone().map(|it| it.rider.map_or(0, |rider| rider.follower.into()))),
            edits: if has_edits { events.map(|it| it.edit).collect() } else { Vec::new() },
            partitions: PackedNumbers::of(parks.clone().map(|(park, _)| park.partition.into())),
            offsets: PackedNumbers::of(parks.clone().map(|(park, _)| park.offset)),
            timestamps: PackedNumbers::of(parks.clone().map(|(park, _)| park.timestamp)),
            owners: PackedNumbers::of(parks.map(|(_, owner)| *owner)),
            recipients,
        }
    }

    pub fn event_count(&self) -> usize {
        self.identities.len()
    }

    pub fn park_count(&self) -> usize {
        self.owners.len()
    }

    /// The events as they were given.
    pub fn unpack(&self) -> impl Iterator<Item = Listed> {
        (0..self.event_count()).map(|event| Listed {
            identity: (self.has_identity.get(event) == 1).then(|| self.identity(event)),
            parks: self.parks(event).collect(),
            recipients: self.recipients(event).to_vec(),
            rider: self.rider(event),
            edit: self.edit(event),
        })
    }

    pub fn identity(&self, event: usize) -> Identity {
        self.identities[event]
    }

    pub fn parks(&self, event: usize) -> impl Iterator<Item = Position> + use<'_> {
        (self.first_park(event)..self.first_park(event + 1)).map(|park| self.park(park))
    }

    /// The index of an event's first park among all the parks.
    pub fn first_park(&self, event: usize) -> usize {
        (event as i64 + self.parks_from.get(event)) as usize
    }

    pub fn park(&self, park: usize) -> Position {
        let partition = self.partitions.get(park) as i32;
        Position { partition, offset: self.offsets.get(park), timestamp: self.timestamps.get(park) }
    }

    pub fn event_of(&self, park: usize) -> usize {
        (park as i64 + self.owners.get(park)) as usize
    }

    pub fn recipients(&self, event: usize) -> &[Recipient] {
        &self.recipients[self.recipients_from.get(event) as usize..self.recipients_until.get(event) as usize]
    }

    pub fn rider(&self, event: usize) -> Option<Rider> {
        let slot = u32::try_from(self.rides_on.get(event)).ok()?;
        Some(Rider { slot, follower: self.followers.get(event) as u8 })
    }

    pub fn edit(&self, event: usize) -> Option<ListedEdit> {
        *self.edits.get(event)?
    }

    /// Each event that has an edit, by its index.
    pub fn edits(&self) -> impl Iterator<Item = (u32, ListedEdit)> {
        (0..).zip(&self.edits).filter_map(|(event, edit)| Some((event, (*edit)?)))
    }
}
