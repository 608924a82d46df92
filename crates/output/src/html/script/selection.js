// The selected time and threads, as the address holds them.

/** @import { Place } from "./address.js" */
/** @import { Data } from "./model.js" */
/** @import { Choice } from "./tree.js" */
import { address } from "./address.js";
import { counted, durationText } from "./figures.js";

/** As in 0,3-9. @param {number[]} numbers */
function rangesText(numbers) {
  const all = new Set(numbers);
  const starts = numbers.filter((it) => !all.has(it - 1)).sort((a, b) => a - b);
  const ranges = starts.map((first) => {
    let last = first;
    while (all.has(last + 1)) last++;
    return last === first ? `${first}` : `${first}-${last}`;
  });
  return ranges.join(",");
}

export class SampleSelection {
  /** @param {Data} data */
  constructor({ stacks, activities }) {
    this.activities = activities;
    this.nanoseconds = stacks.nanoseconds ?? 0;
    this.slices = activities[0]?.slices ?? 1;
    /** @type {Map<string, number>} */
    const known = new Map();
    /** The id of the thread with each number. @type {(number | null)[]} */
    this.tids = [];
    /** By event, the number of each thread. A thread has the same in all, so that a selection outlasts the event. */
    this.numbers = activities.map(({ threads }, event) =>
      [...threads, /** @type {const} */ ([`others of ${event}`, null, null])].map(([comm, pid, tid]) => {
        const key = JSON.stringify([comm, pid, tid]);
        if (!known.has(key)) known.set(key, this.tids.push(tid) - 1);
        return known.get(key) ?? 0;
      }),
    );
  }

  threadNumbers() {
    const ranges = Array.from(address.get("threads").matchAll(/(\d+)(?:-(\d+))?/g), ([, first, last = first]) => [
      Number(first),
      Number(last),
    ]);
    return new Set([...this.tids.keys()].filter((it) => ranges.some(([first, last]) => first <= it && it <= last)));
  }

  /** @param {number} event @returns {Choice} */
  read(event) {
    const from = address.number("from", this.slices - 1, 0);
    const to = Math.max(from + 1, address.number("to", this.slices, this.slices));
    const [chosen, own] = [this.threadNumbers(), this.numbers[event] ?? []];
    const threads = new Set([...own.keys()].filter((id) => chosen.has(own[id])));
    // An empty set would mean all, where the event has none of them.
    return { from, to, threads: chosen.size > 0 ? threads.add(-1) : threads };
  }

  /** Differs between any two selections. */
  key = () => `${["from", "to", "threads"].map(address.get)}`;

  /** @param {number} from @param {number} to @returns {Place} */
  ofTime = (from, to) => ({ from: from > 0 ? from : null, to: to < this.slices ? to : null });

  /** @param {Iterable<number>} ids @param {number} event */
  ofThreads = (ids, event) => rangesText([...ids].flatMap((id) => this.numbers[event][id] ?? []));

  /** A thread has an id in the event for each of its names. @param {string} tid @param {number} event */
  ofThread(tid, event) {
    return rangesText(this.numbers[event].filter((it) => `${this.tids[it]}` === tid));
  }

  /** @param {number} slice */
  timeText = (slice) => durationText((this.nanoseconds * slice) / this.slices, this.nanoseconds);

  /** Empty if all samples count. */
  text() {
    const [{ from, to }, numbers] = [this.read(0), [...this.threadNumbers()]];
    const time = to - from < this.slices && `${this.timeText(from)} to ${this.timeText(to)}`;
    const tids = new Set(numbers.map((it) => this.tids[it]));
    const threads = tids.has(null) ? "some threads" : counted(tids.size, "thread");
    return [time, tids.size > 0 && threads].filter(Boolean).join(", ");
  }
}
