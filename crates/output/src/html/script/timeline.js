// What each thread did when, and choosing a time and some threads.

/** @import { Cause } from "./address.js" */
/** @import { Data, Schedule } from "./model.js" */
/** @import { SampleSelection } from "./selection.js" */
/** @import { Process, Thread } from "./threads.js" */
import { address } from "./address.js";
import { button, clipped, div, make, span, withShares } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";
import { ALL_SAMPLES, about, currentSubject } from "./places.js";
import { STATES, statesPicture, stripPicture, sumOf, threadsOf } from "./threads.js";

const MORE_THREADS = 50;
const LEAST_FILTERED_THREADS = 8;
/** With more threads, processes start folded. */
const MOST_UNFOLDED = 12;

export class Timeline {
  card = make("section", { className: "card timeline", ariaLabel: "Timeline" });
  rows = make("div", { className: "threads", role: "group", ariaLabel: "Threads. Arrows move between them." });
  status = make("span", { className: "note", role: "status" });
  filter = make("input", { type: "search", placeholder: "Find threads", ariaLabel: "Find threads" });
  clear = button("Clear selection", () => address.go(ALL_SAMPLES));
  shown = MORE_THREADS;
  /** The ticked threads that the rows were drawn with. @type {string | null} */
  ticked = null;
  /** The rows have one stop for Tab, and arrows move it. */
  stop = 0;

  /** @param {Data} data @param {SampleSelection} selection @param {number} event */
  constructor({ report, stacks, activities, schedule }, selection, event) {
    const [activity, { whole }] = [activities[event], report.events[event]];
    this.slices = activity.slices;
    this.count = activity.threads.length + activity.mergedThreads;
    this.nanoseconds = stacks.nanoseconds;
    this.whole = whole.period || whole.samples;
    this.selection = selection;
    this.event = event;
    this.tids = activity.threads.map(([, , tid]) => tid);
    this.schedule = schedule;
    this.threads = threadsOf(activity, schedule);
    /** @type {Set<Process>} */
    this.unfolded = new Set(this.threads.list.length <= MOST_UNFOLDED ? this.threads.processes : []);
    this.chosen = selection.read(event);
    this.start = this.slider("From", (from) => this.choose(Math.min(from, this.chosen.to - 1), this.chosen.to));
    this.end = this.slider("To", (to) => this.choose(this.chosen.from, Math.max(to, this.chosen.from + 1)));
  }

  element() {
    const { all, list } = this.threads;
    const hasFilter = list.length >= LEAST_FILTERED_THREADS;
    this.filter.oninput = () => this.fill();
    this.rows.onkeydown = (event) => this.onKey(event);
    const selectFound = button("Select found", () => this.tick(this.found().flatMap((thread) => thread.ids)));
    const ticks = [0, 1, 2, 3, 4].map((quarter) => span("", this.selection.timeText((quarter * this.slices) / 4)));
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
    return this.card;
  }

  /** @param {string} label @param {(slice: number) => void} onSlide */
  slider(label, onSlide) {
    const slider = make("input", { type: "range", min: "0", max: `${this.slices}`, ariaLabel: label });
    slider.oninput = () => onSlide(slider.valueAsNumber);
    return slider;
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
      const ids = new Set(this.chosen.threads);
      for (const id of threads.flatMap((thread) => thread.ids)) ids[box.checked ? "add" : "delete"](id);
      this.stop = this.controls().indexOf(box);
      this.tick([...ids]);
      this.controls()[this.stop]?.focus();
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

  controls = () => [...this.rows.querySelectorAll(/** @type {"input"} */ ("input, button"))];

  /** Keeps the focus on the control that was used. @param {HTMLElement} control */
  refill(control) {
    this.stop = this.controls().indexOf(/** @type {HTMLInputElement} */ (control));
    this.fill();
    this.controls()[this.stop]?.focus();
  }

  /** @param {number} stop */
  moveStop(stop) {
    const controls = this.controls();
    this.stop = Math.max(0, Math.min(stop, controls.length - 1));
    for (const [index, it] of controls.entries()) it.tabIndex = index === this.stop ? 0 : -1;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const at = this.controls().indexOf(/** @type {HTMLInputElement} */ (event.target));
    /** @type {Record<string, number>} */
    const targets = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: Number.POSITIVE_INFINITY };
    if (!(event.key in targets)) return;
    event.preventDefault();
    this.moveStop(targets[event.key]);
    this.controls()[this.stop]?.focus();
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
    this.moveStop(this.stop);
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
      this.choose(this.chosen.from, this.chosen.to, "control");
    };
  }

  /** @param {number} from @param {number} to @param {Cause} cause */
  choose(from, to, cause = "edit") {
    address.go(this.selection.ofTime(from, to), cause);
  }

  /** A single thread is followed, unless something else is. @param {number[]} ids */
  tick(ids) {
    const tids = [...new Set(ids.filter((id) => id >= 0).map((id) => this.tids[id]))];
    const subject = tids.length === 1 && tids[0] ? { kind: "thread", name: `${tids[0]}` } : null;
    const isFree = (currentSubject()?.kind ?? "thread") === "thread";
    address.go({ threads: this.selection.ofThreads(ids, this.event), ...(isFree ? about(subject) : {}) });
  }

  /** @param {Cause} cause */
  update(cause) {
    this.chosen = this.selection.read(this.event);
    if (this.ticked !== address.get("threads")) this.fill();
    this.ticked = address.get("threads");
    const row = cause === "link" && this.rows.querySelector(".thread:has(:checked, :indeterminate)");
    if (row) this.rows.scrollTop += row.getBoundingClientRect().top - this.rows.getBoundingClientRect().top;
    this.show();
  }

  show() {
    const [{ from, to, threads }, selected] = [this.chosen, this.selection.text()];
    Object.assign(this.start, { value: from, ariaValueText: this.selection.timeText(from) });
    Object.assign(this.end, { value: to, ariaValueText: this.selection.timeText(to) });
    withShares(this.card, { from: (100 * from) / this.slices, to: (100 * to) / this.slices });
    const hint = this.nanoseconds === null ? "Tick threads" : "Drag across a time, or tick threads,";
    this.status.textContent = selected ? `Selected: ${selected}` : `${hint} to filter the graph and the functions.`;
    this.clear.ariaDisabled = `${selected === ""}`;
    this.card.classList.toggle("by-thread", threads.size > 0);
  }
}
