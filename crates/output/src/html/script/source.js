// The hottest functions, by source line and by instruction.

/** @import { Finding, Line, Listing, Passage } from "./model.js" */
import { choice, clipped, div, make, note, span, withShares } from "./dom.js";
import { counted, percentText } from "./figures.js";

/** @param {Listing} listing */
const listingName = ({ name, binary }) => name ?? `[${binary}]`;

/** @param {Line} line @param {number} hottest */
function listingRow({ place, text, percent, samples, note: remark, origin }, hottest) {
  const row = make(
    "tr",
    { title: samples > 0 ? counted(samples, "sample") : "" },
    make("td", { className: "percent" }, samples > 0 && percentText(percent)),
    make("td", { className: "place" }, place),
    make("td", { className: "code" }, text, remark && span("badge", remark)),
    make("td", { className: "place" }, origin),
  );
  return withShares(row, { heat: samples > 0 ? 8 + (52 * percent) / hottest : 0 });
}

/** Shows the hottest line, once it is on the page. @param {Passage[]} passages */
function listingTable(passages) {
  const hottest = passages.reduce((most, { rows }) => Math.max(most, ...rows.map((row) => row.percent)), 0);
  const scroller = make("div", { className: "scroller", tabIndex: 0, role: "region", ariaLabel: "Listing" });
  const bodies = passages.map(({ title, rows }, index) => {
    const label = title && title !== passages[index - 1]?.title ? title : index > 0 && "⋯";
    // A file's name stays in sight, and a gap's mark must not cover it.
    const className = label === title ? "file" : "";
    const head = label && make("tr", {}, make("th", { className, colSpan: 4, scope: "rowgroup" }, label));
    const lines = rows.map((line) => listingRow(line, hottest));
    lines[rows.findIndex((line) => line.percent === hottest)]?.classList.add("hottest");
    return make("tbody", {}, head, ...lines);
  });
  scroller.append(make("table", { className: "listing" }, ...bodies));
  requestAnimationFrame(() => {
    const row = scroller.querySelector(".hottest");
    if (row instanceof HTMLElement) scroller.scrollTop = row.offsetTop - scroller.clientHeight / 2;
  });
  return scroller;
}

/** @param {Listing} listing */
function listingCard(listing) {
  /** @type {[string, Passage[]][]} */
  const both = [
    ["Source", listing.source],
    ["Instructions", listing.instructions],
  ];
  // Line numbers without their text say less than instructions do.
  if (!listing.source.some(({ rows }) => rows.some((line) => line.text))) both.reverse();
  const modes = both.filter(([, passages]) => passages.length > 0);
  const holder = div("");
  /** @param {number} mode */
  const show = (mode) => holder.replaceChildren(listingTable(modes[mode]?.[1] ?? []));
  show(0);
  const names = modes.map(([name]) => name);
  const figures = `${listing.binary}, ${counted(listing.samples, "sample")}. Shares are of this function.`;
  return make(
    "section",
    { className: "card" },
    div("bar", make("h3", {}, clipped(listingName(listing))), modes.length > 1 && choice("Lines", names, show)),
    note(`${figures} The hottest lines are shown, with their neighbours.`),
    holder,
  );
}

/** @param {Listing[]} listings @param {Finding[]} findings @param {number} first */
export function sourceView(listings, findings, first) {
  if (listings.length === 0) return note("No sample lies in mapped code.");
  const holder = div("chosen");
  /** @param {number} chosen */
  const show = (chosen) => {
    for (const [index, it] of buttons.entries()) it.ariaCurrent = `${index === chosen}`;
    holder.replaceChildren(listingCard(listings[chosen]));
  };
  const buttons = listings.map((listing, index) =>
    make(
      "button",
      { type: "button", onclick: () => show(index) },
      span("percent", percentText(listing.percent)),
      clipped(listingName(listing), 28),
    ),
  );
  show(first);
  const list = make("nav", { className: "card", ariaLabel: "Hottest functions" }, ...buttons);
  return div("", div("source", list, holder), ...findings.filter((it) => it.matters).map((it) => note(it.message)));
}
