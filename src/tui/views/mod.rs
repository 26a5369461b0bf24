//! One module for each view. Those with a panel on the Overview also have a plain `overview` function that fills it.

pub mod alerts;
mod chart_marks;
mod consumers;
mod filter_bar;
mod help;
mod lago;
pub mod logs;
mod overview;
mod own_words;
mod parks;
mod pipelines;
mod posthog;
mod profiles;
mod record;
mod replays;
mod rollout;
mod sources;
mod tail;
mod timeline;
mod topic_dialog;

use self::chart_marks::{chart_marks, rollout_marks};
use self::lago::{backfill, cleanup::CleanupNote};
use self::own_words::own_word;
use super::view::{Tab, View};

pub use help::Help;
pub use profiles::{ProfileSwitch, ProfilesView};
pub use record::RecordView;
pub use replays::confirm_leaving;
pub use sources::SourcesView;

/// The view at the bottom of a tab's stack.
pub fn first(tab: Tab) -> Box<dyn View> {
    match tab {
        Tab::Overview => Box::<overview::Overview>::default(),
        Tab::Rollout => Box::<rollout::RolloutView>::default(),
        Tab::Parks => Box::<parks::ParksView>::default(),
        Tab::Replays => Box::<replays::ReplaysView>::default(),
        Tab::Loops => Box::<posthog::LoopsView>::default(),
        Tab::Pipelines => Box::<pipelines::PipelinesView>::default(),
        Tab::Consumers => Box::<consumers::ConsumersView>::default(),
        Tab::Timeline => Box::<timeline::TimelineView>::default(),
        Tab::Tail => Box::new(tail::TailView::at(None, tail::LIVE, None)),
    }
}
