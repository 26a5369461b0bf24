//! The one switch behind `--read-only`.

/// Permission to change anything. Writing to Kafka and running a hook each need one, and `--read-only` has none.
#[derive(Clone, Debug)]
pub struct Permit(());

impl Permit {
    pub fn unless(read_only: bool) -> Option<Self> {
        (!read_only).then_some(Self(()))
    }
}
