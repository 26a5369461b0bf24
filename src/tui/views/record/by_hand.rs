//! One park's record, edited by hand: from its value to the editor, and from what was saved to a plan.

use std::cell::RefCell;
use std::rc::Rc;

use crate::edit::{EditSpec, indented_json};
use crate::parks::Selection;
use crate::pipeline::Pipeline;
use crate::tui::editor::EditorOutcome;
use crate::tui::prelude::*;
use crate::tui::views::replays;

const NO_CHANGE: &str = "No value was changed, so nothing is planned.";
/// An editor that ends sooner has most likely handed the file to a window of its own.
const TOO_QUICK: Duration = Duration::from_secs(2);

pub struct HandEdit {
    park: Selection,
    /// The indented value of the record that would be sent.
    original: Vec<u8>,
    /// What was last saved. The editor opens with it for as long as the record view is open.
    draft: RefCell<Vec<u8>>,
}

impl HandEdit {
    pub fn prepare(pipeline: Arc<Pipeline>, park: Arc<Record<'static>>, cx: &Cx) -> Task<Self> {
        cx.app.replays.task(move |replays, job| {
            let value = replays.value_to_edit(&pipeline, &park, job)?;
            let text = indented_json(&value).context("its value is not JSON, and no schema decodes it")?.into_bytes();
            let park = Selection::at(pipeline.id, [park.position()]);
            Ok(Self { park, original: text.clone(), draft: RefCell::new(text) })
        })
    }

    pub fn open_editor(self: Rc<Self>, cx: &mut Cx) {
        let (draft, opened) = (self.draft.borrow().clone(), Instant::now());
        cx.edit(draft, move |outcome, cx| self.take_saved(outcome, opened.elapsed() < TOO_QUICK, cx));
    }

    fn take_saved(self: Rc<Self>, EditorOutcome { saved, failure }: EditorOutcome, was_quick: bool, cx: &mut Cx) {
        let saved = saved.map(without_bom);
        let is_emptied = saved.as_ref().is_some_and(|text| text.trim_ascii().is_empty());
        if let Some(saved) = saved {
            self.draft.replace(if is_emptied { self.original.clone() } else { saved });
        }
        let draft = self.draft.borrow().clone();
        if let Some(why) = failure {
            let again = format!(". {} opens what you saved again", cx.keys.name(Action::EditByHand));
            return cx.error(format!("Nothing is planned: {why}{}.", if draft == self.original { "" } else { &again }));
        }
        match EditSpec::from_hand_edit(&self.original, &draft) {
            _ if is_emptied => cx.toast("The file was left empty, so nothing is planned."),
            Ok(edit) if edit.is_empty() && was_quick => {
                cx.toast(format!("{NO_CHANGE} An editor with a window of its own must wait, as `code --wait` does."))
            }
            Ok(edit) if edit.is_empty() => cx.toast(NO_CHANGE),
            Ok(edit) => replays::plan_edit(self.park.clone(), edit, cx),
            Err(why) => {
                let kept = Line::raw("Nothing is planned. Your text is kept until you close this record.");
                let text = vec![replays::refusal(&format!("{why:#}"), cx.theme), Line::default(), kept];
                cx.push(Confirm::new("Edit by hand", text, "edit again", move |cx| self.open_editor(cx)));
            }
        }
    }
}

/// UTF-8 without a byte order mark. Text that is not valid in the encoding that its mark names is left as it is.
fn without_bom(saved: Vec<u8>) -> Vec<u8> {
    let decoded = encoding_rs::Encoding::for_bom(&saved).and_then(|(encoding, mark)| {
        Some(encoding.decode_without_bom_handling_and_without_replacement(&saved[mark..])?.into_owned())
    });
    decoded.map_or(saved, String::into_bytes)
}

#[test]
fn a_byte_order_mark_is_no_part_of_the_text() {
    for saved in [&b"[]"[..], b"\xef\xbb\xbf[]", b"\xff\xfe[\0]\0", b"\xfe\xff\0[\0]"] {
        assert_eq!(without_bom(saved.into()), b"[]");
    }
}
