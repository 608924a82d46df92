//! The lines of the report's table.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use skidless_analysis::table::{Order, Row, Table};
use skidless_engine::{Value, Weight};
use skidless_output::report::{TreeShape, TreeValue};

use super::TableScreen;
use super::columns::{Column, Columns, GAP};
use super::outline::Entry;
use crate::screen::{self, Screen, Surround};
use crate::theme;

const GAUGE: usize = 10;
/// On a narrower terminal, no name is shortened for its sake.
const WIDTH_FOR_GAUGE: u16 = 130;
/// What a line keeps for the name, however deep its node is.
const ROOM_FOR_NAME: usize = 48;

/// Solid for a row's own share, and shaded for its callees'.
fn gauge(own: f64, total: f64) -> [Span<'static>; 2] {
    let eighths = ((own * 0.08 * GAUGE as f64).round() as usize).min(8 * GAUGE);
    let shaded = ((total * 0.01 * GAUGE as f64).round() as usize).min(GAUGE);
    let part = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    let used = eighths.div_ceil(8);
    let rest = "░".repeat(shaded.saturating_sub(used));
    let rest = Span::styled(format!("{rest:0$}", GAUGE + GAP - used), theme::FAINT);
    [Span::styled("█".repeat(eighths / 8) + part, theme::heat(own)), rest]
}

fn cell(text: &str, column: &Column, width: usize, style: Style) -> [Span<'static>; 3] {
    let text = screen::fitted(text, width, style);
    let padding = width.saturating_sub(text.width());
    let before = if column.is_text { 0 } else { padding };
    [" ".repeat(before).into(), text, " ".repeat(padding - before + GAP).into()]
}

struct Painter<'a, 'p> {
    screen: &'a TableScreen<'p>,
    table: &'a Table<'p>,
    columns: &'a Columns,
    widths: Vec<usize>,
    width: u16,
    has_gauge: bool,
}

impl<'a, 'p> Painter<'a, 'p> {
    fn new(
        screen: &'a TableScreen<'p>,
        table: &'a Table<'p>,
        columns: &'a Columns,
        width: u16,
    ) -> Self {
        let bare = Self { screen, table, columns, widths: Vec::new(), width, has_gauge: false };
        let room = usize::from(width).saturating_sub(bare.figure_titles().len());
        let [widths, narrower] = [0, GAUGE + GAP].map(|it| columns.widths(room.saturating_sub(it)));
        let has_gauge = width >= WIDTH_FOR_GAUGE || (narrower == widths && width >= 80);
        Self { widths: if has_gauge { narrower } else { widths }, has_gauge, ..bare }
    }

    /// The title, width and value of each count that is shown.
    fn counts(&self, weight: Weight) -> impl Iterator<Item = (&str, usize, u64)> {
        let (style, whole) = (self.screen.style, self.table.whole);
        let samples = style.show_samples.then_some(("Samples", whole.samples, weight.samples));
        let period = style.show_period.then_some(("Period", whole.period, weight.period));
        let shown = samples.into_iter().chain(period);
        shown.map(|(title, most, count)| (title, most.to_string().len().max(title.len()), count))
    }

    fn figure_titles(&self) -> String {
        let has_children = self.screen.query.children;
        let mut titles =
            String::from(if has_children { "  Children      Self" } else { "  Overhead" });
        titles
            .extend(self.counts(Weight::default()).map(|(it, width, _)| format!("  {it:>width$}")));
        titles + &" ".repeat(GAP + if self.has_gauge { GAUGE + GAP } else { 0 })
    }

    fn heading(&self) -> Line<'static> {
        let mut line = Line::styled(self.figure_titles(), theme::PLAIN).style(theme::HEADING);
        let columns = self.columns.keys.iter().zip(&self.widths);
        line.extend(columns.flat_map(|(it, &width)| cell(&it.title, it, width, theme::PLAIN)));
        line
    }

    fn sign(&self, entry: Entry) -> &'static str {
        match self.screen.outline.is_open(entry, &self.table.rows) {
            Some(true) => "-",
            Some(false) => "+",
            None => " ",
        }
    }

    fn row(&self, entry: Entry, row: &Row<'_>) -> Line<'static> {
        let [own, total] = [row.own, row.total].map(|it| it.percent_of(self.table.whole));
        let mut line = Line::from(Span::styled(format!("{} ", self.sign(entry)), theme::KEY));
        let shares = self.screen.query.children.then_some(total).into_iter().chain([own]);
        line.extend(shares.map(|it| Span::styled(format!("{it:7.2}%  "), theme::heat(it))));
        line.extend(
            self.counts(row.own).map(|(_, width, count)| format!("{count:width$}  ").into()),
        );
        line.extend(gauge(own, total).into_iter().filter(|_| self.has_gauge));
        let is_kernel =
            |it: &Value| matches!(it, Value::Text(name) if self.screen.kernel.contains(&**name));
        let in_kernel = row.values.iter().any(is_kernel);
        let has_function = self.columns.keys.iter().any(|column| column.is_function);
        for (column, &width) in self.columns.keys.iter().zip(&self.widths) {
            let value = &row.values[column.key];
            let text = if *value == Value::Absent { "-".into() } else { value.to_string() };
            let is_minor = has_function && column.is_text && !column.is_function;
            let style = if is_minor { theme::FAINT } else { theme::PLAIN };
            let style = if in_kernel { style.patch(theme::KERNEL) } else { style };
            line.extend(cell(&text, column, width, style));
        }
        line
    }

    /// As in the printed report, only forks indent.
    fn guides(&self, row: u32, node: u32) -> String {
        let link_of = |node| self.screen.outline.link(row, node);
        let path = std::iter::successors(Some(link_of(node)), |link| link.parent.map(link_of));
        let forks = path.enumerate().filter(|(_, link)| !link.continues);
        let marks = forks.map(|(height, link)| match (height, link.has_later_sibling) {
            (0, true) => "├─",
            (0, false) => "└─",
            (_, true) => "│ ",
            (_, false) => "  ",
        });
        let most = (usize::from(self.width).saturating_sub(ROOM_FOR_NAME) / 2).max(1);
        Vec::from_iter(marks.take(most)).into_iter().rev().collect()
    }

    fn node(&self, entry: Entry, row: &Row<'_>, index: u32) -> Line<'static> {
        let (node, link) = (&row.tree[index as usize], self.screen.outline.link(entry.row, index));
        let (whole, style) = (self.table.whole, self.screen.style.tree);
        let parent = link.parent.map_or(row.total, |parent| row.tree[parent as usize].weight);
        let base = if style.shape == TreeShape::Fractal { parent } else { whole };
        let figure = match style.value {
            TreeValue::Percent => format!("{:6.2}% ", node.weight.percent_of(base)),
            TreeValue::Period => format!(" {} ", node.weight.period),
            TreeValue::Count => format!(" {} ", node.weight.samples),
        };
        // A minus would read as part of the figure.
        let sign = Some(self.sign(entry)).filter(|&sign| sign == "+");
        let mut line = Line::from(vec![
            Span::styled(format!("    {}", self.guides(entry.row, index)), theme::FAINT),
            Span::styled(sign.unwrap_or(" "), theme::KEY),
            Span::styled(figure, theme::heat(node.weight.percent_of(whole))),
        ]);
        let name = self.screen.profile.show(node.function).to_string();
        let room = usize::from(self.width).saturating_sub(line.width());
        line.push_span(screen::fitted(&name, room, theme::PLAIN));
        line
    }
}

impl Screen for TableScreen<'_> {
    fn surround(&self) -> Surround<'_> {
        let mut notes = Vec::new();
        notes.extend((!self.search.is_empty()).then(|| format!("/{}", self.search)));
        notes.extend(self.query.relative.then(|| "relative".into()));
        notes.extend(self.query.tree.map(|tree| match (tree.order, self.query.children) {
            (Order::Callee, _) => "trees of callers".into(),
            (Order::Caller, true) => "trees of callees".into(),
            (Order::Caller, false) => "trees from the root".into(),
        }));
        let (events, rows) = (self.tables.len(), &self.outline.rows);
        notes.extend((events > 1).then(|| format!("event {}/{events}", self.event + 1)));
        let place = self.entry().map_or(0, |entry| rows.partition_point(|&row| row <= entry.row));
        notes.push(format!("row {place}/{}", rows.len()));

        let mut hints = vec![("?", "keys"), ("q", "quit"), ("Enter", "annotate")];
        hints.extend((events > 1).then_some(("Tab", "event")));
        hints.extend(self.query.tree.iter().flat_map(|_| [("+", "expand"), ("<", "callers")]));
        hints.extend([("/", "search"), ("w", "where"), ("s", "sort"), ("m", "menu")]);
        hints.extend(self.query.tree.iter().flat_map(|_| [(">", "callees"), ("x", "children")]));
        let columns = self.columns.get(self.event);
        let (title, figures) = columns.map_or(("No samples", ""), |it| (&it.event, &it.totals));
        Surround {
            title: title.into(),
            figures: figures.into(),
            notes,
            findings: &self.findings,
            hints,
        }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        let heading = (!self.style.quiet && area.height > 2).then(|| screen::take_top(&mut area));
        let window = self.scroll.window(self.outline.lines.len(), area.height);
        if self.outline.lines.is_empty() {
            Line::raw("  Nothing to show.").render(screen::take_top(&mut area), buffer);
        }
        let Some((table, columns)) = self.table().zip(self.columns.get(self.event)) else { return };
        let painter = Painter::new(self, table, columns, area.width);
        heading.into_iter().for_each(|area| painter.heading().render(area, buffer));
        for index in window {
            let entry = self.outline.lines[index];
            let row = &table.rows[entry.row as usize];
            let line = match entry.node {
                None => painter.row(entry, row),
                Some(node) => painter.node(entry, row, node),
            };
            screen::draw_line(
                line,
                index == self.scroll.cursor,
                screen::take_top(&mut area),
                buffer,
            );
        }
    }
}
