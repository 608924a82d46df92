//! The call trees and the timeline, packed.

use foldhash::HashMap;
use serde_json::{Value as Json, json};
use skidless_analysis::flame::{
    Activity, Frame, FrameKind, Level, Schedule, States, Thread, Timeline,
};

use super::blocks::value;
use crate::bundle::{push, push_shape};

/// Gives a description, and the numbers that it describes.
/// Like numbers stand together, and in differences where they rise, since that compresses best.
pub(super) fn encode(
    timeline: &Timeline<'_>,
    schedule: Option<&Schedule>,
    activities: &[Activity<'_>],
    level: Level,
) -> (Json, Vec<u8>) {
    let (mut frames, mut places, mut bytes) = (Vec::new(), HashMap::default(), Vec::new());
    for Activity { nodes, cells, slices, .. } in activities {
        push_shape(nodes.iter().map(|it| it.0), &mut bytes);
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
    let (mut places, mut states) = (HashMap::default(), Vec::new());
    let mut place_of = |thread: &Thread<'_>| {
        let (key, slices) = (thread.key?, timeline.span?);
        let own = schedule?.threads.get(&key)?;
        Some(*places.entry(key).or_insert_with(|| {
            push_states(own, (slices.last - slices.first) / u64::from(slices.count), &mut bytes);
            states.push([own.first as usize, own.times.len()]);
            states.len() - 1
        }))
    };
    let events = Json::from_iter(activities.iter().map(|it| describe(it, &mut place_of)));
    let rounded = |it: &Schedule| {
        Vec::from_iter(it.parallelism.iter().map(|it| (it * 100.0).round() / 100.0))
    };
    let description = json!({
        "schedule": schedule.map(|it| json!({ "parallelism": rounded(it), "states": states })),
        "frames": frames,
        "nanoseconds": timeline.span.map(|it| it.last - it.first),
        "leastPercent": level.least_percent,
        "events": events,
    });
    (description, bytes)
}

/// For each state in turn, its percentage of each slice. Even a moment stays visible.
fn push_states(states: &States, slice: u64, bytes: &mut Vec<u8>) {
    for state in 0..3 {
        let percent = |times: &[u64; 3]| {
            (100.0 * times[state] as f64 / slice.max(1) as f64).round().min(100.0) as u8
        };
        push(states.times.iter().map(|it| percent(it).max(u8::from(it[state] > 0))), bytes);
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

fn describe(activity: &Activity<'_>, mut states: impl FnMut(&Thread<'_>) -> Option<usize>) -> Json {
    let thread =
        |it: &Thread<'_>| json!([value(&it.comm), value(&it.pid), value(&it.tid), states(it)]);
    json!({
        "nodes": activity.nodes.len(),
        "cells": activity.cells.len(),
        "slices": activity.slices,
        "threads": Json::from_iter(activity.threads.iter().map(thread)),
        "mergedThreads": activity.merged_threads,
        "prunedSamples": activity.pruned.samples,
    })
}
