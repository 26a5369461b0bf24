//! Asks for a topic, and completes its name from the cluster's topics, which it fetches meanwhile.

use crate::kafka::Topic;
use crate::tui::prelude::*;

const WIDTH: u16 = 70;
const ROWS: u16 = 10;

/// Takes the name as it was typed or chosen, or says why not.
type OnName = Box<dyn Fn(&str, &Cx) -> Result<()>>;

pub struct TopicDialog {
    prompt: Prompt,
    /// As they are typed: with their cluster before them, where the profile has several.
    names: Vec<String>,
    listing: Option<Task<(Vec<String>, Option<String>)>>,
    /// Why topics may be missing.
    list_error: Option<String>,
    /// The names that have the typed text in them, as indexes into `names`.
    matches: Vec<usize>,
    /// Its cursor shows once Tab or an arrow has chosen a name.
    table: Table<usize>,
    error: Option<String>,
    on_name: OnName,
    title: &'static str,
}

impl TopicDialog {
    pub fn open(cx: &mut Cx, on_topic: impl Fn(Topic) + 'static) {
        let on_name = move |name: &str, cx: &Cx| cx.config.topic_named(name, &cx.pipelines.all()).map(&on_topic);
        Self::push("Topic", "", None, cx.config.clusters.len() > 1, Box::new(on_name), cx);
    }

    /// Asks where a replay should go, on `cluster` if that is known. An empty answer is `None`: the usual place.
    pub fn open_for_target(
        cluster: Option<String>,
        typed: &str,
        cx: &mut Cx,
        on_target: impl Fn(Option<String>) + 'static,
    ) {
        let on_name = move |name: &str, _: &Cx| {
            let name = Some(name).filter(|name| !name.is_empty());
            name.map(crate::kafka::check_topic_name).transpose().map_err(anyhow::Error::msg)?;
            on_target(name.map(String::from));
            Ok(())
        };
        Self::push("Send to (empty: the usual topic)", typed, cluster, false, Box::new(on_name), cx);
    }

    fn push(title: &'static str, typed: &str, only: Option<String>, has_clusters: bool, on_name: OnName, cx: &mut Cx) {
        let written = move |Topic { cluster, name }| if has_clusters { format!("{cluster}/{name}") } else { name };
        let context = cx.app.context.clone();
        let listing = cx.app.context.task(move |_| {
            let (mut names, mut error) = (Vec::new(), None);
            for cluster in context.clusters.iter().filter(|it| only.as_ref().is_none_or(|only| *only == it.config.name))
            {
                match cluster.metadata(None) {
                    Ok(all) => {
                        names.extend(all.topics().iter().map(|it| written(Topic::on(&cluster.config.name, it.name()))))
                    }
                    Err(why) => error = Some(why.to_string()),
                }
            }
            // Kafka's own topics go last.
            names.sort_by_cached_key(|name| (name.starts_with("__"), name.clone()));
            Ok((names, error))
        });
        let (names, list_error, matches, table, error) = Default::default();
        let (prompt, listing) = (Prompt::new(typed), Some(listing));
        let mut dialog = Self { prompt, names, listing, list_error, matches, table, error, on_name, title };
        dialog.find_matches();
        cx.push(dialog);
    }

    fn find_matches(&mut self) {
        self.matches = matching(&self.names, self.prompt.value().trim());
        (self.table, self.error) = (Table::default(), None);
        self.table.focused = false;
    }

    /// Types what all the matches share, or else goes on to the next of them.
    fn complete(&mut self) {
        let names = Vec::from_iter(self.matches.iter().map(|at| self.names[*at].as_str()));
        match completion(&names, self.prompt.value().trim()).filter(|_| !self.table.focused) {
            Some(longer) => {
                self.prompt = Prompt::new(longer);
                self.find_matches();
            }
            None => self.step(Action::Down),
        }
    }

    fn step(&mut self, action: Action) {
        if std::mem::replace(&mut self.table.focused, !self.matches.is_empty()) {
            self.table.act(action);
        }
    }

    fn submit(&mut self, cx: &mut Cx) {
        let chosen = self.table.selected().filter(|_| self.table.focused).map(|at| self.names[*at].as_str());
        match (self.on_name)(chosen.unwrap_or(self.prompt.value().trim()), cx) {
            Ok(()) => cx.pop(),
            Err(why) => self.error = Some(why.to_string()),
        }
    }

    fn status(&self, theme: &Theme) -> Line<'static> {
        match self.error.as_ref().or(self.list_error.as_ref()) {
            Some(why) => Line::styled(format!("✗ {}", clean(why)), theme.bad),
            None if self.listing.is_some() => Line::styled("Listing the topics…", theme.dim),
            None => {
                let all = plural(self.names.len() as u64, "topic");
                Line::styled(format!("{} of {all}", count(self.matches.len() as u64)), theme.dim)
            }
        }
    }
}

/// Those that begin with the text come first. Case does not count.
fn matching(names: &[String], typed: &str) -> Vec<usize> {
    let typed = typed.to_lowercase();
    let found = names.iter().enumerate().filter_map(|(at, name)| Some((name.to_lowercase().find(&typed)? > 0, at)));
    found.sorted().map(|(_, at)| at).collect()
}

/// The only match, or the start that the names which begin with the text share, if that adds to it.
fn completion<'a>(matches: &[&'a str], typed: &str) -> Option<&'a str> {
    let shared = |start: &'a str, name: &'a str| {
        let same = start.chars().zip(name.chars()).take_while(|(a, b)| a == b);
        &start[..same.map(|(letter, _)| letter.len_utf8()).sum()]
    };
    let longer = match matches {
        [only] => only,
        _ => matches.iter().copied().filter(|name| name.starts_with(typed)).reduce(shared)?,
    };
    (longer != typed).then_some(longer)
}

impl View for TopicDialog {
    fn title(&self) -> String {
        self.title.into()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(Size::new(WIDTH.min(screen.width), (ROWS + 2).min(screen.height)))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let status = wrap(&self.status(scene.theme), area.width);
        let [field, list, foot] = vertical![==1, *=1, ==(status.len() as u16).min(area.height / 2)].areas(area);
        self.prompt.draw(field, buf, scene.theme, "› ");
        let (names, columns) = (&self.names, [Column::fill("", 1)]);
        let cells = |at: &usize| vec![Line::raw(clean(&names[*at]).into_owned())];
        self.table.draw(list, buf, scene.theme, &columns, &self.matches, |at| *at, cells);
        lines(foot, buf, status);
    }

    fn tick(&mut self, _: &mut Cx) -> bool {
        if let Some(answer) = self.listing.as_ref().and_then(Task::poll) {
            (self.names, self.list_error) = answer.unwrap_or_else(|why| (Vec::new(), Some(why.to_string())));
            self.listing = None;
            self.find_matches();
        }
        self.listing.is_some()
    }

    fn typing(&self) -> bool {
        true
    }

    fn typing_keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↵", "accept"), ("tab", "complete"), ("↑↓", "choose"), ("esc", "cancel")]
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        match self.prompt.handle(event) {
            Typed::Changed => self.find_matches(),
            Typed::Tab => self.complete(),
            Typed::Down => self.step(Action::Down),
            Typed::Up | Typed::BackTab => self.step(Action::Up),
            Typed::Submit => self.submit(cx),
            Typed::Cancel => cx.pop(),
            Typed::Nothing => {}
        }
    }
}

#[test]
fn a_name_completes_as_far_as_the_matches_agree() {
    let names = ["audit.orders", "orders-dlt", "orders-retry", "Payments"].map(String::from);
    let complete = |typed| completion(&Vec::from_iter(matching(&names, typed).iter().map(|at| &*names[*at])), typed);
    assert_eq!(matching(&names, "ord"), [1, 2, 0]);
    let completed = ["ord", "orders-", "pay", "retry", "x"].map(complete);
    assert_eq!(completed, [Some("orders-"), None, Some("Payments"), Some("orders-retry"), None]);
}
