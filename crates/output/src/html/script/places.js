// Where a function, a line, some data or a thread leads.

/** @import { Place } from "./address.js" */
/** @import { Data, Listing, Reference } from "./model.js" */
/** @import { SampleSelection } from "./selection.js" */
import { address } from "./address.js";
import { Mentions } from "./mentions.js";

export const [FLAME, FUNCTIONS, SOURCE] = ["Flame graph", "Functions", "Source"];
export const ALL_SAMPLES = { from: null, to: null, threads: null };
const TYPES = "Data types";
/** An earlier zoom or search could hide what a link leads to. */
const WHOLE_GRAPH = { view: FLAME, zoom: null, search: null, inverted: null, function: null };

/** What the reader is following, if anything. @returns {Reference | null} */
export function currentSubject() {
  const [, kind, name] = address.get("about").match(/^(function|line|data|variable|thread):(.+)$/) ?? [];
  return name ? { kind, name, member: address.get("member") || undefined } : null;
}

/** @param {Reference | null} subject @returns {Place} */
export const about = (subject) => ({
  about: subject && `${subject.kind}:${subject.name}`,
  member: subject?.member ?? null,
});

/** @param {Listing} listing */
const linesOf = (listing) => listing.source.flatMap(({ rows }) => rows);

export class Places {
  /** By event, its frames. @type {Set<number>[]} */
  framesByEvent = [];
  /** By event, the listing in which each line has the most samples. @type {Map<string | null | undefined, Listing>[]} */
  listingsByLine = [];

  /** @param {Data} data @param {SampleSelection} selection */
  constructor({ report, stacks, activities }, selection) {
    this.report = report;
    this.activities = activities;
    this.selection = selection;
    this.mentions = new Mentions(report.views, report.references);
    this.usualEvent = Math.max(0, this.eventNamed("wall-time"));
    this.excerpts = new Map(report.excerpts.map((it) => [it.line, it]));
    const { frames } = stacks;
    this.framesByName = Map.groupBy(frames.keys(), (it) => frames[it][0]);
    // A table names the binary in a column of its own, so a frame's name may have more qualifiers.
    this.framesByPlainName = Map.groupBy(frames.keys(), (it) => frames[it][0].replace(/ \([^(]*\)$/, ""));
  }

  /** @param {string} name */
  eventNamed = (name) => this.report.events.findIndex((it) => it.name === name);

  currentEvent = () => address.number("event", this.report.events.length - 1, this.usualEvent);

  /** @param {string} name */
  framesOf = (name) => this.framesByName.get(name) ?? this.framesByPlainName.get(name) ?? [];

  /**
   * The place in the preferred event, or else in the first that has one.
   * @param {number} preferred
   * @param {(event: number) => Place | null | undefined | false} placeIn
   * @returns {Place | null}
   */
  inSomeEvent(preferred, placeIn) {
    for (const event of this.activities.length > 0 ? [preferred, this.usualEvent, ...this.activities.keys()] : []) {
      const place = placeIn(event);
      if (place) return { ...place, event: event === this.usualEvent ? null : event };
    }
    return null;
  }

  /** @param {string} line @param {number} event */
  listingWith(line, event) {
    if (!this.listingsByLine[event]) {
      const all = this.report.events[event]?.listings.flatMap((it) => linesOf(it).map((row) => ({ it, row }))) ?? [];
      // A line without samples counts too, since those of a stall skid to the next.
      all.sort((a, b) => a.row.samples - b.row.samples);
      this.listingsByLine[event] = new Map(all.map(({ it, row }) => [row.line, it]));
    }
    return this.listingsByLine[event].get(line);
  }

  /** @param {Reference} subject @param {number} event */
  graph(subject, event) {
    const { kind, name } = subject;
    if (kind === "thread") {
      return this.inSomeEvent(event, (it) => {
        const threads = this.selection.ofThread(name, it);
        return threads !== "" && { ...WHOLE_GRAPH, ...ALL_SAMPLES, threads };
      });
    }
    const marked = kind === "function" ? name : this.mentions.beside(subject, "function");
    return this.inSomeEvent(event, (it) => {
      const own = marked ?? (kind === "line" ? this.listingWith(name, it)?.frame : null);
      this.framesByEvent[it] ??= new Set(this.activities[it].frame);
      const isThere = own && this.framesOf(own).some((frame) => this.framesByEvent[it].has(frame));
      return isThere ? { ...WHOLE_GRAPH, ...ALL_SAMPLES, function: own } : null;
    });
  }

  /** @param {Reference} subject @param {number} event @returns {Place | null} */
  source(subject, event) {
    const { kind, name } = subject;
    /** @param {Listing | undefined} listing @param {string | null} line */
    const place = (listing, line) => ({ view: SOURCE, listing: listing?.frame ?? null, line, lines: null });
    /** @param {number} it */
    const own = (it) => this.report.events[it].listings.find((of) => of.frame === name || of.name === name);
    const listed = kind === "function" && this.inSomeEvent(event, (it) => own(it) && place(own(it), null));
    if (listed || kind === "thread") return listed || null;
    const line = kind === "line" ? name : this.mentions.beside(subject, "line");
    if (line === null) return null;
    return this.inSomeEvent(event, (it) => {
      // The line's bare text misleads less than the shares of an event that was not asked for.
      const listing = this.listingWith(line, it);
      return (listing || this.excerpts.has(line)) && place(listing, line);
    });
  }

  /** @param {Reference} subject @param {number} event */
  functions(subject, event) {
    const { kind, name } = subject;
    if (kind === "thread") {
      const graph = this.graph(subject, event);
      return graph && { ...graph, view: FUNCTIONS, filter: null };
    }
    const { columns = [] } = this.report.events[event]?.functions ?? {};
    const isListed = kind === "function" && columns.some(({ cells }) => cells.includes(name));
    return isListed ? { view: FUNCTIONS, filter: null, ...ALL_SAMPLES } : null;
  }

  /** Its place in a view, if it has one. @param {string} view @param {Reference} subject @param {number} event */
  in(view, subject, event) {
    if (view === FLAME) return this.graph(subject, event);
    if (view === SOURCE) return this.source(subject, event);
    if (view === FUNCTIONS) return this.functions(subject, event);
    return this.mentions.isIn(view, subject) ? { view } : null;
  }

  /** Where a click leads. @param {Reference} subject @param {number} event @returns {Place | null} */
  first(subject, event) {
    /** @type {Record<string, string[]>} */
    const views = { function: [FLAME, SOURCE], line: [SOURCE], thread: [FLAME], data: [TYPES], variable: [TYPES] };
    for (const view of views[subject.kind] ?? []) {
      const place = this.in(view, subject, event);
      if (place) return place;
    }
    return null;
  }
}
