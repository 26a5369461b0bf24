//! Dialogs that ask for a line of text, or for a yes. The answer is no until the operator changes it.

use crate::tui::prelude::*;

const WIDTH: u16 = 70;

/// The yes or no at the foot of a dialog. Before a write, it also asks for the profile's name if the profile says so.
#[derive(Debug, Default)]
pub struct Question {
    on_yes: bool,
    name: Option<String>,
    typed: Option<Prompt>,
    mistyped: bool,
}

impl Question {
    pub fn before_write(config: &Config) -> Self {
        Self { name: config.confirm_by_name.then(|| config.name.clone()), ..Self::default() }
    }

    pub fn keys(&self) -> Vec<Hint> {
        vec![Action::Yes.hint(), Action::No.hint(), Action::Open.labelled("choose")]
    }

    /// The answer, if `action` settles it.
    pub fn act(&mut self, action: Action) -> Option<bool> {
        match action {
            Action::Left | Action::Right => self.on_yes = action == Action::Right,
            Action::No => return Some(false),
            Action::Open if !self.on_yes => return Some(false),
            Action::Yes | Action::Open if self.name.is_none() => return Some(true),
            Action::Yes | Action::Open => self.typed = Some(Prompt::default()),
            _ => {}
        }
        None
    }

    pub fn typing(&self) -> bool {
        self.typed.is_some()
    }

    /// The answer, if `event` settles it.
    pub fn input(&mut self, event: &Event) -> Option<bool> {
        let prompt = self.typed.as_mut()?;
        let typed = prompt.handle(event);
        self.mistyped = typed == Typed::Submit && Some(prompt.value().trim()) != self.name.as_deref();
        match typed {
            Typed::Submit if !self.mistyped => Some(true),
            Typed::Cancel => Some(false),
            _ => None,
        }
    }

    /// Draws the buttons, or the field for the name, on one row. `yes` says what a yes does.
    pub fn draw(&self, area: Rect, buf: &mut Buffer, theme: &Theme, yes: &str) {
        if let (Some(prompt), Some(name)) = (&self.typed, &self.name) {
            let lead = if self.mistyped { "No match. " } else { "" };
            return prompt.draw(area, buf, theme, &format!("{lead}Type {} to confirm: ", clean(name)));
        }
        let button = |label: &str, chosen| match chosen {
            true => Span::styled(format!("[ {label} ]"), theme.badge),
            false => Span::raw(format!("  {label}  ")),
        };
        lines(area, buf, [spans![button("No", !self.on_yes), "  ", button(&format!("Yes, {yes}"), self.on_yes)]]);
    }
}

type OnYes = Box<dyn FnOnce(&mut Cx)>;

/// Asks for a yes. The closure holds what will be acted on, so nothing that moves behind the dialog can change it.
pub struct Confirm {
    title: String,
    text: Vec<Line<'static>>,
    yes: String,
    question: Question,
    pager: Pager,
    on_yes: Option<OnYes>,
}

impl Confirm {
    /// `yes` completes the button: "Yes, overwrite".
    pub fn new(title: &str, text: Vec<Line<'static>>, yes: &str, on_yes: impl FnOnce(&mut Cx) + 'static) -> Self {
        let (question, pager) = Default::default();
        Self { title: title.into(), text, yes: yes.into(), question, pager, on_yes: Some(Box::new(on_yes)) }
    }

    pub fn before_write(self, config: &Config) -> Self {
        Self { question: Question::before_write(config), ..self }
    }

    fn answer(&mut self, answer: Option<bool>, cx: &mut Cx) {
        let Some(yes) = answer else { return };
        cx.pop();
        if let Some(on_yes) = self.on_yes.take().filter(|_| yes) {
            on_yes(cx);
        }
    }
}

impl View for Confirm {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        let width = WIDTH.min(screen.width);
        Some(Size::new(width, wrapped_height(&self.text, width).saturating_add(2)))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let [text, gap, buttons] = vertical![*=1, ==1, ==1].areas(area);
        self.pager.draw(text, buf, scene.theme, &self.text);
        lines(gap, buf, [Line::styled(self.pager.more_below(scene.keys), scene.theme.warn).right_aligned()]);
        self.question.draw(buttons, buf, scene.theme, &self.yes);
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        self.question.keys()
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.pager.act(action);
        let answer = self.question.act(action);
        self.answer(answer, cx);
    }

    fn typing(&self) -> bool {
        self.question.typing()
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        let answer = self.question.input(event);
        self.answer(answer, cx);
    }
}

type OnSubmit = Box<dyn FnMut(&str, &mut Cx) -> Result<(), String>>;

/// Asks for one line of text. It stays open, showing the error, until the closure accepts the text.
pub struct TextDialog {
    title: String,
    advice: Line<'static>,
    prompt: Prompt,
    error: Option<String>,
    on_submit: OnSubmit,
}

impl TextDialog {
    pub fn new(
        title: &str,
        advice: impl Into<Line<'static>>,
        value: &str,
        on_submit: impl FnMut(&str, &mut Cx) -> Result<(), String> + 'static,
    ) -> Self {
        let (title, advice) = (title.into(), advice.into());
        Self { title, advice, prompt: Prompt::new(value), error: None, on_submit: Box::new(on_submit) }
    }

    fn text(&self, error: Style) -> [Line<'static>; 1] {
        [self.error.as_ref().map_or(self.advice.clone(), |text| Line::styled(format!("✗ {}", clean(text)), error))]
    }
}

impl View for TextDialog {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        let width = WIDTH.min(screen.width);
        Some(Size::new(width, wrapped_height(&self.text(Style::new()), width).saturating_add(2)))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let [text, _, field] = vertical![*=1, ==1, ==1].areas(area);
        Pager::default().draw(text, buf, scene.theme, &self.text(scene.theme.bad));
        self.prompt.draw(field, buf, scene.theme, "› ");
    }

    fn typing(&self) -> bool {
        true
    }

    fn input(&mut self, event: &Event, cx: &mut Cx) {
        match self.prompt.handle(event) {
            Typed::Cancel => cx.pop(),
            Typed::Submit => match (self.on_submit)(self.prompt.value().trim(), cx) {
                Ok(()) => cx.pop(),
                Err(why) => self.error = Some(why),
            },
            _ => {}
        }
    }
}
