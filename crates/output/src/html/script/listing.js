// One function's source lines or instructions, with their samples.

/** @import { Line, Passage } from "./model.js" */
/** @import { Place } from "./address.js" */
import { div, make, span, withShares } from "./dom.js";
import { counted, countText, percentText } from "./figures.js";
import { link } from "./links.js";

export class ListingTable {
  element = make("div", { className: "scroller", tabIndex: 0, role: "region", ariaLabel: "Listing" });
  /** @type {[Line, HTMLElement][]} */
  rows = [];
  /** A browser forgets it while another view is shown. @type {number | null} */
  scrolled = null;

  /** @param {Passage[]} passages @param {boolean} isSource @param {(line: string) => Place} placeOf */
  constructor(passages, isSource, placeOf) {
    const lines = passages.flatMap(({ rows }) => rows);
    this.hottest = lines.reduce((most, { percent }) => Math.max(most, percent), 0);
    this.hasExecutions = lines.some(({ executions }) => typeof executions === "number");
    this.isSource = isSource;
    this.placeOf = placeOf;
    const bodies = passages.map(({ title, rows, note: remark }, index) => {
      const label = title && title !== passages[index - 1]?.title ? title : index > 0 && "⋯";
      // A file's name stays in sight, and a gap's mark must not cover it.
      const className = label === title ? "file" : "";
      const head = label && make("tr", {}, make("th", { className, colSpan: 5, scope: "rowgroup" }, label));
      const trouble = remark && make("tr", {}, make("td", { className: "remark", colSpan: 5 }, div("note", remark)));
      return make("tbody", {}, head, trouble, ...rows.map((line) => this.row(line)));
    });
    const titles = ["Share", this.hasExecutions && "Executions", isSource ? "Line" : "Address"];
    const head = make(
      "tr",
      {},
      ...titles.map((title) => title && make("th", { scope: "col" }, title)),
      make("th", { colSpan: 2 }),
    );
    this.element.append(
      make("table", { className: "listing" }, this.hottest > 0 && make("thead", {}, head), ...bodies),
    );
    this.element.onscroll = () => {
      if (this.element.isConnected) this.scrolled = this.element.scrollTop;
    };
    this.rows.find(([{ percent }]) => percent > 0 && percent === this.hottest)?.[1].classList.add("hottest");
  }

  /** @param {Line} it */
  row(it) {
    const { place, text, percent, samples, note: remark, line, executions } = it;
    const linked = (/** @type {string} */ label) => (line && samples > 0 ? link(this.placeOf(line), label) : label);
    const row = make(
      "tr",
      { title: samples > 0 ? counted(samples, "sample") : "" },
      make("td", { className: "percent" }, samples > 0 && percentText(percent)),
      this.hasExecutions &&
        make("td", { className: "executions" }, typeof executions === "number" && countText(executions)),
      make("td", { className: "place" }, this.isSource ? linked(place) : place),
      make("td", { className: "code" }, text, remark && span("badge", remark)),
      make("td", { className: "place" }, !this.isSource && linked(line ?? "")),
    );
    this.rows.push([it, row]);
    return withShares(row, { heat: samples > 0 ? 8 + (52 * percent) / this.hottest : 0 });
  }

  /** Marks a line. It shows that, or the hottest, unless the reader has scrolled. @param {string} marked @param {boolean} scrolls */
  update(marked, scrolls) {
    const own = this.rows.filter(([{ line }]) => line === marked);
    for (const [{ line }, row] of this.rows) row.classList.toggle("chosen", line === marked);
    const [, row] =
      (own.length > 0 ? own : this.rows).reduce(
        (a, b) => (b[0].percent > a[0].percent ? b : a),
        own[0] ?? this.rows[0],
      ) ?? [];
    if (scrolls || this.scrolled === null) this.scrolled = (row?.offsetTop ?? 0) - this.element.clientHeight / 2;
    this.element.scrollTop = this.scrolled;
  }
}
