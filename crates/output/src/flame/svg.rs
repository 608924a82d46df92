//! A flame graph as one SVG file. It is complete without its script, which adds zoom and search.

use std::io::{self, Write};

use serde_json::json;
use skidless_analysis::flame::{Frame, FrameKind, Graph, Node, Weights};
use skidless_analysis::table::Order;
use skidless_engine::Weight;
use skidless_findings::counted;

use super::{Measure, colours};
use crate::{bundle, escape};

const WIDTH: u32 = 1200;
const ROW: u32 = 18;
/// Room for the title, the controls and the line of details.
const HEAD: u32 = 76;
const FOOT: u32 = 12;
/// In percent of the width.
const LEAST_LABELLED: f64 = 1.5;

/// A graph that compares two profiles is red where the figure grew and blue where it shrank. Its
/// widths are of both together, so that what vanished is seen as well as what is new.
pub fn write(graph: &Graph, title: &str, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    let picture = Picture { graph, measure };
    let placed = picture.place();
    let rows = 1 + placed.iter().map(|it| it.depth + 1).max().unwrap_or(0);
    let height = HEAD + rows * ROW + FOOT;
    let (title, legend) = (text(title), picture.legend());
    write!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="system-ui, sans-serif" font-size="12">
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="white"/>
<svg id="frames" x="1%" width="98%">
"#
    )?;
    let all = Frame::new("all", FrameKind::Group);
    let root = Placed { depth: 0, function: 0, weights: graph.total, left: 0.0, width: 100.0 };
    picture.draw(&all, &root, 0, out)?;
    for it in &placed {
        let row = it.depth + 1;
        picture.draw(&graph.frames[it.function as usize], it, row, out)?;
    }
    // The head comes last, so that it stays above the frames when it follows the scrolling.
    writeln!(
        out,
        r#"</svg>
<g id="head">
<rect width="100%" height="{}" fill="white"/>
<text x="1%" y="24" font-size="16" font-weight="bold">{title}</text>
<text id="legend" x="1%" y="44" fill="dimgray">{legend}</text>
<text id="reset" class="control" x="99%" dx="-80" y="24" text-anchor="end" role="button" tabindex="0"/>
<text id="search" class="control" x="99%" y="24" text-anchor="end" role="button" tabindex="0"/>
<text id="matched" x="1%" y="44" role="status"/>
<text id="details" x="1%" y="64"/>
</g>
{}<script><![CDATA[
{}]]></script>
</svg>"#,
        HEAD - 2,
        picture.searched()?,
        bundle::script(MODULES),
    )
}

const STYLE: &str = include_str!("style.css");
const MODULES: &[&str] = &[
    include_str!("../html/script/packed.js"),
    include_str!("../html/script/search.js"),
    include_str!("../html/script/address.js"),
    include_str!("script.js"),
];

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

    /// The elements with the call tree that a search counts in, which has the frames that are too
    /// narrow to draw.
    fn searched(&self) -> io::Result<String> {
        let Graph { frames, nodes, unpruned, lacks_frames, total, is_comparison, .. } = self.graph;
        let (nodes, mut bytes) = (unpruned.as_ref().unwrap_or(nodes), Vec::new());
        bundle::push_shape(nodes.iter().map(|it| it.depth), &mut bytes);
        bundle::push(nodes.iter().map(|it| it.function), &mut bytes);
        let sides: [fn(&Weights) -> Weight; 2] = [|it| it.before, |it| it.now];
        let sides = &sides[usize::from(!is_comparison)..];
        for side in sides {
            bundle::push(nodes.iter().map(|it| self.measure.of(side(&it.total))), &mut bytes);
        }
        let tree = json!({
            "names": Vec::from_iter(frames.iter().map(|it| &it.name)),
            "nodes": nodes.len(),
            "wholes": Vec::from_iter(sides.iter().map(|side| self.measure.of(side(total)))),
            "lacksFrames": lacks_frames,
        });
        Ok(bundle::json_element("tree", tree)? + &bundle::element("numbers", &bytes)?)
    }

    fn legend(&self) -> String {
        let measure = if self.measure == Measure::Period { "period" } else { "samples" };
        let order = match self.graph.order {
            Order::Caller => "Callers are above.",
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
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let [red, green, blue] = match self.graph.is_comparison {
            true => colours::of_change(self.measure.of(node.before), self.measure.of(node.now)),
            false => colours::of_frame(frame),
        };
        let top = HEAD + ROW * row;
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
