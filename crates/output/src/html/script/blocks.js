// Draws the blocks of a view's document.

/** @import { Cause } from "./address.js" */
/** @import { Links } from "./links.js" */
/** @import { Block, Chart, Table, View } from "./model.js" */
import { barChart, stackedBars } from "./charts.js";
import { div, make, note } from "./dom.js";
import { findingsPanel } from "./header.js";
import { layoutPicture } from "./layout.js";
import { lineMap } from "./line.js";
import { markSubject } from "./links.js";
import { TableView } from "./table.js";

const FIRST_ROWS = 12;

/** @param {Table} facts @param {Links} links */
function factList({ columns }, links) {
  const facts = columns.flatMap(({ title, cells: [cell], references: [reference] }) => [
    make("dt", {}, title),
    make("dd", {}, links.to(reference, `${cell ?? "–"}`)),
  ]);
  return make("dl", { className: "card" }, ...facts);
}

/** The charts that are about parts of the one at `index`. @param {Block[]} blocks @param {number} index */
function partsOf(blocks, index) {
  /** @type {Chart[]} */
  const parts = [];
  for (const block of blocks.slice(index + 1)) {
    if (block.type !== "chart" || block.depth === 0) break;
    parts.push(block);
  }
  return parts;
}

/** @param {View} view @param {Links} outer */
export function documentView({ findings, blocks }, outer) {
  const hasOneTable = blocks.filter((block) => block.type === "table").length === 1;
  /** @type {TableView[]} */
  const tables = [];
  let section = outer;

  /** @param {Block} block @param {number} index */
  function draw(block, index) {
    if (block.type === "heading") section = outer.within(block.about);
    const links = block.type === "heading" ? section : section.within(block.about);
    switch (block.type) {
      case "heading":
        return div(
          "heading",
          block.title && make("h2", {}, ...links.inText(block.title)),
          ...block.notes.map((text) => note(text)),
        );
      case "text":
        return div("prose", ...block.notes.map((text) => note(text)));
      case "table":
        tables.push(new TableView(block, hasOneTable ? 4 * FIRST_ROWS : FIRST_ROWS, links, false));
        return tables.at(-1)?.element();
      case "facts":
        return factList(block, links);
      case "chart":
        return block.depth === 0 && barChart(block, partsOf(blocks, index), outer);
      case "bars":
        return stackedBars(block, links);
      case "line":
        return lineMap(block, links);
      case "layout":
        return layoutPicture(block, links);
    }
  }

  const element = div("", findings.length > 0 && findingsPanel(findings), div("blocks", ...blocks.map(draw)));
  return {
    element,
    /** @param {Cause} cause */
    update(cause) {
      for (const table of tables) table.update();
      markSubject(element, cause === "link");
    },
  };
}
