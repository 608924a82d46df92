// The views that are lists of headings, tables and pictures.

/** @import { Block, CacheLine } from "./model.js" */
import { div, make, note, span } from "./dom.js";
import { percentText } from "./figures.js";
import { barChart, lineMap } from "./pictures.js";
import { TableView } from "./table.js";

const FIRST_ROWS = 12;

/** @param {CacheLine} line */
function cacheLine(line) {
  const title = make("h3", {}, make("code", {}, line.address), " ", span("badge", line.verdict));
  return make(
    "section",
    { className: "card line" },
    div("bar", title, span("note", `${percentText(line.percent)} of the contention`)),
    note(line.remedy),
    lineMap(line),
    new TableView(line.uses, FIRST_ROWS).element(),
  );
}

/** @param {Block[]} blocks */
export function drawBlocks(blocks) {
  const hasOneTable = blocks.filter((block) => block.type === "table").length === 1;
  return div("", ...blocks.map((block) => drawBlock(block, hasOneTable ? 4 * FIRST_ROWS : FIRST_ROWS)));
}

/** @param {Block} block @param {number} rows */
function drawBlock(block, rows) {
  switch (block.type) {
    case "heading":
      return div("heading", block.text && make("h2", {}, block.text), block.note && note(block.note));
    case "table":
      return new TableView(block, rows).element();
    case "charts":
      return div("charts", ...block.charts.map(barChart));
    case "line":
      return cacheLine(block);
    case "facts": {
      const facts = block.facts.flatMap(([label, value]) => [make("dt", {}, label), make("dd", {}, value)]);
      return make("section", { className: "card" }, make("h3", {}, block.title), make("dl", {}, ...facts));
    }
  }
}
