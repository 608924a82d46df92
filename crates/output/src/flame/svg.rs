//! A flame graph as one SVG file. It is complete without its script, which adds zoom and search.

use std::io::{self, Write};

use skidless_analysis::flame::{Frame, FrameKind, Graph, Node, Weights};
use skidless_analysis::table::Order;
use skidless_engine::Weight;
use skidless_findings::counted;

use super::{Measure, colours};
use crate::escape;

const WIDTH: u32 = 1200;
const ROW: u32 = 18;
/// Room for the title and the controls above, and for the line of details below.
const HEAD: u32 = 58;
const FOOT: u32 = 34;
/// In percent of the width.
const LEAST_LABELLED: f64 = 1.5;

/// A graph that compares two profiles is red where the figure grew and blue where it shrank. Its
/// widths are of both together, so that what vanished is seen as well as what is new.
pub fn write(graph: &Graph, title: &str, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    let picture = Picture { graph, measure };
    let placed = picture.place();
    let rows = 1 + placed.iter().map(|it| it.depth + 1).max().unwrap_or(0);
    let height = HEAD + rows * ROW + FOOT;
    let top = |row| HEAD + ROW * if graph.order == Order::Caller { rows - 1 - row } else { row };
    let (title, legend, foot) = (text(title), picture.legend(), height - 12);
    write!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="system-ui, sans-serif" font-size="12">
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="1%" y="24" font-size="16" font-weight="bold">{title}</text>
<text x="1%" y="44" fill="dimgray">{legend}</text>
<text id="search" class="control" x="99%" y="24" text-anchor="end" role="button" tabindex="0"/>
<text id="matched" x="99%" y="44" text-anchor="end" role="status"/>
<text id="details" x="1%" y="{foot}"/>
<svg id="frames" x="1%" width="98%">
"#
    )?;
    let all = Frame::new("all", FrameKind::Group);
    let root = Placed { depth: 0, function: 0, weights: graph.total, left: 0.0, width: 100.0 };
    picture.draw(&all, &root, 0, top(0), out)?;
    for it in &placed {
        let row = it.depth + 1;
        picture.draw(&graph.frames[it.function as usize], it, row, top(row), out)?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("script.js");

/// In percent of the graph's width.
struct Placed {
    depth: u32,
    function: u32,
    weights: Weights,
    left: f64,
    width: f64,
}

struct Picture<'g> {
    graph: &'g Graph,
    measure: Measure,
}

impl Picture<'_> {
    fn place(&self) -> Vec<Placed> {
        let size = |it: Weights| self.measure.of(it.now) as f64 + self.measure.of(it.before) as f64;
        let whole = size(self.graph.total).max(1.0);
        // Where the next node of each depth begins.
        let mut edges = vec![0.0];
        let place = |node: &Node| {
            edges.truncate(node.depth as usize + 1);
            let (left, width) = (edges[node.depth as usize], 100.0 * size(node.total) / whole);
            edges[node.depth as usize] += width;
            edges.push(left);
            Placed { depth: node.depth, function: node.function, weights: node.total, left, width }
        };
        self.graph.nodes.iter().map(place).filter(|it| it.width >= Graph::LEAST_WIDTH).collect()
    }

    fn legend(&self) -> String {
        let measure = if self.measure == Measure::Period { "period" } else { "samples" };
        let order = match self.graph.order {
            Order::Caller => "Callers are below.",
            Order::Callee => "Sampled functions are on top, and their callers below.",
        };
        match self.graph.is_comparison {
            true => format!("Width: {measure} of both. Red grew, blue shrank. {order}"),
            false => format!("Width: {measure}. Blue is the kernel, green is inlined. {order}"),
        }
    }

    fn figures(&self, weight: Weight, whole: Weight) -> String {
        let percent = 100.0 * self.measure.of(weight) as f64 / self.measure.of(whole).max(1) as f64;
        format!("{}, period {}, {percent:.2}%", counted(weight.samples, "sample"), weight.period)
    }

    fn details(&self, node: Weights) -> String {
        let now = self.figures(node.now, self.graph.total.now);
        if !self.graph.is_comparison {
            return now;
        }
        let change = match [node.before, node.now].map(|it| self.measure.of(it) as f64) {
            [0.0, _] => "new".into(),
            [before, after] => format!("{:+.1}%", 100.0 * (after - before) / before),
        };
        format!(
            "before: {}\nafter: {now}\nchange: {change}",
            self.figures(node.before, self.graph.total.before)
        )
    }

    /// An inner `svg` clips its label, whatever the font and the window.
    fn draw(
        &self,
        frame: &Frame,
        &Placed { weights: node, left, width, .. }: &Placed,
        row: u32,
        top: u32,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let [red, green, blue] = match self.graph.is_comparison {
            true => colours::of_change(self.measure.of(node.before), self.measure.of(node.now)),
            false => colours::of_frame(frame),
        };
        let (name, details, height) = (text(&frame.name), self.details(node), ROW - 1);
        write!(
            out,
            r##"<svg x="{left:.5}%" y="{top}" width="{width:.5}%" height="{height}" data-row="{row}"><title>{name}
{details}</title><rect width="100%" height="100%" fill="#{red:02x}{green:02x}{blue:02x}"/>"##
        )?;
        if width >= LEAST_LABELLED {
            write!(out, r#"<text x="3" y="13">{name}</text>"#)?;
        }
        writeln!(out, "</svg>")
    }
}

/// The content of an element. XML has no way to hold its two non-characters.
fn text(text: &str) -> String {
    let text = escape::for_terminal(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
