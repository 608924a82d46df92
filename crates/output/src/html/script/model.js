// The page's data, and how it is unpacked.

/**
 * @typedef {{samples: number, period: number}} Weight
 * @typedef {{message: string, matters: boolean}} Finding
 * @typedef {[mean: number, error: number | null, samples: number]} Estimate
 * @typedef {string | number | Estimate | null} Cell Null is what was not recorded.
 * @typedef {{title: string, kind: "text" | "count" | "percent" | "decimal", isFunction: boolean, cells: Cell[]}} Column
 * @typedef {{title: string, columns: Column[], isCut: boolean}} Table
 * @typedef {{label: string, percent: number, samples: number}} Bar
 * @typedef {{type: "chart", title: string, note: string, values: Bar[], histogram: Bar[]}} Chart
 * @typedef {{thread: string, offset: number, data: string, sharing: string | null,
 *   counts: [loads: number, stores: number, either: number]}} Mark
 * @typedef {{type: "line", size: number, marks: Mark[]}} CacheLine
 * @typedef {(Table & {type: "table" | "facts"}) | Chart | CacheLine
 *   | {type: "heading", title: string, notes: string[]}} Block
 * @typedef {{name: string, findings: Finding[], blocks: Block[]}} View
 * @typedef {{place: string, text: string, percent: number, samples: number, note?: string, origin?: string | null}} Line
 * @typedef {{title: string, rows: Line[]}} Passage
 * @typedef {{name: string | null, binary: string, percent: number, samples: number, source: Passage[],
 *   instructions: Passage[]}} Listing
 * @typedef {{name: string, whole: Weight, functions: Table, listings: Listing[]}} Section
 * @typedef {{summary: {title: string, facts: string[]}, findings: Finding[], listingFindings: Finding[],
 *   selectedBy: string | null, events: Section[], views: View[]}} Report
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
 */

/** @param {string} id */
async function unpack(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Gives a function that reads the next numbers. @param {Uint8Array} bytes */
function numberReader(bytes) {
  let position = 0;
  return (/** @type {number} */ count) => {
    const numbers = new Float64Array(count);
    for (let index = 0; index < count; index++) {
      let number = 0;
      for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
        byte = bytes[position++] ?? 0;
        number += (byte & 127) * scale;
      }
      numbers[index] = number;
    }
    return numbers;
  };
}

/** Node 0 is above all roots. @param {Float64Array} rises How far each node is above the last one's children. */
function linkNodes(rises) {
  const parent = new Int32Array(rises.length + 1);
  // The first node after all that are below each.
  const after = new Int32Array(rises.length + 1).fill(rises.length + 1);
  for (let node = 1; node <= rises.length; node++) {
    let above = node - 1;
    for (let rise = rises[node - 1]; rise > 0; rise--) {
      after[above] = node;
      above = parent[above];
    }
    parent[node] = above;
  }
  return { parent, after };
}

/**
 * An event's call tree in preorder, and its samples in cells. A cell has a strip, which is a slice of one thread's
 * time, and the node where its stack ends.
 * @param {Outline} outline
 * @param {(count: number) => Float64Array} read
 */
function readActivity(outline, read) {
  const links = linkNodes(read(outline.nodes));
  const frame = new Int32Array(outline.nodes + 1).fill(-1);
  frame.set(read(outline.nodes), 1);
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
  return { ...outline, ...links, frame, strip, end, samples, size };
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
