// What each thread did when, and choosing a time and some threads.

/** @import { Activity } from "./model.js" */
/** @import { Choice } from "./tree.js" */
import { button, clipped, div, make, span, withShares } from "./dom.js";
import { counted, countText, durationText, percentText } from "./figures.js";

const MORE_THREADS = 50;
const LEAST_FILTERED_THREADS = 8;

/** @param {Float64Array} sizes One for each slice. @param {number} most */
function stripPicture(sizes, most) {
  const space = "http://www.w3.org/2000/svg";
  const [picture, path] = [document.createElementNS(space, "svg"), document.createElementNS(space, "path")];
  // A single sample stays visible beside a thousand.
  const steps = Array.from(sizes, (size) => `V${size > 0 ? (0.92 * (1 - size / most)).toFixed(3) : 1}h1`);
  path.setAttribute("d", `M0 1${steps.join("")}V1Z`);
  picture.setAttribute("viewBox", `0 0 ${sizes.length} 1`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.ariaHidden = "true";
  picture.append(path);
  return picture;
}

/** @param {Activity} activity */
function threadsOf({ threads, mergedThreads, slices, strip, size }) {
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
  const list = names.map((name, id) => ({ id, name, sizes: sizes.subarray(id * slices, (id + 1) * slices) }));
  return { list, all, most: sizes.subarray(0, threads.length * slices).reduce((a, b) => Math.max(a, b), 1) };
}

export class Timeline {
  card = make("section", { className: "card timeline", ariaLabel: "Timeline" });
  rows = div("threads");
  status = make("span", { className: "note", role: "status" });
  filter = make("input", { type: "search", placeholder: "Find threads", ariaLabel: "Find threads" });
  clear = button("Clear selection", () => this.reset());
  shown = MORE_THREADS;

  /**
   * @param {Activity} activity
   * @param {number | null} nanoseconds
   * @param {number} whole What shares are of.
   * @param {(chosen: Choice) => void} onChoice
   */
  constructor(activity, nanoseconds, whole, onChoice) {
    this.slices = activity.slices;
    this.count = activity.threads.length + activity.mergedThreads;
    this.nanoseconds = nanoseconds;
    this.whole = whole;
    this.onChoice = onChoice;
    this.threads = threadsOf(activity);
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
      this.chosen.threads = new Set(this.found().map((thread) => thread.id));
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
    const sum = this.row(span("note", `${countText(this.count)} threads`), all, Math.max(...all));
    this.card.append(div("threads whole", list.length > 1 && sum), this.rows);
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

  /** @param {HTMLElement} label @param {Float64Array} sizes @param {number} most */
  row(label, sizes, most) {
    const share = (100 * sizes.reduce((a, b) => a + b)) / this.whole;
    const strip = this.nanoseconds !== null && div("strip", stripPicture(sizes, most));
    if (strip) strip.onpointerdown = (event) => this.drag(strip, event);
    return div("thread", label, span("percent", percentText(share)), strip);
  }

  fill() {
    const found = this.found();
    const rows = found.slice(0, this.shown).map(({ id, name, sizes }) => {
      const box = make("input", { type: "checkbox", checked: this.chosen.threads.has(id) });
      box.onchange = () => {
        this.chosen.threads[box.checked ? "add" : "delete"](id);
        this.choose(this.chosen.from, this.chosen.to);
      };
      return this.row(make("label", {}, box, clipped(name)), sizes, Math.max(this.threads.most, ...sizes));
    });
    const more = button(`Show more of ${counted(found.length, "thread")}`, () => {
      this.shown += MORE_THREADS;
      this.fill();
      this.rows.querySelectorAll("input")[rows.length]?.focus();
    });
    this.rows.replaceChildren(...rows, found.length > rows.length ? more : "");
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
    const parts = [time, threads.size > 0 && counted(threads.size, "thread")].filter(Boolean);
    const hint = this.nanoseconds === null ? "Tick threads" : "Drag across a time, or tick threads,";
    this.status.textContent = parts.length > 0 ? `Selected: ${parts.join(", ")}` : `${hint} to filter the graph.`;
    this.clear.ariaDisabled = `${parts.length === 0}`;
    this.card.classList.toggle("by-thread", threads.size > 0);
  }
}
