//! Events whose samples land late, and the instructions that probably caused them.

use std::collections::BTreeSet;
use std::ops::Range;

use skidless_binary::disassembly::Flow;
use skidless_engine::Weight;

use super::Line;

/// Instructions that retire with a slow one are passed over too.
const FARTHEST: usize = 3;
/// A smaller share of a function's samples is not worth a mark.
const LEAST_PERCENT: f64 = 10.0;
const FEWEST_SAMPLES: u64 = 5;

#[rustfmt::skip]
const SLOW: [&str; 19] = [
    "div", "idiv", "vdiv", "fdiv", "sqrt", "vsqrt", "fsqrt", "lock", "pause", "mfence", "lfence",
    "sfence", "cpuid", "rdtsc", "rdrand", "syscall", "vgather", "vpgather", "clflush",
];

/// The target and the source of each jump.
type Jumps = BTreeSet<(usize, usize)>;

fn starts_with(line: &Line, words: &[&str]) -> bool {
    line.instruction.as_ref().is_some_and(|text| words.iter().any(|it| text.starts_with(it)))
}

/// The instruction that ran before this one. `None` if that was in another function.
fn predecessor(lines: &[Line], jumps: &Jumps, index: usize) -> Option<usize> {
    let first_jump =
        |from: Range<usize>| jumps.range((index, from.start)..(index, from.end)).next();
    let falls_here = index.checked_sub(1).filter(|&before| {
        matches!(lines[before].flow, Flow::Plain | Flow::ConditionalJump | Flow::SystemCall)
    });
    // A loop's head is reached from its end more often than from above.
    let source = |from| first_jump(from).map(|&(_, source)| source);
    source(index..lines.len()).or(falls_here).or_else(|| source(0..index))
}

/// An interrupt is taken once the instruction in progress has retired, so it names the next one.
fn cause(lines: &[Line], jumps: &Jumps, sampled: usize) -> Option<usize> {
    if starts_with(&lines[sampled], &["rep"]) {
        return Some(sampled);
    }
    let before = predecessor(lines, jumps, sampled)?;
    let earlier = std::iter::successors(Some(before), |&it| predecessor(lines, jumps, it));
    let slow = earlier.take(FARTHEST).find(|&it| starts_with(&lines[it], &SLOW));
    // A conditional jump is fused with the comparison before it, which does the waiting.
    let fused = (lines[before].flow == Flow::ConditionalJump)
        .then(|| before.checked_sub(1))
        .flatten()
        .filter(|&it| starts_with(&lines[it], &["cmp", "test"]));
    slow.or(fused).or(Some(before))
}

/// Fills in [`Line::caused`] for the event in this column. `lines` are a whole function.
pub(super) fn mark(lines: &mut [Line], column: usize, total: Weight) {
    let mut caused = vec![Weight::default(); lines.len()];
    let jumps = lines.iter().zip(0..).filter_map(|(line, at)| Some((line.jump?, at))).collect();
    let is_hot = |line: &Line| line.hits[column].percent_of(total) >= LEAST_PERCENT / 100.0;
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| is_hot(line)) {
        cause(lines, &jumps, index).inspect(|&cause| caused[cause] += line.hits[column]);
    }
    for (line, weight) in lines.iter_mut().zip(caused) {
        let percent = weight.percent_of(total);
        line.caused[column] =
            (percent >= LEAST_PERCENT && weight.samples >= FEWEST_SAMPLES).then_some(percent);
    }
}
