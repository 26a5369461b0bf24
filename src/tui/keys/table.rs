//! The key table. Dispatch, the footer, help, remapping and `docs/keys.md` all come from it.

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
        NextView "next_view" ["tab"] "next view" "Show the next view";
        PreviousView "previous_view" ["shift-tab"] "previous view" "Show the previous view";
        Back "back" ["esc"] "back" "Go back, or cancel";
        Freeze "freeze" ["f"] "freeze" "Hold the screen still, or let it run";
        Evidence "evidence" ["!"] "why" "Show the evidence for the alert on top";
        Alerts "alerts" ["A"] "alerts" "Show every alert";
        Sources "sources" ["H"] "sources" "Show the health of every source";
        Logs "logs" ["L"] "log" "Show the log";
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
    KeyScope::Only("Parks, records and Tail") => {
        Regroup "regroup" ["o"] "group by" "Group by the next of reason, step, tenant, event, destination and hour";
        Reverse "reverse" ["S"] "reverse" "Turn the order round";
        MarkAll "mark_all" ["ctrl-a", "*"] "mark all" "Mark everything that the filter matches";
        Export "export" ["e"] "export" "Export the marked parks, or else all that match, as JSON lines";
        Summary "summary" ["E"] "write summary" "Write the groups as Markdown";
        Display "display" ["x"] "raw/hex" "Show the record pretty, raw or in hex";
        NextMatch "next_match" ["n"] "next" "Find the next match in the record";
        CopyLine "copy_line" ["C"] "copy line" "Copy the value on the cursor's line";
        Topic "topic" ["t"] "topic" "Tail another topic";
        Jump "jump" ["J"] "jump" "Jump to a time or an offset";
    }
    KeyScope::Only("Rollout") => {
        Window "window" ["w"] "window" "Chart the next of 1, 15 and 60 minutes";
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
        Yes "yes" ["y"] "yes" "Answer yes";
        No "no" ["n"] "no" "Answer no";
    }
}
