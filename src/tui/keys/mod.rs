//! The key table, and a profile's changes to it. Dispatch, the footer, help and the manual's page all come from it.

mod key;
#[cfg(test)]
mod tests;

use crate::app::{Placed, Remapped};
use crate::runtime::prelude::*;

pub use key::Key;

/// Where an action applies. Two actions may share a key only if no screen can offer both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyScope {
    /// Handled by the shell.
    Global,
    /// Sent to every view, offered or not.
    Move,
    /// Offered by views of any kind.
    Common,
    /// Offered only by the views that the text names.
    Only(&'static str),
}

/// One row of the table.
#[derive(Debug)]
pub struct Binding {
    pub action: Action,
    /// Its name in a profile's `[keys]`.
    pub name: &'static str,
    pub scope: KeyScope,
    pub keys: &'static [&'static str],
    /// Its word in the footer.
    pub label: &'static str,
    pub help: &'static str,
}

macro_rules! table {
    ($($scope:expr => { $($action:ident $name:literal $keys:tt $label:literal $help:literal;)* })*) => {
        /// What a key can ask for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        /// Every action, in the order of [`Action`].
        pub const TABLE: &[Binding] = &[$($(
            Binding { action: Action::$action, name: $name, scope: $scope, keys: &$keys, label: $label, help: $help },
        )*)*];
    };
}

table! {
    KeyScope::Global => {
        Overview "overview" ["1"] "overview" "Show the Overview";
        Rollout "rollout" ["2"] "rollout" "Show the Rollout view";
        Parks "parks" ["3"] "parks" "Show the Parks view";
        Replays "replays" ["4"] "replays" "Show the Replays view";
        Loops "loops" ["5"] "loops" "Show the Loops view";
        Tail "tail" ["6"] "tail" "Show the Tail view";
        Pipelines "pipelines" ["7"] "pipelines" "Show the Pipelines view";
        Consumers "consumers" ["8"] "consumers" "Show the Consumers view";
        Timeline "timeline" ["9"] "timeline" "Show the Timeline view";
        NextView "next_view" ["tab"] "next view" "Show the next view";
        PreviousView "previous_view" ["shift-tab"] "previous view" "Show the previous view";
        Back "back" ["esc"] "back" "Go back, or cancel";
        Freeze "freeze" ["f"] "freeze" "Hold the screen still, or let it run";
        Evidence "evidence" ["!"] "why" "Show the evidence for the alert on top";
        Alerts "alerts" ["A"] "alerts" "Show every alert";
        Sources "sources" ["H"] "sources" "Show the health of every source";
        Logs "logs" ["L"] "log" "Show the log";
        Profiles "profiles" ["P"] "profiles" "Switch to another profile";
        Theme "theme" ["T"] "theme" "Switch to the next theme";
        Redraw "redraw" ["ctrl-l"] "redraw" "Draw the whole screen again";
        Suspend "suspend" ["ctrl-z"] "suspend" "Suspend to the shell";
        Help "help" ["?"] "help" "Show the keys";
        Quit "quit" ["q", "ctrl-c"] "quit" "Quit";
    }
    KeyScope::Move => {
        Up "up" ["k", "up"] "up" "Move up";
        Down "down" ["j", "down"] "down" "Move down";
        Left "left" ["h", "left"] "left" "Move left";
        Right "right" ["l", "right"] "right" "Move right";
        PageUp "page_up" ["pgup", "ctrl-b"] "page up" "Move up a page";
        PageDown "page_down" ["pgdn", "ctrl-f"] "page down" "Move down a page";
        Top "top" ["g", "home"] "top" "Go to the top";
        Bottom "bottom" ["G", "end"] "bottom" "Go to the bottom";
    }
    KeyScope::Common => {
        Open "open" ["enter"] "open" "Open what is under the cursor";
        Filter "filter" ["/"] "filter" "Filter or search";
        Mark "mark" ["space"] "mark" "Mark or unmark the row";
        Copy "copy" ["c"] "copy" "Copy to the clipboard, over SSH too";
        Sort "sort" ["s"] "sort" "Sort by the next column";
        Replay "replay" ["r"] "replay" "Plan a replay";
        Backfill "backfill" ["b"] "backfill" "Plan a backfill";
        Dismiss "dismiss" ["d"] "dismiss" "Dismiss parks that should never be replayed";
        Restore "restore" ["u"] "undo" "Undo a dismissal";
    }
    KeyScope::Only("Parks, records, Tail and Timeline") => {
        Regroup "regroup" ["o"] "group by" "Group by the next of reason, step, tenant, event, destination and hour";
        Reverse "reverse" ["S"] "reverse" "Turn the order round";
        MarkAll "mark_all" ["ctrl-a", "*"] "mark all" "Mark everything that the filter matches";
        Export "export" ["e"] "export" "Export the marked parks, or else all that match, or the timeline";
        Summary "summary" ["E"] "write summary" "Write the groups as Markdown";
        Display "display" ["x"] "raw/hex" "Show the record pretty, raw or in hex";
        NextMatch "next_match" ["n"] "next" "Find the next match in the record";
        CopyLine "copy_line" ["C"] "copy line" "Copy the value on the cursor's line";
        EditByHand "edit_by_hand" ["v"] "edit" "Edit the park's record in $VISUAL or $EDITOR, and plan its replay";
        Topic "topic" ["t"] "topic" "Tail another topic";
        Jump "jump" ["J"] "jump" "Jump to a time or an offset";
        Period "period" ["w"] "period" "Have the timeline go further back, up to the start of the topics";
    }
    KeyScope::Only("Pipelines") => {
        Details "details" ["i"] "details" "Show all that is known of the row, with what was guessed";
    }
    KeyScope::Only("Consumers") => {
        Skip "skip" ["x"] "skip" "Park the record that the partition is stuck on, and move the commit past it";
        Skips "skips" ["X"] "skips" "List who skipped what, and why";
    }
    KeyScope::Only("Rollout") => {
        Window "window" ["w"] "window" "Chart the next of 1, 15 and 60 minutes";
        NextRollout "next_rollout" ["n"] "next rollout" "Show the next rollout";
        Metrics "metrics" ["m"] "metrics" "List the pods' metrics, to watch one for harm";
    }
    KeyScope::Only("Alerts") => {
        Acknowledge "acknowledge" ["a"] "acknowledge" "Acknowledge the alert, or raise it again";
    }
    KeyScope::Only("Replays, plans and questions") => {
        Pause "pause" ["p"] "pause" "Pause the run, whoever holds it";
        Resume "resume" ["R"] "resume" "Resume the run, or take it over from a silent holder";
        Overrule "overrule" ["O"] "overrule" "Resume past a guard: skip the canary or the hooks, allow new parks, or raise the budget";
        Abort "abort" ["x"] "abort" "Abort the run";
        Rate "rate" ["="] "rate" "Set how many records go a second";
        Dismissals "dismissals" ["D"] "dismissals" "List who dismissed what, and why";
        Include "include" ["i"] "include" "Include what the plan leaves out on a doubt";
        Note "note" ["m"] "note" "Say why, for the audit trail";
        Canary "canary" ["C"] "canary" "Set how many records must be done before the rest go";
        Edit "edit" ["e"] "edit" "Change each record of the plan by a jq program";
        SetHeader "set_header" ["+"] "set header" "Set a header on each record of the plan";
        DropHeader "drop_header" ["-"] "drop header" "Drop a header from each record of the plan";
        Target "target" ["t"] "target" "Choose the topic that the plan sends to";
        SettledBy "settled_by" ["S"] "settled by" "Name the group whose commits on that topic settle the parks";
        FailedGroup "failed_group" ["F"] "name group" "Name the consumer group that failed, where the parks do not";
        Yes "yes" ["y"] "yes" "Answer yes";
        No "no" ["n"] "no" "Answer no";
    }
}

/// A profile may have been written without these actions in mind, so their default keys give way to its own.
const GIVE_WAY: &[Action] = {
    use Action::*;
    &[
        Pipelines,
        Consumers,
        Timeline,
        Period,
        Profiles,
        Details,
        Skip,
        Skips,
        EditByHand,
        Edit,
        SetHeader,
        DropHeader,
        Target,
        SettledBy,
        FailedGroup,
        NextRollout,
        Metrics,
    ]
};

/// An action that a view offers, with its word for the footer.
#[derive(Clone, Copy, Debug)]
pub struct Hint {
    pub action: Action,
    pub label: &'static str,
}

impl Action {
    pub fn row(self) -> &'static Binding {
        &TABLE[self as usize]
    }

    pub fn hint(self) -> Hint {
        self.labelled(self.row().label)
    }

    pub fn labelled(self, label: &'static str) -> Hint {
        Hint { action: self, label }
    }
}

impl KeyScope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Global => "Everywhere",
            Self::Move => "Moving",
            Self::Common => "Lists",
            Self::Only(views) => views,
        }
    }

    /// Whether one screen could offer actions of both scopes.
    fn overlaps(self, other: Self) -> bool {
        !matches!((self, other), (Self::Only(a), Self::Only(b)) if a != b)
    }
}

/// The keys of every action, after remapping.
#[derive(Debug)]
pub struct Keymap(Vec<Vec<Key>>);

impl Keymap {
    /// Applies a profile's `[keys]`. An entry replaces all the keys of its action.
    pub fn new(remapped: &Remapped) -> Result<Self> {
        let defaults = TABLE.iter().map(|row| row.keys.iter().map(|name| name.parse()).collect());
        let mut keymap = Self(defaults.collect::<Result<_>>()?);
        let mut changed = Vec::new();
        for (name, Placed { value, place }) in remapped {
            let Some(row) = TABLE.iter().find(|row| row.name == name) else {
                bail!("{place}unknown action{}", text::did_you_mean(name, TABLE.iter().map(|row| row.name)));
            };
            let keys: Result<Vec<Key>> = value.names().iter().map(|name| name.parse()).collect();
            let keys = keys.map_err(|error| anyhow!("{place}{error}"))?;
            let is_way_out = matches!(row.action, Action::Quit | Action::Back);
            ensure!(!(is_way_out && keys.is_empty()), "{place}{name} needs at least one key");
            keymap.0[row.action as usize] = keys;
            changed.push((row, place));
        }
        for row in GIVE_WAY.iter().map(|action| action.row()).filter(|row| !remapped.contains_key(row.name)) {
            while let Some((taken, _)) = keymap.clash(row) {
                keymap.0[row.action as usize].retain(|key| *key != taken);
            }
        }
        for (row, place) in changed {
            if let Some((key, other)) = keymap.clash(row) {
                bail!("{place}`{key}` is both {} and {}; give one of them another key", row.name, other.name);
            }
        }
        Ok(keymap)
    }

    /// A key of `row` that another action has too, where one screen could offer both.
    fn clash(&self, row: &Binding) -> Option<(Key, &'static Binding)> {
        let mut others = TABLE.iter().filter(|other| other.action != row.action && other.scope.overlaps(row.scope));
        let shared = |other: &Binding| self.keys(row.action).iter().find(|key| self.keys(other.action).contains(key));
        others.find_map(|other| Some((*shared(other)?, other)))
    }

    pub fn keys(&self, action: Action) -> &[Key] {
        &self.0[action as usize]
    }

    /// The first key of an action, for use in a sentence or the footer.
    pub fn name(&self, action: Action) -> String {
        self.keys(action).first().map_or_else(|| "(no key)".into(), |key| key.short())
    }

    /// What `key` means on a view that offers `offered`.
    pub fn action(&self, key: Key, offered: &[Hint]) -> Option<Action> {
        let always = TABLE.iter().filter(|row| matches!(row.scope, KeyScope::Global | KeyScope::Move));
        let mut actions = offered.iter().map(|hint| hint.action).chain(always.map(|row| row.action));
        actions.find(|action| self.keys(*action).contains(&key))
    }
}
