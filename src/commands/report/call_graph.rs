//! The value of `report -g`.

use skidless_analysis::table::Order;
use skidless_output::document::tree::{TreeShape, TreeStyle, TreeValue};

#[derive(Clone, Copy, Debug)]
pub struct CallGraph {
    pub shown: bool,
    pub style: TreeStyle,
    pub order: Option<Order>,
    pub least_percent: f64,
}

impl Default for CallGraph {
    fn default() -> Self {
        Self { shown: true, style: TreeStyle::default(), order: None, least_percent: 0.5 }
    }
}

/// Words in any order, with commas between.
pub fn parse(text: &str) -> Result<CallGraph, String> {
    let (mut graph, mut has_threshold) = (CallGraph::default(), false);
    for word in text.split(',') {
        match word {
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
            "function" | "" => {}
            _ => match super::percentage(word) {
                Ok(percent) if !has_threshold => {
                    (graph.least_percent, has_threshold) = (percent, true)
                }
                _ => {
                    return Err(format!(
                        "`{word}` is not supported; give any of graph, fractal, flat, folded or none; \
                         one threshold in percent; caller or callee; percent, period or count"
                    ));
                }
            },
        }
    }
    Ok(graph)
}
