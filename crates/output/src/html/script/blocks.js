// Draws the blocks of a view's document.

/** @import { Cause } from "./address.js" */
/** @import { Links } from "./links.js" */
/** @import { Block, Chart, Table, View } from "./model.js" */
import { barChart, shareBar, stackedBars } from "./charts.js";
import { div, make, note } from "./dom.js";
import { findingsPanel } from "./header.js";
import { layoutPicture } from "./layout.js";
import { lineMap } from "./line.js";
import { markSubject } from "./links.js";
import { TableView } from "./table.js";

const FIRST_ROWS = 12;

/** @param {Table} facts @param {Links} links @param {boolean} isProse */
function factList({ columns }, links, isProse) {
  const facts = columns.flatMap(({ title, cells: [cell], references: [reference] }) => {
    const text = `${cell ?? "–"}`;
    const content = isProse && reference === undefined ? links.inProse(text) : [links.to(reference, text)];
    return [make("dt", {}, title), make("dd", {}, ...content)];
  });
  return make("dl", { className: isProse ? "" : "card" }, ...facts);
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

  /** @param {Block} block @param {number} index @returns {HTMLElement | false | undefined} */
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
        return factList(block, links, blocks[index - 1]?.type === "share");
      case "share":
        return shareBar(block);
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

  const drawn = blocks.map(draw);
  // A heading, its share and its facts are one card.
  for (const [index, { type }] of blocks.entries()) {
    if (type !== "share") continue;
    const parts = drawn.slice(index - 1, index + (blocks[index + 1]?.type === "facts" ? 2 : 1));
    drawn.fill(false, index - 1, index - 1 + parts.length)[index] = make("article", { className: "card" }, ...parts);
  }
  const element = div("", findings.length > 0 && findingsPanel(findings), div("blocks", ...drawn));
  return {
    element,
    /** @param {Cause} cause */
    update(cause) {
      for (const table of tables) table.update();
      markSubject(element, cause === "link");
    },
  };
}
