use proptest::prelude::*;

use super::prompt;
use crate::tui::prelude::*;

fn draw(table: &mut Table<&'static str>, rows: &[&'static str]) {
    let mut buf = Buffer::empty(Rect::new(0, 0, 10, 3));
    let columns = [Column::fill("", 1)];
    table.draw(buf.area, &mut buf, &Theme::default(), &columns, rows, |row| *row, |row| vec![(*row).into()]);
}

#[test]
fn the_cursor_follows_its_row_when_rows_move() {
    let mut table = Table::default();
    draw(&mut table, &["a", "b", "c"]);
    table.act(Action::Down);
    draw(&mut table, &["a", "b", "c"]);
    draw(&mut table, &["x", "y", "z", "c", "b", "a"]);
    assert_eq!((table.selected(), table.index), (Some(&"b"), 4));
    table.act(Action::Bottom);
    draw(&mut table, &["b", "a"]);
    assert_eq!(table.selected(), Some(&"a"));
    draw(&mut table, &[]);
    assert_eq!(table.selected(), None);
}

#[test]
fn a_bar_is_full_or_empty_only_when_it_is() {
    let text = |share| Line::from_iter(bar(share, 4, Style::new(), &Theme::default())).to_string();
    assert_eq!([0.0, 0.001, 0.999, 1.0, f64::NAN].map(text), ["────", "╸───", "━━━╸", "━━━━", "────"]);
}

#[test]
fn a_sparkline_tells_unknown_from_zero() {
    assert_eq!(spark(&[None, Some(0.0), Some(0.1), Some(9.0)], 4, None), "·▁▂▇");
    assert_eq!(spark(&[Some(0.0), Some(1.0)], 4, None), "▁▁▇▇");
    assert_eq!(spark(&[], 2, None), "··");
}

#[test]
fn a_chart_tells_unknown_from_zero() {
    let mut buf = Buffer::empty(Rect::new(0, 0, 3, 2));
    assert_eq!(chart(buf.area, &mut buf, &[None, Some(0.0), Some(8.0)], None, Style::new()), 8.0);
    assert_eq!(buf, Buffer::with_lines(["  ⣿", "·⣀⣿"]));
}

#[test]
fn a_field_wraps_under_its_value() {
    let rows = wrap(&field(&Theme::default(), "To", 6, "the raw topic of shop"), 16);
    assert_eq!(rows.iter().map(Line::to_string).collect_vec(), ["To    the raw ", "      topic of ", "      shop"]);
}

#[test]
fn a_paste_is_text_and_never_submits() {
    let mut prompt = Prompt::default();
    assert_eq!(prompt.handle(&Event::Paste("a\rb\x1b[A\n".into())), Typed::Changed);
    assert_eq!(prompt.value(), "a b [A");
    assert_eq!(prompt.handle(&Event::Paste("x".repeat(prompt::LIMIT))), Typed::Nothing);
    assert_eq!(prompt.handle(&Event::Key(KeyCode::Enter.into())), Typed::Submit);
    assert_eq!(prompt.value(), "a b [A");
}

#[test]
fn a_question_defaults_to_no() {
    assert_eq!(Question::default().act(Action::Open), Some(false));
    let mut question = Question::default();
    assert_eq!(question.act(Action::Right), None);
    assert_eq!(question.act(Action::Open), Some(true));
}

proptest! {
    #[test]
    fn wrapping_loses_nothing_and_cutting_never_overflows(text in "[a-c 漢é]{0,60}", width in 2u16..20) {
        let line = Line::raw(text.clone());
        let rows = wrap(&line, width);
        prop_assert!(rows.iter().all(|row| row.width() <= usize::from(width)));
        prop_assert_eq!(rows.iter().map(Line::to_string).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        prop_assert!(fit(line, width).width() <= usize::from(width));
    }
}
