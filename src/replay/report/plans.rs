//! The plans of replays and dismissals as text, and whether they may be carried out.

use crate::replay::DismissalPlan;
use crate::replay::plan::{LeftOut, Omissions, Proposal};
use crate::runtime::prelude::*;

impl Proposal {
    pub fn text(&self, now: Millis) -> String {
        plan_text(self.headline(), self.lines(now), &self.left_out)
    }

    /// Why these plans cannot start. A plan with nothing to send does not stop the others.
    pub fn refusals_of(plans: &[Self]) -> Vec<&str> {
        let sending = plans.iter().filter(|plan| !plan.is_empty());
        let mut refusals: Vec<_> = sending.flat_map(|plan| &plan.refusals).map(String::as_str).collect();
        refusals.dedup();
        refusals
    }
}

impl DismissalPlan {
    pub fn text(&self) -> String {
        let mut facts = vec![("Selection", self.selection.clone())];
        facts.extend(self.caveats.iter().map(|caveat| ("Reach", caveat.clone())));
        plan_text(self.headline(), facts, &self.left_out)
    }
}

impl LeftOut {
    /// Such as "12 duplicate".
    pub fn headline(&self) -> String {
        format!("{} {}", count(self.count), self.reason.name())
    }
}

fn plan_text(mut out: String, mut facts: Vec<(&str, String)>, left_out: &Omissions) -> String {
    for left in left_out.iter() {
        let mut fact = format!("{}: {}", left.headline(), left.why);
        if !left.examples.is_empty() {
            fact += &format!(" (such as {})", left.examples.join(", "));
        }
        if left.can_be_overruled {
            fact += &format!(". --include {} sends them", left.reason.name());
        }
        facts.push(("Left out", fact));
    }
    out.extend(facts.iter().map(|(label, fact)| format!("\n  {label:<13} {}", text::clean(fact))));
    out
}
