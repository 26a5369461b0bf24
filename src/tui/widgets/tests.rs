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

fn drawn(chart: Chart, (width, height): (u16, u16), now: Millis) -> Vec<String> {
    let mut buf = Buffer::empty(Rect::new(0, 0, width, height));
    chart.draw(buf.area, &mut buf, &Theme::default(), now);
    rows_of(&buf)
}

fn rows_of(buf: &Buffer) -> Vec<String> {
    let row = |cells: &[ratatui::buffer::Cell]| String::from_iter(cells.iter().map(|cell| cell.symbol()));
    buf.content.chunks(buf.area.width.max(1).into()).map(row).collect()
}

fn chart(values: &[Option<f64>], scale: ChartScale) -> Chart<'_> {
    Chart { values, period: 0..60_000, scale, caption: Line::default(), marks: Vec::new() }
}

#[test]
fn a_chart_has_a_scale_and_times_and_tells_unknown_from_zero() {
    let rows = drawn(chart(&[None, Some(0.0), Some(8.0)], ChartScale::Count), (15, 3), 60_000);
    assert_eq!(rows, ["8 ┤        ⣿⣿⣿⣿", "  │····⣀⣀⣀⣀⣿⣿⣿⣿", "0 └1m ago───now"]);
}

#[test]
fn a_chart_that_has_stood_still_does_not_say_now() {
    let rows = drawn(chart(&[Some(1.0); 60], ChartScale::Count), (18, 2), 240_000);
    assert_eq!(rows[1], "0 └4m ago───3m ago");
}

#[test]
fn the_rest_of_a_share_shows_however_small_it_is() {
    let rows = drawn(chart(&[Some(0.0), Some(0.5), Some(0.9999), Some(1.0)], ChartScale::Share), (10, 3), 60_000);
    assert_eq!(rows[..2], ["100% ┤⢕⢕⠉⣿", "     │⢕⣿⣿⣿"]);
}

#[test]
fn marks_stand_at_their_times_and_older_ones_are_left_out() {
    let mark = |at, sign, name| ChartMark { at, sign, name, style: Style::new() };
    let marks = vec![mark(-1, '▲', "early"), mark(30_000, '▲', "deploy"), mark(61_000, '◆', "replay")];
    let rows = drawn(Chart { marks, ..chart(&[Some(1.0)], ChartScale::Count) }, (33, 7), 60_000);
    assert_eq!(rows[5], "0 └───────────────▲deploy─replay◆");
}

#[test]
fn a_column_takes_no_more_room_than_its_text_needs() {
    let row = |width| {
        let mut buf = Buffer::empty(Rect::new(0, 0, width, 1));
        let columns = [Column::fill("", 1), Column::fill("", 1), Column::right("", 2)];
        let cells = |_: &()| vec!["a long reason".into(), "ab".into(), "7".into()];
        Table::default().draw(buf.area, &mut buf, &Theme::default(), &columns, &[()], |_| (), cells);
        rows_of(&buf).concat()
    };
    assert_eq!(row(30), "a long reason  ab   7         ");
    assert_eq!(row(16), "a long …  ab   7");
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
    fn a_chart_keeps_inside_any_area(width in 0u16..70, height in 0u16..10, at in -9_000i64..99_000, is_share: bool) {
        let scale = if is_share { ChartScale::Share } else { ChartScale::Count };
        let marks = vec![ChartMark { at, sign: '▲', name: "deploy", style: Style::new() }];
        let (area, mut buf) = (Rect::new(1, 1, width, height), Buffer::empty(Rect::new(0, 0, 72, 12)));
        let chart = Chart { marks, caption: "caption".into(), ..chart(&[None, Some(0.3), Some(1.0)], scale) };
        chart.draw(area, &mut buf, &Theme::default(), 60_000);
        prop_assert!(buf.area.positions().all(|at| area.contains(at) || buf[at].symbol() == " "));
    }

    #[test]
    fn wrapping_loses_nothing_and_cutting_never_overflows(text in "[a-c 漢é]{0,60}", width in 2u16..20) {
        let line = Line::raw(text.clone());
        let rows = wrap(&line, width);
        prop_assert!(rows.iter().all(|row| row.width() <= usize::from(width)));
        prop_assert_eq!(rows.iter().map(Line::to_string).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        prop_assert!(fit(line, width).width() <= usize::from(width));
    }
}
