//! A theme file: its roles, and how a style is written.

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::app::Colors;
use crate::runtime::TomlFile;

macro_rules! roles {
    ($($(#[$doc:meta])* $role:ident,)*) => {
        /// The style of each role. Views name roles, never colours.
        #[derive(Clone, Debug, Default)]
        pub struct Theme {
            pub name: String,
            /// Ordinary text, which adds nothing to `base`.
            pub text: Style,
            $($(#[$doc])* pub $role: Style,)*
        }

        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Roles { $($role: Option<StyleText>,)* }

        impl Roles {
            fn styles(&self) -> impl Iterator<Item = Style> {
                [$(self.$role,)*].into_iter().flatten().map(|text| text.0)
            }

            fn apply(&self, theme: &mut Theme) {
                $(if let Some(StyleText(style)) = self.$role { theme.$role = style; })*
            }
        }
    };
}

roles! {
    /// The colours of the whole screen.
    base,
    /// Labels, units and whatever is unknown.
    dim,
    /// Charts, bars and the figure that matters most.
    accent,
    good,
    warn,
    bad,
    /// A second accent, for names and a second series.
    info,
    border,
    title,
    /// A table's column names.
    heading,
    /// The name of a key.
    key,
    /// Laid over the row under the cursor.
    selected,
    /// The open view's tab, and the chosen button.
    badge,
    /// A filled label that must not be missed.
    alarm,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    styles: Roles,
    #[serde(default)]
    ansi: Roles,
}

impl Theme {
    /// Reads a theme. Roles that it leaves out keep their style in `defaults`.
    pub(super) fn parse(name: &str, file: &TomlFile, defaults: Option<&Self>, colors: Colors) -> anyhow::Result<Self> {
        let file: ThemeFile = file.parse()?;
        let mut theme = Self { name: name.into(), ..defaults.cloned().unwrap_or_default() };
        let is_rich = |color| matches!(color, Some(Color::Rgb(..) | Color::Indexed(16..)));
        let few_colors = matches!(colors, Colors::None | Colors::Basic);
        // The nearest of 16 colours to a pastel is grey, so a rich theme gives way to its `[ansi]` styles.
        let unfit = few_colors && file.styles.styles().any(|style| is_rich(style.fg) || is_rich(style.bg));
        if unfit { &file.ansi } else { &file.styles }.apply(&mut theme);
        if colors == Colors::None {
            theme.selected = theme.selected.add_modifier(Modifier::REVERSED);
        }
        Ok(theme)
    }
}

/// A style as a file spells it: `bold #ff8b94 on black`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct StyleText(Style);

impl TryFrom<String> for StyleText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut style = Style::new();
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            style = match word.to_lowercase().as_str() {
                "bold" => style.bold(),
                "dim" => style.dim(),
                "italic" => style.italic(),
                "underline" => style.underlined(),
                "reverse" => style.reversed(),
                "on" => style.bg(color(words.next().ok_or("`on` needs a colour after it")?)?),
                _ => style.fg(color(word)?),
            };
        }
        Ok(Self(style))
    }
}

pub fn color(word: &str) -> Result<Color, String> {
    if word.eq_ignore_ascii_case("default") {
        return Ok(Color::Reset);
    }
    word.parse().map_err(|_| {
        format!(
            "{word:?} is no colour or effect; write a name such as red or bright-red, 0 to 255, #rrggbb, default, \
             bold, dim, italic, underline or reverse"
        )
    })
}
