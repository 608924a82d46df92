// The call tree of the selected samples, in either direction. It grows only as far as it is looked at.

/** @import { Activity, Frame } from "./model.js" */
import { matchedWeight } from "./search.js";

/**
 * @typedef {object} Choice Which samples count.
 * @property {number} from The first slice.
 * @property {number} to The slice after the last.
 * @property {Set<number>} threads All, if it is empty.
 *
 * @typedef {object} Box
 * @property {number} frame -1 for the root.
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} samples
 * @property {number} size
 * @property {number[]} nodes Top down, its node. Bottom up, pairs: where a stack ends, and its next node outwards.
 * @property {Box[] | null} children
 */

export class Tree {
  /** @param {Activity} activity @param {Frame[]} frames @param {Choice} chosen @param {boolean} isInverted */
  constructor(activity, frames, chosen, isInverted) {
    this.activity = activity;
    this.isInverted = isInverted;
    const { slices, strip, end, parent } = activity;
    const [samples, size] = [new Float64Array(parent.length), new Float64Array(parent.length)];
    for (let cell = 0; cell < end.length; cell++) {
      const slice = strip[cell] % slices;
      if (slice < chosen.from || slice >= chosen.to) continue;
      if (chosen.threads.size > 0 && !chosen.threads.has(Math.floor(strip[cell] / slices))) continue;
      const node = end[cell];
      samples[node] += activity.samples[cell];
      size[node] += activity.size[cell];
    }
    this.total = { samples: this.withCallees(samples), size: this.withCallees(size) };
    // As in the table, a sample in an inlined call is its real function's own.
    for (let node = parent.length - 1; node > 0; node--) {
      if (frames[activity.frame[node]][1] !== "inlined" || parent[node] === 0) continue;
      for (const own of [samples, size]) [own[parent[node]], own[node]] = [own[parent[node]] + own[node], 0];
    }
    this.own = { samples, size };
    /** @type {Box} */
    this.root = { frame: -1, parent: null, depth: 0, ...this.totalOf(0), nodes: [], children: null };
    if (!isInverted) this.root.nodes.push(0);
    for (let node = 1; isInverted && node < parent.length; node++) if (samples[node]) this.root.nodes.push(node, node);
  }

  /** @param {Float64Array} own */
  withCallees(own) {
    const totals = own.slice();
    for (let node = totals.length - 1; node > 0; node--) {
      const above = this.activity.parent[node];
      totals[above] += totals[node];
    }
    return totals;
  }

  /** @param {number} node */
  totalOf(node) {
    return { samples: this.total.samples[node], size: this.total.size[node] };
  }

  /** The heaviest first. @param {Box} box */
  children(box) {
    box.children ??= (this.isInverted ? this.callers(box) : this.callees(box)).sort((a, b) => b.size - a.size);
    return box.children;
  }

  /** @param {Box} parent @returns {Box[]} */
  callees(parent) {
    const [{ after, frame }, own] = [this.activity, parent.nodes[0]];
    const boxes = [];
    for (let node = own + 1; node < after[own]; node = after[node]) {
      if (this.total.samples[node] === 0) continue;
      const depth = parent.depth + 1;
      boxes.push({ frame: frame[node], parent, depth, ...this.totalOf(node), nodes: [node], children: null });
    }
    return boxes;
  }

  /** @param {Box} parent */
  callers(parent) {
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    for (let pair = 0; pair < parent.nodes.length; pair += 2) {
      const end = parent.nodes[pair];
      const node = parent.nodes[pair + 1];
      if (node === 0) continue;
      const frame = this.activity.frame[node];
      let box = boxes.get(frame);
      if (!box) {
        box = { frame, parent, depth: parent.depth + 1, samples: 0, size: 0, nodes: [], children: null };
        boxes.set(frame, box);
      }
      box.samples += this.own.samples[end];
      box.size += this.own.size[end];
      box.nodes.push(end, this.activity.parent[node]);
    }
    return [...boxes.values()];
  }

  /** The box with these frames from the root, or its nearest caller that has samples. @param {number[]} path */
  find(path) {
    let box = this.root;
    for (const frame of path) {
      const next = this.children(box).find((child) => child.frame === frame);
      if (!next) break;
      box = next;
    }
    return box;
  }

  /** The samples that have any of some frames in their stack. @param {boolean[]} isMatch By frame. */
  matched(isMatch) {
    const [samples, size] = [this.total.samples, this.total.size].map((it) =>
      matchedWeight(this.activity, it, isMatch),
    );
    return { samples, size };
  }

  /** The frames from the root to the heaviest call of any of these. @param {boolean[]} isMatch By frame. */
  heaviestPath(isMatch) {
    const [{ frame, parent }, { size }] = [this.activity, this.total];
    let heaviest = 0;
    for (let node = 1; node < frame.length; node++) {
      if (isMatch[frame[node]] && size[node] > (heaviest ? size[heaviest] : 0)) heaviest = node;
    }
    const path = [];
    for (let node = heaviest; node > 0; node = parent[node]) path.push(frame[node]);
    return path.reverse();
  }

  /** Each frame's size with its callees, and its own size and samples. The heaviest come first. */
  byFrame() {
    const { frame, after } = this.activity;
    /** @type {Map<number, {frame: number, total: number, own: number, samples: number, counted: number}>} */
    const sums = new Map();
    for (let node = 1; node < frame.length; node++) {
      if (this.total.samples[node] === 0) continue;
      const sum = sums.get(frame[node]) ?? { frame: frame[node], total: 0, own: 0, samples: 0, counted: 0 };
      sums.set(frame[node], sum);
      // A recursive call is already in its caller's total.
      if (node >= sum.counted) [sum.total, sum.counted] = [sum.total + this.total.size[node], after[node]];
      sum.own += this.own.size[node];
      sum.samples += this.own.samples[node];
    }
    return [...sums.values()].sort((a, b) => b.total - a.total);
  }
}

/** From the root to the box. @param {Box} box */
export function lineage(box) {
  const boxes = [box];
  for (let outer = box.parent; outer; outer = outer.parent) boxes.push(outer);
  return boxes.reverse();
}
