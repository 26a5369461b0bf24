//! The line where a filter is typed, with its history, completion, and a pointer to what is wrong.

use crate::filter::{self, Filter, FilterError};
use crate::tui::prelude::*;

const MOST_HISTORY: usize = 100;

/// Shared by every view, oldest first. It is never saved, since filters name customers.
static HISTORY: Mutex<Vec<String>> = Mutex::new(Vec::new());

type FilterCheck<'a> = &'a dyn Fn(&Filter) -> Result<(), FilterError>;

#[derive(Default)]
pub struct FilterBar {
    prompt: Option<Prompt>,
    error: Option<FilterError>,
    /// How far back in the history the text is from, and what had been typed before.
    recalled: Option<(usize, String)>,
    /// The completions that Tab goes round, and the one in use.
    cycle: Option<(Vec<String>, usize)>,
}

impl FilterBar {
    pub fn open(&mut self, current: Option<&Filter>) {
        *self = Self { prompt: Some(Prompt::new(current.map_or("", Filter::text))), ..Self::default() };
    }

    pub fn is_open(&self) -> bool {
        self.prompt.is_some()
    }

    /// Gives the new filter once one is entered that parses and passes `check`. An empty line is no filter.
    pub fn input(&mut self, event: &Event, check: FilterCheck) -> Option<Option<Filter>> {
        let prompt = self.prompt.as_mut()?;
        let typed = prompt.handle(event);
        let text = prompt.value().to_owned();
        if typed != Typed::Nothing {
            self.error = None;
        }
        match typed {
            Typed::Submit => return self.submit(&text, check),
            Typed::Cancel => self.prompt = None,
            Typed::Changed => (self.cycle, self.recalled) = (None, None),
            Typed::Tab | Typed::BackTab => self.complete(&text, typed == Typed::Tab),
            Typed::Up | Typed::Down => self.recall(text, typed == Typed::Up),
            Typed::Nothing => {}
        }
        None
    }

    fn submit(&mut self, text: &str, check: FilterCheck) -> Option<Option<Filter>> {
        let parse = || Filter::parse(text, now()).and_then(|filter| check(&filter).map(|()| filter));
        let filter =
            (!text.trim().is_empty()).then(parse).transpose().map_err(|error| self.error = Some(error)).ok()?;
        if filter.is_some() {
            let mut history = HISTORY.lock();
            history.retain(|old| old != text);
            history.push(text.to_owned());
            let excess = history.len().saturating_sub(MOST_HISTORY);
            history.drain(..excess);
        }
        self.prompt = None;
        Some(filter)
    }

    fn complete(&mut self, text: &str, forward: bool) {
        let (choices, at) = self.cycle.take().unzip();
        let choices = choices.unwrap_or_else(|| filter::complete(text));
        let at = at.map_or(0, |at| (at + if forward { 1 } else { choices.len() - 1 }) % choices.len());
        if let Some(choice) = choices.get(at) {
            self.prompt = Some(Prompt::new(choice));
            self.cycle = Some((choices, at));
        }
    }

    fn recall(&mut self, text: String, older: bool) {
        let history = HISTORY.lock();
        let (back, draft) = self.recalled.take().unwrap_or((0, text));
        let skip = usize::from(back == 0 && history.last() == Some(&draft));
        let back = if older { (back + 1 + skip).min(history.len()) } else { back.saturating_sub(1) };
        self.prompt = Some(Prompt::new(history.get(history.len() - back).unwrap_or(&draft)));
        (self.recalled, self.cycle) = (Some((back, draft)), None);
    }

    /// Draws at the foot of `area` if it is open, and returns the room that is left.
    pub fn draw(&self, area: Rect, buf: &mut Buffer, theme: &Theme) -> Rect {
        let Some(prompt) = &self.prompt else { return area };
        let width = area.width.saturating_sub(4);
        let advice = match &self.error {
            Some(error) => {
                let pointer = Line::styled(error.pointer(), theme.bad);
                let is_in_sight = Line::raw(prompt.value()).width() < usize::from(width);
                let problem = wrap(&Line::styled(clean(&error.problem).into_owned(), theme.bad), width);
                is_in_sight.then_some(pointer).into_iter().chain(problem).collect()
            }
            None => vec![self.suggestions(prompt.value(), theme)],
        };
        let [rest, field, below] = vertical![*=1, ==1, ==advice.len() as u16].areas(area);
        prompt.draw(field, buf, theme, " / ");
        lines(Rect { x: below.x + 3, width, ..below }, buf, advice);
        rest
    }

    fn suggestions(&self, text: &str, theme: &Theme) -> Line<'static> {
        let (choices, at) = self.cycle.clone().unzip();
        let choices = choices.unwrap_or_else(|| filter::complete(text));
        if choices.is_empty() || (text.is_empty() && at.is_none()) {
            let examples = "word  tenant=42  reason:timeout  .json.path>3  time>2h   tab fields  ↑ history";
            return Line::styled(examples, theme.dim);
        }
        let word = |(index, choice): (usize, &String)| {
            let word = choice.rsplit([' ', '(', '=', ':']).next().unwrap_or(choice);
            Span::styled(format!("{word}  "), if Some(index) == at { theme.key } else { theme.dim })
        };
        choices.iter().enumerate().skip(at.unwrap_or(0).saturating_sub(4)).map(word).collect()
    }
}
