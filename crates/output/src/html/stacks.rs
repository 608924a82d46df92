//! The call trees and the timeline, packed.

use foldhash::HashMap;
use serde_json::{Value as Json, json};
use skidless_analysis::flame::{Activity, Frame, FrameKind, Level, Thread, Timeline};

use super::blocks::value;

/// Gives a description, and the numbers that it describes: seven bits to a byte, from the lowest.
/// Like numbers stand together, and in differences where they rise, since that compresses best.
pub(super) fn encode(
    timeline: &Timeline<'_>,
    activities: &[Activity<'_>],
    level: Level,
) -> (Json, Vec<u8>) {
    let (mut frames, mut places, mut bytes) = (Vec::new(), HashMap::default(), Vec::new());
    for Activity { nodes, cells, slices, .. } in activities {
        let mut next_depth = 0;
        let rise = |&(depth, _)| std::mem::replace(&mut next_depth, depth + 1) - depth;
        push(nodes.iter().map(rise), &mut bytes);
        let place = |&(_, number): &(u32, u32)| {
            *places.entry(number).or_insert_with(|| {
                frames.push(frame(&timeline.frames[number as usize]));
                frames.len() as u32 - 1
            })
        };
        push(nodes.iter().map(place), &mut bytes);
        let mut last = (0, 0);
        let steps = Vec::from_iter(cells.iter().map(|&([thread, slice, node], _)| {
            let strip = u64::from(thread) * u64::from(*slices) + u64::from(slice);
            let (last_strip, last_node) = std::mem::replace(&mut last, (strip, node));
            (strip - last_strip, if strip == last_strip { node - last_node } else { node })
        }));
        push(steps.iter().map(|step| step.0), &mut bytes);
        push(steps.iter().map(|step| step.1), &mut bytes);
        push(cells.iter().map(|(_, weight)| weight.samples), &mut bytes);
        push(cells.iter().map(|(_, weight)| weight.period), &mut bytes);
    }
    let description = json!({
        "frames": frames,
        "nanoseconds": timeline.span.map(|(first, last)| last - first),
        "leastPercent": level.least_percent,
        "events": Json::from_iter(activities.iter().map(describe)),
    });
    (description, bytes)
}

fn push(numbers: impl Iterator<Item = impl Into<u64>>, bytes: &mut Vec<u8>) {
    for mut number in numbers.map(Into::into) {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
}

fn frame(frame: &Frame) -> Json {
    let kind = match frame.kind {
        FrameKind::User => "user",
        FrameKind::Kernel => "kernel",
        FrameKind::Inlined => "inlined",
        FrameKind::Unnamed | FrameKind::Group => "unnamed",
        FrameKind::Gap => "gap",
    };
    json!([frame.name, kind, Vec::from_iter(frame.binaries.iter().cloned()).join(", ")])
}

fn describe(activity: &Activity<'_>) -> Json {
    let thread =
        |Thread { comm, pid, tid }: &Thread<'_>| json!([value(comm), value(pid), value(tid)]);
    json!({
        "nodes": activity.nodes.len(),
        "cells": activity.cells.len(),
        "slices": activity.slices,
        "threads": Json::from_iter(activity.threads.iter().map(thread)),
        "mergedThreads": activity.merged_threads,
        "prunedSamples": activity.pruned.samples,
    })
}
