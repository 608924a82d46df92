// Tables that can be sorted and filtered.

/** @import { Links } from "./links.js" */
/** @import { Cell, Column, Table } from "./model.js" */
import { address } from "./address.js";
import { button, clipped, div, make, note, span, withShares } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";
import { concerns } from "./mentions.js";
import { currentSubject } from "./places.js";

const MORE_ROWS = 200;
const LEAST_FILTERED = 30;

/** @param {Column["kind"]} kind @param {Cell} cell */
function cellContent(kind, cell) {
  if (cell === null) return make("span", { className: "absent", title: "Not recorded" }, "–");
  if (kind === "text" || typeof cell === "string") return clipped(`${cell}`);
  const [number, error, samples] = typeof cell === "number" ? [cell] : cell;
  if (kind === "count") return countText(number);
  const isShare = kind === "percent";
  const figure = span(isShare ? "share" : "", isShare ? percentText(number) : number.toFixed(1));
  if (samples !== undefined) {
    figure.append(" ", span("error", `±${error?.toFixed(1) ?? "?"}`));
    figure.title = counted(samples, "sample");
  }
  return isShare ? withShares(figure, { share: number }) : figure;
}

/** Addresses go by their value. @param {NonNullable<Cell>} cell */
function sortKey(cell) {
  if (typeof cell !== "string") return typeof cell === "number" ? cell : cell[0];
  return /^(0x[0-9a-f]+|-?\d+)$/.test(cell) ? BigInt(cell) : cell.toLowerCase();
}

/** What is absent comes last in both directions. @param {Cell[]} cells @param {number} sign */
function sortedRows(cells, sign) {
  const keys = cells.map((cell) => (cell === null ? null : sortKey(cell)));
  return Array.from(keys.keys()).sort((first, second) => {
    const [a, b] = [keys[first], keys[second]];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (Number(typeof a === "string") - Number(typeof b === "string") || Number(a > b) - Number(a < b));
  });
}

export class TableView {
  body = make("tbody");
  foot = div("foot");
  search = make("input", { type: "search", placeholder: "Filter" });
  /** The sort is a column's title, after + if it rises and - if it falls. */
  state = { filter: "", sort: "" };
  /** The state and the number of rows that were last drawn. */
  drawn = "";

  /** @param {Table} table @param {number} shown @param {Links} links @param {boolean} isInAddress Its state is. */
  constructor(table, shown, links, isInAddress) {
    this.table = table;
    this.shown = shown;
    this.links = links;
    this.isInAddress = isInAddress;
    this.columns = table.columns.filter(({ cells }) => cells.some((cell) => cell !== null));
    this.count = table.columns[0]?.cells.length ?? 0;
    this.headers = this.columns.map((column, index) =>
      make(
        "th",
        { scope: "col", className: column.kind },
        button(column.title, () => this.sort(index)),
      ),
    );
  }

  element() {
    const { title, columns } = this.table;
    if (this.count === 0) return note(`${title}: none seen.`);
    this.search.ariaLabel = `Filter ${title}`.trim();
    this.search.oninput = () => this.change({ filter: this.search.value });
    const head = make("thead", {}, make("tr", {}, ...this.headers));
    const absent = columns.filter((column) => !this.columns.includes(column)).map(({ title }) => title);
    return make(
      "section",
      { className: "card" },
      div("bar", title && make("h3", {}, title), (this.count >= LEAST_FILTERED || this.isInAddress) && this.search),
      div("scroller", make("table", { className: "sortable", ariaLabel: title }, head, this.body)),
      this.foot,
      absent.length > 0 && note(`Not available: ${absent.join(", ")}.`),
    );
  }

  /** Figures fall at first, and names rise. @param {number} index */
  sort(index) {
    const [header, column] = [this.headers[index], this.columns[index]];
    const rises = header.ariaSort === null ? column.kind === "text" : header.ariaSort === "descending";
    this.change({ sort: `${rises ? "+" : "-"}${column.title}` });
  }

  /** @param {{filter?: string, sort?: string}} change */
  change(change) {
    if (this.isInAddress) return address.go(change, "edit");
    Object.assign(this.state, change);
    this.update();
  }

  /** @param {number} row */
  row(row) {
    const cells = this.columns.map(({ kind, cells, references }) =>
      make("td", { className: kind }, this.links.to(references[row], cellContent(kind, cells[row]))),
    );
    return make("tr", {}, ...cells);
  }

  /** Those that pass the filter, in order. */
  rows() {
    const [filter, { sort }] = [this.state.filter.toLowerCase(), this.state];
    const [index, rises] = [
      this.columns.findIndex(({ title }) => sort !== "" && title === sort.slice(1)),
      sort[0] === "+",
    ];
    for (const [at, header] of this.headers.entries())
      header.ariaSort = at === index ? (rises ? "ascending" : "descending") : null;
    const order = index < 0 ? [...Array(this.count).keys()] : sortedRows(this.columns[index].cells, rises ? 1 : -1);
    const texts = this.columns.filter((column) => column.kind === "text");
    /** @param {number} row */
    const matches = (row) => texts.some(({ cells }) => `${cells[row] ?? ""}`.toLowerCase().includes(filter));
    return filter ? order.filter(matches) : order;
  }

  /** Shows enough rows to reach the first that has what the reader is following. */
  update() {
    if (this.isInAddress) this.state = { filter: address.get("filter"), sort: address.get("sort") };
    if (this.search.value !== this.state.filter) this.search.value = this.state.filter;
    const [rows, subject] = [this.rows(), currentSubject()];
    /** @param {number} row */
    const hasSubject = (row) =>
      this.columns.some(({ references }) => {
        const reference = this.links.resolve(references[row]);
        return subject && reference && concerns(reference, subject);
      });
    this.shown = Math.max(this.shown, subject ? rows.findIndex(hasSubject) + 1 : 0);
    const wanted = JSON.stringify([this.state, this.shown]);
    if (wanted !== this.drawn) this.fill(rows);
    this.drawn = wanted;
  }

  /** @param {number[]} rows */
  fill(rows) {
    this.body.replaceChildren(...rows.slice(0, this.shown).map((row) => this.row(row)));
    const more = button("Show more", () => {
      this.shown += MORE_ROWS;
      this.update();
      this.foot.querySelector("button")?.focus({ preventScroll: true });
    });
    this.foot.replaceChildren();
    if (rows.length > this.shown)
      this.foot.append(more, `${countText(this.shown)} of ${counted(rows.length, "row")}. `);
    if (rows.length === 0) this.foot.append("No row matches. ");
    if (this.table.isCut) this.foot.append("The page holds only the heaviest rows.");
  }
}
