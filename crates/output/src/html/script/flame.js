// The flame graph: zoom, search, inversion, and moving through it by keyboard.

/** @import { Placed } from "./canvas.js" */
/** @import { Activity, Frame, Section } from "./model.js" */
/** @import { Box, Choice } from "./tree.js" */
import { MOST_ROWS, paint, place, ROW } from "./canvas.js";
import { button, choice, clipped, div, make, note, span } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";
import { Tree } from "./tree.js";

/** @type {Frame} */
const ALL = ["all", "unnamed", ""];
const KEYS = "Click or Enter zooms, arrows move, Escape zooms out, / searches.";
const KINDS = { user: "program", kernel: "kernel", inlined: "inlined", unnamed: "no symbol", gap: "missing frames" };

/** A regular expression, or else plain text. @param {string} query @returns {(name: string) => boolean} */
function matcher(query) {
  /** @param {string} name */
  const holds = (name) => name.toLowerCase().includes(query.toLowerCase());
  try {
    // As a pattern, a name such as [cut] would match nearly all.
    const pattern = /^\[[^\]]*\]$/.test(query) ? null : new RegExp(query, "i");
    return (name) => pattern?.test(name) || holds(name);
  } catch {
    return holds;
  }
}

export class FlameGraph {
  canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: `Flame graph. ${KEYS}` });
  outline = div("outline");
  details = make("div", { className: "details", role: "status" });
  matches = make("span", { className: "matches note", role: "status" });
  search = make("input", {
    type: "search",
    placeholder: "Search: name or pattern",
    ariaLabel: "Search the flame graph",
  });
  reset = button("Zoom out", () => this.zoom(this.tree.root));
  toSource = button("Source", () => this.onSource(this.listingOf(this.zoomed)));
  tooDeep = note(`Frames beyond ${MOST_ROWS} rows appear as you zoom.`);
  /** @type {Placed[]} */
  placed = [];
  /** @type {boolean[] | null} */
  isMatch = null;

  /**
   * @param {Frame[]} frames
   * @param {Activity} activity
   * @param {Section} section
   * @param {(listing: number) => void} onSource
   */
  constructor(frames, activity, section, onSource) {
    this.frames = frames;
    this.activity = activity;
    this.section = section;
    this.onSource = onSource;
    /** @type {Choice} */
    this.chosen = { from: 0, to: activity.slices, threads: new Set() };
    this.tree = new Tree(activity, this.frames, this.chosen, false);
    this.zoomed = this.tree.root;
    this.cursor = this.tree.root;
  }

  element() {
    this.search.oninput = () => this.find(this.search.value);
    this.canvas.onkeydown = (event) => this.onKey(event);
    this.canvas.onpointermove = (event) => this.describe(this.boxAt(event) ?? this.cursor);
    this.canvas.onpointerleave = () => this.describe(this.cursor);
    this.canvas.onclick = (event) => this.zoom(this.boxAt(event) ?? this.zoomed);
    const direction = choice("Direction", ["Top down", "Inverted"], (index) => {
      this.tree = new Tree(this.activity, this.frames, this.chosen, index === 1);
      this.zoom(this.tree.root);
    });
    const kinds = Object.entries(KINDS).filter(([kind]) => this.frames.some((frame) => frame[1] === kind));
    const bar = div("bar", direction, this.search, this.matches, span("gap"), this.toSource, this.reset);
    let width = 0;
    new ResizeObserver(() => {
      if (bar.clientWidth > 0 && bar.clientWidth !== width) requestAnimationFrame(() => this.draw());
      width = bar.clientWidth;
    }).observe(bar);
    return make(
      "section",
      { className: "card flame" },
      div("controls", bar, this.details),
      div("picture", this.canvas, this.outline),
      this.tooDeep,
      div("legend", ...kinds.map(([kind, name]) => span(kind, name)), span("crowd", "many narrow frames"), KEYS),
    );
  }

  /** @param {Box} box */
  frameOf = (box) => this.frames[box.frame] ?? ALL;

  /** @param {Box} box */
  listingOf(box) {
    return this.section.listings.findIndex(({ name }) => box.parent !== null && name === this.frameOf(box)[0]);
  }

  /** @param {Choice} chosen */
  select(chosen) {
    this.chosen = chosen;
    this.tree = new Tree(this.activity, this.frames, chosen, this.tree.isInverted);
    this.zoom(this.tree.find(this.zoomed));
  }

  /** @param {string} query */
  find(query) {
    const matches = matcher(query);
    this.search.value = query;
    this.isMatch = query ? this.frames.map(([name]) => matches(name)) : null;
    this.draw();
  }

  /** @param {Box} box */
  zoom(box) {
    [this.zoomed, this.cursor] = [box, box];
    this.draw();
  }

  draw() {
    this.placed = place(this.tree, this.zoomed, this.canvas.clientWidth);
    paint(this.canvas, this.placed, this.frameOf, this.isMatch);
    const matched = this.isMatch && this.tree.matched(this.isMatch);
    this.matches.textContent = matched ? `Matches: ${this.figures(matched)}` : "";
    this.reset.ariaDisabled = `${this.zoomed === this.tree.root}`;
    this.toSource.hidden = this.listingOf(this.zoomed) < 0;
    this.tooDeep.hidden = !this.placed.some((it) => it.row === MOST_ROWS - 1);
    this.describe(this.cursor);
  }

  /** @param {{samples: number, size: number}} weight */
  figures({ samples, size }) {
    const [{ whole }, { root }] = [this.section, this.tree];
    const all = `${counted(samples, "sample")}, ${percentText((100 * size) / (whole.period || whole.samples))}`;
    if (root.samples === whole.samples || root.size === 0) return all;
    return `${all} of all, ${percentText((100 * size) / root.size)} of the selection`;
  }

  /** @param {Box} box */
  describe(box) {
    const [name, , binaries] = this.frameOf(box);
    const hasOwn = !this.tree.isInverted && box.parent;
    const own = hasOwn ? `; ${countText(this.tree.own.samples[box.nodes[0]])} in itself` : "";
    const figures = span("figures", this.figures(box), own);
    this.details.replaceChildren(make("code", {}, clipped(name, 100)), span("note", clipped(binaries)), figures);
    const it = this.placed.find((placed) => placed.box === box);
    this.outline.hidden = !it;
    if (it)
      Object.assign(this.outline.style, { left: `${it.left}px`, top: `${it.row * ROW}px`, width: `${it.width}px` });
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = Math.floor(offsetY / ROW);
    return this.placed.find((it) => it.row === row && it.left <= offsetX && offsetX < it.left + it.width)?.box;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { cursor, tree } = this;
    const siblings = cursor.parent ? tree.children(cursor.parent) : [];
    /** @type {Record<string, Box | null | undefined>} */
    const targets = {
      ArrowUp: cursor.parent,
      ArrowDown: tree.children(cursor)[0],
      ArrowLeft: siblings[siblings.indexOf(cursor) - 1],
      ArrowRight: siblings[siblings.indexOf(cursor) + 1],
      Enter: cursor,
      Escape: tree.root,
    };
    if (!(event.key in targets) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.cursor = targets[event.key] ?? cursor;
    const isDrawn = this.placed.some((it) => it.box === this.cursor);
    if (isDrawn && event.key.startsWith("Arrow")) this.describe(this.cursor);
    else this.zoom(this.cursor);
    this.outline.scrollIntoView({ block: "nearest" });
  }
}
