// Draws the blocks of a view's document.

/** @import { Block, View } from "./model.js" */
import { div, make, note } from "./dom.js";
import { findingsPanel } from "./header.js";
import { barChart, lineMap } from "./pictures.js";
import { TableView } from "./table.js";

const FIRST_ROWS = 12;

/** @param {View} view */
export function drawView({ findings, blocks }) {
  const hasOneTable = blocks.filter((block) => block.type === "table").length === 1;
  const drawn = blocks.map((block) => drawBlock(block, hasOneTable ? 4 * FIRST_ROWS : FIRST_ROWS));
  return div("", findings.length > 0 && findingsPanel(findings), div("blocks", ...drawn));
}

/** @param {Block} block @param {number} rows */
function drawBlock(block, rows) {
  switch (block.type) {
    case "heading":
      return div("heading", block.title && make("h2", {}, block.title), ...block.notes.map((text) => note(text)));
    case "table":
      return new TableView(block, rows).element();
    case "chart":
      return barChart(block);
    case "line":
      return lineMap(block);
    case "facts": {
      const facts = block.columns.flatMap((it) => [make("dt", {}, it.title), make("dd", {}, `${it.cells[0] ?? "–"}`)]);
      return make("dl", { className: "card" }, ...facts);
    }
  }
}
