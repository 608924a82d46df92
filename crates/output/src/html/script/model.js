// The page's data, and how it is unpacked.

import { linkNodes, numberReader, unpack } from "./packed.js";

/**
 * @typedef {{samples: number, period: number}} Weight
 * @typedef {{message: string, matters: boolean}} Finding
 * @typedef {{kind: string, name: string, member?: string}} Reference
 * @typedef {number | Reference | null} Ref A number is a place in the report's references.
 * @typedef {[mean: number, error: number | null, samples: number]} Estimate
 * @typedef {string | number | Estimate | null} Cell Null is what was not recorded.
 * @typedef {{title: string, kind: "text" | "count" | "percent" | "decimal", cells: Cell[], references: Ref[]}} Column
 * @typedef {{title: string, columns: Column[], isCut: boolean}} Table
 * @typedef {{label: string, percent: number, samples: number}} Bar
 * @typedef {{type: "chart", title: string, note: string, depth: number, values: Bar[], histogram: Bar[],
 *   about?: Ref[]}} Chart
 * @typedef {{type: "bars", title: string, note: string, legend: string[], whole: number | null,
 *   rows: {label: [string, Ref][], parts: number[], figure: string}[]}} Bars
 * @typedef {{thread: string, offset: number, data: string, sharing: string | null, threadReference: Ref,
 *   dataReference: Ref, counts: [loads: number, stores: number, either: number]}} Mark
 * @typedef {{type: "line", size: number, marks: Mark[]}} CacheLine
 * @typedef {{declaration: [name: string, type: string] | null, offset: number, size: number, percent: number | null,
 *   reference: Ref}} Member A hole has no declaration.
 * @typedef {{type: "layout", size: number, lineSize: number, members: Member[],
 *   lines: [offset: number, used: number][]}} Layout
 * @typedef {{type: "share", percent: number, bounds: [number, number], of: string, colour: number}} Share
 * @typedef {((Table & {type: "table" | "facts"}) | Chart | Bars | CacheLine | Layout | Share
 *   | {type: "text", notes: string[]} | {type: "heading", title: string, notes: string[]}) & {about?: Ref[]}} Block
 * @typedef {{name: string, isFirst: boolean, findings: Finding[], blocks: Block[]}} View
 * @typedef {{place: string, text: string, percent: number, samples: number, note?: string, line?: string | null,
 *   executions?: number | null}} Line
 * @typedef {{title: string, rows: Line[], note?: string | null}} Passage
 * @typedef {{name: string | null, frame: string, binary: string, percent: number, samples: number, notes: string[],
 *   source: Passage[], instructions: Passage[]}} Listing
 * @typedef {{line: string, path: string, first: number, texts: string[], note: string | null}} Excerpt
 * @typedef {{name: string, whole: Weight, functions: Table, listings: Listing[], listingNotes: string[]}} Section
 * @typedef {{summary: {title: string, command?: string, facts: string[]}, findings: Finding[], selectedBy: string | null,
 *   events: Section[], views: View[], excerpts: Excerpt[], references: Reference[]}} Report
 *
 * @typedef {"user" | "kernel" | "inlined" | "unnamed" | "gap"} Kind
 * @typedef {[name: string, kind: Kind, binaries: string]} Frame
 * @typedef {{nodes: number, cells: number, slices: number, mergedThreads: number, prunedSamples: number,
 *   threads: [comm: string | null, pid: number | null, tid: number | null, states: number | null][]}} Outline
 * @typedef {{frames: Frame[], nanoseconds: number | null, leastPercent: number, events: Outline[],
 *   schedule: {parallelism: number[], states: [firstSlice: number, slices: number][]} | null}} Stacks
 * @typedef {{first: number, percents: Float64Array[]}} States Running, runnable and blocked, in each slice.
 * @typedef {{parallelism: number[], states: States[]}} Schedule
 * @typedef {ReturnType<typeof readActivity>} Activity
 * @typedef {Awaited<ReturnType<typeof load>>} Data
 */

/**
 * An event's call tree in preorder, and its samples in cells. A cell has a strip, which is a slice of one thread's
 * time, and the node where its stack ends.
 * @param {Outline} outline
 * @param {(count: number) => Float64Array} read
 */
function readActivity(outline, read) {
  const links = linkNodes(read(outline.nodes), read(outline.nodes));
  const [strip, end] = [new Int32Array(read(outline.cells)), new Int32Array(read(outline.cells))];
  for (let cell = 0, lastStrip = 0, lastEnd = 0; cell < outline.cells; cell++) {
    lastEnd = end[cell] + (strip[cell] === 0 ? lastEnd : 0);
    lastStrip += strip[cell];
    strip[cell] = lastStrip;
    end[cell] = lastEnd + 1;
  }
  const [samples, period] = [read(outline.cells), read(outline.cells)];
  // What widths are of. As in a report, that is the period unless there is none.
  const size = period.some((it) => it > 0) ? period : samples;
  return { ...outline, ...links, strip, end, samples, size };
}

export async function load() {
  /** @type {[Report, Stacks, ArrayBuffer]} */
  const [report, stacks, numbers] = await Promise.all([
    unpack("report").then((it) => it.json()),
    unpack("stacks").then((it) => it.json()),
    unpack("numbers").then((it) => it.arrayBuffer()),
  ]);
  const read = numberReader(new Uint8Array(numbers));
  const activities = stacks.events.map((outline) => readActivity(outline, read));
  /** @type {Schedule | null} */
  const schedule = stacks.schedule && {
    parallelism: stacks.schedule.parallelism,
    states: stacks.schedule.states.map(([first, count]) => ({
      first,
      percents: [read(count), read(count), read(count)],
    })),
  };
  return { report, stacks, activities, schedule };
}
