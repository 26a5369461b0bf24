//! Which parts of a record a filter reads, so that no more is decoded than that.

use super::Field;
use super::comparison::Comparison;
use super::parse::{Filter, Operand};
use crate::record::RecordPart;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilterNeeds {
    pub key: bool,
    pub value: BodyNeed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum BodyNeed {
    #[default]
    Nothing,
    /// These members of the outermost object.
    Fields(Vec<String>),
    Whole,
}

impl FilterNeeds {
    pub const EVERYTHING: Self = Self { key: true, value: BodyNeed::Whole };
    pub const VALUE: Self = Self { key: false, value: BodyNeed::Whole };

    pub fn with_whole_value(self, is_needed: bool) -> Self {
        if is_needed { Self { value: BodyNeed::Whole, ..self } } else { self }
    }
}

impl Filter {
    pub fn needs(&self) -> FilterNeeds {
        let (mut key, mut is_whole, mut fields) = (false, false, Vec::new());
        for term in &self.0.terms {
            match &term.operand {
                Operand::Field(_) if matches!(term.comparison, Comparison::Present) => {}
                Operand::Anywhere => (key, is_whole) = (true, true),
                Operand::Field(Field::Key) | Operand::Path(RecordPart::Key, _) => key = true,
                Operand::Field(Field::Value) => is_whole = true,
                Operand::Path(_, path) => match path.first_key() {
                    Some(name) => fields.push(name.to_owned()),
                    None => is_whole = true,
                },
                Operand::Field(_) | Operand::Header(_) => {}
            }
        }
        let value = match fields.is_empty() {
            _ if is_whole => BodyNeed::Whole,
            true => BodyNeed::Nothing,
            false => BodyNeed::Fields(fields),
        };
        FilterNeeds { key, value }
    }

    /// Whether its answer for a park can differ from that for the bare record.
    pub fn reads_parks(&self) -> bool {
        self.0.terms.iter().any(|term| match term.operand {
            Operand::Field(field) => field.only_for_parks() || matches!(field, Field::Time | Field::Age),
            Operand::Anywhere => true,
            Operand::Header(_) | Operand::Path(..) => false,
        })
    }

    pub fn has_paths(&self) -> bool {
        self.0.terms.iter().any(|term| matches!(term.operand, Operand::Path(..)))
    }
}
