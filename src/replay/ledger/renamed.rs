//! Events that an edit gave another identity. Their consumer's outputs know them only by the new one.

use super::run::Listing;
use super::{Dlq, Ledger, RecordState, Run};
use crate::record::Identity;

#[derive(Clone, Copy)]
pub struct Renaming<'a> {
    pub run: &'a Run,
    pub state: RecordState,
    pub from: Identity,
    pub to: Identity,
}

impl Ledger {
    /// The listings in which an edit took this identity from an event, or gave it to one. Latest first.
    pub(super) fn renamed_listings<'a>(
        &'a self,
        dlq: &'a Dlq,
        identity: Identity,
    ) -> impl Iterator<Item = Listing<'a>> {
        let places = self.renamed.get(&identity).into_iter().flatten().rev();
        places.filter_map(|at| self.slot_at(*at)).filter(|(run, ..)| run.plan.dlq.is(dlq))
    }

    /// Those of them whose record has reached its target, or yet may.
    pub fn renamings<'a>(&'a self, dlq: &'a Dlq, identity: Identity) -> impl Iterator<Item = Renaming<'a>> {
        self.renamed_listings(dlq, identity).filter_map(|(run, _, slot)| {
            let to = run.slots.edit_of(slot.place)?.becomes.filter(|_| run.may_deliver(slot.state))?;
            Some(Renaming { run, state: slot.state, from: slot.identity, to })
        })
    }

    /// Every identity that an edit has taken from an event, or given to one.
    pub fn renamed_identities(&self) -> impl Iterator<Item = Identity> {
        self.renamed.keys().copied()
    }
}
