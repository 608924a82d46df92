// The flame graph: zoom, search, inversion, and moving through it by keyboard.

/** @import { Cause } from "./address.js" */
/** @import { Placed } from "./canvas.js" */
/** @import { Data, Frame } from "./model.js" */
/** @import { Places } from "./places.js" */
/** @import { Box } from "./tree.js" */
import { address } from "./address.js";
import { MOST_ROWS, paint, place, ROW } from "./canvas.js";
import { button, Choices, clipped, div, make, note, span } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";
import { about } from "./places.js";
import { matchesOf } from "./search.js";
import { lineage, Tree } from "./tree.js";

/** @type {Frame} */
const ALL = ["all", "unnamed", ""];
const KEYS = "Click or Enter zooms, arrows move, Escape zooms out, / searches.";
const KINDS = { user: "program", kernel: "kernel", inlined: "inlined", unnamed: "no symbol", gap: "missing frames" };
/** A link zooms in until its function is this wide. */
const LEAST_LINKED_PIXELS = 80;

/** As the address holds it. @param {Box} box */
const pathText = (box) =>
  lineage(box)
    .slice(1)
    .map(({ frame }) => frame)
    .join(".");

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
  direction = new Choices("Direction", ["Top down", "Inverted"], (index) =>
    address.go({ inverted: index || null, zoom: null }),
  );
  missing = note();
  tooDeep = note(`Frames beyond ${MOST_ROWS} rows appear as you zoom.`);
  /** @type {Placed[]} */
  placed = [];
  /** @type {boolean[] | null} */
  isMatch = null;

  /** @param {Data} data @param {Places} places @param {number} event */
  constructor({ stacks, activities, report }, places, event) {
    this.frames = stacks.frames;
    this.activity = activities[event];
    this.section = report.events[event];
    this.places = places;
    this.event = event;
    this.treeKey = this.wantedTree();
    this.tree = this.grow();
    this.zoomed = this.tree.root;
    this.cursor = this.tree.root;
  }

  wantedTree = () => `${this.places.selection.key()} ${address.get("inverted")}`;

  grow = () =>
    new Tree(this.activity, this.frames, this.places.selection.read(this.event), address.get("inverted") !== "");

  element() {
    this.search.oninput = () => address.go({ search: this.search.value, function: null }, "edit");
    this.canvas.onkeydown = (event) => this.onKey(event);
    this.canvas.onpointermove = (event) => this.describe(this.boxAt(event) ?? this.cursor);
    this.canvas.onpointerleave = () => this.describe(this.cursor);
    this.canvas.onclick = (event) => this.zoom(this.boxAt(event) ?? this.zoomed);
    const kinds = Object.entries(KINDS).filter(([kind]) => this.frames.some((frame) => frame[1] === kind));
    const bar = div("bar", this.direction.element, this.search, this.matches, span("gap"), this.reset);
    let width = 0;
    new ResizeObserver(() => {
      if (bar.clientWidth > 0 && bar.clientWidth !== width) requestAnimationFrame(() => this.draw());
      width = bar.clientWidth;
    }).observe(bar);
    return make(
      "section",
      { className: "card flame" },
      div("controls", bar, this.details),
      this.missing,
      div("picture", this.canvas, this.outline),
      this.tooDeep,
      div("legend", ...kinds.map(([kind, name]) => span(kind, name)), span("crowd", "many narrow frames"), KEYS),
    );
  }

  /** @param {Box} box */
  frameOf = (box) => this.frames[box.frame] ?? ALL;

  /** @param {Cause} cause */
  update(cause) {
    if (this.treeKey !== this.wantedTree()) [this.treeKey, this.tree] = [this.wantedTree(), this.grow()];
    this.direction.press(Number(this.tree.isInverted));
    const [query, name] = [address.get("search"), address.get("function")];
    if (this.search.value !== query) this.search.value = query;
    const marked = new Set(this.places.framesOf(name));
    this.isMatch = name ? this.frames.map((_, frame) => marked.has(frame)) : null;
    if (query)
      this.isMatch = matchesOf(
        query,
        this.frames.map(([it]) => it),
      );
    const linked = cause === "link" && name !== "" && this.zoomToMatch();
    // The address keeps the whole path, so that the zoom returns with the samples.
    const path = address.get("zoom").match(/\d+/g)?.map(Number) ?? [];
    const [zoomed, [absent] = []] = [this.tree.find(path), this.frames[path.at(-1) ?? -1]];
    if (zoomed !== this.zoomed || linked) [this.zoomed, this.cursor] = [zoomed, linked || zoomed];
    this.missing.hidden = zoomed.depth === path.length || absent === undefined;
    this.missing.textContent = `None of these samples is in the zoomed call of ${absent}, so more is shown.`;
    this.draw();
    if (!linked) return;
    this.canvas.focus({ preventScroll: true });
    this.outline.scrollIntoView({ block: "nearest" });
  }

  /** Zooms no further than it takes to read the heaviest match, and gives that. */
  zoomToMatch() {
    if (!this.isMatch || this.tree.isInverted || address.get("zoom")) return null;
    const box = this.tree.find(this.tree.heaviestPath(this.isMatch));
    /** @param {Box} outer */
    const showsIt = (outer) =>
      box.depth - outer.depth < MOST_ROWS / 2 && box.size * this.canvas.clientWidth >= outer.size * LEAST_LINKED_PIXELS;
    address.replace({ zoom: pathText(lineage(box).find(showsIt) ?? box) });
    return box;
  }

  /** @param {Box} box */
  zoom(box) {
    const [name, kind] = this.frameOf(box);
    const subject = box.parent && kind !== "gap" ? { kind: "function", name } : null;
    this.cursor = box;
    address.go({ zoom: pathText(box), function: null, ...about(subject) });
  }

  draw() {
    const isSearch = this.search.value !== "";
    this.placed = place(this.tree, this.zoomed, this.canvas.clientWidth);
    paint(this.canvas, this.placed, this.frameOf, this.isMatch, isSearch);
    const matched = this.isMatch && this.tree.matched(this.isMatch);
    this.matches.textContent = matched ? `${isSearch ? "Matches" : "In all its calls"}: ${this.figures(matched)}` : "";
    this.reset.ariaDisabled = `${this.zoomed === this.tree.root}`;
    this.tooDeep.hidden = !this.placed.some((it) => it.row === MOST_ROWS - 1);
    this.describe(this.cursor);
  }

  /** @param {{samples: number, size: number}} weight */
  figures({ samples, size }) {
    const [{ whole, name }, { root }] = [this.section, this.tree];
    const all = `${counted(samples, "sample")}, ${percentText((100 * size) / (whole.period || whole.samples))}`;
    const of = name === "wall-time" ? "all threads' wall-time" : `all ${name}`;
    if (root.samples === whole.samples || root.size === 0) return `${all} of ${of}`;
    return `${all} of ${of}, ${percentText((100 * size) / root.size)} of the selection`;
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
