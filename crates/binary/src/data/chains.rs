//! Accesses that wait for the one before, as in a walk along a list.

use std::collections::VecDeque;

use super::graph::{FURTHEST, Graph, Node, NodeId};

/// For each access, whether its address comes from a load that gives its own next address.
pub(super) fn chains(graph: &Graph) -> Vec<bool> {
    let mut visited = vec![usize::MAX; graph.nodes.len()];
    let mut searches = 0..;
    let mut reaches = |from: NodeId, passes_loads: bool, is_goal: &dyn Fn(NodeId) -> bool| {
        let (search, mut left) = (searches.next().unwrap_or(0), VecDeque::from([from]));
        for _ in 0..FURTHEST {
            let Some(id) = left.pop_front() else { break };
            if is_goal(id) {
                return true;
            }
            if passes_loads || !matches!(graph.nodes[id], Node::Load(_, None)) {
                let inputs = graph.inputs(id).take(FURTHEST);
                left.extend(
                    inputs.filter(|&it| std::mem::replace(&mut visited[it], search) != search),
                );
            }
        }
        false
    };
    let feeds_itself =
        Vec::from_iter(graph.nodes.iter().enumerate().map(|(id, node)| match *node {
            Node::Load(access, None) => {
                reaches(graph.accesses[access].address, true, &|it| it == id)
            }
            _ => false,
        }));
    let has_any = feeds_itself.contains(&true);
    graph
        .accesses
        .iter()
        .map(|it| has_any && reaches(it.address, false, &|id| feeds_itself[id]))
        .collect()
}
