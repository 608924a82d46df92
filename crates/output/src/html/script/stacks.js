// The two views of an event's stacks: the flame graph under its timeline, and the table of functions.

/** @import { Cause } from "./address.js" */
/** @import { Cell, Column, Data, Frame, Ref, Table } from "./model.js" */
/** @import { Places } from "./places.js" */
import { button, div, note } from "./dom.js";
import { counted, countText } from "./figures.js";
import { FlameGraph } from "./flame.js";
import { Links, markSubject } from "./links.js";
import { ALL_SAMPLES } from "./places.js";
import { TableView } from "./table.js";
import { Timeline } from "./timeline.js";
import { Tree } from "./tree.js";

const FIRST_FUNCTIONS = 100;
const EXACT = "Totals and the table of all functions are exact, but a search misses merged frames.";

/** What the page gave up to stay small, if anything. @param {Data} data @param {number} event */
function omissionsNote({ stacks, activities }, event) {
  const { prunedSamples, mergedThreads } = activities[event];
  const omissions = [
    prunedSamples > 0 &&
      `frames under ${stacks.leastPercent}% are merged into [pruned] in ${counted(prunedSamples, "sample")}`,
    mergedThreads > 0 && `the ${countText(mergedThreads)} lightest threads share one row`,
  ].filter(Boolean);
  return omissions.length > 0 && note(`To keep this page small, ${omissions.join(", and ")}. ${EXACT}`);
}

/** @param {Data} data @param {Places} places @param {number} event */
export function flameView(data, places, event) {
  const [graph, timeline] = [new FlameGraph(data, places, event), new Timeline(data, places.selection, event)];
  const skip = button("Skip to the graph", () => graph.canvas.focus(), { className: "skip" });
  return {
    element: div("", skip, omissionsNote(data, event), timeline.element(), graph.element()),
    /** @param {Cause} cause */
    update(cause) {
      timeline.update(cause);
      graph.update(cause);
    },
  };
}

/** The functions in the selected samples. @param {Tree} tree @param {Frame[]} frames @returns {Table} */
function selectedFunctions(tree, frames) {
  const rows = tree.byFrame().filter(({ frame }) => frames[frame][1] !== "inlined");
  /** @param {string} title @param {Column["kind"]} kind @param {Cell[]} cells @param {Ref[]} references */
  const column = (title, kind, cells, references = []) => ({ title, kind, cells, references });
  const percent = (/** @type {number} */ size) => (100 * size) / (tree.root.size || 1);
  const names = rows.map(({ frame }) => frames[frame][0]);
  const columns = [
    column(
      "Children",
      "percent",
      rows.map((it) => percent(it.total)),
    ),
    column(
      "Self",
      "percent",
      rows.map((it) => percent(it.own)),
    ),
    column(
      "Samples",
      "count",
      rows.map((it) => it.samples),
    ),
    column(
      "Symbol",
      "text",
      names,
      names.map((name) => ({ kind: "function", name })),
    ),
    column(
      "Shared Object",
      "text",
      rows.map(({ frame }) => frames[frame][2] || null),
    ),
  ];
  return {
    title: `Functions, as shares of the ${counted(tree.root.samples, "selected sample")}`,
    columns,
    isCut: false,
  };
}

/** @param {Data} data @param {Places} places @param {number} event */
export function functionsView(data, places, event) {
  const [element, { selection }] = [div(""), places];
  const links = new Links(places, event, [], Object.keys(ALL_SAMPLES));
  /** @type {{key: string, table: TableView} | undefined} */
  let shown;
  return {
    element,
    /** @param {Cause} cause */
    update(cause) {
      if (shown?.key !== selection.key()) {
        const { frames } = data.stacks;
        const tree = selection.text() !== "" && new Tree(data.activities[event], frames, selection.read(event), false);
        const table = tree ? selectedFunctions(tree, frames) : data.report.events[event].functions;
        shown = { key: selection.key(), table: new TableView(table, FIRST_FUNCTIONS, links, true) };
        element.replaceChildren(div("", tree && omissionsNote(data, event), shown.table.element()));
      }
      shown.table.update();
      markSubject(element, cause === "link");
    },
  };
}
