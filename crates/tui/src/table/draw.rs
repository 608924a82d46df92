//! The lines of the report's table.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use skidless_analysis::table::{Order, Row, Table};
use skidless_engine::{Role, Value};
use skidless_output::document::{self, Layout, Names};

use super::TableScreen;
use super::outline::Entry;
use crate::screen::{self, Screen, Surround};
use crate::theme;

const GAP: usize = 2;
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

struct Painter<'a, 'p> {
    screen: &'a TableScreen<'p>,
    table: &'a Table<'p>,
    layout: Layout,
    width: u16,
    has_gauge: bool,
}

impl<'a, 'p> Painter<'a, 'p> {
    fn new(screen: &'a TableScreen<'p>, table: &'a Table<'p>, width: u16) -> Self {
        let room = usize::from(width).saturating_sub(GAP);
        let narrower = room.saturating_sub(GAUGE + GAP);
        let has_gauge =
            width >= WIDTH_FOR_GAUGE || (screen.layout.width() <= narrower && width >= 80);
        let layout = screen.layout.fit(Some(if has_gauge { narrower } else { room }));
        Self { screen, table, layout, width, has_gauge }
    }

    fn sign(&self, entry: Entry) -> &'static str {
        match self.screen.outline.is_open(entry, &self.table.rows) {
            Some(true) => "-",
            Some(false) => "+",
            None => " ",
        }
    }

    /// The line of a row, or without one the columns' titles. The gauge goes before the keys.
    fn row(&self, row: Option<(Entry, &Row<'_>)>, names: &mut Names) -> Line<'static> {
        let (whole, mut text) = (self.table.whole, document::Line::default());
        let is_latency = self.screen.table().is_some_and(|it| it.section.is_latency);
        let cells = self.screen.report().table("", whole, is_latency, row.iter().map(|it| it.1));
        let (sign, gauge) = match row {
            Some((entry, row)) => {
                self.layout.row(&cells, 0, names, &mut text);
                (self.sign(entry), gauge(row.own.percent_of(whole), row.total.percent_of(whole)))
            }
            None => {
                self.layout.titles(&cells, &mut text);
                (" ", gauge(0.0, 0.0))
            }
        };
        let keys = &self.screen.query.keys;
        let has_function =
            keys.iter().any(|key| matches!(key.role, Role::Function | Role::Instruction));
        let minor = if has_function { theme::FAINT } else { theme::PLAIN };
        let part = |range| theme::marked(&text.text, &text.marks, range, minor);
        let split = self.layout.start_of(cells.columns.len() - keys.len()).min(text.text.len());
        let is_kernel =
            |it: &Value| matches!(it, Value::Text(name) if self.screen.kernel.contains(&**name));
        let in_kernel = row.is_some_and(|(_, row)| row.values.iter().any(is_kernel));
        let colour = if in_kernel { theme::KERNEL } else { theme::PLAIN };
        let mut line = Line::from(Span::styled(format!("{sign} "), theme::KEY));
        line.extend(part(0..split));
        line.extend(gauge.into_iter().filter(|_| self.has_gauge));
        line.extend(part(split..text.text.len()).into_iter().map(|it| it.patch_style(colour)));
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

    fn node(&self, entry: Entry, row: &Row<'_>, index: u32, names: &mut Names) -> Line<'static> {
        let (node, link) = (&row.tree[index as usize], self.screen.outline.link(entry.row, index));
        let (whole, style) = (self.table.whole, self.screen.settings.tree);
        let parent = link.parent.map_or(row.total, |parent| row.tree[parent as usize].weight);
        let figure = format!(" {} ", style.figure(node.weight, parent, whole));
        // A minus would read as part of the figure.
        let sign = Some(self.sign(entry)).filter(|&sign| sign == "+");
        let mut line = Line::from(vec![
            Span::styled(format!("    {}", self.guides(entry.row, index)), theme::FAINT),
            Span::styled(sign.unwrap_or(" "), theme::KEY),
            Span::styled(figure, theme::heat(node.weight.percent_of(whole))),
        ]);
        let name = self.screen.profile.show(node.label).to_string();
        let room = usize::from(self.width).saturating_sub(line.width());
        line.push_span(names.fit(&name, Some(room)).into_owned());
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
        hints.extend(&self.more_hints);
        hints.extend((events > 1).then_some(("Tab", "event")));
        hints.extend(self.query.tree.iter().flat_map(|_| [("+", "expand"), ("<", "callers")]));
        hints.extend([("/", "search"), ("w", "where"), ("s", "sort"), ("m", "menu")]);
        hints.extend(self.query.tree.iter().flat_map(|_| [(">", "callees"), ("x", "children")]));
        let title = self.table().map_or("No samples", |table| &table.section.name).into();
        let figures = self.table().map(|table| format!(": {}", self.report().totals(table)));
        let (figures, findings) = (figures.unwrap_or_default(), &self.findings);
        Surround { title, figures, notes, findings, hints }
    }

    fn draw(&mut self, mut area: Rect, buffer: &mut Buffer) {
        let heading =
            (!self.settings.quiet && area.height > 2).then(|| screen::take_top(&mut area));
        let window = self.scroll.window(self.outline.lines.len(), area.height);
        if self.outline.lines.is_empty() {
            Line::raw("  Nothing to show.").render(screen::take_top(&mut area), buffer);
        }
        let Some(table) = self.table() else { return };
        let (painter, mut names) = (Painter::new(self, table, area.width), Names::default());
        if let Some(area) = heading {
            painter.row(None, &mut names).style(theme::HEADING).render(area, buffer);
        }
        for index in window {
            let entry = self.outline.lines[index];
            let row = &table.rows[entry.row as usize];
            let line = match entry.node {
                None => painter.row(Some((entry, row)), &mut names),
                Some(node) => painter.node(entry, row, node, &mut names),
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
