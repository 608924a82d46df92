use serde_json::json;
use skidless_engine::{Field, Value, Weight};

use super::tree::{Node, Tree};
use super::*;

const ROWS: [(&str, u64, Option<f64>); 2] = [("main", 1200, Some(2.5)), ("=1,\x1b", 7, None)];

fn table<'a>(format: Format, rows: &[(&'a str, u64, Option<f64>)]) -> Table<'a> {
    Table::of(format, rows)
        .column("samples", "Samples", |row| row.1)
        .data("address", |row| Value::Address(row.1))
        .shown("Empty", |_| Cell::ABSENT)
        .column("mean", "Mean", |row| row.2)
        .fields(&[Field::known("sym")], |row, _| row.0)
        .finish()
}

fn document(format: Format) -> Document<'static> {
    let mut document = Document::default();
    document.heading("cycles", ["Shares are of time.".into()]);
    document.push(table(format, &ROWS));
    document
}

fn written(document: Document<'_>, format: Format, style: Style) -> String {
    let mut out = Vec::new();
    document.write(format, style, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn plain(format: Format) -> String {
    written(document(format), format, Style::default())
}

#[test]
fn text_aligns_escapes_and_leaves_out_empty_columns() {
    let rows = "   1200   2.5  main\n      7     -  =1,\\x1b\n";
    let head = "# cycles\n# Shares are of time.\n\nSamples  Mean  Symbol\n";
    assert_eq!(plain(Format::Text), format!("{head}{rows}"));
    let quiet = Style { quiet: true, ..Style::default() };
    assert_eq!(written(document(Format::Text), Format::Text, quiet), rows);
}

#[test]
fn csv_and_json_have_the_named_columns() {
    let csv = "samples,address,mean,sym\n1200,0x4b0,2.50,main\n7,0x7,,\"'=1,\\x1b\"\n";
    assert_eq!(plain(Format::Csv), csv);
    let rows = json!([
        { "samples": 1200, "address": "0x4b0", "mean": 2.5, "sym": "main" },
        { "samples": 7, "address": "0x7", "mean": null, "sym": "=1,\x1b" },
    ]);
    assert_eq!(plain(Format::Json).parse::<serde_json::Value>().unwrap(), rows);
}

#[test]
fn json_nests_rows_and_starts_an_object_with_facts() {
    let facts = Table::of(Format::Json, [()]).data("complete", |()| true).finish();
    let inner = |count: u64| Table::of(Format::Json, 0..count).data("n", |n| n).finish();
    let outer = Table::of(Format::Json, [0, 2]).heading("outer", "").data("in", inner).finish();
    let document =
        Document { blocks: vec![Block::Facts(facts), outer.into()], ..Default::default() };
    let json = written(document, Format::Json, Style::default()).parse::<serde_json::Value>();
    let expected =
        json!({ "complete": true, "outer": [{ "in": [] }, { "in": [{ "n": 0 }, { "n": 1 }] }] });
    assert_eq!(json.unwrap(), expected);
}

#[test]
fn parts_read_as_one_table_on_any_number_of_threads() {
    for format in [Format::Text, Format::Csv, Format::Json] {
        let style = |jobs| Style { jobs, quiet: true, ..Style::default() };
        let whole = written(table(format, &[ROWS[0]; 18]).into(), format, style(1));
        for jobs in [1, 3] {
            // The first part is empty, so a later one must leave out the separator.
            let parts = [0, 2, 2, 2, 0, 2, 2, 2, 2, 2, 2].into_iter().map(|rows| {
                let table =
                    move || Table { continues: true, ..table(format, &[ROWS[0]; 2][..rows]) };
                Ok(Box::new(move || vec![table().into()]) as Part)
            });
            let document = Document { parts: Some(Box::new(parts)), ..table(format, &[]).into() };
            assert_eq!(written(document, format, style(jobs)), whole);
        }
    }
}

#[test]
fn folded_names_stay_apart_and_data_keeps_them_whole() {
    let name = |n| format!("std::sort<{}, T{n}>::run", "std::basic_string<char>".repeat(4));
    let names = Vec::from_iter((0..2000).map(name));
    let rows = Vec::from_iter(names.iter().chain(&names[..2]).map(|it| (&**it, 1, None)));
    let write = |format, style| written(table(format, &rows).into(), format, style);
    for width in [None, Some(40)] {
        let text = write(Format::Text, Style { width, quiet: true, ..Style::default() });
        let shown = Vec::from_iter(text.lines().map(|line| line.trim_start_matches([' ', '1'])));
        assert_eq!(shown[0], "std::sort<…>::run");
        assert!(shown[1].starts_with("std::sort<…>::run#"), "{}", shown[1]);
        assert_eq!(shown[..2], shown[2000..]);
        assert_eq!(std::collections::BTreeSet::from_iter(&shown).len(), 2000);
        assert!(text.lines().all(|line| line.chars().count() <= 40));
    }
    assert!(
        write(Format::Text, Style { whole_names: true, ..Style::default() }).contains(&names[9])
    );
    assert!(write(Format::Csv, Style::default()).contains(&names[9]));
}

#[test]
fn only_forks_of_a_tree_indent() {
    let weight = |period| Weight { period, samples: 1 };
    let nodes = [(0, "a", 70), (1, "b", 50), (1, "c", 20), (2, "d", 20), (0, "e", 5)];
    let nodes = nodes.map(|(depth, name, period)| Node {
        depth,
        name: Value::Text(name.into()),
        weight: weight(period),
        ending: weight(0),
    });
    let trees = vec![Tree { nodes: nodes.into(), total: weight(75), whole: weight(100) }];
    let table = Table { trees, ..table(Format::Text, &ROWS[..1]) };
    let text = written(table.into(), Format::Text, Style::default());
    let tree = "
    ├─ 70.00% a
    │  ├─ 50.00% b
    │  └─ 20.00% c
    │     20.00% d
    └─  5.00% e\n\n";
    assert!(text.ends_with(tree), "{text}");
}

#[test]
fn a_chart_has_its_histogram_under_its_values() {
    let bar = |label: &str, percent| Bar { label: label.into(), percent, samples: 1 };
    let (values, histogram) = (vec![bar("17", 75.0)], vec![bar("1", 25.0), bar("16..=31", 75.0)]);
    let chart =
        Chart { title: "size".into(), note: "2 values".into(), depth: 0, values, histogram };
    let document = Document { blocks: vec![Block::Chart(chart)], ..Document::default() };
    let expected = "  size: 2 values
     75.00%  17
    By range:
     25.00%  1       █████
     75.00%  16..=31 ███████████████\n";
    assert_eq!(written(document, Format::Text, Style::default()), expected);
}

#[test]
fn the_browser_gets_wrapped_prose_and_marked_lines() {
    let mut lines = Vec::new();
    let style = Style { screen_width: Some(20), ..Style::default() };
    let mut writer = TextWriter::new(style, |line: &mut Line| {
        let marked =
            line.marks.iter().map(|(at, mark)| format!("{mark:?} {}", &line.text[at.clone()]));
        lines.extend(marked);
        Ok(())
    });
    let mut document = Document::default();
    document.heading("two  spaces do not make a table", []);
    document
        .push(Table::of(Format::Browser, [()]).shown("Share", |()| Cell::Percent(5.0)).finish());
    document.each(|block| writer.block(&block)).unwrap();
    let expected = [
        "Title two  spaces do not",
        "Title make a table",
        "ColumnTitles   Share",
        "Share(5.0) 5.00%",
    ];
    assert_eq!(lines, expected);
}
