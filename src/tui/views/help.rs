//! The keys of the view below, and those that work everywhere.

use crate::tui::keys::{KeyScope, TABLE};
use crate::tui::prelude::*;

const KEY_WIDTH: usize = 14;
const COLUMN_WIDTH: u16 = 62;

pub struct Help {
    sections: [(String, Vec<Action>); 3],
    pagers: [Pager; 2],
}

impl Help {
    pub fn of(view: &dyn View, scene: &Scene) -> Self {
        let of_scope = |scope: KeyScope| {
            (scope.title().into(), TABLE.iter().filter(|row| row.scope == scope).map(|row| row.action).collect())
        };
        let offered = view.keys(scene).into_iter().map(|hint| hint.action);
        let own = (view.title(), offered.filter(|action| action.row().scope != KeyScope::Move).collect());
        Self { sections: [own, of_scope(KeyScope::Move), of_scope(KeyScope::Global)], pagers: Default::default() }
    }

    /// The sections, in two columns if there is room.
    fn columns(&self, width: u16) -> Vec<&[(String, Vec<Action>)]> {
        self.sections.chunks(if width >= 2 * COLUMN_WIDTH { 2 } else { 3 }).collect()
    }
}

fn section(title: &str, actions: &[Action], scene: &Scene) -> Vec<Line<'static>> {
    let row = |action: &Action| {
        let keys = scene.keys.keys(*action).iter().join(" ");
        spans![span!(scene.theme.key; "{:<1$}  ", keys, KEY_WIDTH - 2), action.row().help]
    };
    let heading = Line::styled(clean(title).into_owned(), scene.theme.title);
    [heading].into_iter().chain(actions.iter().map(row)).collect()
}

impl View for Help {
    fn title(&self) -> String {
        "Keys".into()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        let columns = self.columns(screen.width);
        let rows = |column: &&[(String, Vec<Action>)]| column.iter().map(|(_, keys)| keys.len() + 2).sum::<usize>();
        let width = if columns.len() == 1 { COLUMN_WIDTH + 8 } else { 2 * COLUMN_WIDTH };
        Some(Size::new(width, columns.iter().map(rows).max().unwrap_or(1) as u16 - 1))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let text_of = |column: &[(String, Vec<Action>)]| {
            let shown = column.iter().filter(|(_, actions)| !actions.is_empty());
            shown.map(|(title, actions)| section(title, actions, scene)).collect::<Vec<_>>().join(&Line::default())
        };
        let texts: Vec<_> = self.columns(area.width).into_iter().map(text_of).collect();
        let areas = Layout::horizontal(vec![Constraint::Fill(1); texts.len()]).spacing(2).split(area);
        for ((pager, text), area) in self.pagers.iter_mut().zip(&texts).zip(areas.iter()) {
            pager.draw(*area, buf, scene.theme, text);
        }
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        vec![Action::Down.labelled("scroll")]
    }

    fn act(&mut self, action: Action, _: &mut Cx) {
        for pager in &mut self.pagers {
            pager.act(action);
        }
    }
}
