// The timeline's rows: threads, grouped by process, and their pictures.

/** @import { Activity, Schedule, States } from "./model.js" */
import { counted } from "./figures.js";

export const STATES = ["running", "runnable", "blocked"];

/**
 * @typedef {{ids: number[], name: string, sizes: Float64Array, states: States | undefined}} Thread
 * @typedef {{name: string, threads: Thread[]}} Process
 */

/** @param {ArrayLike<number>} values */
export const sumOf = (values) => Array.from(values).reduce((a, b) => a + b, 0);

/** Areas, each drawn over the one before. @param {[className: string, sizes: ArrayLike<number>][]} layers @param {number} most */
export function stripPicture(layers, most) {
  const space = "http://www.w3.org/2000/svg";
  const picture = document.createElementNS(space, "svg");
  for (const [className, sizes] of layers) {
    const path = document.createElementNS(space, "path");
    // A single sample stays visible beside a thousand.
    const steps = Array.from(sizes, (size) => `V${size > 0 ? (0.92 * (1 - size / most)).toFixed(3) : 1}h1`);
    path.setAttribute("d", `M0 1${steps.join("")}V1Z`);
    path.setAttribute("class", className);
    picture.setAttribute("viewBox", `0 0 ${sizes.length} 1`);
    picture.append(path);
  }
  picture.setAttribute("preserveAspectRatio", "none");
  picture.ariaHidden = "true";
  return picture;
}

/** The threads' states, stacked with running at the bottom. @param {Thread[]} threads @param {number} slices */
export function statesPicture(threads, slices) {
  const tops = STATES.map(() => new Float64Array(slices));
  for (const { first, percents } of threads.flatMap((thread) => thread.states ?? [])) {
    for (let slice = 0; slice < percents[0].length; slice++) {
      let top = 0;
      for (const [state, own] of percents.entries()) {
        top += own[slice];
        tops[state][first + slice] += top;
      }
    }
  }
  /** @type {[string, Float64Array][]} */
  const layers = STATES.map((name, state) => [name, tops[state]]);
  return stripPicture(layers.reverse(), Math.max(100, ...tops[2]));
}

/** Those that ran the most come first, or else the heaviest. @param {Activity} activity @param {Schedule | null} schedule */
export function threadsOf({ threads, mergedThreads, slices, strip, size }, schedule) {
  const names = threads.map(
    ([comm, , tid]) => [comm?.startsWith(":") ? null : comm, tid].join(" ").trim() || "unknown",
  );
  if (mergedThreads > 0) names.push(counted(mergedThreads, "other thread"));
  const sizes = new Float64Array(names.length * slices);
  const all = new Float64Array(slices);
  for (let cell = 0; cell < strip.length; cell++) {
    const index = strip[cell];
    sizes[index] += size[cell];
    all[index % slices] += size[cell];
  }
  // A thread has an id for each of its names. Its states do not follow those, so with them it has one row.
  /** @type {Map<number, Thread>} */
  const rows = new Map();
  for (const [id, name] of names.entries()) {
    const [own, place] = [sizes.subarray(id * slices, (id + 1) * slices), threads[id]?.[3] ?? -1 - id];
    const row = rows.get(place) ?? { ids: [], name, sizes: new Float64Array(slices), states: schedule?.states[place] };
    rows.set(place, { ...row, ids: [...row.ids, id], sizes: row.sizes.map((size, slice) => size + own[slice]) });
  }
  const list = [...rows.values()];
  const weights = new Map(list.map((it) => [it, sumOf(schedule ? (it.states?.percents[0] ?? []) : it.sizes)]));
  const weightOf = (/** @type {Thread} */ thread) => (thread.ids[0] < threads.length ? (weights.get(thread) ?? 0) : -1);
  /** @type {Map<number | string, Process & {weight: number}>} */
  const byPid = new Map();
  for (const thread of list.toSorted((a, b) => weightOf(b) - weightOf(a))) {
    const [, pid, tid] = threads[thread.ids[0]] ?? [];
    const process = byPid.get(pid ?? thread.name) ?? { name: "", threads: [], weight: 0 };
    byPid.set(pid ?? thread.name, process);
    if (pid === tid) process.name ||= thread.name;
    process.threads.push(thread);
    process.weight += weightOf(thread);
  }
  for (const [pid, process] of byPid) process.name ||= `process ${pid}`;
  const processes = [...byPid.values()].sort((a, b) => b.weight - a.weight);
  const most = sizes.subarray(0, threads.length * slices).reduce((a, b) => Math.max(a, b), 1);
  return { list, processes, all, most };
}
