// The hottest functions by source line and by instruction, and the source around a line that a view refers to.

/** @import { Cause } from "./address.js" */
/** @import { Excerpt, Listing, Passage } from "./model.js" */
/** @import { Places } from "./places.js" */
import { address } from "./address.js";
import { Choices, clipped, div, make, note, span } from "./dom.js";
import { counted, percentText } from "./figures.js";
import { Links } from "./links.js";
import { ListingTable } from "./listing.js";
import { about } from "./places.js";

const EXECUTIONS = " Executions are those that the branch records show, and not those of the whole run.";

/** @param {Listing} listing */
const listingName = ({ name, binary }) => name ?? `[${binary}]`;

/** What it can be shown as, the most telling first. @param {Listing} listing */
function modesOf({ source, instructions }) {
  /** @type {[string, Passage[]][]} */
  const both = [
    ["Source", source],
    ["Instructions", instructions],
  ];
  // Line numbers without their text say less than instructions do.
  if (!source.some(({ rows }) => rows.some((line) => line.text))) both.reverse();
  return both.filter(([, passages]) => passages.length > 0);
}

/** @param {Excerpt} excerpt */
function excerptCard({ line, path, first, texts, note: remark }) {
  const file = line.slice(0, line.lastIndexOf(":"));
  const rows = texts.map((text, at) => ({
    place: `${first + at}`,
    line: `${file}:${first + at}`,
    text,
    percent: 0,
    samples: 0,
  }));
  const table = new ListingTable([{ title: path, rows, note: remark }], true, () => ({}));
  const why = "No listed function has this line, so only its text is shown. Its time may be in what it calls.";
  return { table, card: make("section", { className: "card" }, make("h3", {}, line), note(why), table.element) };
}

export class SourceView {
  holder = div("");
  /** Each keeps its place. @type {Map<string, {card: HTMLElement, table: ListingTable}>} */
  cards = new Map();

  /** @param {Places} places @param {number} event */
  constructor(places, event) {
    const { listings, listingNotes, name: eventName } = places.report.events[event];
    this.places = places;
    this.links = new Links(places, event);
    this.listings = listings;
    this.notes = listingNotes;
    this.buttons = listings.map((listing) => {
      const subject = about({ kind: "function", name: listing.name ?? listing.frame });
      const onclick = () => address.go({ listing: listing.frame, line: null, ...subject });
      const share = span("percent", percentText(listing.percent));
      return make("button", { type: "button", onclick }, share, clipped(listingName(listing), 28));
    });
    const list = make(
      "nav",
      { className: "card", ariaLabel: "Hottest functions" },
      note(`Shares of ${eventName}`),
      ...this.buttons,
    );
    this.element = div("source", listings.length > 0 && list, this.holder);
  }

  /** @param {Listing} listing @param {string} wanted */
  listingCard(listing, wanted) {
    const modes = modesOf(listing);
    const [mode, passages = []] = modes.find(([it]) => it === wanted) ?? modes[0] ?? [];
    /** @param {string} line */
    const placeOf = (line) => ({ listing: listing.frame, line, ...about({ kind: "line", name: line }) });
    const table = new ListingTable(passages, mode === "Source", placeOf);
    const names = modes.map(([it]) => it);
    const choices = new Choices("Lines", names, (index) => {
      address.go({ lines: names[index] });
      this.holder.querySelector(/** @type {"button"} */ (".choice [aria-pressed=true]"))?.focus();
    });
    choices.press(names.indexOf(mode ?? ""));
    const title = this.links.to(
      { kind: "function", name: listing.name ?? listing.frame },
      clipped(listingName(listing)),
    );
    const figures = `${listing.binary}, ${counted(listing.samples, "sample")}. Shares are of this function.`;
    const card = make(
      "section",
      { className: "card" },
      div("bar", make("h3", {}, title), modes.length > 1 && choices.element),
      note(`${figures} The hottest lines are shown, with their neighbours.`, table.hasExecutions && EXECUTIONS),
      table.element,
      ...[...listing.notes, ...this.notes].map((text) => note(text)),
    );
    return { card, table };
  }

  /** @param {Cause} cause */
  update(cause) {
    const [name, line, mode] = ["listing", "line", "lines"].map(address.get);
    const named = this.listings.find(({ frame }) => frame === name);
    const excerpt = named ? undefined : this.places.excerpts.get(line);
    const listing = excerpt ? undefined : (named ?? this.listings.at(0));
    for (const [index, it] of this.buttons.entries()) it.ariaCurrent = `${this.listings[index] === listing}`;
    const key = JSON.stringify(listing ? [listing.frame, mode] : line);
    const shown = this.cards.get(key) ?? (excerpt ? excerptCard(excerpt) : listing && this.listingCard(listing, mode));
    if (!shown) return this.holder.replaceChildren(note("No sample lies in mapped code."));
    this.cards.set(key, shown);
    if (this.holder.firstChild !== shown.card) this.holder.replaceChildren(shown.card);
    if (cause === "link") this.buttons.find((it) => it.ariaCurrent === "true")?.scrollIntoView({ block: "nearest" });
    shown.table.update(line, cause === "link");
  }
}
