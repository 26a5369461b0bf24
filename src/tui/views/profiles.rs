//! The list of the user's profiles, from which the dashboard switches to another.

use super::replays::confirm_leaving;
use crate::app::{profile_names, user_folder};
use crate::tui::prelude::*;

const WIDTH: u16 = 60;

type ProfileCheck = dyn Fn(&str) -> Result<()> + Send + Sync;

/// What the command line lends the dashboard, so that it can switch profiles.
#[derive(Clone)]
pub struct ProfileSwitch {
    /// The profile that is open, if it is one of the user's.
    pub current: Option<String>,
    /// Says why the profile of that name would not open.
    pub check: Arc<ProfileCheck>,
}

pub struct ProfilesView {
    switch: ProfileSwitch,
    /// Or else why there are none.
    names: Result<Vec<String>, String>,
    table: Table<String>,
    /// It gives the name of the profile, if that will open.
    checking: Option<Task<String>>,
}

impl ProfilesView {
    pub fn new(switch: ProfileSwitch) -> Self {
        let list = || {
            let names = profile_names()?;
            ensure!(
                !names.is_empty(),
                "There is no profile in {}. `parkwatch init` writes one.",
                user_folder()?.display()
            );
            Ok(names)
        };
        let mut table = Table::default();
        switch.current.iter().for_each(|name| table.select(name.clone()));
        Self { switch, names: list().map_err(|why| format!("{why:#}")), table, checking: None }
    }
}

impl View for ProfilesView {
    fn title(&self) -> String {
        "Profiles".into()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        let width = WIDTH.min(screen.width);
        let height = match &self.names {
            Ok(names) => names.len().min(screen.height.into()) as u16,
            Err(why) => wrapped_height(&[Line::raw(clean(why))], width),
        };
        Some(Size::new(width, height))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let names = match &self.names {
            Ok(names) => names,
            Err(why) => return lines(area, buf, wrap(&Line::raw(clean(why)), area.width)),
        };
        let cells = |name: &String| {
            let note = if self.switch.current.as_ref() == Some(name) { "open" } else { "" };
            vec![Line::raw(clean(name).into_owned()), Line::styled(note, scene.theme.dim)]
        };
        let columns = [Column::fill("", 1), Column::right("", 4)];
        self.table.draw(area, buf, scene.theme, &columns, names, String::clone, cells);
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        self.names.iter().map(|_| Action::Open.labelled("switch")).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.table.act(action);
        let (name, check) =
            (self.table.selected().cloned().filter(|_| action == Action::Open), self.switch.check.clone());
        self.checking = name.map(|name| {
            cx.app.context.task(move |_| check(&name).with_context(|| format!("Not switched to {name}")).map(|()| name))
        });
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let Some(answer) = self.checking.as_ref().and_then(Task::poll) else { return self.checking.is_some() };
        self.checking = None;
        match answer.map(|name| confirm_leaving(&cx.app.replays, Departure::Switch(name))) {
            Ok(Ok(confirm)) => cx.push(confirm),
            Ok(Err(departure)) => cx.leave(departure),
            Err(error) => cx.error(format!("{error:#}")),
        }
        true
    }

    fn hide(&mut self) {
        self.checking = None;
    }
}
