// What each thread did when, and choosing a time and some threads.

/** @import { Activity, Schedule } from "./model.js" */
/** @import { Process, Thread } from "./threads.js" */
/** @import { Choice } from "./tree.js" */
import { button, clipped, div, make, span, withShares } from "./dom.js";
import { counted, countText, durationText, percentText } from "./figures.js";
import { STATES, statesPicture, stripPicture, sumOf, threadsOf } from "./threads.js";

const MORE_THREADS = 50;
const LEAST_FILTERED_THREADS = 8;
/** With more threads, processes start folded. */
const MOST_UNFOLDED = 12;

export class Timeline {
  card = make("section", { className: "card timeline", ariaLabel: "Timeline" });
  rows = div("threads");
  status = make("span", { className: "note", role: "status" });
  filter = make("input", { type: "search", placeholder: "Find threads", ariaLabel: "Find threads" });
  clear = button("Clear selection", () => this.reset());
  shown = MORE_THREADS;

  /**
   * @param {Activity} activity
   * @param {Schedule | null} schedule
   * @param {number | null} nanoseconds
   * @param {number} whole What shares are of.
   * @param {(chosen: Choice) => void} onChoice
   */
  constructor(activity, schedule, nanoseconds, whole, onChoice) {
    this.slices = activity.slices;
    this.count = activity.threads.length + activity.mergedThreads;
    this.nanoseconds = nanoseconds;
    this.whole = whole;
    this.onChoice = onChoice;
    this.schedule = schedule;
    this.threads = threadsOf(activity, schedule);
    /** @type {Set<Process>} */
    this.unfolded = new Set(this.threads.list.length <= MOST_UNFOLDED ? this.threads.processes : []);
    /** @type {Choice} */
    this.chosen = { from: 0, to: this.slices, threads: new Set() };
    this.start = this.slider("From", (from) => this.choose(Math.min(from, this.chosen.to - 1), this.chosen.to));
    this.end = this.slider("To", (to) => this.choose(this.chosen.from, Math.max(to, this.chosen.from + 1)));
  }

  element() {
    const { all, list } = this.threads;
    const hasFilter = list.length >= LEAST_FILTERED_THREADS;
    this.filter.oninput = () => this.fill();
    const selectFound = button("Select found", () => {
      this.chosen.threads = new Set(this.found().flatMap((thread) => thread.ids));
      this.fill();
      this.choose(this.chosen.from, this.chosen.to);
    });
    const ticks = [0, 1, 2, 3, 4].map((quarter) => span("", this.timeText((quarter * this.slices) / 4)));
    const axis = div("axis", div("ticks", ...ticks), this.start, this.end);
    const title = make("h3", {}, this.nanoseconds === null ? "Threads" : "Timeline");
    this.card.append(
      div("bar", title, this.status, span("gap"), hasFilter && this.filter, hasFilter && selectFound, this.clear),
      div("threads whole", this.nanoseconds !== null && div("thread", span(""), span(""), axis)),
    );
    const label = span("note", `${countText(this.count)} threads`);
    const sum = list.length > 1 && this.row(label, sumOf(all), stripPicture([["", all]], Math.max(...all)));
    this.card.append(div("threads whole", this.schedule ? this.parallelism(this.schedule) : sum), this.rows);
    this.card.classList.toggle("with-states", this.schedule !== null);
    if (this.schedule) this.card.append(div("legend note", ...STATES.map((name) => span(name, name))));
    this.fill();
    this.show();
    return this.card;
  }

  /** @param {string} label @param {(slice: number) => void} onSlide */
  slider(label, onSlide) {
    const slider = make("input", { type: "range", min: "0", max: `${this.slices}`, ariaLabel: label });
    slider.oninput = () => onSlide(slider.valueAsNumber);
    return slider;
  }

  /** @param {number} slice */
  timeText(slice) {
    const whole = this.nanoseconds ?? 0;
    return durationText((whole * slice) / this.slices, whole);
  }

  found() {
    return this.threads.list.filter(({ name }) => name.toLowerCase().includes(this.filter.value.toLowerCase()));
  }

  /** @param {HTMLElement} label @param {number | null} size @param {Element} picture */
  row(label, size, picture) {
    const strip = this.nanoseconds !== null && div("strip", picture);
    if (strip) strip.onpointerdown = (event) => this.drag(strip, event);
    return div("thread", label, span("percent", size !== null && percentText((100 * size) / this.whole)), strip);
  }

  /** @param {Schedule} schedule */
  parallelism({ parallelism }) {
    const [mean, most] = [sumOf(parallelism) / parallelism.length, Math.max(1, ...parallelism)];
    const label = span("note", `Parallelism: mean ${mean.toFixed(1)}, peak ${most.toFixed(1)}`);
    return this.row(label, null, stripPicture([["running", parallelism]], most));
  }

  /** One thread's row, or a process's. @param {string} name @param {Thread[]} threads */
  choosable(name, threads) {
    const chosen = threads.filter(({ ids }) => this.chosen.threads.has(ids[0])).length;
    const box = make("input", { type: "checkbox", checked: chosen === threads.length });
    box.onchange = () => {
      for (const id of threads.flatMap((thread) => thread.ids)) this.chosen.threads[box.checked ? "add" : "delete"](id);
      this.choose(this.chosen.from, this.chosen.to);
      this.refill(box);
    };
    box.indeterminate = chosen > 0 && !box.checked;
    const sizes = threads.reduce(
      (sum, it) => sum.map((size, slice) => size + it.sizes[slice]),
      new Float64Array(this.slices),
    );
    const picture =
      this.schedule && threads.some((thread) => thread.states)
        ? statesPicture(threads, this.schedule.parallelism.length)
        : stripPicture([[this.schedule ? "blocked" : "", sizes]], Math.max(this.threads.most, ...sizes));
    return this.row(div("name", make("label", {}, box, clipped(name))), sumOf(sizes), picture);
  }

  /** @param {Process} process @param {Thread[]} threads @param {boolean} isUnfolded */
  processRow(process, threads, isUnfolded) {
    const row = this.choosable(`${process.name}, ${counted(threads.length, "thread")}`, threads);
    const toggle = button(isUnfolded ? "▾" : "▸", () => {
      this.unfolded[isUnfolded ? "delete" : "add"](process);
      this.refill(toggle);
    });
    Object.assign(toggle, { ariaLabel: `Threads of ${process.name}`, ariaExpanded: `${isUnfolded}` });
    row.firstElementChild?.append(toggle);
    row.classList.add("process");
    return row;
  }

  /** Keeps the focus on the control that was used. @param {HTMLElement} control */
  refill(control) {
    const controls = () => [...this.rows.querySelectorAll(/** @type {"input"} */ ("input, button"))];
    const place = controls().indexOf(/** @type {HTMLInputElement} */ (control));
    this.fill();
    controls()[place]?.focus();
  }

  /** Only the rows that are shown are drawn. */
  fill() {
    const [found, { processes }] = [new Set(this.found()), this.threads];
    const rows = processes.flatMap((process) => {
      const threads = process.threads.filter((thread) => found.has(thread));
      const isGroup = processes.length > 1 && threads.length > 1;
      const own = threads.map((thread) => () => {
        const row = this.choosable(thread.name, [thread]);
        row.classList.toggle("member", isGroup);
        return row;
      });
      const isUnfolded = this.unfolded.has(process);
      return isGroup ? [() => this.processRow(process, threads, isUnfolded), ...(isUnfolded ? own : [])] : own;
    });
    const more = button(`Show more of ${counted(found.size, "thread")}`, () => {
      this.shown += MORE_THREADS;
      this.refill(more);
    });
    this.rows.replaceChildren(...rows.slice(0, this.shown).map((draw) => draw()), rows.length > this.shown ? more : "");
  }

  /** A click without a drag selects all the time again. @param {HTMLElement} strip @param {PointerEvent} down */
  drag(strip, down) {
    if (down.button !== 0) return;
    const { left, width } = strip.getBoundingClientRect();
    /** @param {PointerEvent} event */
    const range = ({ clientX }) => {
      if (Math.abs(clientX - down.clientX) < 3) return { from: 0, to: this.slices };
      const ends = [clientX, down.clientX].map((x) => Math.floor((this.slices * (x - left)) / width));
      const slices = ends.map((slice) => Math.max(0, Math.min(this.slices - 1, slice)));
      return { from: Math.min(...slices), to: Math.max(...slices) + 1 };
    };
    strip.setPointerCapture(down.pointerId);
    strip.onpointermove = (event) => {
      Object.assign(this.chosen, range(event));
      this.show();
    };
    strip.onpointerup = (event) => Object.assign(this.chosen, range(event));
    strip.onlostpointercapture = () => {
      [strip.onpointermove, strip.onpointerup] = [null, null];
      this.choose(this.chosen.from, this.chosen.to);
    };
  }

  reset() {
    this.chosen.threads.clear();
    this.fill();
    this.choose(0, this.slices);
  }

  /** @param {number} from @param {number} to */
  choose(from, to) {
    Object.assign(this.chosen, { from, to });
    this.show();
    this.onChoice(this.chosen);
  }

  show() {
    const { from, to, threads } = this.chosen;
    Object.assign(this.start, { value: from, ariaValueText: this.timeText(from) });
    Object.assign(this.end, { value: to, ariaValueText: this.timeText(to) });
    withShares(this.card, { from: (100 * from) / this.slices, to: (100 * to) / this.slices });
    const time = to - from < this.slices && `${this.timeText(from)} to ${this.timeText(to)}`;
    const parts = [
      time,
      threads.size > 0 && counted(this.threads.list.filter(({ ids }) => threads.has(ids[0])).length, "thread"),
    ].filter(Boolean);
    const hint = this.nanoseconds === null ? "Tick threads" : "Drag across a time, or tick threads,";
    this.status.textContent = parts.length > 0 ? `Selected: ${parts.join(", ")}` : `${hint} to filter the graph.`;
    this.clear.ariaDisabled = `${parts.length === 0}`;
    this.card.classList.toggle("by-thread", threads.size > 0);
  }
}
