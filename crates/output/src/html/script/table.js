// Tables that can be sorted and filtered.

/** @import { Cell, Column, Table } from "./model.js" */
import { button, clipped, div, make, note, span, withShares } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";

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
  filter = "";

  /** @param {Table} table @param {number} shown @param {(name: string) => void} [onFunction] */
  constructor(table, shown, onFunction) {
    this.table = table;
    this.shown = shown;
    this.onFunction = onFunction;
    this.columns = table.columns.filter(({ cells }) => cells.some((cell) => cell !== null));
    this.order = Array.from(table.columns[0]?.cells.keys() ?? []);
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
    if (this.order.length === 0) return note(`${title}: none seen.`);
    const search = make("input", { type: "search", placeholder: "Filter", ariaLabel: `Filter ${title}`.trim() });
    search.oninput = () => {
      this.filter = search.value.toLowerCase();
      this.fill();
    };
    const head = make("thead", {}, make("tr", {}, ...this.headers));
    const absent = columns.filter((column) => !this.columns.includes(column)).map(({ title }) => title);
    this.fill();
    return make(
      "section",
      { className: "card" },
      div("bar", title && make("h3", {}, title), this.order.length >= LEAST_FILTERED && search),
      div("scroller", make("table", { className: "sortable", ariaLabel: title }, head, this.body)),
      this.foot,
      absent.length > 0 && note(`Not available: ${absent.join(", ")}.`),
    );
  }

  /** Figures fall at first, and names rise. @param {number} index */
  sort(index) {
    const [header, column] = [this.headers[index], this.columns[index]];
    const rises = header.ariaSort === null ? column.kind === "text" : header.ariaSort === "descending";
    for (const other of this.headers) other.ariaSort = null;
    header.ariaSort = rises ? "ascending" : "descending";
    this.order = sortedRows(column.cells, rises ? 1 : -1);
    this.fill();
  }

  /** @param {number} row */
  row(row) {
    const cells = this.columns.map(({ isFunction, kind, cells }) => {
      const [cell, { onFunction }] = [cells[row], this];
      const content = cellContent(kind, cell);
      const isLink = onFunction && isFunction && typeof cell === "string" && !cell.startsWith("0x");
      const link = isLink && button(content, () => onFunction(cell), { className: "link" });
      return make("td", { className: kind }, link || content);
    });
    return make("tr", {}, ...cells);
  }

  fill() {
    const texts = this.columns.filter((column) => column.kind === "text");
    /** @param {number} row */
    const matches = (row) => texts.some(({ cells }) => `${cells[row] ?? ""}`.toLowerCase().includes(this.filter));
    const rows = this.filter ? this.order.filter(matches) : this.order;
    this.body.replaceChildren(...rows.slice(0, this.shown).map((row) => this.row(row)));
    const more = button("Show more", () => {
      this.shown += MORE_ROWS;
      this.fill();
      this.foot.querySelector("button")?.focus({ preventScroll: true });
    });
    this.foot.replaceChildren();
    if (rows.length > this.shown)
      this.foot.append(more, `${countText(this.shown)} of ${counted(rows.length, "row")}. `);
    if (rows.length === 0) this.foot.append("No row matches. ");
    if (this.table.isCut) this.foot.append("The page holds only the heaviest rows.");
  }
}
