//! The value of `report -g`.

use std::num::NonZeroUsize;

use skidless_analysis::table::Order;
use skidless_output::document::tree::{TreeShape, TreeStyle, TreeValue};

#[derive(Clone, Copy, Debug)]
pub struct CallGraph {
    pub shown: bool,
    pub style: TreeStyle,
    pub order: Option<Order>,
    pub least_percent: f64,
    /// The field that divides a function's nodes.
    pub place: Option<&'static str>,
    /// Whether the word `branch` was given.
    pub with_branches: bool,
}

impl Default for CallGraph {
    fn default() -> Self {
        Self {
            shown: true,
            style: TreeStyle::default(),
            order: None,
            least_percent: 0.5,
            place: None,
            with_branches: false,
        }
    }
}

/// perf takes any start of a word for the first of these that it fits.
const WORDS: [&str; 14] = [
    "graph", "flat", "fractal", "folded", "none", "caller", "callee", "function", "address",
    "srcline", "branch", "percent", "period", "count",
];

/// Words in any order, with commas between. The first number is the threshold, and the second the limit.
pub fn parse(text: &str) -> Result<CallGraph, String> {
    let (mut graph, mut numbers) = (CallGraph::default(), 0);
    for word in text.split(',').filter(|word| !word.is_empty()) {
        match WORDS.into_iter().find(|whole| whole.starts_with(word)).unwrap_or(word) {
            "none" => graph.shown = false,
            "graph" => graph.style.shape = TreeShape::Graph,
            "fractal" => graph.style.shape = TreeShape::Fractal,
            "flat" => graph.style.shape = TreeShape::Flat,
            "folded" => graph.style.shape = TreeShape::Folded,
            "caller" => graph.order = Some(Order::Caller),
            "callee" => graph.order = Some(Order::Callee),
            "percent" => graph.style.value = TreeValue::Percent,
            "period" => graph.style.value = TreeValue::Period,
            "count" => graph.style.value = TreeValue::Count,
            "function" => graph.place = None,
            "address" => graph.place = Some("symoff"),
            "srcline" => graph.place = Some("srcline"),
            "branch" => graph.with_branches = true,
            _ => {
                match (numbers, super::percentage(word), word.parse()) {
                    (0, Ok(percent), _) => graph.least_percent = percent,
                    (1, _, Ok(limit)) => graph.style.limit = NonZeroUsize::new(limit),
                    _ => {
                        return Err(format!(
                            "`{word}` is not supported; give any of graph, fractal, flat, folded or \
                             none; a threshold in percent, and then a limit; caller or callee; \
                             function, address or srcline; percent, period or count"
                        ));
                    }
                }
                numbers += 1;
            }
        }
    }
    Ok(graph)
}
