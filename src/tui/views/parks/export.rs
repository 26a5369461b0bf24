//! The dialogs of an export: its file, whether to replace that, and its progress.

use std::path::PathBuf;
use std::rc::Rc;

use super::overview::progress;
use crate::parks::Selection;
use crate::runtime::private_file;
use crate::tui::prelude::*;

/// Asks for a path, and calls `write` with it and with whether it may be replaced.
fn ask_path(
    advice: String,
    (stem, extension): (&str, &str),
    cx: &mut Cx,
    write: impl Fn(PathBuf, bool, &mut Cx) + 'static,
) {
    let name = format!("{stem}-{}.{extension}", text::time(cx.now).replace([':', '-'], ""));
    let write = Rc::new(write);
    cx.push(TextDialog::new("Export", advice, &name, move |typed, cx| {
        let at_home = typed.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let (path, write) = (at_home.unwrap_or_else(|| typed.into()), write.clone());
        match private_file::check_free(&path, false) {
            _ if typed.is_empty() => return Err("name a file".into()),
            Ok(()) => write(path, false, cx),
            Err(error) if error.is::<private_file::Exists>() => {
                let text = vec![Line::raw(format!("{}.", clean(&error.to_string())))];
                cx.push(Confirm::new("Replace the file?", text, "replace it", move |cx| write(path, true, cx)));
            }
            Err(error) => return Err(error.to_string()),
        }
        Ok(())
    }));
}

pub fn parks(selection: Selection, cx: &mut Cx) {
    let advice = format!("Write {} as JSON lines, to a file that only you can read:", clean(&selection.describe()));
    ask_path(advice, ("parks", "jsonl"), cx, move |path, overwrite, cx| {
        cx.push(Exporting { task: cx.app.parks.export(selection.clone(), Some(path.clone()), overwrite), path });
    });
}

pub fn summary(markdown: String, cx: &mut Cx) {
    export_markdown("parks", "these groups", markdown, cx);
}

/// The name that it offers for the file begins with `stem`.
pub fn export_markdown(stem: &str, what: &str, markdown: String, cx: &mut Cx) {
    let advice = format!("Write {what} as Markdown, to a file that only you can read:");
    ask_path(advice, (stem, "md"), cx, move |path, overwrite, cx| {
        match private_file::write_private(&path, overwrite, |out| Ok(out.write_all(markdown.as_bytes())?)) {
            Ok(()) => cx.toast(format!("Wrote {}", path.display())),
            Err(error) => cx.error(format!("{error:#}")),
        }
    });
}

struct Exporting {
    task: Task<(u64, Vec<String>)>,
    path: PathBuf,
}

impl View for Exporting {
    fn title(&self) -> String {
        "Export".into()
    }

    fn dialog(&self, screen: Size) -> Option<Size> {
        Some(Size::new(screen.width.min(60), 1))
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, scene: &Scene) {
        let now = self.task.progress();
        lines(area, buf, [progress(scene, &now.label, (now.done, now.total.unwrap_or(0)), area.width)]);
    }

    fn keys(&self, _: &Scene) -> Vec<Hint> {
        vec![Action::Back.labelled("cancel")]
    }

    fn tick(&mut self, cx: &mut Cx) -> bool {
        let Some(answer) = self.task.poll() else { return true };
        cx.pop();
        let wrote = |parks| format!("Wrote {} to {}", plural(parks, "park"), self.path.display());
        match answer {
            Ok((parks, caveats)) if caveats.is_empty() => cx.toast(wrote(parks)),
            Ok((parks, caveats)) => cx.error(format!("{}. {}", wrote(parks), caveats.join(" "))),
            Err(error) => cx.error(format!("Nothing was exported: {error:#}")),
        }
        false
    }
}
